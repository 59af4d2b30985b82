"""Newton's steps from many starts at once, as one array.

On a small problem an evaluation costs little more for fifty points than for one. These runs only tell where
each start leads: a maximum that counts is then solved and judged by `newton`, whose line search this shares.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.optimize.newton import Result, is_enough, is_hopeless, shortened
from ordformula.optimize.settings import SETTINGS


class EvaluateBatch(Protocol):
    """A function at many points, one a row."""

    def __call__(self, x: Floats, runs: Ints) -> tuple[Floats, Floats, Floats]:
        """The values, gradients and information matrices. `runs` numbers the points' starts."""

    def room(self, x: Floats, step: Floats) -> Floats:
        """The multiple of each step that reaches the edge of the function's domain."""


class End(NamedTuple):
    """Where a run ended: a `Result` without its matrices, which can be large."""

    x: Floats
    value: float
    converged: bool

    @classmethod
    def of(cls, result: Result) -> "End":
        return cls(result.x, result.value, result.converged)


def newton_batch(
    evaluate: EvaluateBatch,
    starts: Floats,
    free: Bools,
    tolerance: float,
    most_iterations: int,
    fallback: Floats | None = None,
    known: Result | None = None,
    floor: float = -np.inf,
) -> list[End | None]:
    """Maximize from each row of `starts`, in `free` coordinates without bounds. None where none is finite.

    A start at which the function is not finite retreats towards the `fallback`. A run whose next step would
    land beside the `known` maximum ends there. One that is far too low to reach the `floor` is given up.
    """
    ends: list[End | None] = [None] * len(starts)
    runs, moving = np.arange(len(starts)), np.flatnonzero(free)
    x = starts.copy() if fallback is None else np.where(free, fallback, starts)
    step, length, radius = starts - x, np.ones(len(x)), np.full(len(x), SETTINGS.first_radius)
    value, slope = np.full(len(x), -np.inf), np.zeros(len(x))
    shortest = np.inf if fallback is None else 1e-3  # of a retreat
    taken, embedding = np.zeros(len(x), int), np.eye(len(free))[moving]
    for rounds_left in reversed(range(4 * most_iterations + 1)):
        trial = x + length[:, None] * step
        there, gradient, information = evaluate(trial, runs)
        gain = there - value
        moved = is_enough(gain, length * slope, there)
        is_over = ~moved & np.where(value > -np.inf, is_hopeless(length * slope, value), length < shortest)
        if not moved.all():
            length = shortened(length, gain, slope)
            radius *= moved  # it becomes twice the step that succeeds
        converged, is_known = np.zeros((2, len(x)), bool)
        if moved.any():
            at = slice(None) if moved.all() else moved.nonzero()[0]
            gradient, information = gradient[at], information[at]
            if len(moving) < gradient.shape[1]:
                gradient, information = gradient[:, moving], information[:, moving[:, None], moving]
            own, definite = _newton_steps(information, gradient)
            radius[at] = np.maximum(radius[at], 2 * np.abs(trial[at] - x[at]).max(axis=1))
            x[at], value[at], slope[at] = trial[at], there[at], np.vecdot(own, gradient)
            step[at] = whole = own @ embedding
            longest = np.minimum(radius[at] / np.abs(whole).max(axis=1), 1)
            length[at] = np.minimum(longest, SETTINGS.to_boundary * evaluate.room(x[at], whole))
            converged[at] = (is_stationary := slope[at] <= tolerance) & definite
            is_low = is_far_below(floor, value[at], slope[at])
            if known is not None:
                miss = (x[at] - known.x)[:, moving] + own
                distance = np.vecdot(miss @ known.factored.complement, miss)
                is_known[at] = definite & (distance < SETTINGS.beside_maximum)
            is_over[at] = is_stationary | (is_low & definite) | is_known[at]
        taken += moved
        is_over |= (taken > most_iterations) | (rounds_left == 0)
        if is_over.any():
            for one in np.flatnonzero(is_over & (value > -np.inf)):
                own_end = End(x[one], value[one] + converged[one] * slope[one] / 2, converged[one])
                ends[runs[one]] = End.of(known) if known and is_known[one] else own_end
            if is_over.all():
                break
            runs, x, step, length, radius, value, slope, taken = (
                state[~is_over] for state in (runs, x, step, length, radius, value, slope, taken)
            )
    return ends


def is_far_below(floor: float, value: Any, decrement: Any) -> Any:
    """Whether a run that is at a concave place has no prospect of reaching the floor."""
    return value + SETTINGS.most_gain * decrement < floor


def _newton_steps(information: Floats, gradient: Floats) -> tuple[Floats, Bools]:
    """And whether each matrix is positive definite. If not, it takes its eigenvalues' magnitudes."""
    if not gradient.size:
        return gradient, np.ones(len(gradient), bool)
    _, steps, failed = zip(*map(lapack.dposv, information, gradient), strict=True)
    step, definite = np.array(steps), np.array(failed) == 0
    if len(at := np.flatnonzero(~definite)):
        size = np.abs(information[at].diagonal(axis1=1, axis2=2))
        unit = 1 / np.sqrt(size + 1e-10 * size.max(axis=1, keepdims=True) + 1e-30)
        values, vectors = np.linalg.eigh(information[at] * unit[:, None] * unit[:, :, None])
        along = ((unit * gradient[at])[:, None] @ vectors) / np.maximum(np.abs(values), 1e-10)[:, None]
        step[at] = unit * np.vecdot(vectors, along)
    return step, definite
