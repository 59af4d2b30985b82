"""A fit's members for prediction."""

from ordformula.estimation.estimate import Estimate


class Prediction:
    _estimate: Estimate
