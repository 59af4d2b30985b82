"""A test of fit that an estimator brings with it."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from ordformula.fitted.model import FittedModel


class LackOfFit(NamedTuple):
    """The residual chi-square.

    Attributes:
        components: Each population's share; None if populations have subjects in common.
        functions: Tabulates the observed response functions beside a fit's.
    """

    statistic: float
    df: int
    components: pd.Series | None
    functions: Callable[[FittedModel], pd.DataFrame]
