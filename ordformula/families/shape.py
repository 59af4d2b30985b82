"""A family's shape parameter, and the scale on which it is estimated."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ordformula.errors import OrdformulaError


@dataclass(frozen=True)
class Shape:
    """A shape parameter of a latent family. The defaults suit a positive one.

    Attributes:
        name: What the parameter is called.
        start: Where the search for it begins.
        bounds: The range that is searched. The family must work slightly beyond it.
        domain: The ends of its mathematical range.
        limits: The name of the family reached at each end of the domain, once location and spread
            are standardised, or None. That family takes the remaining shapes, in order.
        special: The names of the families met at values inside the domain.
    """

    name: str
    start: float = 1.0
    bounds: tuple[float, float] = (1e-3, 1e5)
    domain: tuple[float, float] = (0.0, math.inf)
    limits: tuple[str | None, str | None] = (None, None)
    special: Mapping[float, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        try:
            (first, last), (low, high), (_, _) = self.domain, self.bounds, self.limits
            is_ordered = first < low < high < last and low <= self.start <= high
        except (TypeError, ValueError):
            is_ordered = False
        if not is_ordered:
            raise OrdformulaError(
                f"Shape {self.name!r} has start={self.start!r}, bounds={self.bounds!r}, "
                f"domain={self.domain!r} and limits={self.limits!r}. The last three must be pairs, with "
                "the start within the bounds and the bounds strictly inside the domain."
            )

    def to_working(self, value: float) -> float:
        """Map the domain onto the whole line: by a logarithm, a logit, or asinh if it has no end."""
        low, high = self.domain
        if math.isinf(low) and math.isinf(high):
            return math.asinh(value)
        with np.errstate(all="ignore"):
            above_low = 0.0 if math.isinf(low) else np.log(value - low)
            below_high = 0.0 if math.isinf(high) else np.log(high - value)
        return float(above_low - below_high)

    def from_working(self, working: float) -> float:
        """The inverse of `to_working`."""
        low, high = self.domain
        with np.errstate(all="ignore"):
            if math.isinf(low):
                return float(np.sinh(working) if math.isinf(high) else high - np.exp(-working))
            if math.isinf(high):
                return float(low + np.exp(working))
            return float(low / (1 + np.exp(working)) + high / (1 + np.exp(-working)))
