"""A bordered matrix whose border has entries in among those of its tridiagonal band."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from ordformula.numerics.arrays import Bools
from ordformula.numerics.bordered import Bordered


@dataclass(frozen=True)
class Interleaved(Bordered):
    """`in_band` marks the band's entries among the leading ones."""

    in_band: Bools = field(kw_only=True)

    @classmethod
    def of(cls, matrix: Bordered, in_band: Bools) -> "Interleaved":
        """The same matrix, with the unmarked entries of its leading band moved to the border."""
        assert matrix.beside is not None
        moved = np.flatnonzero(~in_band)
        columns = sparse.diags_array(
            [matrix.beside[:-1], matrix.diagonal, matrix.beside[:-1]], offsets=[-1, 0, 1], format="csc"
        )[:, moved]
        edge = sparse.hstack([columns, sparse.coo_array(matrix.edge.shape)], "csr")[in_band].toarray()
        edge[:, len(moved) :] = matrix.edge[in_band]
        corner = np.block(
            [[columns[moved].toarray(), matrix.edge[moved]], [matrix.edge[moved].T, matrix.corner]]
        )
        beside = (matrix.beside * np.roll(in_band, -1))[in_band]
        return cls(matrix.diagonal[in_band], beside, edge, corner, in_band=in_band)

    @property
    def band(self) -> Any:
        return np.flatnonzero(self.in_band)

    def split(self, values: Any) -> tuple[Any, Any]:
        in_band = self._among(values.shape[0])
        return values[in_band], values[~in_band]

    def joined(self, head: Any, tail: Any) -> Any:
        in_band = self._among(len(head) + len(tail))
        values = np.empty((len(in_band), *tail.shape[1:]), tail.dtype)
        values[in_band], values[~in_band] = head, tail
        return values

    def _among(self, size: int) -> Bools:
        return np.pad(self.in_band, (0, size - len(self.in_band)))

    def __add__(self, other: Bordered) -> Bordered:
        return super().__add__(other if isinstance(other, Interleaved) else self.of(other, self.in_band))

    __radd__ = __add__

    def restricted(self, keep: Bools) -> Bordered:
        kept = super().restricted(keep)
        if not isinstance(kept, Interleaved):
            return kept
        return replace(kept, in_band=self.in_band[keep[: len(self.in_band)]])
