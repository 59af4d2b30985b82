"""A fit's members for inference."""

from ordformula.estimation.estimate import Estimate


class Inference:
    _estimate: Estimate
