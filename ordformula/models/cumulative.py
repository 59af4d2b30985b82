"""The latent scale model: the response is a continuous one cut at thresholds."""

from dataclasses import dataclass

import numpy as np

from ordformula.design.chain import Terms
from ordformula.design.point import Point
from ordformula.design.rows import Rows
from ordformula.families.base import Distribution
from ordformula.models.base import (
    HAZARD,
    ODDS,
    SLACK,
    TINY,
    Inequality,
    LikelihoodModel,
    Ratio,
    below_and_above,
)
from ordformula.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Cumulative(LikelihoodModel):
    name = "cumulative"
    title = "Cumulative model"
    ratios = {"logistic": ODDS, "cloglog": HAZARD, "loglog": Ratio("reverse hazard ratio")}  # noqa: RUF012
    has_latent_response = True
    equation = "P(Y <= j) = F({z})"
    why_improper = 'the thresholds cross. Stay within the data\'s range, or use model="continuation"'
    windowed = True

    def improper(self, point: Point, rows: Rows) -> Bools:
        if rows.nominal is not None:
            return np.diff(point.cuts(rows).z, axis=0).min(axis=0, initial=0) < -SLACK
        may_cross = not point.layout.tridiagonal  # WLS does not order its thresholds
        return np.full(len(rows), may_cross and (np.diff(point.by_cut[1:-1, 0]) < -SLACK).any())

    def odds(self, shares: Floats) -> tuple[Floats, Floats]:
        return below_and_above(shares)

    def probabilities(self, z: Floats, distribution: Distribution) -> Floats:
        """Crossed cuts give a negative probability, which the caller must deal with."""
        lower, upper, _, _ = distribution.tails(z)
        return np.concatenate([lower[:1], _between(lower[:-1], upper[:-1], lower[1:], upper[1:]), upper[-1:]])

    def probability_gradient(self, z: Floats, distribution: Distribution, weights: Floats) -> Floats:
        return distribution.tails(z).density * (weights[:-1] - weights[1:])

    def compact_terms(self, z: Floats, y: Ints, distribution: Distribution, information: bool) -> Terms:
        """The sum over a range telescopes, so the range is the lowest, middle or highest of three levels."""
        if self.ranges is None:
            return self.level_terms(z, y, distribution, information)
        sides = self.ranges.sides[y]
        count = int(sides.searchsorted(3))  # the other rows allow every level
        if count == len(y):
            return _THREE_LEVELS.level_terms(z, sides, distribution, information)
        result = Terms(np.zeros(len(y)), np.zeros(z.shape), np.zeros((2, *z.shape)) if information else None)
        if count:
            for whole, part in zip(
                result, self.terms(z[:, :count], y[:count], distribution, information), strict=True
            ):
                if whole is not None:
                    whole[..., :count] = part
        return result

    def inequalities(self, z: Floats, y: Ints, distribution: Distribution) -> list[Inequality]:
        if self.ranges is None:
            return self.level_inequalities(z, y, distribution)
        sides = self.ranges.sides[y]
        found = _THREE_LEVELS.level_inequalities(z, sides, distribution)
        return [Inequality(direction * (sides < 3), probability) for direction, probability in found]

    def level_terms(self, z: Floats, y: Ints, distribution: Distribution, information: bool) -> Terms:
        n = len(y)
        first, last = int(y.searchsorted(1)), int(y.searchsorted(self.n_levels - 1))
        # With y sorted, the cuts that exist are one stretch of the flattened array: one call serves both.
        exists, split = slice(first, n + last), n - first
        lower, upper, density, slope = distribution.tails(z.reshape(-1)[exists])
        below, above = slice(0, last - first), slice(n, None)
        middle = _between(lower[below], upper[below], lower[above], upper[above])
        probability = np.concatenate([lower[split:n], middle, upper[last - first : split]])

        gradient = np.zeros((2, n))
        np.divide(density[:split], probability[first:], out=gradient[0, first:])
        np.divide(density[split:], probability[:last], out=gradient[1, :last])
        value = np.log(probability)
        if not np.abs(probability).min() > TINY:  # crossed cuts have already given NaN
            rows = np.flatnonzero(~(probability > TINY))
            value[rows], gradient[:, rows] = self._far_out(z[:, rows], y[rows], distribution)
        np.negative(gradient[0], out=gradient[0])
        if not information:
            return Terms(value, gradient, None)

        matrix = np.empty((2, 2, n))
        matrix[0, 0, :first] = matrix[1, 1, last:] = 0
        for slot, rows_with, slopes in ((0, slice(first, n), slope[:split]), (1, slice(last), slope[split:])):
            own = np.subtract(gradient[slot, rows_with], slopes, out=matrix[slot, slot, rows_with])
            own *= gradient[slot, rows_with]
        matrix[1, 0] = np.multiply(gradient[0], gradient[1], out=matrix[0, 1])
        return Terms(value, gradient, matrix)

    def _far_out(self, z: Floats, y: Ints, distribution: Distribution) -> tuple[Floats, Floats]:
        """The log probability and density / probability, for rows whose probability underflows."""
        lower, upper, density, _ = distribution.log_tails(z)
        missing = np.array([y == 0, y == self.n_levels - 1])
        lower = np.where(missing, [[-np.inf], [0.0]], lower)
        upper = np.where(missing, [[0.0], [-np.inf]], upper)
        inside, outside = lower[1] + upper[0], lower[0] + upper[1]
        value = inside + np.log(-np.expm1(outside - inside))
        return value, np.where(missing, 0, np.exp(density - value))

    def level_inequalities(self, z: Floats, y: Ints, distribution: Distribution) -> list[Inequality]:
        lower, upper, _, _ = distribution.tails(z)
        return [
            Inequality(np.outer([-1.0, 0.0], y > 0), lower[0]),
            Inequality(np.outer([0.0, 1.0], y < self.n_levels - 1), upper[1]),
        ]


_THREE_LEVELS = Cumulative(3)


def _between(lower_a: Floats, upper_a: Floats, lower_b: Floats, upper_b: Floats) -> Floats:
    """F(b) - F(a), in a form that cancels in neither tail."""
    probability = lower_b * upper_a
    probability -= lower_a * upper_b
    return probability
