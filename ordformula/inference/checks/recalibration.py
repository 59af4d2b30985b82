"""The calibration slope (Cox 1958): b in the same model with the cuts a_j + b z_j, for predicted cuts z."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ordformula.families.base import Distribution
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import Bordered
from ordformula.optimize.newton import Derivatives, newton

_TOLERANCE = 1e-8  # of the Newton decrement, for each row
_MOST_ITERATIONS = 50


@dataclass(frozen=True, eq=False)
class Recalibration:
    """For some responses. The cumulative model keeps only the cuts between the levels that they have.

    Attributes:
        cuts: Those that are kept.
        codes: Each level's position among those that they separate.
        centres: The kept cuts of the responses' margins.
    """

    model: LikelihoodModel
    distribution: Distribution
    cuts: Ints
    codes: Ints
    centres: Floats

    @classmethod
    def of(cls, model: LikelihoodModel, distribution: Distribution, y: Ints) -> "Recalibration":
        counts = np.bincount(y, minlength=model.n_levels)
        kept = counts > 0 if model.windowed and y.min() < y.max() else np.ones(model.n_levels, bool)
        cuts, margins = np.flatnonzero(kept)[:-1], counts[:, None] + 0.5
        centres = _quantiles(distribution, *model.odds(margins))[cuts, 0]
        return cls(model, distribution, cuts, kept.cumsum() - 1, centres)

    def predicted_cuts(self, shares: Floats, y: Ints) -> Floats:
        """The cuts that give these probabilities, as (slot, row)."""
        below, above = self.model.odds(shares)
        if self.model.windowed:
            flat = self.cuts[self._slots(self.codes[y])] * len(y) + np.arange(len(y))
            below, above = below.take(flat), above.take(flat)
        return _quantiles(self.distribution, below, above)

    def slope(self, z: Floats, y: Ints, weight: Floats) -> float:
        """NaN where it has no finite estimate, as when all the predictions are the same."""
        if y.min() == y.max():
            return math.nan
        order, n_cuts = y.argsort(kind="stable"), len(self.cuts)
        z, y, weight = z.take(order, axis=1), self.codes.take(y.take(order)), weight[order] / weight.mean()
        model, slots = replace(self.model, n_levels=n_cuts + 1), self._slots(y)
        column = z - self.centres.take(slots)
        column /= (spread := math.sqrt(np.square(column).mean()))

        starts = y.searchsorted(np.arange(n_cuts + 1))
        around = self._slots(np.arange(n_cuts + 1))

        def by_cut(values: Floats, at: Ints = around) -> Floats:
            if not model.windowed:
                return values.sum(axis=-1)
            return np.bincount(at.ravel(), np.add.reduceat(values, starts, axis=-1).ravel(), n_cuts)

        def evaluate(x: Floats) -> Derivatives:
            value, gradient, information = model.terms(
                z + x.take(slots) + x[-1] * column, y, self.distribution, True
            )
            assert information is not None
            gradient *= weight
            information *= weight
            across = np.einsum("abn,bn->an", information, column)
            edge, corner = by_cut(across)[:, None], np.vdot(across, column).reshape(1, 1)
            if not model.windowed:
                matrix = Bordered.from_dense(by_cut(information)).extended(edge, corner)
            elif n_cuts == 1:  # too few for a band
                matrix = Bordered.from_dense(np.trace(information).sum().reshape(1, 1)).extended(edge, corner)
            else:
                diagonal, beside = by_cut(information.diagonal().T), by_cut(information[0, 1], around[0])
                matrix = Bordered(diagonal, beside, edge, corner)
            return Derivatives(value @ weight, np.append(by_cut(gradient), np.vdot(gradient, column)), matrix)

        start, bound = np.zeros(n_cuts + 1), np.full(n_cuts + 1, np.inf)
        found = newton(evaluate, start, start == 0, (-bound, bound), _TOLERANCE * len(y), _MOST_ITERATIONS)
        return 1 + float(found.x[-1]) / spread if found and found.is_regular else math.nan

    def _slots(self, y: Ints) -> Ints:
        """The kept cut in each slot."""
        if not self.model.windowed:
            return np.arange(len(self.cuts))[:, None]
        return np.array([np.maximum(y - 1, 0), np.minimum(y, len(self.cuts) - 1)])


def _quantiles(distribution: Distribution, below: Floats, above: Floats) -> Floats:
    """The z at which the odds are below : above, kept finite."""
    below, above = np.maximum(below, 1e-300), np.maximum(above, 1e-300)
    total = below + above
    lower, upper = np.minimum(below / total, 1 - 1e-16).ravel(), (above / total).ravel()
    return distribution.family.invert(lower, upper, *distribution.shapes).reshape(below.shape)
