"""The model-based covariance of a fit with random terms, whose tests allow for few groups."""

from dataclasses import dataclass

from ordformula.covariance.base import ModelBased, Variance
from ordformula.estimators.base import Optimum
from ordformula.estimators.mixed.reml import LazyRemlStep
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.random.reference import GroupsReference


@dataclass(frozen=True)
class ModelBasedWithGroups(ModelBased):
    def variance(self, optimum: Optimum, diagnosis: Diagnosis) -> Variance:
        variance = super().variance(optimum, diagnosis)
        return variance._replace(reference=GroupsReference(source=LazyRemlStep(optimum, variance.covariance)))
