"""A fit's members for reporting."""

from ordformula.estimation.estimate import Estimate


class Reporting:
    _estimate: Estimate
