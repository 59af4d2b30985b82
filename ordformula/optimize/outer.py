"""Maximization in the outer coordinates, by way of their profile."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ordformula.numerics.arrays import Bools, Floats
from ordformula.optimize.newton import Result
from ordformula.optimize.optimizer import Optimizer
from ordformula.optimize.profile import Profile
from ordformula.optimize.settings import SETTINGS


class ProfilePoint(NamedTuple):
    """A result without its matrices, which can be large."""

    x: Floats
    value: float
    converged: bool

    @classmethod
    def of(cls, result: Result) -> "ProfilePoint":
        return cls(result.x, result.value, result.converged)


def outer_profile(
    optimizer: Optimizer, known: ProfilePoint, position: int, inner: Bools, rough: bool
) -> Profile[ProfilePoint]:
    """The profile of an outer coordinate over the `inner` ones, through a known point."""
    tolerance, iterations = (SETTINGS.rough_tolerance, 30) if rough else (None, SETTINGS.iterations)

    def solve(place: float, near: ProfilePoint) -> ProfilePoint | None:
        x = np.where(np.arange(len(inner)) == position, place, near.x)
        found = optimizer.maximize(optimizer.with_fallbacks(x), inner, tolerance, iterations)
        if rough and found and not found.is_regular:  # the grid is coarse, so the neighbour can mislead
            afresh = optimizer.maximize([optimizer.default_start(x)], inner, tolerance, iterations)
            found = afresh if afresh and afresh.value > found.value else found
        return None if found is None else ProfilePoint.of(found)

    return Profile(solve, {float(known.x[position]): known})


def maximize_jointly(optimizer: Optimizer, starts: Iterable[Floats], free: Bools) -> Result | None:
    """Maximize in the inner and outer coordinates together; if that fails, on the outer ones' profile."""
    outer = free & ~optimizer.is_inner
    if not outer.any():
        return optimizer.maximize(starts, free)
    result = optimizer.maximize(starts, free, iterations=25)
    if result is None or result.converged:
        return result
    is_single = outer.sum() == 1
    if is_single and optimizer.has_kinks(result.x):
        return _brent_on_profile(optimizer, result, free)
    result = _newton_on_profile(optimizer, result, free)
    if is_single and not result.converged and SETTINGS.tie / 100 < result.decrement < _UNSOLVED:
        return _brent_on_profile(optimizer, result, free)
    return result


_UNSOLVED = 1e-3  # a decrement so large that the inner coordinates are not at their maximum


def _newton_on_profile(optimizer: Optimizer, result: Result, free: Bools) -> Result:
    """Variable projection: a Newton step, then the inner coordinates again. It follows a curved ridge."""
    inner, radius = free & optimizer.is_inner, 1.0
    for _ in range(25):
        if result.converged or result.decrement < SETTINGS.tie / 100 or radius < 1e-4:
            break
        step = np.zeros(len(free))
        step[result.moving] = result.factored.solve(result.derivatives.gradient[result.moving])
        step *= radius / max(np.abs(step[~inner]).max(), radius)
        x, length = np.clip(result.x + step, *optimizer.bounds), np.abs(step[~inner]).max()
        there = optimizer.maximize([x, np.where(inner, result.x, x)], inner, iterations=15)
        if there and abs(there.value - result.value) < SETTINGS.tie / 10 and length > 0.01:
            return replace(result, decrement=0.0)  # flat: the gradient was only the error of differencing
        if there and there.value > result.value:
            radius /= 1 if there.converged else 10
            result = optimizer.maximize([there.x], free, iterations=0) or result
        else:
            radius = length / 4
    return result


def _brent_on_profile(optimizer: Optimizer, result: Result, free: Bools) -> Result:
    """For one outer coordinate whose finite differences mislead, as they do across kinks."""
    inner = free & optimizer.is_inner
    position = int(np.flatnonzero(inner != free)[0])
    low, high = (bound[position] for bound in optimizer.bounds)
    best = optimizer.maximize([result.x], inner) or result
    if best.decrement > _UNSOLVED:
        return optimizer.maximize([best.x], free, iterations=0) or result
    profile = outer_profile(optimizer, ProfilePoint.of(best), position, inner, rough=False)
    ends = np.clip(best.x[position] + np.array([-2, 2]), low, high)
    for bound in np.intersect1d(ends, [low, high]):  # Brent's method never tries the ends
        profile.at(bound)
    best = optimizer.maximize([profile.maximize(tuple(ends)).x], inner) or best
    if best.x[position] in (low, high):
        return best
    joint = optimizer.maximize([best.x], free, iterations=0) or result
    is_interior = np.abs(best.x[position] - ends[(ends > low) & (ends < high)]).min(initial=1) > 1e-3
    if best.converged and is_interior and joint.factored.definite and joint.moving[position]:
        return replace(joint, converged=True, diverging=False, decrement=best.decrement)
    return joint
