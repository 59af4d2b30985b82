"""The same fit with linear combinations as parameters, so that they can be held and profiled."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ordformula.design.differences import central_difference
from ordformula.design.parameters import Parameters, _Held
from ordformula.design.point import Point
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.model import FittedModel
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.covariance import Covariance


def _on_inner(parameters: Parameters, matrix: Floats, powers: tuple[float, ...]) -> Floats:
    """A matrix that multiplies the natural parameters, as one that multiplies the inner ones."""
    layout, (columns, effects) = parameters.layout, parameters._linear_in_border(powers)
    weights = matrix[:, : layout.n_inner].astype(float)
    weights[:, layout.location] /= parameters.basis.location.spread
    weights[:, columns] = matrix[:, : layout.n_inner] @ effects
    return weights


@dataclass(frozen=True, eq=False)
class Combinations:
    """Linear in the inner parameters, with weights that are followed to first order in the powers."""

    weights: Floats
    slopes: Floats
    powers: Floats

    @classmethod
    def of(cls, fit: FittedModel, jacobian: Floats) -> "Combinations":
        """From their derivatives in the natural parameters."""
        layout, point, powers = fit.layout, fit.point, np.array(fit.point.powers)
        weights = _on_inner(fit.parameters, jacobian, point.powers)
        slopes = np.zeros((len(powers), *weights.shape))
        for at, columns in enumerate(fit.basis.power_columns):
            moved = central_difference(
                lambda near: fit.parameters._linear(point.inner, tuple(near)), powers, at
            )
            slope = jacobian[:, layout.powers.start + at] / fit.parameters.growth(point)
            slope = slope + jacobian[:, : layout.n_inner] @ moved
            own = layout.positions("location", columns)
            slopes[at][:, own] = np.outer(slope, np.linalg.pinv(point.inner[own][None]))
        return cls(weights, slopes, powers)

    def at(self, powers: tuple[float, ...]) -> Floats:
        return self.weights + np.tensordot(np.subtract(powers, self.powers), self.slopes, 1)

    def measure(self, fit: FittedModel) -> tuple[Floats, Floats]:
        """The values and standard errors of combinations of thresholds and effects."""
        layout, parameters, point = fit.layout, fit.parameters, fit.point

        def values(near: Point) -> Floats:
            return self.at(near.powers) @ near.inner * parameters.growth(near)

        inner = self.at(point.powers) * parameters.growth(point)
        scale = np.eye(layout.n_inner, len(layout.scale_columns), -layout.scale.start)
        inner[:, layout.scale] += np.outer(values(point), parameters.log_growth(point, scale))
        return values(point), np.sqrt(fit.inner_covariance.variances(fit.jacobian(values, inner)))


@dataclass(frozen=True, eq=False)
class _Combined(Parameters):
    """The natural parameters at `pivots` are replaced by the combinations."""

    pivots: Ints
    combinations: Combinations

    def _linear(self, inner: Floats, powers: tuple[float, ...]) -> Floats:
        values = super()._linear(inner, powers)
        values[self.pivots] = self.combinations.at(powers) @ inner
        return values

    def _solve_held(self, powers: tuple[float, ...]) -> _Held:
        layout = self.layout
        positions = np.array(sorted(at for at in self.held if at < layout.n_inner))
        values = np.array([self.held[at] for at in positions], float)
        values[positions < layout.n_thresholds] -= self.basis.offset or 0
        if (is_random := positions >= layout.random.start).any():
            values[is_random] = super()._solve_held(powers).base[is_random]
        rows = _on_inner(self, (positions[:, None] == np.arange(layout.n_inner)).astype(float), powers)
        for pivot, weights in zip(self.pivots, self.combinations.at(powers), strict=True):
            rows[positions == pivot] = weights
        own = rows[:, positions].copy()
        rows[:, positions] = 0
        return _Held(positions, np.linalg.solve(own, values), -np.linalg.solve(own, rows))


def with_combinations(fit: Estimate, matrix: Floats) -> tuple[Estimate, Ints]:
    """The fit in which each row of the matrix is a parameter, and those parameters' positions.

    The rows are independent, and each combines thresholds and effects, or else scale effects. One that has
    thresholds may differ by a constant from the parameter that stands for it, and needs them to be few.
    """
    combinations = Combinations.of(fit, matrix)
    weights = combinations.weights * fit.estimated[: fit.layout.n_inner]
    pivots = linalg.qr(weights, mode="r", pivoting=True)[1][: len(matrix)]

    layout = fit.layout
    if weights[:, layout.is_eliminated[: layout.n_inner]].any():  # holding them would tie levels together
        layout.require_dense("A profile of a combination of levels")
        layout = replace(
            layout, eliminated=range(0), tridiagonal=layout.tridiagonal and not layout.is_continuous
        )
        fit = replace(fit, working_covariance=Covariance(fit.working_covariance.root))

    def combined(one: Parameters) -> Parameters:
        return _Combined(layout, one.basis, one.family, one.held, one.aliased, pivots, combinations)

    problem, optimum = fit.estimator.problem, fit.optimum
    estimator = replace(fit.estimator, problem=replace(problem, parameters=combined(problem.parameters)))
    optimizer = optimum.optimizer.with_parameters(combined(fit.parameters))
    optimum = replace(optimum, estimator=estimator, optimizer=optimizer)
    return replace(fit, parameters=optimizer.parameters, optimum=optimum), pivots
