"""Finds levels of a response that are no part of its scale: "Don't know", "Refused", 98, -9."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data.labels import as_number, spells_missing, words
from ordformula.errors import OrdformulaError, listing
from ordformula.numerics.arrays import Floats, Ints

# A label may join several phrases, or carry an interviewer's tag: "Not sure/Refused", "(VOL) Don't know".
_BETWEEN_PHRASES = re.compile(r"[/|,;:()\[\]]| - | or ", re.IGNORECASE)
_SUBJECT = re.compile(r"^(vol|volunteered|respondent|participant|patient|subject|r) ")
_NEGATION = re.compile(r"(?:no |not |non ?|un)(\w+)")
# These match the start of a phrase's words.
_NO_ANSWER = re.compile(
    r"(refus(ed|al|es?)|decline[ds]? to|(would |i |id )?(prefer|rather|choose)(red|s)? not|dk ?(na|ref|rf)"
    r"|(item )?non ?response|no (answer|reply|response|data)|(did not|didnt) (answer|respond|say)"
    r"|does(nt| not) apply"
    r"|not (applicable|answered|asked|ascertained|stated|reported|recorded|available|assessed|evaluable"
    r"|evaluated|done|determined|tested|measured|collected|specified|provided|in universe)"
    r"|inap(plicable|p)?|iap|niu|(legitimate|valid) skip|skipped|(system )?missing(?! \w+$)"
    r"|missing (data|values?|unknown)|keine angabe|no contesta|sans réponse)\b|(na|nap|n a|ref|rf)$"
)
# These are also used as the midpoint of a scale.
_NO_OPINION = re.compile(
    r"(i )?((do ?nt|do not|does ?nt|does not) (know|remember|recall)|(cant|can ?not) (choose|say|tell)"
    r"|dk|no opinion|not known|wei(ss|ß) nicht|ne sait pas|no sabe|ns nc)\b"
    r"|(unknown|unsure|not sure|undecided|undetermined)$"
)
_NUMBERED = re.compile(r"[\[(]?(-?\d+)(\s*[.:)\]=_-]\s*[^\W\d].*)?")
_LONG_CODE = re.compile(r"([5-9])\1+|9+[4-8]")
_HIGH_NUMBER = re.compile(r"9*[89]\d")  # where surveys put their other codes: 85, 90, 990
# Neighbouring counts that predict this many rows in an empty range make it unlikely to be empty by chance.
_EXPECTED_IN_GAP = 6
_MOST_CODES = 12


def find_non_answers(
    levels: Sequence[Any] | pd.Index, codes: Ints, frequency: Floats | None, has_order: bool
) -> list[Any]:
    """The occurring levels that look like non-answers. A response of two levels has none."""
    if type(first := levels[0]) is int and first >= 0 and levels == tuple(range(first, first + len(levels))):
        return []  # the usual scale, with no gap
    count = cache(lambda: np.bincount(codes, frequency, minlength=len(levels)))
    values: Floats | None
    if isinstance(levels, pd.Index) or all(isinstance(level, int | float) for level in levels):
        values, found = np.asarray(levels), []
    else:
        values, found = label_codes(levels), non_answer_labels(levels, has_order)
    if values is not None and values.dtype.kind in "iuf":
        order = np.argsort(values, kind="stable")
        found += order[non_answer_codes(values[order].astype(np.float64), lambda: count()[order])].tolist()
    if not found or np.count_nonzero(count()) < 3:
        return []
    return [levels[at] for at in sorted(set(found)) if count()[at]]


def refuse_non_answers(name: str, found: list[Any], accepted: Collection[Any], is_counts: bool) -> None:
    """Refuse non-answers, except those that an earlier fit of this response took as levels."""
    if not (found := [level for level in found if level not in accepted]):
        return
    remedy = "Leave them out of cbind()" if is_counts else f"Pass na_values=[{listing(found, 30)}]"
    raise OrdformulaError(
        f"The response {name!r} has values that look like non-answers or missing-value codes: "
        f"{listing(found)}. They would be fitted as points on its scale. {remedy} to treat them as missing. "
        "If they belong to the scale, list every level in levels=, lowest first."
    )


def non_answer_labels(labels: Sequence[Any], has_order: bool) -> list[int]:
    """The positions of labels that say there was no answer. In an order, "Don't know" may be the midpoint."""
    phrases = [_phrases(label) if isinstance(label, str) else [""] for label in labels]
    # "No response" beside "Partial response", or "Not sure" beside "Very sure", is the scale's low end.
    rated = {own[0].rpartition(" ")[2] for own in phrases if not _is_negative(own[0])}
    rated |= {"sure"} if "certain" in rated else set()
    phrases = [
        [one for one in own if not ((found := _NEGATION.fullmatch(one)) and found[1] in rated)]
        for own in phrases
    ]
    is_signs = "+" in labels
    absent = {
        at
        for at, (label, own) in enumerate(zip(labels, phrases, strict=True))
        if any(map(_NO_ANSWER.match, own)) or (spells_missing(label) and not is_signs)
    }
    undecided = {at for at, own in enumerate(phrases) if any(map(_NO_OPINION.match, own))}
    if has_order:
        answers = [at for at in range(len(labels)) if at not in absent | undecided]
        undecided = {at for at in undecided if not _is_central(at, answers)}
    return sorted(absent | undecided)


def _phrases(label: str) -> list[str]:
    """The words of the whole label, and then those of each of its phrases."""
    return [_SUBJECT.sub("", " ".join(words(text))) for text in (label, *_BETWEEN_PHRASES.split(label))]


def _is_negative(text: str) -> bool:
    return bool(re.search(r"\b(no|not|non)\b", text) or _NO_ANSWER.match(text) or _NO_OPINION.match(text))


def _is_central(at: int, answers: list[int]) -> bool:
    below = sum(answer < at for answer in answers)
    return below > 0 and abs(2 * below - len(answers)) <= len(answers) // 4


def label_codes(labels: Sequence[Any]) -> Floats | None:
    """The number of each label, if all are numbers or numbered as in "8. DK"."""
    numbers = []
    for label in labels:
        if (number := as_number(label)) is None:
            if not (found := _NUMBERED.fullmatch(str(label))):
                return None
            number = float(found[1])
        numbers.append(number)
    return np.array(numbers)


def non_answer_codes(values: Floats, count: Callable[[], Floats]) -> list[int]:
    """The positions of the usual missing-value codes that stand apart at either end of rising values.

    `count` gives each value's frequency. It is called only if an end of the scale could be a code.
    """
    high, low = _run(values[::-1], 6, _LONG_CODE, _HIGH_NUMBER), _run(-values, 1, _LONG_CODE)
    if len(values) < 3 or not (low or (high and values[-1] - values[-high - 1 :][0] > high)):
        return []
    counts, size = count(), len(values)
    stop = next((at for at in range(size - high, size) if _starts_high_codes(values, counts, at)), size)
    values, counts = values[:stop], counts[:stop]
    start = next((at for at in range(low, 0, -1) if _ends_low_codes(values, counts, at)), 0)
    if start and values[-1] >= -3 * values[start] > 0:  # -1 beside a scale from 0, once -9 has shown codes
        start = low
    return [*range(start), *range(stop, size)]


def _run(values: Floats, least: int, *kinds: re.Pattern[str]) -> int:
    """How many values from the first on are codes: a digit from `least`, or a number of these kinds."""
    ends = values[:_MOST_CODES].tolist()
    is_code = [
        v % 1 == 0 and (least <= v <= 9 or any(kind.fullmatch(f"{v:.0f}") for kind in kinds)) for v in ends
    ]
    return [*is_code, False].index(False)


def _starts_high_codes(values: Floats, counts: Floats, at: int) -> bool:
    first = int(np.searchsorted(values, 0))
    scale, code = values[first:at], values[at]
    if len(scale) < 2:
        return False
    gap = code - scale[-1]
    if code > 9:
        has_usual_code = any(_LONG_CODE.fullmatch(f"{value:.0f}") for value in values[at:])
        return bool(gap > scale[-1] - scale[0]) and (has_usual_code or _is_consecutive(scale))
    if values[-1] == 6 and gap < 3:
        return False
    n_codes = counts[at:].sum()
    is_rating = scale[0] <= 2 and _is_consecutive(scale) and n_codes < counts[:at].sum()
    return is_rating and _is_real_gap(gap, counts[at - 1], n_codes)


def _ends_low_codes(values: Floats, counts: Floats, at: int) -> bool:
    scale, code = values[at:], values[at - 1]
    if len(scale) < 2 or scale[-1] <= 0 or np.array_equal(values, -values[::-1]):
        return False
    gap = scale[0] - code
    if code <= -7 and gap >= scale[-1] - scale[0] and gap > 2 * np.diff(scale).max():
        return True
    if code < -9:
        return bool(scale[0] >= 0 and gap > 2 * np.diff(scale).max() and counts[at - 1] >= _EXPECTED_IN_GAP)
    may_start_at_zero = code == -1 or values[0] <= -7
    if code > -7 and scale[0] < (0 if may_start_at_zero else 1):  # more likely the low end of centred scores
        return False
    if code == -1 and np.array_equal(scale, np.arange(11)):  # the usual scale from 0 to 10 leaves no gap
        return True
    if code == -1 and at >= max(2, len(scale) - 1) and _is_consecutive(values[:at]):  # centred, without a 0
        return False
    is_rating = _is_consecutive(scale) or (len(scale) > 10 and scale[0] >= 0 and gap > 3)
    return is_rating and _is_real_gap(gap, counts[at], counts[:at].sum())


def _is_consecutive(values: Floats) -> bool:
    return bool((np.diff(values) == 1).all())


def _is_real_gap(gap: float, one: float, other: float) -> bool:
    """Whether the counts on both sides are too large for the thin tail of a count, which has chance gaps."""
    return bool(np.sqrt(one * other) * min(gap - 1, 2) >= _EXPECTED_IN_GAP)
