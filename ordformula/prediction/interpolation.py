"""Piecewise polynomial interpolation along the latent scale, which saves evaluating at every point."""

from functools import partial

import numpy as np
from scipy import sparse

from ordformula.families.base import Distribution
from ordformula.numerics.arrays import Floats

_ORDER = 12
_CHEBYSHEV = (1 - np.cos(np.pi * (np.arange(_ORDER) + 0.5) / _ORDER)) / 2
_ACCURACY = 1e-8


def interpolation(points: Floats, width: float) -> tuple[Floats, sparse.csr_array]:
    """Ascending nodes, and the matrix that takes a smooth function from them to the ascending points.

    A panel of this width that holds few points has those points themselves as its nodes.
    """
    panel = np.floor((points - points[len(points) // 2]) / width)
    nodes, parts = [], []
    for own in np.split(points, np.flatnonzero(np.diff(panel)) + 1):
        length = own[-1] - own[0]
        if len(own) <= _ORDER or length < 1e-9 * width:
            nodes.append(own)
            parts.append(sparse.eye_array(len(own), format="csr"))
        else:
            nodes.append(own[0] + length * _CHEBYSHEV)
            parts.append(sparse.csr_array(_lagrange((own - own[0]) / length)))
    return np.concatenate(nodes), sparse.csr_array(sparse.block_diag(parts, format="csr"))


def panel_width(distribution: Distribution) -> float:
    """A width over which the distribution function is a polynomial to about eight digits."""
    starts = distribution.quantile(np.linspace(0.01, 0.99, 15))[:, None]
    between, width = np.linspace(0, 1, 25), 4 * distribution.spread
    for _ in range(10):
        exact, at_nodes = (
            distribution.tails(starts + width * (at - 0.5)).lower for at in (between, _CHEBYSHEV)
        )
        if np.abs(at_nodes @ _lagrange(between).T - exact).max() < _ACCURACY:
            break
        width *= 0.75
    return width


def _lagrange(positions: Floats) -> Floats:
    """Each node's weight at positions from 0 to 1."""
    basis = partial(np.polynomial.chebyshev.chebvander, deg=_ORDER - 1)
    return basis(2 * positions - 1) @ np.linalg.inv(basis(2 * _CHEBYSHEV - 1))
