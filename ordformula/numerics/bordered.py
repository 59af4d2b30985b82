"""Symmetric matrices made of a tridiagonal band and a dense border.

A dense matrix is the case with an empty band. With a band of 100,000 the dense form would take 80 GB.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.numerics.matrices import dense

_EMPTY = np.empty(0)
_MOST_AT_ONCE = 500_000


def column_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Few enough columns at a time that the temporaries of a very tall matrix stay small."""
    step = max(1, _MOST_AT_ONCE // n_rows, n_columns // 16)
    return [slice(start, start + step) for start in range(0, n_columns, step)]


@dataclass(frozen=True)
class Bordered:
    """[[band, edge], [edge', corner]]. `beside[i]` joins band entries i and i + 1; its last value is 0."""

    diagonal: Floats
    beside: Floats
    edge: Floats
    corner: Floats

    @classmethod
    def from_dense(cls, matrix: Floats) -> "Bordered":
        return cls(_EMPTY, _EMPTY, np.empty((0, len(matrix))), matrix)

    def __add__(self, other: "Bordered") -> "Bordered":
        return Bordered(
            self.diagonal + other.diagonal,
            self.beside + other.beside,
            self.edge + other.edge,
            self.corner + other.corner,
        )

    def __matmul__(self, columns: Floats) -> Floats:
        head, tail = np.split(columns, [len(self.diagonal)])
        top = self.diagonal[:, None] * head + self.edge @ tail
        top[:-1] += self.beside[:-1, None] * head[1:]
        top[1:] += self.beside[:-1, None] * head[:-1]
        return np.vstack([top, self.edge.T @ head + self.corner @ tail])

    def is_finite(self) -> bool:
        total = self.corner.sum() + (self.diagonal.sum() + self.edge.sum() if len(self.diagonal) else 0)
        return bool(np.isfinite(total))

    def scaled(self, factors: Floats) -> "Bordered":
        """Multiply each row and each column by its factor."""
        head, tail = factors[: len(self.diagonal)], factors[len(self.diagonal) :]
        corner = self.corner * tail
        corner *= tail[:, None]
        if not len(head):
            return Bordered(_EMPTY, _EMPTY, self.edge, corner)
        beside = self.beside * head * np.roll(head, -1)
        edge = self.edge * tail
        edge *= head[:, None]
        return Bordered(self.diagonal * head**2, beside, edge, corner)

    def restricted(self, keep: Bools) -> "Bordered":
        """Only the kept rows and columns."""
        if keep.all():
            return self
        head, tail = keep[: len(self.diagonal)], keep[len(self.diagonal) :]
        beside = (self.beside * np.roll(head, -1))[head]
        return Bordered(self.diagonal[head], beside, self.edge[head][:, tail], self.corner[tail][:, tail])

    def extended(self, cross: Floats, corner: Floats) -> "Bordered":
        """Append rows and columns to the border."""
        head, tail = cross[: len(self.diagonal)], cross[len(self.diagonal) :]
        grown = np.vstack([np.hstack([self.corner, tail]), np.hstack([tail.T, corner])])
        return Bordered(self.diagonal, self.beside, np.hstack([self.edge, head]), grown)

    def substituted(self, positions: Ints, coupling: Floats) -> "Bordered":
        """The matrix when the entries at `positions` follow the border's as `coupling @ x`."""
        band = len(self.diagonal)
        picks = np.zeros((coupling.shape[1], len(positions)))
        picks[positions, np.arange(len(positions))] = 1
        columns = self @ picks
        change = (columns + 0.5 * coupling.T @ columns[positions]) @ coupling[:, band:]
        corner = self.corner + change[band:] + change[band:].T
        return Bordered(self.diagonal, self.beside, self.edge + change[:band], corner)


@dataclass(frozen=True)
class BandInverse:
    """The inverse of a positive definite tridiagonal matrix, never formed."""

    diagonal: Floats
    beside: Floats
    pivots: Floats
    multipliers: Floats

    @classmethod
    def of(cls, diagonal: Floats, beside: Floats) -> "BandInverse | None":
        """None where the band is not positive definite."""
        pivots, multipliers, failed = lapack.dpttrf(diagonal, beside[:-1])
        return None if failed else cls(diagonal, beside, pivots, multipliers)

    def solve(self, right: Floats) -> Floats:
        return lapack.dpttrs(self.pivots, self.multipliers, right)[0] if right.size else right

    @cached_property
    def _variances(self) -> Floats:
        return self.variances()

    def variances(self) -> Floats:
        """The inverse's diagonal, from the pivots of eliminating downwards and upwards."""
        upwards = lapack.dpttrf(self.diagonal[::-1], self.beside[-2::-1])[0][::-1]
        return 1 / (self.pivots + upwards - self.diagonal)

    def quadratic(self, rows: Any) -> Floats:
        """r' inverse r for each row r; without a solve for sparse rows that touch only two neighbours."""
        if sparse.issparse(rows):
            rows = sparse.csr_array(rows)
            neighbours = rows[:, :-1].multiply(rows[:, 1:])
            if np.all((rows != 0).sum(axis=1) <= 1 + ((neighbours != 0).sum(axis=1) == 1)):
                covariances = -self.multipliers * self._variances[1:]
                return rows.power(2) @ self._variances + 2 * (neighbours @ covariances)
        result = np.empty(rows.shape[0])
        step = max(1, 2_000_000 // len(self.pivots))
        for start in range(0, len(result), step):
            part = dense(rows[start : start + step])
            result[start : start + step] = np.einsum("ij,ji->i", part, self.solve(part.T))
        return result


class Factored:
    """A factorisation that always solves: where the matrix is not positive definite, a nearby one that is."""

    def __init__(self, matrix: Bordered) -> None:
        self.definite = True
        self.band: BandInverse | None = None
        self._edge, self.n_band = matrix.edge, len(matrix.edge)
        self.complement = matrix.corner
        if len(matrix.diagonal):
            self.band = self._damped_band(matrix)
            self.complement = matrix.corner.copy()
            for columns in column_blocks(*matrix.edge.shape):
                self.complement[:, columns] -= matrix.edge.T @ self.band.solve(matrix.edge[:, columns])
        self._cholesky: Floats
        self._cholesky, failed = lapack.dpotrf(self.complement) if self.complement.size else (_EMPTY, 0)
        self.negative_curvature: Floats | None = None  # a direction of negative curvature
        self._repaired_root: Floats | None = None
        if failed:
            self.definite = False
            self._repair()

    def _damped_band(self, matrix: Bordered) -> BandInverse:
        size = np.abs(matrix.diagonal) + np.abs(matrix.beside) + 1e-12
        band, damping = BandInverse.of(matrix.diagonal, matrix.beside), 1e-13
        while band is None:
            self.definite = False
            band, damping = BandInverse.of(matrix.diagonal + damping * size, matrix.beside), damping * 10
        return band

    def _repair(self) -> None:
        """Eigenvalue modification: take their magnitudes, so that the step leads away from a saddle point."""
        size = np.abs(self.complement.diagonal())
        unit = 1 / np.sqrt(size + 1e-10 * size.max() + 1e-30)
        values, vectors = np.linalg.eigh(self.complement * unit * unit[:, None])
        self._repaired_root = unit[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-10))
        # Judged also in the matrix's own units, where rounding error on a flat ridge stays small.
        if values[0] < -1e-4 * max(1, 10 * float(np.square(unit * vectors[:, 0]).sum())):
            self.negative_curvature = self.with_band(self._repaired_root[:, 0])

    @property
    def smallest_pivot(self) -> float:
        """The border's smallest pivot: near 0 if the matrix is nearly singular."""
        if not self.definite:
            return 0.0
        return float(self._cholesky.diagonal().min()) ** 2 if self.complement.size else np.inf

    @property
    def log_determinant(self) -> float:
        """NaN unless the matrix is positive definite."""
        if not self.definite:
            return np.nan
        band = 0.0 if self.band is None else np.log(self.band.pivots).sum()
        return float(band + 2 * np.log(self._cholesky.diagonal()).sum())

    def with_band(self, tail: Floats) -> Floats:
        """Extend directions in the border by the band entries that keep the band's gradient unchanged."""
        if self.band is None:
            return tail
        return np.concatenate([self.band.solve(self._edge @ -tail), tail])

    def solve(self, right: Floats) -> Floats:
        head, tail = right[: self.n_band], right[self.n_band :]
        if self.band is not None:
            tail = tail - self._edge.T @ self.band.solve(head)
        if self._repaired_root is not None:
            tail = self._repaired_root @ (self._repaired_root.T @ tail)
        elif tail.size:
            tail = lapack.dpotrs(self._cholesky, tail)[0]
        if self.band is None:
            return tail
        return np.concatenate([self.band.solve(head - self._edge @ tail), tail])

    @cached_property
    def _border_root(self) -> Floats:
        if self._repaired_root is not None:
            return self._repaired_root
        return lapack.dtrtri(self._cholesky)[0] if self.complement.size else self.complement

    def root(self, columns: slice = slice(None)) -> Floats:
        """Columns of R, such that the inverse is R R' plus the band's own inverse."""
        return self.with_band(self._border_root[:, columns])
