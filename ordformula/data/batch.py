"""From a table to its usable rows. One positional mask serves every part of the model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ordformula.data.frames import Frame
from ordformula.data.missing import Values, read_without
from ordformula.data.observations import Observations
from ordformula.data.schema import as_identifier, find_gaps, refuse_infinities
from ordformula.data.table import Coded, Column, Table
from ordformula.data.weights import check_weights, column_name, read_argument
from ordformula.errors import OrdformulaError
from ordformula.numerics.arrays import Bools, Floats, Ints, compact

_CLUSTER = "cluster="


@dataclass(frozen=True, eq=False)
class Roles:
    """The arguments that say how much each row counts, and what to do with incomplete rows."""

    weights: Any
    sampling_weights: Any
    cluster: Any
    missing: str
    na_values: Mapping[str, Values]

    @property
    def columns(self) -> list[str]:
        """The columns that they name."""
        names = map(column_name, (self.weights, self.sampling_weights, self.cluster))
        return [name for name in names if name is not None]

    def read(self, keyword: str, frame: Frame) -> Column | None:
        """The values of one of the arguments, whether it is an array or a column's name."""
        argument = getattr(self, keyword)
        if isinstance(argument, str):
            return read_without(frame, argument, self.na_values)
        return read_argument(argument, keyword, frame)

    def check_gaps(self, gaps: Mapping[str, int]) -> None:
        """Refuse missing values, if the caller asked for that."""
        if gaps and self.missing == "raise":
            raise OrdformulaError(
                f"The data has missing values ({describe_gaps(gaps)}). Fill them in, or pass missing='drop'."
            )


@dataclass(frozen=True, eq=False)
class Batch:
    """Complete rows, with their columns still as the door gave them.

    Attributes:
        gaps: How many values each column lacked, where any.
    """

    table: Table
    source: Ints
    frequency: Floats | None
    sampling: Floats | None
    cluster: Column | None
    gaps: dict[str, int]

    def counted(self) -> Bools | None:
        """The rows of positive weight; None if all are."""
        positive = [weights > 0 for weights in (self.frequency, self.sampling) if weights is not None]
        mask = reduce(np.logical_and, positive) if positive else None
        return None if mask is None or mask.all() else mask

    def take(self, positions: Any) -> "Batch":
        """Some of the rows."""
        arrays: Any = (self.source, self.frequency, self.sampling, self.cluster)
        taken: Any = (None if array is None else array[positions] for array in arrays)
        return Batch(self.table.take(positions), *taken, gaps=self.gaps)  # type: ignore[misc]

    def positive(self, codes: Ints) -> tuple["Batch", Ints]:
        """The rows of positive weight, and their response codes."""
        counted = self.counted()
        return (self, codes) if counted is None else (self.take(counted), codes[counted])

    def lengthened(self, rows: Ints, counts: Floats) -> "Batch":
        """A row for each cell of a wide table."""
        cells = self.take(rows)
        return replace(cells, frequency=counts if cells.frequency is None else counts * cells.frequency)

    def observations(self, table: Table, y: Ints) -> Observations:
        """The rows, given their table in normal form and their response."""
        if self.cluster is None:
            return Observations(table, y, self.frequency, self.sampling, None, self.source)
        coded = as_identifier(_CLUSTER, self.cluster)
        codes = coded.codes.astype(np.intp)
        return Observations(table, y, self.frequency, self.sampling, codes, self.source, coded.levels)


def gather(frame: Frame, names: Collection[str], roles: Roles, terms: Mapping[str, str]) -> Batch:
    """Read the named columns and the weights, and drop the incomplete rows."""
    columns = {name: read_without(frame, name, roles.na_values) for name in names}
    cluster = roles.read("cluster", frame)
    checked = columns if cluster is None else {**columns, column_name(roles.cluster) or _CLUSTER: cluster}
    gaps, suspects = find_gaps(checked)
    counts = {name: int(rows.sum()) for name, rows in gaps.items()}
    roles.check_gaps(counts)
    frequency = roles.read("weights", frame)
    sampling = roles.read("sampling_weights", frame)
    source = compact(np.arange(frame.n_rows))
    batch = Batch(Table(columns, frame.n_rows), source, frequency, sampling, cluster, counts)  # type: ignore[arg-type]
    if gaps:
        batch = batch.take(np.flatnonzero(~reduce(np.logical_or, gaps.values())))
        flags: dict[str, Any] = {
            name: batch.table[name] == 1
            for name in gaps.keys() & columns.keys()
            if not isinstance(columns[name], Coded) and frame.is_boolean(name)
        }
        batch = replace(batch, table=replace(batch.table, columns={**batch.table.columns, **flags}))
    if batch.frequency is not None:
        batch = replace(batch, frequency=check_weights(batch.frequency, "The weights"))
    if batch.sampling is not None:
        batch = replace(
            batch, sampling=check_weights(batch.sampling, "The sampling_weights", must_be_whole=False)
        )
    if suspects:
        counted = batch.counted()
        refuse_infinities(batch.table if counted is None else batch.table.take(counted), suspects, terms)
    return batch


def describe_gaps(gaps: Mapping[str, int]) -> str:
    """The columns with the most missing values, for a message."""
    worst = sorted(gaps.items(), key=lambda item: -item[1])
    return ", ".join(f"{count:,} in {name!r}" for name, count in worst[:8]) + (
        ", ..." if len(worst) > 8 else ""
    )
