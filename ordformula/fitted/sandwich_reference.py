"""Tests with a covariance that was estimated from the variation between clusters or replicates."""

import math
from dataclasses import dataclass

from ordformula.fitted.reference import JointTest, Reference, chi_square
from ordformula.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class AdjustedWald(Reference):
    """t on the design's df, and Hotelling's distribution for joint tests (Korn and Graubard 1990)."""

    def joint(self, difference: Floats, loadings: Floats) -> JointTest:
        return hotelling(chi_square(difference, loadings), len(difference), self.df)


def hotelling(statistic: float, count: int, df: float) -> JointTest:
    """The F test of `count` restrictions whose covariance has a Wishart distribution on `df`."""
    if not (left := df - count + 1) > 0:
        return JointTest(math.nan, count, math.nan)
    return JointTest(statistic * left / df, count, left)
