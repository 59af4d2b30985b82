"""R's functions of numbers and logical values, with R's arguments in R's order.

A logical value that R would give as NA is missing in pandas' nullable boolean type.
"""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordformula.data.labels import as_text
from ordformula.data.limits import MAX_COLUMNS


def is_factor(x: Any) -> bool:
    """Whether an argument is a factor."""
    return isinstance(getattr(x, "dtype", None), pd.CategoricalDtype)


def refuse_factors(*values: Any) -> None:
    """Refuse a factor where R would use its codes, or stop, and NumPy would use its labels."""
    if any(map(is_factor, values)):
        raise ValueError(
            "a factor could stand for its labels or its codes here. Put as.character() round it for the "
            "labels, or as.numeric() for the codes"
        )


def as_count(x: Any) -> Any:
    """Booleans as 0 and 1, since NumPy takes their sum to be their logical or."""
    return x.astype(np.float64) if is_logical(x) else x


def is_logical(x: Any) -> bool:
    """Whether an argument is a logical vector."""
    return getattr(getattr(x, "dtype", None), "kind", "") == "b"


def _is_undefined(x: Any) -> Any:
    return np.asarray(pd.isna(x.array if isinstance(x, pd.Series) else x))


def undefined_with(result: Any, *operands: Any) -> Any:
    """A logical result that is missing wherever an operand is undefined."""
    undefined = reduce(np.logical_or, map(_is_undefined, operands))
    if not undefined.any():
        return result
    if np.ndim(result) != 1:
        raise ValueError("it compares a value that is undefined")
    values = pd.Series(result, dtype="boolean")
    return values.mask(np.broadcast_to(undefined, len(values)))


def as_logical(x: Any) -> Any:
    """True where a value is not zero."""
    return x if is_logical(x) else undefined_with(np.logical_not(np.logical_not(x)), x)


def logical(name: str, *values: Any) -> Any:
    """`not`, `and` or `or` in three-valued logic: FALSE & NA is FALSE, and TRUE & NA is NA."""
    truths = [as_logical(value) for value in values]
    return ~truths[0] if name == "not" else reduce(operator.and_ if name == "and" else operator.or_, truths)


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    """`yes` where the test holds, `no` where it fails, and undefined where the test is."""
    refuse_factors(test, yes, no)
    if np.ndim(test) < max(np.ndim(yes), np.ndim(no)):
        raise ValueError("the test of ifelse() must have a value for each row")
    test = np.asarray(as_count(as_logical(test)))
    chosen = np.where(test == 1, _without_na(yes), _without_na(no))
    if not np.isnan(test).any():
        return chosen
    return np.where(np.isnan(test), np.nan if chosen.dtype.kind in "biuf" else None, chosen)


def _without_na(x: Any) -> Any:
    """A logical vector with missing values as 0, 1 and NaN, which NumPy can hold."""
    return x.astype(np.float64) if isinstance(getattr(x, "dtype", None), pd.BooleanDtype) else x


def combine(*values: Any) -> Any:
    """c(): one vector, which is text if any of its elements is."""
    parts = (value if pd.api.types.is_list_like(value) else [value] for value in values if value is not None)
    elements = [one for part in parts for one in part]
    if any(isinstance(one, str) for one in elements):
        return np.array([as_text(one) for one in elements], dtype=object)
    return np.array(elements)


def sequence(start: float, to: float, by: float | None = None) -> Any:
    """seq(): equal steps from the start, up to the end."""
    by = (1 if to >= start else -1) if by is None else by
    n_steps = math.floor((to - start) / by + 1e-10) if by else -1
    if not 0 <= n_steps <= MAX_COLUMNS:
        raise ValueError(f"a sequence must lead from its start to its end in at most {MAX_COLUMNS:,} steps")
    # Rounding must not carry the last value past the end.
    return np.clip(start + by * np.arange(n_steps + 1), min(start, to), max(start, to))


