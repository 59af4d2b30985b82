"""Models that are linear in the probabilities. They have no likelihood, and are fitted by WLS."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordformula.design.point import Point
from ordformula.design.rows import Rows
from ordformula.errors import OrdformulaError
from ordformula.families.base import Distribution
from ordformula.models.base import SLACK, Model
from ordformula.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class Probability(Model):
    reference: int

    name = "probability"
    title = "Linear probability model"
    equation = "P(Y = j) = {z}"
    why_improper = 'the linear model gives a probability outside 0 to 1. Try model="multinomial"'
    regression = True

    def cut_labels(self, levels: list[str]) -> list[str]:
        return levels[: self.reference] + levels[self.reference + 1 :]

    def reference_label(self, levels: Sequence[str]) -> str:
        return levels[self.reference]

    def improper(self, point: Point, rows: Rows) -> Bools:
        return self.probabilities(point.cuts(rows).z, point.distribution).min(axis=0) < -SLACK

    def link(self, shares: Floats, distribution: Distribution) -> Floats:
        return np.delete(shares, self.reference, axis=0)

    def probabilities(self, z: Floats, distribution: Distribution) -> Floats:
        """Nothing keeps these within 0 and 1, which the caller must deal with."""
        return np.insert(z, self.reference, 1 - z.sum(axis=0), axis=0)

    def probability_gradient(self, z: Floats, distribution: Distribution, weights: Floats) -> Floats:
        return np.delete(weights - weights[self.reference], self.reference, axis=0) + np.zeros(z.shape)


@dataclass(frozen=True)
class Mean(Model):
    scores: tuple[float, ...]

    name = "mean"
    title = "Mean score model"
    has_probabilities = False
    equation = "mean score = {z}"
    why_improper = 'the linear model gives a mean outside the scores\' range. Try model="cumulative"'
    regression = True

    @property
    def n_cuts(self) -> int:
        return 1

    def cut_labels(self, levels: list[str]) -> list[str]:
        return [""]

    def improper(self, point: Point, rows: Rows) -> Bools:
        mean, slack = point.cuts(rows).z[0], SLACK * np.ptp(self.scores)
        return (mean < min(self.scores) - slack) | (mean > max(self.scores) + slack)

    def link(self, shares: Floats, distribution: Distribution) -> Floats:
        return np.array([self.scores]) @ shares

    def probabilities(self, z: Floats, distribution: Distribution) -> Floats:
        raise OrdformulaError(
            'model="mean" describes only the mean score, not each level\'s probability. Ask for '
            'type="mean", or fit another model.'
        )

    def probability_gradient(self, z: Floats, distribution: Distribution, weights: Floats) -> Floats:
        return self.probabilities(z, distribution)
