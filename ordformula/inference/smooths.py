"""The tests of smooth terms, as tables."""

import numpy as np
import pandas as pd

from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.fitted.reference import p_value


def smooth_table(fit: FittedModel) -> pd.DataFrame:
    """A row for each curve."""
    rows = [(one.edf, *one.whole, p_value(*one.whole), p_value(*one.nonlinear)) for one in fit.smooths]
    columns = ["edf", "statistic", "df", "p_value", "nonlinear_p_value"]
    table = pd.DataFrame(rows, pd.Index([one.name for one in fit.smooths], name="term"), columns)
    return table if fit.can(Capability.TESTS) else table[["edf"]]


def smooth_rows(fit: FittedModel, positions: list[int]) -> dict[str, tuple[float, float, float, float, str]]:
    """The rows of `anova()` for the curves that have these parameters; none for another term."""
    rows = {}
    for one in (one for one in fit.smooths if one.positions[0] in positions):
        note = f"approximate; edf {one.edf:.2f}"
        rows[one.name] = (*one.whole, np.inf, p_value(*one.whole), note)
        rows[f"{one.name}: nonlinear"] = (*one.nonlinear, np.inf, p_value(*one.nonlinear), "approximate")
    return rows
