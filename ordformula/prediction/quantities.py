"""What is predicted: weighted sums of a row's level probabilities, each running from 0 to 1."""

from dataclasses import dataclass, replace

import numpy as np

from ordformula.design.point import Point
from ordformula.families.base import Distribution
from ordformula.models.base import Model
from ordformula.models.cumulative import Cumulative
from ordformula.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Quantity:
    """Several outputs for each row. Cuts come as (slot, output, row); an axis of length 1 is shared.

    Attributes:
        weights: Of each level in each output, as (level, output, row).
        slots: The cut in each slot. The cumulative model needs only the cuts around an output's levels,
            and `model` then has only the levels that those cuts separate.
        origin: An output is `origin + span * value`.
    """

    model: Model
    weights: Floats
    slots: Ints
    origin: float = 0.0
    span: float = 1.0

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[1]

    @property
    def cost(self) -> int:
        """The numbers that one row takes."""
        return len(self.slots) * self.n_outputs

    def only(self, output: int) -> "Quantity":
        slots = self.slots[:, [output]] if self.slots.shape[1] > 1 else self.slots
        return replace(self, weights=self.weights[:, [output]], slots=slots)

    def shares(self, z: Floats, distribution: Distribution) -> tuple[Floats, Floats]:
        """The values and one minus them, each with all its digits, as (output, row)."""
        if not self.model.has_probabilities:
            share = (z[0] - self.origin) / self.span
            return share, 1 - share
        flat = self.model.probabilities(z.reshape(len(z), -1), distribution)
        levels = np.maximum(flat, 0, out=flat).reshape(-1, *z.shape[1:])
        if levels.shape[1] == self.weights.shape[2] == 1:
            by_output = self.weights[:, :, 0].T
            return by_output @ levels[:, 0], (1 - by_output) @ levels[:, 0]
        value, rest = (np.einsum("lkn,lkn->kn", one, levels) for one in (self.weights, 1 - self.weights))
        return value, rest

    def derivatives(self, z: Floats, distribution: Distribution, values: Floats) -> Floats:
        """The derivative of each value in each of its cuts."""
        if not self.model.has_probabilities:
            return np.full(z.shape, 1 / self.span)
        if self.model.windowed:
            return self.model.probability_gradient(z, distribution, self.weights)
        # A constant leaves the derivative alone, and this one keeps its digits when the value is near 1.
        return self.model.probability_gradient(z, distribution, self.weights - (values > 0.5))


def _over_all_cuts(model: Model, weights: Floats, origin: float = 0.0, span: float = 1.0) -> Quantity:
    return Quantity(model, weights[:, :, None], np.arange(model.n_cuts)[:, None, None], origin, span)


def between(model: Model, first: Ints, stop: Ints) -> Quantity:
    """The probability of the levels from `first` up to but without `stop`, for each such pair."""
    if not model.has_probabilities:
        model.probabilities(np.empty(0), None)  # type: ignore[arg-type]  # the model's own refusal
    if not model.windowed:
        level = np.arange(model.n_levels)[:, None]
        return _over_all_cuts(model, ((first <= level) & (level < stop)).astype(float))
    slots = np.clip([first - 1, stop - 1], 0, model.n_cuts - 1)
    from_lowest, to_highest, some = first == 0, stop == model.n_levels, first < stop
    if from_lowest.all() or to_highest.all():
        parts, slots = [from_lowest, to_highest], slots[1:] if from_lowest.all() else slots[:1]
    else:
        parts = [from_lowest, some, to_highest]
    return Quantity(Cumulative(len(parts)), (np.array(parts) & some)[:, :, None] * 1.0, slots[:, :, None])


def up_to(model: Model, levels: Ints) -> Quantity:
    """P(Y <= level), where each row has its own level, which is not the highest."""
    if model.windowed:
        return Quantity(Cumulative(2), np.array([[[1.0]], [[0.0]]]), levels[None, None])
    weights = (np.arange(model.n_levels)[:, None, None] <= levels) * 1.0
    return Quantity(model, weights, np.arange(model.n_cuts)[:, None, None])


def mean_score(model: Model, scores: Floats) -> Quantity:
    """The mean of the scores, of which there is one for each level that occurs."""
    origin, span = float(scores.min()), float(np.ptp(scores)) or 1.0
    return _over_all_cuts(model, (scores[:, None] - origin) / span, origin, span)


def thresholds_of(point: Point) -> Floats:
    """The inner thresholds of all the cuts."""
    return point.by_cut[1:-1, 0]
