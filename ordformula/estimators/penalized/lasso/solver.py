"""Proximal Newton steps for the lasso (Lee, Sun and Saunders 2014), from one strength to the next."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ordformula.design.block import Block
from ordformula.design.chain import accumulate
from ordformula.design.layout import Layout
from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.design.sums import Sums
from ordformula.estimators.likelihood import is_concave
from ordformula.estimators.penalized.lasso.coordinates import Coordinates
from ordformula.estimators.problem import Problem
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.optimize.coordinate_descent import lasso_maximum
from ordformula.optimize.settings import SETTINGS

_FEW = 200  # coordinates, which are all kept in the working set
_NEAR = 0.7  # a gradient of this share of its bound may pass it by the next strength
_DAMPING = 1e-9  # of the Newton model, whose coordinates may be redundant; it does not move the maximum


class Curvature(NamedTuple):
    """The information in a working set of coordinates, for a total weight of 1."""

    working: Bools
    matrix: Floats


class Evaluation(NamedTuple):
    u: Floats
    value: float
    gradient: Floats
    held_out: float  # the log-likelihood of the rows that are left out


@dataclass(eq=False)
class Solver:
    """It keeps its last point as the next start, and its information for as long as that serves.

    Attributes:
        start: The point whose inner parameters the coordinates are added to.
        left_out: The share of each of the problem's rows that is not fitted.
    """

    problem: Problem
    coordinates: Coordinates
    start: Point
    left_out: Floats | None = None
    curvature: Curvature | None = None

    def __post_init__(self) -> None:
        assert isinstance(self.problem.model, LikelihoodModel)
        self.model, self._transposed = self.problem.model, self.coordinates.matrix.T
        self.total = float(self.problem.source.total(lambda chunk: self._weights(chunk).sum()))
        self.here = self.evaluate(np.zeros(self.coordinates.matrix.shape[1]))

    def point(self, u: Floats) -> Point:
        return replace(self.start, inner=self.start.inner + self.coordinates.matrix @ u)

    def evaluate(self, u: Floats) -> Evaluation:
        sums, held_out = self.problem.source.total(partial(self._gradient, self.point(u)))
        found = sums.derivatives(self.problem.layout)
        return Evaluation(u, found.value, self._transposed @ found.gradient, held_out)

    def solve(self, strength: float, tolerance: float) -> tuple[Floats, bool]:
        """The maximum, and whether the gain that the last step promised was under the tolerance."""
        weights, previous = self.total * strength * self.coordinates.is_shrunk, np.inf
        for _ in range(SETTINGS.iterations):
            u, value, gradient, _ = self.here
            needed = (u != 0) | (np.abs(gradient) >= weights)
            if self.curvature is None or (needed & ~self.curvature.working).any():
                self.curvature = self.information(
                    needed | (np.abs(gradient) > _NEAR * weights) | (len(u) <= _FEW)
                )
            (working, matrix), end = self.curvature, u.copy()
            own = (gradient[working] / self.total, u[working], weights[working] / self.total)
            end[working] = lasso_maximum(matrix, *own)
            gain = float(gradient @ (end - u) - weights @ (np.abs(end) - np.abs(u)))
            if gain <= tolerance:
                return end, True
            length, rounding = min(1, SETTINGS.first_radius / np.abs(end - u).max()), 1e-13 * abs(value)
            while length > SETTINGS.shortest_useful_step**2:  # backtrack until Armijo's condition holds
                there = self.evaluate(end if length == 1 else u + length * (end - u))
                made = there.value - value - weights @ (np.abs(there.u) - np.abs(u))
                if made >= 1e-4 * length * gain - rounding and np.isfinite(there.gradient.sum()):
                    break
                length /= 4
            else:
                return end, gain < SETTINGS.negligible_gain
            if length < 1 or gain > SETTINGS.slow_rate * previous:
                self.curvature = None
            self.here, previous = there, gain
        return self.here.u, False

    def information(self, working: Bools) -> Curvature:
        """From only the columns that the working set moves, since all of them may be very many."""
        layout, directions = self.problem.layout, self.coordinates.matrix[:, np.flatnonzero(working)].tocsr()
        moved = np.diff(directions.indptr) > 0
        nominal = np.flatnonzero(moved[layout.nominal].reshape(-1, layout.n_thresholds).any(axis=1))
        location = np.flatnonzero(moved[layout.location])
        names = {"nominal_columns": ("",) * len(nominal), "location_columns": ("",) * len(location)}
        small = replace(layout, **names)  # type: ignore[arg-type]
        sums = self.problem.source.total(
            partial(self._information, self.point(self.here.u), small, nominal, location)
        )
        kept = [
            *range(layout.n_thresholds),
            *layout.positions("nominal", nominal.tolist()),
            *(layout.location.start + location),
        ]
        directions = directions[kept].T
        information = sums.derivatives(small).information
        assert information is not None
        matrix = directions @ (directions @ information.corner).T / self.total
        if not self._is_concave:
            values, vectors = np.linalg.eigh(matrix)
            matrix = vectors * np.abs(values) @ vectors.T
        np.einsum("ii->i", matrix)[:] += _DAMPING * (matrix.diagonal() + 1e-3 * matrix.diagonal().max())
        return Curvature(working, matrix)

    @cached_property
    def _is_concave(self) -> bool:
        return is_concave(self.model, self.start)

    def _weights(self, chunk: Chunk) -> Floats:
        kept = 1 if self.left_out is None else 1 - self.left_out[chunk.positions]
        return chunk.weights * kept

    @np.errstate(all="ignore")
    def _gradient(self, point: Point, chunk: Chunk) -> tuple[Sums, float]:
        cuts, weights = self.model.cuts(point, chunk), self._weights(chunk)
        terms = self.model.terms(cuts.z, chunk.y, point.distribution, False)
        held_out = float(terms.value @ (chunk.weights - weights))
        if not np.isfinite(held_out):  # thresholds may cross for a row that is left out
            is_lost = (weights == 0) & ~np.isfinite(terms.value)
            terms.value[is_lost], terms.gradient[:, is_lost], held_out = 0, 0, -np.inf
        return accumulate(point.layout, cuts, terms, weights), held_out

    @np.errstate(all="ignore")
    def _information(self, point: Point, small: Layout, nominal: Ints, location: Ints, chunk: Chunk) -> Sums:
        cuts = self.model.cuts(point, chunk)
        terms = self.model.terms(cuts.z, chunk.y, point.distribution, True)
        assert terms.information is not None
        terms.information[..., ~np.isfinite(terms.value)] = 0
        some = _columns(cuts.nominal, nominal) if cuts.nominal is not None and len(nominal) else None
        cuts = replace(cuts, location=_columns(cuts.location, location), nominal=some)
        return accumulate(small, cuts, terms, self._weights(chunk))


def _columns(block: Block, chosen: Ints) -> Block:
    if len(chosen) == block.width:
        return block
    if block.sparse is None or block.positions is None:
        return Block(block.dense[chosen])
    is_kept, split = np.isin(block.positions, chosen), len(block.dense)
    rest = block.sparse[:, np.flatnonzero(is_kept[split:])]
    return Block(block.dense[is_kept[:split]], rest, chosen.searchsorted(block.positions[is_kept]))
