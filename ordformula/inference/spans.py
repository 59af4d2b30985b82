"""The null space of a design's aliased columns, in the natural parameters."""

import numpy as np

from ordformula.design.aliasing import null_spaces
from ordformula.estimation.estimate import Estimate
from ordformula.estimation.sizes import MOST_BESIDE_LEVELS
from ordformula.fitted.model import FittedModel
from ordformula.numerics.arrays import Floats


def column_spreads(fitted: FittedModel) -> Floats:
    """For each parameter, the size of its column, by which its units can be removed."""
    layout, basis, spreads = fitted.layout, fitted.basis, np.ones(fitted.layout.size)
    spreads[layout.nominal] = np.repeat(basis.nominal.spread, layout.n_thresholds)
    spreads[layout.location], spreads[layout.scale] = basis.location.spread, basis.scale.spread
    return spreads


def idle_moves(estimate: Estimate) -> dict[int, Floats]:
    """For each aliased parameter, a null vector of the effects, times `column_spreads`."""
    layout, basis, spreads, found = estimate.layout, estimate.basis, column_spreads(estimate), {}
    if layout.size * estimate.aliased.sum() > MOST_BESIDE_LEVELS:
        layout.require_dense("With so many aliased columns, anova()", "Remove the redundant terms.")
    spaces = null_spaces(estimate.source, basis, layout, estimate.held, estimate.aliased, estimate.estimated)
    for parts, places, aliased, vectors in spaces:
        bases = [getattr(basis, part) for part in parts]
        pieces = np.split(vectors[1:], np.cumsum([len(own.spread) for own in bases[:-1]], dtype=int))
        if "nominal" in parts:
            pieces[0] += basis.lent(pieces[1])
        natural = np.vstack([own.natural(piece) for own, piece in zip(bases, pieces, strict=True)])
        for column, weights in zip(np.flatnonzero(aliased), natural.T, strict=True):
            whole = np.zeros(layout.size)
            whole[np.concatenate(places)] = np.repeat(weights, list(map(len, places)))
            for cut, position in enumerate(places[column]):
                # A nominal effect depends only on those at its own threshold.
                same_cut = np.arange(layout.size) % len(places[column]) == cut
                found[position] = whole * spreads * same_cut
    return found
