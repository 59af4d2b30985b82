"""Newton's method for a maximum, with damping, simple bounds and a verdict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Bordered, Factored

# A gain this small that cannot be realised is rounding error, or a kink, and not a failure.
_NEGLIGIBLE_GAIN = 1e-6
_CRAWL = 1e-6  # a step cut to this share was costly and gained nothing, so few are allowed


@dataclass(frozen=True)
class Derivatives:
    """A value, its gradient, and its information (minus the Hessian) where that was asked for."""

    value: float
    gradient: Floats
    information: Bordered | None = None

    def __add__(self, other: "Derivatives") -> "Derivatives":
        both = self.information and other.information and self.information + other.information
        return Derivatives(self.value + other.value, self.gradient + other.gradient, both)

    def is_finite(self) -> bool:
        finite = bool(np.isfinite(self.value + self.gradient.sum()))
        return finite and (self.information is None or self.information.is_finite())


INFEASIBLE = Derivatives(-np.inf, np.empty(0))


@dataclass(frozen=True)
class Result:
    """Where the method stopped. `factored` is the information of the `moving` coordinates."""

    x: Floats
    value: float
    derivatives: Derivatives
    moving: Bools
    factored: Factored
    decrement: float
    converged: bool
    # Steps still long or shrinking slowly, or no curvature left: the signs of a supremum at infinity.
    diverging: bool


def newton(
    evaluate: Callable[[Floats], Derivatives],
    x: Floats,
    free: Bools,
    bounds: tuple[Floats, Floats],
    tolerance: float,
    most_iterations: int = 150,
) -> Result | None:
    """Climb from x in the free coordinates until twice the predicted gain is under the tolerance.

    Coordinates should be of order one. Returns None if the function is not finite at x.
    """
    here = evaluate(x)
    if not here.is_finite():
        return None
    previous, iterations, radius = np.inf, 0, 8.0
    while True:
        step, moving, factored = _direction(here, x, free, bounds)
        decrement, length = float(step @ here.gradient), float(np.abs(step).max(initial=0))
        stalled = decrement < min(_NEGLIGIBLE_GAIN, 1e6 * tolerance) and decrement > 0.9 * previous
        on_ridge = not factored.definite and decrement < min(1e-9, 1e6 * tolerance)
        settled = decrement <= tolerance or (stalled and length < 1e-3) or on_ridge
        if settled and factored.negative_curvature is not None:
            step[moving], settled = (
                factored.negative_curvature / np.abs(factored.negative_curvature).max(),
                False,
            )
        moved = None
        if not settled and iterations < most_iterations:
            del factored  # the search makes another information, so let go of this one
            here = Derivatives(here.value, here.gradient)
            moved = _search(evaluate, x, here, step, bounds, radius)
            if moved is None:
                here = evaluate(x)
                factored = _direction(here, x, free, bounds)[2]
        if moved is None:
            break
        stride = float(np.abs(moved[0] - x).max())
        radius = max(radius, 2 * stride)
        if stride < _CRAWL * min(length, 1):
            iterations += most_iterations // 4
        x, here = moved
        previous, iterations = decrement, iterations + 1

    converged = factored.definite and (settled or decrement < _NEGLIGIBLE_GAIN)
    diverging = length > 1e-3 or decrement > max(0.05 * previous, 1e-18) or factored.smallest_pivot < 1e-9
    value = here.value
    if converged and settled and length < 0.02:
        # The last step is so short that the quadratic model is exact: take it without another pass.
        x, value = np.clip(x + step, *bounds), value + decrement / 2
    return Result(x, value, here, moving, factored, decrement, converged, diverging)


def _direction(
    here: Derivatives, x: Floats, free: Bools, bounds: tuple[Floats, Floats]
) -> tuple[Floats, Bools, Factored]:
    """The Newton step, with coordinates that press on a bound left where they are."""
    assert here.information is not None
    at_bound = (x >= bounds[1]).astype(float) - (x <= bounds[0])
    moving = free & ~(at_bound * here.gradient > 0)
    while True:
        factored = Factored(here.information.restricted(moving))
        step = np.zeros(len(x))
        step[moving] = factored.solve(here.gradient[moving])
        blocked = at_bound * step > 0
        if not blocked.any():
            return step, moving, factored
        moving = moving & ~blocked


def _search(
    evaluate: Callable[[Floats], Derivatives],
    x: Floats,
    here: Derivatives,
    step: Floats,
    bounds: tuple[Floats, Floats],
    radius: float,
) -> tuple[Floats, Derivatives] | None:
    """Shorten the step until the value rises."""
    ends = np.flatnonzero(np.isfinite(bounds[0]) & (step != 0))
    room = np.where(step[ends] > 0, bounds[1][ends], bounds[0][ends]) - x[ends]
    # A hair past the bound, so that the clip lands exactly on it.
    to_bound = (1 + 1e-9) / max(float((step[ends] / room).max(initial=0)), 1e-300)
    fraction = min(1.0, radius / float(np.abs(step).max()), to_bound)
    slope, rounding = float(step @ here.gradient), 2e-14 * (1 + abs(here.value))
    for attempt in range(40):
        trial = np.minimum(np.maximum(x + fraction * step, bounds[0]), bounds[1])
        there = evaluate(trial)
        gain = there.value - here.value
        if there.is_finite() and gain >= 1e-4 * fraction * slope - rounding:
            # Far down an exponential tail, a Newton step covers only one unit of the way.
            while slope > -0.9 * here.value > 1e4 and fraction < to_bound / 2:
                fraction *= 2
                further = evaluate(x + fraction * step)
                if not (further.is_finite() and further.value > there.value):
                    break
                trial, there = x + fraction * step, further
            return trial, there
        if fraction * slope < rounding or (attempt >= 3 and 0 < slope < _NEGLIGIBLE_GAIN**1.5):
            break
        parabola = 0.5 * fraction * slope / (fraction * slope - gain) if gain < 0 < slope else 0.5
        fraction *= max(parabola, 0.2) if np.isfinite(gain) else 0.4
    return None
