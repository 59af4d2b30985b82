"""What the checks require of a fit and of their arguments."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data.frames import Frame
from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.numerics.arrays import Floats

_MOST_CELLS = 200_000_000
_MOST_DRAWS = 1_000_000


def require_probabilities(fit: FittedModel, feature: str) -> None:
    fit.require(Capability.ROWS, feature)
    _require_distribution(fit, feature)


def require_levels(fit: FittedModel, feature: str) -> None:
    """For setting the probability of each level against the one observed."""
    fit.require(Capability.SINGLE_LEVELS, feature)
    _require_distribution(fit, feature)


def _require_distribution(fit: FittedModel, feature: str) -> None:
    if not fit.model.has_probabilities:
        raise OrdformulaError(
            f'{feature} needs the probability of each level, and model="mean" gives only their mean score. '
            "See gof().functions, or fit another model."
        )


def require_valid(shares: Floats, feature: str) -> None:
    if np.isnan(shares).any():
        raise OrdformulaError(
            f"{feature} needs valid probabilities, and this fit gives a negative one for some rows. "
            'Use method="ml", or a simpler model.'
        )


def input_index(fit: Estimate, feature: str) -> pd.Index:
    if fit.dataset.is_lazy:
        raise OrdformulaError(
            f"{feature} gives a value for each input row, so it needs them in memory. Fit on data.compute()."
        )
    return Frame(fit.dataset.data).index.copy()


def require_size(n_rows: float, n_columns: float, feature: str, remedy: str, most: int = _MOST_CELLS) -> None:
    if n_rows * n_columns > most:
        raise OrdformulaError(
            f"{feature} needs {n_rows:,.0f} by {n_columns:,.0f} numbers, and the limit is {most:,}. {remedy}"
        )


def require_count(n: Any, fewest: int) -> int:
    if isinstance(n, bool) or not (isinstance(n, Integral) and fewest <= int(n) <= _MOST_DRAWS):
        raise OrdformulaError(f"n= takes a whole number from {fewest} to {_MOST_DRAWS:,}, not {n!r}.")
    return int(n)


def generator(seed: Any) -> np.random.Generator:
    is_whole = isinstance(seed, Integral) and int(seed) >= 0
    if not (is_whole or seed is None or isinstance(seed, np.random.Generator)):
        raise OrdformulaError(f"seed= takes a whole number from 0 up, or a NumPy Generator, not {seed!r}.")
    return np.random.default_rng(seed)
