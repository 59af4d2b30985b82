"""The inverse of an increasing function on the whole line."""

from collections.abc import Callable

import numpy as np

from ordformula.numerics.arrays import Floats

_WIDEST = 700.0  # asinh of about 5e303


def invert_increasing(function: Callable[[Floats], Floats], targets: Floats) -> Floats:
    """Where the function first reaches each target; infinite where it never does.

    The search is by section in asinh(x), so it needs neither a start nor smoothness. The function
    takes a flat array, and is not asked for values much further out than the answers.
    """
    goals = targets.reshape(-1, 1)
    low, high = (_bracket(function, goals[:, 0], side) for side in (-1.0, 1.0))
    outside = np.where(np.isinf(low), low, high)
    found = np.isfinite(outside)
    low, width = np.where(found, low, 0.0), np.where(found, high - low, 0.0)

    # With few targets a call costs more than its elements do, so cut into more pieces at once.
    bits = 4 if len(goals) <= 16 else 1
    cuts = np.arange(1.0, 2**bits)
    for _ in range(60 // bits):
        width = width / 2**bits
        points = np.sinh(low[:, None] + width[:, None] * cuts)
        low = low + width * (function(points.ravel()).reshape(points.shape) < goals).sum(axis=1)
    roots = np.where(found, np.sinh(low + width), outside)
    return np.where(np.isnan(targets), np.nan, roots.reshape(targets.shape))


def _bracket(function: Callable[[Floats], Floats], goals: Floats, side: float) -> Floats:
    """For each goal, asinh of a point on the given side of its root."""
    ends = np.where(np.isinf(goals), goals, side * np.inf)
    pending = np.isfinite(goals)
    reach = 1.0
    while pending.any() and reach < 2 * _WIDEST:
        end = side * min(reach, _WIDEST)
        passed = pending & (side * (function(np.sinh([end]))[0] - goals) > 0)
        ends[passed] = end
        pending &= ~passed
        reach *= 2
    return ends
