"""The calibration slope (Cox 1958): b in the same model with the cuts a_j + b z_j, for predicted cuts z."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ordformula.design.semiseparable import Semiseparable
from ordformula.families.base import Distribution
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import Bordered
from ordformula.optimize.newton import Derivatives, newton

_TOLERANCE = 1e-8  # of the Newton decrement, for each row
_MOST_ITERATIONS = 50


class Predicted(NamedTuple):
    """Rows in order of their responses' codes. `starts` has the first row of each code that occurs."""

    z: Floats
    y: Ints
    weight: Floats
    slots: Ints
    centred: Floats
    starts: Ints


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
    def of(cls, model: LikelihoodModel, distribution: Distribution, counts: Ints) -> "Recalibration":
        """`counts` has the number of rows at each level."""
        kept = (
            counts > 0 if model.windowed and np.count_nonzero(counts) > 1 else np.ones(model.n_levels, bool)
        )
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

    def in_order(self, z: Floats, y: Ints, weight: Floats) -> Predicted:
        order = y.argsort(kind="stable")
        z, y = z.take(order, axis=1), self.codes.take(y.take(order))
        slots, starts = self._slots(y), np.flatnonzero(np.diff(y, prepend=-1))
        return Predicted(z, y, weight[order], slots, z - self.centres.take(slots), starts)

    def slope(self, z: Floats, y: Ints, weight: Floats) -> float:
        """NaN where it has no finite estimate, as when all the predictions are the same."""
        if y.min() == y.max():
            return math.nan
        rows = self.in_order(z, y, weight)
        return self.slope_of_parts(lambda function: function(rows))

    def slope_of_parts(self, total: Callable[[Callable[[Predicted], Any]], Any]) -> float:
        """`total` adds up a function of each part of the rows."""
        n_rows, weight, cells, squares = total(_sizes)
        evaluate = partial(self._derivatives, spread := math.sqrt(squares / cells), n_rows / weight)
        start, bound = np.zeros(len(self.cuts) + 1), np.full(len(self.cuts) + 1, np.inf)
        found = newton(
            lambda x: total(partial(evaluate, x)), start, start == 0, (-bound, bound), _TOLERANCE * n_rows,
            _MOST_ITERATIONS,
        )  # fmt: skip
        return 1 + float(found.x[-1]) / spread if found and found.is_regular else math.nan

    def _derivatives(self, spread: float, unit: float, x: Floats, rows: Predicted) -> Derivatives:
        """With the predicted cuts divided by their `spread`, and the weights multiplied by `unit`."""
        n_cuts, column, weight = len(self.cuts), rows.centred / spread, rows.weight * unit
        model, around = replace(self.model, n_levels=n_cuts + 1), self._slots(rows.y[rows.starts])
        z = rows.z + x.take(rows.slots) + x[-1] * column
        value, gradient, information = model.compact_terms(z, rows.y, self.distribution, True)
        gradient *= weight
        information *= weight

        def by_cut(values: Floats, at: Ints = around) -> Floats:
            if not model.windowed:
                return values.sum(axis=-1)
            return np.bincount(at.ravel(), np.add.reduceat(values, rows.starts, axis=-1).ravel(), n_cuts)

        is_compact = isinstance(information, Semiseparable)
        across = information.times(column) if is_compact else np.einsum("abn,bn->an", information, column)
        edge, corner = by_cut(across)[:, None], np.vdot(across, column).reshape(1, 1)
        if not model.windowed:
            among = information.total() if is_compact else by_cut(information)
            matrix = Bordered.from_dense(among).extended(edge, corner)
        elif n_cuts == 1:  # too few for a band
            matrix = Bordered.from_dense(np.trace(information).sum().reshape(1, 1)).extended(edge, corner)
        else:
            diagonal, beside = by_cut(information.diagonal().T), by_cut(information[0, 1], around[0])
            matrix = Bordered(diagonal, beside, edge, corner)
        slopes = np.append(by_cut(gradient), np.vdot(gradient, column))
        return Derivatives(float(value @ weight), slopes, matrix)

    def _slots(self, y: Ints) -> Ints:
        """The kept cut in each slot."""
        if not self.model.windowed:
            return np.arange(len(self.cuts))[:, None]
        return np.array([np.maximum(y - 1, 0), np.minimum(y, len(self.cuts) - 1)])


def _sizes(rows: Predicted) -> Floats:
    return np.array([len(rows.y), rows.weight.sum(), rows.centred.size, np.square(rows.centred).sum()])


def _quantiles(distribution: Distribution, below: Floats, above: Floats) -> Floats:
    """The z at which the odds are below : above, kept finite."""
    below, above = np.maximum(below, 1e-300), np.maximum(above, 1e-300)
    total = below + above
    lower, upper = np.minimum(below / total, 1 - 1e-16).ravel(), (above / total).ravel()
    return distribution.family.invert(lower, upper, *distribution.shapes).reshape(below.shape)
