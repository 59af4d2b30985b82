"""Ranks of groups, with intervals from the effects' conditional distribution (Laird and Louis 1989)."""

from collections.abc import Callable

import numpy as np
from scipy import special

from ordformula.fitted.reference import critical_value
from ordformula.numerics.arrays import Floats

_MOST_SIMULATED = 500  # groups; with more, the others' effects hardly vary as a whole
_DRAWS, _POOLED = 2_000, 200_000
_TIE = 1e-7  # of an error


def rank_columns(
    values: Floats, errors: Floats, covariance: Callable[[], Floats], level: float
) -> dict[str, Floats]:
    """The highest has rank 1. The whole covariance is asked for only if the groups are few."""
    count, critical = len(errors), critical_value(level)
    if not errors.any():  # with no variance nothing tells the groups apart
        return {
            "rank": np.full(count, np.nan),
            "rank_low": np.ones(count),
            "rank_high": np.full(count, count),
        }
    ranks = 1.0 + count - np.sort(values).searchsorted(values + _TIE * errors, "right")
    if count <= _MOST_SIMULATED:
        sizes, axes = np.linalg.eigh(covariance())
        root = (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T  # unlike the axes, it is unique
        draws = values + np.random.default_rng(0).standard_normal((_DRAWS, count)) @ root
        drawn = count - draws.argsort(axis=1).argsort(axis=1)
        low, high = np.quantile(drawn, [(1 - level) / 2, (1 + level) / 2], axis=0, method="inverted_cdf")
    else:
        each = -(-_POOLED // count)
        noise = np.random.default_rng(0).random((each, count))
        pooled = np.sort(
            values + errors * special.ndtri((np.arange(each)[:, None] + noise) / each), axis=None
        )
        above = count - pooled.searchsorted(values + np.outer([critical, -critical], errors)) / each
        low, high = np.floor(above[0]).clip(1), np.ceil(above[1] + 1).clip(max=count)
    return {"rank": ranks, "rank_low": np.minimum(low, ranks), "rank_high": np.maximum(high, ranks)}
