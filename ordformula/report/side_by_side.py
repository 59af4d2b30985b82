"""Several fits in one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordformula.covariance.base import ModelBased
from ordformula.document import Report, Section
from ordformula.document.cells import format_fixed, require_digits
from ordformula.document.journal import Labels
from ordformula.errors import OrdformulaError, listing, require_flag
from ordformula.fitted.model import FittedModel
from ordformula.report import description
from ordformula.report.parameters import BASIS, EFFECTS, describe_tests, parameter_kinds, tidy
from ordformula.report.row_labels import rows_of

_ORDER = ("intercept", "effect", "power", *EFFECTS[1:], "random effect", "shape", "threshold")
_STARS = (0.05, 0.01, 0.001)


@dataclass(frozen=True, eq=False, repr=False)
class SideBySide(Report):
    """Several fits in one table.

    Attributes:
        table: The cells, as text: a row for each parameter's name and each measure, a column for each fit.
    """

    table: pd.DataFrame
    _section: Section

    def sections(self) -> Sequence[Section]:
        return [self._section]


def compare(
    fits: Sequence[FittedModel],
    names: Sequence[str],
    exponentiate: bool,
    labels: Mapping[Any, str] | None = None,
    digits: int = 3,
    stars: bool = False,
) -> SideBySide:
    require_digits(digits)
    require_flag("stars", stars)
    words = Labels(labels)
    if len(names) != len(fits) or len(set(names)) != len(names):
        raise OrdformulaError(
            f"names= takes a different name for each of the {len(fits)} fits, not {listing(names)}."
        )
    tables = [_shown(fit, exponentiate) for fit in fits]
    has_basis = any((table["kind"] == BASIS).any() for table in tables)
    tables = [table[table["kind"] != BASIS] for table in tables]
    ranks = pd.concat([table["rank"] for table in tables]).sort_values(kind="stable")
    cells = [pd.Series(_cells(table, exponentiate, digits, stars), table.index, object) for table in tables]
    parameters = pd.DataFrame(dict(zip(names, cells, strict=True)), ranks.index.unique())
    described = [_measures(*pair, exponentiate, words) for pair in zip(fits, tables, strict=True)]
    measures = pd.DataFrame(described, names).T
    measures = measures.sort_index(kind="stable", key=lambda names: names.map(_place))
    alike = [name for name in _ONLY_IF_THEY_DIFFER if measures.loc[name].nunique() == 1]
    measures = measures.drop(index=alike).fillna("")
    lines = _lines(fits, tables, cells, words)
    lines += [(words.get(name), False, list(own)) for name, own in measures.iterrows()]
    words.require_used()

    shown = [_precision(table, exponentiate) for table in tables]
    if len(set(shown)) > 1:
        shown = [f"{text} for {name}" for text, name in zip(shown, names, strict=True)]
    remarks = [f"In parentheses: {'; '.join(dict.fromkeys(shown))}."]
    if stars:
        legend = ", ".join(f"{'*' * count} p < {limit}" for count, limit in enumerate(_STARS, 1))
        remarks.append(f"Tests of the effects: {legend}.")
    if has_basis:
        remarks.append("The coefficients of splines and polynomials mean nothing alone, and are left out.")
    if len({description.family(fit) for fit in fits}) > 1 and not exponentiate:
        remarks.append("Effects are in the units of each family's own latent scale.")
    if len({fit.nobs for fit in fits}) > 1:
        remarks.append("The numbers of observations differ, so the measures of fit do not compare.")
    for name, fit in zip(names, fits, strict=True):
        remarks += [f"{name}: {note.text}" for note in fit.notes if note.is_warning]
    texts, indented, rows = zip(*lines, strict=True)
    printed = pd.DataFrame(list(rows), list(texts), names)
    section = Section(table=printed, remarks=remarks, footer=len(measures), indented=indented)
    return SideBySide(pd.concat([parameters, measures]).fillna(""), section)


def _lines(
    fits: Sequence[FittedModel], tables: Sequence[pd.DataFrame], cells: Sequence[pd.Series], words: Labels
) -> list[tuple[str, bool, list[str]]]:
    """The printed rows of the parameters: each one's label, whether it is indented, and its cells."""
    headings: dict[Any, tuple[int, str]] = {}
    members: dict[Any, dict[Any, tuple[str, list[str]]]] = {}
    for column, (fit, table, own) in enumerate(zip(fits, tables, cells, strict=True)):
        rows, texts, ranks = rows_of(fit, words), own.to_dict(), table["rank"].to_dict()
        shown = {row.group: (ranks[row.name], row.heading) for row in rows if row.name in texts}
        headings |= {group: heading for group, heading in shown.items() if group not in headings}
        for row in rows:
            if row.group in shown and (row.name is None or row.name in texts):
                line = members.setdefault(row.group, {}).setdefault(row.key, (row.text, [""] * len(fits)))
                line[1][column] = words.get("Reference") if row.name is None else texts[row.name]
    lines = []
    for group, (_, heading) in sorted(headings.items(), key=lambda item: item[1][0]):
        beneath = [(text, True, own) for text, own in members[group].values() if text]
        alone = [(heading, False, own) for text, own in members[group].values() if not text]
        lines += (alone or [(heading, False, [""] * len(fits))]) + beneath
    return lines


