"""The design matrix of a dataset, cut into the chunks that an estimator sums over."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordformula.data import Observations, Table
from ordformula.design.basis import Basis
from ordformula.design.layout import Layout
from ordformula.design.rows import Encoded
from ordformula.design.source import InMemory, Source, chunk_rows
from ordformula.numerics.arrays import Floats, Ints
from ordformula.optimize.settings import SETTINGS

Encoder = Callable[[Table], Encoded]

_FEW_LEVELS = 12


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

    @cached_property
    def order(self) -> Ints:
        """Neighbouring rows are quickest to gather; with many levels, a chunk should meet few thresholds."""
        return np.argsort(self.rows.y) if len(self.counts) > _FEW_LEVELS else np.arange(len(self.rows.y))

    def chunks(self, basis: Basis, size: int, stride: int = 1) -> InMemory:
        """`rows`, or a systematic sample of them."""
        rows, order = self.rows, self.order[::stride]
        return InMemory.build(self.encoded, basis, order, rows.y, self.weight, size, **rows.sampling_design)

    def sources(self, layout: Layout, basis: Basis) -> tuple[Source, Source | None]:
        """All the data in this basis, and a pilot sample of it where that pays."""
        y, size, stride = self.rows.y, chunk_rows(layout), SETTINGS.subsample_stride
        is_large = not layout.banded and len(y) >= stride * max(500, 8 * layout.size)
        has_pilot = is_large and np.bincount(y[self.order[::stride]], minlength=len(self.counts)).min() >= 2
        return self.chunks(basis, size), self.chunks(basis, size, stride) if has_pilot else None
