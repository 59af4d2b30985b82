"""What adjusted means and plots need to know of the predictors, without the rows."""

from dataclasses import dataclass

import numpy as np

from ordformula.data import Observations
from ordformula.data.table import Column
from ordformula.numerics.arrays import Floats

FEW_VALUES = 20


@dataclass(frozen=True, eq=False)
class PredictorSummary:
    """One of the data's columns.

    Attributes:
        values: Its distinct values in order; None for a number with more than `FEW_VALUES`, unless a factor.
        levels: The values of a factor or a 0/1 column, the reference first; None for a covariate.
        typical: One value: the level with the most weight, or a covariate's weighted mean.
        has_steps: Whether some term makes a factor of it, or an indicator such as I(x > 1).
    """

    values: Column | None
    levels: Column | None
    typical: Column
    has_steps: bool


@dataclass(frozen=True, eq=False)
class DataSummary:
    """The columns that a prediction needs.

    Attributes:
        nested: Pairs of an inner and an outer fixed factor, as town and region are in `region/town`.
        combinations: Those that occur, of the factors in these pairs.
    """

    predictors: dict[str, PredictorSummary]
    nested: tuple[tuple[str, str], ...]
    combinations: dict[str, Column]


def frequencies(rows: Observations) -> Floats:
    return np.ones(len(rows.y)) if rows.frequency is None else rows.frequency


def weights_of(rows: Observations) -> Floats:
    """Frequencies times survey weights."""
    return frequencies(rows) if rows.sampling is None else frequencies(rows) * rows.sampling


def is_binary(values: Floats) -> bool:
    return bool(values.min() == 0 and values.max() == 1 and ((values == 0) | (values == 1)).all())
