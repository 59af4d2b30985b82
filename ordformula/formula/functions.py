"""The names that a formula knows without the caller's help."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS, contrasts
from scipy import special

from ordformula.errors import listing
from ordformula.formula.bases import LEARNERS, as_numeric
from ordformula.formula.frames import read_column
from ordformula.formula.labels import as_number, as_text, match
from ordformula.formula.limits import MAX_COLUMNS
from ordformula.formula.table import Coded, Column, as_coded, labels_at, recode, translate

QUARTILES = (0, 0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Marked:
    """Values that the formula marks as a factor, with its coding and the level to put first."""

    column: Column
    contrasts: Any = None
    reference: Any = None


def _marked(x: Any) -> Marked:
    return x if isinstance(x, Marked) else Marked(x if isinstance(x, Coded) else read_column(x, "The factor"))


def factor(x: Any, levels: Any = None, labels: Any = None, ordered: bool = False) -> Marked:
    """A factor, with its levels in the given order and under the given labels."""
    marked = _marked(x)
    if levels is not None:
        levels = _distinct(levels, "levels")
        coded = as_coded(marked.column)
        codes = recode(coded, levels)
        if (outside := (codes < 0) & (coded.codes >= 0)).any():
            raise ValueError(
                f"its levels leave out {listing(labels_at(coded, outside))}; add them or drop those rows"
            )
        marked = replace(marked, column=Coded(codes, levels, ordered or coded.ordered, levels))
    if labels is not None:
        coded = as_coded(marked.column)
        coded = coded.compact() if levels is None else coded
        labels = _distinct(labels, "labels")
        if len(labels) != len(coded.levels):
            raise ValueError(f"it needs {len(coded.levels)} labels, one for each level")
        marked = replace(marked, column=Coded(coded.codes, labels, coded.ordered, labels))
    return replace(marked, contrasts=contrasts.PolyContrasts()) if ordered else marked


def _distinct(values: Any, what: str) -> tuple[Any, ...]:
    found = () if isinstance(values, str | set) else tuple(pd.Index(values).tolist())
    if not found or len(set(found)) < len(found):
        raise ValueError(f"its {what} must be a list without repeats")
    return found


def ordered(x: Any, levels: Any = None, labels: Any = None) -> Marked:
    """An ordered factor: polynomial contrasts, as in R."""
    return factor(x, levels, labels, ordered=True)


def coded_as(x: Any, coding: Any = None, *, levels: Any = None, contrasts: Any = None) -> Marked:
    """C(): a factor with chosen contrasts."""
    marked, coding = factor(x, levels), contrasts if coding is None else coding
    return marked if coding is None else replace(marked, contrasts=_as_contrasts(coding))


def _as_contrasts(coding: Any) -> contrasts.Contrasts:
    coding = coding() if isinstance(coding, type) else coding
    if isinstance(coding, contrasts.Contrasts):
        return coding
    if not isinstance(coding, dict) and np.ndim(coding) != 2:
        raise ValueError("the second argument is a coding, such as contr.sum or contr.treatment('b')")
    return contrasts.CustomContrasts(coding)


def relevel(x: Any, ref: Any) -> Marked:
    """A factor with another reference level."""
    return replace(_marked(x), reference=ref)


def to_series(column: Column) -> pd.Series:
    """A column as an expression sees it: a categorical one with all its declared categories."""
    if not isinstance(column, Coded):
        return pd.Series(column, dtype=np.float64, copy=False)
    if column.declared is None:
        return pd.Series(pd.Index(column.levels, tupleize_cols=False).take(column.codes))
    codes = translate(column.codes, match(column.levels, column.declared))
    return pd.Series(Coded(codes, column.declared, column.ordered).to_categorical())


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(1.0 * x) / (1.0 if base is None else np.log(base))


def _cut(x: Any, breaks: Any, labels: Any = None, right: bool = True, **options: Any) -> Any:
    options = {name.replace(".", "_"): value for name, value in options.items()}
    bins = pd.cut(x, breaks, labels=labels, right=right, **options)
    return bins + 1 if labels is False else bins


def _combine(*values: Any) -> list[Any]:
    return [one for value in values for one in (value if pd.api.types.is_list_like(value) else [value])]


def _sequence(start: float, to: float, by: float | None = None) -> Any:
    by = by or (1 if to >= start else -1)
    n_steps = math.floor((to - start) / by + 1e-10)
    if not 0 <= n_steps <= MAX_COLUMNS:
        raise ValueError(f"a sequence must lead from its start to its end in at most {MAX_COLUMNS:,} steps")
    # Rounding must not carry the last value past the end.
    return np.clip(start + by * np.arange(n_steps + 1), min(start, to), max(start, to))


def _as_character(x: Any) -> Any:
    coded = as_coded(read_column(x, "The argument"))
    return np.array([*map(as_text, coded.levels), None], dtype=object)[coded.codes]


def _interaction(*columns: Any) -> Any:
    return reduce(lambda left, right: left + "." + right, map(_as_character, columns))


def _quantile(x: Any, probs: Any = QUARTILES) -> Any:
    return np.quantile(x, probs)


def compact_factor(x: Any) -> Coded:
    """Values with the levels that factor(x) would have."""
    return as_coded(_marked(x).column).compact()


def comparable(column: Any, constant: Any) -> Any:
    """A constant in a column's own type, since in R the label "1" equals the number 1."""
    if not isinstance(column, pd.Series) or isinstance(constant, bool):
        return constant
    labels = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    if isinstance(constant, str) and labels.dtype.kind in "iuf":
        number = as_number(constant)
        return constant if number is None else number
    is_text = isinstance(constant, int | float | np.number) and pd.api.types.is_string_dtype(labels)
    return as_text(constant) if is_text else constant


FACTOR_MAKERS = {"C": coded_as, "factor": factor, "as.factor": factor, "relevel": relevel}
FACTOR_MAKERS |= {"ordered": ordered, "as.ordered": ordered}

_UFUNCS = ("log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "abs", "sign", "floor", "trunc")
_ANGLES = ("sin", "cos", "tan", "tanh", "asin", "acos", "atan", "asinh")
ROW_WISE: dict[str, Any] = {
    **{name: getattr(np, name) for name in _UFUNCS + _ANGLES},
    **{name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")},
    "I": lambda x: x,
    "c": _combine,
    "seq": _sequence,
    "plogis": special.expit,
    "qlogis": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
    "is.na": pd.isna,
    "as.character": _as_character,
    "interaction": _interaction,
    "log": _log,
    "exp10": lambda x: 10.0**x,
    "ceiling": np.ceil,
    "round": lambda x, digits=0: np.round(x, digits),
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "ifelse": np.where,
    "as.numeric": as_numeric,
    "as.integer": lambda x: np.trunc(as_numeric(x)),
}

NAMES: dict[str, Any] = {
    **{name: TRANSFORMS[name] for name in ("cr", "cs", "cc", "contr")},
    **LEARNERS,
    **FACTOR_MAKERS,
    **ROW_WISE,
    **{"mean": np.mean, "median": np.median, "quantile": _quantile, "sum": np.sum},
    **{"min": lambda *values: min(map(np.min, values)), "max": lambda *values: max(map(np.max, values))},
    **{"sd": lambda x: np.std(x, ddof=1), "var": lambda x: np.var(x, ddof=1)},
    **{"cut": _cut, "np": np, "pd": pd},
    **{"TRUE": True, "FALSE": False, "T": True, "F": False, "NULL": None, "Inf": np.inf, "pi": np.pi},
}
