"""Information criteria. An estimated shape counts, even at its limit."""

import math

from ordformula.errors import OrdformulaError, warn
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel


def aic(fit: FittedModel) -> float:
    """With clusters or survey weights, the design-based AIC of Lumley and Scott (2015)."""
    if fit.total_design_effect is None or _is_from_earlier_file(fit):
        return 2 * fit.edf - 2 * fit.loglik
    fit.require(Capability.ERRORS, "With clusters or survey weights, AIC")
    return 2 * fit.total_design_effect - 2 * fit.loglik


def bic(fit: FittedModel) -> float:
    if fit.total_design_effect is None or _is_from_earlier_file(fit):
        return math.log(fit.nobs) * fit.edf - 2 * fit.loglik
    raise OrdformulaError(
        "BIC takes the rows for a simple sample, so with clusters or survey weights it would favour "
        "needless terms. Use aic, which allows for the design, or test the terms with anova()."
    )


def _is_from_earlier_file(fit: FittedModel) -> bool:
    """Whether the model was saved without its design effect. It keeps the criteria that it had, and warns."""
    is_unknown = math.isnan(fit.total_design_effect or 0) and fit.can(Capability.ERRORS)
    if is_earlier := is_unknown and not fit.can(Capability.DATA):
        warn(
            "This file holds only the plain AIC and BIC, which ignore the clusters or survey weights and so "
            "favour needless terms. Fit and save the model again."
        )
    return is_earlier
