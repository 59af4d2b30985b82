"""The frozen result of estimation, from which everything else is computed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ordformula.design.parameters import OUTER_STEP
from ordformula.design.point import Point
from ordformula.errors import Note, OrdformulaError
from ordformula.estimation.diagnosis import Diagnosis, diagnose
from ordformula.estimation.objective import Likelihood, differentiate
from ordformula.estimation.optimum import Optimum, maximize
from ordformula.estimation.problem import Problem
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Factored
from ordformula.numerics.covariance import Covariance, TallRoot
from ordformula.numerics.matrices import side_by_side

_MOST_EXPECTED_CELLS = 200_000_000


@dataclass(frozen=True, eq=False)
class Estimate:
    """Arrays have an entry for every parameter of the layout, hidden ones too.

    Attributes:
        working_covariance: The covariance of the solver's coordinates x.
        residual_df: The denominator degrees of freedom of tests and intervals; inf for normal theory.
    """

    optimum: Optimum
    diagnosis: Diagnosis
    working_covariance: Covariance
    notes: tuple[Note, ...]
    residual_df: float = np.inf

    @property
    def problem(self) -> Problem:
        return self.optimum.problem

    @property
    def point(self) -> Point:
        return self.optimum.point

    @property
    def n_estimated(self) -> int:
        return int(self.optimum.estimated.sum())

    @cached_property
    @np.errstate(all="ignore")
    def values(self) -> Floats:
        """The natural parameters: infinite under separation, NaN where aliased or undetermined."""
        values, limits = self.optimum.parameters.natural(self.optimum.x, self.point), self.diagnosis.limits
        values = np.where(limits == 0, values, limits)
        values[self.problem.aliased] = np.nan
        return values

    @cached_property
    def has_error(self) -> Bools:
        """The parameters whose rows of `covariance` mean something."""
        return self.optimum.estimated & np.isfinite(self.values) & ~self.diagnosis.on_bound

    @cached_property
    @np.errstate(all="ignore")
    def covariance(self) -> Covariance:
        """Of the natural parameters."""
        parameters = self.optimum.parameters
        gain = self.point.distribution.spread * parameters.growth(self.point)
        return self.working_covariance.mapped(
            partial(parameters.natural_directions, self.optimum.x, self.point), gain
        )

    @cached_property
    @np.errstate(all="ignore")
    def errors(self) -> Floats:
        return np.where(self.has_error, np.sqrt(self.covariance.diagonal()), np.nan)

    @cached_property
    def inner_covariance(self) -> Covariance:
        """Of the inner parameters and the working powers and shapes: what `jacobian` multiplies."""
        root, n_inner = self.working_covariance.root, self.problem.layout.n_inner
        directions = np.vstack([self.optimum.parameters.inner_directions(self.point, root), root[n_inner:]])
        return replace(self.working_covariance, given=directions, gain=self.point.distribution.spread)

    def jacobian(self, quantity: Callable[[Point], Floats], inner: Any) -> Any:
        """Complete a quantity's Jacobian in the inner parameters with its slopes in powers and shapes.

        The delta method is then `inner_covariance.variances(jacobian)` or `inner_covariance.of(jacobian)`.
        """
        parameters = self.optimum.parameters
        outer = np.zeros((inner.shape[0], len(parameters.outer)))
        for column, position in enumerate(parameters.outer):
            if self.diagnosis.regular[position]:
                above, below = parameters.neighbours(self.optimum.x, position)
                outer[:, column] = (quantity(above) - quantity(below)).ravel() / (2 * OUTER_STEP)
        return side_by_side([inner, outer])

    @np.errstate(all="ignore")
    def refit(
        self,
        held: Mapping[int, float],
        near: Optimum | None = None,
        tolerance: float | None = None,
    ) -> Optimum:
        """The maximum with more natural parameters held, started from `near` or from this estimate.

        No other peak is sought, and a shape at its limit stays there.
        """
        optimum, origin = self.optimum, near or self.optimum
        held = {**optimum.parameters.held, **held}
        starts = [] if origin.separation else [(origin.point, origin.x)]
        moved = [position for position in held if self.has_error[position]]
        is_plain = (
            self.working_covariance.band is None and self.diagnosis.converged and not self.problem.is_robust
        )
        if starts and 0 < len(moved) <= 50 and is_plain:
            # The other parameters' best linear reply to the change saves a pass or two.
            change = np.array([held[at] for at in moved]) - origin.parameters.natural(origin.x)[moved]
            x = (
                origin.x
                + self.working_covariance.root @ np.linalg.lstsq(self.covariance.root[moved], change)[0]
            )
            if np.abs(x - origin.x).max() < 2:
                x = np.clip(x, *origin.parameters.bounds)
                starts.insert(0, (origin.parameters.point(x), x))
        return maximize(self.problem, held, starts, search=False, tolerance=tolerance)


@np.errstate(all="ignore")
def estimate(problem: Problem) -> Estimate:
    result = conclude(maximize(problem))
    finish = getattr(problem.objective, "finish", None)
    return result if finish is None else finish(result)


def conclude(optimum: Optimum) -> Estimate:
    """Diagnose an optimum and give it a covariance."""
    problem, diagnosis = optimum.problem, diagnose(optimum)
    factored = _information(optimum, diagnosis.regular)
    columns = partial(_root, factored, diagnosis.regular)
    if factored.band is None:
        working_covariance = Covariance(columns(slice(None)))
    else:
        root = TallRoot(columns, (problem.layout.size, len(factored.complement)))
        working_covariance = Covariance(
            root, factored.band, np.flatnonzero(diagnosis.regular)[: factored.n_band].astype(np.int32)
        )
    result = Estimate(optimum, diagnosis, working_covariance, problem.notes + diagnosis.notes)
    if problem.is_robust:
        from ordformula.estimation.sandwich import with_sandwich

        return with_sandwich(result, factored)
    return result


def _root(factored: Factored, regular: Bools, columns: slice) -> Floats:
    root = factored.root(columns)
    if not regular.all():
        root, rows = np.zeros((len(regular), root.shape[1])), root
        root[regular] = rows
    return root if factored.definite else root * np.nan


def _information(optimum: Optimum, regular: Bools) -> Factored:
    problem, result = optimum.problem, optimum.result
    information = result.derivatives.information
    if problem.options.information == "expected" and problem.likelihood is not None:
        if problem.source.n_rows * problem.model.n_levels > _MOST_EXPECTED_CELLS:
            raise OrdformulaError(
                f'information="expected" sums over every level of {problem.spec.response.name!r} for every '
                f"row, and the limit is {_MOST_EXPECTED_CELLS:,} such cells. Use the observed information."
            )
        expectation = Likelihood(problem.source, problem.likelihood.model, expected=True)
        information = differentiate(expectation, optimum.parameters, regular, optimum.x).information
    elif regular is result.moving:
        return result.factored
    assert information is not None
    return Factored(information.restricted(regular))
