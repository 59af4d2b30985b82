"""The search over powers and shapes, whose likelihood may have several peaks or none."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ordformula.design.parameters import Parameters
from ordformula.errors import OrdformulaError
from ordformula.estimation.objective import Likelihood, Optimizer, differentiate
from ordformula.estimation.problem import Problem
from ordformula.estimation.profile_steps import LEVEL, maximize_jointly, standing
from ordformula.estimation.starts import ColdStart
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.newton import Result

_OFFSETS = (0.9, 1.8, 2.8, 4.0, 5.5, 8.0, np.inf)  # from the start, on the working scale
_SCOUTING_ROWS = 5_000


class _Spot(NamedTuple):
    """A point of a profile. It keeps no matrices, which are large with a continuous response."""

    x: Floats
    value: float
    converged: bool

    @classmethod
    def of(cls, result: Result) -> "_Spot":
        return cls(result.x, result.value, result.converged)


def search(
    problem: Problem,
    optimizer: Optimizer,
    base: Result,
    free: Bools,
    cold: ColdStart,
    strict: bool,
) -> Result:
    """Scan each parameter's profile, then free them all from each peak.

    `base` has them held at their starts. With `strict`, a flat profile is an error.
    """
    parameters, scout = optimizer.parameters, _scout(problem, optimizer)
    varied = [position for position in parameters.outer if free[position]]
    inner = free.copy()
    inner[varied] = False
    peaks = [_Spot.of(base if scout is optimizer else scout.maximize([base.x], inner, 1e-7) or base)]
    for position in varied[:-1] if strict else ():
        if _others_make_up(scout, peaks[0], position, free):
            raise not_identified(parameters, position)

    def scan(middle: _Spot, position: int) -> list[_Spot]:
        return _scan(scout, middle, position, inner, cold, problem.likelihood is not None)

    def highest(profiles: list[list[_Spot]], position: int) -> list[_Spot]:
        found = (peak for profile in profiles for peak in _peaks(scout, profile, position, inner))
        return sorted(found, key=lambda peak: -peak.value)[:3]

    for position in varied:
        profiles = [scan(peak, position) for peak in peaks[:2]]
        if strict and _is_flat(profiles[0], peaks[0]):
            raise not_identified(parameters, position)
        peaks = highest(profiles, position)
    for position in varied[:-1]:  # once more, since the later ones have moved
        x = np.where(np.arange(len(free)) == position, base.x, peaks[0].x)
        if middle := scout.maximize([x, cold(x)], inner, 1e-6):
            peaks += highest([scan(_Spot.of(middle), position)], position)
    climbs = (maximize_jointly(optimizer, [peak.x, cold(peak.x)], free) for peak in peaks)
    best = max(filter(None, climbs), key=standing, default=base)
    for position in varied:
        if best.diverging or not best.converged:
            best = _toward_bound(optimizer, best, position, free, cold)
    return best


def _scout(problem: Problem, optimizer: Optimizer) -> Optimizer:
    """A large fit scans its shapes on the pilot."""
    pilot = problem.pilot
    if pilot is None or pilot.n_rows < _SCOUTING_ROWS or not isinstance(optimizer.objective, Likelihood):
        return optimizer
    return optimizer.on(pilot)


def not_identified(parameters: Parameters, position: int) -> OrdformulaError:
    name = parameters.layout.names[position]
    if position < parameters.layout.shapes.start:
        remedy = "It needs at least three distinct values, and an effect; or use the variable as it is."
    else:
        remedy = (
            f"The model is saturated, or in {parameters.family.name!r} the shape only shifts the latent "
            "scale or repeats another. Hold it with shape=, choose a family without one, or add predictors."
        )
    return OrdformulaError(f"The {name} is not identified: every value of it fits equally well. {remedy}")


def _others_make_up(optimizer: Optimizer, base: _Spot, position: int, free: Bools) -> bool:
    """Whether a change in one shape can be undone by the others, as when only their product matters."""
    moved = np.arange(len(free)) == position
    here, there = (maximize_jointly(optimizer, [base.x + step * moved], free & ~moved) for step in (0, 0.5))
    return bool(here and there and abs(here.value - there.value) < LEVEL / 10)


def _is_flat(profile: list[_Spot], middle: _Spot) -> bool:
    """Judged near the start: far from it, a fit can fall short for numerical reasons."""
    heights = sorted(spot.value for spot in profile if spot.converged)
    if len(heights) < 3 or heights[-1] - heights[-3] >= LEVEL:
        return False
    index = next(at for at, result in enumerate(profile) if result is middle)
    nearby = [result.value for result in profile[max(index - 1, 0) : index + 2]]
    return bool(np.ptp(nearby) < LEVEL / 10 + 1e-13 * abs(middle.value))


def _hopeless(optimizer: Optimizer, position: int, height: float) -> float:
    """The fall beyond which no other peak is sought. More rows deepen a valley, yet it stays."""
    is_power = position < optimizer.parameters.layout.shapes.start  # whose profile often has several
    return max(15, (0.02 if is_power else 0.001) * abs(height))


def _scan(
    optimizer: Optimizer, middle: _Spot, position: int, inner: Bools, cold: ColdStart, is_likelihood: bool
) -> list[_Spot]:
    """The profile on a grid, in order, each point started from its neighbour."""
    low, high = (bound[position] for bound in optimizer.parameters.bounds)
    sides: dict[int, list[_Spot]] = {-1: [middle], 1: [middle]}
    best = middle.value
    # The weights of least squares move with the shape, which can put deep valleys between its peaks.
    hopeless = _hopeless(optimizer, position, best) if is_likelihood else np.inf
    for offset in _OFFSETS:
        for sign, side in sides.items():
            x = side[-1].x.copy()
            x[position] = np.clip(middle.x[position] + sign * offset, low, high)
            falling = len(side) > 1 and side[-1].value < min(side[-2].value, best - hopeless)
            if x[position] == side[-1].x[position] or falling:
                continue
            result = optimizer.maximize([x, cold(x)], inner, 1e-6, iterations=30)
            if result and (result.diverging or not result.converged):
                afresh = optimizer.maximize([cold(x)], inner, 1e-6, iterations=30)
                result = afresh if afresh and afresh.value > result.value else result
            if result:
                side.append(_Spot.of(result))
                best = max(best, result.value)
            del result
    return sides[-1][:0:-1] + sides[1]


def _peaks(optimizer: Optimizer, profile: list[_Spot], position: int, inner: Bools) -> list[_Spot]:
    """The points higher than their neighbours, or that slope up towards a lower one.

    Of a level stretch that reaches a bound, the bound.
    """
    heights = np.array([result.value for result in profile])
    heights[[0, -1]] += LEVEL
    hopeless = _hopeless(optimizer, position, heights.max())
    padded = np.concatenate([[-np.inf], heights, [-np.inf]])
    free, peaks = inner | (np.arange(len(inner)) == position), []
    for index in np.flatnonzero(heights > heights.max() - hopeless / 5):
        lower = padded[index : index + 3 : 2] <= heights[index]
        if lower.any() and not lower.all() and heights[index] > heights.max() - hopeless / 15:
            slope = differentiate(optimizer.objective, optimizer.parameters, free, profile[index].x).gradient
            uphill = int(slope[position] > 0) if len(slope) and abs(slope[position]) > 1e-4 else None
            if uphill is not None and lower[uphill] and np.isfinite(padded[index + 2 * uphill]):
                peaks.append(profile[index])
        elif lower.all():
            peaks.append(profile[index])
    return peaks


def _toward_bound(optimizer: Optimizer, best: Result, position: int, free: Bools, cold: ColdStart) -> Result:
    """A climb that ran out of slope belongs at the nearer bound, if the fit there is as good."""
    x, others = best.x.copy(), free.copy()
    others[position] = False
    x[position] = min(
        (bound[position] for bound in optimizer.parameters.bounds), key=lambda b: abs(b - x[position])
    )
    there = optimizer.maximize([x, cold(x)], others)
    return there if there and there.value > best.value - LEVEL else best


def to_limits(optimizer: Optimizer, result: Result, free: Bools) -> tuple[Optimizer, Result, Bools]:
    """Replace each shape at a bound by the limit beyond it, where that is a family and the same model."""
    for position, shape in optimizer.parameters.outer.items():
        parameters = optimizer.parameters
        ends = [result.x[position] == bound[position] for bound in parameters.bounds]
        if not (free[position] and any(ends) and shape.limits[ends.index(True)]):
            continue
        held = {**parameters.held, position: shape.domain[ends.index(True)]}
        limit = replace(optimizer, parameters=replace(parameters, held=held))
        if not same_model(parameters, limit.parameters, result.x):
            continue
        others = free & limit.parameters.free
        there = limit.maximize([result.x], others)
        if there and there.value > result.value - 10 * LEVEL:
            optimizer, result, free = limit, there, others
    return optimizer, result, free


def same_model(near: Parameters, limit: Parameters, x: Floats) -> bool:
    """A limit is reached after standardising, which scale terms, offsets and held values can forbid."""
    before, after, layout = near.point(x).distribution, limit.point(x).distribution, near.layout
    shifted = abs(before.centre / before.spread - after.centre / after.spread) > 0.01
    stretched = abs(before.spread / after.spread - 1) > 0.01
    fixes_origin = not near.free[layout.thresholds].all() or near.free[layout.scale].any()
    return not ((shifted and fixes_origin) or (stretched and near.anchored))
