"""The likelihood of a range of levels, from that of the likeliest level in it.

The range's probability is the sum of its levels'. With q each level's share of that sum, the score is the
mean of the levels' scores under q, and the information is the mean of theirs less the variance of their
scores (Louis 1982). It need not be positive, so the likelihood need not be concave.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ordformula.design.chain import Terms
from ordformula.design.semiseparable import Factors, Semiseparable, running_sums
from ordformula.numerics.arrays import Floats, Ints


class Steps(NamedTuple):
    """Each cut adds `at` to the log probability of its own level, and `above` to those of later ones.

    Both hold a value and its first two derivatives in the cut.
    """

    at: Floats
    above: Floats


def range_terms(
    level_terms: Callable[[Ints], Terms],
    steps: Callable[[Ints, Ints], Steps],
    own: Ints,
    low: Ints,
    high: Ints,
) -> Terms:
    """`level_terms` gives the rows' terms at some levels, and `steps` those of some cuts on some rows.

    `own` has each cut's own level. Only the cuts within a range add to the terms of its likeliest level.
    """
    rows = np.flatnonzero(high > low)
    if not len(rows):
        return level_terms(low)
    widths = (high - low)[rows]
    place = np.arange(widths.max() + 1)[:, None]  # within the range
    cut_of = np.full(len(own) + len(place), -1)
    cut_of[own] = np.arange(len(own))
    cuts, inside = cut_of[low[rows] + place], place <= widths
    has_cut = inside & (cuts >= 0)
    found = steps(cuts, rows)
    at, above = np.where(has_cut, found.at, 0), np.where(place < widths, found.above, 0)

    def logs_against(base: Ints) -> Floats:
        logs = at[0] - np.take_along_axis(at[0], base[None], axis=0) + sums_outwards(above[0, :-1], base)
        return np.where(inside, logs, -np.inf)

    base, levels = logs_against(0 * widths).argmax(axis=0), low.copy()
    levels[rows] += base
    value, gradient, matrix = level_terms(levels)
    here, log_total = normalised(logs_against(base))
    lower, upper = running_sums(here), np.zeros(here.shape)
    upper[:-1] = running_sums(here[1:], backwards=True)
    slope, curvature = at[1:] * (here - (place == base)) + above[1:] * np.where(place < base, -lower, upper)
    entries = cuts[has_cut], np.broadcast_to(rows, cuts.shape)[has_cut]
    value[rows] += log_total
    gradient[entries] += slope[has_cut]
    if matrix is not None:
        assert isinstance(matrix, Semiseparable)
        a, b = at[1], above[1]
        variance = a * here * (a * (1 - here) - 2 * b * upper) + (b * lower) * (b * upper)
        matrix.diagonal[entries] -= (curvature + variance)[has_cut]
        # The covariance of the scores in two cuts is a factor of the earlier times one of the later.
        earlier, later = np.zeros((2, *gradient.shape))
        earlier[entries], later[entries] = (a * here - b * lower)[has_cut], (a * here + b * upper)[has_cut]
        matrix.factors += (Factors(earlier, later, slice(entries[0].min(), entries[0].max() + 1)),)
    return Terms(value, gradient, matrix)


def sums_outwards(steps: Floats, level: Ints) -> Floats:
    """The sum of the steps from `level` to each level, so that a huge far step swamps no near one."""
    upwards = steps * np.greater_equal.outer(np.arange(len(steps)), level)
    sums = np.zeros((len(steps) + 1, *steps.shape[1:]))
    sums[1:] = running_sums(upwards)
    upwards -= steps
    sums[:-1] += running_sums(upwards, backwards=True)
    return sums


def normalised(logs: Floats) -> tuple[Floats, Floats]:
    """Probabilities from their logs up to a constant (overwritten), and that constant, from one exp."""
    largest = logs.max(axis=0)
    logs -= largest
    shares = np.exp(logs, out=logs)
    total = shares.sum(axis=0)
    shares *= 1 / total
    return shares, largest + np.log(total)
