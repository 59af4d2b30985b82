"""A fit's members for checking."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.inference.checks import measures
from ordformula.inference.checks.bootstrap import Bootstrap, bootstrap
from ordformula.inference.checks.gof import GoodnessOfFit, goodness_of_fit
from ordformula.inference.checks.parallel import parallel_tests
from ordformula.inference.checks.residuals import residuals
from ordformula.inference.checks.simulation import simulate

Seed = int | np.random.Generator | None


class Checking:
    """Tests of the model's assumptions, residuals, and resampling."""

    _estimate: Estimate

    def gof(self) -> GoodnessOfFit:
        """Test the fit against the table of populations by levels.

        A table that is too sparse for the chi-square gets grouped tests. A likelihood fit with clusters,
        survey weights or random effects is refused.
        """
        return goodness_of_fit(self._estimate)

    def test_parallel(self, method: str | None = None) -> pd.DataFrame:
        """Test that the effects are the same at every threshold, as proportional odds assumes.

        Args:
            method: `"brant"` compares the cumulative model's binary fits. `"score"` and `"lr"` test
                against nominal effects, and also take the other ordinal models, a scale and a shape.
                `"smooth"` tests effects that change gradually, for any number of levels. The default is
                Brant's in a large simple sample, the smooth test for many or rare levels, else the score.

        Returns:
            `statistic`, `df` and `p_value`, in a row for each term and one called "overall"; under a
            sandwich, also `denominator_df`. The heading names the method, as does `attrs["method"]`.
        """
        return parallel_tests(self._estimate, method)

    def residuals(self, type: str | None = None, seed: Seed = None) -> pd.Series | pd.DataFrame:
        """A residual for each input row, with its index: NaN where the row was not fitted.

        Args:
            type: `"probability"`, the default for ordered levels, is P(Y < y) - P(Y > y). `"pearson"` is
                the row's score less its fitted mean, over its standard deviation; for unordered levels,
                where it is the default, it is sqrt((1 - p) / p). `"surrogate"` is a draw of the latent
                error given the row's level, which follows the family if the model is right.
            seed: For surrogate residuals only.

        Returns:
            A Series. With `cbind`, a column for each level: the residual of one observation in that cell.
        """
        return residuals(self._estimate, type, seed)

    def pseudo_r2(self) -> pd.Series:
        """McFadden's, Cox and Snell's, Nagelkerke's, and McKelvey and Zavoina's R-squared.

        The first three compare with the response's margins. The last is NaN unless the model is cumulative,
        with no scale or nominal terms, and its family has a variance.
        """
        return measures.pseudo_r2(self._estimate)

    def vif(self) -> pd.DataFrame:
        """How much the other terms inflate each term's variance: Fox and Monette's generalised factor.

        Returns:
            A row for each term, with `gvif`, its `df`, and `se_factor`, which is `gvif ** (1 / (2 df))`:
            the factor on a standard error, comparable between terms of any size.
        """
        from ordformula.inference.inflation import variance_inflation

        return variance_inflation(self._estimate)

    def classification(self) -> measures.Classification:
        """The weighted table of observed against likeliest levels, with its accuracy."""
        return measures.classification(self._estimate)

    def performance(self, data: Any = None, weights: Any = None, random: str | None = None) -> pd.DataFrame:
        """Measure how well the model predicts: on new rows, or too kindly on the fitted ones.

        Args:
            data: A table with the predictors and the response. Incomplete rows are left out.
            weights: For `data`, a column's name or an array; by default the fit's own columns of weights.
            random: As in `predict`.

        Returns:
            The `estimate` of `log_loss`, `brier`, `ranked_probability`, `c_index`, `somers_d`, `accuracy`,
            `mean_absolute_error` and `calibration_slope`. Unordered levels lack those that need an order.
        """
        from ordformula.inference.checks.performance import performance

        return performance(self._estimate, data, weights, random)

    def validate(self, n: int = 200, method: str | None = None, seed: Seed = None) -> pd.DataFrame:
        """Estimate the performance on new data, by refitting to resampled observations, clusters or groups.

        Each refit chooses its shapes and strengths again. A warning tells of any that fail.

        Args:
            n: The number of refits. With `"cv"`, up to 10 folds, or a multiple of 10 to repeat ten folds.
            method: `"bootstrap"`, or `"cv"` for cross-validation. The default is the bootstrap, unless a
                ridge or lasso has under ten observations for each parameter.
            seed: Makes the resamples repeatable.

        Returns:
            For each measure of `performance`, its `apparent` value, its `optimism`, and `corrected`, which
            is the first less the second. `attrs["failures"]` counts the failed refits by their reason.
        """
        from ordformula.inference.checks.validation import validate

        return validate(self._estimate, n, method, seed)

    def simulate(self, n: int = 1, seed: Seed = None, newdata: Any = None) -> pd.DataFrame:
        """Draw new responses, with new random effects, at the fitted parameters.

        Args:
            n: The number of simulations.
            seed: Makes them repeatable.
            newdata: A design to simulate in place of the fitted rows, with one observation for each row.
                Its groups may be new. A saved model needs it.

        Returns:
            The columns `sim_1` to `sim_n`, and a row for each input row. With `weights=`, a row for each
            observation, under its cell's index label. With `cbind`, a table of counts for each simulation.
        """
        return simulate(self._estimate, n, seed, newdata)

    def bootstrap(
        self, n: int = 999, seed: Seed = None, statistic: Callable[[Any], Any] | None = None
    ) -> Bootstrap:
        """Refit to resampled observations, clusters, or groups of the outermost random term.

        Args:
            n: The number of resamples.
            seed: Makes them repeatable.
            statistic: A function from a fit to a number or a table of numbers; by default, the parameters.
                Each refit has the resample's rows, under their own index and groups' labels.
        """
        if statistic is None:
            return bootstrap(self._estimate, n, seed, None)
        if not callable(statistic):
            raise OrdformulaError("statistic= takes a function of a fit, such as lambda fit: fit.coef.")

        def of_estimate(estimate: Estimate) -> Any:
            fit = type(self)(estimate)  # type: ignore[call-arg]
            vars(fit).update(update=_refuse_update, _original_terms=self._estimate.spec.random)
            return statistic(fit)

        return bootstrap(self._estimate, n, seed, of_estimate)


def _refuse_update(*_: Any, **__: Any) -> None:
    raise OrdformulaError(
        "A bootstrap statistic cannot call update(): a resample holds only this model's predictors. "
        "Bootstrap each fit with the same seed."
    )
