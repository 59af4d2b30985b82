"""Tests of zero and confidence limits that are not Wald's, and so cannot be made from the covariance."""

from typing import NamedTuple

import numpy as np

from ordformula.numerics.arrays import Floats, Ints

SAVED_LEVEL = 0.95


class SignedRoots(NamedTuple):
    """An entry for each of some quantities.

    Attributes:
        statistic: The signed root, which is referred to t on `df`.
        test: The test's name, or why there is none.
    """

    statistic: Floats
    df: Floats
    p_value: Floats
    conf_low: Floats
    conf_high: Floats
    test: np.ndarray

    @classmethod
    def empty(cls, size: int) -> "SignedRoots":
        statistic, p_value, low, high = np.full((4, size), np.nan)
        return cls(statistic, np.full(size, np.inf), p_value, low, high, np.full(size, "", object))

    def take(self, positions: Ints) -> "SignedRoots":
        return SignedRoots(*(column[positions] for column in self))