def _place(measure: str) -> int:
    """Descriptions come first, then the counts, then the measures of fit."""
    return 0 if measure in _DESCRIPTIONS else 1 if measure.startswith(("Observations", "Groups")) else 2


_ONLY_IF_THEY_DIFFER = ("Response", "Model", "Method")
_DESCRIPTIONS = (*_ONLY_IF_THEY_DIFFER, "Family", "Reference level", "Effects as", "Standard errors")


def _shown(fit: FittedModel, exponentiate: bool) -> pd.DataFrame:
    """With ratios, or with a continuous response, the thresholds are left out."""
    kinds, table = parameter_kinds(fit), tidy(fit, exponentiate)
    table["rank"] = pd.Index(_ORDER).get_indexer(kinds)
    table["is_held"] = table.index.isin(fit.index[list(fit.held)])
    table["is_effect"] = np.isin(kinds, EFFECTS)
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
    return f"nothing, as intervals are {name}" if "withheld" in name else f"95% {name} intervals"


def _cells(table: pd.DataFrame, exponentiate: bool, digits: int, stars: bool) -> list[str]:
    cells = []
    for row in table.itertuples():
        numbers = (row.conf_low, row.conf_high) if _has_intervals(table, exponentiate) else (row.std_error,)
        known = [format_fixed(number, digits) for number in numbers] if any(map(pd.notna, numbers)) else []
        precision = "fixed" if row.is_held else ", ".join(known)
        marks = "*" * sum(row.p_value < limit for limit in _STARS) if stars and row.is_effect else ""
        cells.append(format_fixed(row.estimate, digits) + marks + (f" ({precision})" if precision else ""))
    return cells


def _measures(fit: FittedModel, table: pd.DataFrame, exponentiate: bool, words: Labels) -> dict[str, str]:
    measures = {
        "Response": words.get(fit.spec.response.name),
        "Model": fit.model.name,
        "Method": "".join(word[0] for word in fit.method.split()).upper(),
    }
    if not fit.layout.regression:
        given = fit.values[fit.layout.shapes][fit.hidden[fit.layout.shapes]]
        measures["Family"] = fit.parameters.family.name + "".join(f" ({value:g})" for value in given)
    if (reference := description.reference_level(fit)) is not None:
        measures["Reference level"] = words.level(fit.spec.response.name, reference)
    if exponentiate:
        measures["Effects as"] = ", ".join(table.loc[table["is_ratio"], "kind"].unique())
    if fit.covariance_type != ModelBased.name:
        measures["Standard errors"] = fit.covariance_type.removeprefix(f"{ModelBased.name}, ")
    measures["Observations"] = f"{fit.nobs:,.0f}"
    measures |= {f"Groups: {words.get(name)}": f"{count:,}" for name, count in fit.n_groups.items()}
    return measures | {label: f"{value:.2f}" for label, value in description.statistics(fit).items()}
