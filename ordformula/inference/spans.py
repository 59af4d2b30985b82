"""How a design's aliased columns depend on the others."""

from functools import partial

import numpy as np
from scipy import linalg

from ordformula.design.aliasing import SHARED_SPANS, generic_powers, gram_of
from ordformula.estimation.estimate import Estimate
from ordformula.numerics.arrays import Floats


def solve_gram(matrix: Floats, right: Floats) -> Floats:
    """Solve normal equations. The slight ridge only guards against columns that depend on others."""
    ridge = np.diag(1e-14 * len(matrix) * matrix.diagonal() + 1e-300)
    return linalg.cho_solve(linalg.cho_factor(matrix + ridge, check_finite=False), right, check_finite=False)


def column_spreads(problem: Estimate) -> Floats:
    """For each parameter, the size of its column, by which its units can be removed."""
    layout, basis, spreads = problem.layout, problem.basis, np.ones(problem.layout.size)
    spreads[layout.nominal] = np.repeat(basis.nominal.spread, layout.n_thresholds)
    spreads[layout.location], spreads[layout.scale] = basis.location.spread, basis.scale.spread
    return spreads


def idle_moves(problem: Estimate) -> dict[int, Floats]:
    """For each aliased parameter, a move of the effects, times `column_spreads`, that changes no fit."""
    layout, moves, spreads = problem.layout, {}, column_spreads(problem)
    powers = generic_powers(layout, problem.held)
    for parts in SHARED_SPANS:
        widths = [len(getattr(problem.basis, part).spread) for part in parts]
        places = [layout.positions(p, [at]) for p, n in zip(parts, widths, strict=True) for at in range(n)]
        aliased = np.array([False, *(problem.aliased[at].all() for at in places)])
        if not aliased.any():
            continue
        free = ~aliased & [True, *(problem.held.keys().isdisjoint(at) for at in places)]
        products = problem.source.total(partial(gram_of, parts, problem.basis, powers))
        inner = np.eye(len(free))[:, aliased]
        inner[free] = -solve_gram(products[free][:, free], products[free][:, aliased])
        if "nominal" in parts:
            inner[1 : 1 + widths[0]] += problem.basis.lent(inner[1 + widths[0] :])
        pieces = zip(parts, np.split(inner[1:], np.cumsum(widths)[:-1]), strict=True)
        natural = np.vstack([getattr(problem.basis, part).natural(piece) for part, piece in pieces])
        for column, weights in zip(np.flatnonzero(aliased[1:]), natural.T, strict=True):
            whole = np.zeros(layout.size)
            whole[np.concatenate(places)] = np.repeat(weights, list(map(len, places)))
            for cut, position in enumerate(places[column]):
                # A nominal effect depends only on those at its own threshold.
                same_cut = np.arange(layout.size) % len(places[column]) == cut
                moves[position] = whole * spreads * same_cut
    return moves
