"""A fit's members for checking."""

from ordformula.estimation.estimate import Estimate
from ordformula.inference.checks.gof import GoodnessOfFit, goodness_of_fit


class Checking:
    _estimate: Estimate

    def gof(self) -> GoodnessOfFit:
        """Test the fit against the table of populations by levels."""
        return goodness_of_fit(self._estimate)
