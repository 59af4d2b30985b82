"""A fit's members for checking."""

from ordformula.estimation.estimate import Estimate


class Checking:
    _estimate: Estimate
