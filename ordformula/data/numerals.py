"""Columns of numbers in which a few values are text, such as "89 or older" or "<15"."""

import re
from collections.abc import Sequence
from typing import Any

from ordformula.data.labels import as_number, spells_missing
from ordformula.data.table import Coded, Column
from ordformula.errors import OrdformulaError, listing

_LONGEST_RATING_SCALE = 11  # 0 to 10
_LABELS_EXAMINED = 10_000
_BOUND = re.compile(r"\s*([<>]=?|[\u2264\u2265])\s*-?[\d.,]+\s*")


def is_measurement(categories: Sequence[Any]) -> bool:
    """Whether categories are more numbers than a rating scale has, and a few words."""
    if not _LONGEST_RATING_SCALE < len(categories) <= _LABELS_EXAMINED:
        return False
    n_words = len(_words(categories))
    return n_words > 0 and len(categories) - n_words >= max(_LONGEST_RATING_SCALE, 4 * n_words)


def refuse_labelled_numbers(name: str, categories: Sequence[Any]) -> None:
    """Refuse as a factor what `read_stata` and `read_spss` make of numbers with a few value labels."""
    if is_measurement(categories):
        raise OrdformulaError(
            f"{name!r} is a Categorical of numbers except for {listing(_words(categories))}, so each number "
            "would get its own coefficient. Make it numeric, as with "
            f"pd.to_numeric(data[{name!r}].astype(object).replace({{label: number or None}})), or read the "
            f"file with convert_categoricals=False. If a factor is meant, write C({name})."
        )


def refuse_bounds(name: str, column: Column, is_response: bool) -> None:
    """Refuse text that is numbers and values beyond a limit of detection, which are not missing."""
    if not isinstance(column, Coded) or column.declared is not None:
        return
    labels = column.levels[:_LABELS_EXAMINED]
    bounds = [label for label in labels if isinstance(label, str) and _BOUND.fullmatch(label)]
    if not bounds:
        return
    words = _words(labels)
    # With fewer numbers, as in "0", "1", "2", ">=3", the labels are more likely to be groups.
    if len(labels) - len(words) < 4 or not all(map(spells_missing, set(words) - set(bounds))):
        return
    remedy = (
        "Only the order of a response counts, so replace each by a number beyond the measured values"
        if is_response
        else f"Write C({name}) for a factor, or replace each by a number, such as half a lower limit"
    )
    raise OrdformulaError(
        f"{name!r} holds numbers, and values beyond a limit: {listing(bounds)}. They are not missing, and "
        f"dropping them would bias the fit. {remedy}; then convert the column with pd.to_numeric."
        + (" Or list the categories in levels=." if is_response else "")
    )


def _words(labels: Sequence[Any]) -> list[Any]:
    return [label for label in labels if as_number(label) is None]
