"""Tests that allow for the random effects' variances being estimated from few groups.

One scoring step towards REML removes the variances' bias, and each test has Satterthwaite's degrees of
freedom, as Elff, Heisig, Schaeffer and Shikano (2021) advise. docs/mathematics.md has the formulas.
"""

import math
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy import special

from ordformula.fitted.reference import JointTest, Reference, chi_square
from ordformula.numerics.arrays import Floats

FEWEST_DF = 0.9  # one group to spare gives about 1, and none about 0
_LOWEST_QUANTILE = 0.05
_MOST_DF = 1e7  # beyond which t is the normal distribution


class RemlSource(Protocol):
    """A fit with its rows finds the step only when a test needs it."""

    def reml_step(self) -> "RemlStep": ...


@dataclass(frozen=True, eq=False)
class RemlStep:
    """The variance components are in coordinates where their REML estimates have the identity as covariance.

    Attributes:
        step: From their maximum likelihood estimates to those.
        derivatives: For each component, the derivative of the parameters' covariance R R' is R (this) R'.
        moments: The mean products of the stacked columns, which give each term's mean variance over the rows.
        gradients: Of those variances in the components, a row for each term.
        ml_errors: Their errors by the same approximation, but under maximum likelihood.
        df: Each term's groups, less those that the fixed effects use up.
    """

    step: Floats
    derivatives: Floats
    moments: Floats
    gradients: Floats
    ml_errors: Floats
    df: Floats

    @property
    def n_loadings(self) -> int:
        """The columns of R. The variances do not change a banded part beyond those."""
        return int(self.derivatives.shape[-1])

    def reml_step(self) -> Self:
        return self


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupsReference(Reference):
    """In a balanced design with a normal response, these are the exact tests of the analysis of variance."""

    source: RemlSource

    @property
    def is_uniform(self) -> bool:
        return False

    @np.errstate(all="ignore")
    def marginal(self, loadings: Floats, variances: Floats) -> tuple[Floats, Any]:
        reml = self.source.reml_step()
        gradients, loadings = np.zeros((len(reml.step), len(loadings))), loadings[:, : reml.n_loadings]
        for gradient, derivative in zip(gradients, reml.derivatives, strict=True):
            np.divide(
                ((loadings @ derivative) * loadings).sum(axis=1), variances, gradient, where=variances > 0
            )
        df = _as_df(np.square(gradients).sum(axis=0))
        # A variance at 0 may step below it, as a mean square may. The floor keeps the total positive.
        floor = np.where(np.isinf(df), 1, special.chdtri(df, 1 - _LOWEST_QUANTILE) / df)
        ratios = np.maximum(1 + reml.step @ gradients, floor)
        return np.where(df < FEWEST_DF, np.nan, variances * ratios), np.where(df < FEWEST_DF, np.nan, df)

    @np.errstate(all="ignore")
    def joint(self, difference: Floats, loadings: Floats) -> JointTest:
        """A scaled F from the two moments that Kenward and Roger (1997) use, so exact where theirs is."""
        count, reml = len(difference), self.source.reml_step()
        if math.isnan(chi_square(difference, loadings)):
            return JointTest(math.nan, count, math.nan)
        basis, triangle = np.linalg.qr(loadings.T)
        derivatives = basis[: reml.n_loadings].T @ reml.derivatives @ basis[: reml.n_loadings]
        axes = np.linalg.eigh(np.tensordot(reml.step, derivatives, 1))[1]
        variances = self.marginal((basis @ axes).T, np.ones(count))[0]
        statistic = np.sum((np.linalg.solve(triangle.T, difference) @ axes) ** 2 / variances)
        traces, squares = np.square(np.einsum("kaa->k", derivatives)).sum(), np.square(derivatives).sum()
        scale = 1 - (squares - traces / count) / (count + 2)
        df = float(scale * _as_df((traces + 2 * squares) / (count * (count + 2))))
        # With more restrictions to each df, the test was found never to reject.
        if not (df >= max(FEWEST_DF, count / 2) and np.isfinite(statistic)):
            return JointTest(math.nan, count, math.nan)
        return JointTest(float(scale * statistic), count, df)

    def describe(self) -> str:
        return (
            "t tests and intervals use approximate REML variances and Satterthwaite's df, and are withheld "
            "where the groups leave under 1 df, or under half of one for each restriction"
        )


def _as_df(relative_variance: Any) -> Any:
    """Of the multiple of a chi-square that has this squared coefficient of variation."""
    return np.where(relative_variance < 2 / _MOST_DF, np.inf, 2 / relative_variance)
