"""The parameters in words, as the rows of a journal's table: variables, with their levels beneath."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ordformula.document.journal import Labels
from ordformula.fitted.model import FittedModel
from ordformula.formula.factors import Factor
from ordformula.formula.layout import TermBlock
from ordformula.formula.parts import Part
from ordformula.report.description import reference_level

TIMES = " \N{MULTIPLICATION SIGN} "
_DEGREES = {".L": "linear", ".Q": "quadratic", ".C": "cubic"}
# By the prefix that formulaic gives each coding's columns.
_CODINGS = {"S.": "{} vs the mean", "H.": "Helmert contrast of {}", "D.": "step at {}", "^": "degree {}"}


class Row(NamedTuple):
    """A parameter, or a reference level, which has no `name`.

    Attributes:
        group: What it shares with the rows under the same heading, in every fit.
        text: Its label under the heading; empty if the heading is its own label.
        key: Tells it from the group's other rows, whatever the user calls them.
    """

    name: str | None
    group: tuple[Any, ...]
    heading: str
    text: str
    key: Any


def rows_of(fit: FittedModel, labels: Labels) -> list[Row]:
    """For all the parameters, but for the thresholds of a continuous response."""
    layout, spec, index = fit.layout, fit.spec, fit.index
    cuts = [] if layout.is_continuous else _cuts(fit, labels)
    coded_cuts = layout.cut_labels() if layout.nominal_columns else ()
    rows: list[Row] = []

    def add(positions: slice, heading: str, texts: list[str]) -> None:
        names = zip(index[positions], texts, strict=False)
        rows.extend(Row(name, (heading,), labels.get(heading), text, name) for name, text in names)

    def add_terms(part: Part, names: Any, group: Any, suffix: str) -> None:
        for column, row in _columns(part, labels):
            name = None if column is None else names[column]
            rows.append(row._replace(name=name, group=(group, *row.group), heading=row.heading + suffix))

    intercepts = "Intercepts" if any(cuts) else "Intercept"
    add(layout.thresholds, intercepts if layout.regression else "Thresholds", cuts)
    if not layout.regression:
        add_terms(spec.location, index[layout.location], "location", "")
    if (nominal := spec.location if layout.regression else spec.nominal) is not None:
        for at, (cut, coded) in enumerate(zip(cuts, coded_cuts, strict=False)):
            names = index[layout.nominal][at :: layout.n_thresholds]
            add_terms(nominal, names, ("nominal", coded), f" ({cut})" if cut else "")
    if spec.scale is not None:
        add_terms(spec.scale, index[layout.scale], "scale", " (scale)")
    if spec.random:
        add(layout.random, "Random effects", _random(fit, labels))
    if spec.powers:
        add(layout.powers, "Powers", list(map(labels.get, spec.powers)))
    if layout.shape_names:
        add(layout.shapes, "Shape", list(layout.shape_names) if len(layout.shape_names) > 1 else [""])
    return [_renamed(row, labels) for row in rows]


def lines_of(fit: FittedModel, labels: Mapping[Any, str] | None) -> dict[str, str]:
    """Each parameter on one line, as "Temperature: warm vs cold"."""
    words = Labels(labels)
    rows = rows_of(fit, words)
    words.require_used()
    against = {row.group: f" vs {row.text}" for row in rows if row.name is None}
    return {
        row.name: f"{row.heading}: {row.text}{against.get(row.group, '')}" if row.text else row.heading
        for row in rows
        if row.name is not None
    }


def _renamed(row: Row, labels: Labels) -> Row:
    """A parameter's own name in `labels` has the last word, unless it is its variable's too."""
    if row.name is None or (not row.text and row.group[-1] == row.name):
        return row
    if row.text:
        return row._replace(text=labels.get(row.name, default=row.text))
    return row._replace(heading=labels.get(row.name, default=row.heading))


def _cuts(fit: FittedModel, labels: Labels) -> list[str]:
    response = fit.spec.response
    own = {level: labels.level(response.name, level) for level in response.labels}
    cuts = fit.model.cut_labels(list(own.values()))[: fit.layout.n_thresholds]
    reference = reference_level(fit)
    return cuts if reference is None else [f"{cut} vs {own[reference]}" for cut in cuts]


def _random(fit: FittedModel, labels: Labels) -> list[str]:
    words = {}
    for term in fit.spec.random:
        group = labels.get(term.group, default=TIMES.join(map(labels.get, term.variables)))
        effects = {"Intercept": "intercept"} if term.has_intercept else {}
        for column, row in _columns(term.slopes, labels):
            if column is not None:
                effects[term.slopes.names[column]] = row.heading + (f" ({row.text})" if row.text else "")
        words[f"sd: {term.group}"] = f"{group}: SD"
        for name, text in effects.items():
            words[f"sd: {term.group}: {name}"] = f"{group}: SD of {text}"
            for other, second in effects.items():
                words[f"cor: {term.group}: {name}, {other}"] = f"{group}: correlation of {text} and {second}"
    return [words.get(name, name) for name in fit.layout.random_names]


def _columns(part: Part, labels: Labels) -> Iterator[tuple[int | None, Row]]:
    """Each column of a formula with its row, and each reference level in its place among the levels."""
    products = dict(part.products)
    for block in part.layout.blocks:
        used = {*block.categorical, *(factor for factor, _ in block.products[0][0])}
        factors = [part.learned[at] for at in products[block.term] if at in used]
        heading = TIMES.join(_variable(factor, labels) for factor in factors)
        heading = (
            labels.get(block.term, default=heading) if len(used) == len(products[block.term]) else heading
        )
        group = (":".join(factor.atom.name for factor in factors),)
        pattern = ":".join(
            re.escape(one.atom.name) + (r"\[(.*)\]" if _has_fields(one) else "") for one in factors
        )
        parser, divided = re.compile(f"{pattern}'*", re.DOTALL), list(filter(_has_fields, factors))
        levels = [set(map(str, one.levels or ())) for one in divided]
        has_contrasts = block.coding is not None and block.coding.min() < 0
        rows: list[tuple[int | None, Row]] = []
        for column in sorted(at for _, positions in block.products for at in positions):
            found = parser.fullmatch(part.names[column])
            assert found is not None
            fields = [
                _field(*one, has_contrasts, labels)
                for one in zip(divided, levels, found.groups(), strict=True)
            ]
            key, text = (TIMES.join(field[side] for field in fields) for side in (0, 1))
            rows.append((column, Row(None, group, heading, text, key)))
        if len(factors) == 1 and (place := _reference(block)) is not None:
            level = str((factors[0].levels or ())[place])
            rows.insert(place, (None, Row(None, group, heading, _level(factors[0], level, labels), level)))
        yield from rows


def _has_fields(factor: Factor) -> bool:
    return bool(factor.levels or factor.fields)


def _reference(block: TermBlock) -> int | None:
    """The one level that has no column, if every other has its own indicator."""
    coding = block.coding
    if coding is None or coding.shape[0] != coding.shape[1] + 1 or coding.min() < 0:
        return None
    by_level = coding.sum(axis=1)
    is_treatment = (coding != 0).sum() == coding.shape[1] == (by_level == 1).sum()
    return int(np.argmin(by_level)) if is_treatment else None


def _variable(factor: Factor, labels: Labels) -> str:
    """A column's label, or an expression with its columns' labels in it."""
    atom, first = factor.atom, factor.variables[0]
    name = atom.name
    if atom.column is not None:
        return labels.get(name, atom.column)
    call = re.match(rf"(\w+)\(`?{re.escape(first)}`?[,)]", name)
    if call and (call[1] == "C" or factor.fields):
        kind = "" if call[1] == "C" else " (polynomial)" if call[1] == "poly" else " (spline)"
        return labels.get(name, default=labels.get(first) + kind)
    plain = name[2:-1] if atom.calls("I") else name
    names = "|".join(map(re.escape, sorted(factor.variables, key=len, reverse=True)))
    text = re.sub(rf"(?<![\w.'\"])`?({names})`?(?![\w('\"])", lambda found: labels.get(found[1]), plain)
    return labels.get(name, default=text)


def _field(
    factor: Factor, levels: set[str], field: str, has_contrasts: bool, labels: Labels
) -> tuple[str, str]:
    """What stands in a column's brackets: as a key, and in words."""
    if factor.levels is None:
        return field, f"basis {(factor.fields or ()).index(field) + 1}"
    level = field[2:] if field.startswith("T.") and field[2:] in levels else field
    # A custom contrast is numbered, as levels may be.
    if level in levels and (level != field or not has_contrasts):
        return level, _level(factor, level, labels)
    for prefix, template in _CODINGS.items():
        if field.startswith(prefix):
            return field, template.format(_level(factor, field.removeprefix(prefix), labels))
    return field, _DEGREES.get(field, f"contrast {field}")


def _level(factor: Factor, level: str, labels: Labels) -> str:
    """A level that is blank would pass for no level."""
    return labels.level(factor.variables[0], level) or '""'
