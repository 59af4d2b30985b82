"""Several fits in one table."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ordformula.covariance.base import ModelBased
from ordformula.document import Report, Section, format_number
from ordformula.errors import OrdformulaError, listing
from ordformula.fitted.model import FittedModel
from ordformula.report import description
from ordformula.report.parameters import BASIS, EFFECTS, describe_tests, parameter_kinds, tidy

_ORDER = ("intercept", "effect", "power", *EFFECTS[1:], "random effect", "shape", "threshold")


@dataclass(frozen=True, eq=False, repr=False)
class SideBySide(Report):
    """Several fits in one table.

    Attributes:
        table: The printed cells, as text: a row for each parameter and measure, a column for each fit.
    """

    table: pd.DataFrame
    _n_measures: int
    _remarks: tuple[str, ...]

    def sections(self) -> Sequence[Section]:
        return [Section(table=self.table, remarks=self._remarks, footer=self._n_measures)]


def compare(fits: Sequence[FittedModel], names: Sequence[str], exponentiate: bool) -> SideBySide:
    if len(names) != len(fits) or len(set(names)) != len(names):
        raise OrdformulaError(
            f"names= takes a different name for each of the {len(fits)} fits, not {listing(names)}."
        )
    tables = [_shown(fit, exponentiate) for fit in fits]
    has_basis = any((table["kind"] == BASIS).any() for table in tables)
    tables = [table[table["kind"] != BASIS] for table in tables]
    ranks = pd.concat([table["rank"] for table in tables]).sort_values(kind="stable")
    cells = [pd.Series(_cells(table, exponentiate), table.index, object) for table in tables]
    parameters = pd.DataFrame(dict(zip(names, cells, strict=True)), ranks.index.unique())
    described = [_measures(*pair, exponentiate) for pair in zip(fits, tables, strict=True)]
    measures = pd.DataFrame(described, names).T
    measures = measures.sort_index(kind="stable", key=lambda names: ~names.isin(_DESCRIPTIONS))
    alike = [name for name in _ONLY_IF_THEY_DIFFER if measures.loc[name].nunique() == 1]
    measures = measures.drop(index=alike)

    shown = [_precision(table, exponentiate) for table in tables]
    if len(set(shown)) > 1:
        shown = [f"{text} for {name}" for text, name in zip(shown, names, strict=True)]
    remarks = [f"In parentheses: {'; '.join(dict.fromkeys(shown))}."]
    if has_basis:
        remarks.append("The coefficients of splines and polynomials are no ratios, and are left out.")
    if len({description.family(fit) for fit in fits}) > 1 and not exponentiate:
        remarks.append("Effects are in the units of each family's own latent scale.")
    if len({fit.nobs for fit in fits}) > 1:
        remarks.append("The numbers of observations differ, so the measures of fit do not compare.")
    for name, fit in zip(names, fits, strict=True):
        remarks += [f"{name}: {note.text}" for note in fit.notes if note.is_warning]
    return SideBySide(pd.concat([parameters, measures]).fillna(""), len(measures), tuple(remarks))


_ONLY_IF_THEY_DIFFER = ("Response", "Model", "Method")
_DESCRIPTIONS = (*_ONLY_IF_THEY_DIFFER, "Family", "Reference level", "Effects as", "Standard errors")


def _shown(fit: FittedModel, exponentiate: bool) -> pd.DataFrame:
    """With ratios, or with a continuous response, the thresholds are left out."""
    kinds, table = parameter_kinds(fit), tidy(fit, exponentiate)
    table["rank"] = pd.Index(_ORDER).get_indexer(kinds)
    table["is_held"] = table.index.isin(fit.index[list(fit.held)])
    table["is_ratio"] = table["kind"] != kinds
    if exponentiate or fit.layout.n_cuts >= description.MOST_LEVELS_SHOWN:
        return table[(kinds != "threshold") & ((kinds != "intercept") | (not exponentiate))]
    return table


def _has_intervals(table: pd.DataFrame, exponentiate: bool) -> bool:
    """With an estimated shape or power, a standard error would suggest a test that misleads."""
    return exponentiate or "test" in table


def _precision(table: pd.DataFrame, exponentiate: bool) -> str:
    if not _has_intervals(table, exponentiate):
        return "standard errors"
    name = describe_tests(table)
    return "nothing, since intervals need the fitted rows" if "withheld" in name else f"95% {name} intervals"


def _number(value: float) -> str:
    """To three decimals, or more where that shows two digits without an exponent."""
    return f"{value:#.2g}" if 1e-4 <= abs(value) < 1e-2 else format_number(value, 3)


def _cells(table: pd.DataFrame, exponentiate: bool) -> list[str]:
    cells = []
    for row in table.itertuples():
        numbers = (row.conf_low, row.conf_high) if _has_intervals(table, exponentiate) else (row.std_error,)
        precision = "fixed" if row.is_held else ", ".join(_number(n) for n in numbers if pd.notna(n))
        cells.append(_number(row.estimate) + (f" ({precision})" if precision else ""))
    return cells


def _measures(fit: FittedModel, table: pd.DataFrame, exponentiate: bool) -> dict[str, str]:
    measures = {
        "Response": fit.spec.response.name,
        "Model": fit.model.name,
        "Method": "".join(word[0] for word in fit.method.split()).upper(),
    }
    if not fit.layout.regression:
        given = fit.values[fit.layout.shapes][fit.hidden[fit.layout.shapes]]
        measures["Family"] = fit.parameters.family.name + "".join(f" ({value:g})" for value in given)
    if (reference := description.reference_level(fit)) is not None:
        measures["Reference level"] = reference
    if exponentiate:
        measures["Effects as"] = ", ".join(table.loc[table["is_ratio"], "kind"].unique())
    if fit.covariance_type != ModelBased.name:
        measures["Standard errors"] = fit.covariance_type
    measures["Observations"] = f"{fit.nobs:,.0f}"
    return measures | {label: f"{value:.2f}" for label, value in description.statistics(fit).items()}
