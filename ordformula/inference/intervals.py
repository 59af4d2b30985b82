"""Confidence intervals, and the table of parameters."""

from typing import Any

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError, choose
from ordformula.estimation.estimate import Estimate
from ordformula.inference.hypotheses import shown_position
from ordformula.inference.profile import profile_limits
from ordformula.inference.profile_path import why_not_held
from ordformula.inference.ranges import range_of, sd_positions, working_error
from ordformula.inference.ratio import has_likelihood, require_likelihood
from ordformula.numerics.arrays import Floats
from ordformula.prediction.critical import critical_value
from ordformula.prediction.outputs import as_list
from ordformula.prediction.tables import wald_columns
from ordformula.progress import progress

MOST_PROFILED_UNNAMED = 500


@np.errstate(all="ignore")
def wald_table(estimate: Estimate, level: float = 0.95) -> pd.DataFrame:
    """Every shown parameter. Shapes and standard deviations have no test of zero, which ends their range."""
    problem, df = estimate, estimate.residual_df
    columns = wald_columns(estimate.values, estimate.errors, critical_value(level, df), df)
    columns["conf_low"], columns["conf_high"] = _wald_limits(estimate, level).T
    for untested in (problem.layout.shapes, sd_positions(estimate)):
        columns["statistic"][untested] = columns["p_value"][untested] = np.nan
    return pd.DataFrame(columns, problem.index)[~problem.hidden]


@np.errstate(all="ignore")
def implied_thresholds(estimate: Estimate, structure: Floats) -> pd.DataFrame:
    """Every threshold under an equidistant or symmetric structure, with its standard error."""
    layout = estimate.layout
    free, used = np.arange(layout.n_thresholds), structure != 0
    values = np.where(used, structure * estimate.values[free], 0).sum(axis=1)
    variances = np.einsum("ij,jk,ik->i", structure, estimate.covariance.block(free), structure)
    errors = np.where(np.isfinite(values) & (variances > 0), np.sqrt(variances), np.nan)
    return pd.DataFrame({"estimate": values, "std_error": errors}, layout.cut_labels())


@np.errstate(all="ignore")
def confint(
    estimate: Estimate, names: Any = None, level: float = 0.95, method: str | None = None
) -> pd.DataFrame:
    """Profile limits where the likelihood is a true one, else Wald limits."""
    is_default = method is None
    if method is None:
        method = "profile" if has_likelihood(estimate) else "wald"
    choose("method", method, ("profile", "wald"))
    positions = _positions(estimate, names, method)
    limits = _wald_limits(estimate, level)[positions]
    if method == "profile":
        require_likelihood(estimate, "A profile interval", 'Use method="wald".')
        for row, position in progress(enumerate(positions), "Profiling", len(positions)):
            if not (is_default and why_not_held(estimate, position)):
                limits[row] = profile_limits(estimate, position, critical_value(level, np.inf))
    return pd.DataFrame(limits, estimate.index[positions], ["conf_low", "conf_high"])


def _positions(estimate: Estimate, names: Any, method: str) -> list[int]:
    problem = estimate
    if names is not None:
        return [shown_position(problem, name) for name in as_list(names)]
    chosen = ~problem.hidden
    if method == "profile":
        if problem.layout.banded:
            chosen[problem.layout.thresholds] = False
        if chosen.sum() > MOST_PROFILED_UNNAMED:
            raise OrdformulaError(
                f"Profiling all {chosen.sum():,} parameters is past the limit of {MOST_PROFILED_UNNAMED}. "
                'Name those that you need, or use method="wald".'
            )
    return np.flatnonzero(chosen).tolist()


def _wald_limits(estimate: Estimate, level: float) -> Floats:
    """A parameter with a bounded range gets its interval on the working scale, and so stays inside."""
    layout, values, errors = estimate.layout, estimate.values, estimate.errors
    sides = critical_value(level, estimate.residual_df) * np.array([-1, 1])
    limits = values[:, None] + errors[:, None] * sides
    for position in range(layout.random.start, layout.size):
        shape = range_of(estimate, position)
        if shape and np.isfinite(shape.domain).any() and estimate.has_error[position]:
            error = working_error(shape, values[position], errors[position])
            ends = shape.to_working(values[position]) + error * sides
            limits[position] = [shape.from_working(end) for end in ends]
            value, reach = values[position], errors[position] * sides[1]
            if position in sd_positions(estimate) and reach >= value:
                # Near 0 the likelihood is quadratic in the variance, and the logarithm's error is boundless.
                # The upper limit never falls below e times the value, where the two rules meet.
                limits[position] = 0, max(value + np.sqrt(2 * value * reach), np.e * value)
    return limits
