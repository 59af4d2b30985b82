"""The adjacent-categories model: each level against the next."""

from dataclasses import dataclass

import numpy as np

from ordformula.design.chain import Terms
from ordformula.families.base import Distribution
from ordformula.models.base import ODDS, Hazards, Inequality, LikelihoodModel, below_and_above, hazards
from ordformula.models.mixture import Steps
from ordformula.models.multinomial import normalised
from ordformula.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Adjacent(LikelihoodModel):
    name = "adjacent"
    title = "Adjacent-category model"
    ratios = {"logistic": ODDS}  # noqa: RUF012
    equation = "P(Y = j | Y is j or j+1) = F({z})"
    keeps_concavity = False

    def odds(self, shares: Floats) -> tuple[Floats, Floats]:
        return shares[:-1], shares[1:]

    def probabilities(self, z: Floats, distribution: Distribution) -> Floats:
        tails = hazards(z, distribution)
        likeliest = _log_odds_against(np.zeros(z.shape[1], int), tails).argmax(axis=0)
        return normalised(_log_odds_against(likeliest, tails))[0]

    def probability_gradient(self, z: Floats, distribution: Distribution, weights: Floats) -> Floats:
        tails, shares = hazards(z, distribution), self.probabilities(z, distribution)
        below, above = below_and_above(shares)
        weighted_below, weighted_above = below_and_above(weights * shares)
        return (tails.lower + tails.upper) * (weighted_below * above - weighted_above * below)

    def level_terms(self, z: Floats, y: Ints, distribution: Distribution, information: bool) -> Terms:
        tails, cut = hazards(z, distribution), np.arange(len(z))
        shares, log_total = normalised(_log_odds_against(y, tails))
        below, above = below_and_above(shares)
        residual = np.where(cut[:, None] >= y, above, -below)
        rate = tails.lower + tails.upper  # of the log odds in the cut
        gradient = residual * rate
        if not information:
            return Terms(-log_total, gradient, None)
        below *= rate
        above *= rate
        matrix = np.empty((len(z), *z.shape))
        for at in range(len(z)):
            matrix[at:, at] = np.multiply(below[at], above[at:], out=matrix[at, at:])
        matrix[cut, cut] -= gradient * (tails.slope - tails.lower + tails.upper)
        return Terms(-log_total, gradient, matrix)

    def steps(self, z: Floats, distribution: Distribution) -> Steps:
        lower, upper = hazards(z, distribution).logs()
        return Steps(np.zeros(lower.shape), upper - lower, np.arange(len(z)))

    def level_inequalities(self, z: Floats, y: Ints, distribution: Distribution) -> list[Inequality]:
        cut = np.arange(len(z))[:, None]
        return [
            Inequality((cut >= y) * 1.0 - (cut >= level), share)
            for level, share in enumerate(self.probabilities(z, distribution))
        ]


def _log_odds_against(level: Ints, tails: Hazards) -> Floats:
    """log(p_j / p_level), summed outwards from that level so that a huge far term swamps no near one."""
    steps = tails.log_lower - tails.log_upper
    upwards = np.arange(len(steps))[:, None] >= level
    result = np.zeros((len(steps) + 1, steps.shape[1]))
    result[1:] -= np.cumsum(steps * upwards, axis=0)
    result[:-1] += np.cumsum((steps * ~upwards)[::-1], axis=0)[::-1]
    return result
