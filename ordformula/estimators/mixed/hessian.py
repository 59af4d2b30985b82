"""Minus the Hessian of the joint log density in the standard normal effects: I + A' diag(w) A."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ordformula.estimators.mixed.conditional import Conditional
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.elimination import Elimination, Pattern

_MOST_DENSE_WORK = 8_000_000  # rows times effects squared, up to which sparse algebra is mostly overhead
_ITERATIVE_FROM = 200  # connected effects outside the first factor


class Dense:
    """What an `Elimination` offers for several factors, from the whole matrix."""

    def __init__(self, pattern: Pattern, entries: Floats, weights: Floats) -> None:
        self.pattern, rows = pattern, np.zeros((len(weights), pattern.size))
        rows[np.arange(len(weights)), pattern.index] = entries
        self._lower = np.linalg.cholesky((rows.T * weights) @ rows + np.eye(pattern.size))
        self.log_determinant = 2 * float(np.log(self._lower.diagonal()).sum())

    def solve(self, right: Floats) -> Floats:
        return lapack.dpotrs(self._lower.T, right)[0]

    def root_times(self, right: Floats) -> Floats:
        return lapack.dtrtrs(self._lower.T, right)[0]

    def whitened(self, right: Floats) -> Floats:
        return lapack.dtrtrs(self._lower.T, right, trans=1)[0]

    def inverse_among(self, index: Ints) -> Floats:
        return self._inverse[index[:, None], index]

    @cached_property
    def _inverse(self) -> Floats:
        return self.solve(np.eye(self.pattern.size))


Hessian = Dense | Elimination


def newton_step(conditional: Conditional, curvature: Floats, gradient: Floats) -> Floats | None:
    """None if the Hessian is not finite."""
    pattern = conditional.batch.pattern
    is_costly = pattern.dense_shape[1] >= _ITERATIVE_FROM and curvature.min() >= 0
    if is_costly and (step := _conjugate_gradients(conditional.design, curvature, gradient)) is not None:
        return step
    curved = factorise(pattern, conditional.loads, curvature)
    return curved and curved[1].solve(gradient)


def _conjugate_gradients(design: Any, curvature: Floats, right: Floats) -> Floats | None:
    """With Jacobi's preconditioner. None if they are slow to converge."""
    from scipy.sparse.linalg import LinearOperator, cg

    def times(vector: Floats) -> Floats:
        return vector + transposed @ (curvature * (design @ vector))

    transposed, diagonal = design.T, 1 + curvature @ design.power(2)
    matrix = LinearOperator((len(right),) * 2, times, dtype=float)
    step, failed = cg(matrix, right, rtol=1e-5, maxiter=100, M=sparse.diags_array(1 / diagonal))
    return None if failed else step


def factorise(pattern: Pattern, loads: Floats, curvature: Floats) -> tuple[Floats, Hessian] | None:
    """With the rows' curvatures that it used: if it is not positive definite, negative ones count as 0."""
    is_small = not pattern.is_block_diagonal and len(curvature) * pattern.size**2 <= _MOST_DENSE_WORK
    for weights in (curvature, np.maximum(curvature, 0)):
        try:
            return weights, (Dense if is_small else Elimination)(pattern, loads, weights)
        except np.linalg.LinAlgError:
            continue
    return None
