"""The public functions: they validate, choose and wire together."""

from collections.abc import Mapping, Sequence
from typing import Any

from ordformula import families
from ordformula.data.survey_columns import Survey
from ordformula.errors import OrdformulaError, unknown
from ordformula.estimation.options import Options
from ordformula.families import LatentFamily
from ordformula.fit import Fit, caller_names, fit_model
from ordformula.formula import Request

# What R and statsmodels call our arguments.
_ELSEWHERE = {
    "link": "family",
    "distr": "family",
    "nAGQ": "quadrature",
    "freq_weights": "weights",
    "design": "survey",
}
# The arguments of GEE and mixed models in geepack, multgee and statsmodels.
_OF_REPEATED_MEASURES = ("corstr", "cov_struct", "id", "groups")


def ordfit(
    formula: str,
    data: Any,
    family: str | LatentFamily = "logistic",
    *,
    model: str = "cumulative",
    method: str = "ml",
    levels: Sequence[Any] | None = None,
    weights: Any = None,
    sampling_weights: Any = None,
    survey: Survey | None = None,
    subset: Any = None,
    shape: float | Sequence[float | None] | None = None,
    scale: str | None = None,
    nominal: str | None = None,
    thresholds: str = "flexible",
    fix: Mapping[str, float] | None = None,
    penalty: str | None = None,
    strength: float | None = None,
    cluster: Any = None,
    quadrature: int | None = None,
    information: str = "observed",
    reference: Any = None,
    scores: Sequence[float] | None = None,
    populations: str | Sequence[str] | None = None,
    add: float = 0,
    missing: str = "drop",
    na_values: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    **others: Any,
) -> Fit:
    """Fit a regression model to an ordered or other categorical response.

    Args:
        formula: Such as `"y ~ x + C(g)"`, `"cbind(low, mid, high) ~ x"`, `"interval(low, high) ~ x"` or
            `"y ~ x + (1 | judge)"`.
        data: A pandas, Polars, Arrow or Dask table, or a dict of columns. A list of tables is taken for
            multiple imputations, and gives one pooled fit.
        family: The latent distribution: a registered name, in any letter case, or a family object.
        model: `"cumulative"`, `"adjacent"`, `"continuation"` or `"multinomial"`; with WLS also
            `"probability"` or `"mean"`.
        method: `"ml"` for maximum likelihood, or `"wls"` for weighted least squares.
        levels: The response's categories, lowest first. Needed for text that has no order.
        weights: Frequencies, as a column's name or an array: the same fit as repeating the rows.
        sampling_weights: Survey weights. They give a sandwich covariance, and their scale does not matter.
        survey: A `Survey`: weights with strata and PSUs, or with replicate weights.
        subset: The rows to fit: a condition such as `"age >= 65"`, or booleans. The other rows stay in a
            survey's design.
        shape: Holds the family's shape fixed. By default it is estimated.
        scale: A one-sided formula for the log of the latent spread.
        nominal: A one-sided formula for effects that differ by threshold.
        thresholds: `"flexible"`, `"equidistant"` or `"symmetric"`.
        fix: Parameters to hold, by name. They do not count as degrees of freedom.
        penalty: `"firth"` for finite estimates in small samples; `"ridge"` or `"lasso"` to shrink effects.
        strength: Of a ridge or lasso penalty. By default it is chosen from the data.
        cluster: The column of subjects. It gives a covariance that allows for repeated measures.
        quadrature: Adaptive Gauss-Hermite points for a random term; 1 is Laplace. By default, enough.
        information: `"observed"` or `"expected"`, for the standard errors.
        reference: The multinomial's baseline, or the level that `"probability"` leaves out.
            Default: the last.
        scores: A number for each level, for means. Default: the numeric levels, else 1, 2, 3, ...
        populations: The columns whose distinct values are the table's rows, for `gof()` and WLS.
        add: A constant that WLS adds to every cell.
        missing: `"drop"` rows with missing values, or `"raise"` an error.
        na_values: Values to read as missing, here and in new data: a list for the response, such as
            `[98, 99]`, or `{column: list}`.
        **others: Refused, with the nearest argument's name.

    Raises:
        OrdformulaError: For every refusal, with its cause and remedy.
    """
    if others:
        name = next(iter(others))
        if name in _ELSEWHERE:
            raise OrdformulaError(f"Unknown argument {name!r}. Here it is called {_ELSEWHERE[name]}=.")
        if name in _OF_REPEATED_MEASURES:
            raise OrdformulaError(
                f"Unknown argument {name!r}. For repeated measures, cluster='id' gives population-averaged "
                "effects with robust errors, as GEE with an independence working correlation does; no other "
                "is offered. A random term in the formula, + (1 | id), gives subject-specific effects."
            )
        raise unknown("argument", name, ["family", *(ordfit.__kwdefaults__ or ())])
    options = Options(
        families.get(family),
        model,
        method,
        shape,
        thresholds,
        fix,
        quadrature,
        information,
        reference,
        scores,
        add,
        penalty,
        strength,
    )
    request = Request(
        formula, scale, nominal, levels, weights, sampling_weights, cluster, populations, missing, na_values,
        survey, subset, context=caller_names(),
    )  # fmt: skip
    return fit_model(request, options, data)
