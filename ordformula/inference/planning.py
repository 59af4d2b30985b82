"""Power and sample size for two arms under proportional odds (Whitehead 1993)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from ordformula.document import Report, Section
from ordformula.errors import OrdformulaError
from ordformula.numerics.arrays import Floats, as_float


@dataclass(frozen=True, repr=False)
class PowerAnalysis(Report):
    """A planned comparison of two arms, made by `power_analysis`.

    Attributes:
        power: The chance that the two-sided test rejects.
        n: The size of both arms together. It is not rounded.
        efficiency: The information, as a share of that in a response without ties.
    """

    power: float
    n: float
    odds_ratio: float
    alpha: float
    fraction: float
    efficiency: float

    def sections(self) -> Sequence[Section]:
        arms = (math.ceil(round(self.n * share, 6)) for share in (self.fraction, 1 - self.fraction))
        facts = {
            "Odds ratio": f"{self.odds_ratio:.4g}",
            "Two-sided level": f"{self.alpha:g}",
            "Power": f"{self.power:.3f}",
            "Size in all": f"{self.n:,.1f}".removesuffix(".0"),
            "Arms, rounded up": " and ".join(f"{size:,}" for size in arms),
            "Efficiency": f"{self.efficiency:.3f} of a response without ties",
        }
        return [Section("Two arms under proportional odds, by Whitehead's formula", facts)]


def power_analysis(
    probabilities: Any,
    odds_ratio: float,
    n: float | None = None,
    power: float | None = None,
    alpha: float = 0.05,
    fraction: float = 0.5,
) -> PowerAnalysis:
    """The power of a two-arm study of a given size, or the size for a given power, by Whitehead's formula.

    Args:
        probabilities: The share expected at each level of the response, averaged over both arms.
        odds_ratio: The common odds ratio to detect.
        n: The size of both arms together. Give this or `power`.
        power: The power to reach, such as 0.9.
        alpha: The level of the two-sided test.
        fraction: The share of the sample in one of the arms.

    Returns:
        A report with `.power` and `.n`.
    """
    efficiency = float(1 - np.sum(_shares(probabilities) ** 3))
    odds_ratio = _between("odds_ratio", odds_ratio, 0, math.inf, "a finite number above 0, such as 2")
    alpha = _between("alpha", alpha, 0, 1, "a level between 0 and 1, such as 0.05")
    fraction = _between("fraction", fraction, 0, 1, "one arm's share, between 0 and 1, such as 0.5")
    if (n is None) == (power is None):
        raise OrdformulaError("Give either n=, to get the power, or power=, to get the size.")
    # The test statistic's mean is this times the root of n.
    drift = abs(math.log(odds_ratio)) * math.sqrt(fraction * (1 - fraction) * efficiency / 3)
    critical = -float(special.ndtri(alpha / 2))
    if n is not None:
        n = _between("n", n, math.nextafter(2, 0), math.inf, "the size of both arms together, 2 or more")
        mean = drift * math.sqrt(n) * (n / (n + 1))
        power = float(special.ndtr(mean - critical) + special.ndtr(-mean - critical))
    else:
        wanted = f"a number such as 0.9: any size has a power of alpha = {alpha:g}, and no size reaches 1"
        power = _between("power", power, alpha, 1, wanted)
        if not drift:
            raise OrdformulaError(
                f"No size reaches a power of {power:g} at an odds ratio of 1, where the arms do not differ. "
                "Give the smallest odds ratio that matters."
            )
        n = ((critical + float(special.ndtri(power))) / drift) ** 2
    return PowerAnalysis(power, n, odds_ratio, alpha, fraction, efficiency)


def _between(name: str, value: Any, low: float, high: float, wanted: str) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and low < as_float(value) < high):
        raise OrdformulaError(f"{name}= takes {wanted}. It cannot be {value!r}.")
    return float(value)


def _shares(probabilities: Any) -> Floats:
    try:
        shares = np.array(probabilities, float)
    except (TypeError, ValueError):
        shares = np.array(np.nan)
    if shares.ndim != 1 or not (shares >= 0).all():
        raise OrdformulaError(
            "probabilities takes one list, with a share from 0 to 1 for each level, averaged over both "
            "arms: [0.2, 0.5, 0.3], say."
        )
    if abs(shares.sum() - 1) > 1e-6:
        raise OrdformulaError(
            f"The probabilities add to {shares.sum():.7g}, not to 1. Give each level's own share; divide "
            "counts, percentages or rounded shares by their sum."
        )
    if np.count_nonzero(shares) < 2 or shares.max() >= 1:
        raise OrdformulaError(
            "All the probability is at one level, so no size can show a difference. Give two or more levels "
            "a share."
        )
    return shares / shares.sum()
