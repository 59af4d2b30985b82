"""The continuation-ratio model: each level is a chance to stop."""

from dataclasses import dataclass

import numpy as np

from ordformula.design.chain import Terms
from ordformula.design.semiseparable import Semiseparable, running_sums
from ordformula.families.base import Distribution
from ordformula.models.base import HAZARD, ODDS, Inequality, LikelihoodModel, below_and_above, hazards
from ordformula.models.mixture import Steps
from ordformula.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Continuation(LikelihoodModel):
    name = "continuation"
    title = "Continuation-ratio model"
    ratios = {"logistic": ODDS, "cloglog": HAZARD}  # noqa: RUF012
    equation = "P(Y = j | Y >= j) = F({z})"

    def odds(self, shares: Floats) -> tuple[Floats, Floats]:
        return shares[:-1], below_and_above(shares)[1]

    def probabilities(self, z: Floats, distribution: Distribution) -> Floats:
        lower, upper, _, _ = distribution.tails(z)
        ones = np.ones((1, *z.shape[1:]))
        return np.concatenate([lower, ones]) * np.concatenate([ones, np.cumprod(upper, axis=0)])

    def probability_gradient(self, z: Floats, distribution: Distribution, weights: Floats) -> Floats:
        tails, weighted = hazards(z, distribution), weights * self.probabilities(z, distribution)
        return tails.lower * weighted[:-1] - tails.upper * running_sums(weighted[1:], backwards=True)

    def level_terms(self, z: Floats, y: Ints, distribution: Distribution, information: bool) -> Terms:
        reached = slice(int(y.max(initial=0)) + 1)  # the later stages play no part
        tails, cut = hazards(z[reached], distribution), np.arange(len(z))[reached, None]
        stopped, passed = cut == y, cut < y
        value = (stopped * tails.log_lower + passed * tails.log_upper).sum(axis=0)
        gradient = np.zeros(z.shape)
        slopes = np.subtract(stopped * tails.lower, passed * tails.upper, out=gradient[reached])
        if not information:
            return Terms(value, gradient, None)
        diagonal = np.zeros(z.shape)
        np.multiply(slopes, slopes - tails.slope, out=diagonal[reached])
        return Terms(value, gradient, Semiseparable(diagonal))

    def steps(self, z: Floats, distribution: Distribution) -> Steps:
        return Steps(*hazards(z, distribution).logs())

    @property
    def is_mixture(self) -> bool:
        """A range that is open above only says which stages were passed, which is a product."""
        return self.ranges is not None and bool((self.ranges.is_wide & (self.ranges.sides < 2)).any())

    def level_inequalities(self, z: Floats, y: Ints, distribution: Distribution) -> list[Inequality]:
        lower, upper, _, _ = distribution.tails(z)
        return [
            Inequality(
                np.outer(only, (y == cut) * 1.0 - (y > cut)), np.where(y == cut, upper[cut], lower[cut])
            )
            for cut, only in enumerate(np.eye(len(z)))
        ]
