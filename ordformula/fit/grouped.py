"""A fit's members for grouped."""

from ordformula.estimation.estimate import Estimate


class Grouped:
    _estimate: Estimate
