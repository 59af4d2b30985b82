"""What a covariance estimator does, and the model-based one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ordformula.design.rows import Chunk
from ordformula.errors import Note
from ordformula.estimators.base import Estimator, Optimum
from ordformula.estimators.problem import Problem
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.reference import JointTest, Reference, satterthwaite, whitening
from ordformula.numerics.arrays import Floats
from ordformula.numerics.covariance import Covariance

# A chunk's unweighted scores, as a dense or sparse matrix with a row for each of its rows.
Scores = Callable[[Chunk], Any]


class Variance(NamedTuple):
    """The covariance of the working coordinates x, and the distribution of Wald statistics that use it."""

    covariance: Covariance
    reference: Reference = Reference()
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, eq=False)
class ScoreTests:
    """Tests that a total of efficient scores has mean 0: chi-square, or under a sandwich Rao and Scott's F.

    Attributes:
        information: The total's covariance if the model alone is believed.
        loadings: A root of its covariance under the design; None if that is the information.
        copies: If the columns of that root are the clusters' scores: how many clusters each stands for.
    """

    information: Floats
    loadings: Floats | None = None
    reference: Reference = field(default_factory=Reference)
    copies: Floats | None = None

    def test(self, value: Floats, directions: Floats | None = None) -> JointTest:
        """Test the total `value`, or `directions.T @ value`, whose information must not be singular.

        Take `statistic`, `df`, `residual_df` and `p_value` from the result. Its `df` may be a fraction.
        """
        along = np.eye(len(value)) if directions is None else directions
        value, working = value @ along, along.T @ self.information @ along
        statistic = float(value @ np.linalg.solve(working, value))
        if self.loadings is None:
            return JointTest(statistic, len(value), self.reference.df)
        if self.copies is None:
            return self.reference.rao_scott(statistic, along.T @ self.loadings, working)
        scores, df = whitening(working) @ along.T @ self.loadings, self.reference.df
        lengths, effects = np.square(scores).sum(axis=0), np.linalg.svd(scores, compute_uv=False) ** 2
        # Centring passes a part of each cluster's score to the others in its stratum.
        own = np.sum(lengths**2 / self.copies) / lengths.sum() ** 2 * max(self.copies.sum() / df, 1)
        return satterthwaite(statistic, effects, len(value), df, float(own))


class CovarianceEstimator(Protocol):
    name: ClassVar[str]

    @property
    def lacks(self) -> Mapping[Capability, str]:
        """What fits with this covariance cannot do, each with the reason."""

    def variance(self, optimum: Optimum, diagnosis: Diagnosis) -> Variance:
        """The coordinates that are not `diagnosis.regular` get none."""

    def score_tests(self, problem: Problem, scores: Scores, information: Floats) -> ScoreTests:
        """Tests of a weighted total of scores, which keep their level with few clusters.

        One pass serves any number. `information` is what the model says that the total's covariance is.
        The scores must be efficient ones, and the information positive semidefinite, as the expected is.
        """

    def describe(self, estimator: Estimator, design: str) -> str:
        """For a summary. `design` names the clusters and survey weights, and is empty without them."""


@dataclass(frozen=True)
class ModelBased:
    """The inverse of the information."""

    name: ClassVar[str] = "model-based"
    lacks: ClassVar[Mapping[Capability, str]] = {}

    def variance(self, optimum: Optimum, diagnosis: Diagnosis) -> Variance:
        estimator, regular = optimum.estimator, diagnosis.regular
        return Variance(estimator.inverse(optimum, estimator.information(optimum, regular), regular))

    def score_tests(self, problem: Problem, scores: Scores, information: Floats) -> ScoreTests:
        return ScoreTests(information)

    def describe(self, estimator: Estimator, design: str) -> str:
        return f"from {estimator.describe_information(design)}"
