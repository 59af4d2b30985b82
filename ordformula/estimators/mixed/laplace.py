"""Laplace's method with its gradient and Hessian, and what any rule owes to the mode's movement.

The nodes depend on the mode and the Hessian there, and those on the parameters. The adjoint method includes
that, so the derivatives are those of the approximation itself. docs/mathematics.md derives them.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ordformula.estimators.mixed.conditional import Conditional, RowGradient, RowInformation
from ordformula.estimators.mixed.modes import Mode
from ordformula.numerics.arrays import Floats
from ordformula.numerics.matrices import dense
from ordformula.optimize.newton import Derivatives

_STEP = 5e-4  # of the differences in the location that give a row's third and fourth derivatives
_CELLS_AT_ONCE, _FEWEST_PROBES_AT_ONCE = 500_000, 8


class Adjoint:
    """For a value that has the derivatives `by_mode` in the mode and `by_hessian` in each row's entries of H.

    Attributes:
        gradient: What those add to the value's derivatives in the rows' cuts and loads.
    """

    def __init__(self, conditional: Conditional, mode: Mode, by_mode: Any, by_hessian: Floats) -> None:
        self.conditional, self.mode, self.by_hessian = conditional, mode, by_hessian
        pattern, loads = conditional.batch.pattern, conditional.loads
        self.step, z = _STEP * conditional.point.distribution.spread, conditional.shifted(mode.effects)
        self.above, self.below = (conditional.terms(z - one).information for one in (self.step, -self.step))
        # The first two derivatives, in the row's shift, of its gradient in the cuts.
        self.first = mode.terms.information.sum(axis=0)
        self.second = (self.above - self.below).sum(axis=0) / (2 * self.step)
        self.pulls = np.einsum("abn,bn->an", by_hessian, loads)
        self.by_curvature = np.einsum("an,an->n", self.pulls, loads)
        adjoint = mode.hessian.solve(by_mode + pattern.scatter(loads, self.by_curvature * self.second.sum(0)))
        self.adjoint = adjoint.take(pattern.index)
        self.by_score = np.einsum("an,an->n", self.adjoint, loads)
        by_cut = self.by_score * self.first - self.by_curvature * self.second
        by_load = mode.score * self.adjoint + 2 * mode.curvature * self.pulls
        self.gradient = RowGradient(by_cut, by_load - by_cut.sum(axis=0) * mode.effects.take(pattern.index))


def laplace(conditional: Conditional, mode: Mode, n_probes: int) -> Derivatives:
    """With probes, the information too."""
    index = conditional.batch.pattern.index
    adjoint = Adjoint(conditional, mode, 0.0, -0.5 * mode.hessian.inverse_among(index))
    gradient = RowGradient(
        mode.terms.gradient + adjoint.gradient.cuts,
        mode.score * mode.effects.take(index) + adjoint.gradient.loads,
    )
    value = float(mode.values.sum()) - mode.hessian.log_determinant / 2
    if not n_probes:
        return conditional.derivatives(value, gradient, None)
    by_row, through_mode = _information(adjoint, -gradient.cuts.sum(axis=0), n_probes)
    result = conditional.derivatives(value, gradient, by_row)
    assert result.information is not None
    result.information.corner[:] -= through_mode
    return result


def score_changes(conditional: Conditional, mode: Mode) -> Any:
    """The derivatives of each row's score in the parameters, at fixed effects and columns."""
    effects = mode.effects.take(conditional.batch.pattern.index)
    return conditional.by_row(mode.terms.information.sum(axis=0), -mode.curvature * effects, -mode.score)


def mode_changes(conditional: Conditional, mode: Mode) -> Floats:
    """The derivatives of the mode in the parameters, by the implicit function theorem."""
    return mode.hessian.solve(_by_effect(conditional, score_changes(conditional, mode), mode.score))


def _by_effect(conditional: Conditional, changes: Any, score: Floats) -> Floats:
    """The derivatives of A' score, from those of the rows' scores."""
    pattern, first = conditional.batch.pattern, conditional.layout.random.start
    result = dense(conditional.design.T @ changes)
    for place, (row, column) in enumerate(zip(*conditional.entries, strict=True), first):
        result[:, place] += np.bincount(pattern.index[column], conditional.columns[row] * score, pattern.size)
    return result


def _information(adjoint: Adjoint, score: Floats, n_probes: int) -> tuple[RowInformation, Floats]:
    """The Lagrangian's information at fixed effects, and the Hessian that the mode and log det H add."""
    conditional, mode, step = adjoint.conditional, adjoint.mode, adjoint.step
    traces = _traces(adjoint, moves := mode_changes(conditional, mode), n_probes)  # first, to spare memory
    effects, own = mode.effects.take(conditional.batch.pattern.index), mode.terms.information
    within = own + (adjoint.above - adjoint.below) * (adjoint.by_score / (2 * step))
    within -= (adjoint.above + adjoint.below - 2 * own) * (adjoint.by_curvature / step**2)
    with_shift = within.sum(axis=0)
    curvature = with_shift.sum(axis=0)
    # Through the weights of the row's score and curvature, which depend on its loads.
    weights = adjoint.adjoint[:, None] * adjoint.first - 2 * adjoint.pulls[:, None] * adjoint.second
    pulls = weights.sum(axis=1)
    half = (curvature * effects / 2 + pulls)[:, None] * effects - mode.curvature * adjoint.by_hessian
    by_row = RowInformation(within, -effects[:, None] * with_shift - weights, half + half.swapaxes(0, 1))

    design = conditional.design
    changes = conditional.by_row(with_shift, -curvature * effects - pulls, -score)
    gram = design.T @ conditional.batch.pattern.matrix(conditional.loads * curvature)
    half = moves.T @ (_by_effect(conditional, changes, score) - (moves + gram @ moves) / 2)
    return by_row, half + half.T + traces / 2


def _traces(adjoint: Adjoint, moves: Floats, n_probes: int) -> Floats:
    """tr(H^-1 dH H^-1 dH) for each pair of parameters, by Hutchinson's method.

    It is exact when there are as many probes as `GroupBatch.ranks`.
    """
    conditional, mode, third = adjoint.conditional, adjoint.mode, adjoint.second.sum(axis=0)
    pattern, design, first = conditional.batch.pattern, conditional.design, conditional.layout.random.start
    # The derivatives of the rows' curvatures at fixed effects. A scale effect also shrinks the loads.
    direct = conditional.by_row(
        -adjoint.second, third * mode.effects.take(pattern.index), -2 * mode.curvature
    )
    direct = direct.T.tocsr() if sparse.issparse(direct) else direct.T
    (signs, weights), traces = conditional.batch.probes(n_probes), np.zeros((moves.shape[1],) * 2)
    step = max(_FEWEST_PROBES_AT_ONCE, _CELLS_AT_ONCE // len(third))
    for start in range(0, signs.shape[1], step):
        probes = mode.hessian.root_times(signs[:, start : start + step])
        shifts, images = design @ probes, np.zeros((moves.shape[1], *probes.shape))
        for place, image in enumerate(images):
            changes = dense(direct[place : place + 1]) + third * (design @ moves[:, place])
            entries = conditional.loads * changes
            if place >= first:
                row, column = (one[place - first] for one in conditional.entries)
                change = conditional.columns[row] * mode.curvature
                entries[column] += change
                image += design.T @ (change[:, None] * probes.take(pattern.index[column], axis=0))
            image[:] = mode.hessian.whitened(image + pattern.matrix(entries).T @ shifts)
        images *= np.sqrt(weights[:, start : start + step])
        images = images.reshape(len(images), -1)
        traces += images @ images.T
    return traces
