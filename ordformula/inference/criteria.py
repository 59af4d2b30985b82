"""Information criteria. An estimated shape counts, even at its limit."""

import math

from ordformula.fitted.model import FittedModel


def aic(fit: FittedModel) -> float:
    return 2 * fit.n_estimated - 2 * fit.value


def bic(fit: FittedModel) -> float:
    return math.log(fit.nobs) * fit.n_estimated - 2 * fit.value
