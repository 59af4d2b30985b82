"""Adaptive quadrature for one grouping factor, with its derivatives.

The rows' derivatives are averaged over the nodes first, so the chain rule meets each row once.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ordformula.estimators.mixed.conditional import Conditional, RowGradient, RowInformation
from ordformula.estimators.mixed.laplace import Adjoint
from ordformula.estimators.mixed.modes import Mode
from ordformula.estimators.mixed.rules import Rule
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.elimination import Elimination
from ordformula.optimize.newton import Derivatives

_NEGLIGIBLE_SHARE = 1e-30
_REACH = 6.4  # from the mode, in the effects' own standard deviations; 15 points stay just within it


def quadrature(
    conditional: Conditional, mode: Mode, rule: Rule, cells: int, information: bool
) -> tuple[Derivatives, Any]:
    """On about `cells` pairs of a row and a node at a time.

    Louis's (1982) information is the posterior mean of the rows' own, less the variance V V' of their score.
    This gives the derivatives with that mean, and V.
    """
    pattern, loads = conditional.batch.pattern, conditional.loads
    roots, log_determinant = _node_scales(conditional, mode, rule.basis[1:].max())
    # Each group's nodes are its map times the basis.
    maps = np.concatenate([mode.effects.reshape(-1, pattern.width, 1), roots], axis=2)
    posterior = _Posterior(conditional, mode, rule, maps, information)
    for piece in np.array_split(np.arange(rule.size), posterior.n_pieces(cells)):
        posterior.add(slice(piece[0], piece[-1] + 1))
    totals = posterior.shares.sum(axis=1)
    shares, per_row = posterior.shares / totals[:, None], conditional.weight / totals.take(pattern.blocks)
    value = float((mode.values + np.log(totals)).sum()) - log_determinant / 2

    gradients = posterior.gradients * per_row
    scores = -gradients.sum(axis=1)
    # The posterior means of the joint density's gradient in the effects, times each row of the basis.
    moments = np.array([pattern.scatter(loads, one) for one in scores]).T.reshape(maps.shape)
    moments -= maps @ (shares @ rule.products.T).reshape(len(maps), len(scores), -1)
    # The derivative of a Cholesky factor takes the lower triangle, with half of the diagonal.
    lower = np.tril(np.einsum("gca,gcb->gab", moments[:, :, 1:], roots))
    middle = lower + np.tril(lower, -1).mT + np.eye(pattern.width)
    by_hessian = -0.5 * np.einsum("gac,gcd,gbd->abg", roots, middle, roots).take(pattern.blocks, axis=2)
    indirect = Adjoint(conditional, mode, moments[:, :, 0].ravel(), by_hessian).gradient
    row_maps = posterior.row_maps
    gradient = RowGradient(
        gradients[0] + indirect.cuts, np.einsum("abn,bn->an", row_maps, scores) + indirect.loads
    )
    if not information:
        return conditional.derivatives(value, gradient, None), None
    within = posterior.informations * per_row
    cross = np.einsum("abn,bcn->acn", row_maps, -within.sum(axis=1))
    half = np.einsum("abn,bcn->acn", row_maps, posterior.curvatures * per_row)
    by_row = RowInformation(within[0], cross, np.einsum("acn,bcn->abn", half, row_maps))
    return conditional.derivatives(value, gradient, by_row), posterior.score_root(shares)


def _node_scales(conditional: Conditional, mode: Mode, farthest: float) -> tuple[Floats, float]:
    """The roots and log determinant of the Hessian, raised so that no node lies beyond the prior's reach.

    A small group with a large variance has a wide posterior with steep sides. Scaled by its own Hessian, a
    long rule would spend most of its nodes where there is no mass, and step over the sides.
    """
    least, pattern, raised = max((farthest / _REACH) ** 2, 1), conditional.batch.pattern, mode.hessian
    if least > 1 or not isinstance(raised, Elimination):
        raised = Elimination(pattern, conditional.loads, mode.curvature / least)
    return raised.roots / np.sqrt(least), raised.log_determinant + pattern.size * np.log(least)


class _Posterior:
    """Sums over the nodes, weighted by each node's share. Shares are relative to the density at the mode.

    Attributes:
        gradients: The rows' gradients in their cuts, times each row of the basis; `informations` likewise.
        curvatures: The rows' information in their shift, times each pair of rows of the basis.
    """

    gradients: Any = 0.0
    informations: Any = 0.0
    curvatures: Any = 0.0

    def __init__(
        self, conditional: Conditional, mode: Mode, rule: Rule, maps: Floats, information: bool
    ) -> None:
        self.conditional, self.rule, blocks = conditional, rule, conditional.batch.pattern.blocks
        self.nodes = (maps.reshape(-1, len(rule.basis)) @ rule.basis).reshape(*maps.shape[:2], -1)
        self.row_maps = maps.transpose(1, 2, 0).take(blocks, axis=2)
        # The cuts at the nodes are these times the basis.
        self.cuts = np.empty((len(rule.basis), *conditional.cuts.z.shape))
        self.cuts[:] = -np.einsum("an,abn->bn", conditional.loads, self.row_maps)[:, None]
        self.cuts[0] += conditional.cuts.z
        self.shares = rule.log_weights - np.einsum("gak,gak->gk", self.nodes, self.nodes) / 2
        self.shares -= mode.values[:, None]
        self.scores = _Scores(conditional, rule.size) if information else None

    def n_pieces(self, cells: int) -> int:
        return min(self.shares.shape[1], 1 + self.shares.shape[1] * self.cuts.shape[2] // cells)

    def add(self, piece: slice) -> None:
        conditional, basis, shares = self.conditional, self.rule.basis[:, piece], self.shares[:, piece]
        (size, count), (n_slots, n_rows) = basis.shape, conditional.cuts.z.shape
        z = (self.cuts.reshape(size, -1).T @ basis).reshape(n_slots, -1)
        y, distribution = conditional.batch.chunk.y.repeat(count), conditional.point.distribution
        value, gradient, information = conditional.model.terms(z, y, distribution, self.scores is not None)
        shares += conditional.batch.by_group @ value.reshape(n_rows, count)
        np.exp(shares, out=shares)
        shares[~(shares > _NEGLIGIBLE_SHARE)] = 0
        weights = shares.take(conditional.batch.pattern.blocks, axis=0).ravel()
        if not shares.all():  # so far out, a row's derivatives may have overflowed
            for array in (gradient, information)[: 1 + (self.scores is not None)]:
                array[..., np.flatnonzero(weights == 0)] = 0
        if self.scores is not None:
            self.scores.add(piece, gradient, z)
            information *= weights
            self.informations += (basis @ information.reshape(-1, count).T).reshape(
                size, n_slots, n_slots, -1
            )
            curvature = information.reshape(-1, n_rows, count).sum(axis=0)
            self.curvatures += (self.rule.products[:, piece] @ curvature.T).reshape(size, size, -1)
        gradient *= weights
        self.gradients += (basis @ gradient.reshape(-1, count).T).reshape(size, n_slots, -1)

    def score_root(self, shares: Floats) -> Any:
        assert self.scores is not None
        return self.scores.root(self.nodes, shares)


class _Scores:
    """Each group's score at each node."""

    def __init__(self, conditional: Conditional, n_nodes: int) -> None:
        self.conditional, (n_slots, n_rows) = conditional, conditional.cuts.z.shape
        weight = np.broadcast_to(conditional.weight, n_rows)
        jacobians = [conditional.by_row(np.outer(unit, weight)) for unit in np.eye(n_slots)]
        if conditional.cuts.scale is not None:  # it also scales the row's shift
            jacobians.append(conditional.by_row(np.zeros((n_slots, n_rows)), by_scale=weight))
        pattern = conditional.batch.pattern
        self._to_fixed, self._pairs = _by_group(jacobians, pattern.blocks, pattern.n_blocks)
        self._to_columns = pattern.matrix(conditional.columns * -weight).T
        self._fixed = np.empty((self._to_fixed[0].shape[0], n_nodes))
        self._columns = np.empty((pattern.size, n_nodes))

    def add(self, piece: slice, gradient: Floats, z: Floats) -> None:
        cuts = self.conditional.cuts
        by_cut = gradient.reshape(*cuts.z.shape, -1)
        values, total = list(by_cut), by_cut.sum(axis=0)
        if cuts.scale is not None:
            values.append(total * (cuts.z[0, :, None] - z[0].reshape(total.shape)))
        self._fixed[:, piece] = sum(matrix @ one for matrix, one in zip(self._to_fixed, values, strict=True))
        self._columns[:, piece] = self._to_columns @ total

    def root(self, nodes: Floats, shares: Floats) -> Any:
        """Of the scores' posterior variance: a row for each parameter, and a column for each group's node."""
        (rows, columns), (n_groups, count) = self.conditional.entries, shares.shape
        entries = self._columns.reshape(nodes.shape)[:, rows] * nodes[:, columns]
        entries = _deviations(entries.swapaxes(0, 1), shares).reshape(len(rows), -1)
        if self._pairs is None:
            fixed = _deviations(self._fixed.reshape(-1, n_groups, count), shares)
            return np.vstack([fixed.reshape(-1, shares.size), entries])
        parameters, groups = np.divmod(self._pairs, n_groups)
        starts = count * parameters.searchsorted(np.arange(self.conditional.layout.random.start + 1))
        places = (count * groups[:, None] + np.arange(count)).ravel()
        fixed = sparse.csr_array(
            (_deviations(self._fixed, shares[groups]).ravel(), places, starts), (len(starts) - 1, shares.size)
        )
        return sparse.vstack([fixed, sparse.csr_array(entries)], format="csr")


