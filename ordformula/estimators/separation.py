"""Separation: directions in which the likelihood rises without end (Albert and Anderson 1984).

Only a fit that was still diverging comes here. Rows that it fits imperfectly cannot be separated, and they
usually leave no direction free. Where they do, a linear programme on the other rows decides exactly.

A large factor may have thousands of levels whose rows all lie in an end category. Each of their coefficients
separates alone, which its signs show, so the programme takes them together as one direction.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ordformula.design.chain import Terms, accumulate, row_gradients
from ordformula.design.parameters import Parameters
from ordformula.design.point import Cuts, Point
from ordformula.design.rows import Chunk
from ordformula.design.source import Source
from ordformula.design.sums import Sums
from ordformula.errors import OrdformulaError
from ordformula.estimators.crossing import order_inequalities
from ordformula.estimators.optimizer import ModelOptimizer
from ordformula.models.base import Inequality, LikelihoodModel
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.cone import Cone
from ordformula.numerics.rank import null_space, pivot_rows, upper_factor

_NEARLY_PERFECT = 1e-3
_MOST_ENTRIES = 100_000_000
_MOST_DIRECTIONS = 500
_MOST_SIGN_CHECKS, _SIGN_CHECK_WORK = 200, 2e9  # each is a programme, which costs the directions cubed
_FEWEST_TAKEN_TOGETHER = 20


@dataclass(frozen=True)
class Separation:
    """`x` stands so far along a separating direction that the likelihood has reached its limit.

    Attributes:
        step: That direction, long enough for every separated row to gain at least one unit.
        directions: Columns that span the moves of x which leave that limit unchanged. One, with random
            weights, may stand for many coefficients that each separate alone.
        pinned: Coordinates that, held, rule out those moves.
        limits: For each natural parameter: inf or -inf, NaN if it is undetermined, and 0 if it is finite.
    """

    x: Floats
    step: Floats
    directions: Floats
    pinned: Bools
    limits: Floats

    @property
    def is_real(self) -> bool:
        """False if the directions are merely flat: no row gains along them."""
        return bool(self.step.any())


@dataclass(frozen=True)
class _Inequalities:
    """A chunk's rivals, with cuts through which the chain rule ignores the scale."""

    model: LikelihoodModel
    point: Point
    in_order: bool

    @np.errstate(all="ignore")
    def of(self, chunk: Chunk) -> list[tuple[Cuts, list[Inequality]]]:
        cuts = self.model.cuts(self.point, chunk)
        groups = [(cuts, self.model.inequalities(cuts.z, chunk.y, self.point.distribution))]
        if self.in_order:
            groups.append((cuts := self.point.cuts(chunk), order_inequalities(cuts.z)))
        ones = np.ones(len(chunk))
        return [(replace(cuts, z=0 * cuts.z, precision=ones), inequalities) for cuts, inequalities in groups]

    def gram(self, chunk: Chunk) -> Sums:
        """Of the rivals that keep some probability."""
        cuts, inequalities = self.of(chunk)[0]
        kept = np.empty((len(chunk), len(inequalities), len(cuts.z)))  # by row, rival and cut
        for rival, (direction, probability) in enumerate(inequalities):
            kept[:, rival] = (direction * ~(probability < _NEARLY_PERFECT)).T
        del inequalities
        matrix = np.moveaxis(kept.transpose(0, 2, 1) @ kept, 0, 2)
        return accumulate(self.point.layout, cuts, Terms(cuts.z[0], 0 * cuts.z, matrix), None)

    def _gradients(self, chunk: Chunk) -> Iterator[Any]:
        """Of the other rivals, in the inner parameters."""
        for cuts, inequalities in self.of(chunk):
            for direction, probability in inequalities:
                if (rows := (probability < _NEARLY_PERFECT) & direction.any(axis=0)).any():
                    yield row_gradients(self.point.layout, cuts, direction)[rows]

    def gains(self, directions: Floats, chunk: Chunk) -> list[Floats]:
        """How each of the other rivals fares under each move; rows that no move affects are left out."""
        found = [np.empty((0, directions.shape[1]))]
        for gradients in self._gradients(chunk):
            gains = gradients @ directions
            found.append(gains[np.abs(gains).max(axis=1) > 1e-9])
        return [np.unique(np.vstack(found), axis=0)]

    def signs(self, chunk: Chunk) -> Floats:
        """For each inner parameter, how many of the other rivals gain as it rises, and how many lose."""
        counts = np.zeros((2, self.point.layout.n_inner))
        for gradients in self._gradients(chunk):
            counts += [(gradients > 0).sum(axis=0), (gradients < 0).sum(axis=0)]
        return counts

    def dependants(self, alone: Bools, others: Floats, chunk: Chunk) -> Floats:
        """For each parameter in `alone`, the rivals that gain from no other, and not along `others`."""
        counts = np.zeros(np.count_nonzero(alone))
        for gradients in self._gradients(chunk):
            moved = sparse.csr_array(gradients[:, alone] != 0)
            counts += ((moved.sum(axis=1) == 1) & (gradients @ others < 1e-9)).astype(float) @ moved
        return counts


