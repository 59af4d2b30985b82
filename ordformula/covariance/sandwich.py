"""The sandwich covariance, for clusters, survey weights and stratified designs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ordformula.covariance.base import Scores, ScoreTests, Variance
from ordformula.covariance.leverage import corrected
from ordformula.covariance.strata import Observed, Strata
from ordformula.data.survey import StratifiedDesign
from ordformula.data.table import code_numbers
from ordformula.design.rows import Chunk
from ordformula.errors import Note, OrdformulaError
from ordformula.estimators.base import Estimator, Optimum
from ordformula.estimators.problem import Problem
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.sandwich_reference import AdjustedWald
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import Factored
from ordformula.numerics.matrices import dense, stacked
from ordformula.optimize.newton import Derivatives

MOST_BANDED_ENTRIES = 50_000_000
_FEW_CLUSTERS = 30
_MOST_SCORES = 2_000_000  # clusters times restrictions, that a score test keeps
_NO_VARIANCE = 1e-9  # as a share of the variance that the model implies


PSEUDO_LIKELIHOOD = {
    Capability.LIKELIHOOD_RATIO: "is not valid with cluster=, sampling_weights= or survey=, because the "
    "likelihood treats the rows as a simple independent sample."
}


@dataclass(frozen=True, eq=False)
class Sandwich:
    """H^-1 S'MS H^-1, where S has each cluster's total score, and M centres them in their strata.

    See Liang and Zeger (1986) and Binder (1983). Without a design, each observation is a cluster.
    """

    design: StratifiedDesign | None
    response: str
    notes: tuple[Note, ...] = ()
    is_survey: bool = False

    name: ClassVar[str] = "sandwich"

    @property
    def lacks(self) -> Mapping[Capability, str]:
        if self.design is None or (len(self.design.n_psus) == 1 and not self.design.fraction.any()):
            return PSEUDO_LIKELIHOOD
        reason = (
            "would ignore the survey's strata or fpc=. Use the fit's own intervals, or replicate weights."
        )
        return {**PSEUDO_LIKELIHOOD, Capability.RESAMPLING: reason}

    def variance(self, optimum: Optimum, diagnosis: Diagnosis) -> Variance:
        estimator, regular = optimum.estimator, diagnosis.regular
        information, clusters = estimator.information(optimum, regular), self._clusters(estimator.problem)
        meat = self._meat_root(estimator.problem, estimator.scores(optimum, regular))
        meat = in_working_coordinates(optimum, meat)[regular]
        if self.is_survey:
            require_variance(information, diagnosis, meat)
        root = np.zeros((len(regular), meat.shape[1]))
        root[regular] = information.solve(meat) if information.definite else np.nan
        notes = [] if self.design is None else self._cautions(optimum, diagnosis, information, meat)
        variance = corrected(root, clusters.df, optimum, regular, information, clusters)
        return variance._replace(notes=(*notes, *self.notes))

    def score_tests(self, problem: Problem, scores: Scores, information: Floats) -> ScoreTests:
        clusters = self._clusters(problem)
        reference, count = AdjustedWald(clusters.df), clusters.fewest
        if isinstance(clusters, Strata):
            if count * len(information) > _MOST_SCORES:
                return ScoreTests(information, self._meat_root(problem, scores).T, reference)
            codes, sums = problem.source.total(partial(_cluster_sums, scores)).merged()
            return ScoreTests(
                information, clusters.centred(codes, dense(sums)).T, reference, np.ones(len(codes))
            )
        if problem.source.n_rows * len(information) > _MOST_SCORES:
            products = problem.source.total(partial(_outer_products, scores))
            total = problem.source.total(lambda chunk: chunk.weights @ scores(chunk))
            root = _root((products - np.outer(total, total) / count) * count / (count - 1))
            return ScoreTests(information, root.T, reference)
        parts = problem.source.total(partial(_observations, scores))
        each, copies = map(np.concatenate, zip(*parts, strict=True))
        centred = (each - copies @ each / copies.sum()) * np.sqrt(copies * count / (count - 1))[:, None]
        return ScoreTests(information, centred.T, reference, copies)

    def describe(self, estimator: Estimator, design: str) -> str:
        if self.design is None or not self.is_survey:
            return f"sandwich, for {design}"
        n_psus, parts = self.design.n_psus, []
        strata = "1 stratum" if len(n_psus) == 1 else f"{len(n_psus):,} strata"
        if empty := int(n_psus.sum()) - len(self.design.stratum):
            parts.append(f"no fitted row in {empty:,} of the PSUs")
        if self.design.fraction.any():
            parts.append("a finite-population correction")
        if lonely := int(np.sum((n_psus == 1) & (self.design.fraction < 1))):
            parts.append(f'lonely="{self.design.lonely}" for {lonely:,} of the strata')
        return ", ".join([f"linearised, for a survey of {n_psus.sum():,} PSUs in {strata}", *parts])

    def _clusters(self, problem: Problem) -> Strata | Observed:
        return Observed(round(problem.nobs)) if self.design is None else Strata(self.design)

    def _meat_root(self, problem: Problem, scores: Scores) -> Floats:
        """A matrix R with R'R = S'MS, and no more rows than there are clusters or parameters."""
        if self.design is None:
            self._check_size(problem, problem.layout.size)
            root = _root(problem.source.total(partial(_outer_products, scores)))
            return root * np.sqrt(round(problem.nobs) / (round(problem.nobs) - 1))
        codes, sums = problem.source.total(partial(_cluster_sums, scores)).merged()
        if len(codes) < 2:
            raise OrdformulaError(
                "All the rows are in one cluster, so there is no variation between clusters to estimate "
                "errors from. Give cluster= a column of subjects or leave it out; in a survey, widen subset=."
            )
        self._check_size(problem, min(sums.shape))
        strata = Strata(self.design)
        if len(codes) > sums.shape[1]:
            return _root(strata.products(codes, sums))
        # The triangle has the same products, but no cluster's own score for a saved model to give away.
        return np.asarray(np.linalg.qr(strata.centred(codes, dense(sums)), mode="r"))

    def _check_size(self, problem: Problem, rank: int) -> None:
        if problem.layout.banded and problem.layout.size * rank > MOST_BANDED_ENTRIES:
            raise OrdformulaError(
                f"The sandwich covariance of {problem.layout.size:,} parameters is past the limit: "
                "parameters times clusters, or times parameters if those are fewer, may reach "
                f"{MOST_BANDED_ENTRIES:,}. Round {self.response!r} to fewer than 7,000 distinct values."
            )

    def _cautions(
        self, optimum: Optimum, diagnosis: Diagnosis, information: Factored, scores: Floats
    ) -> list[Note]:
        """`scores` has a row for each regular coordinate."""
        assert self.design is not None
        layout, texts = optimum.parameters.layout, []
        n_clusters, units = len(self.design.stratum), "PSUs" if self.is_survey else "clusters"
        if n_clusters < _FEW_CLUSTERS and not self.is_survey:
            texts.append(
                f"There are few clusters ({n_clusters}), so standard errors may be too small. Tests and "
                "intervals allow for that. A random effect, (1 | g), in place of cluster= may gain power."
            )
        # A continuous response has many thresholds, which nobody tests together.
        n_tested = int(diagnosis.regular[layout.n_cuts if layout.is_continuous else 0 :].sum())
        if (rank := Strata(self.design).rank) < n_tested:
            texts.append(
                f"{n_clusters} {units} are too few for {n_tested} parameters: the covariance is singular, "
                f"and no more than {rank} restrictions can be tested together. Use fewer terms."
            )
        elif diagnosis.converged and _lacks_variance(information, scores):
            texts.append(
                f"Some effects rest on too few {units}, as does a factor level that only one of them has. "
                "The sandwich gives them no variance, so their errors are not valid and tests are withheld. "
                "Merge such levels, or drop the term."
            )
        return [Note(text, is_warning=True) for text in texts]


def in_working_coordinates(optimum: Optimum, totals: Floats) -> Floats:
    """Rows of total scores, which are overwritten, as columns of derivatives in x."""
    for row in totals[:, : optimum.parameters.layout.n_inner]:
        row[:] = optimum.parameters.chain_rule(optimum.point, Derivatives(0, row)).gradient
    return totals.T


def _outer_products(scores: Scores, chunk: Chunk) -> Any:
    """A row with a frequency of 3 is three observations, each with a third of the row's weight."""
    factor = chunk.weights if chunk.frequency is None else chunk.weights / np.sqrt(chunk.frequency)
    weighted = scores(chunk) * factor[:, None]
    return weighted.T @ weighted


