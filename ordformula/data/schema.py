"""The types and levels of the training columns, to which later rows are held."""

import datetime
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordformula.data.labels import match_predictor
from ordformula.data.table import Coded, Column, as_coded, is_finite, labels_at, recode, spelt_numbers
from ordformula.errors import OrdformulaError, listing, suggestion
from ordformula.numerics.arrays import Bools, Floats

TIMES = (datetime.date, datetime.time, datetime.timedelta)


@dataclass(frozen=True, eq=False)
class Schema:
    """Each training column with no rows.

    Attributes:
        open_ended: The coded columns that may take new labels, such as dates under `day.dt.year`.
    """

    columns: Mapping[str, Column]
    open_ended: frozenset[str]

    def hold(self, name: str, column: Column, allows_unseen: bool = False) -> Column:
        """A column in its training type and levels. An unseen label, if allowed, becomes missing."""
        like = self.columns[name]
        if not isinstance(like, Coded):
            return _as_numbers(name, column)
        coded = as_coded(column)
        if name in self.open_ended:
            known = match_predictor(coded.levels, like.levels)
            labels = (like.levels[at] if at >= 0 else coded.levels[new] for new, at in enumerate(known))
            merged = tuple(dict.fromkeys(labels))
            return Coded(recode(coded, merged), merged)
        codes = recode(coded, like.levels)
        if not allows_unseen and (unseen := (codes < 0) & (coded.codes >= 0)).any():
            raise unseen_levels(name, labels_at(coded, unseen), like.levels)
        return like.with_codes(codes)

    def restore(self, name: str, column: Column) -> Any:
        """A column for pandas, in the type that the user gave it."""
        like = self.columns[name]
        if isinstance(column, Coded):
            return column.to_categorical()
        return column if isinstance(like, Coded) else column.astype(like.dtype)


def _as_numbers(name: str, column: Column) -> Floats:
    if not isinstance(column, Coded):
        return column.astype(np.float64, copy=False)
    numbers, odd = spelt_numbers(column.compact())
    if odd:
        raise OrdformulaError(
            f"{name!r} was numeric in the fit, but here it holds {listing(odd)}. Give numbers."
        )
    return numbers


def find_gaps(columns: Mapping[str, Column]) -> tuple[dict[str, Bools], list[str]]:
    """The missing rows of each column that has any, and the columns that may hold infinities."""
    gaps, suspects = {}, []
    for name, column in columns.items():
        if isinstance(column, Coded):
            if column.codes.min(initial=0) < 0:
                gaps[name] = column.codes < 0
        elif column.dtype.kind == "f" and not is_finite(column):
            suspects.append(name)
            if (missing := np.isnan(column)).any():
                gaps[name] = missing
    return gaps, suspects


def refuse_infinities(
    columns: Mapping[str, Column], suspects: Collection[str], terms: Mapping[str, str]
) -> None:
    """Refuse an infinite value in complete rows. `terms` names a term that uses each column."""
    for name in suspects:
        column = columns.get(name)
        if isinstance(column, np.ndarray) and (count := np.isinf(column).sum()):
            use = f", in the term {terms[name]!r}," if terms.get(name, name) != name else ""
            raise OrdformulaError(
                f"The column {name!r}{use} is not finite (inf) in {count:,} of its rows. "
                "Correct or drop those rows."
            )


def as_identifier(name: str, column: Column) -> Coded:
    """A column of groups or clusters as sorted labels."""
    if not isinstance(column, Coded):
        if column.dtype.kind == "f" and np.abs(column).max(initial=0) >= 2**53:
            raise OrdformulaError(
                f"{name!r} holds numbers too large to tell apart as floats. Store them as text."
            )
        return as_coded(column)
    coded = column.compact()
    # The categories of a slice would name the subjects that were left out.
    return coded if coded.declared is None else replace(coded, declared=coded.levels)


def check_finite(term: str, values: Floats) -> None:
    """Refuse a term with infinite or undefined values."""
    if not is_finite(values):
        bad = values[~np.isfinite(values)]
        raise OrdformulaError(
            f"The term {term!r} is not finite ({bad[0]}) in {len(bad):,} of its rows. "
            "Change the term, or drop those rows."
        )


def unseen_levels(name: str, labels: tuple[Any, ...], levels: tuple[Any, ...]) -> OrdformulaError:
    """The error for labels that the training rows did not have."""
    return OrdformulaError(
        f"{name!r} has levels that the fit has not seen: {listing(labels)}. {suggestion(labels[0], levels)}"
    )
