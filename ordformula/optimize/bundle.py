"""A maximum that lies on kinks, where Newton's method stalls: a bundle method in the Hessian's metric.

Each point tried gives a quadratic piece. The least of the pieces models the function on both sides of a kink,
and at the maximum some average of their gradients is zero.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ordformula.numerics.arrays import Floats
from ordformula.numerics.bordered import Factored
from ordformula.optimize.newton import Derivatives, Result

_FINEST = 1e-8  # the smallest gain that the pieces can resolve
_LOCALITY = 0.1  # a piece's least error, for each unit of its squared distance


def bundle_method(
    evaluate: Callable[[Floats], Derivatives], start: Result, tolerance: float, most_iterations: int
) -> Result:
    """Go on from where Newton's method stopped. The moving coordinates must have no bounds."""
    x, here, moving, tolerance = start.x, start.derivatives, start.moving, max(tolerance, _FINEST)
    pieces: list[tuple[Floats, Derivatives]] = []
    for iteration in range(most_iterations + 1):
        assert here.information is not None
        information = here.information.restricted(moving)
        factored = Factored(information)
        pieces = [(x, replace(here, information=None)), *(piece for piece in pieces if piece[0] is not x)]
        offsets = np.transpose([(x - at)[moving] for at, _ in pieces])
        gradients = np.transpose([piece.gradient[moving] for _, piece in pieces])
        curvatures = information @ offsets
        distances = (offsets * curvatures).sum(axis=0)
        values = [piece.value for _, piece in pieces] + (gradients * offsets).sum(axis=0) - distances / 2
        errors = np.maximum(np.abs(values - here.value), _LOCALITY * np.abs(distances))
        steps = factored.solve(gradients - curvatures)
        products = (gradients - curvatures).T @ steps
        if not np.isfinite(products.sum() + errors.sum()):
            return start
        weights = _least_on_simplex(products, errors)
        decrement = float(weights @ products @ weights + 2 * errors @ weights)
        if not decrement > tolerance or iteration == most_iterations:
            break
        step = np.zeros(len(x))
        step[moving] = steps @ weights
        tried = _informative_step(evaluate, x, here, step, decrement / 2)
        if tried is None:
            break
        kept = [piece for age, piece in enumerate(pieces) if age < 5 or weights[age] > 0]
        pieces = [(tried[0], replace(tried[1], information=None)), *kept]
        if tried[1].value > here.value:
            x, here = tried
    converged = factored.definite and decrement < 100 * tolerance
    return replace(
        start, x=x, value=here.value, derivatives=here, factored=factored, decrement=decrement,
        converged=converged, diverging=factored.smallest_pivot < 1e-9,
    )  # fmt: skip


def _informative_step(
    evaluate: Callable[[Floats], Derivatives], x: Floats, here: Derivatives, step: Floats, predicted: float
) -> tuple[Floats, Derivatives] | None:
    """Shorten the step until it gains, or until its piece is near enough to rule the step out."""
    assert here.information is not None
    curvature = abs(float(step @ (here.information @ step[:, None])[:, 0]))
    length = min(1.0, 8 / float(np.abs(step).max()))
    for _ in range(20):
        there = evaluate(x + length * step)
        if there.is_finite():
            gain, slope = there.value - here.value, float(there.gradient @ step)
            distance = length**2 * curvature
            error = max(abs(gain - length * slope - distance / 2), _LOCALITY * distance)
            modelled = error + slope + (length - 0.5) * curvature  # that piece's gain at the full step
            if gain > 0.1 * length * predicted or modelled < 0.5 * predicted:
                return x + length * step, there
        length *= 0.3
    return None


def _least_on_simplex(products: Floats, errors: Floats) -> Floats:
    """The weights s, not negative and summing to 1, with about the least s'Ps / 2 + e's.

    With a penalty on the sum, it is a least-distance programme, which non-negative least squares solves.
    """
    from scipy.optimize import nnls

    size = max(products[0, 0], _FINEST)
    values, vectors = np.linalg.eigh(products)
    roots = (vectors * np.sqrt(np.maximum(values, 0))).T / np.sqrt(size)
    matrix = np.vstack([roots, np.full(len(errors), 10.0), 100 - np.minimum(errors / size, 1e100)])
    lengths = np.linalg.norm(matrix, axis=0)
    weights = nnls(matrix / lengths, np.eye(len(matrix))[-1], maxiter=1000)[0] / lengths
    return weights / weights.sum()
