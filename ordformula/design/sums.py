"""Derivatives that add up over chunks of rows."""

from dataclasses import InitVar, dataclass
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
    band: InitVar[Floats | None] = None
    first: int = 0
    n_cuts: int = 0

    def __post_init__(self, band: Floats | None) -> None:
        # The gradient's row is summed apart, so that the information does not keep it alive.
        self._parts = [] if band is None else [band[:1], band[1:]]

    def __iadd__(self, other: "Sums") -> "Sums":
        self.value += other.value
        self.gradient += other.gradient
        if self.information is not None:
            self.information += other.information
        if other._parts:
            for whole, part in zip(self._whole_band(), other._parts, strict=True):
                whole[:, other.first : other.first + part.shape[1]] += part
        return self

    def _whole_band(self) -> list[Floats]:
        if (width := self._parts[0].shape[1]) < self.n_cuts + 2:
            wholes = [np.zeros((len(part), self.n_cuts + 2)) for part in self._parts]
            for whole, part in zip(wholes, self._parts, strict=True):
                whole[:, self.first : self.first + width] = part
            self._parts, self.first = wholes, 0
        return self._parts

    def derivatives(self, layout: Layout) -> Derivatives:
        gradient, matrix = self.gradient, self.information
        if layout.banded:
            (of_cuts,), band = (part[:, 1:-1] for part in self._whole_band())
            bordered = None if matrix is None else Bordered(band[0], band[1], band[2:].T, matrix)
            return Derivatives(self.value, np.concatenate([of_cuts, gradient]), bordered)
        if layout.eliminated:
            return self._with_levels(layout)
        if layout.structure is not None:
            tie = _tie(layout)
            gradient, matrix = gradient @ tie, None if matrix is None else (tie.T @ matrix) @ tie
        return Derivatives(self.value, gradient, None if matrix is None else Bordered.from_dense(matrix))

    def _with_levels(self, layout: Layout) -> Derivatives:
        rest, start = self.derivatives(layout.border), layout.location.start + layout.eliminated.start
        (of_levels,), band = self._parts or np.split(np.zeros((2 + len(self.gradient), layout.n_band)), [1])
        gradient = np.concatenate([rest.gradient[:start], of_levels, rest.gradient[start:]])
        if rest.information is None:
            return Derivatives(self.value, gradient)
        edge = band[1:].T if layout.structure is None else band[1:].T @ _tie(layout.border)
        return Derivatives(
            self.value, gradient, Bordered(band[0], None, edge, rest.information.corner, start)
        )


def _tie(layout: Layout) -> Any:
    """From the inner parameters to those with every cut free."""
    blocks = [layout.structure] * (1 + len(layout.nominal_columns))
    rest = layout.n_inner - layout.nominal.stop
    return sparse.csr_array(sparse.block_diag([*blocks, sparse.eye_array(rest)] if rest else blocks))
