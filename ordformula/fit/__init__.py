"""The object that users hold. It delegates, and computes nothing."""

from ordformula.fit.fit import Fit, caller_names, fit_model

__all__ = ["Fit", "caller_names", "fit_model"]
