"""The multinomial logit: each level against a reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordformula.design.chain import Terms
from ordformula.design.semiseparable import Factors, Semiseparable
from ordformula.families.base import Distribution
from ordformula.models.base import Inequality, LikelihoodModel, Ratio
from ordformula.models.mixture import Steps, normalised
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

    @property
    def own_levels(self) -> Ints:
        return self.others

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
        return normalised(self._log_odds(z))[0]

    def probability_gradient(self, z: Floats, distribution: Distribution, weights: Floats) -> Floats:
        shares = self.probabilities(z, distribution)
        gradient = weights - np.einsum("l...,l...->...", weights, shares)
        gradient *= shares
        return self._of_others(gradient)

    def level_terms(self, z: Floats, y: Ints, distribution: Distribution, information: bool) -> Terms:
        logs = self._log_odds(z)
        observed = y.astype(np.intp) * len(y) + np.arange(len(y))
        own = logs.take(observed)
        shares, log_total = normalised(logs)
        residuals = np.negative(shares)
        residuals.reshape(-1)[observed] += 1
        terms = Terms(own - log_total, self._of_others(residuals), None)
        if not information:
            return terms
        shares = self._of_others(shares)
        return terms._replace(information=Semiseparable(shares * (1 - shares), (Factors(-shares, shares),)))

    def _log_odds(self, z: Floats) -> Floats:
        logs, split = np.empty((self.n_levels, *z.shape[1:])), self.reference
        logs[:split], logs[split], logs[split + 1 :] = z[:split], 0, z[split:]
        return logs

    def _of_others(self, values: Floats) -> Floats:
        """Without the reference's row, which is overwritten."""
        values[1 : self.reference + 1] = values[: self.reference]
        return values[1:]

    def steps(self, z: Floats, distribution: Distribution) -> Steps:
        at = np.array([z, np.ones(z.shape), np.zeros(z.shape)])
        return Steps(at, np.zeros(at.shape))

    def level_inequalities(self, z: Floats, y: Ints, distribution: Distribution) -> list[Inequality]:
        others = self.others[:, None]
        return [
            Inequality((others == y) * 1.0 - (others == level), share)
            for level, share in enumerate(self.probabilities(z, distribution))
        ]
