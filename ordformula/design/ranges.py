"""Responses known only as a range of levels, and the levels that such ranges tell apart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordformula.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Ranges:
    """The distinct ranges, each from the level `low` to the level `high`. A row's y is a position among them.

    They are sorted by `sides`, and then by their ends.
    """

    low: Ints
    high: Ints
    n_levels: int

    @classmethod
    def of(cls, low: Ints, high: Ints, n_levels: int) -> tuple["Ranges", Ints]:
        """The ranges of some rows, and each row's position among them."""
        every = cls(low.astype(np.intp), high.astype(np.intp), n_levels)
        keys = (every.sides.astype(np.intp) * n_levels + low) * n_levels + high
        _, first, y = np.unique(keys, return_index=True, return_inverse=True)
        return cls(every.low[first], every.high[first], n_levels), y

    @cached_property
    def sides(self) -> Ints:
        """Where a range has a cut: 0 only above it, 1 on both sides, 2 only below it, and 3 nowhere."""
        is_lowest, is_highest = self.low == 0, self.high == self.n_levels - 1
        return np.where(is_highest, 2 + is_lowest, 1 - is_lowest).astype(np.int8)

    @cached_property
    def is_wide(self) -> Bools:
        """Which ranges have more than one level."""
        return self.high > self.low

    @cached_property
    def has_two_sided(self) -> bool:
        """Whether some range ties together two cuts that are not neighbours."""
        return bool((self.is_wide & (self.sides == 1)).any())

    @cached_property
    def never_alone(self) -> Bools:
        """The levels that occur only within wider ranges. Nothing keeps their probability above zero."""
        return np.bincount(self.low[~self.is_wide], minlength=self.n_levels) == 0

    def totals(self, y: Ints, weights: Floats | None) -> Floats:
        """Each level's weight, with a row's spread evenly over its range.

        It is 0 for a level that the rows of positive weight do not tell apart from its neighbours.
        """
        weight, size = np.bincount(y, weights, len(self.low)).astype(float), self.n_levels
        each = np.where(self.is_wide, weight / (self.high - self.low + 1), 0)
        steps = np.bincount(self.low, each, size + 1) - np.bincount(self.high + 1, each, size + 1)
        starting, ending = (np.bincount(ends, weight, size) for ends in (self.low, self.high))
        spread = np.maximum(steps.cumsum()[:-1], np.bincount(self.low, each, size))  # against cancellation
        return (spread + np.bincount(self.low, weight * ~self.is_wide, size)) * (starting > 0) * (ending > 0)


def level_totals(ranges: Ranges | None, y: Ints, weights: Floats | None, n_levels: int) -> Floats:
    """The weight of each level, whether y holds levels or ranges."""
    return np.bincount(y, weights, n_levels).astype(float) if ranges is None else ranges.totals(y, weights)


def innermost_intervals(low: Ints, high: Ints) -> tuple[Ints, Ints]:
    """The first and last value of each stretch from a low end to a high end with no other end inside it.

    The likelihood is greatest with all the probability on these, and is the same however it lies within one
    (Turnbull 1976).
    """
    lows, highs = np.sort(low), np.sort(high)
    last = highs[highs.searchsorted(lows)]
    last = last[np.append(last[1:] != last[:-1], True)]
    return lows[lows.searchsorted(last, "right") - 1], last
