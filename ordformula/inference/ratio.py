"""What likelihood-ratio tests share: the statistic, the restricted fit, and the p-value."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy.special import chdtrc

from ordformula.estimation.estimate import Estimate
from ordformula.estimators.base import Estimator, Optimum

_NO_GAIN = 1e-7  # in log-likelihood


def ratio_statistic(larger: float, smaller: float) -> float:
    """From two log-likelihoods. A gain within rounding error is none."""
    return 2 * (larger - smaller) if larger - smaller > _NO_GAIN else 0.0


def ratio_p_value(statistic: float, df: int, n_on_boundary: int = 0) -> float:
    """With parameters tested on a boundary, the law is a mixture of chi-squares (Self and Liang, 1987).

    Its weights are binomial if all the parameters are there. Otherwise they depend on the design, and halves
    on df - 1 and df give the largest p-value that it can have.
    """
    if df <= 0:
        return np.nan
    if statistic == 0:
        return 1.0
    halved = df if n_on_boundary == df else min(n_on_boundary, 1)
    weights = {df - lost: math.comb(halved, lost) / 2**halved for lost in range(halved + 1)}
    return float(sum(weight * chdtrc(each, statistic) for each, weight in weights.items() if each))


def reduced(fit: Estimate, held: Mapping[int, float], estimator: Estimator | None = None) -> Optimum:
    """The maximum with more held, by the estimate's own estimator or by a variant with the same layout.

    Powers and shapes are sought afresh. One that no longer matters is held, and so is not counted.
    """
    parameters, free = fit.parameters, fit.estimated
    starts = {at: shape.start for at, shape in parameters.outer.items() if free[at] and at not in held}
    search = (estimator or fit.estimator).fit
    refit: Callable[..., Optimum] = fit.refit if estimator is None else partial(search, search=False)
    if not starts:
        # A variance of zero is a poor start, and a likelihood that is not concave may have another peak.
        is_plain = not fit.diagnosis.on_bound.any() and fit.estimator.objective.is_concave(fit.point)
        return refit(held) if is_plain else search(held)
    base, idle = refit({**held, **starts}), {}
    for position, start in starts.items():
        shape = parameters.outer[position]
        farther = max(map(shape.to_working, shape.bounds), key=lambda end: abs(end - shape.to_working(start)))
        other = shape.from_working(shape.to_working(start) + 0.5 * np.sign(farther - shape.to_working(start)))
        gain = refit({**held, **starts, position: other}).value - base.value
        if abs(gain) < _NO_GAIN / 10 + 1e-13 * abs(base.value):
            idle[position] = start
    return search({**held, **idle})
