"""Centring and scaling of the columns, so that units and origins never reach the optimizer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from ordformula.design.block import Block, Columns
from ordformula.numerics.arrays import Bools, Floats, Ints

_SAMPLE = 128


@dataclass(frozen=True)
class ColumnBasis:
    """Inner columns are (x - centre) / spread, times `mix` where some had to be orthogonalized.

    `dense` gives the positions of the dense columns. Location columns orthogonalized to nominal
    ones also get the inner nominal columns times `borrowed`.
    """

    centre: Floats
    spread: Floats
    dense: Ints
    mix: sparse.csr_array | None = None
    borrowed: sparse.csr_array | None = None

    @classmethod
    def learn(cls, columns: Columns) -> "ColumnBasis":
        """Any centre gives the same fit. A sample's quantiles are quick, and an outlier cannot move them."""
        positions = np.array(columns.positions, int)
        dense, rest = positions[: len(columns.dense)], positions[len(columns.dense) :]
        centre, spread = np.zeros(len(positions)), np.ones(len(positions))
        if len(dense):
            stride = max(1, columns.n_rows // _SAMPLE)
            sample = np.sort([column[::stride] for column in columns.dense], axis=1)
            centre[dense] = middle = sample[:, sample.shape[1] // 2]
            distances = np.sort(np.abs(sample - middle[:, None]), axis=1)
            typical = distances[:, distances.shape[1] * 2 // 3]
            negligible = np.maximum(1e-13 * np.abs(middle), 1e-100 * distances[:, -1])
            spread[dense] = typical
            for flat in (typical <= negligible).nonzero()[0]:  # mostly one value, as an indicator is
                spread[dense[flat]] = distances[flat, -1]
                if distances[flat, -1] <= negligible[flat]:
                    spread[dense[flat]] = np.abs(columns.dense[flat] - middle[flat]).max()
        if columns.sparse is not None:
            spread[rest] = abs(columns.sparse).max(axis=0).toarray().ravel()
        spread[spread == 0] = 1
        return cls(centre, spread, dense)

    def uncentred(self, columns: list[int]) -> "ColumnBasis":
        centre, spread = self.centre.copy(), self.spread.copy()
        spread[columns] += np.abs(centre[columns])
        centre[columns] = 0
        return replace(self, centre=centre, spread=spread)

    def block(self, columns: Columns, rows: Ints) -> Block:
        dense = np.empty((len(columns.dense), len(rows)))
        centres, spreads = self.centre[self.dense].tolist(), self.spread[self.dense].tolist()
        for column, out, centre, spread in zip(columns.dense, dense, centres, spreads, strict=True):
            if column.flags.c_contiguous:
                column.take(rows, out=out, mode="clip")  # "clip" spares a buffer
            else:
                out[:] = column[rows]  # take would first copy the whole column
            out -= centre
            out *= 1 / spread
        block = Block(dense)
        if columns.sparse is not None:
            positions, part = np.array(columns.positions), columns.sparse[rows]
            data = part.data / self.spread[positions[len(dense) :]][part.indices]
            block = Block(dense, sparse.csr_array((data, part.indices, part.indptr), part.shape), positions)
            shift = -self.centre / self.spread
            shift[self.dense] = 0
            block = block.shifted(shift) if shift.any() else block
        return block if self.mix is None else block.combined(self.mix)

    def beside(self, other: "ColumnBasis") -> "ColumnBasis":
        """With another's columns after these. Any mixing is left out."""
        return ColumnBasis(
            np.append(self.centre, other.centre),
            np.append(self.spread, other.spread),
            np.append(self.dense, len(self.centre) + other.dense),
        )

    def widened(self, count: int) -> "ColumnBasis":
        """With more dense columns, which come last and are taken as they are."""
        mix = None if self.mix is None else sparse.block_diag([self.mix, sparse.eye_array(count)], "csr")
        wider = self.beside(ColumnBasis(np.zeros(count), np.ones(count), np.arange(count)))
        return replace(wider, mix=mix, borrowed=self.borrowed)

    def natural(self, inner: Floats) -> Floats:
        """Coefficients of the user's columns from those of the inner ones, along the first axis."""
        if self.mix is not None:
            inner = (self.mix @ inner.reshape(len(inner), -1)).reshape(inner.shape)
        return (inner.T / self.spread).T

    @property
    def is_only_scaled(self) -> Bools:
        """The inner columns that are a multiple of the user's."""
        found = self.centre == 0
        if self.mix is not None:
            found &= (self.mix != 0).sum(axis=0) == 1
        if self.borrowed is not None:
            found[: self.borrowed.shape[1]] &= (self.borrowed != 0).sum(axis=0) == 0
        return found

    def origin(self) -> Floats:
        """Minus the inner columns at the user's zero."""
        origin = self.centre / self.spread
        return origin if self.mix is None else origin @ self.mix


NO_COLUMNS = ColumnBasis(np.empty(0), np.empty(0), np.empty(0, int))


class RandomCovariance(Protocol):
    """How the random effects' inner parameters give standard deviations and correlations."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def in_latent_units(self) -> Bools:
        """Which parameters grow with the latent scale."""

    @property
    def start(self) -> Floats: ...

    def natural(self, inner: Floats) -> Floats: ...

    def inner(self, index: int, value: float) -> float:
        """The inner parameter that holds one natural parameter at a value."""

    def holding(self, held: Mapping[int, float]) -> "RandomCovariance":
        """The parameterization in whose inner parameters these natural ones can be held."""

    def adopt(self, other: Any, inner: Floats) -> Floats:
        """This parameterization's inner parameters from another's."""


@dataclass(frozen=True)
class Basis:
    """The bases of all the formulas. `power_columns` lists the location columns under each power."""

    location: ColumnBasis = NO_COLUMNS
    nominal: ColumnBasis = NO_COLUMNS
    scale: ColumnBasis = NO_COLUMNS
    offset: float | None = None
    power_columns: tuple[tuple[int, ...], ...] = ()
    random_covariance: RandomCovariance | None = None
    aliased: tuple[int, ...] = ()  # location columns whose coefficients must stay at 0
    # On the inner nominal and location columns; only where a shape is estimated.
    offset_slopes: tuple[Floats, Floats] | None = None

    @property
    def is_orthogonalized(self) -> bool:
        """Whether some columns were orthogonalized."""
        return any(part.mix is not None for part in (self.location, self.nominal, self.scale))

    def lent(self, location: Floats) -> Floats:
        """The effects of the inner nominal columns that these inner location effects carry with them."""
        lent = np.zeros((len(self.nominal.spread), *location.shape[1:]))
        if (borrowed := self.location.borrowed) is not None:  # a score test appends columns to either part
            lent[: borrowed.shape[0]] = borrowed @ location[: borrowed.shape[1]]
        return lent
