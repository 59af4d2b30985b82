"""Refuses numbers that would pass for a factor: "1,5", or a few values such as "89 or older" or "<15"."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from ordformula.data.labels import PLAIN_NUMBER, as_number, spells_missing, squeezed
from ordformula.errors import OrdformulaError, listing
from ordformula.numerics.arrays import Ints

_LONGEST_RATING_SCALE = 11  # 0 to 10
_LABELS_EXAMINED = 10_000
_BOUND = re.compile(r"\s*([<>]=?|[\u2264\u2265])\s*-?[\d.,]+\s*")
# Also numbers as spreadsheets show them: 1,5 and 1 234.5, $12, 12 %, (3.5), <0.1.
_FORMATTED_NUMBER = re.compile(r"[-+\u2212(<>'$€£ ]*[.,]?\d[\d.,' \u2019]*([eE][-+]?\d+)?[)%$€£ ]*-?")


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


def refuse_numbers_as_text(name: str, labels: Sequence[str], codes: Ints) -> None:
    """Refuse text that is nearly all numbers. Labels that no row has are only shown, as a row of units is."""
    if not any(_FORMATTED_NUMBER.fullmatch(squeezed(label)) for label in labels[:_LABELS_EXAMINED]):
        return
    counts = np.bincount(codes, minlength=len(labels))
    is_numeral = np.array([bool(_FORMATTED_NUMBER.fullmatch(squeezed(label))) for label in labels])
    numeric, words = is_numeral & (counts > 0), ~is_numeral & (counts > 0)
    words[words] = [not spells_missing(label) for label in compress(labels, words)]
    # With fewer than four numbers, as in "0", "1", "2", ">=3", the labels are more likely to be groups.
    is_censored = numeric.sum() >= 4 and all(map(_BOUND.fullmatch, compress(labels, words)))
    has_many_words = 4 * words.sum() > numeric.sum() and 9 * counts[words].sum() > counts[numeric].sum()
    if not numeric.any() or (has_many_words and not is_censored):
        return
    if limits := describe_limits(list(compress(labels, counts))):
        raise OrdformulaError(
            f"{name!r} {limits} Write C({name}) for a factor, or replace each by a number, such as half a "
            "lower limit; then convert the column with pd.to_numeric."
        )
    padded_or_formatted = [one for one in compress(labels, is_numeral) if not PLAIN_NUMBER.fullmatch(one)]
    odd = [*compress(labels, ~is_numeral), *padded_or_formatted]
    evidence = f"; the odd values are {listing(odd)}" if odd else f", such as {listing(labels[:3])}"
    raise OrdformulaError(
        f"{name!r} holds numbers stored as text{evidence}. Convert the column with pd.to_numeric, or read "
        f"the file with decimal=, thousands= or na_values=. If a factor is meant, write C({name})."
    )


def describe_limits(labels: Sequence[Any]) -> str | None:
    """What to say of labels that are beyond a limit of detection, if there are any."""
    bounds = [label for label in labels if isinstance(label, str) and _BOUND.fullmatch(label)]
    text = "They are not missing, and dropping them would bias the fit."
    return f"holds numbers, and values beyond a limit: {listing(bounds)}. {text}" if bounds else None


def _words(labels: Sequence[Any]) -> list[Any]:
    return [label for label in labels if as_number(label) is None]
