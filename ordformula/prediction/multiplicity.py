"""Adjustments for a family of tests."""

import math
from typing import Any

import numpy as np

from ordformula.fitted.reference import critical_value
from ordformula.numerics.arrays import Floats

ADJUSTMENTS = ("holm", "bonferroni", "tukey", "fdr", "none")

_MOST_EXACT_RANGES = 80
_SMALLEST_RANGE_TAIL = 1e-9  # below this the integral has lost its digits, and Bonferroni's bound is close


def adjusted(statistics: Floats, raw: Floats, adjust: str, level: float, df: Any) -> tuple[Floats, Any]:
    """The adjusted p-values of one family, and the critical values of its intervals.

    Holm's and the false discovery rate's steps give no intervals, so those are Bonferroni's. A
    statistic that is NaN is no test, and does not count. Tukey's method is for all the pairs of some means.
    """
    tested = np.flatnonzero(~np.isnan(statistics))
    count = len(tested)
    if adjust == "none" or count < 2:
        return raw, critical_value(level, df)
    if adjust == "tukey":
        fewest = float(np.broadcast_to(df, raw.shape)[tested].min())  # the range has one df for all pairs
        tails, critical = _tukey(statistics, raw * count, count, level, fewest)
        return tails, np.minimum(critical, critical_value(1 - (1 - level) / count, df))
    order, result = tested[np.argsort(raw[tested])], raw * count
    if adjust == "holm":
        result[order] = np.maximum.accumulate(raw[order] * np.arange(count, 0, -1))
    elif adjust == "fdr":
        result[order] = np.minimum.accumulate((result[order] / np.arange(1, count + 1))[::-1])[::-1]
    return np.minimum(result, 1), critical_value(1 - (1 - level) / count, df)


def _tukey(statistics: Floats, bound: Floats, n_pairs: int, level: float, df: float) -> tuple[Floats, float]:
    from scipy.interpolate import CubicSpline
    from scipy.stats import studentized_range

    n_means = math.ceil((1 + math.sqrt(1 + 8 * n_pairs)) / 2 - 1e-9)
    result, needed = bound.copy(), bound > _SMALLEST_RANGE_TAIL
    ranges = math.sqrt(2) * np.abs(statistics[needed])
    if len(ranges) <= _MOST_EXACT_RANGES:
        result[needed] = studentized_range.sf(ranges, n_means, df)
    else:  # each value is a numerical integral
        grid = np.sinh(np.linspace(0, np.arcsinh(ranges.max() + 1), _MOST_EXACT_RANGES))
        tails = np.maximum(studentized_range.sf(grid, n_means, df), 1e-16)
        result[needed] = np.exp(CubicSpline(grid, np.log(tails))(ranges))
    critical = studentized_range.ppf(level, n_means, df) / math.sqrt(2)
    return np.minimum(np.minimum(result, bound), 1), float(critical)
