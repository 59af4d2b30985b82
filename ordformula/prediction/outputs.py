"""From the levels or values that a user names to the quantities that give their probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data import Response
from ordformula.data.labels import as_number, match
from ordformula.errors import OrdformulaError, listing, unknown
from ordformula.models.base import Model
from ordformula.numerics.arrays import Ints
from ordformula.prediction.quantities import Quantity, between

BY_LEVEL = ("prob", "cumulative", "exceedance")


def level_index(response: Response) -> pd.Index:
    """All the declared levels, as the user's own values."""
    return pd.Index(response.levels, tupleize_cols=False)


def as_list(values: Any) -> list[Any]:
    """One value or several. A dict or a table is refused, since a list of it would keep only its keys."""
    if isinstance(values, Mapping | pd.DataFrame):
        raise OrdformulaError(
            f"A {type(values).__name__} with the keys {listing(values)} was given where one value or a list "
            "belongs. To set predictors' values, use given={name: [values]}."
        )
    if isinstance(values, np.ndarray):
        return values.ravel().tolist()
    return list(values) if pd.api.types.is_list_like(values) else [values]


def check_at(at: Any, kind: str) -> None:
    """Refuse predictors' values in at=, and levels for a type that has none."""
    if isinstance(at, Mapping | pd.DataFrame):
        raise OrdformulaError(
            f"at= picks levels of the response. To set the values of {listing(at)}, pass them as given=."
        )
    if at is not None and kind not in BY_LEVEL:
        raise OrdformulaError(
            f'at= does not apply to type="{kind}". Leave it out, or use "prob", "cumulative" or "exceedance".'
        )


def level_quantity(model: Model, response: Response, kind: str, at: Any = None) -> tuple[Quantity, pd.Index]:
    """P(Y = v), P(Y <= v) or P(Y > v) for each v in `at`, by default every level; and their labels."""
    if at is None:
        labels, below = level_index(response), np.arange(len(response.occurs))
        through = below + 1
    else:
        wanted = as_list(at)
        below, through = _place(response, wanted)
        labels = pd.Index(wanted, tupleize_cols=False)
    occurring = np.append(0, np.cumsum(response.occurs))
    below, through = occurring[below], occurring[through]
    ranges = {
        "prob": (below, through),
        "cumulative": (np.zeros_like(through), through),
        "exceedance": (through, np.full_like(through, model.n_levels)),
    }
    return between(model, *ranges[kind]), labels


def _place(response: Response, wanted: list[Any]) -> tuple[Ints, Ints]:
    """How many levels lie below each value, and how many lie at or below it."""
    if not wanted or not all(map(pd.api.types.is_scalar, wanted)):
        raise OrdformulaError(f"at= takes a level of {response.name!r}, or a list of them.")
    values = response.values
    if values is not None and (np.diff(values) > 0).all():
        numbers = np.array([as_number(value) for value in wanted], dtype=float)
        if np.isnan(numbers).any():
            odd = wanted[np.isnan(numbers).argmax()]
            raise OrdformulaError(f"{response.name!r} is numeric, so at= takes numbers, not {odd!r}.")
        return values.searchsorted(numbers), values.searchsorted(numbers, side="right")
    positions = match(wanted, list(response.levels))
    if positions.min() < 0:
        raise unknown(f"level of {response.name!r}:", wanted[positions.argmin()], response.levels)
    return positions, positions + 1
