"""A covariance matrix as an operator, so that a large one is never formed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import BandInverse


@dataclass(frozen=True)
class Covariance:
    """root root', plus gain^2 times the inverse of a band on the rows `band_rows`."""

    root: Floats
    band: BandInverse | None = None
    band_rows: Ints = field(default_factory=lambda: np.empty(0, int))
    gain: float = 1.0

    def diagonal(self) -> Floats:
        variances = np.einsum("ij,ij->i", self.root, self.root)
        if self.band is not None:
            variances[self.band_rows] += self.gain**2 * self.band.variances
        return variances

    def variances(self, jacobian: Any) -> Floats:
        """The variance of each row of a dense or sparse matrix times the parameters."""
        moved = jacobian @ self.root
        variances = np.einsum("ij,ij->i", moved, moved)
        if self.band is not None:
            variances += self.gain**2 * self.band.quadratic(jacobian[:, self.band_rows])
        return variances

    def of(self, jacobian: Floats) -> Floats:
        """The covariance matrix of a dense matrix times the parameters."""
        return self._gram(jacobian @ self.root, jacobian[:, self.band_rows])

    def block(self, positions: Ints) -> Floats:
        """The covariance matrix of some of the parameters."""
        return self._gram(self.root[positions], (positions[:, None] == self.band_rows).astype(float))

    def _gram(self, root: Floats, on_band: Floats) -> Floats:
        matrix = root @ root.T
        if self.band is not None:
            matrix += self.gain**2 * on_band @ self.band.solve(on_band.T)
        return matrix
