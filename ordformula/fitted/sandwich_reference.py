"""Tests with a covariance that was estimated from the variation between clusters or replicates.

docs/repeated.md gives the method. Such a covariance has no rank to spare, so loadings alone may not say which
combination they belong to. Its root therefore ends in columns that do, scaled by `VANISHING` so that they
add nothing to any variance.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from ordformula.fitted.reference import JointTest, Reference, chi_square, satterthwaite, whitening
from ordformula.numerics.arrays import Floats

VANISHING = 2.0**-100
_ENTRIES_AT_ONCE = 500_000
# If the estimate is expected to show less of the variance, the rest is one cluster's, and cannot be known.
_LEAST_SHOWN = 0.2


@dataclass(frozen=True, eq=False)
class AdjustedWald(Reference):
    """t on the design's df, and Hotelling's distribution for joint tests (Korn and Graubard 1990)."""

    def joint(self, difference: Floats, loadings: Floats) -> JointTest:
        return hotelling(chi_square(difference, loadings), len(difference), self.df, self.df)


def hotelling(statistic: float, count: int, df: float, effective_df: float) -> JointTest:
    """The F test of `count` restrictions whose covariance has rank `df` and the noise of `effective_df`.

    It is exact where the two are equal, and for one restriction it is the t test on `effective_df`.
    """
    if not (share := (df - count + 1) / df) > 0 or not effective_df > 0:
        return JointTest(math.nan, count, math.nan)
    return JointTest(statistic * share ** (df / effective_df), count, effective_df * (df - count + 1) / df)


class ClusterMoments(NamedTuple):
    """The mean and variance of a covariance estimate S'MS, if each cluster's scores vary as its information.

    The last four have a matrix for each cluster. They are used only in sums of products over the clusters,
    so any rotation of that axis serves as well.

    Attributes:
        coordinates: Takes the root's last columns to coordinates in which the information is the identity.
        target: The variance that is estimated.
        expected: The estimate's mean, which falls short because the fit follows each cluster.
        shares: A, each cluster's share of the information.
        centred: M A.
        squared: (M * M) A, with M squared entry by entry.
        cross: The square of each matrix of M A.
    """

    coordinates: Floats
    target: Floats
    expected: Floats
    shares: Floats
    centred: Floats
    squared: Floats
    cross: Floats

    def variance_of_trace(self, rows: Floats) -> Floats:
        """Half the variance of the summed variance estimates of some combinations, for each set of them.

        `rows` has the shape (sets, combinations, coordinates).
        """
        n_sets, (n_clusters, size) = len(rows), self.shares.shape[:2]
        flat = rows.reshape(-1, size)
        shares, centred, other = (
            (flat @ one.reshape(-1, size).T).reshape(n_sets, -1, n_clusters, size).swapaxes(1, 2)
            for one in (self.shares, self.centred, self.squared - 2 * self.cross)
        )
        own = np.einsum("sgqm,sqm->sg", shares, rows) * np.einsum("sgqm,sqm->sg", other, rows)
        shares, centred = (one.reshape(n_sets, n_clusters, -1) for one in (shares, centred))
        if n_clusters > shares.shape[2]:
            shares, centred = shares.swapaxes(1, 2), centred.swapaxes(1, 2)
        between = shares @ centred.swapaxes(1, 2)
        return own.sum(axis=1) + np.einsum("sij,sji->s", between, between)

    def imbalance(self, rows: Floats) -> float:
        """The noise that comes from clusters that inform some of these combinations more than others."""
        rows = whitening(rows @ self.target @ rows.T) @ rows
        first, second = (rows @ one @ rows.T for one in (self.shares, self.squared))
        traces = np.einsum("gii->g", first) @ np.einsum("gii->g", second)
        return float(np.sum(first * second) - traces / len(rows))


class MomentsSource(Protocol):
    def moments(self) -> ClusterMoments | None:
        """None if there are too many clusters."""


@dataclass(frozen=True, eq=False)
class Satterthwaite(AdjustedWald):
    """Each test's variance is freed of its bias, and has its own df (Bell and McCaffrey 2002, Young 2016).

    A source of the moments is asked at the first test, since it passes over the rows.
    """

    source: MomentsSource | ClusterMoments | None = None

    @cached_property
    @np.errstate(all="ignore")
    def moments(self) -> ClusterMoments | None:
        source = self.source
        return source if source is None or isinstance(source, ClusterMoments) else source.moments()

    @property
    def is_uniform(self) -> bool:
        return self.moments is None

    @np.errstate(all="ignore")
    def marginal(self, loadings: Floats, variances: Floats) -> tuple[Floats, Floats]:
        if (moments := self.moments) is None:
            return super().marginal(loadings, variances)
        rows = self._coordinates(loadings)
        target, expected = (np.sum(rows @ one * rows, axis=1) for one in (moments.target, moments.expected))
        step, noise = max(1, _ENTRIES_AT_ONCE // moments.shares[..., 0].size), np.empty(len(rows))
        for start in range(0, len(rows), step):
            noise[start : start + step] = moments.variance_of_trace(rows[start : start + step, None])
        inflation = np.where(expected > _LEAST_SHOWN * target, target / expected, np.nan)
        df = np.clip(expected**2 / noise, 1, self.df)
        return variances * np.where(target > 0, inflation, 1), np.where(np.isnan(df), self.df, df)

    def joint(self, difference: Floats, loadings: Floats) -> JointTest:
        if self.moments is None or len(difference) > self.df:
            return super().joint(difference, loadings)
        loadings, df = self._corrected(loadings)
        return hotelling(chi_square(difference, loadings), len(difference), self.df, df)

    def rao_scott(self, statistic: float, loadings: Floats, working: Floats) -> JointTest:
        if self.moments is None:
            return super().rao_scott(statistic, loadings, working)
        loadings, df = self._corrected(loadings)
        effects = linalg.svdvals(whitening(working) @ loadings) ** 2
        test = satterthwaite(statistic, effects, len(working), self.df)
        # Between df, if the design effects err together, and df times their number, if each errs alone.
        return test._replace(residual_df=df * math.sqrt(test.df))

    def describe(self) -> str:
        if self.moments is None:
            return super().describe()
        text = f"t tests corrected for few or unequal clusters, on their own df (at most {self.df:,.0f})"
        if np.linalg.eigvalsh(self.moments.expected - _LEAST_SHOWN * self.moments.target)[0] < -1e-9:
            text += ", and withheld for what rests on one cluster"
        return text

    def _coordinates(self, loadings: Floats) -> Floats:
        assert self.moments is not None
        return loadings[:, -len(self.moments.coordinates) :] / VANISHING @ self.moments.coordinates

    @np.errstate(all="ignore")
    def _corrected(self, loadings: Floats) -> tuple[Floats, float]:
        """Loadings free of bias, and the df of the Wishart distribution with as much noise (Tipton 2015)."""
        moments = self.moments
        assert moments is not None
        rows, count = self._coordinates(loadings), len(loadings)
        white = whitening(target := rows @ moments.target @ rows.T)
        kept, axes = np.linalg.eigh(white @ rows @ moments.expected @ rows.T @ white.T)
        if not kept.min() > _LEAST_SHOWN:
            return np.zeros_like(loadings), math.nan
        standardize = (axes / np.sqrt(kept)) @ axes.T @ white
        noise = moments.variance_of_trace((standardize @ rows)[None])[0] * (1 + 1 / count)
        df = count * (count + 1) / (noise + moments.imbalance(rows))
        return target @ white.T @ standardize @ loadings, float(np.clip(df, 1, self.df))
