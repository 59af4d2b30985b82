"""Tests that a smooth is flat, and that it is a line.

The unpenalized score, with the other parameters taken out, is split into independent normal components, the
smoothest first (Demmler and Reinsch 1975). The statistic sums their squares with weights 1, 1/2, 1/3 and so
on. Those are fixed, so choosing the smoothness from the same data does not disturb the level.
"""

import numpy as np
from scipy import linalg

from ordformula.estimators.base import Optimum
from ordformula.estimators.penalized.quadratic import Form
from ordformula.fitted.penalization import ChiSquare
from ordformula.numerics.arrays import Floats, Ints

_UNINFORMED = 1e-9  # the information of a component, over its penalty at a weight of 1


def smooth_tests(optimum: Optimum, line: Ints, form: Form, weight: float) -> tuple[ChiSquare, ChiSquare]:
    """`line` has the parameters of the line: one, or in a multinomial model one for each contrast."""
    result, parameters, point = optimum.result, optimum.parameters, optimum.point
    own = np.append(line[result.moving[line]], form.positions)
    if not (result.converged and result.moving[form.positions].all()):
        return ChiSquare(np.nan, np.nan), ChiSquare(np.nan, np.nan)
    n_linear = len(own) - len(form.positions)
    unit = point.distribution.spread if parameters.in_latent_units[own[0]] else 1.0
    penalty = linalg.block_diag(np.zeros((n_linear, n_linear)), form.matrix * unit**2)
    matrix, places = result.factored.complement, np.cumsum(result.moving)[own] - 1 - result.factored.n_band
    others = np.setdiff1d(np.arange(len(matrix)), places)
    across = matrix[np.ix_(others, places)]
    information = matrix[np.ix_(places, places)] - weight * penalty
    information -= across.T @ np.linalg.solve(matrix[np.ix_(others, others)], across)
    score = (information + weight * penalty) @ point.inner[own] / unit
    shares, vectors = linalg.eigh(information, information + max(weight, 1) * penalty)
    shares, vectors = shares[::-1], vectors[:, ::-1]
    informed = shares > _UNINFORMED / max(weight, 1)
    squares = (score @ vectors[:, informed]) ** 2 / shares[informed]
    is_whole = optimum.separation is None or not optimum.separation.limits[line].any()
    whole = _weighted_sum(squares, len(line)) if is_whole else ChiSquare(np.nan, np.nan)
    return whole, _weighted_sum(squares[n_linear:], len(line))


def _weighted_sum(squares: Floats, group: int) -> ChiSquare:
    """As a chi-square with the same three moments (Pearson 1959). Each `group` shares a weight."""
    if not len(squares):
        return ChiSquare(np.nan, np.nan)
    weights = 1 / (1 + np.arange(len(squares)) // group)
    first, second, third = (float(np.sum(weights**power)) for power in (1, 2, 3))
    df = second**3 / third**2
    return ChiSquare(max(float(weights @ squares - first) * second / third + df, 0), df)
