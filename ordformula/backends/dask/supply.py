"""The rows of a Dask frame as a source of chunks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ordformula.backends.dask.partitions import Partitions
from ordformula.backends.dask.scan import cluster_index
from ordformula.data import Observations
from ordformula.design.basis import Basis
from ordformula.design.layout import Layout
from ordformula.design.rows import Chunk, Encoded
from ordformula.design.source import InMemory, Source, chunk_rows
from ordformula.errors import OrdformulaError
from ordformula.fitted.encoding import encode
from ordformula.formula import Dataset, Spec
from ordformula.models.base import Model
from ordformula.numerics.arrays import Floats

T = TypeVar("T")

_PILOT_ROWS_PER_PARAMETER = 8
_CHANGED = (
    "The Dask frame gave other rows than on the first pass. Make it repeatable: seed any sampling, "
    "leave its files alone, or write it to Parquet first."
)


@dataclass(frozen=True, eq=False)
class Totals:
    """Of all the partitions.

    Attributes:
        counts: The weight of each response level.
        weight_factor: Makes the survey weights add up to `nobs`.
        clusters: The labels; a cluster's code is its position here.
    """

    n_rows: int
    nobs: float
    counts: Floats
    weight_factor: float
    clusters: pd.Index | None


@dataclass(frozen=True, eq=False)
class LazyDataset(Dataset):
    """A Dask frame as read for one model. Its `rows` are all its cells."""

    partitions: Partitions
    frequency_spans: pd.DataFrame | None

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, data=state["partitions"].frame)


@dataclass(frozen=True, eq=False)
class StreamedDataset(LazyDataset):
    """Its `rows` are only a sample, with every level of the response and of each factor."""

    totals: Totals

    def supply(self, spec: Spec, model: Model) -> "StreamedSupply":
        encoded = encode(spec, model, self.rows.table)
        return StreamedSupply(self, spec, model, self.rows, encoded, self.totals.counts, self.totals.nobs)


@dataclass
class StreamedSupply:
    dataset: StreamedDataset
    spec: Spec
    model: Model
    rows: Observations
    encoded: Encoded
    counts: Floats
    nobs: float

    def sources(self, layout: Layout, basis: Basis) -> tuple[Source, Source | None]:
        totals = self.dataset.totals
        reader = _Reader(self.spec, self.model, basis, chunk_rows(layout), totals)
        source = Streamed(self.dataset.partitions, reader, totals.n_rows)
        if layout.banded or len(self.rows.y) < _PILOT_ROWS_PER_PARAMETER * layout.size:
            return source, None
        return source, reader.chunks(self.rows, self.encoded)


@dataclass(frozen=True, eq=False)
class _Reader:
    """All that a worker needs to turn a partition into chunks."""

    spec: Spec
    model: Model
    basis: Basis
    size: int
    totals: Totals

    def chunks(self, rows: Observations, encoded: Encoded) -> InMemory:
        weight = rows.frequency
        if rows.sampling is not None:
            weight = rows.sampling * self.totals.weight_factor * (1 if weight is None else weight)
        order = np.argsort(rows.y, kind="stable")
        return InMemory.build(encoded, self.basis, order, rows.y, weight, self.size, **rows.for_sandwich)

    def total(self, function: Callable[[Chunk], T], partition: pd.DataFrame) -> tuple[int, T] | None:
        rows = self.spec.observe(partition)
        if not (n_rows := len(rows.y)):
            return None
        if self.totals.clusters is not None:
            rows = with_clusters(rows, self.totals.clusters)
        rows = rows.collapsed()
        return n_rows, self.chunks(rows, encode(self.spec, self.model, rows.table)).total(function)


@dataclass(eq=False)
class Streamed:
    """A source whose every total is a pass over the partitions."""

    partitions: Partitions
    reader: _Reader
    n_rows: int

    def total(self, function: Callable[[Chunk], T]) -> T:
        result = self.partitions.total(partial(self.reader.total, function))
        if result is None or result[0] != self.n_rows:
            raise OrdformulaError(_CHANGED)
        return result[1]


def with_clusters(rows: Observations, clusters: pd.Index) -> Observations:
    """The rows with their clusters numbered among those of all the partitions."""
    codes = clusters.get_indexer(cluster_index(rows.cluster_labels))
    if codes.min() < 0:
        raise OrdformulaError(_CHANGED)
    return replace(rows, cluster=codes[rows.cluster])
