"""The multinomial logit: each level against a reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordformula.design.chain import Terms
from ordformula.families.base import Distribution
from ordformula.models.base import Inequality, LikelihoodModel, Ratio
from ordformula.models.mixture import Steps
from ordformula.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Multinomial(LikelihoodModel):
    reference: int

    name = "multinomial"
    title = "Multinomial logit model"
    ratios = {"logistic": Ratio("relative risk ratio")}  # noqa: RUF012
    equation = "log(P(Y = j) / P(Y = {reference})) = {z}"
    is_ordered = False
    regression = True

    @property
    def others(self) -> Ints:
        return np.delete(np.arange(self.n_levels), self.reference)

    def cut_labels(self, levels: list[str]) -> list[str]:
        return [levels[level] for level in self.others]

    def reference_label(self, levels: Sequence[str]) -> str:
        return levels[self.reference]

    def ranking(self, shares: Floats) -> Floats:
        """The levels have no order, so rows are sorted by the chance of not being at the reference."""
        return -shares[self.reference]

    def odds(self, shares: Floats) -> tuple[Floats, Floats]:
        return shares[self.others], shares[[self.reference] * self.n_cuts]

    def probabilities(self, z: Floats, distribution: Distribution) -> Floats:
        return normalised(np.insert(z, self.reference, 0, axis=0))[0]

    def probability_gradient(self, z: Floats, distribution: Distribution, weights: Floats) -> Floats:
        shares = self.probabilities(z, distribution)
        return (shares * (weights - (weights * shares).sum(axis=0)))[self.others]

    def level_terms(self, z: Floats, y: Ints, distribution: Distribution, information: bool) -> Terms:
        shares, log_total = normalised(np.insert(z, self.reference, 0, axis=0))
        shares = shares[self.others]
        value, gradient = -log_total, -shares
        starts = y.searchsorted(np.arange(self.n_levels + 1).astype(np.promote_types(y.dtype, np.int16)))
        for cut, level in enumerate(self.others):
            rows = slice(starts[level], starts[level + 1])
            value[rows] += z[cut, rows]
            gradient[cut, rows] += 1
        if not information:
            return Terms(value, gradient, None)
        matrix = shares[:, None] * -shares
        np.einsum("ccn->cn", matrix)[:] += shares
        return Terms(value, gradient, matrix)

    def steps(self, z: Floats, distribution: Distribution) -> Steps:
        at = np.array([z, np.ones(z.shape), np.zeros(z.shape)])
        return Steps(at, np.zeros(at.shape), self.others)

    def level_inequalities(self, z: Floats, y: Ints, distribution: Distribution) -> list[Inequality]:
        others = self.others[:, None]
        return [
            Inequality((others == y) * 1.0 - (others == level), share)
            for level, share in enumerate(self.probabilities(z, distribution))
        ]


def normalised(logs: Floats) -> tuple[Floats, Floats]:
    """Probabilities from their logs up to a constant (overwritten), and that constant, from one exp."""
    largest = logs.max(axis=0)
    logs -= largest
    shares = np.exp(logs, out=logs)
    total = shares.sum(axis=0)
    shares /= total
    return shares, largest + np.log(total)
