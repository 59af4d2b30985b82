"""Firth's (1993) penalized likelihood, whose maximum is finite even if the data are separated."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from ordformula.errors import OrdformulaError
from ordformula.estimators.base import Optimum, required
from ordformula.estimators.likelihood import MaximumLikelihood
from ordformula.estimators.optimizer import ModelOptimizer
from ordformula.estimators.penalized.jeffreys import Jeffreys, WithJeffreys
from ordformula.estimators.problem import Problem
from ordformula.estimators.starts import from_logistic
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.penalization import Penalization
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Factored
from ordformula.optimize.batch import End
from ordformula.optimize.newton import Evaluate, Result
from ordformula.optimize.secant import with_secant_updates
from ordformula.optimize.settings import SETTINGS

MOST_LEVELS = 40
_LARGE_FIT_TOLERANCE = 1e-7  # the last step, which is still taken, is then 0.0003 standard errors
_EFFORT = 0.15  # the share of the usual starts


class _SecantOptimizer(ModelOptimizer):
    def function(self, free: Bools) -> Evaluate:
        return with_secant_updates(partial(self.derivatives, free), free)

    def maximize(self, *arguments, **keywords) -> Result | None:  # type: ignore[no-untyped-def]
        """Secant steps shrink more slowly than Newton's, which here is no sign of a supremum at infinity."""
        result = super().maximize(*arguments, **keywords)
        return result and replace(result, diverging=False)

    def accepts(self, result: Result | End) -> bool:
        """Far out, log odds that grow faster than their cuts can raise the penalty without end."""
        return result.converged and super().accepts(result)


@dataclass(frozen=True, eq=False)
class Firth(MaximumLikelihood):
    """Standard errors come from the expected information, without the penalty's curvature."""

    penalty: Jeffreys = field(kw_only=True)

    name = "Firth's penalized likelihood"
    lacks = {  # noqa: RUF012
        Capability.WALD_BY_DEFAULT: "comes from the penalized likelihood, which is far from quadratic.",
        Capability.OTHER_MODELS: 'is not valid with penalty="firth", because each model has its own penalty.',
    }

    @classmethod
    def of(cls, problem: Problem) -> Self:
        _check(problem)
        parameters = problem.parameters
        estimated = np.eye(problem.layout.size)[:, parameters.free & ~parameters.aliased]
        directions = parameters.inner_directions(parameters.point(parameters.origin), estimated)
        assert isinstance(problem.model, LikelihoodModel)
        return cls(problem, True, penalty=Jeffreys(problem.source, problem.model, directions))

    @property
    def objective(self) -> WithJeffreys:
        return WithJeffreys(self.criterion, self.penalty)

    def optimizer(self, problem: Problem, tolerance: float) -> ModelOptimizer:
        least = _LARGE_FIT_TOLERANCE if problem.pilot else 0
        return _SecantOptimizer(self.objective, problem, tolerance=max(tolerance, least))

    def reweighted(self, weights: Floats) -> Self:
        return self.of(super().reweighted(weights).problem)

    def fit_inner(self, optimizer: ModelOptimizer, starts: list[Floats], estimated: Bools) -> Optimum[Self]:
        """A large fit starts near the plain likelihood's maximum, which costs far less to find."""
        default = optimizer.default_start(optimizer.parameters.origin)
        if not starts and (pilot := self.problem.pilot):
            for source in (pilot, self.problem.source):
                plain = ModelOptimizer(self.criterion.over(source), optimizer.problem, tolerance=2)
                rough = plain.maximize([*starts, default], estimated, iterations=SETTINGS.on_pilot[1])
                starts = [rough.x, *starts] if rough and rough.converged else starts
        found = optimizer.maximize([*starts, default], estimated)
        if not (found and found.converged):
            other = from_logistic(optimizer, default, estimated)
            found = other if other and (other.converged or not found) else found
        return Optimum(self, optimizer, required(found), estimated)

    def search_inner(self, optimum: Optimum[Self], effort: float) -> Optimum[Self]:
        """The penalty seldom makes a second maximum, so it alone gets a short search."""
        is_concave = self.criterion.is_concave(optimum.point)
        return super().search_inner(optimum, effort * (_EFFORT if is_concave else 1))

    def information(self, optimum: Optimum[Self], regular: Bools) -> Factored:
        information = self.penalty.near(optimum.point).information
        information = optimum.parameters.chain_rule_matrix(optimum.point, information)
        return Factored(information.restricted(regular[: self.problem.layout.n_inner]))

    def penalization(self, optimum: Optimum[Self]) -> Penalization:
        return Penalization(
            "firth", optimum.value - self.penalty.value(optimum.point), int(optimum.estimated.sum())
        )


def _check(problem: Problem) -> None:
    """Refuse the models in which the penalty has no upper bound, or depends on an arbitrary unit."""
    parameters, layout, model = problem.parameters, problem.layout, problem.model
    if parameters.free[layout.shapes].any():
        raise OrdformulaError(
            f'penalty="firth" cannot estimate the shape of {parameters.family.name!r}: the penalty would '
            "depend on the scale on which the shape is measured. Give it, as in shape=1."
        )
    if parameters.distribution(parameters.origin).has_edge:
        raise OrdformulaError(
            'penalty="firth" needs a family without an end to its range, where the information would be '
            "infinite. Choose another family or shape."
        )
    if model.windowed and layout.nominal_columns and model.n_cuts > 1:
        raise OrdformulaError(
            'penalty="firth" cannot be combined with nominal= in a cumulative model: the penalty is infinite '
            'where thresholds meet. Use model="adjacent" or "continuation".'
        )
    if model.n_levels > MOST_LEVELS:
        raise OrdformulaError(
            f'penalty="firth" takes up to {MOST_LEVELS} levels of the response, and this has '
            f'{model.n_levels:,}. Merge levels, or use penalty="ridge".'
        )
