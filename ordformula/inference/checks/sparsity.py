"""How far small expected counts take G from its chi-square distribution."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from ordformula.numerics.arrays import Floats

_LOG_MEANS = np.linspace(np.log(1e-6), np.log(60), 200)


@cache
def _poisson_moments() -> tuple[Floats, Floats]:
    """The mean of a Poisson count's deviance, and the variance that is left given the count's own total."""
    means, counts = np.exp(_LOG_MEANS), np.arange(160.0)[:, None]
    chances = np.exp(counts * _LOG_MEANS - means - special.gammaln(counts + 1))
    deviances = 2 * special.kl_div(counts, means)
    mean = (chances * deviances).sum(axis=0)
    covariance = (chances * deviances * (counts - means)).sum(axis=0)
    return mean, (chances * deviances**2).sum(axis=0) - mean**2 - covariance**2 / means


class ScaledChiSquare(NamedTuple):
    scale: float
    df: float

    def tail(self, statistic: float) -> float:
        return float(special.chdtrc(self.df, statistic / self.scale)) if self.df > 0 else 0.0

    def rejection_rate(self, nominal_df: int) -> float:
        """How often a statistic with this distribution fails a 5% test against the nominal chi-square."""
        return self.tail(special.chdtri(nominal_df, 0.05))


def distribution_of_g(expected: Floats, df: int, n_ruled_out: int = 0) -> ScaledChiSquare:
    """G's distribution under a true model that has these expected counts.

    G is the cells' Poisson deviances less those of the populations' totals. Each would have mean 1 and
    variance 2 in a large table; their true moments give a scaled chi-square (Satterthwaite 1946).
    `n_ruled_out` counts the cells of probability 0, which `df` already leaves out.
    """
    cells, totals = np.log(np.maximum(expected.ravel(), 1e-6)), np.log(expected.sum(axis=1))
    mean, variance = (
        limit * (df + n_ruled_out)
        + np.interp(cells, _LOG_MEANS, moment - limit, right=0).sum()
        - np.interp(totals, _LOG_MEANS, moment - limit, right=0).sum()
        for limit, moment in zip((1, 2), _poisson_moments(), strict=True)
    )
    if mean <= 0:
        return ScaledChiSquare(1.0, 0.0)
    # The parameters are charged as in a large table, which is too much for a very thin one.
    scale = max(variance, mean / 2) / (2 * mean)
    return ScaledChiSquare(scale, mean / scale)