def _deviations(values: Floats, shares: Floats) -> Floats:
    """From their mean over the nodes, times the roots of the shares. The values are overwritten."""
    values -= np.einsum("...k,...k->...", values, shares)[..., None]
    values *= np.sqrt(shares)
    return values


def _by_group(jacobians: list[Any], groups: Ints, n_groups: int) -> tuple[list[Any], Ints | None]:
    """Matrices that sum the rows' values times their Jacobians, for each pair of a parameter and a group.

    If the Jacobians are sparse, only some pairs occur, and those are returned too.
    """
    n_rows, width = jacobians[0].shape
    if not sparse.issparse(jacobians[0]):
        places = (groups[:, None] + n_groups * np.arange(width)).ravel()
        starts, shape = width * np.arange(n_rows + 1), (width * n_groups, n_rows)
        return [sparse.csc_array((one.ravel(), places, starts), shape) for one in jacobians], None
    keys = [n_groups * one.indices.astype(int) + groups.repeat(np.diff(one.indptr)) for one in jacobians]
    pairs, places = np.unique(np.concatenate(keys), return_inverse=True)
    ends = np.cumsum([len(own) for own in keys])
    return [
        sparse.csc_array((one.data, own, one.indptr), (len(pairs), n_rows))
        for one, own in zip(jacobians, np.split(places, ends[:-1]), strict=True)
    ], pairs
