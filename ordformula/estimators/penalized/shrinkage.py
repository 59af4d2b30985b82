"""Maximum likelihood under quadratic penalties: a ridge, smooth terms, or both."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np

from ordformula.errors import Note, OrdformulaError, listing
from ordformula.estimators.base import Optimum
from ordformula.estimators.likelihood import MaximumLikelihood
from ordformula.estimators.optimizer import ModelOptimizer
from ordformula.estimators.penalized.forms import Forms, block_of
from ordformula.estimators.penalized.marginal import Posterior, choose_weights
from ordformula.estimators.penalized.quadratic import Form, Quadratic
from ordformula.estimators.penalized.row_space import RowSpace
from ordformula.estimators.penalized.smooth_tests import smooth_tests
from ordformula.estimators.problem import Problem
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.penalization import Penalization, Smooth
from ordformula.formula import Spec
from ordformula.formula.smooths import Curve, curves
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Factored
from ordformula.numerics.covariance import Covariance

_FIRST_WEIGHT = 10.0  # a prior standard deviation of about 0.3
_SMOOTHED = "is not valid with s(), whose fit maximizes a penalized likelihood. With rcs() it is."
_SHRUNK = "is not valid under a ridge penalty, which biases every effect towards 0."
_UNTESTED = (
    "A ridge biases every effect towards 0, so there are no tests. Errors and intervals are Bayesian, with "
    "the penalty as the prior: they hold on average over the effects."
)
_UNSETTLED = (
    "The marginal likelihood was still rising where its search ended, as it is if the predictors separate "
    "the levels or thresholds would cross. The data do not settle how strong the penalty should be."
)
_BY = "the marginal likelihood"


@dataclass(frozen=True, eq=False)
class Shrinkage(MaximumLikelihood):
    """The penalty has a form for each of `curves`, and then the ridge's. Refits keep their weights."""

    curves: tuple[Curve, ...] = ()
    is_ridge: bool = False
    is_settled: bool = True  # whether the search for the weights found a maximum

    @classmethod
    def of(cls, problem: Problem, spec: Spec, is_ridge: bool, strength: float | None) -> "Shrinkage":
        layout, parameters, own = problem.layout, problem.parameters, tuple(curves(spec))
        if not own and strength == 0:
            return cls(problem, is_ridge=True)
        if parameters.free[layout.shapes].any():
            raise OrdformulaError(
                f"{'s()' if own else 'A ridge penalty'} cannot be combined with an estimated shape, which "
                "changes the units of what is penalized. Hold it with shape=, and compare values by AIC."
            )
        source = Forms.of(spec, layout, problem.basis, problem.source)
        forms = [source.smooth(curve) for curve in own]
        if is_ridge and strength != 0:
            weight = None if strength is None else float(strength) * problem.counts.sum()
            forms.append(source.ridge(parameters.aliased, weight))
            if not len(forms[-1].root):
                raise OrdformulaError("The model has no effect for a ridge to shrink. Leave out penalty=.")
        if held := [layout.names[at] for form in forms for at in form.positions if at in parameters.held]:
            raise OrdformulaError(
                f"fix= cannot hold {listing(held)}, which the penalty shrinks. Use offset() instead."
            )
        return cls._under(problem, forms, own, is_ridge)

    @staticmethod
    def _under(problem: Problem, forms: list[Form], curves: tuple[Curve, ...], is_ridge: bool) -> "Shrinkage":
        first = _FIRST_WEIGHT / problem.parameters.distribution(problem.parameters.origin).spread ** 2
        penalty = Quadratic(problem.layout, tuple(forms), np.array([form.weight or first for form in forms]))
        if curves or (space := RowSpace.of(problem, forms[0])) is None:
            return Shrinkage(problem, curves=curves, is_ridge=is_ridge, penalty=penalty)
        own = replace(penalty, layout=space.problem.layout, forms=(space.form,))
        estimator = Shrinkage(space.problem, is_ridge=True, penalty=own)
        small = estimator.refine(estimator.fit())
        assert isinstance(small.estimator.penalty, Quadratic)
        penalty = replace(penalty, weights=small.estimator.penalty.weights)
        return _WideRidge(
            problem, penalty=penalty, is_ridge=True, is_settled=small.estimator.is_settled,
            space=space, small=small,
        )  # fmt: skip

    def reweighted(self, weights: Floats) -> Self:
        """The forms stay those of all the rows, and so also settle a level that has no weight left."""
        if not self._forms:
            return super().reweighted(weights)
        problem = super().reweighted(weights).problem
        share = problem.counts.sum() / self.problem.counts.sum()
        forms = [replace(form, weight=form.weight and form.weight * share) for form in self._forms]
        return cast(Self, self._under(problem, forms, self.curves, self.is_ridge))

    @property
    def name(self) -> str:  # type: ignore[override]
        return "penalized likelihood" if self.penalty else MaximumLikelihood.name

    @property
    def lacks(self) -> Mapping[Capability, str]:  # type: ignore[override]
        if len(self._forms) > len(self.curves):
            return dict.fromkeys(
                (Capability.LIKELIHOOD_RATIO, Capability.OTHER_MODELS, Capability.TESTS), _SHRUNK
            )
        return dict.fromkeys(
            (Capability.LIKELIHOOD_RATIO, Capability.OTHER_MODELS) if self.curves else (), _SMOOTHED
        )

    @property
    def _forms(self) -> tuple[Form, ...]:
        return self.penalty.forms if isinstance(self.penalty, Quadratic) else ()

    @property
    def _chosen(self) -> Bools:
        return np.array([form.weight is None for form in self._forms], bool)

    def unpenalized(self, free: Bools) -> Bools:
        free = free.copy()
        for form in self._forms:
            free[form.positions] = False
        return free

    def refine(self, optimum: Optimum[Self]) -> Optimum[Self]:
        def with_weights(weights: Floats) -> Shrinkage:
            assert isinstance(self.penalty, Quadratic)
            return replace(self, penalty=replace(self.penalty, weights=weights))

        if not self._chosen.any():
            return optimum
        found, is_settled = choose_weights(optimum, with_weights, self._chosen)
        return replace(found, estimator=replace(found.estimator, is_settled=is_settled))

    def review(self, optimum: Optimum[Self], diagnosis: Diagnosis) -> Diagnosis:
        if Capability.TESTS in self.lacks:
            diagnosis = diagnosis.noting(Note(_UNTESTED))
        return diagnosis if self.is_settled else diagnosis.noting(Note(_UNSETTLED))

    def describe_information(self, design: str) -> str:
        if not self.penalty:
            return super().describe_information(design)
        allowing = ", allowing for the choice of the penalty" * bool(self._chosen.any())
        return f"the penalized information (Bayesian){allowing}"

    def inverse(self, optimum: Optimum[Self], information: Factored, regular: Bools) -> Covariance:
        covariance = super().inverse(optimum, information, regular)
        if not (information.definite and self._chosen.any()):
            return covariance
        return replace(covariance, given=Posterior.at(optimum, covariance.root).averaged_root(self._chosen))

    def penalization(self, optimum: Optimum[Self]) -> Penalization:
        if not isinstance(penalty := self.penalty, Quadratic):
            return Penalization("ridge", optimum.value, int(optimum.estimated.sum()), 0.0)
        posterior, smooths = Posterior.at(optimum), []
        for curve, form, weight, lost in zip(
            self.curves, penalty.forms, penalty.weights, posterior.lost, strict=False
        ):
            line = np.array(penalty.layout.positions(block_of(penalty.layout, curve), curve.columns[:1]))
            positions = np.append(line, form.positions)
            edf, tests = optimum.estimated[positions].sum() - lost, smooth_tests(optimum, line, form, weight)
            smooths.append(Smooth(curve.name, tuple(positions.tolist()), float(edf), *tests))
        record = Penalization(
            "ridge" if self.is_ridge else "smooth terms",
            optimum.value + float(sum(shrunk @ shrunk for shrunk in posterior.shrunk)) / 2,
            float(optimum.estimated.sum() - posterior.lost.sum()),
            0.0 if self.is_ridge else None,
            smooths=tuple(smooths),
        )
        if len(penalty.forms) == len(self.curves):
            return record
        # Rounded, so that a given strength comes back as it was.
        strength = float(f"{penalty.weights[-1] / self.problem.counts.sum():.14g}")
        return replace(record, strength=strength, chosen_by=_BY if self._chosen[-1] else "")


@dataclass(frozen=True, eq=False)
class _WideRidge(Shrinkage):
    """It takes its weight, maximum and covariance from the `small` solution in the space of the rows."""

    space: RowSpace = field(kw_only=True)
    small: Optimum[Shrinkage] = field(kw_only=True)

    def fit_inner(self, optimizer: ModelOptimizer, starts: list[Floats], estimated: Bools) -> Optimum[Self]:
        start = self.space.expand(self.small.x[:, None])[:, 0]
        return super().fit_inner(optimizer, [*starts, start], estimated)

    def search_inner(self, optimum: Optimum[Self], effort: float) -> Optimum[Self]:
        return replace(optimum, maxima=self.small.maxima)

    def refine(self, optimum: Optimum[Self]) -> Optimum[Self]:
        return optimum

    def inverse(self, optimum: Optimum[Self], information: Factored, regular: Bools) -> Covariance:
        result = self.small.result
        covariance = self.small.estimator.inverse(self.small, result.factored, result.moving)
        return replace(covariance, given=self.space.expand_root(covariance.root))

    def penalization(self, optimum: Optimum[Self]) -> Penalization:
        return self.small.estimator.penalization(self.small)
