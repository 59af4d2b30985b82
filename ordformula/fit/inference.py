"""A fit's members for inference."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ordformula.estimation.estimate import Estimate
from ordformula.inference import profile
from ordformula.inference.anova import term_tests
from ordformula.inference.groups import Groups, merge_levels
from ordformula.inference.special_cases import special_cases
from ordformula.inference.wald import WaldTest, wald


class ProfileLikelihood(profile.ProfileTable):
    """A profile likelihood: `name`, `estimate`, `table`, and the 95% limits `conf_low` and `conf_high`."""

    def plot(self, ax: Any = None) -> Any:
        """Draw the deviance against the parameter, and return the matplotlib axes."""
        from ordformula.report.plots import plot_profile

        return plot_profile(self, ax)


class Inference:
    _estimate: Estimate

    def wald(self, hypothesis: Any, value: Any = None, level: float = 0.95) -> WaldTest:
        """Test a linear hypothesis about the parameters.

        Args:
            hypothesis: Text such as `"x = z = 0"` or `"2*x - z = 1"`, a list of such texts, a matrix with a
                column for each of `params`, or a DataFrame whose columns name some of them.
            value: What the matrix times the parameters equals. By default, zero.
            level: The confidence level of the intervals in `.table`, which has a row for each restriction.
        """
        return wald(self._estimate, hypothesis, value, level)

    def anova(self, type: int = 2, test: str | None = None) -> pd.DataFrame:
        """Test each location, nominal and scale term, and the nonlinear part of each spline or polynomial.

        Args:
            type: 2 tests a term without the interactions that contain it. 3 tests it with them, with every
                factor and boolean coded to sum to zero.
            test: `"lr"` or `"wald"`. By default, the likelihood ratio where it needs no correction. With an
                estimated shape or power, Rao and Scott's test or a chi-square difference stands in for it.
        """
        return term_tests(self._estimate, type, test)

    def confint(
        self,
        names: str | Sequence[str] | None = None,
        level: float = 0.95,
        method: str | None = None,
        exponentiate: bool = False,
    ) -> pd.DataFrame:
        """Confidence intervals. A side on which the likelihood stays high runs to the end of the range.

        Args:
            names: Parameters or terms. By default all, except that profiling leaves out the thresholds of a
                continuous response (one of more than 40 levels).
            level: The confidence level.
            method: `"profile"` or `"wald"`. By default, the profile where it needs no correction; with an
                estimated shape or power, the intervals of `tidy()`.
            exponentiate: Give the limits of ratios, as `tidy()` does; the column `kind` names them.
        """
        from ordformula.report.parameters import intervals

        return intervals(self._estimate, names, level, method, exponentiate)

    def profile(self, name: str) -> ProfileLikelihood:
        """The profile likelihood of one parameter, with `.table` and `.plot()`."""
        return ProfileLikelihood(**vars(profile.profile(self._estimate, name)))

    def special_cases(self) -> pd.DataFrame | None:
        """Likelihood-ratio tests of the named families that an estimated shape includes or tends to.

        The p-value of a limit is halved, since it lies on the boundary. None if there is no such test.
        """
        return special_cases(self._estimate)

    def groups(self, variable: str, alpha: float = 0.05) -> Groups:
        """Merge a factor's levels into groups that do not differ, and give `.groups` and the merge `.path`.

        The data choose the groups, so later tests that use them are optimistic.

        Args:
            variable: A factor that is in the model as a main effect.
            alpha: Merging stops before the merged model is first rejected at this level.
        """
        return merge_levels(self._estimate, variable, alpha)
