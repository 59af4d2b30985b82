"""A quantity on one block of rows: its values, and its derivatives in every parameter."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ordformula.data import Table
from ordformula.design.chain import row_gradients
from ordformula.design.differences import OUTER_STEP
from ordformula.design.point import Cuts, Point
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.matrices import side_by_side
from ordformula.prediction.mixing import Shifts, normal_rule
from ordformula.prediction.predictor import Predictor, cuts_in
from ordformula.prediction.quantities import Quantity

NEGLIGIBLE = 1e-6  # of a probability, at the solver's stand-in for an infinite estimate


class Local:
    """Arrays are (output, row). Values and derivatives are on the quantity's scale of 0 to 1."""

    def __init__(self, predictor: Predictor, quantity: Quantity, table: Table) -> None:
        self.predictor, self.quantity, self.table = predictor, quantity, table
        self.rows = predictor.design(table)
        self.cuts = cuts_in(predictor.point, self.rows, quantity.slots)
        self.shifts = None if predictor.mixing is None else predictor.mixing.shifts(table)
        self.rule = normal_rule(self._turns())
        self.value, self.rest = self._shares(predictor.point, self.cuts, self.shifts)

    @property
    def improper(self) -> Bools:
        return self.predictor.improper(self.rows)

    @property
    def undetermined(self) -> Bools:
        return self.predictor.undetermined(self.rows, self.quantity.slots)

    @property
    def saturated(self) -> Bools:
        """The outputs that are so far in a tail that no finite change of a cut moves them."""
        return np.abs(self._slopes[0]).sum(axis=0) < NEGLIGIBLE

    def jacobian(self) -> Any:
        """A row for each output of each row, by output first; sparse where the design is."""
        layout, cuts, slopes = self.predictor.point.layout, self.cuts, self._slopes[0]
        n_slots, n_outputs, n_rows = slopes.shape
        each = np.tile(np.arange(n_rows), n_outputs)
        location = cuts.location.take(each)
        nominal, scale = (block and block.take(each) for block in (cuts.nominal, cuts.scale))
        z, slots = (
            np.broadcast_to(a, slopes.shape).reshape(n_slots, -1) for a in (cuts.z, self.quantity.slots)
        )
        precision = None if cuts.precision is None else cuts.precision[each]
        repeated = replace(cuts, z=z, precision=precision, location=location, nominal=nominal, scale=scale)
        parts = [row_gradients(layout, repeated, slopes.reshape(n_slots, -1), slots)]
        if self.shifts is not None:
            parts = [parts[0][:, : layout.scale.start]]
            parts += [scale.matrix(self._by_scale().ravel())] if scale else []
        parts += [slope.reshape(-1, 1) for slope in self._by_the_rest()]
        slopes, mixing = parts[0] if len(parts) == 1 else side_by_side(parts), self.predictor.mixing
        if mixing is None or mixing.mode_slopes is None:
            return slopes
        return slopes + self._by_mode().reshape(-1, 1) * mixing.mode_slopes(self.table)[each]

    def gradient(self, weights: Floats) -> Floats:
        """The weighted sum of the Jacobian over the rows, which is far cheaper than the Jacobian."""
        layout, cuts = self.predictor.point.layout, self.cuts
        slopes = self._slopes[0] * (weights if cuts.precision is None else weights * cuts.precision)
        n_slots, n_outputs, _ = slopes.shape
        sums = slopes.sum(axis=2, keepdims=True)
        if cuts.nominal is not None:
            nominal = cuts.nominal.sums(slopes.reshape(n_slots * n_outputs, -1))
            sums = np.concatenate([sums, -nominal.reshape(n_slots, n_outputs, -1)], axis=2)
        by_cut = np.zeros((n_outputs, sums.shape[2], layout.n_cuts))
        places: Any = (np.arange(n_outputs), slice(None), self.quantity.slots[:, :, 0])
        np.add.at(by_cut, places, sums)
        by_cut = by_cut if layout.structure is None else by_cut @ layout.structure
        parts = [by_cut.reshape(n_outputs, -1), -cuts.location.sums(slopes.sum(axis=0))]
        parts += [cuts.scale.sums(self._by_scale() * weights)] if cuts.scale else []
        return np.hstack(parts + [slope @ weights[:, None] for slope in self._by_the_rest()])

    def group_variance(self) -> Any:
        """What a known group's effect, being predicted, adds to the variance."""
        return 0.0 if self.shifts is None else self._by_mode() ** 2 * self.shifts.doubt

    def _shares_near(self, point: Point) -> Any:
        mixing, shifts = self.predictor.mixing, self.shifts
        if mixing is not None and shifts is not None:
            shifts = mixing.moved(shifts, point, self.table)
        return self._shares(point, cuts_in(point, self.rows, self.quantity.slots), shifts)

    def _turns(self) -> float:
        """The widest random effect, over the distance in which a probability turns from 0 to 1."""
        if self.shifts is None:
            return 0.0
        model = self.predictor.model
        steepness = 1 if model.windowed else math.sqrt(model.n_cuts)
        widest = np.max(self.shifts.sd * _precision(self.cuts), initial=0)
        return float(widest * steepness / self.predictor.point.distribution.spread)

    def _nodes(self, cuts: Cuts, shifts: Shifts) -> Iterator[tuple[float, float, Floats]]:
        for node, weight in zip(*self.rule, strict=True):
            yield node, weight, cuts.z - (shifts.mode + node * shifts.sd) * _precision(cuts)

    def _shares(self, point: Point, cuts: Cuts, shifts: Shifts | None) -> Any:
        if shifts is None:
            return self.quantity.shares(cuts.z, point.distribution)
        nodes = self._nodes(cuts, shifts)
        return sum(weight * np.array(self.quantity.shares(z, point.distribution)) for _, weight, z in nodes)

    @cached_property
    def _slopes(self) -> tuple[Floats, Any]:
        """In the cuts, and in the sd of the random effect."""
        distribution = self.predictor.point.distribution
        if self.shifts is None:
            return self.quantity.slopes(self.cuts.z, distribution, self.value), None
        by_cut: Any = 0.0
        by_sd: Any = 0.0
        for node, weight, z in self._nodes(self.cuts, self.shifts):
            slopes = weight * self.quantity.slopes(z, distribution, self.value)
            by_cut, by_sd = by_cut + slopes, by_sd - node * slopes.sum(axis=0)
        return by_cut, by_sd * _precision(self.cuts)

    def _by_mode(self) -> Floats:
        return -self._slopes[0].sum(axis=0) * _precision(self.cuts)

    def _by_scale(self) -> Floats:
        """In the log of the latent spread, which divides the random effect too."""
        slope = -(self._slopes[0] * self.cuts.z).sum(axis=0)
        if self.shifts is None:
            return slope
        return slope - self.shifts.mode * self._by_mode() - self.shifts.sd * self._slopes[1]

    def _by_the_rest(self) -> list[Floats]:
        """In each parameter of the random effects, then in each power and shape."""
        predictor, zeros = self.predictor, np.zeros(self.value.shape)
        if predictor.mixing is None:
            slopes = [zeros] * len(predictor.point.layout.random_names)
        else:
            slopes = [self._slopes[1] * one for one in predictor.mixing.sd_slopes(self.table)]
        for pair in predictor.neighbours:
            if pair is None:
                slopes.append(zeros)
                continue
            above, below = map(self._shares_near, pair)
            change = np.where(self.value > 0.5, below[1] - above[1], above[0] - below[0])
            slopes.append(change / (2 * OUTER_STEP))
        return slopes


def _precision(cuts: Cuts) -> Any:
    return 1.0 if cuts.precision is None else cuts.precision
