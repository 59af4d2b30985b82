"""The design matrix of a dataset, cut into the chunks that an estimator sums over."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np

from ordformula.data import Observations, Table
from ordformula.design.basis import Basis
from ordformula.design.layout import Layout
from ordformula.design.rows import Chunk, Encoded
from ordformula.design.source import InMemory, Source, chunk_rows
from ordformula.numerics.arrays import Floats, Ints, compact
from ordformula.optimize.settings import SETTINGS

Encoder = Callable[[Table], Encoded]

_FEW_LEVELS = 12
_PILOT_ROWS_PER_LEVEL = 30  # with fewer, a pilot costs more than it saves beside an eliminated factor
# The Hessian of a continuous response is as large as the data. With the data's snapshot, stored chunks would
# be a third copy, which the limit on memory allows only up to this size.
_MOST_BORDER_ENTRIES = 5_000_000


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """Rows with their columns and weights. A backend's `rows` may be a sample with every response level.

    Attributes:
        weight: Each row's weight in the likelihood.
        counts: The total weight of each response level, in all the data.
        nobs: The sum of the frequencies, in all the data.
    """

    rows: Observations
    encoder: Encoder
    weight: Floats | None
    counts: Floats
    nobs: float

    @cached_property
    def encoded(self) -> Encoded:
        return self.encoder(self.rows.table)

    def chunks(self, basis: Basis, size: int, order: Ints | None = None, on_demand: bool = False) -> InMemory:
        """`rows`, or those in `order`, in chunks of up to `size`."""
        rows, order = self.rows, self._order() if order is None else order
        columns = {"y": rows.y, "weight": self.weight, **rows.sampling_design}
        make: Callable[[Ints], Chunk] = partial(self.encoded.chunk, basis, **columns)
        pieces = [order] if len(order) <= size else np.array_split(order, -(-len(order) // size))
        pieces = [piece[rows.y[piece].argsort(kind="stable")] for piece in pieces]
        if on_demand:
            return InMemory(list(map(compact, pieces)), len(order), make)
        # The chunks are views of one array, which gets the system's large pages and so is filled sooner.
        whole, ends = make(np.concatenate(pieces)), [0, *accumulate(map(len, pieces))]
        chunks = [whole] if len(pieces) == 1 else [whole.take(slice(*pair)) for pair in pairwise(ends)]
        return InMemory(chunks, len(order))

    def sources(self, layout: Layout, basis: Basis) -> tuple[Source, Source | None]:
        """All the data in this basis, and a pilot sample of it where that pays."""
        y, size, stride, order = self.rows.y, chunk_rows(layout), SETTINGS.subsample_stride, self._order()
        is_tall_band = layout.banded and layout.n_cuts * len(layout.location_columns) > _MOST_BORDER_ENTRIES
        source = self.chunks(basis, size, order, on_demand=is_tall_band)
        fewest = max(500, 8 * layout.size, _PILOT_ROWS_PER_LEVEL * len(layout.eliminated))
        if layout.banded or len(y) < stride * fewest:
            return source, None
        has_every_level = np.bincount(y[order[::stride]], minlength=len(self.counts)).min() >= 2
        return source, self.chunks(basis, size, order[::stride]) if has_every_level else None

    def _order(self) -> Ints:
        """Neighbouring rows are quickest to gather; with many levels, a chunk should meet few thresholds."""
        return np.argsort(self.rows.y) if len(self.counts) > _FEW_LEVELS else np.arange(len(self.rows.y))
