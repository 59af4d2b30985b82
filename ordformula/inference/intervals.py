"""Confidence intervals, and the table of parameters."""

from typing import Any

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError, choose
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.fitted.reference import critical_value
from ordformula.inference.hypotheses import shown_position
from ordformula.inference.profile_path import ProfilePath, why_not_held
from ordformula.inference.ranges import range_of, sd_positions, working_error
from ordformula.numerics.arrays import Floats
from ordformula.prediction.outputs import as_list
from ordformula.prediction.tables import wald_columns
from ordformula.progress import progress

MOST_PROFILED_UNNAMED = 500


@np.errstate(all="ignore")
def wald_table(fit: FittedModel, level: float = 0.95) -> pd.DataFrame:
    """Every shown parameter. Shapes and standard deviations have no test of zero, which ends their range."""
    errors, df = _for_tests(fit)
    columns = wald_columns(fit.values, errors, critical_value(level, df), df) | {"std_error": fit.errors}
    columns["conf_low"], columns["conf_high"] = _wald_limits(fit, level).T
    for untested in (fit.layout.shapes, sd_positions(fit)):
        columns["statistic"][untested] = columns["p_value"][untested] = np.nan
    return pd.DataFrame(columns, fit.index)[~fit.hidden]


@np.errstate(all="ignore")
def implied_thresholds(fit: FittedModel, structure: Floats) -> pd.DataFrame:
    """Every threshold under an equidistant or symmetric structure, with its standard error."""
    layout = fit.layout
    free, used = np.arange(layout.n_thresholds), structure != 0
    values = np.where(used, structure * fit.values[free], 0).sum(axis=1)
    variances = np.einsum("ij,jk,ik->i", structure, fit.covariance.block(free), structure)
    errors = np.where(np.isfinite(values) & (variances > 0), np.sqrt(variances), np.nan)
    return pd.DataFrame({"estimate": values, "std_error": errors}, layout.cut_labels())


def wald_intervals(fit: FittedModel, names: Any = None, level: float = 0.95) -> pd.DataFrame:
    positions = _positions(fit, names)
    return pd.DataFrame(_wald_limits(fit, level)[positions], fit.index[positions], ["conf_low", "conf_high"])


@np.errstate(all="ignore")
def confint(fit: Estimate, names: Any = None, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
    """Profile limits where the likelihood ratio is valid, else Wald limits."""
    default = "profile" if fit.can(Capability.LIKELIHOOD_RATIO) else "wald"
    if choose("method", default if method is None else method, ("profile", "wald")) == "wald":
        return wald_intervals(fit, names, level)
    fit.require(Capability.LIKELIHOOD_RATIO, "A profile interval", 'Use method="wald".')
    fit.require(Capability.DATA, "A profile interval", 'Or use method="wald".')
    positions = _positions(fit, names)
    if names is None:
        positions = positions[fit.layout.n_thresholds if fit.layout.is_continuous else 0 :]
        if len(positions) > MOST_PROFILED_UNNAMED:
            raise OrdformulaError(
                f"Profiling all {len(positions):,} parameters is past the limit of {MOST_PROFILED_UNNAMED}. "
                'Name those that you need, or use method="wald".'
            )
    limits = _wald_limits(fit, level)[positions]
    for row, position in progress(enumerate(positions), "Profiling", len(positions)):
        if fit.estimated[position] and (method or not why_not_held(fit, position)):
            limits[row] = ProfilePath(fit, position).limits(critical_value(level))
    return pd.DataFrame(limits, fit.index[positions], ["conf_low", "conf_high"])


def _positions(fit: FittedModel, names: Any) -> list[int]:
    if names is None:
        return np.flatnonzero(~fit.hidden).tolist()
    return [shown_position(fit, name) for name in as_list(names)]


def _for_tests(fit: FittedModel) -> tuple[Floats, Any]:
    """Each parameter's standard error and degrees of freedom, as the fit's reference corrects them."""
    if fit.reference.is_uniform:
        return fit.errors, fit.reference.df
    variances, df = fit.reference.marginal(fit.covariance.root, fit.errors**2)
    return np.where(fit.has_error, np.sqrt(variances), np.nan), df


@np.errstate(all="ignore")
def _wald_limits(fit: FittedModel, level: float) -> Floats:
    """A parameter with a bounded range gets its interval on the working scale, and so stays inside."""
    layout, values, (errors, df) = fit.layout, fit.values, _for_tests(fit)
    sides = np.outer(np.broadcast_to(critical_value(level, df), len(values)), [-1, 1])
    limits = values[:, None] + errors[:, None] * sides
    for position in range(layout.random.start, layout.size):
        shape = range_of(fit, position)
        if shape and np.isfinite(shape.domain).any() and fit.has_error[position]:
            error = working_error(shape, values[position], errors[position])
            ends = shape.to_working(values[position]) + error * sides[position]
            limits[position] = [shape.from_working(end) for end in ends]
            value, reach = values[position], errors[position] * sides[position, 1]
            if position in sd_positions(fit) and reach >= value:
                # Near 0 the likelihood is quadratic in the variance, and the logarithm's error is unbounded.
                # The upper limit never falls below e times the value, where the two rules meet.
                limits[position] = 0, max(value + np.sqrt(2 * value * reach), np.e * value)
    return limits
