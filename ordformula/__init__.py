"""Regression for ordered and other categorical responses, with the latent distribution estimated."""

from ordformula import datasets, families
from ordformula.api import ordfit
from ordformula.data.survey_columns import Survey
from ordformula.datasets.profiles import profiles_to_long
from ordformula.errors import OrdformulaError, OrdformulaWarning
from ordformula.fit import Fit
from ordformula.fit.comparison import anova, compare_families
from ordformula.fit.saved import load
from ordformula.fit.tables import side_by_side
from ordformula.inference.planning import power_analysis
from ordformula.version import __version__ as __version__

__all__ = [
    "Fit",
    "OrdformulaError",
    "OrdformulaWarning",
    "Survey",
    "anova",
    "compare_families",
    "datasets",
    "families",
    "load",
    "ordfit",
    "power_analysis",
    "profiles_to_long",
    "side_by_side",
]
