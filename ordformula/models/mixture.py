"""The likelihood of a range of levels, from that of the likeliest level in it.

The range's probability is the sum of its levels'. With q each level's share of that sum, the score is the
mean of the levels' scores under q, and the information is the mean of theirs less the variance of their
scores (Louis 1982). It need not be positive, so the likelihood need not be concave.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ordformula.design.chain import Terms
from ordformula.numerics.arrays import Floats, Ints


class Steps(NamedTuple):
    """Each cut adds `at` to the log probability of its own level, and `above` to those of later ones.

    Both hold a value and its first two derivatives in the cut, by cut and row. `levels` are the cuts' own.
    """

    at: Floats
    above: Floats
    levels: Ints


def range_terms(level_terms: Callable[[Ints, Ints], Terms], steps: Steps, low: Ints, high: Ints) -> Terms:
    """`level_terms` gives the model's terms for some rows at some levels, which are in order."""
    level, own = np.arange(len(steps.levels) + 1)[:, None], steps.levels
    inside = (low <= level) & (level <= high)
    at, above = np.where(inside[own], steps.at, 0), np.where(inside[:-1] & inside[1:], steps.above, 0)

    def logs_against(base: Ints) -> Floats:
        """Summed outwards from the base, so that a huge far term swamps no near one."""
        logs, upwards = np.zeros(inside.shape), level[:-1] >= base
        logs[own] = at[0]
        logs -= np.take_along_axis(logs, base[None], axis=0)
        logs[1:] += np.cumsum(above[0] * upwards, axis=0)
        logs[:-1] -= np.cumsum((above[0] * ~upwards)[::-1], axis=0)[::-1]
        return np.where(inside, logs, -np.inf)

    base = logs_against(low).argmax(axis=0)
    order = np.argsort(base, kind="stable")
    terms, back = level_terms(order, base[order]), np.argsort(order)
    value, gradient, matrix = (None if part is None else part.take(back, axis=-1) for part in terms)
    logs = logs_against(base)
    log_total = np.logaddexp.reduce(logs, axis=0)
    shares = np.exp(logs - log_total)
    here, lower, upper = shares[own], np.cumsum(shares[:-1], axis=0), np.cumsum(shares[:0:-1], axis=0)[::-1]
    slope, curvature = at[1:] * (here - (own[:, None] == base)) + above[1:] * np.where(
        level[:-1] < base, -lower, upper
    )
    if matrix is not None:
        a, b = at[1], above[1]
        # The covariance of the scores in two cuts is a factor of the earlier times one of the later.
        earlier, later = b * lower - a * here, a * here + b * upper
        for cut in range(len(own) - 1):
            matrix[cut, cut + 1 :] -= earlier[cut] * later[cut + 1 :]
            matrix[cut + 1 :, cut] = matrix[cut, cut + 1 :]
        variance = a * here * (a * (1 - here) - 2 * b * upper) + (b * lower) * (b * upper)
        np.einsum("ccn->cn", matrix)[:] -= curvature + variance
    return Terms(value + log_total, gradient + slope, matrix)
