"""The lasso (Tibshirani 1996), at a given strength or at the one that predicts best."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ordformula.errors import Note, OrdformulaError
from ordformula.estimators.base import Optimum
from ordformula.estimators.crossing import touching
from ordformula.estimators.likelihood import MaximumLikelihood
from ordformula.estimators.optimizer import margins_start
from ordformula.estimators.penalized.lasso.coordinates import Coordinates
from ordformula.estimators.penalized.lasso.folds import folds
from ordformula.estimators.penalized.lasso.solver import Solver
from ordformula.estimators.problem import Problem
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.penalization import Penalization
from ordformula.formula import Spec
from ordformula.numerics.arrays import Floats
from ordformula.numerics.bordered import Bordered, Factored
from ordformula.numerics.rank import independent_in_gram
from ordformula.optimize.newton import Derivatives, Result

MOST_LEVELS = 40
_SHARES = np.geomspace(1, 1e-4, 61)  # the path's strengths, over the least that leaves no effect
_LEAST_GAIN = 0.01  # in log-likelihood; the path ends at a step that gains less
_ROUGH = 0.01  # the tolerance while cross-validating, far below the sampling error of the loss
_PATIENCE = 8  # steps past the least loss, after which the folds stop
_WHY = (
    "the same data chose the effects and shrank them, so the usual errors, tests and intervals would "
    "be wrong."
)
_LACKING = f"is not valid for a lasso fit: {_WHY} Judge it by its predictions, or test on other rows."


class Step(NamedTuple):
    strength: float
    u: Floats
    converged: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Lasso(MaximumLikelihood):
    """Its penalty has no gradient at 0, so `fit` has a solver of its own.

    Attributes:
        strength: None until it is chosen.
        losses: The cross-validated log loss at the path's leading strengths, if they chose the strength.
    """

    coordinates: Coordinates
    strength: float | None
    losses: tuple[float, ...] = ()
    edf: int = 0

    name = "lasso"
    lacks = dict.fromkeys(
        (
            Capability.ERRORS, Capability.TESTS, Capability.LIKELIHOOD_RATIO, Capability.OTHER_MODELS,
            Capability.INDEPENDENT_ROWS,
        ),
        _LACKING,
    )  # fmt: skip

    @classmethod
    def of(cls, problem: Problem, spec: Spec, strength: float | None) -> MaximumLikelihood:
        _check(problem)
        if strength == 0:
            return _AtZero(problem)
        coordinates = Coordinates.of(problem, spec)
        if not coordinates.is_shrunk.any():
            raise OrdformulaError("The model has no effect for the lasso to shrink. Leave out penalty=.")
        return cls(problem, coordinates=coordinates, strength=strength and float(strength))

    @np.errstate(all="ignore")
    def fit(self, held: Mapping[int, float] | None = None, starts: Sequence[Any] = (), search: bool = True,
            tolerance: float | None = None) -> Optimum[Self]:  # fmt: skip
        assert not held
        solver, losses, parameters = self._solver(), [], self.problem.parameters
        steps = []
        others = (
            [replace(solver, left_out=one) for one in folds(self.problem.rows)]
            if self.strength is None
            else []
        )
        left_out = sum(solver.total - other.total for other in others)
        for step in self._steps(solver, _ROUGH, self.strength):
            steps.append((step.strength, solver.here))
            for other in others:
                other.curvature = solver.curvature
                other.solve(step.strength, _ROUGH)
            if others:
                losses.append(-sum(other.here.held_out for other in others) / left_out)
                if len(losses) > np.argmin(losses) + _PATIENCE:
                    break
        strength, solver.here = steps[np.argmin(losses) if losses else -1]
        strength, solver.curvature = self.strength or strength, None
        u, converged = solver.solve(strength, self._tolerance)
        point, end = solver.point(u), solver.evaluate(u)
        if touching(self.problem, point, 0) is not None:
            raise OrdformulaError(
                f"At the strength {strength:.4g} the nominal effects make the thresholds cross, which would "
                'give a negative probability. Use a larger strength=, or model="adjacent".'
            )
        active = (u != 0) | ~self.coordinates.is_shrunk
        edf = int(independent_in_gram(solver.information(active).matrix, 1e-6).sum())
        value = end.value - solver.total * strength * float(np.abs(u) @ self.coordinates.is_shrunk)
        # No coordinate counts as moving, for none has a covariance.
        nothing = Bordered.from_dense(np.empty((0, 0)))
        result = Result(
            parameters.locate(point, parameters.origin), value, Derivatives(end.value, np.empty(0)),
            np.zeros(self.problem.layout.size, bool), Factored(nothing),
            0.0 if converged else np.inf, converged, False,
        )  # fmt: skip
        chosen = replace(self, strength=strength, losses=tuple(losses), edf=edf)
        optimizer = chosen.optimizer(self.problem, self._tolerance)
        return Optimum(chosen, optimizer, result, parameters.free & ~parameters.aliased)

    @cached_property
    @np.errstate(all="ignore")
    def path(self) -> tuple[Floats, Floats]:
        """The strengths, falling, and the natural parameters at each."""
        solver, parameters = self._solver(), self.problem.parameters
        steps = [step for step in self._steps(solver, self._tolerance, None) if step.converged]
        values = [parameters.natural(parameters.origin, solver.point(step.u)) for step in steps]
        return np.array([step.strength for step in steps]), np.reshape(values, (len(steps), -1))

    @property
    def _tolerance(self) -> float:
        return 1e-14 * float(self.problem.counts.sum())

    def _solver(self) -> Solver:
        parameters = self.problem.parameters
        return Solver(
            self.problem, self.coordinates, parameters.point(margins_start(self.problem, parameters.origin))
        )

    def _steps(self, solver: Solver, tolerance: float, least: float | None) -> Iterator[Step]:
        """From no effects down to the strength `least`, or to where little changes or thresholds cross."""
        u, converged = solver.solve(1e100, self._tolerance)
        slopes = np.abs(solver.evaluate(u).gradient[self.coordinates.is_shrunk])
        largest = max(float(slopes.max() / solver.total) * (1 + 1e-6), 1e-12)
        yield Step(largest, u, converged)
        for strength in largest * _SHARES[1:]:
            if least is not None and strength <= least:
                return
            before = solver.here
            u, converged = solver.solve(strength, tolerance)
            if touching(self.problem, solver.point(u), 0) is not None:
                return
            yield Step(float(strength), u, converged)
            if (
                least is None
                and 0 < solver.here.value - before.value < _LEAST_GAIN
                and strength < largest / 10
            ):
                return

    def review(self, optimum: Optimum[Self], diagnosis: Diagnosis) -> Diagnosis:
        return diagnosis.noting(Note(f"A lasso fit has no errors or p-values: {_WHY}"))

    def penalization(self, optimum: Optimum[Self]) -> Penalization:
        chosen_by = "cross-validation of the log loss" if self.losses else ""
        return Penalization("lasso", optimum.result.derivatives.value, self.edf, self.strength, chosen_by)


class _AtZero(MaximumLikelihood):
    """Nothing is chosen or shrunk, so this is maximum likelihood, with its errors."""

    def penalization(self, optimum: Optimum[Self]) -> Penalization:
        return Penalization("lasso", optimum.value, int(optimum.estimated.sum()), 0.0)


def _check(problem: Problem) -> None:
    if not problem.in_memory:
        raise OrdformulaError(
            'penalty="lasso" makes hundreds of passes over the rows, and so needs them in memory. '
            'For a Dask frame, fit on data.compute(), or use penalty="ridge".'
        )
    if problem.parameters.free[problem.layout.shapes].any():
        raise OrdformulaError(
            'penalty="lasso" cannot be combined with an estimated shape, which changes the units of what is '
            "penalized. Give it, as in shape=1."
        )
    if problem.model.n_levels > MOST_LEVELS:
        raise OrdformulaError(
            f'penalty="lasso" takes up to {MOST_LEVELS} levels of the response, and this has '
            f'{problem.model.n_levels:,}. Merge levels, or use penalty="ridge".'
        )
