"""Information criteria. An estimated shape counts, even at its limit."""

import math

from ordformula.estimation.estimate import Estimate


def aic(estimate: Estimate) -> float:
    return 2 * estimate.n_estimated - 2 * estimate.value


def bic(estimate: Estimate) -> float:
    return math.log(estimate.nobs) * estimate.n_estimated - 2 * estimate.value
