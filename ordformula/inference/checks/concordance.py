"""Somers' D of a prediction with an ordered response, with weights, in n log n."""

import math

import numpy as np

from ordformula.numerics.arrays import Floats, Ints

_LEVELS_AT_ONCE = 16
_ROUNDING = 1e-13  # equal rows can differ in the last digits, by their place in a block


def somers_d(predicted: Floats, y: Ints, weight: Floats) -> float:
    """Concordant less discordant pairs, over the pairs with different responses; NaN if there are none."""
    order = predicted.argsort()
    predicted, y, weight = predicted[order], y[order].astype(np.intp), weight[order]
    totals = np.bincount(y, weight)
    pairs = totals[1:] @ totals[:-1].cumsum()
    ranks = _ranks(predicted, _ROUNDING * np.abs(predicted).max())
    return float(_net_pairs(ranks, y, weight) / pairs) if pairs > 0 else math.nan


def _ranks(ascending: Floats | Ints, tolerance: float = 0) -> Ints:
    ranks = np.zeros(len(ascending), np.intp)
    np.cumsum(ascending[1:] - ascending[:-1] > tolerance, out=ranks[1:])
    return ranks


def _net_pairs(ranks: Ints, y: Ints, weight: Floats) -> float:
    """From the table of levels by ranks. Many levels are counted between bands, and then within each."""
    n_levels, n_ranks = int(y.max()) + 1, int(ranks[-1]) + 1
    if n_levels > _LEVELS_AT_ONCE:
        band, within = np.divmod(y, math.ceil(n_levels / _LEVELS_AT_ONCE))
        members = (band == one for one in np.unique(band))
        inside = sum(_net_pairs(_ranks(ranks[rows]), within[rows], weight[rows]) for rows in members)
        return _net_pairs(ranks, band, weight) + inside
    table = np.bincount(y * n_ranks + ranks, weight, n_levels * n_ranks).reshape(n_levels, n_ranks)
    ahead = table @ table.cumsum(axis=1).T  # the pairs in which level j ranks at least as high as level k
    return float(np.tril(ahead - ahead.T).sum())
