"""The parameter table, with what each row is and what its exponential means."""

import numpy as np
import pandas as pd

from ordformula import families
from ordformula.errors import OrdformulaError, require_flag
from ordformula.fitted.model import FittedModel
from ordformula.inference.intervals import wald_table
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
    kinds[layout.random] = "random effect"
    kinds[layout.powers] = "power"
    kinds[layout.shapes] = "shape"
    return kinds[~fit.hidden]


def tidy(fit: FittedModel, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
    require_flag("exponentiate", exponentiate)
    table = wald_table(fit, level).assign(kind=parameter_kinds(fit))
    if (reference := reference_level(fit)) is not None:
        table["reference"] = reference
    if not exponentiate:
        return table
    kinds, is_basis = table["kind"].to_numpy(copy=True), _in_basis(fit)
    if (is_effect := np.isin(kinds, ("effect", "nominal effect"))).any() or "scale effect" not in kinds:
        _exponentiate(table, is_effect & ~is_basis, _effect_ratio(fit))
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


def _effect_ratio(fit: FittedModel) -> Ratio:
    fitted = fit.point.distribution
    model, points = fit.model.name, np.array([-2.0, -0.5, 0.3, 1.5])
    for family, ratio in fit.model.ratios.items():
        # Compared by value: a held shape, a limit or a reversal can be one of these under another name.
        if np.allclose(fitted.tails(points).lower, families.get(family).cdf(points), rtol=1e-12, atol=0):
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
