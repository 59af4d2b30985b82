"""The sandwich covariance, for clusters and survey weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ordformula.design.chain import row_gradients
from ordformula.design.parameters import OUTER_STEP
from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.errors import Note, OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.estimation.problem import Problem
from ordformula.estimation.subject_counts import subject_count_notes
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import Factored
from ordformula.numerics.covariance import Covariance
from ordformula.numerics.matrices import dense, side_by_side, stacked
from ordformula.numerics.newton import Derivatives

MOST_BANDED_ENTRIES = 50_000_000
_FEW_CLUSTERS = 30
_NO_VARIANCE = 1e-9  # as a share of the variance that the model implies

Neighbours = Mapping[int, tuple[Point, Point]]


def with_sandwich(estimate: Estimate, factored: Factored) -> Estimate:
    """Replace the covariance by H^-1 S'S H^-1 G / (G - 1), where S has the total score of each of G clusters.

    `factored` is H, the information of the regular coordinates. Without clusters each observation is one.
    """
    problem, point, regular = estimate.problem, estimate.point, estimate.diagnosis.regular
    parameters, n_inner = estimate.optimum.parameters, problem.layout.n_inner
    scores, n_clusters = _score_root(estimate)
    for score in scores:
        score[:n_inner] = parameters.chain_rule(point, Derivatives(0, score[:n_inner])).gradient
    scores = scores[:, regular].T * np.sqrt(n_clusters / (n_clusters - 1))
    root = np.zeros((len(regular), scores.shape[1]))
    root[regular] = factored.solve(scores) if factored.definite else np.nan
    notes = (*_cluster_notes(estimate, scores, n_clusters), *subject_count_notes(problem.dataset))
    return replace(
        estimate,
        working_covariance=Covariance(root),
        notes=estimate.notes + notes,
        residual_df=n_clusters - 1,
    )


def _score_root(estimate: Estimate) -> tuple[Floats, int]:
    """A matrix R with R'R = S'S and no more rows than clusters or parameters, and the number of clusters."""
    problem, optimum, size = estimate.problem, estimate.optimum, estimate.problem.layout.size
    varied = [position for position in optimum.parameters.outer if estimate.diagnosis.regular[position]]
    neighbours = {position: optimum.parameters.neighbours(optimum.x, position) for position in varied}
    arguments: Any = (problem.model, estimate.point, neighbours)
    if problem.dataset.request.cluster is None:
        _check_size(problem, size)
        return _root(problem.source.total(partial(_outer_products, *arguments))), round(problem.nobs)
    sums = problem.source.total(partial(_cluster_sums, *arguments)).merged()[1]
    if (n_clusters := sums.shape[0]) < 2:
        raise OrdformulaError(
            "All the rows are in one cluster, so there is no variation between clusters to estimate errors "
            "from. Give cluster= a column of subjects, or leave it out."
        )
    _check_size(problem, min(size, n_clusters))
    if n_clusters > size:
        return _root(sums.T @ sums), n_clusters
    # The scores sum to zero but for the solver's tolerance, which must not pass for one more dimension.
    return dense(sums) - sums.mean(axis=0), n_clusters


def _check_size(problem: Problem, rank: int) -> None:
    if problem.layout.banded and problem.layout.size * rank > MOST_BANDED_ENTRIES:
        raise OrdformulaError(
            f"The sandwich covariance of {problem.layout.size:,} parameters is past the limit: parameters "
            f"times clusters, or times parameters if those are fewer, may reach {MOST_BANDED_ENTRIES:,}. "
            f"Round {problem.spec.response.name!r} to fewer than 7,000 distinct values."
        )


@np.errstate(all="ignore")
def row_scores(model: LikelihoodModel, point: Point, neighbours: Neighbours, chunk: Chunk) -> Any:
    """Each row's unweighted score in the inner parameters, then in the working powers and shapes."""
    layout, cuts = point.layout, model.cuts(point, chunk)
    inner = row_gradients(layout, cuts, model.terms(cuts.z, chunk.y, point.distribution, False).gradient)
    outer = np.zeros((len(chunk), layout.size - layout.n_inner))
    for position, sides in neighbours.items():
        above, below = (model.terms(model.cuts(at, chunk).z, chunk.y, at.distribution, False) for at in sides)
        outer[:, position - layout.n_inner] = (above.value - below.value) / (2 * OUTER_STEP)
    return side_by_side([inner, outer])


