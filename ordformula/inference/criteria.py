"""Information criteria. An estimated shape counts, even at its limit."""

import math

from ordformula.fitted.model import FittedModel


def aic(fit: FittedModel) -> float:
    return 2 * fit.edf - 2 * fit.loglik


def bic(fit: FittedModel) -> float:
    return math.log(fit.nobs) * fit.edf - 2 * fit.loglik
