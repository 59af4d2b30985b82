"""Equal rows merged, for as long as there are few different ones."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ordformula.backends.dask.partitions import stack
from ordformula.data.frames import Frame
from ordformula.data.table import group_rows
from ordformula.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Cells:
    """Complete rows as the user gave them, each with a frequency.

    Attributes:
        keys: The columns in which rows must agree to be merged; None if every row stands for itself.
    """

    rows: pd.DataFrame
    counts: Floats
    keys: tuple[str, ...] | None
    limit: int

    def merged(self) -> "Cells | None":
        """None if there are more cells than the limit."""
        if self.keys is None or not len(self.rows):
            return self if len(self.rows) <= self.limit else None
        # The first rows usually show that there are too many, and spare sorting the rest.
        head = self.rows.iloc[: self.limit + self.limit // 4 + 1]
        if len(self.rows) > 2 * len(head) and len(_groups(head, self.keys)[1]) > self.limit:
            return None
        groups, first = _groups(self.rows, self.keys)
        if len(first) > self.limit:
            return None
        return replace(self, rows=self.rows.take(first), counts=np.bincount(groups, self.counts))

    def joined(self, other: "Cells") -> "Cells | None":
        counts = np.concatenate([self.counts, other.counts])
        return replace(self, rows=stack([self.rows, other.rows]), counts=counts).merged()


def _groups(rows: pd.DataFrame, keys: tuple[str, ...]) -> tuple[Ints, Ints]:
    return group_rows(map(Frame(rows).column, keys), len(rows))
