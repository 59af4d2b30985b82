"""What likelihood-ratio tests share: the statistic, the restricted fit, and the p-value."""

import math
from collections.abc import Mapping

from scipy.special import chdtrc

from ordformula.estimation.estimate import Estimate
from ordformula.estimators.base import Optimum
from ordformula.fitted.capabilities import Capability
from ordformula.formula import Dataset

_NO_GAIN = 1e-7  # in log-likelihood


def ratio_statistic(larger: float, smaller: float) -> float:
    """From two log-likelihoods. A gain within rounding error is none."""
    return 2 * (larger - smaller) if larger - smaller > _NO_GAIN else 0.0


def ratio_p_value(statistic: float, df: int, n_on_boundary: int = 0) -> float:
    """With parameters tested on a boundary, the null is a mixture of chi-squares (Self and Liang, 1987).

    Its weights are binomial if all the parameters are there. Otherwise they depend on the design, and halves
    on df - 1 and df give the largest p-value that it can have.
    """
    if df <= 0:
        return math.nan
    if statistic == 0:
        return 1.0
    halved = df if n_on_boundary == df else min(n_on_boundary, 1)
    weights = {df - lost: math.comb(halved, lost) / 2**halved for lost in range(halved + 1)}
    return float(sum(weight * chdtrc(each, statistic) for each, weight in weights.items() if each))


def restricted(fit: Estimate, held: Mapping[int, float], dataset: Dataset | None = None) -> Optimum:
    """The maximum with more values held. With a `dataset` of the same layout, aliasing is decided anew.

    Powers and shapes are sought afresh. One that is no longer identified is held, and so is not counted.
    """

    if dataset is not None:
        fit.require(
            Capability.OTHER_MODELS, "A test that frees aliased columns", "Remove the redundant terms."
        )

    def refit(values: Mapping[int, float], search: bool = False) -> Optimum:
        if dataset is None:
            return fit.refit({**held, **values}, search=search)
        fix = {fit.layout.names[at]: value for at, value in {**held, **values}.items()}
        return fit.update(
            dataset, fix={**(fit.options.fix or {}), **fix}, quadrature=fit.estimator.quadrature
        ).optimum

    shapes = {at: shape for at, shape in fit.parameters.outer.items() if fit.estimated[at] and at not in held}
    if not shapes:
        # A variance of zero is a poor start, and a likelihood that is not concave may be multimodal.
        return refit(
            {}, bool(fit.diagnosis.on_bound.any()) or not fit.estimator.objective.is_concave(fit.point)
        )
    starts = {at: shape.start for at, shape in shapes.items()}
    base, unidentified = refit(starts).value, {}
    for position, shape in shapes.items():
        start = shape.to_working(shape.start)
        farther = max((shape.to_working(end) - start for end in shape.bounds), key=abs)
        other = shape.from_working(start + math.copysign(0.5, farther))
        if abs(refit({**starts, position: other}).value - base) < _NO_GAIN / 10 + 1e-13 * abs(base):
            unidentified[position] = shape.start
    return refit(unidentified, search=True)
