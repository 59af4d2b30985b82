"""Normalizes and matches labels. For speed, these functions take distinct labels, not rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ordformula.errors import Note, listing
from ordformula.numerics.arrays import Ints, as_float

_INVISIBLE = re.compile("[\u200b\u2060\ufeff]")
_APOSTROPHE = re.compile("['`\u2018\u2019\u02bc\u00b4]")
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_MISSING_SPELLINGS = frozenset(
    ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", ".", "-", "--", "\u2013", "\u2014", "?")
)


def squeezed(text: str) -> str:
    """The text without stray, doubled, non-breaking or invisible spaces, and with its accents composed."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def words(text: str) -> list[str]:
    """A label's words in lower case, without numbers or punctuation: "8. Don't_Know" gives dont, know."""
    text = re.sub(r"^\.[a-z]\b", "", squeezed(text))  # Stata's missing values .a to .z
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _APOSTROPHE.sub("", text))
    return re.findall(r"[^\W\d_]+", text.casefold())


def as_number(label: object) -> float | None:
    """The number that a label is or plainly spells."""
    if isinstance(label, str):
        text = squeezed(label).replace("\u2212", "-")
        return float(text) if PLAIN_NUMBER.fullmatch(text) else None
    return as_float(label) if isinstance(label, Real) else None


def as_text(label: object) -> str:
    """A label as it stands in a parameter's name: 1, not 1.0."""
    if isinstance(label, float) and label.is_integer() and abs(label) < 1e15:
        return str(int(label))
    return str(label)


def without_noise(number: float) -> float:
    """A number rounded to 12 digits, to remove rounding error: 0.3 for 0.1 + 0.2."""
    return number if number.is_integer() else float(f"{number:.12g}")


def spacing_key(label: object) -> Hashable:
    """Equal for labels that differ only in spaces or rounding error, or as "1" does from 1."""
    number = as_number(label)
    if number is None:
        return squeezed(str(label)).removesuffix(" 00:00:00")  # a date is its midnight
    return without_noise(number) if abs(number) < 2**53 else squeezed(str(label))


def spelling_key(label: object) -> Hashable:
    """As `spacing_key`, but ignoring letter case and the form of an apostrophe."""
    key = spacing_key(label)
    return _APOSTROPHE.sub("'", key.casefold()) if isinstance(key, str) else key


def match(
    labels: Sequence[Any], levels: Sequence[Any], key: Callable[[object], Hashable] = spacing_key
) -> Ints:
    """Each label's position among the levels, or -1. An inexact match counts if it is the only one."""
    exact = {level: position for position, level in enumerate(levels)}
    positions = np.array([exact.get(label, -1) for label in labels], dtype=np.intp)
    if (positions < 0).any():
        inexact: dict[Hashable, int] = {}
        for position, level_key in enumerate(map(key, levels)):
            inexact[level_key] = -1 if level_key in inexact else position
        for index in np.flatnonzero(positions < 0).tolist():
            positions[index] = inexact.get(key(labels[index]), -1)
    return positions


def match_predictor(labels: Sequence[Any], levels: Sequence[Any]) -> Ints:
    """As `match`, but text must be spelt alike: the codes "250.0" and "250.00" are two levels."""
    positions = match(labels, levels)
    for index, (label, position) in enumerate(zip(labels, positions.tolist(), strict=True)):
        level = levels[position] if position >= 0 else None
        is_respelt = isinstance(label, str) and isinstance(level, str) and label != level
        if is_respelt and squeezed(label) != squeezed(str(level)):
            positions[index] = -1
    return positions


def spells_missing(label: object) -> bool:
    """Whether a label is a usual way to write that there is no value."""
    return isinstance(label, str) and squeezed(label).casefold() in _MISSING_SPELLINGS


def label_warnings(name: str, labels: Sequence[Any]) -> list[Note]:
    """Warn of labels that are kept as levels although they look like typing errors or missing values."""
    by_spelling = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            by_spelling[unicodedata.normalize("NFKC", squeezed(label)).casefold().rstrip(".")].append(label)
    notes = []
    if alike := [label for group in by_spelling.values() if len(group) > 1 for label in group]:
        text = (
            f"{name!r} has labels that differ only in case or spaces, a final dot or their Unicode form: "
            f"{listing(alike)}. They are kept as separate levels; if they mean the same, clean the column, "
            "as with .str.normalize('NFKC').str.strip(' .').str.lower()."
        )
        notes.append(Note(text, is_warning=True))
    suspects = sorted({key.rstrip(".") for key in _MISSING_SPELLINGS} & by_spelling.keys())
    if absent := [label for key in suspects for label in by_spelling[key]]:
        text = (
            f"{name!r} has labels that look like missing values: {listing(absent)}. They are kept as levels; "
            f"to drop those rows, use data.replace([{listing(absent)}], None)."
        )
        notes.append(Note(text, is_warning=True))
    return notes
