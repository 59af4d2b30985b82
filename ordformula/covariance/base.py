"""What a covariance estimator does, and the model-based one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from ordformula.design.rows import Chunk
from ordformula.errors import Note
from ordformula.estimators.base import Estimator, Optimum
from ordformula.estimators.problem import Problem
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.reference import Reference
from ordformula.numerics.arrays import Floats
from ordformula.numerics.covariance import Covariance

# A chunk's unweighted scores, as a dense or sparse matrix with a row for each of its rows.
Scores = Callable[[Chunk], Any]


class Variance(NamedTuple):
    """The covariance of the working coordinates x, and the distribution of Wald statistics that use it."""

    covariance: Covariance
    reference: Reference = Reference()
    notes: tuple[Note, ...] = ()


class CovarianceEstimator(Protocol):
    name: ClassVar[str]

    @property
    def lacks(self) -> Mapping[Capability, str]:
        """What fits with this covariance cannot do, each with the reason."""

    def variance(self, optimum: Optimum, diagnosis: Diagnosis) -> Variance:
        """The coordinates that are not `diagnosis.regular` get none."""

    def of_scores(self, problem: Problem, scores: Scores, information: Floats) -> Floats:
        """The covariance of a weighted total of scores. `information` is what the model says it is."""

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

    def of_scores(self, problem: Problem, scores: Scores, information: Floats) -> Floats:
        return information

    def describe(self, estimator: Estimator, design: str) -> str:
        return f"from {estimator.describe_information(design)}"
