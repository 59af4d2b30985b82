"""The lasso's path as a table."""

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.estimators.penalized.lasso.estimator import Lasso


def lasso_path(fit: Estimate) -> tuple[pd.DataFrame, pd.Series]:
    """The shown parameters by strength, and the cross-validated log loss where that was found."""
    if not isinstance(lasso := fit.estimator, Lasso):
        raise OrdformulaError('Only a fit with penalty="lasso" and a strength above 0 has a path.')
    (strengths, values), shown = lasso.path, ~fit.hidden
    index, losses = pd.Index(strengths, name="strength"), np.full(len(strengths), np.nan)
    losses[: len(lasso.losses)] = lasso.losses[: len(losses)]
    return pd.DataFrame(values[:, shown], index, fit.index[shown]), pd.Series(losses, index, name="log_loss")


def path_table(fit: Estimate) -> pd.DataFrame:
    table, losses = lasso_path(fit)
    if losses.notna().any():
        table.insert(0, "log_loss", losses, allow_duplicates=True)
    return table
