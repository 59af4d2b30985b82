"""A sum of quadratic penalties, each with a weight of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordformula.design.layout import Layout
from ordformula.design.point import Point
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import Bordered
from ordformula.optimize.newton import Derivatives


@dataclass(frozen=True, eq=False)
class Form:
    """|root b|^2, for the inner parameters b at `positions`. The rows of `root` are independent.

    Read as a normal prior, a weight of w gives a term of the linear predictor a variance of about 1 / w.
    """

    positions: Ints
    root: Floats
    weight: float | None = None  # None if it is to be chosen
    least: float = 0.0  # the least weight to choose

    @cached_property
    def matrix(self) -> Floats:
        return self.root.T @ self.root


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Minus half the sum of the forms, each times its weight."""

    layout: Layout
    forms: tuple[Form, ...]
    weights: Floats

    def evaluate(self, points: Sequence[Point]) -> list[Derivatives]:
        return [self._at(point, point is points[0]) for point in points]

    def is_concave(self, point: Point) -> bool:
        return True

    def roots_times(self, inner: Floats) -> list[Floats]:
        """Each form's weighted root times a vector or matrix with a row for each inner parameter."""
        pairs = zip(self.forms, np.sqrt(self.weights), strict=True)
        return [size * (form.root @ inner[form.positions]) for form, size in pairs]

    def _at(self, point: Point, with_information: bool) -> Derivatives:
        value, gradient = 0.0, np.zeros(self.layout.n_inner)
        for form, weight in zip(self.forms, self.weights, strict=True):
            shrunk = form.root @ point.inner[form.positions]
            value -= weight * float(shrunk @ shrunk) / 2
            gradient[form.positions] = -weight * (shrunk @ form.root)
        return Derivatives(value, gradient, self._information() if with_information else None)

    def _information(self) -> Bordered:
        band = self.layout.n_cuts if self.layout.banded else 0
        corner = np.zeros((self.layout.n_inner - band,) * 2)
        for form, weight in zip(self.forms, self.weights, strict=True):
            corner[np.ix_(form.positions - band, form.positions - band)] = weight * form.matrix
        return Bordered(np.zeros(band), np.zeros(band), np.broadcast_to(0.0, (band, len(corner))), corner)
