"""Checks the scale of the column behind a response such as `I(6 - y)` or `as.numeric(y)`."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from ordformula.data.label_order import in_question, is_alphabetical, refuse_alphabetical
from ordformula.data.labels import as_text
from ordformula.data.non_answers import find_non_answers, refuse_non_answers
from ordformula.data.observations import Observations
from ordformula.data.response import Listed, find_levels
from ordformula.data.table import Coded, Column, as_coded
from ordformula.formula.expressions import Expression
from ordformula.formula.outcome import Outcome
from ordformula.numerics.arrays import Ints


def check_source(outcome: Outcome, values: Column, rows: Observations, accepted: Collection[Any]) -> None:
    """Refuse an ambiguous scale whose order the response keeps or reverses. Any other is a recoding."""
    (source,) = outcome.sources.values()
    if not isinstance(source, Expression) or len(outcome.variables) > 1:
        return
    (name,) = outcome.variables
    column = rows.table[name]
    is_listed = isinstance(values, Listed) and "cut(" not in source.name
    if is_listed or (isinstance(column, Coded) and column.declared is None):
        return
    codes, levels, _ = find_levels(name, column, needs_order=False)
    occurs = np.bincount(codes, minlength=len(levels)) > 0
    found = find_non_answers(
        levels, codes, rows.frequency, isinstance(column, Coded) and not is_alphabetical(levels)
    )
    if not found and not isinstance(column, Coded):
        return
    response = as_coded(values)
    image: Ints = np.zeros(len(levels), np.intp)
    image[codes] = response.codes
    steps = np.diff(image[occurs])
    if (steps < 0).any() and (steps > 0).any():
        return
    is_new = {level: response.levels[at] not in accepted for level, at in zip(levels, image, strict=True)}
    unnamed = [level for level in found if is_new[level] and not _names(source, level)]
    refuse_non_answers(name, unnamed, (), is_counts=False)
    # as.numeric() gives each category's place, which may be an accident of the alphabet.
    is_by_place = (
        isinstance(column, Coded) and not isinstance(values, Coded) and len(steps) > 1 and steps.all()
    )
    if is_by_place and not accepted:
        refuse_alphabetical(name, in_question(levels, occurs))


def _names(source: Expression, level: Any) -> bool:
    """Whether the expression spells out a level, as `I(y == 98)` does, and so has allowed for it."""
    text = re.escape(as_text(level))
    return bool(re.search(rf"(==|!=|[<>]=?|[(\[,])\s*[\"']?{text}(?![\w.])", source.source))
