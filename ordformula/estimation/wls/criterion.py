"""Minus half the weighted residual sum of squares, as an objective for the solver."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ordformula.design.chain import Terms, accumulate, row_gradients
from ordformula.design.layout import Layout
from ordformula.design.parameters import Parameters
from ordformula.design.point import Cuts, Point
from ordformula.design.rows import Rows
from ordformula.estimation.estimate import Estimate
from ordformula.estimation.objective import Optimizer
from ordformula.estimation.optimum import default_start
from ordformula.estimation.problem import Problem
from ordformula.estimation.shape_search import not_identified
from ordformula.estimation.subject_counts import subject_count_notes
from ordformula.estimation.wls import weights
from ordformula.estimation.wls.cautions import range_notes, size_notes
from ordformula.estimation.wls.populations import Populations, ratios_and_influence, refuse_empty_cells
from ordformula.families.base import Distribution
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import Bordered, Factored
from ordformula.numerics.covariance import Covariance
from ordformula.numerics.matrices import dense
from ordformula.numerics.newton import Derivatives

_EXACT_FIT = 1e-9
_ILL_CONDITIONED = 1e8  # a variance times its own information


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The functions are the family's quantiles of `ratios`, or in a linear model the ratios themselves.

    Their covariance is that of the ratios over the density on both sides, so `weights`, which is the ratios'
    inverse covariance, serves every shape.
    """

    populations: Populations
    rows: Rows
    ratios: Floats
    weights: weights.Weights
    is_linear: bool
    _latest: dict[tuple[Any, ...], tuple[Floats, Floats]] = field(default_factory=dict, init=False)

    @cached_property
    def _distinct_ratios(self) -> tuple[Floats, Ints]:
        """Ratios of counts repeat, and a quantile can be slow."""
        return np.unique(self.ratios, return_inverse=True)

    def functions(self, distribution: Distribution) -> tuple[Floats, Floats]:
        """The observed functions, and the slope of each ratio in its function."""
        if self.is_linear:
            return self.ratios, np.ones(self.ratios.shape)
        distinct, places = self._distinct_ratios
        key = (distribution.family.name, *distribution.shapes)
        if (found := self._latest.get(key)) is None:  # most steps leave the shapes alone
            quantiles = distribution.quantile(distinct)
            self._latest.clear()
            found = self._latest[key] = quantiles, distribution.tails(quantiles).density
        places = places.reshape(self.ratios.shape)
        return found[0][places], found[1][places]

    def evaluate(self, points: Sequence[Point]) -> list[Derivatives]:
        return [self._derivatives(point, point is points[0]) for point in points]

    @np.errstate(all="ignore")
    def terms(self, cuts: Cuts, distribution: Distribution, information: bool) -> tuple[Terms, Floats]:
        """Each population's terms, with the information inside it only, and the slopes of `functions`."""
        observed, density = self.functions(distribution)
        residuals = (observed - cuts.z) * density
        weighted = self.weights.times(residuals)
        # A density that underflows would drop its function from the sum, and look like a better fit.
        value = np.where(density > 0, -0.5 * residuals * weighted, -np.inf).sum(axis=0)
        within = self.weights.within * density * density[:, None] if information else None
        return Terms(value, weighted * density, within), density

    @np.errstate(all="ignore")
    def _derivatives(self, point: Point, information: bool) -> Derivatives:
        layout, cuts = point.layout, point.cuts(self.rows)
        terms, density = self.terms(cuts, point.distribution, information)
        result = accumulate(layout, cuts, terms, None).derivatives(layout)
        if result.information is None or self.weights.between is None:
            return result
        jacobian = cut_jacobian(layout, cuts, density)
        across = dense(jacobian.T @ (self.weights.between @ jacobian))
        return replace(result, information=result.information + Bordered.from_dense(across))

    def residual_df(self, estimate: Estimate) -> int:
        return max(self.ratios.size - estimate.n_estimated, 0)

    def finish(self, estimate: Estimate) -> Estimate:
        """Check the shapes, mend the covariance, and add the method's own warnings."""
        problem, fitted = estimate.problem, estimate.point.cuts(self.rows).z
        for position in range(problem.layout.shapes.start, problem.layout.size):
            if estimate.optimum.estimated[position]:
                self._require_identified(estimate, fitted, position)
        notes = (
            *size_notes(self.populations, self.weights.blocks, problem.model, self.residual_df(estimate)),
            *range_notes(self.populations, problem.model, fitted),
            *subject_count_notes(problem.dataset),
        )
        return replace(
            estimate, working_covariance=self._refined_covariance(estimate), notes=estimate.notes + notes
        )

    def _refined_covariance(self, estimate: Estimate) -> Covariance:
        """Weights of very different sizes drown the small ones in X'WX, as when an effect rests on `add`.

        With the first covariance's root R for axes, (XR)'W(XR) is near the identity and loses nothing.
        """
        layout, root, moving = (
            estimate.problem.layout,
            estimate.working_covariance.root,
            estimate.optimum.result.moving,
        )
        inflation = (
            estimate.working_covariance.diagonal()[moving]
            * estimate.optimum.result.factored.complement.diagonal()
        )
        if moving[layout.scale.start :].any() or not (inflation > _ILL_CONDITIONED).any():
            return estimate.working_covariance
        point, axes = estimate.point, estimate.inner_covariance.root[: layout.n_inner]
        cuts, (_, density) = point.cuts(self.rows), self.functions(point.distribution)
        by_axis = (cut_jacobian(layout, cuts, density) @ axes).T.reshape(-1, *density.shape)
        information = np.tensordot(by_axis, [self.weights.times(move) for move in by_axis], ((1, 2), (1, 2)))
        return Covariance(root @ Factored(Bordered.from_dense(information)).root())

    def _require_identified(self, estimate: Estimate, fitted: Floats, position: int) -> None:
        """Refuse a shape if another value of it gives the same fitted probabilities.

        The chi-square need not be flat then: populations that share a row of the design are weighted by
        the density, which moves with the shape.
        """
        problem = estimate.problem
        parameters = Parameters(problem.layout, problem.basis, problem.options.family, problem.held)
        shape, x = parameters.outer[position], estimate.optimum.x.copy()
        start = shape.to_working(shape.start)
        others = np.clip([start - 1, start, start + 1], *(bound[position] for bound in parameters.bounds))
        x[position] = others[np.abs(others - x[position]).argmax()]
        exact = replace(self, ratios=estimate.point.distribution.tails(fitted).lower)
        free = estimate.optimum.estimated & (np.arange(len(x)) != position)
        result = Optimizer(exact, parameters, problem.tolerance).maximize(
            [default_start(problem, parameters, x)], free
        )
        if result is not None and result.value > -_EXACT_FIT:
            raise not_identified(parameters, position)


