"""Minus the Hessian of the joint log density in the standard normal effects: I + A' diag(w) A."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.elimination import Elimination, Pattern

_MOST_DENSE_WORK = 8_000_000  # rows times effects squared, up to which sparse algebra is mostly overhead


class Dense:
    """What an `Elimination` offers for several factors, from the whole matrix."""

    def __init__(self, pattern: Pattern, entries: Floats, weights: Floats) -> None:
        self.pattern, rows = pattern, np.zeros((len(weights), pattern.size))
        rows[np.arange(len(weights)), pattern.index] = entries
        self._lower = np.linalg.cholesky((rows.T * weights) @ rows + np.eye(pattern.size))
        self.log_determinant = 2 * float(np.log(self._lower.diagonal()).sum())

    def solve(self, right: Floats) -> Floats:
        return lapack.dpotrs(self._lower.T, right)[0]

    def inverse_among(self, index: Ints) -> Floats:
        return self._inverse[index[:, None], index]

    @cached_property
    def _inverse(self) -> Floats:
        return self.solve(np.eye(self.pattern.size))


Hessian = Dense | Elimination


def factorise(pattern: Pattern, loads: Floats, curvature: Floats) -> tuple[Floats, Hessian] | None:
    """With the rows' curvatures that it used: if it is not positive definite, negative ones count as 0."""
    is_small = not pattern.is_block_diagonal and len(curvature) * pattern.size**2 <= _MOST_DENSE_WORK
    for weights in (curvature, np.maximum(curvature, 0)):
        try:
            return weights, (Dense if is_small else Elimination)(pattern, loads, weights)
        except np.linalg.LinAlgError:
            continue
    return None
