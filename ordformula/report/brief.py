"""The few lines that a fit shows of itself."""

import numpy as np
import pandas as pd

from ordformula.document import Section
from ordformula.estimation.estimate import Estimate
from ordformula.report import description
from ordformula.report.description import counted
from ordformula.report.parameters import parameter_kinds
from ordformula.report.summary import Summary

_MOST_EFFECTS = 10


def brief(estimate: Estimate) -> Summary:
    """It holds only what is already computed."""
    problem = estimate
    facts = description.formulas(problem)
    if not problem.layout.regression:
        facts["Family"] = description.family(estimate)
    if (reference := description.reference_level(problem)) is not None:
        facts["Reference level"] = reference
    facts["Observations"] = description.rows_used(problem)
    label, value = next(iter(description.statistics(estimate).items()))
    facts |= {label: f"{value:.3f}", "Converged": description.convergence(estimate)}
    effects = np.flatnonzero(~problem.hidden)[~np.isin(parameter_kinds(problem), ("threshold", "shape"))]
    shown = effects[:_MOST_EFFECTS]
    table = pd.DataFrame({"estimate": estimate.values[shown]}, problem.index[shown])
    n_more = int((~problem.hidden).sum()) - len(shown)
    n_warnings = sum(note.is_warning for note in estimate.notes)
    if n_warnings:
        facts["Warnings"] = f"{n_warnings}; summary() has them"
    more = f", and {counted(n_more, 'more parameter')}" if n_more else ""
    remark = f"summary() has the standard errors and tests{more}."
    return Summary((Section(description.title(problem), facts, table, [remark], {"estimate": "Estimate"}),))
