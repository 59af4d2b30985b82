"""Each cluster's share of the information, from which tests are corrected for few or unequal clusters."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from ordformula.covariance.base import Scores, Variance
from ordformula.data.table import group_rows
from ordformula.design.rows import Chunk
from ordformula.estimators.base import Optimum
from ordformula.fitted.reference import whitening
from ordformula.fitted.sandwich_reference import VANISHING, AdjustedWald, ClusterMoments, Satterthwaite
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Factored
from ordformula.numerics.covariance import Covariance

MOST_CLUSTERS = 500
MOST_ENTRIES = 500_000  # clusters times parameters squared
_THRESHOLDS_FOLLOWED = 9  # of a response with many levels


class Clusters(Protocol):
    """How a covariance estimator groups the rows, and how it combines the groups' total scores."""

    @property
    def is_linearised(self) -> bool:
        """If not, it comes from refits, which do not share the downward bias of residuals."""

    @property
    def fewest(self) -> int:
        """The number of clusters, or a lower bound."""

    def keys(self, chunk: Chunk) -> Floats | None:
        """A row of numbers for each row, equal within a cluster; None if each observation is one."""

    def form(self, keys: Floats) -> Floats:
        """M, for which S'MS estimates the variance of the total of these clusters' scores S."""


def _most_clusters(n_parameters: int) -> int:
    return min(MOST_CLUSTERS, MOST_ENTRIES // n_parameters**2)


def corrected(
    root: Floats, df: float, optimum: Optimum, regular: Bools, information: Factored, clusters: Clusters
) -> Variance:
    """The covariance with this root, and tests that allow for the clusters' leverage."""
    layout, followed = optimum.parameters.layout, np.arange(regular.sum())
    if layout.banded and (n_cuts := regular[: layout.n_cuts].sum()) > _THRESHOLDS_FOLLOWED:
        below = np.cumsum(optimum.estimator.problem.counts)[:-1][regular[: layout.n_cuts]]
        marks = np.linspace(0, below[-1], _THRESHOLDS_FOLLOWED + 2)[1:-1] * (1 - 1e-9)
        followed = np.append(np.unique(below.searchsorted(marks)), followed[n_cuts:])
    if not (information.definite and len(followed) and clusters.fewest <= _most_clusters(len(followed))):
        return Variance(Covariance(root), AdjustedWald(df))
    picks = np.zeros((regular.sum(), len(followed)))
    picks[followed, np.arange(len(followed))] = 1
    inverse, directions = information.solve(picks), np.zeros((len(regular), len(followed)))
    directions[regular] = inverse @ whitening(inverse[followed]).T
    reference = Satterthwaite(df, Leverages(optimum, regular, directions, clusters))
    return Variance(Covariance(np.hstack([root, VANISHING * directions])), reference)


@dataclass(frozen=True, eq=False)
class Leverages:
    """The information is measured along `directions` in x, by the outer products of the rows' scores."""

    optimum: Optimum
    regular: Bools
    directions: Floats
    clusters: Clusters

    def moments(self) -> ClusterMoments | None:
        optimum, size = self.optimum, self.directions.shape[1]
        inner = optimum.parameters.inner_directions(optimum.point, self.directions)
        along = np.vstack([inner, self.directions[len(inner) :]])
        scores = optimum.estimator.scores(optimum, self.regular)
        found = optimum.estimator.problem.source.total(partial(_products, scores, along, self.clusters))
        if found.by_cluster is None:
            return None
        products = np.array(list(found.by_cluster.values()))
        total = products.sum(axis=0)
        # The few rows of a small sample may leave a direction with no score at all.
        values, vectors = np.linalg.eigh(total)
        values = np.maximum(values, 1e-12 * values.max())
        shares = (vectors / np.sqrt(values)).T @ products @ (vectors / np.sqrt(values))
        form = self.clusters.form(np.array(list(found.by_cluster)))
        centred, squared = (
            (one @ shares.reshape(-1, size**2)).reshape(shares.shape) for one in (form, form**2)
        )
        target = np.tensordot(form.diagonal(), shares, 1)
        expected = target - shares.reshape(-1, size).T @ centred.reshape(-1, size)
        return ClusterMoments(
            vectors * np.sqrt(values), target if self.clusters.is_linearised else expected, expected,
            shares, centred, squared, centred @ centred,
        )  # fmt: skip


@dataclass
class _Products:
    """Sums of outer products, by the clusters' keys; None once there are more than `most`."""

    by_cluster: dict[tuple[float, ...], Floats] | None
    most: int
    are_distinct: bool = False  # from those of every other chunk, so that the keys only count them

    def __iadd__(self, other: "_Products") -> "_Products":
        if self.by_cluster is None or other.by_cluster is None:
            return _Products(None, self.most)
        for key, products in other.by_cluster.items():
            place = (len(self.by_cluster),) if self.are_distinct else key
            self.by_cluster[place] = self.by_cluster.get(place, 0) + products
        return self if len(self.by_cluster) <= self.most else _Products(None, self.most)


def _products(scores: Scores, along: Floats, clusters: Clusters, chunk: Chunk) -> _Products:
    most, keys = _most_clusters(along.shape[1]), clusters.keys(chunk)
    rows, weights = np.arange(len(chunk)), chunk.weights
    if are_distinct := keys is None:
        if chunk.frequency is not None:
            copies = np.maximum(chunk.frequency.round(), 1).astype(int)
            rows, weights = rows.repeat(copies), weights / copies
        keys = np.arange(len(rows))[:, None]
    groups, first = group_rows(keys.T, len(rows))
    if len(first) > most:
        return _Products(None, most)
    weighted = (scores(chunk) @ along * np.sqrt(weights)[:, None])[rows[np.argsort(groups, kind="stable")]]
    parts = np.split(weighted, np.cumsum(np.bincount(groups))[:-1])
    found = {tuple(key): part.T @ part for key, part in zip(keys[first].tolist(), parts, strict=True)}
    return _Products(found, most, are_distinct)
