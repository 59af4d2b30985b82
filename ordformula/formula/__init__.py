"""Formulas: parsed, compiled, and encoded as a design matrix."""

from ordformula.formula.dataset import Dataset
from ordformula.formula.parts import Part, RandomTerm
from ordformula.formula.reading import read
from ordformula.formula.request import Request
from ordformula.formula.spec import NewRows, Spec
from ordformula.formula.syntax import parse, update_formula
from ordformula.formula.terms import term_name

__all__ = [
    "Dataset",
    "NewRows",
    "Part",
    "RandomTerm",
    "Request",
    "Spec",
    "parse",
    "read",
    "term_name",
    "update_formula",
]
