"""The climb in powers and shapes together with the rest, along ridges that may be curved or kinked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordformula.estimation.objective import Optimizer
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.newton import Result

_STUCK = 1e-3  # a decrement that the climb at one shape could not remove
LEVEL = 1e-7  # a difference in log-likelihood too small to prefer one shape to another


def standing(result: Result) -> float:
    """Of two climbs that end level, the one that converged is the better."""
    return result.value + LEVEL * result.converged


def maximize_jointly(optimizer: Optimizer, starts: Sequence[Floats], free: Bools) -> Result | None:
    """Climb in everything at once; on a ridge too curved for that, refit the rest after each step."""
    inner = free & optimizer.parameters.is_inner
    if (inner == free).all():
        return optimizer.maximize(starts, free)
    result = optimizer.maximize(starts, free, iterations=25)
    if result is None or result.converged:
        return result
    is_single = (inner != free).sum() == 1
    if is_single and optimizer.parameters.point(result.x).distribution.has_edge:
        return _without_slopes(optimizer, result, free, inner)
    result = _along_the_crest(optimizer, result, free, inner)
    if is_single and not result.converged and LEVEL / 100 < result.decrement < _STUCK:
        return _without_slopes(optimizer, result, free, inner)
    return result


def _along_the_crest(optimizer: Optimizer, result: Result, free: Bools, inner: Bools) -> Result:
    """Newton's steps in the powers and shapes, each with the rest refitted."""
    longest = 1.0
    for _ in range(25):
        if result.converged or result.decrement < LEVEL / 100 or longest < 1e-4:
            break
        step = np.zeros(len(free))
        step[result.moving] = result.factored.solve(result.derivatives.gradient[result.moving])
        step *= longest / max(np.abs(step[~inner]).max(), longest)
        x, length = np.clip(result.x + step, *optimizer.parameters.bounds), np.abs(step[~inner]).max()
        there = optimizer.maximize([x, np.where(inner, result.x, x)], inner, iterations=15)
        if there and abs(there.value - result.value) < LEVEL / 10 and length > 0.01:
            return replace(result, decrement=0.0)  # level: the slope was only the error of differencing
        if there and there.value > result.value:
            longest /= 1 if there.converged else 10
            result = optimizer.maximize([there.x], free, iterations=0) or result
        else:
            longest = length / 4
    return result


def _without_slopes(optimizer: Optimizer, result: Result, free: Bools, inner: Bools) -> Result:
    """Brent's method on the profile's heights, for where differences mislead, as across kinks."""
    from scipy.optimize import minimize_scalar

    position = int(np.flatnonzero(inner != free)[0])
    low, high = (bound[position] for bound in optimizer.parameters.bounds)
    best = optimizer.maximize([result.x], inner) or result
    if best.decrement > _STUCK:
        return optimizer.maximize([best.x], free, iterations=0) or result

    def depth(place: float) -> float:
        nonlocal best
        x = np.where(np.arange(len(free)) == position, place, best.x)
        # Shrunk cuts bring back any row that the new edge has left outside.
        starts = [
            np.where(inner & optimizer.parameters.in_linear_part, size * x, x) for size in (1, 0.8, 0.1)
        ]
        there = optimizer.maximize(starts, inner)
        best = max(best, there or best, key=standing)
        return -there.value if there else 1e3 - best.value

    ends = np.clip(best.x[position] + np.array([-2, 2]), low, high)
    for end in np.intersect1d(ends, [low, high]):
        depth(end)
    minimize_scalar(depth, bounds=ends, options={"xatol": 2e-4, "maxiter": 25})
    if best.x[position] in (low, high):
        return best
    joint = optimizer.maximize([best.x], free, iterations=0) or result
    is_inside = np.abs(best.x[position] - ends[(ends > low) & (ends < high)]).min(initial=1) > 1e-3
    if best.converged and is_inside and joint.factored.definite and joint.moving[position]:
        return replace(joint, converged=True, diverging=False, decrement=best.decrement)
    return joint
