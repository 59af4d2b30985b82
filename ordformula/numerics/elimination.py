"""Algebra on I + A' diag(w) A, where each row of A has a few entries: one block from each of some factors.

The first factor's part of the matrix is block diagonal, and is eliminated. What remains falls apart into
connected components, which are small for nested factors and one dense matrix for crossed ones.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ordformula.numerics.arrays import Floats, Ints

_STACKED_UP_TO = 32  # larger components repay a call of their own
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Pattern:
    """`index` has a column for each row of A: the positions of its entries.

    Its first `width` rows belong to the first factor, whose `n_blocks` blocks lead the `size` positions.
    """

    index: Ints
    width: int
    n_blocks: int
    size: int

    @property
    def n_leading(self) -> int:
        return self.width * self.n_blocks

    @property
    def is_block_diagonal(self) -> bool:
        return self.n_leading == self.size

    @cached_property
    def blocks(self) -> Ints:
        """Each row's block of the first factor."""
        return self.index[0] if self.width == 1 else self.index[0] // self.width

    @cached_property
    def components(self) -> Ints:
        """A label for each position, the same for those that rows connect."""
        from scipy.sparse.csgraph import connected_components

        ends = np.tile(self.index[0], len(self.index)), self.index.ravel()
        graph = sparse.coo_array((np.ones(self.index.size, bool), ends), (self.size, self.size))
        return connected_components(graph, directed=False)[1]

    @cached_property
    def members(self) -> list[Ints]:
        """The remaining positions, counted from 0: for each size of component, a row for each component."""
        labels = self.components[self.n_leading :]
        order = np.argsort(labels, kind="stable")
        sizes = np.bincount(labels)[labels[order]]
        return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]

    @cached_property
    def places(self) -> Ints:
        """Each remaining position's place within its component."""
        places = np.empty(self.size - self.n_leading, np.intp)
        for members in self.members:
            places[members] = np.arange(members.shape[1])
        return places

    @property
    def dense_shape(self) -> tuple[int, int]:
        """Of the array that holds the remaining components: their positions, by the largest's size."""
        return (0, 0) if self.is_block_diagonal else (len(self.places), self.members[-1].shape[1])

    def by_place(self, matrix: Any) -> Floats:
        """A sparse matrix among the remaining positions, in an array of `dense_shape`."""
        places = self.places.astype(matrix.indices.dtype).take(matrix.indices)
        return sparse.csr_array((matrix.data, places, matrix.indptr), self.dense_shape).toarray()

    def gather(self, entries: Floats, vector: Floats) -> Floats:
        """A times a vector."""
        return np.einsum("an,an->n", entries, vector.take(self.index))

    def scatter(self, entries: Floats, weights: Floats) -> Floats:
        """A' times a vector."""
        return np.bincount(self.index.ravel(), (entries * weights).ravel(), self.size)

    def matrix(self, entries: Floats) -> Any:
        """A itself."""
        return sparse.csr_array((entries.T.ravel(), *self._compressed), (entries.shape[1], self.size))

    @cached_property
    def _compressed(self) -> tuple[Ints, Ints]:
        return self.index.T.ravel(), np.arange(0, self.index.size + 1, len(self.index))


