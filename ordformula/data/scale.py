"""Refuses a response whose scale is ambiguous. Levels that the user lists are never checked."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data.label_order import apparent_order, is_alphabetical
from ordformula.data.labels import as_number
from ordformula.data.non_answers import label_codes, non_answer_codes, non_answer_labels
from ordformula.data.numerals import describe_limits
from ordformula.errors import OrdformulaError, listing
from ordformula.numerics.arrays import Floats, Ints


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


def refuse_alphabetical(name: str, levels: Sequence[Any]) -> None:
    """Refuse an alphabetical order that the labels contradict or, for three or more, do not confirm."""
    if len(levels) < 2 or not is_alphabetical(levels):
        return
    apparent = apparent_order(levels)
    if apparent == list(levels) or (apparent is None and len(levels) == 2):
        return
    shown = " < ".join(map(repr, levels[:12])) + (" < ..." if len(levels) > 12 else "")
    raise OrdformulaError(
        f"The levels of the response {name!r} are in alphabetical order, {shown}, which may not be the order "
        f"of its scale. {_how_to_order(levels)} An order given there is always used."
    )


def no_order(name: str, levels: Sequence[Any]) -> OrdformulaError:
    """The error for three or more labels in no declared order."""
    text = [level for level in levels if as_number(level) is None]
    cause, odd = "has no stated order.", listing(text)
    if 2 * len(text) <= len(levels) and (limits := describe_limits(text)):
        cause = (
            f"{limits} Only the order of a response counts, so replace each by a number beyond the measured "
            "values, and convert the column with pd.to_numeric. Or give the order."
        )
    elif 2 * len(text) < len(levels):
        cause = f"is numbers except for {odd}. If that means missing, pass na_values=[{odd}]."
    return OrdformulaError(f"The response {name!r} {cause} {_how_to_order(levels)}")


def _how_to_order(levels: Sequence[Any]) -> str:
    apparent = apparent_order(levels) if all(isinstance(level, str) for level in levels) else None
    lead = "by rearranging" if apparent is None else "as in"
    return f"List its levels from lowest to highest, {lead} levels=[{listing(apparent or levels, 30)}]."
