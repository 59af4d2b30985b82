"""Subtracts the information that is missing because the random effects are not observed (Louis 1982).

It joins every two thresholds that one group meets, so it is dense. But it is slight for a change that is
confined to near thresholds. With very many, it is kept only in the rows and columns of a few, the knots, and
the others remain a band. docs/mathematics.md has the argument.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ordformula.design.point import Point
from ordformula.estimators.mixed.limits import MOST_KNOTS
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import Bordered
from ordformula.numerics.interleaved import Interleaved
from ordformula.numerics.matrices import dense

_SPACING = 0.4  # of the knots, in spreads of the latent distribution
_FEWEST_KNOTS = 20  # at even ranks; they serve where a scale effect leaves some rows a small spread


def less_missing(complete: Bordered, root: Any, point: Point) -> Bordered:
    """The complete information less `root` times its transpose. It may be overwritten."""
    if not len(complete.diagonal):
        complete.corner[:] -= dense(root @ root.T)
        return complete
    thresholds = point.inner[point.layout.thresholds] / point.distribution.spread
    knots = _knots(thresholds)
    result = Interleaved.of(complete, np.isin(np.arange(len(thresholds)), knots, invert=True))
    # The result is exact along these: the border's entries, which the other thresholds follow linearly.
    directions = sparse.block_diag([_hats(thresholds, knots), sparse.eye_array(len(complete.corner))], "csr")
    products = root @ (root.T @ directions)
    head, tail = result.split(products)
    result.edge[:] -= dense(head)
    result.corner[:] -= dense(tail + tail.T - directions.T @ products)
    return result


def _knots(thresholds: Floats) -> Ints:
    """Their positions, with the first and the last."""
    spaced = np.flatnonzero(np.diff(thresholds // _SPACING))
    stride = 1 + len(spaced) // (MOST_KNOTS - _FEWEST_KNOTS)
    return np.union1d(spaced[::stride], np.linspace(0, len(thresholds) - 1, _FEWEST_KNOTS).astype(int))


def _hats(thresholds: Floats, knots: Ints) -> Any:
    """The matrix that interpolates linearly from the knots to all the thresholds."""
    rows = np.arange(len(thresholds))
    below = np.minimum(knots.searchsorted(rows, "right"), len(knots) - 1) - 1
    low, high = thresholds[knots[below]], thresholds[knots[below + 1]]
    share = np.divide(thresholds - low, high - low, out=1.0 * (rows == rows[-1]), where=high > low)
    return sparse.csr_array((np.r_[1 - share, share], (np.r_[rows, rows], np.r_[below, below + 1])))
