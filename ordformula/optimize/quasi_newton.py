"""Limited-memory BFGS from an approximate Hessian, for a concave function whose own Hessian is costly.

See Nocedal and Wright, Numerical Optimization, section 7.2.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ordformula.numerics.arrays import Bools, Floats
from ordformula.optimize.newton import Evaluate, is_negligible
from ordformula.optimize.settings import SETTINGS

_MOST_ITERATIONS = 30  # which cost about three of Newton's
_SHORTENINGS = (1, 0.5, 0.2, 0.05)
_MARGIN = 3.0  # on a predicted decrement: one gradient too many is cheaper than another Hessian
_LONG_STEP = 0.5  # after it the approximate information is out of date


class Approximation(Protocol):
    """Of the information in the free coordinates."""

    @property
    def definite(self) -> bool: ...

    def solve(self, right: Floats) -> Floats: ...


def quasi_newton(
    gradient: Evaluate,
    approximate: Callable[[Floats], Approximation | None],
    x: Floats,
    free: Bools,
    tolerance: float,
) -> Floats:
    """A point as near the maximum as this method gets. Only Newton's method can say whether it is one."""
    here, taken, previous = gradient(x), np.inf, 0.0
    for _ in range(_MOST_ITERATIONS if here.is_finite() else 0):
        if taken > _LONG_STEP:
            factored, history = approximate(x), list[tuple[Floats, Floats]]()
        if factored is None or not factored.definite:
            break
        step = np.zeros(len(x))
        step[free] = _direction(factored, history, here.gradient[free])
        decrement = float(step @ here.gradient)
        # Convergence is linear, so the last ratio of decrements predicts the next.
        rate = min(1.0, _MARGIN * decrement / previous) if previous else 1.0
        if is_negligible(rate * decrement, np.sqrt(rate) * np.abs(step).max(), tolerance):
            return x + step
        for share in _SHORTENINGS:
            move = step * (length := share * min(1, SETTINGS.first_radius / np.abs(step).max()))
            there = gradient(x + move)
            if there.value - here.value >= 1e-4 * length * decrement - SETTINGS.rounding * abs(here.value):
                break
        else:
            break
        if move @ (fall := here.gradient - there.gradient) > 0:
            history.append((move[free], fall[free]))
        x, here, taken, previous = x + move, there, np.abs(move).max(), decrement
    return x


def _direction(factored: Approximation, history: list[tuple[Floats, Floats]], gradient: Floats) -> Floats:
    """The two-loop recursion over earlier moves, each with the fall that it made in the gradient."""
    shares = []
    for move, fall in reversed(history):
        shares.append(move @ gradient / (move @ fall))
        gradient = gradient - shares[-1] * fall
    step = factored.solve(gradient)
    for (move, fall), share in zip(history, reversed(shares), strict=True):
        step = step + (share - fall @ step / (move @ fall)) * move
    return step
