"""The names that a formula knows without the caller's help."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS, contrasts

from ordformula.data.frames import read_column
from ordformula.data.labels import as_number, as_text, match, match_predictor
from ordformula.data.limits import MAX_COMBINATIONS
from ordformula.data.table import Coded, Column, as_coded, labels_at, recode, translate
from ordformula.errors import listing, suggestion
from ordformula.formula import vectors
from ordformula.formula.bases import LEARNERS, as_numeric
from ordformula.formula.formulaic_private import centred_spline

QUARTILES = (0, 0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Marked:
    """Values that the formula marks as a factor.

    Attributes:
        contrasts: formulaic's coding; None for the default.
        reference: The level that relevel() put first.
        drops_unused: Whether categories that no training row has are dropped, as by R's factor().
    """

    column: Column
    contrasts: Any = None
    reference: Any = None
    drops_unused: bool = False

    @property
    def is_ordered(self) -> bool:
        """Whether the formula made it an ordered factor."""
        return isinstance(self.contrasts, contrasts.PolyContrasts)


def as_factor(x: Any, /) -> Marked:
    """A factor with the levels that the values have already."""
    return x if isinstance(x, Marked) else Marked(x if isinstance(x, Coded) else read_column(x, "The factor"))


def with_levels(coded: Coded, levels: tuple[Any, ...]) -> Coded:
    """Labels with `levels` as their declared categories. Other labels follow them, undeclared."""
    if coded.levels == levels:
        return replace(coded, declared=levels)
    positions = match_predictor(coded.levels, levels)
    others = np.flatnonzero(positions < 0)
    others = others[coded.occurs()[others]] if len(others) else others
    positions[others] = len(levels) + np.arange(len(others))
    labels = levels + tuple(coded.levels[other] for other in others)
    return Coded(translate(coded.codes, positions), labels, coded.ordered, levels)


def factor(x: Any, levels: Any = None, labels: Any = None, *, ordered: bool = False) -> Marked:
    """A factor, with its levels in the given order and under the given labels."""
    given = as_factor(x)
    marked = Marked(given.column, drops_unused=levels is None and labels is None)
    if levels is not None:
        coded = as_coded(marked.column)
        levels = tuple(_unquoted(level, coded.levels) for level in _distinct(levels, "levels"))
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
    return replace(marked, contrasts=contrasts.PolyContrasts()) if ordered or given.is_ordered else marked


def _unquoted(label: Any, levels: Sequence[Any]) -> Any:
    """R names the levels of a logical factor "TRUE" and "FALSE"."""
    is_logical = isinstance(label, str) and label in ("TRUE", "FALSE") and set(levels) <= {False, True}
    return label == "TRUE" if is_logical else label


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
    marked = as_factor(x) if levels is None else factor(x, levels)
    coding = contrasts if coding is None else coding
    return marked if coding is None else replace(marked, contrasts=_as_contrasts(coding))


def _as_contrasts(coding: Any) -> contrasts.Contrasts:
    coding = coding() if isinstance(coding, type) else coding
    if isinstance(coding, contrasts.Contrasts):
        return coding
    if not isinstance(coding, dict) and np.ndim(coding) != 2:
        raise ValueError("the second argument is a coding, such as contr.sum or contr.treatment('b')")
    return contrasts.CustomContrasts(coding)


def make_contrasts(kind: type[contrasts.Contrasts], /, *values: Any, **options: Any) -> contrasts.Contrasts:
    """A call such as contr.poly(scores=c(1, 2, 4)). formulaic takes lists, not arrays."""
    if any(isinstance(value, np.ndarray) and value.ndim == 1 for value in values):
        raise ValueError("R would read this vector as the levels' names. Leave it out, or write scores=")
    lists = {name: value.tolist() for name, value in options.items() if isinstance(value, np.ndarray)}
    return kind(*values, **options | lists)


def relevel(x: Marked, /, ref: Any) -> Marked:
    """A factor whose levels are declared, with one of them moved to the front."""
    if x.contrasts is not None:
        raise ValueError("relevel() drops contrasts and order. Put it inside: C(relevel(g, 'b'), contr.sum)")
    coded = as_coded(x.column)
    levels = coded.declared or ()
    first = _position(_unquoted(ref, levels), levels)
    column = with_levels(coded, (levels[first], *levels[:first], *levels[first + 1 :]))
    return Marked(column, reference=levels[first])


def _position(ref: Any, levels: tuple[Any, ...]) -> int:
    """Where a reference level stands. R reads a number as a position, from 1."""
    by_label = int(match([ref], levels)[0])
    is_position = isinstance(ref, Real) and not isinstance(ref, bool) and ref in range(1, len(levels) + 1)
    if not is_position:
        if by_label < 0:
            raise ValueError(f"it has no level {listing([ref])}. {suggestion(ref, levels)}")
        return by_label
    by_position = int(ref) - 1
    if by_label not in (-1, by_position):
        label, other = as_text(levels[by_label]), as_text(levels[by_position])
        raise ValueError(
            f"R would read {label} as a position, which is the level {other}. Put the level in quotes: "
            f"{other!r} or {label!r}"
        )
    return by_position


def to_series(column: Column) -> pd.Series:
    """A column as an expression sees it: a categorical one with all its declared categories."""
    if not isinstance(column, Coded):
        return pd.Series(column, dtype=np.float64, copy=False)
    if column.declared is None:
        labels = pd.Index(column.levels, tupleize_cols=False)
        if labels.inferred_type == "date":  # only times have .dt, and compare with text
            labels = pd.to_datetime(labels)
        return pd.Series(labels.array.take(column.codes, allow_fill=True))
    codes = translate(column.codes, match(column.levels, column.declared))
    return pd.Series(Coded(codes, column.declared, column.ordered).to_categorical())


def _as_character(x: Any) -> Any:
    x = vectors.ifelse(x, "TRUE", "FALSE") if vectors.is_logical(x) else x
    coded = as_coded(read_column(x, "The argument"))
    return np.array([*map(as_text, coded.levels), None], dtype=object)[coded.codes]


def interaction(*factors: pd.Series) -> pd.Series:
    """One factor of all the combinations of levels. The first factor varies fastest, as in R."""
    sizes = [len(one.cat.categories) for one in factors]
    if math.prod(sizes) > MAX_COMBINATIONS:
        raise ValueError(f"it has over {MAX_COMBINATIONS:,} combinations. Join the labels in a column")
    each = [map(as_text, one.cat.categories.tolist()) for one in reversed(factors)]
    labels = [".".join(reversed(combination)) for combination in product(*each)]
    codes = np.array([one.cat.codes for one in factors])
    cells = np.ravel_multi_index(tuple(codes), sizes, mode="clip", order="F")
    return pd.Series(pd.Categorical.from_codes(np.where(codes.min(axis=0) < 0, -1, cells), labels))


def _quantile(x: Any, probs: Any = QUARTILES) -> Any:
    vectors.refuse_factors(x)
    return np.quantile(x, probs)


def compact_factor(x: Any) -> Coded:
    """Values with the levels that factor(x) would have."""
    return as_coded(as_factor(x).column).compact()


def comparable(column: Any, constant: Any) -> Any:
    """A constant in a column's own type, since in R the label "1" equals the number 1."""
    if not isinstance(column, pd.Series) or isinstance(constant, bool):
        return constant
    labels = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    if isinstance(constant, str) and labels.dtype.kind in "iuf":
        number = {"TRUE": 1, "FALSE": 0}.get(constant, as_number(constant))
        return constant if number is None else number
    if isinstance(constant, str) and isinstance(next(iter(labels), None), pd.Interval):
        raise ValueError("intervals cannot be compared with text. Give cut() labels=, or compare the numbers")
    is_text = isinstance(constant, int | float | np.number) and pd.api.types.is_string_dtype(labels)
    return as_text(constant) if is_text else constant


