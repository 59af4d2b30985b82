"""The predictors that a plot varies, and their values."""

from typing import Any

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError, listing, unknown
from ordformula.estimation.estimate import settings_of
from ordformula.fitted.model import FittedModel
from ordformula.numerics.arrays import Floats
from ordformula.prediction.outputs import as_list
from ordformula.prediction.sample import Sample
from ordformula.report.plots import style

_MOST_POINTS = 10_000
_MOST_CURVES = 12


def choose_variable(fit: FittedModel, variable: Any) -> tuple[str, bool]:
    """The predictor, by default the first, and whether it acts by its levels."""
    spec = fit.spec
    if not spec.variables:
        raise OrdformulaError("The model has no predictor to plot against. Add one, or use plot('observed').")
    name = spec.variables[0] if variable is None else variable
    if not isinstance(name, str) or name not in spec.variables:
        raise unknown("predictor", name, spec.variables)
    return name, Sample(fit).levels(name) is not None


def values_of(fit: FittedModel, name: str, at: Any, most: int, how: str = "at=[...]") -> list[Any]:
    sample = Sample(fit)
    if at is None:
        own = sample.predictors[name].values
        at = sample.labels(name, sample.few_values(name, f"Choose some with {how}") if own is None else own)
    values = as_list(at)
    if not 0 < len(values) <= most:
        raise OrdformulaError(
            f"This plot takes 1 to {most} values of {name!r}, not {len(values):,}. Choose some with {how}."
        )
    return values


def axis_values(fit: FittedModel, name: str, at: Any, n_points: int) -> list[Any]:
    """Along an axis: a factor's levels, or points over the range of a number."""
    sample = Sample(fit)
    if sample.levels(name) is not None:
        return values_of(fit, name, at, style.MOST_ROWS)
    if at is not None:
        return np.sort(sample.column(name, values_of(fit, name, at, _MOST_POINTS))).tolist()  # type: ignore[arg-type]
    column = fitted_values(fit, name)
    return np.linspace(column.min(), column.max(), n_points).tolist()


def fitted_values(fit: FittedModel, name: str) -> Floats:
    return np.hstack(
        [np.asarray(settings_of(one).rows.table[name], float) for one in fit.imputations or [fit]]
    )


def groups_of(fit: FittedModel, by: Any, name: str, most: int = _MOST_CURVES) -> dict[str, list[Any]]:
    """The second variable of `by=` with its values; empty without one."""
    if by is None:
        return {}
    others = Sample(fit).chosen(by)
    if len(others) > 1 or name in others:
        raise OrdformulaError(f"by= takes one predictor other than {name!r}, or {{name: [values]}}.")
    (other,) = others
    values = by[other] if others[other] is not None else None
    return {other: values_of(fit, other, values, most, f"by={{{other!r}: [values]}}")}


def held_values(given: Any, varied: Any) -> dict[str, list[Any]]:
    given = {} if given is None else given
    is_dict = isinstance(given, dict) and not given.keys() & set(varied)
    if not is_dict or any(one is None or pd.api.types.is_list_like(one) for one in given.values()):
        raise OrdformulaError(
            f"given= takes a dict with one value each for predictors other than {listing(varied)}."
        )
    return {other: [value] for other, value in given.items()}


def describe_values(values: dict[str, Any]) -> list[str]:
    """For a caption."""
    held = [f"{style.text(name)} = {style.text(own[0])}" for name, own in values.items()]
    return [f"at {', '.join(held)}"] if held else []


def describe_others(fit: FittedModel, grid: pd.DataFrame, varied: Any) -> list[str]:
    others = {name: grid[name] for name in fit.spec.variables if name not in varied}
    return describe_values(others) if len(others) <= 4 else ["at typical values of the other predictors"]


def require_location(fit: FittedModel, name: str, other: str | None = None) -> None:
    """Refuse to draw an effect, or a difference between effects, that the model rules out."""
    if other == name:
        raise OrdformulaError(f"by= takes predictors other than {name!r}, whose effect is drawn.")
    part, needed = fit.spec.location, {name, other or name}
    if fit.spec.nominal and (both := needed & set(fit.spec.nominal.variables)):
        raise OrdformulaError(
            f"{listing(sorted(both))} has nominal effects, which no one latent scale shows. Use "
            "plot('effects') or plot('probabilities')."
        )
    terms = ({one for at in term for one in part.learned[at].variables} for _, term in part.products)
    if any(needed <= variables for variables in terms):
        return
    if other is None:
        raise OrdformulaError(f"{name!r} is in no term of the main formula. Use plot('probabilities').")
    raise OrdformulaError(
        f"The model gives {name!r} the same latent effect at every value of {other!r}. To estimate one for "
        f"each, add their interaction to the formula: {name} * {other}."
    )
