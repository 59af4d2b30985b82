"""The sandwich covariance, for clusters and survey weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ordformula.covariance.base import Scores, ScoreTests, Variance
from ordformula.design.rows import Chunk
from ordformula.errors import Note, OrdformulaError
from ordformula.estimators.base import Estimator, Optimum
from ordformula.estimators.problem import Problem
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.sandwich_reference import AdjustedWald
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import Factored
from ordformula.numerics.covariance import Covariance
from ordformula.numerics.matrices import dense, stacked
from ordformula.optimize.newton import Derivatives

MOST_BANDED_ENTRIES = 50_000_000
_FEW_CLUSTERS = 30
_NO_VARIANCE = 1e-9  # as a share of the variance that the model implies


@dataclass(frozen=True)
class Sandwich:
    """H^-1 S'S H^-1 G / (G - 1), where S has the total score of each of G clusters (Liang and Zeger 1986).

    Without clusters each observation is one.
    """

    is_clustered: bool
    response: str
    notes: tuple[Note, ...] = ()

    name: ClassVar[str] = "sandwich"
    lacks: ClassVar[Mapping[Capability, str]] = {
        Capability.LIKELIHOOD_RATIO: "is not valid with cluster= or sampling_weights=, because the "
        "likelihood treats the rows as a simple independent sample."
    }

    def variance(self, optimum: Optimum, diagnosis: Diagnosis) -> Variance:
        estimator, regular = optimum.estimator, diagnosis.regular
        problem, information = estimator.problem, estimator.information(optimum, regular)
        meat, n_clusters = self._meat_root(problem, estimator.scores(optimum, regular))
        if len(meat) == n_clusters:
            # The scores sum to zero but for the optimizer's tolerance, which must not count as a dimension.
            meat -= meat.mean(axis=0)
        for row in meat[:, : problem.layout.n_inner]:
            row[:] = optimum.parameters.chain_rule(optimum.point, Derivatives(0, row)).gradient
        meat = meat[:, regular].T
        root = np.zeros((len(regular), meat.shape[1]))
        root[regular] = information.solve(meat) if information.definite else np.nan
        notes = _cluster_notes(problem, diagnosis, information, meat, n_clusters) if self.is_clustered else []
        return Variance(Covariance(root), AdjustedWald(n_clusters - 1), (*notes, *self.notes))

    def of_scores(self, problem: Problem, scores: Scores, information: Floats) -> Floats:
        root = self._meat_root(problem, scores)[0]
        return root.T @ root

    def score_tests(self, problem: Problem, scores: Scores, information: Floats) -> ScoreTests:
        root, n_clusters = self._meat_root(problem, scores, centred=True)
        return ScoreTests(information, root.T, AdjustedWald(n_clusters - 1))

    def describe(self, estimator: Estimator, design: str) -> str:
        return f"sandwich, for {design}"

    def _meat_root(self, problem: Problem, scores: Scores, centred: bool = False) -> tuple[Floats, int]:
        """A matrix R with R'R = S'S G / (G - 1), which is S itself scaled if that is smaller, and G."""
        if self.is_clustered:
            sums = problem.source.total(partial(_cluster_sums, scores)).merged()[1]
            if (n_clusters := sums.shape[0]) < 2:
                raise OrdformulaError(
                    "All the rows are in one cluster, so there is no variation between clusters to estimate "
                    "errors from. Give cluster= a column of subjects, or leave it out."
                )
            self._check_size(problem, min(sums.shape))
            sums = dense(sums) - dense(sums).mean(axis=0) if centred else sums
            root = _root(sums.T @ sums) if n_clusters > sums.shape[1] else dense(sums)
        else:
            self._check_size(problem, problem.layout.size)
            root = _root(problem.source.total(partial(_outer_products, scores)))
            n_clusters = round(problem.nobs)
        return root * np.sqrt(n_clusters / (n_clusters - 1)), n_clusters

    def _check_size(self, problem: Problem, rank: int) -> None:
        if problem.layout.banded and problem.layout.size * rank > MOST_BANDED_ENTRIES:
            raise OrdformulaError(
                f"The sandwich covariance of {problem.layout.size:,} parameters is past the limit: "
                "parameters times clusters, or times parameters if those are fewer, may reach "
                f"{MOST_BANDED_ENTRIES:,}. Round {self.response!r} to fewer than 7,000 distinct values."
            )


def _outer_products(scores: Scores, chunk: Chunk) -> Any:
    """A row with a frequency of 3 is three observations, each with a third of the row's weight."""
    factor = chunk.weights if chunk.frequency is None else chunk.weights / np.sqrt(chunk.frequency)
    weighted = scores(chunk) * factor[:, None]
    return weighted.T @ weighted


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


def _cluster_sums(scores: Scores, chunk: Chunk) -> _ClusterSums:
    assert chunk.cluster is not None
    return _ClusterSums([_by_cluster(chunk.cluster, scores(chunk), chunk.weight)])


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


def _cluster_notes(
    problem: Problem, diagnosis: Diagnosis, information: Factored, scores: Floats, n_clusters: int
) -> list[Note]:
    """`scores` has a row for each regular coordinate."""
    texts = []
    if n_clusters < _FEW_CLUSTERS:
        texts.append(
            f"There are few clusters ({n_clusters}; the sandwich covariance wants {_FEW_CLUSTERS} or more), "
            "so standard errors may be too small. Consider a random effect, (1 | g), in place of cluster=."
        )
    # A continuous response has many thresholds, which nobody tests together.
    n_tested = int(diagnosis.regular[problem.layout.n_cuts if problem.layout.is_continuous else 0 :].sum())
    if n_clusters <= n_tested:
        texts.append(
            f"{n_clusters} clusters are too few for {n_tested} parameters: the covariance is singular, and "
            f"no more than {n_clusters - 1} restrictions can be tested together. Use fewer terms."
        )
    elif diagnosis.converged and _lacks_variance(information, scores):
        texts.append(
            "Some effects rest on too few clusters, as does a factor level that only one cluster has. The "
            "sandwich covariance gives them no variance, so their standard errors and tests are not valid. "
            "Merge such levels, or drop the term."
        )
    return [Note(text, is_warning=True) for text in texts]


def _lacks_variance(information: Factored, scores: Floats) -> bool:
    """Whether in some direction every cluster's score is zero, judged against the model's own covariance."""
    whitened = information.root().T @ scores
    return bool(len(whitened) and lapack.dpstrf(whitened @ whitened.T, tol=_NO_VARIANCE)[2] < len(whitened))
