"""The adjacent-categories model: each level against the next."""

from dataclasses import dataclass

import numpy as np

from ordformula.design.chain import Terms
from ordformula.design.semiseparable import Factors, Semiseparable
from ordformula.families.base import Distribution
from ordformula.models.base import ODDS, Inequality, LikelihoodModel, below_and_above, hazards
from ordformula.models.mixture import Steps, normalised, sums_outwards
from ordformula.numerics.arrays import Floats, Ints

_FEW_CUTS = 8  # over many more, a shift of order one puts every row at an end level


@dataclass(frozen=True)
class Adjacent(LikelihoodModel):
    name = "adjacent"
    title = "Adjacent-category model"
    ratios = {"logistic": ODDS}  # noqa: RUF012
    equation = "P(Y = j | Y is j or j+1) = F({z})"
    keeps_concavity = False

    @property
    def effect_unit(self) -> float:
        """A shift adds up over the cuts. Without ranges, other maxima come from the tails, far out."""
        return 1.0 if self.ranges is None else min(1.0, _FEW_CUTS / self.n_cuts)

    def odds(self, shares: Floats) -> tuple[Floats, Floats]:
        return shares[:-1], shares[1:]

    def probabilities(self, z: Floats, distribution: Distribution) -> Floats:
        tails = hazards(z, distribution)
        steps = tails.log_upper - tails.log_lower
        likeliest = sums_outwards(steps, np.zeros(z.shape[1:], int)).argmax(axis=0)
        return normalised(sums_outwards(steps, likeliest))[0]

    def probability_gradient(self, z: Floats, distribution: Distribution, weights: Floats) -> Floats:
        tails, shares = hazards(z, distribution), self.probabilities(z, distribution)
        below, above = below_and_above(shares)
        weighted_below, weighted_above = below_and_above(weights * shares)
        weighted_below *= (rate := tails.lower + tails.upper) * above
        weighted_above *= rate * below
        return np.subtract(weighted_below, weighted_above, out=weighted_below)

    def level_terms(self, z: Floats, y: Ints, distribution: Distribution, information: bool) -> Terms:
        tails = hazards(z, distribution)
        shares, log_total = normalised(sums_outwards(tails.log_upper - tails.log_lower, y))
        below, above = below_and_above(shares)
        rate = tails.lower + tails.upper  # of the log odds in the cut
        below *= rate
        above *= rate
        gradient = np.where(np.arange(len(z))[:, None] >= y, above, -below)
        if not information:
            return Terms(-log_total, gradient, None)
        diagonal = below * above - gradient * (tails.slope - tails.lower + tails.upper)
        return Terms(-log_total, gradient, Semiseparable(diagonal, (Factors(below, above),)))

    def steps(self, z: Floats, distribution: Distribution) -> Steps:
        lower, upper = hazards(z, distribution).logs()
        return Steps(np.zeros(lower.shape), upper - lower)

    def level_inequalities(self, z: Floats, y: Ints, distribution: Distribution) -> list[Inequality]:
        cut = np.arange(len(z))[:, None]
        return [
            Inequality((cut >= y) * 1.0 - (cut >= level), share)
            for level, share in enumerate(self.probabilities(z, distribution))
        ]
