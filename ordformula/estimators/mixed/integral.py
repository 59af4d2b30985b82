"""The integral of one batch's likelihood over its effects, with its derivatives.

The nodes depend on the mode and the Hessian, and those on the parameters. The gradient includes that, by the
adjoint method, so it is exact however few the nodes are. docs/mathematics.md derives it.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import roots_hermitenorm

from ordformula.design.chain import Terms, accumulate, row_gradients
from ordformula.design.point import Cuts
from ordformula.design.sums import Sums
from ordformula.estimators.mixed.batches import Conditional, location_score
from ordformula.estimators.mixed.modes import Mode
from ordformula.numerics.arrays import Floats
from ordformula.numerics.elimination import Elimination
from ordformula.numerics.matrices import dense
from ordformula.optimize.newton import Derivatives

_STEP = 5e-4  # of the differences in the location that give third derivatives
_NEGLIGIBLE_SHARE = 1e-30
_REACH = 6.4  # from the mode, in the effects' own standard deviations; 15 points stay just within it


@cache
def gauss_hermite(points: int, width: int) -> tuple[Floats, Floats]:
    """The product rule's nodes, a column each, and the logs of its weights over the normal kernel."""
    nodes, weights = roots_hermitenorm(points)
    logs = np.log(weights / weights.sum()) + nodes**2 / 2
    grid = np.indices((points,) * width).reshape(width, -1)
    return nodes[grid], logs[grid].sum(axis=0)


def laplace(conditional: Conditional, mode: Mode) -> Derivatives:
    """Value and gradient by Laplace's method."""
    covariances = mode.hessian.inverse_among(conditional.batch.pattern.index)
    gradient = _through_mode(conditional, mode, np.zeros(len(mode.effects)), -0.5 * covariances, 1)
    return Derivatives(mode.value - mode.hessian.log_determinant / 2, gradient)