class Elimination:
    """The factorisation. It raises LinAlgError if the matrix is not positive definite.

    Attributes:
        roots: For each block B of the first factor, the upper triangular C with C C' = inverse(B).
    """

    def __init__(self, pattern: Pattern, entries: Floats, weights: Floats) -> None:
        width, border = pattern.width, None
        blocks = np.empty((pattern.n_blocks, width, width))
        for one, other in combinations_with_replacement(range(width), 2):
            sums = np.bincount(pattern.blocks, weights * entries[one] * entries[other], len(blocks))
            blocks[:, one, other] = blocks[:, other, one] = sums + (one == other)
        if not pattern.is_block_diagonal:
            border = pattern.matrix(entries * weights).T @ pattern.matrix(entries)[:, pattern.n_leading :]
        self._factorize(pattern, blocks, border)

    @classmethod
    def of_matrix(cls, matrix: sparse.csr_array, width: int, n_blocks: int) -> "Elimination":
        """From the whole matrix, in place of A and w."""
        size, split, self = matrix.shape[0], width * n_blocks, cls.__new__(cls)
        head, blocks = matrix[:split, :split].tocoo(), np.zeros((split, width))
        blocks[head.row, head.col % width] = head.data
        pattern = Pattern(np.array(matrix.nonzero()), width, n_blocks, size)
        border = (matrix - sparse.eye_array(size))[:, split:] if split < size else None
        self._factorize(pattern, blocks.reshape(-1, width, width), border)
        return self

    def _factorize(self, pattern: Pattern, blocks: Floats, border: Any) -> None:
        """`border` has the columns of A' diag(w) A after the first factor's, if there are any."""
        self.pattern = pattern
        self.roots, self.log_determinant = _inverse_roots(blocks)
        self._inverses = np.einsum("gac,gbc->gab", self.roots, self.roots)
        if border is None:
            return
        border, split, steps = border.tocsr(), pattern.n_leading, np.arange(pattern.n_blocks + 1)
        self._reach = sparse.bsr_array((self._inverses, steps[:-1], steps)).tocsr() @ border[:split]
        by_place = pattern.by_place(border[split:]) - pattern.by_place(border[:split].T.tocsr() @ self._reach)
        by_place[np.arange(len(by_place)), pattern.places] += 1
        self._lowers = [_cholesky(by_place[:, : own.shape[1]].take(own, axis=0)) for own in pattern.members]
        self.log_determinant += sum(map(_log_determinant, self._lowers))

    @cached_property
    def _rest(self) -> Floats:
        """The inverse's entries between each remaining position and each place in its component."""
        by_place = np.zeros(self.pattern.dense_shape)
        for members, lowers in zip(self.pattern.members, self._lowers, strict=True):
            size = members.shape[1]
            if size <= _STACKED_UP_TO:
                by_place[members, :size] = np.linalg.inv(lowers @ lowers.mT)
                continue
            for own, lower in zip(members, lowers, strict=True):
                upper = lapack.dpotri(lower.T)[0]
                np.fill_diagonal(upper, upper.diagonal() / 2)
                by_place[own, :size] = upper + upper.T
        return by_place

    def solve(self, right: Floats) -> Floats:
        """The inverse times a vector or a matrix."""
        return self.root_times(self.whitened(right.reshape(len(right), -1))).reshape(right.shape)

    def root_times(self, columns: Floats) -> Floats:
        """C times a matrix, where C C' is the inverse."""
        head = _blocks_times(self.roots, columns[: self.pattern.n_leading])
        if self.pattern.is_block_diagonal:
            return head
        tail = self._divided(columns[len(head) :].copy(), transposed=True)
        return np.vstack([head - self._reach @ tail, tail])

    def whitened(self, columns: Floats) -> Floats:
        """C' times a matrix."""
        head = columns[: self.pattern.n_leading]
        if self.pattern.is_block_diagonal:
            return _blocks_times(self.roots.mT, head)
        tail = self._divided(columns[len(head) :] - self._reach.T @ head, transposed=False)
        return np.vstack([_blocks_times(self.roots.mT, head), tail])

    def _divided(self, tail: Floats, transposed: bool) -> Floats:
        """In place, by the Cholesky factors of the remaining components."""
        for members, lowers in zip(self.pattern.members, self._lowers, strict=True):
            if members.shape[1] <= _STACKED_UP_TO:
                tail[members] = np.linalg.solve(lowers.mT if transposed else lowers, tail[members])
                continue
            for own, lower in zip(members, lowers, strict=True):
                tail[own] = lapack.dtrtrs(lower.T, tail[own], trans=int(not transposed))[0]
        return tail

    def inverse_among(self, index: Ints) -> Floats:
        """For each column of an index like the pattern's, the inverse's entries among its positions."""
        pattern, width = self.pattern, self.pattern.width
        blocks = index[0] // width
        if pattern.is_block_diagonal:
            return self._inverses[blocks].transpose(1, 2, 0)
        asked, blocks = np.unique(blocks, return_inverse=True)
        result, inverses = np.empty((len(index), *index.shape)), self._inverses[asked]
        rest = index[width:] - pattern.n_leading
        places = pattern.places[rest]
        result[width:, width:] = self._rest[rest[:, None], places]
        step = max(1, _CELLS_AT_ONCE // (width * self._rest.shape[1]))
        for start in range(0, len(asked), step):
            reach = self._reach[
                (asked[start : start + step, None] * width + np.arange(width)).ravel()
            ].tocoo()
            carried = (reach.tocsr() @ self._rest).reshape(-1, width, self._rest.shape[1])
            block, within = np.divmod(reach.row, width)
            products = reach.data[:, None] * carried[block, :, pattern.places[reach.col]]
            np.add.at(inverses, (start + block, within), products)
            rows = np.flatnonzero((blocks >= start) & (blocks < start + step))
            cross = -carried[blocks[rows] - start, :, places[:, rows]]
            result[width:, :width, rows] = cross.transpose(0, 2, 1)
        result[:width, width:] = result[width:, :width].transpose(1, 0, 2)
        result[:width, :width] = inverses[blocks].transpose(1, 2, 0)
        labels = pattern.components[index]
        return result * (labels[:, None] == labels)


def _inverse_roots(matrices: Floats) -> tuple[Floats, float]:
    """The transposed inverses of the Cholesky factors, and the sum of the log determinants."""
    if matrices.shape[1] == 1 and matrices.min() > 0:  # LAPACK's cost for each matrix would dominate
        return 1 / np.sqrt(matrices), float(np.log(matrices).sum())
    lowers = np.linalg.cholesky(matrices)
    return np.linalg.inv(lowers).mT, _log_determinant(lowers)


def _cholesky(matrices: Floats) -> Floats:
    """The lower factors of a stack, which may be overwritten."""
    if matrices.shape[1] <= _STACKED_UP_TO:
        return np.linalg.cholesky(matrices)
    if any(lapack.dpotrf(matrix.T, overwrite_a=True)[1] for matrix in matrices):
        raise np.linalg.LinAlgError
    return matrices


def _log_determinant(lowers: Floats) -> float:
    return 2 * float(np.log(np.einsum("gaa->ga", lowers)).sum())


def _blocks_times(blocks: Floats, columns: Floats) -> Floats:
    if blocks.shape[1] == 1:
        return blocks[:, 0] * columns
    return (blocks @ columns.reshape(*blocks.shape[:2], -1)).reshape(columns.shape)
