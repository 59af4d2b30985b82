"""Weighted least squares on response functions (Grizzle, Starmer and Koch)."""

from ordformula.estimation.wls.criterion import objective
from ordformula.estimation.wls.tables import lack_of_fit, response_functions

__all__ = ["lack_of_fit", "objective", "response_functions"]