def _observations(scores: Scores, chunk: Chunk) -> list[tuple[Floats, Floats]]:
    """Each row's score for one of its observations, and their number."""
    copies = np.ones(len(chunk)) if chunk.frequency is None else chunk.frequency
    return [(dense(scores(chunk)) * (chunk.weights / copies)[:, None], copies)]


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
    places, distinct = code_numbers(codes)
    weight = np.ones(len(codes)) if weight is None else weight
    return distinct, sparse.csc_array((weight, places, np.arange(len(codes) + 1))) @ scores


def _root(products: Any) -> Floats:
    """Cholesky's factor, pivoted because held and aliased parameters make the matrix singular."""
    products = dense(products)
    unit = np.sqrt(products.diagonal())
    unit[unit == 0] = 1
    factor, pivots, rank, _ = lapack.dpstrf(products / unit / unit[:, None])
    return np.triu(factor[:rank])[:, np.argsort(pivots)] * unit


def require_variance(information: Factored, diagnosis: Diagnosis, scores: Floats) -> None:
    """Refuse a survey's design under which the fitted rows' scores do not vary at all."""
    is_finite = information.definite and len(scores) and not diagnosis.limits.any()
    if is_finite and np.sum(scores * information.solve(scores)) < _NO_VARIANCE:
        raise OrdformulaError(
            "The survey's design shows no sampling variation among the fitted rows, so every error would be "
            "0. They lie in one PSU, or in strata that were sampled whole, or every replicate reweights them "
            "alike. Widen subset=, or check the design."
        )


def _lacks_variance(information: Factored, scores: Floats) -> bool:
    """Whether in some direction every cluster's score is zero, judged against the model's own covariance."""
    own = information.diagonal_root
    whitened = np.vstack([information.root().T @ scores, own[own > 0, None] * scores[own > 0]])
    return bool(len(whitened) and lapack.dpstrf(whitened @ whitened.T, tol=_NO_VARIANCE)[2] < len(whitened))
