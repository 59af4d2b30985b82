"""The scale on which an estimate is taken to be normal, for its test and interval."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordformula.numerics.arrays import Floats


@dataclass(frozen=True)
class Scale:
    """The quantity's own scale. Limits are cut at its range."""

    low: float = -math.inf
    high: float = math.inf

    def statistic(self, value: Floats, error: Floats, null: float) -> Floats:
        return (value - null) / error

    def limits(self, value: Floats, reach: Floats, headroom: Any = None) -> tuple[Floats, Floats]:
        """`reach` is the critical value times the error, and `headroom` the distance to `high`."""
        return np.clip(value - reach, self.low, self.high), np.clip(value + reach, self.low, self.high)


@dataclass(frozen=True)
class Logit(Scale):
    """The logit of the quantity's place in its range; but its own scale for an estimate at either end."""

    low: float = 0.0
    high: float = 1.0

    def statistic(self, value: Floats, error: Floats, null: float) -> Floats:
        below, above = value - self.low, self.high - value
        difference = np.log(below / above * (self.high - null) / (null - self.low))
        return difference * below * above / (self.high - self.low) / error

    def limits(self, value: Floats, reach: Floats, headroom: Any = None) -> tuple[Floats, Floats]:
        span = self.high - self.low
        below, above = value - self.low, self.high - value if headroom is None else headroom
        growth = np.exp(reach * span / (below * above))
        low, high = (self.low + span * below / (below + odds) for odds in (above * growth, above / growth))
        if (at_end := (below <= 0) | (above <= 0)).any():
            low, high = np.where(at_end, super().limits(value, reach), (low, high))
        return low, high
