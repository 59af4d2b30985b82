"""Confidence intervals, and the table of parameters."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from ordformula.errors import OrdformulaError, choose
from ordformula.estimation.estimate import Estimate
from ordformula.inference.hypotheses import shown_position
from ordformula.inference.profile import profile_limits
from ordformula.inference.profile_path import why_not_held
from ordformula.inference.ranges import is_sd, range_of, working_error
from ordformula.inference.ratio import has_likelihood, require_likelihood
from ordformula.numerics.arrays import Floats
from ordformula.prediction.critical import critical_value
from ordformula.progress import progress

MOST_PROFILED_UNNAMED = 500


@np.errstate(all="ignore")
def wald_table(estimate: Estimate, level: float = 0.95) -> pd.DataFrame:
    """Every shown parameter. Shapes and standard deviations have no test of zero, which ends their range."""
    problem, layout = estimate.problem, estimate.problem.layout
    statistic = estimate.values / estimate.errors
    statistic[layout.shapes] = np.nan
    statistic[[at for at in range(layout.random.start, layout.random.stop) if is_sd(estimate, at)]] = np.nan
    df, below = estimate.residual_df, -np.abs(statistic)
    low, high = _wald_limits(estimate, level).T
    columns = {
        "estimate": estimate.values,
        "std_error": estimate.errors,
        "statistic": statistic,
        "p_value": 2 * (stdtr(df, below) if np.isfinite(df) else ndtr(below)),
        "conf_low": low,
        "conf_high": high,
    }
    return pd.DataFrame(columns, problem.index)[~problem.hidden]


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
    return pd.DataFrame(limits, estimate.problem.index[positions], ["conf_low", "conf_high"])


def _positions(estimate: Estimate, names: Any, method: str) -> list[int]:
    problem = estimate.problem
    if names is not None:
        several = isinstance(names, Iterable) and not isinstance(names, str)
        return [shown_position(problem, name) for name in (names if several else [names])]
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
    layout, values, errors = estimate.problem.layout, estimate.values, estimate.errors
    sides = critical_value(level, estimate.residual_df) * np.array([-1, 1])
    limits = values[:, None] + errors[:, None] * sides
    for position in range(layout.random.start, layout.size):
        shape = range_of(estimate, position)
        if shape and np.isfinite(shape.domain).any() and estimate.has_error[position]:
            error = working_error(shape, values[position], errors[position])
            ends = shape.to_working(values[position]) + error * sides
            limits[position] = [shape.from_working(end) for end in ends]
            value, reach = values[position], errors[position] * sides[1]
            if is_sd(estimate, position) and reach >= value:
                # Near 0 the likelihood is quadratic in the variance, and the logarithm's error is boundless.
                # The upper limit never falls below e times the value, where the two rules meet.
                limits[position] = 0, max(value + np.sqrt(2 * value * reach), np.e * value)
    return limits