def quadrature(
    conditional: Conditional, mode: Mode, points: int, cells: int, information: bool
) -> Derivatives:
    """By adaptive quadrature for one factor, on about `cells` pairs of a row and a node at a time.

    The information is Louis's (1982): the posterior mean of the rows' own, less the variance of their score.
    """
    pattern, layout = conditional.batch.pattern, conditional.layout
    standard, log_weights = gauss_hermite(points, pattern.width)
    roots, log_determinant = _node_scales(conditional, mode, standard.max())
    nodes = mode.effects.reshape(-1, pattern.width).T[:, :, None] + np.einsum("gab,bk->agk", roots, standard)
    step = max(1, 2 * cells // len(pattern.blocks))
    pieces = [slice(start, start + step) for start in range(0, len(log_weights), step)]
    by_group = _summing(pattern.blocks, conditional.weight, pattern.n_blocks)

    def rows_at(piece: slice, information: bool) -> tuple[Cuts, Terms]:
        return conditional.at_nodes(nodes[:, :, piece].take(pattern.blocks, axis=1), information)

    def group_sums(values: Floats) -> Floats:
        return by_group @ values.reshape(len(pattern.blocks), -1)

    kept = rows_at(pieces[0], information) if len(pieces) == 1 else None
    logs = np.hstack([group_sums((kept or rows_at(piece, False))[1].value) for piece in pieces])
    logs += log_weights - 0.5 * np.square(nodes).sum(axis=0)
    highest = np.fmax.reduce(logs, axis=1, keepdims=True)
    shares = np.exp(logs - highest)
    shares[~(shares > _NEGLIGIBLE_SHARE)] = 0
    totals = shares.sum(axis=1, keepdims=True)
    shares /= totals
    value = float((highest + np.log(totals)).sum()) - log_determinant / 2

    sums, gradients, scores = None, -nodes, _Scores()
    for piece in pieces:
        cuts, terms = kept or rows_at(piece, information)
        weights = shares[:, piece].take(pattern.blocks, axis=0)
        if not shares[:, piece].all():  # so far out, a row's derivatives may have overflowed
            for array in terms[1 : 2 + information]:
                np.copyto(array, 0, where=weights.ravel() == 0)  # type: ignore[arg-type]
        score = location_score(cuts, terms.gradient).reshape(weights.shape)
        for column, load in enumerate(conditional.loads):
            gradients[column, :, piece] += group_sums(score * load[:, None])
        if information:
            scores.add(conditional, row_gradients(layout, cuts, terms.gradient), shares[:, piece])
        if conditional.batch.chunk.weight is not None:
            weights *= conditional.batch.chunk.weight[:, None]
        own: Sums = accumulate(layout, cuts, terms, weights.ravel())
        sums = own if sums is None else sums.__iadd__(own)
    assert sums is not None
    direct = sums.derivatives(layout)
    if direct.information is not None:
        direct.information.corner[:] -= scores.variance()

    gradients *= shares
    # The derivative of a Cholesky factor takes the lower triangle, with half of the diagonal.
    moments = np.einsum("gac,gcb->gab", np.einsum("ak,cgk->gac", standard, gradients), roots)
    moments = np.tril(moments) + np.tril(moments, -1).mT + np.eye(pattern.width)
    by_curvature = -0.5 * np.einsum("gac,gcd,gbd->abg", roots, moments, roots).take(pattern.blocks, axis=2)
    indirect = _through_mode(conditional, mode, gradients.sum(axis=2).T.ravel(), by_curvature, 0)
    return Derivatives(value, direct.gradient + indirect, direct.information)


def _node_scales(conditional: Conditional, mode: Mode, farthest: float) -> tuple[Floats, float]:
    """The roots and log determinant of the Hessian, raised so that no node lies beyond the prior's reach.

    A small group with a large variance has a wide posterior with steep sides. Scaled by its own Hessian, a
    long rule would spend most of its nodes where there is no mass, and step over the sides.
    """
    least, pattern = max((farthest / _REACH) ** 2, 1), conditional.batch.pattern
    raised = Elimination(pattern, conditional.loads, mode.curvature / least)
    return raised.roots / np.sqrt(least), raised.log_determinant + pattern.size * np.log(least)


class _Scores:
    """The posterior moments of each group's score, gathered over pieces of the nodes."""

    means: Any = 0
    squares: Any = 0

    def add(self, conditional: Conditional, gradients: Any, shares: Floats) -> None:
        n_groups, count = shares.shape
        pairs = (conditional.batch.pattern.blocks[:, None] * count + np.arange(count)).ravel()
        weight = conditional.batch.chunk.weight
        scores = _summing(pairs, 1.0 if weight is None else weight.repeat(count), shares.size) @ gradients
        weighted = scores * shares.reshape(-1, 1)
        self.squares += dense(weighted.T @ scores)
        self.means += _summing(np.arange(n_groups).repeat(count), 1.0, n_groups) @ weighted

    def variance(self) -> Floats:
        return self.squares - dense(self.means.T @ self.means)


def score_changes(conditional: Conditional, mode: Mode) -> Any:
    """The derivative in its location of each row's weighted gradient, at the modes."""
    effects = mode.effects.take(conditional.batch.pattern.index)[:, :, None]
    step, gradients = _difference_step(conditional) / 1000, []
    for extra in (None, step[:, None]):
        cuts, terms = conditional.at_nodes(effects, False, extra)
        gradients.append(row_gradients(conditional.layout, cuts, terms.gradient))
    return (gradients[1] - gradients[0]) * (conditional.weight / step)[:, None]


def joint_information(conditional: Conditional, mode: Mode) -> Floats:
    """That of the joint density with the effects maximised out: close to the fixed parameters' own."""
    pattern, layout = conditional.batch.pattern, conditional.layout
    cuts, terms = conditional.at_nodes(mode.effects.take(pattern.index)[:, :, None], True)
    cross = dense(pattern.matrix(conditional.loads).T @ score_changes(conditional, mode))
    own = accumulate(layout, cuts, terms, conditional.batch.chunk.weight).derivatives(layout).information
    assert own is not None
    return own.corner - cross.T @ mode.hessian.solve(cross)


def _through_mode(
    conditional: Conditional, mode: Mode, by_mode: Floats, by_curvature: Floats, direct: float
) -> Floats:
    """The gradient of a value that has these derivatives in the mode and in the Hessian's entries.

    `by_curvature` has each row's own entries. `direct` times the joint density's gradient is added.
    """
    batch, layout, loads = conditional.batch, conditional.layout, conditional.loads
    pattern, step = batch.pattern, _difference_step(conditional)
    effects = np.broadcast_to(mode.effects.take(pattern.index)[:, :, None], (*loads.shape, 3))
    cuts, terms = conditional.at_nodes(effects, False, np.outer(step, (-1, 0, 1)))
    by_loads = np.einsum("abn,bn->an", by_curvature, loads)
    # The weights of the first and second differences of each row's gradient.
    second = -np.einsum("an,an->n", by_loads, loads) * conditional.weight / step**2
    curvatures = location_score(cuts, terms.gradient).reshape(-1, 3) @ (1.0, -2.0, 1.0)
    adjoint = mode.hessian.solve(by_mode + pattern.scatter(loads, second * curvatures))
    first = pattern.gather(loads, adjoint) * conditional.weight / (2 * step)
    weights = np.column_stack([second - first, direct * conditional.weight - 2 * second, second + first])
    gradient = accumulate(layout, cuts, terms, weights.ravel()).derivatives(layout).gradient
    by_load = mode.score * adjoint.take(pattern.index) + 2 * mode.curvature * by_loads
    n_entries = len(conditional.entries[0])
    gradient[layout.location][-n_entries:] += (batch.columns @ by_load.T)[conditional.entries]
    return gradient


def _difference_step(conditional: Conditional) -> Floats:
    step = np.full(len(conditional.batch.chunk), _STEP * conditional.point.distribution.spread)
    return step if conditional.cuts.precision is None else step / conditional.cuts.precision


def _summing(targets: Any, weights: Floats | float, size: int) -> Any:
    """The matrix that adds each row, times its weight, to its target."""
    data = np.full(len(targets), weights)
    return sparse.csc_array((data, targets, np.arange(len(targets) + 1)), (size, len(targets)))