def log(x: Any, base: Any = None) -> Any:
    """The logarithm, exact at the powers of 2 and 10 in those bases."""
    if base is None:
        return np.log(1.0 * x)
    if np.ndim(base) == 0 and base in (2, 10):
        return (np.log2 if base == 2 else np.log10)(1.0 * x)
    return np.log(1.0 * x) / np.log(base)


def round_to(x: Any, digits: Any = 0) -> Any:
    """round() as in R 4: the nearer of the two neighbouring decimals, or on a tie the even one.

    Nearness is measured in floating point (Maechler 2020, "Rounding to Decimal Digits in Binary").
    """
    refuse_factors(x)
    x, digits = 1.0 * x, math.floor(digits + 0.5)
    if digits == 0:
        return np.rint(x)
    size, unit = np.abs(np.asarray(x, dtype=np.float64)), 10.0**digits
    whole = np.floor(size * unit)
    below, above = whole / unit, np.ceil(size * unit) / unit
    goes_down = (size - below < above - size) | ((size - below == above - size) & (whole % 2 == 0))
    # A double holds 15 digits, so there is nothing to round beyond them.
    is_exact = digits + (np.frexp(size)[1] - 0.5) * math.log10(2) > 15
    return np.copysign(np.where(is_exact, size, np.where(goes_down, below, above)), x)


def cut(
    x: Any, breaks: Any, labels: Any = None, include_lowest: bool = False, right: bool = True, **options: Any
) -> Any:
    """The interval that each value lies in. `include_lowest` closes the outer end that would be open."""
    refuse_factors(x)
    breaks = np.ravel(breaks)[0].item() if np.size(breaks) == 1 else np.sort(breaks)
    closes_top = include_lowest and not right and np.ndim(breaks) == 1
    if closes_top:  # pandas closes only the bottom break
        x = pd.Series(x).mask(np.asarray(x == breaks[-1]), breaks[-2])
    bins = pd.cut(x, breaks, labels=labels, right=right, include_lowest=include_lowest, **options)
    if closes_top and labels is None:
        *lower, top = bins.cat.categories
        bins = bins.cat.rename_categories([*lower, pd.Interval(top.left, top.right, closed="both")])
    return bins + 1 if labels is False else bins


def _standardised(q: Any, location: Any, scale: Any, lower_tail: bool) -> Any:
    return (1.0 * q - location) / _positive(scale) * (1 if lower_tail else -1)


def _positive(scale: Any) -> Any:
    if not np.all(scale > 0):
        raise ValueError("a distribution's standard deviation or scale must be positive")
    return scale


def pnorm(q: Any, mean: Any = 0, sd: Any = 1, lower_tail: bool = True) -> Any:
    """The normal distribution function."""
    return special.ndtr(_standardised(q, mean, sd, lower_tail))


def plogis(q: Any, location: Any = 0, scale: Any = 1, lower_tail: bool = True) -> Any:
    """The logistic distribution function."""
    return special.expit(_standardised(q, location, scale, lower_tail))


def qnorm(p: Any, mean: Any = 0, sd: Any = 1, lower_tail: bool = True) -> Any:
    """The normal quantile function."""
    return mean + _positive(sd) * special.ndtri(1.0 * p) * (1 if lower_tail else -1)


def qlogis(p: Any, location: Any = 0, scale: Any = 1, lower_tail: bool = True) -> Any:
    """The logistic quantile function."""
    return location + _positive(scale) * special.logit(1.0 * p) * (1 if lower_tail else -1)


def summarised(x: Any, drops_undefined: bool) -> Any:
    """The argument of a summary such as mean(). pandas would skip its undefined values unasked."""
    undefined = _is_undefined(x)
    if not undefined.any():
        return x
    if not drops_undefined:
        raise ValueError("it summarises values that are undefined. Add na.rm=TRUE to leave them out")
    return pd.Series(x)[~undefined]
