"""A covariance matrix as an operator, so that a large one is never formed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.numerics.bordered import BandInverse, Factored, column_blocks


class TallRoot(NamedTuple):
    """A root that is made a few columns at a time, so that standard errors never need all of it."""

    columns: Callable[[slice], Floats]
    shape: tuple[int, int]


def _composed(function: Callable[[Floats], Floats], root: TallRoot, columns: slice) -> Floats:
    return function(root.columns(columns))


def _padded_root(factored: Factored, kept: Bools, columns: slice) -> Floats:
    root = factored.root(columns)
    if not kept.all():
        root, rows = np.zeros((len(kept), root.shape[1])), root
        root[kept] = rows
    return root if factored.definite else root * np.nan


@dataclass(frozen=True)
class Covariance:
    """root root', plus gain^2 times the inverse of a band on the rows `band_rows`."""

    given: Floats | TallRoot
    band: BandInverse | None = None
    band_rows: Ints = field(default_factory=lambda: np.empty(0, int))
    gain: float = 1.0

    @classmethod
    def inverse_of(cls, factored: Factored, kept: Bools) -> "Covariance":
        """Of a matrix of the `kept` rows; the others get zeros. NaN unless it is positive definite."""
        columns = partial(_padded_root, factored, kept)
        if factored.band is None:
            return cls(columns(slice(None)))
        band_rows = np.flatnonzero(kept)[: factored.n_band].astype(np.int32)
        return cls(TallRoot(columns, (len(kept), len(factored.complement))), factored.band, band_rows)

    @cached_property
    def root(self) -> Floats:
        if not isinstance(self.given, TallRoot):
            return self.given
        root = np.empty(self.given.shape)
        for columns in column_blocks(*root.shape):
            root[:, columns] = self.given.columns(columns)
        return root

    def mapped(self, function: Callable[[Floats], Floats], gain: float) -> "Covariance":
        """The covariance after a square linear map, given as its action on columns and on the band."""
        if not isinstance(self.given, TallRoot):
            return replace(self, given=function(self.given), gain=gain)
        return replace(
            self, given=TallRoot(partial(_composed, function, self.given), self.given.shape), gain=gain
        )

    def diagonal(self) -> Floats:
        given, variances = self.given, np.zeros(self.given.shape[0])
        for part in (
            map(given.columns, column_blocks(*given.shape)) if isinstance(given, TallRoot) else [given]
        ):
            variances += np.einsum("ij,ij->i", part, part)
        if self.band is not None:
            variances[self.band_rows] += self.gain**2 * self.band.variances()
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


@dataclass(frozen=True)
class Replicated(Covariance):
    """From replicates, whose departures after the map are known, so that it need not be taken as linear."""

    natural: Floats = field(kw_only=True)

    def mapped(self, function: Callable[[Floats], Floats], gain: float) -> Covariance:
        return Covariance(self.natural)