def _separating_alone(parameters: Parameters, source: Source, rivals: _Inequalities, idle: Bools) -> Floats:
    """A move of x in the `idle` effects that lose to no rival and change no other natural parameter."""
    layout, move = parameters.layout, np.zeros(parameters.layout.size)
    is_plain = np.zeros(layout.size, bool)
    is_plain[layout.location] = parameters.basis.location.is_only_scaled
    is_plain[layout.nominal] = parameters.basis.nominal.is_only_scaled.repeat(layout.n_thresholds)
    if np.count_nonzero(candidates := idle & is_plain) >= _FEWEST_TAKEN_TOGETHER:
        gaining, losing = source.total(rivals.signs) > 0
        move[: layout.n_inner] = gaining.astype(float) - losing
    return move * candidates * np.random.default_rng(0).uniform(1, 2, layout.size)


def find_separation(
    optimizer: ModelOptimizer, model: LikelihoodModel, x: Floats, free: Bools
) -> Separation | None:
    parameters, source = optimizer.parameters, optimizer.problem.source
    layout, point = parameters.layout, parameters.point(x)
    inequalities = _Inequalities(model, point, in_order=bool(optimizer.barrier) and not layout.banded)
    linear = free & parameters.in_linear_part
    gram = source.total(inequalities.gram).derivatives(layout).information
    assert gram is not None
    gram, idle = parameters.chain_rule_matrix(point, gram), np.zeros(layout.size, bool)
    idle[: layout.n_inner] = gram.whole_diagonal() == 0
    together = _separating_alone(parameters, source, inequalities, idle & linear)
    alone = together != 0
    gram = gram.restricted((linear & ~alone)[: layout.n_inner])
    if np.count_nonzero(gram.diagonal == 0) * max(layout.size, source.n_rows) > _MOST_ENTRIES / 20:
        return None
    spanning = null_space(gram)
    if spanning.shape[1] > _MOST_DIRECTIONS:
        raise OrdformulaError(
            f"The predictors separate the response's levels, or nearly, in {spanning.shape[1]:,} directions. "
            f"The limit for finding which estimates are infinite is {_MOST_DIRECTIONS}. Use fewer terms, "
            'merge sparse levels, or use penalty="ridge" or "lasso".'
        )
    directions = np.zeros((layout.size, spanning.shape[1]))
    directions[linear & ~alone] = spanning
    directions = np.column_stack([directions, together]) if alone.any() else directions
    if not directions.size:
        return None
    inner = parameters.inner_directions(point, directions) / point.distribution.spread
    gains = np.vstack(source.total(partial(inequalities.gains, inner)))
    lengths = np.linalg.norm(gains, axis=1)
    rows = gains / lengths[:, None]
    direction, separated = Cone(rows).interior()

    # Rows that cannot be separated hold their own directions, however well they are fitted.
    _, singular, right = np.linalg.svd(upper_factor(rows[~separated]))
    open_directions = right[np.count_nonzero(singular > 1e-7) :].T
    if not open_directions.size:
        return None
    direction = open_directions.T @ direction
    directions, rows = directions @ open_directions, rows[separated] @ open_directions
    pinned = alone.copy()
    pinned[pivot_rows(directions)] = True
    limits = _limits(parameters, x, directions, direction, Cone(rows), ~alone)
    if alone.any():
        others = parameters.inner_directions(point, (directions @ direction * ~alone)[:, None])[:, 0]
        is_needed = source.total(partial(inequalities.dependants, alone[: layout.n_inner], others)) > 0
        signs = parameters.natural_directions(x, point, together[:, None])[alone, 0]
        limits[alone] = np.where(is_needed, np.copysign(np.inf, signs), np.nan)
    step = (
        directions @ direction / (rows @ direction * lengths[separated]).min() if separated.any() else 0 * x
    )
    return Separation(
        along_separation(replace(optimizer, barrier=0), x, step), step, directions, pinned, limits
    )


def _limits(
    parameters: Parameters, x: Floats, directions: Floats, direction: Floats, cone: Cone, asked: Bools
) -> Floats:
    point = parameters.point(x)
    natural = parameters.natural_directions(x, point, directions)
    # What counts as no move at all depends on each parameter's units: probe them with an arbitrary move.
    probe = np.random.default_rng(0).normal(size=(len(x), 4)) * parameters.in_linear_part[:, None]
    size = np.abs(parameters.natural_directions(x, point, probe)).max(axis=1)
    limits, n_checks = np.zeros(len(x)), min(_MOST_SIGN_CHECKS, _SIGN_CHECK_WORK / len(direction) ** 3)
    for count, position in enumerate(np.flatnonzero(asked & (np.abs(natural).max(axis=1) > 1e-9 * size))):
        aim = natural[position] / np.abs(natural[position]).max()
        sign = np.sign(aim @ direction) * (abs(aim @ direction) > 1e-9)
        either_way = sign == 0 or (count < n_checks and cone.reaches(-sign * aim))
        limits[position] = np.nan if either_way else sign * np.inf
    return limits


def along_separation(optimizer: ModelOptimizer, x: Floats, step: Floats) -> Floats:
    """Go on until nothing is left to gain, but not so far that the other rows lose their digits."""
    best, value = x, optimizer.value(x)
    distance = 50.0
    while distance == 50 or distance * np.abs(step).max() < 1e9:
        trial = x + distance * step
        gain = optimizer.value(trial) - value
        if not gain > -1e-9 * (1 + abs(value)):
            break
        best, value, distance = trial, value + gain, distance * 10
        if gain < 1e-12 * (1 + abs(value)):
            break
    return best