FACTOR_MAKERS = {"C": coded_as, "factor": factor, "as.factor": as_factor, "relevel": relevel}
FACTOR_MAKERS |= {"ordered": ordered, "as.ordered": ordered}

_UFUNCS = ("log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "abs", "sign", "floor", "trunc")
_ANGLES = ("sin", "cos", "tan", "tanh", "asin", "acos", "atan", "asinh")
ROW_WISE: dict[str, Any] = {
    **{name: getattr(np, name) for name in _UFUNCS + _ANGLES},
    **{name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")},
    "I": lambda x: x,
    **{name: getattr(vectors, name) for name in ("plogis", "qlogis", "pnorm", "qnorm", "log", "ifelse")},
    "c": vectors.combine,
    "seq": vectors.sequence,
    "is.na": pd.isna,
    "as.character": _as_character,
    "interaction": interaction,
    "exp10": lambda x: 10.0**x,
    "ceiling": np.ceil,
    "round": vectors.round_to,
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "as.numeric": as_numeric,
    "as.integer": lambda x: np.trunc(as_numeric(x)),
}

SUMMARIES: dict[str, Any] = {
    **{"mean": np.mean, "median": np.median, "quantile": _quantile, "sum": np.sum},
    **{"min": lambda *values: min(map(np.min, values)), "max": lambda *values: max(map(np.max, values))},
    **{"sd": lambda x: np.std(x, ddof=1), "var": lambda x: np.var(x, ddof=1)},
}

# Functions of other R packages, and what to write here. The caller may define these names.
HINTS = {
    "pol": "For rms's pol(x, 2), write poly(x, 2, raw=TRUE).",
    "cs": 'For category-specific effects, as in brms, pass nominal="~ x". For a cubic spline write ns(x, 3).',
    "cluster": 'For errors that allow for clusters, take it out of the formula and pass cluster="id".',
}

NAMES: dict[str, Any] = {
    **dict.fromkeys(HINTS),
    **{name: centred_spline(name) for name in ("cr", "cc")},
    **LEARNERS,
    **FACTOR_MAKERS,
    **ROW_WISE,
    **SUMMARIES,
    **{"cut": vectors.cut, "contr": TRANSFORMS["contr"], "np": np, "pd": pd},
    **{"TRUE": True, "FALSE": False, "T": True, "F": False, "NULL": None, "Inf": np.inf, "pi": np.pi},
}
