"""A quantity on one block of rows: its values, and its derivatives in every parameter."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ordformula.data import Table
from ordformula.design.chain import row_gradients
from ordformula.design.point import Cuts, Point
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.matrices import side_by_side
from ordformula.prediction.marginalization import Shifts, normal_rule
from ordformula.prediction.predictor import Predictor, cuts_in
from ordformula.prediction.quantities import Quantity

NEGLIGIBLE = 1e-6  # of a probability, at the solver's stand-in for an infinite estimate


class Linearization:
    """Arrays are (output, row). Values and derivatives are on the quantity's scale of 0 to 1."""

    def __init__(self, predictor: Predictor, quantity: Quantity, table: Table) -> None:
        self.predictor, self.quantity, self.table = predictor, quantity, table
        self.rows = predictor.design(table)
        self.cuts = cuts_in(predictor.point, self.rows, quantity.slots)
        self.shifts = None if predictor.random is None else predictor.random.shifts(table)
        self.rule = normal_rule(self._relative_sd())
        self.value, self.rest = self._shares(predictor.point, self.cuts, self.shifts)

    @property
    def undetermined(self) -> Bools:
        return self.predictor.undetermined(self.rows, self.quantity.slots)

    @property
    def saturated(self) -> Bools:
        """The outputs that are so far in a tail that no finite change of a cut moves them."""
        return np.abs(self._derivatives[0]).sum(axis=0) < NEGLIGIBLE

    def jacobian(self) -> Any:
        """A row for each output of each row, by output first; sparse where the design is."""
        layout, cuts, derivatives = self.predictor.point.layout, self.cuts, self._derivatives[0]
        n_slots, n_outputs, n_rows = derivatives.shape
        each = np.tile(np.arange(n_rows), n_outputs)
        location = cuts.location.take(each)
        nominal, scale = (block and block.take(each) for block in (cuts.nominal, cuts.scale))
        z, slots = (
            np.broadcast_to(a, derivatives.shape).reshape(n_slots, -1) for a in (cuts.z, self.quantity.slots)
        )
        precision = None if cuts.precision is None else cuts.precision[each]
        repeated = replace(cuts, z=z, precision=precision, location=location, nominal=nominal, scale=scale)
        parts = [row_gradients(layout, repeated, derivatives.reshape(n_slots, -1), slots)]
        if self.shifts is not None:
            parts = [parts[0][:, : layout.scale.start]]
            parts += [scale.matrix(self._by_scale().ravel())] if scale else []
        parts += [derivative.reshape(-1, 1) for derivative in self._by_remaining_parameters()]
        jacobian = parts[0] if len(parts) == 1 else side_by_side(parts)
        if (known := self.predictor.known_groups) is None:
            return jacobian
        of_modes = known.shift_jacobian(self.predictor.point, self.table)
        return jacobian + self._by_mode().reshape(-1, 1) * of_modes[each]

    def gradient(self, weights: Floats) -> Floats:
        """The weighted sum of the Jacobian over the rows, which is far cheaper than the Jacobian."""
        layout, cuts = self.predictor.point.layout, self.cuts
        derivatives = self._derivatives[0] * (weights if cuts.precision is None else weights * cuts.precision)
        n_slots, n_outputs, _ = derivatives.shape
        sums = derivatives.sum(axis=2, keepdims=True)
        if cuts.nominal is not None:
            nominal = cuts.nominal.sums(derivatives.reshape(n_slots * n_outputs, -1))
            sums = np.concatenate([sums, -nominal.reshape(n_slots, n_outputs, -1)], axis=2)
        by_cut = np.zeros((n_outputs, sums.shape[2], layout.n_cuts))
        places: Any = (np.arange(n_outputs), slice(None), self.quantity.slots[:, :, 0])
        np.add.at(by_cut, places, sums)
        by_cut = by_cut if layout.structure is None else by_cut @ layout.structure
        parts = [by_cut.reshape(n_outputs, -1), -cuts.location.sums(derivatives.sum(axis=0))]
        parts += [cuts.scale.sums(self._by_scale() * weights)] if cuts.scale else []
        return np.hstack(
            parts + [derivative @ weights[:, None] for derivative in self._by_remaining_parameters()]
        )

    def group_variance(self) -> Any:
        """What a known group's effect, being predicted, adds to the variance."""
        return 0.0 if self.shifts is None else self._by_mode() ** 2 * self.shifts.variance

    def second_difference(self, above: Point, below: Point, output: int) -> Floats:
        """Of one output, between two points on either side of the fit's."""
        one = copy.copy(self)
        one.quantity, one.value = self.quantity.only(output), self.value[[output]]
        middle = np.where(one.value > 0.5, -self.rest[output], one.value)
        return (one._near(above) + one._near(below) - 2 * middle)[0]

    def _near(self, point: Point) -> Floats:
        """The values at a nearby point, up to a constant. The modes stay: `jacobian` adds their change."""
        random, shifts = self.predictor.random, self.shifts
        if random is not None and shifts is not None:
            shifts = shifts._replace(sd=random.sd(point, self.table))
        value, rest = self._shares(point, cuts_in(point, self.rows, self.quantity.slots), shifts)
        return np.where(self.value > 0.5, -rest, value)  # the smaller one has more digits

    def _relative_sd(self) -> float:
        """The widest random effect, over the distance in which a probability rises from 0 to 1."""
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
    def _derivatives(self) -> tuple[Floats, Any]:
        """In the cuts, and in the sd of the random effect."""
        distribution = self.predictor.point.distribution
        if self.shifts is None:
            return self.quantity.derivatives(self.cuts.z, distribution, self.value), None
        by_cut: Any = 0.0
        by_sd: Any = 0.0
        for node, weight, z in self._nodes(self.cuts, self.shifts):
            derivatives = weight * self.quantity.derivatives(z, distribution, self.value)
            by_cut, by_sd = by_cut + derivatives, by_sd - node * derivatives.sum(axis=0)
        return by_cut, by_sd * _precision(self.cuts)

    def _by_mode(self) -> Floats:
        return -self._derivatives[0].sum(axis=0) * _precision(self.cuts)

    def _by_scale(self) -> Floats:
        """In the log of the latent spread, which divides the random effect too."""
        derivative = -(self._derivatives[0] * self.cuts.z).sum(axis=0)
        if self.shifts is None:
            return derivative
        return derivative - self.shifts.mode * self._by_mode() - self.shifts.sd * self._derivatives[1]

    def _by_remaining_parameters(self) -> list[Floats]:
        """In each parameter of the random effects, then in each power and shape."""
        predictor, zeros = self.predictor, np.zeros(self.value.shape)
        layout, found = predictor.point.layout, predictor.differences.derivatives(self._near)
        if predictor.random is not None:
            of_sd = enumerate(predictor.random.sd_derivatives(self.table), layout.random.start)
            found |= {position: self._derivatives[1] * one for position, one in of_sd}
        return [found.get(position, zeros) for position in range(layout.random.start, layout.size)]


def _precision(cuts: Cuts) -> Any:
    return 1.0 if cuts.precision is None else cuts.precision
