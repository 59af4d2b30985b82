"""The parameter table, with what each row is and what its exponential means."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError, require_flag
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.model import FittedModel
from ordformula.fitted.pooled.model import PooledModel
from ordformula.inference.intervals import confint, parameter_table
from ordformula.inference.pooled import pooled_intervals, pooled_table
from ordformula.models.base import Ratio
from ordformula.report.description import reference_level

EFFECTS = ("effect", "nominal effect", "scale effect")
BASIS = "basis coefficient"


def parameter_kinds(fit: FittedModel) -> np.ndarray:
    """What each shown parameter is."""
    layout = fit.layout
    kinds = np.empty(layout.size, object)
    kinds[layout.thresholds] = "intercept" if layout.regression else "threshold"
    kinds[layout.nominal] = "effect" if layout.regression else "nominal effect"
    kinds[layout.location] = "effect"
    kinds[layout.scale] = "scale effect"
    kinds[fit.in_smooth] = BASIS
    kinds[layout.random] = "random effect"
    kinds[layout.powers] = "power"
    kinds[layout.shapes] = "shape"
    return kinds[~fit.hidden]


def tidy(
    fit: FittedModel, exponentiate: bool = False, level: float = 0.95, tested: Sequence[str] | None = None
) -> pd.DataFrame:
    """`tested` has the kinds of parameter whose tests and intervals are needed, by default all."""
    require_flag("exponentiate", exponentiate)
    kinds = parameter_kinds(fit)
    positions = None if tested is None else np.flatnonzero(~fit.hidden)[np.isin(kinds, tested)]
    table = (
        pooled_table(fit, level) if isinstance(fit, PooledModel) else parameter_table(fit, level, positions)
    )
    table = table.assign(kind=kinds)
    if (reference := reference_level(fit)) is not None:
        table["reference"] = reference
    return _as_ratios(fit, table) if exponentiate else table


def intervals(
    fit: Estimate, names: Any, level: float, method: str | None, exponentiate: bool
) -> pd.DataFrame:
    """See `Fit.confint`."""
    require_flag("exponentiate", exponentiate)
    limits_of: Any = pooled_intervals if fit.imputations else confint
    if not exponentiate:
        return limits_of(fit, names, level, method)
    # The limits are turned as the table of parameters turns them; an unfit family is refused first.
    table = tidy(fit, tested=())
    _as_ratios(fit, table.copy())
    limits = limits_of(fit, names, level, method)
    table.loc[limits.index, limits.columns] = limits.to_numpy()
    return _as_ratios(fit, table).loc[limits.index, [*limits.columns, "kind"]]


def describe_tests(table: pd.DataFrame) -> str:
    """The name of the intervals in some rows of `tidy`."""
    names = {name for name in table.get("test", pd.Series(["Wald"])).dropna() if name}
    if not (used := [name for name in names if not name.startswith("withheld")]):
        return min(names, default="Wald")
    return max(used, key=len)  # an approximate one has the longer name


def _as_ratios(fit: FittedModel, table: pd.DataFrame) -> pd.DataFrame:
    kinds, is_basis = table["kind"].to_numpy(copy=True), _in_basis(fit)
    if (is_effect := np.isin(kinds, ("effect", "nominal effect"))).any() or "scale effect" not in kinds:
        _exponentiate(table, is_effect & ~is_basis, effect_ratio(fit))
    _exponentiate(table, (kinds == "scale effect") & ~is_basis, Ratio("spread ratio"))
    table.loc[is_basis, "kind"] = BASIS
    return table


def _in_basis(fit: FittedModel) -> np.ndarray:
    """The shown parameters of splines and polynomials. No change in a predictor moves one column alone."""
    found = np.zeros(fit.layout.size, bool)
    for (name, term), positions in fit.terms().items():
        part = getattr(fit.spec, name)
        found[positions] = any(part.learned[at].fields is not None for at in dict(part.products)[term])
    return found[~fit.hidden]


def effect_ratio(fit: FittedModel) -> Ratio:
    model = fit.model.name
    if ratio := fit.model.ratio(fit.distribution):
        conditions = " within a group" if fit.layout.random_names else ""
        conditions += " at spread 1" if fit.layout.scale_columns else ""
        return ratio._replace(name=ratio.name + conditions)
    usable = [f"family={family!r} ({ratio.name}s)" for family, ratio in fit.model.ratios.items()]
    cause = f"family {fit.parameters.family.name!r} and " if usable else ""
    raise OrdformulaError(
        f"The exponential of an effect means nothing with {cause}model={model!r}. Leave out exponentiate=, "
        f"or use effects() for changes in probability{', or fit ' if usable else ''}{' or '.join(usable)}."
    )


@np.errstate(all="ignore")
def _exponentiate(table: pd.DataFrame, rows: np.ndarray, ratio: Ratio) -> None:
    values = np.exp(ratio.sign * table.loc[rows, ["estimate", "conf_low", "conf_high"]].to_numpy())
    table.loc[rows, "estimate"] = values[:, 0]
    table.loc[rows, ["conf_low", "conf_high"]] = values[:, 1:][:, :: ratio.sign]
    table.loc[rows, "std_error"] *= values[:, 0]
    table.loc[rows, "statistic"] *= ratio.sign
    table.loc[rows, "kind"] = ratio.name
