"""Tests with a covariance that was estimated from the variation between clusters or replicates.

docs/mathematics.md gives the method. Such a covariance has no rank to spare, so loadings alone may not say
which combination they belong to. Its root therefore ends in columns that do, scaled by `VANISHING` so that
they add nothing to any variance.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from ordformula.fitted.reference import JointTest, Reference, chi_square, satterthwaite, whitening
from ordformula.numerics.arrays import Floats

VANISHING = 2.0**-100
_ENTRIES_AT_ONCE = 500_000
# If the estimate is expected to show less of the variance, the rest is one cluster's, and cannot be known.
LEAST_SHOWN = 0.2


@dataclass(frozen=True, eq=False)
class AdjustedWald(Reference):
    """t on the design's df, and Hotelling's distribution for joint tests (Korn and Graubard 1990)."""

    def joint(self, difference: Floats, loadings: Floats) -> JointTest:
        return hotelling(chi_square(difference, loadings), len(difference), self.df, self.df)


def hotelling(statistic: float, count: int, df: float, effective_df: float) -> JointTest:
    """The F test of `count` restrictions whose covariance has rank `df` and the noise of `effective_df`.

    It is exact where the two are equal, and for one restriction it is the t test on `effective_df`. The
    exponent was set by simulation (docs/calibration.md): less is liberal with very unequal weights, and
    more is timid with many restrictions.
    """
    if not (share := (df - count + 1) / df) > 0 or not effective_df > 0:
        return JointTest(math.nan, count, math.nan)
    return JointTest(statistic * share ** ((df / effective_df) ** (2 / 3)), count, effective_df * share)


class ClusterMoments(NamedTuple):
    """The mean and variance of a covariance estimate S'MS, under a model of each cluster's scores.

    The last five have a matrix for each cluster, from which rows could be recovered, so they are not saved.

    Attributes:
        coordinates: Takes the root's last columns to coordinates in which the information is the identity.
        parameters: Each parameter in those coordinates.
        target: The variance that is estimated.
        expected: The estimate's mean, which falls short because the fit follows each cluster.
        squared_form: M, squared entry by entry.
        variances: V, of each cluster's score.
        shares: A, each cluster's share of the information.
        partners: K = V - (sum of V) A / 2. Fitting takes A_g K_h + (A_h K_g)' from the scores' covariance.
        centred_shares: M A.
        centred_partners: M K.
    """

    coordinates: Floats
    parameters: Floats
    target: Floats
    expected: Floats
    squared_form: Floats
    variances: Floats
    shares: Floats
    partners: Floats
    centred_shares: Floats
    centred_partners: Floats

    def noise(self, rows: Floats) -> Floats:
        """Half the variance of each combination's estimated variance."""
        step = max(1, _ENTRIES_AT_ONCE // self.shares[..., 0].size)
        parts = np.split(rows[:, None], range(step, len(rows), step))
        return np.concatenate([self._variance_of_trace(one) for one in parts if len(one)] or [np.empty(0)])

    def joint_noise(self, rows: Floats) -> float:
        """The summed variances of the entries of some combinations' estimated covariance, whose mean is I."""
        return self._variance_of_trace(rows[None])[0] * (1 + 1 / len(rows)) + self._imbalance(rows)

    def summarized(self) -> "MomentSummary":
        values, vectors = np.linalg.eigh(self.target)
        kept = values > 1e-10 * values[-1]
        white = vectors[:, kept] / np.sqrt(values[kept])
        shown, axes = np.linalg.eigh(white.T @ self.expected @ white)
        forward, back = (white * values[kept]) @ axes, (white @ axes).T
        anchors = self.parameters @ forward
        lengths = np.linalg.norm(anchors, axis=1)
        anchors = anchors[lengths > 0] / lengths[lengths > 0, None]
        points = np.vstack([anchors, np.eye(len(shown))])
        noise = self.noise(points @ back)
        base = float(np.median(noise)) if len(noise) else 0.0
        weights = np.linalg.lstsq((points @ points.T) ** 4, noise - base, rcond=1e-12)[0]
        return MomentSummary(self.coordinates @ forward, shown, anchors, weights, base)

    def _variance_of_trace(self, rows: Floats) -> Floats:
        """Half the variance of the summed variance estimates of some combinations, for each set of them.

        `rows` has the shape (sets, combinations, coordinates).
        """
        n_sets, (n_clusters, size) = len(rows), self.shares.shape[:2]
        flat = rows.reshape(-1, size)
        variances, *stacks = (
            (flat @ one.reshape(-1, size).T).reshape(n_sets, -1, n_clusters, size).swapaxes(1, 2)
            for one in (
                self.variances,
                self.shares,
                self.partners,
                self.centred_shares,
                self.centred_partners,
            )
        )
        own = np.einsum("sgqm,sqm->sg", variances, rows)
        a, k, ma, mk = (one.reshape(n_sets, n_clusters, -1) for one in stacks)
        diagonal = np.sum(own * (own @ self.squared_form - 4 * np.sum(ma * mk, axis=2)), axis=1)
        if n_clusters > a.shape[2]:  # the same traces, from the smaller matrices
            a, k = a.swapaxes(1, 2), k.swapaxes(1, 2)
            across = a @ mk
            return diagonal + 2 * (_trace(across, across) + _trace(a @ ma, k @ mk))
        fitted = ma @ k.swapaxes(1, 2) + mk @ a.swapaxes(1, 2)
        return diagonal + _trace(fitted, fitted)

    def _imbalance(self, rows: Floats) -> float:
        """The noise that comes from clusters that inform some of these combinations more than others."""
        rows = whitening(rows @ self.target @ rows.T) @ rows
        first = rows @ self.variances @ rows.T
        second = np.tensordot(self.squared_form, first, 1)
        traces = np.einsum("gii->g", first) @ np.einsum("gii->g", second)
        return float(np.sum(first * second) - traces / len(rows))


def _trace(first: Floats, second: Floats) -> Floats:
    return np.einsum("sij,sji->s", first, second)


class MomentSummary(NamedTuple):
    """The moments in two matrices of the covariance's size, with nothing for any one cluster.

    The mean is exact. The noise of a unit vector c is a quartic, taken as `base` plus a weighted sum of
    (u'c)^4 over the anchors and the axes u, at each of which it is exact.

    Attributes:
        coordinates: Takes the root's last columns to coordinates in which the target is the identity.
        shown: The estimate's mean, which is diagonal in those.
        anchors: The parameters' directions.
    """

    coordinates: Floats
    shown: Floats
    anchors: Floats
    weights: Floats
    base: float

    @property
    def target(self) -> Floats:
        return np.eye(len(self.shown))

    @property
    def expected(self) -> Floats:
        return np.diag(self.shown)

    def noise(self, rows: Floats) -> Floats:
        return (self.base * np.square(rows).sum(axis=1) ** 2 + self._along(rows) ** 2 @ self.weights).clip(0)

    def joint_noise(self, rows: Floats) -> float:
        gram = rows @ rows.T
        even = self.base * (gram.trace() ** 2 + np.square(gram).sum())
        return max(even + 2 * self._along(rows).sum(axis=0) ** 2 @ self.weights, np.float64(0))

    def summarized(self) -> "MomentSummary":
        return self

    def _along(self, rows: Floats) -> Floats:
        return np.hstack([rows @ self.anchors.T, rows]) ** 2


class MomentsSource(Protocol):
    def moments(self) -> ClusterMoments | None:
        """None if there are too many clusters."""


@dataclass(frozen=True, eq=False)
class Satterthwaite(AdjustedWald):
    """Each test's variance is freed of its bias, and has its own df (Bell and McCaffrey 2002, Young 2016).

    A source of the moments is asked at the first test, since it passes over the rows.
    """

    source: MomentsSource | MomentSummary | None = None

    @cached_property
    @np.errstate(all="ignore")
    def moments(self) -> ClusterMoments | MomentSummary | None:
        source = self.source
        return source if source is None or isinstance(source, MomentSummary) else source.moments()

    @cached_property
    def stored(self) -> "Satterthwaite":
        return replace(self, source=None if self.moments is None else self.moments.summarized())

    @property
    def is_uniform(self) -> bool:
        return self.moments is None

    @property
    def is_approximate(self) -> bool:
        return isinstance(self.source, MomentSummary)

    @np.errstate(all="ignore")
    def marginal(self, loadings: Floats, variances: Floats) -> tuple[Floats, Floats]:
        if (moments := self.moments) is None:
            return super().marginal(loadings, variances)
        rows = self._coordinates(loadings)
        target, expected = (np.sum(rows @ one * rows, axis=1) for one in (moments.target, moments.expected))
        inflation = np.where(expected > LEAST_SHOWN * target, target / expected, np.nan)
        df = np.clip(expected**2 / moments.noise(rows), 1, self.df)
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
        if np.linalg.eigvalsh(self.moments.expected - LEAST_SHOWN * self.moments.target)[0] < -1e-9:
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
        if not kept.min() > LEAST_SHOWN:
            return np.zeros_like(loadings), math.nan
        standardize = (axes / np.sqrt(kept)) @ axes.T @ white
        df = count * (count + 1) / moments.joint_noise(standardize @ rows)
        return target @ white.T @ standardize @ loadings, float(np.clip(df, 1, self.df))
