"""Derivatives that add up over chunks of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ordformula.design.layout import Layout
from ordformula.numerics.arrays import Floats
from ordformula.numerics.bordered import Bordered
from ordformula.optimize.newton import Derivatives


@dataclass
class Sums:
    """Derivatives summed over rows, with every cut still a parameter of its own.

    In a banded layout the thresholds' part is a `band`, so that a chunk pays only for those that it meets.
    It has a column for each cut from `first` (counted from the missing one below the lowest), and rows for
    the gradient, the diagonal, the entry beside it and the edge. With eliminated columns it is their sums.
    """

    value: float
    gradient: Floats
    information: Floats | None
    band: Floats | None = None
    first: int = 0
    n_cuts: int = 0

    def __iadd__(self, other: "Sums") -> "Sums":
        self.value += other.value
        self.gradient += other.gradient
        if self.information is not None:
            self.information += other.information
        if other.band is not None:
            self._whole_band()[:, other.first : other.first + other.band.shape[1]] += other.band
        return self

    def _whole_band(self) -> Floats:
        assert self.band is not None
        if (width := self.band.shape[1]) < self.n_cuts + 2:
            part, self.band = self.band, np.zeros((len(self.band), self.n_cuts + 2))
            self.band[:, self.first : self.first + width], self.first = part, 0
        return self.band

    def derivatives(self, layout: Layout) -> Derivatives:
        gradient, matrix = self.gradient, self.information
        if layout.banded:
            band = self._whole_band()[:, 1:-1]
            bordered = None if matrix is None else Bordered(band[1], band[2], band[3:].T, matrix)
            return Derivatives(self.value, np.concatenate([band[0], gradient]), bordered)
        if layout.eliminated:
            return self._with_levels(layout)
        if layout.structure is not None:
            tie = _tie(layout)
            gradient, matrix = gradient @ tie, None if matrix is None else (tie.T @ matrix) @ tie
        return Derivatives(self.value, gradient, None if matrix is None else Bordered.from_dense(matrix))

    def _with_levels(self, layout: Layout) -> Derivatives:
        rest, start = self.derivatives(layout.border), layout.location.start + layout.eliminated.start
        band = np.zeros((2 + len(self.gradient), layout.n_band)) if self.band is None else self.band
        gradient = np.concatenate([rest.gradient[:start], band[0], rest.gradient[start:]])
        if rest.information is None:
            return Derivatives(self.value, gradient)
        edge = band[2:].T if layout.structure is None else band[2:].T @ _tie(layout.border)
        return Derivatives(
            self.value, gradient, Bordered(band[1], None, edge, rest.information.corner, start)
        )


def _tie(layout: Layout) -> Any:
    """From the inner parameters to those with every cut free."""
    blocks = [layout.structure] * (1 + len(layout.nominal_columns))
    rest = layout.n_inner - layout.nominal.stop
    return sparse.csr_array(sparse.block_diag([*blocks, sparse.eye_array(rest)] if rest else blocks))
