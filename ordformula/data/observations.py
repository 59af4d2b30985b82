"""The rows that a model is fitted to."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordformula.data.table import Coded, Column, Table, group_rows
from ordformula.numerics.arrays import Floats, Ints

_FEWEST_ROWS_TO_COLLAPSE = 500


@dataclass(frozen=True, eq=False)
class Observations:
    """The complete rows with positive weight; of a wide table, the non-empty cells.

    Attributes:
        table: The predictors, the grouping variables and the populations' columns.
        y: Each row's position among the response levels that occur.
        frequency: How many equal observations each row stands for; None for one each.
        sampling: The survey weights.
        cluster: Each row's position in `cluster_labels`.
        source: The position of the input row.
        cluster_labels: The clusters' own labels, by which batches of rows can be matched.
    """

    table: Table
    y: Ints
    frequency: Floats | None
    sampling: Floats | None
    cluster: Ints | None
    source: Ints
    cluster_labels: tuple[Any, ...] = ()

    @property
    def for_sandwich(self) -> dict[str, Any]:
        """The further columns that chunks carry where there are clusters or survey weights."""
        is_robust = self.cluster is not None or self.sampling is not None
        return {"cluster": self.cluster, "frequency": self.frequency} if is_robust else {}

    def take(self, positions: Ints | slice) -> "Observations":
        """The rows at some positions, in a slice, or under a mask. Clusters keep their codes."""
        arrays: Any = (self.y, self.frequency, self.sampling, self.cluster, self.source)
        taken: Any = (None if array is None else array[positions] for array in arrays)
        return Observations(self.table.take(positions), *taken, cluster_labels=self.cluster_labels)  # type: ignore[misc]

    def collapsed(self) -> "Observations":
        """Equal rows merged, with their frequencies summed; itself where that would not pay."""
        n_rows = len(self.y)
        if n_rows < _FEWEST_ROWS_TO_COLLAPSE:
            return self
        extra = [array for array in (self.sampling, self.cluster) if array is not None]
        keys = [*self.table.keys_of(), *extra, self.y]
        if not _has_many_repeats(keys, n_rows):
            return self
        groups, first = group_rows(keys, n_rows)
        return replace(self.take(first), frequency=np.bincount(groups, self.frequency).astype(np.float64))


def _has_many_repeats(keys: list[Column], n_rows: int) -> bool:
    """Whether a row stands about three times or more, judged by the equal pairs in a sample."""
    size = min(n_rows, int(8 * math.sqrt(n_rows)))
    sample = np.random.default_rng(0).choice(n_rows, size, replace=False)
    # If each row stands r times, the sample has about (r - 1) size^2 / 2n equal pairs.
    enough = size**2 / n_rows
    numeric = [key for key in keys if not isinstance(key, Coded)]
    # One continuous column settles it, so the others are not gathered.
    for chosen in (numeric[:1], numeric[:16], keys):
        counts = np.bincount(group_rows((key[sample] for key in chosen), size)[0])
        if counts @ (counts - 1) / 2 < enough or (size - len(counts)) * 2 < enough:
            return False
    return True