def cut_jacobian(layout: Layout, cuts: Cuts, factor: Floats, select: slice = slice(None)) -> Any:
    """The derivatives of `(factor * cuts.z)[select].ravel()` in the inner parameters."""
    cut, population = np.indices(cuts.z[select].shape).reshape(2, -1)
    # Each cut of each population becomes a row of its own, with one slot.
    one_each = Cuts(
        cuts.z[select].reshape(1, -1),
        None if cuts.precision is None else cuts.precision[population],
        cuts.location.take(population),
        cuts.nominal and cuts.nominal.take(population),
        cuts.scale and cuts.scale.take(population),
        None,
    )
    return row_gradients(
        layout, one_each, factor[select].reshape(1, -1), np.arange(layout.n_cuts)[select][cut]
    )


@np.errstate(all="ignore")
def objective(problem: Problem) -> LeastSquares:
    """Tabulate the rows, or refuse a table that has no finite functions or no inverse covariance."""
    populations, rows, add = Populations.of(problem), problem.dataset.rows, float(problem.options.add)
    refuse_empty_cells(problem, populations)
    family, counts = problem.options.family, populations.counts + add
    distribution = family.at(*(shape.start for shape in family.shapes))
    ratios, influence = ratios_and_influence(problem.model, counts, distribution)
    inverse = (
        weights.independent(influence, counts)
        if rows.cluster is None
        else weights.repeated(influence, populations, rows, add, problem.model)
    )
    example = np.empty(len(populations), np.intp)
    example[populations.codes] = np.arange(len(rows.y))
    design = problem.design(rows.table.take(example))
    return LeastSquares(populations, design, ratios, inverse, not isinstance(problem.model, LikelihoodModel))