def _outer_products(model: LikelihoodModel, point: Point, neighbours: Neighbours, chunk: Chunk) -> Any:
    """A row with a frequency of 3 is three observations, each with a third of the row's weight."""
    assert chunk.weight is not None
    factor = chunk.weight if chunk.frequency is None else chunk.weight / np.sqrt(chunk.frequency)
    scores = row_scores(model, point, neighbours, chunk) * factor[:, None]
    return scores.T @ scores


@dataclass
class _ClusterSums:
    """Pairs of cluster codes and their summed scores. A cluster may be in several pairs until they merge."""

    parts: list[tuple[Ints, Any]]

    def __iadd__(self, other: "_ClusterSums") -> "_ClusterSums":
        self.parts += other.parts
        # Merging whenever the size has doubled keeps both the memory and the time in proportion.
        if sum(len(codes) for codes, _ in self.parts[1:]) > len(self.parts[0][0]):
            self.parts = [self.merged()]
        return self

    def merged(self) -> tuple[Ints, Any]:
        codes, sums = zip(*self.parts, strict=True)
        return _by_cluster(np.concatenate(codes), stacked(sums), None)


def _cluster_sums(model: LikelihoodModel, point: Point, neighbours: Neighbours, chunk: Chunk) -> _ClusterSums:
    assert chunk.cluster is not None
    return _ClusterSums(
        [_by_cluster(chunk.cluster, row_scores(model, point, neighbours, chunk), chunk.weight)]
    )


def _by_cluster(codes: Ints, scores: Any, weight: Floats | None) -> tuple[Ints, Any]:
    distinct, places = np.unique(codes, return_inverse=True)
    weight = np.ones(len(codes)) if weight is None else weight
    return distinct, sparse.csr_array((weight, (places, np.arange(len(codes))))) @ scores


def _root(products: Any) -> Floats:
    """Cholesky's factor, pivoted because held and aliased parameters make the matrix singular."""
    products = dense(products)
    unit = np.sqrt(products.diagonal())
    unit[unit == 0] = 1
    factor, pivots, rank, _ = lapack.dpstrf(products / unit / unit[:, None])
    return np.triu(factor[:rank])[:, np.argsort(pivots)] * unit


def _cluster_notes(estimate: Estimate, scores: Floats, n_clusters: int) -> list[Note]:
    """`scores` has a row for each regular coordinate."""
    problem, texts = estimate.problem, []
    if problem.dataset.request.cluster is None:
        return []
    if n_clusters < _FEW_CLUSTERS:
        texts.append(
            f"There are few clusters ({n_clusters}; the sandwich covariance wants {_FEW_CLUSTERS} or more), "
            "so standard errors may be too small. Consider a random effect, (1 | g), in place of cluster=."
        )
    # A continuous response has many thresholds, which nobody tests together.
    n_tested = int(estimate.diagnosis.regular[problem.layout.n_cuts if problem.layout.banded else 0 :].sum())
    if n_clusters <= n_tested:
        texts.append(
            f"{n_clusters} clusters are too few for {n_tested} parameters: the covariance is singular, and "
            f"no more than {n_clusters - 1} restrictions can be tested together. Use fewer terms."
        )
    elif estimate.diagnosis.converged and _lacks_variance(estimate, scores):
        texts.append(
            "Some effects rest on too few clusters, as does a factor level that only one cluster has. The "
            "sandwich covariance gives them no variance, so their standard errors and tests are not valid. "
            "Merge such levels, or drop the term."
        )
    return [Note(text, is_warning=True) for text in texts]


def _lacks_variance(estimate: Estimate, scores: Floats) -> bool:
    """Whether in some direction every cluster's score is zero, judged against the model's own covariance."""
    whitened = estimate.working_covariance.root[estimate.diagnosis.regular].T @ scores
    return bool(len(whitened) and lapack.dpstrf(whitened @ whitened.T, tol=_NO_VARIANCE)[2] < len(whitened))
