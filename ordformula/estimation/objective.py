"""What the solver maximises, and its derivatives in the solver's coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple, Protocol, Self

import numpy as np

from ordformula.design.chain import accumulate
from ordformula.design.parameters import OUTER_STEP, Parameters
from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.design.source import Source, add
from ordformula.design.sums import Sums
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bundle import bundle_method
from ordformula.numerics.newton import INFEASIBLE, Derivatives, Result, newton

_BEFORE_JAMMED = 8  # Newton steps, where the likelihood has a kink wherever a cut meets the family's edge


class _Stencil(NamedTuple):
    """Central differences: the weights of the rise at each place, for the first and second derivatives."""

    places: tuple[int, ...]
    first: tuple[float, ...]
    second: tuple[float, ...]


_THREE_POINTS = _Stencil((1, -1), (1 / 2, -1 / 2), (1, 1))
# A spread acts about 0 while a shape moves the median. That bends the ridge too sharply for three points.
_FIVE_POINTS = _Stencil((1, -1, 2, -2), (2 / 3, -2 / 3, -1 / 12, 1 / 12), (4 / 3, 4 / 3, -1 / 12, -1 / 12))


class Objective(Protocol):
    def evaluate(self, points: Sequence[Point]) -> list[Derivatives]:
        """Value and gradient in the inner parameters at each point, and information at the first.

        The other points differ slightly in a power or a shape. They come together so that one pass over
        the rows serves them all.
        """
        ...


@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood of independent rows. With `expected`, its expectation under the first point."""

    source: Source
    model: LikelihoodModel
    expected: bool = False

    def evaluate(self, points: Sequence[Point]) -> list[Derivatives]:
        totals = self.source.total(partial(_expected if self.expected else _observed, self.model, points))
        return [sums.derivatives(points[0].layout) for sums in totals]


@np.errstate(all="ignore")
def _observed(model: LikelihoodModel, points: Sequence[Point], chunk: Chunk) -> tuple[Sums, ...]:
    results = []
    for point in points:
        cuts = model.cuts(point, chunk)
        terms = model.terms(cuts.z, chunk.y, point.distribution, point is points[0])
        results.append(accumulate(point.layout, cuts, terms, chunk.weight))
    return tuple(results)


@np.errstate(all="ignore")
def _expected(model: LikelihoodModel, points: Sequence[Point], chunk: Chunk) -> tuple[Sums, ...]:
    shares = model.probabilities(points[0].cuts(chunk).z, points[0].distribution)
    total = None
    for level, share in enumerate(shares):
        if (possible := np.flatnonzero(share > 1e-30)).size:
            rows = chunk.answering(level, share if chunk.weight is None else share * chunk.weight)
            sums = _observed(model, points, rows.take(possible))
            total = sums if total is None else add(total, sums)
    assert total is not None
    return total


def differentiate(objective: Objective, parameters: Parameters, free: Bools, x: Floats) -> Derivatives:
    """Derivatives in x: analytic in the inner entries, by central differences in free powers and shapes."""
    n_inner, size = parameters.layout.n_inner, len(x)
    varied = [position for position in parameters.outer if free[position]]
    pairs = list(combinations(varied, 2))
    lines = [np.bincount(moved, minlength=size) for moved in (*zip(varied), *pairs)]
    stencil = _FIVE_POINTS if parameters.layout.scale_columns else _THREE_POINTS
    points = [parameters.point(x)]
    points += [parameters.point(x + OUTER_STEP * place * line) for line in lines for place in stencil.places]
    results = objective.evaluate(points)
    if not all(-1e50 < result.value < np.inf for result in results):  # models floor log(0) at -1e100
        return INFEASIBLE
    here, *around = map(parameters.chain_rule, points, results)
    if size == n_inner:
        return here

    rises = np.reshape([there.value - here.value for there in around], (-1, len(stencil.places)))
    curvatures = dict(zip((*varied, *pairs), -(rises @ stencil.second) / OUTER_STEP**2, strict=True))
    gradient = np.concatenate([here.gradient, np.zeros(size - n_inner)])
    gradient[varied] = rises[: len(varied)] @ stencil.first / OUTER_STEP
    cross, corner = np.zeros((n_inner, size - n_inner)), np.zeros((size - n_inner, size - n_inner))
    others = iter(around)
    for position in varied:
        cross[:, position - n_inner] = sum(next(others).gradient * (-w / OUTER_STEP) for w in stencil.first)
        corner[position - n_inner, position - n_inner] = curvatures[position]
    for one, other in pairs:
        between = (curvatures[one, other] - curvatures[one] - curvatures[other]) / 2
        corner[one - n_inner, other - n_inner] = corner[other - n_inner, one - n_inner] = between
    assert here.information is not None
    return Derivatives(here.value, gradient, here.information.extended(cross, corner))


@dataclass(frozen=True)
class Optimizer:
    """An objective in coordinates, ready for the solver."""

    objective: Objective
    parameters: Parameters
    tolerance: float

    def on(self, source: Source) -> Self:
        """The same likelihood, of other rows."""
        assert isinstance(self.objective, Likelihood)
        return replace(self, objective=replace(self.objective, source=source))

    def maximize(
        self, starts: Sequence[Floats], free: Bools, tolerance: float | None = None, iterations: int = 150
    ) -> Result | None:
        """Climb from the first start at which the objective is finite."""
        evaluate = partial(differentiate, self.objective, self.parameters, free)
        tolerance = self.tolerance if tolerance is None else tolerance
        for x in starts:
            may_jam = self.parameters.point(x).distribution.has_edge
            most = min(iterations, _BEFORE_JAMMED) if may_jam else iterations
            if result := newton(evaluate, x, free, self.parameters.bounds, tolerance, most):
                if may_jam and not result.converged and not free[self.parameters.layout.n_inner :].any():
                    return bundle_method(evaluate, result, tolerance, 3 * (iterations - most))
                return result
        return None
