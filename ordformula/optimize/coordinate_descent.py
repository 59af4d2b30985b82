"""The maximum of a quadratic less a weighted sum of absolute values.

Coordinate descent (Friedman, Hastie and Tibshirani 2010) lets coordinates into the active set. Within it, one
linear solve gives the limit that further cycles would only approach (Osborne, Presnell and Turlach 2000).
"""

import numpy as np
from scipy.linalg import lapack

from ordformula.numerics.arrays import Floats

_SLACK = 1e-9  # a gradient that passes its weight by this share does so by rounding error


def lasso_maximum(information: Floats, gradient: Floats, start: Floats, weights: Floats) -> Floats:
    """Maximize g'd - d'Hd / 2 - sum(weights |start + d|) for a positive definite H, and give start + d."""
    u, slopes, curvatures = start.copy(), gradient.copy(), information.diagonal()
    is_solved = False
    for _ in range(10 * len(u) + 10):
        excess = np.where(u == 0, np.abs(slopes) - weights * (1 + _SLACK), 0)
        entering = np.flatnonzero((excess > 0) & (weights > 0))
        if is_solved and not len(entering):
            break
        for at in entering[np.argsort(-excess[entering])].tolist() if is_solved else ():
            if (size := abs(slopes[at]) - weights[at]) > 0:
                u[at] = np.copysign(size / curvatures[at], slopes[at])
                slopes -= u[at] * information[at]
        u, is_solved = _within_signs(information, slopes, u, weights)
        slopes = gradient - information @ (u - start)
    return u


def _within_signs(information: Floats, slopes: Floats, u: Floats, weights: Floats) -> tuple[Floats, bool]:
    """A step towards the maximum with these zeros and signs, and whether it got there."""
    active = np.flatnonzero((u != 0) | (weights == 0))
    matrix, own = information.take(active, 0).take(active, 1), u[active]
    pull = slopes[active] - weights[active] * np.sign(own)
    step = lapack.dposv(matrix, pull)[1]
    crosses = (weights[active] > 0) & (own * (own + step) <= 0)
    if crosses.any():  # stop where the first reaches 0, unless it gains more to stop each of them there
        shares = np.where(crosses, -own / np.where(crosses, step, 1), 1)
        steps = np.where(shares == shares.min(), -own, shares.min() * step), np.where(crosses, -own, step)
        step = max(steps, key=lambda one: float(one @ (pull - matrix @ one / 2)))
    u[active] = own + step
    return u, not crosses.any()
