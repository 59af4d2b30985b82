"""For an estimator whose estimates have no valid covariance."""

from dataclasses import dataclass

import numpy as np

from ordformula.covariance.base import ModelBased, Variance
from ordformula.estimators.base import Estimator, Optimum
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.numerics.covariance import Covariance


@dataclass(frozen=True)
class Withheld(ModelBased):
    """Every error that the delta method makes of it is NaN."""

    name = "withheld"

    def variance(self, optimum: Optimum, diagnosis: Diagnosis) -> Variance:
        return Variance(Covariance(np.full((len(optimum.x), 1), np.nan)))

    def describe(self, estimator: Estimator, design: str) -> str:
        return "withheld: see the note"
