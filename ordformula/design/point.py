"""One value of all the parameters, and the cuts that it gives each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordformula.design.basis import Basis
from ordformula.design.block import Block
from ordformula.design.layout import Layout
from ordformula.design.rows import Chunk, Rows
from ordformula.families.base import Distribution
from ordformula.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Cuts:
    """The standardised cuts z, a row for each slot, with the columns that they are made of.

    The slots are all the cuts or, in a `window`, only the two on either side of each row's response.
    There the slot beyond an end level holds a finite number that means nothing.
    """

    z: Floats
    precision: Floats | None  # 1 / the latent spread
    location: Block
    nominal: Block | None
    scale: Block | None
    window: Chunk | None


@dataclass(frozen=True)
class Point:
    """`inner` multiplies the inner columns. Everything else is fixed while derivatives are taken."""

    layout: Layout
    basis: Basis
    inner: Floats
    distribution: Distribution
    powers: tuple[float, ...] = ()
    scale_centred: bool = True

    @cached_property
    def by_cut(self) -> Floats:
        """A row for each cut, padded by one at each end: its threshold, then its nominal effects."""
        layout = self.layout
        free = self.inner[: layout.nominal.stop].reshape(-1, layout.n_thresholds).T
        padded = np.zeros((layout.n_cuts + 2, free.shape[1]))
        padded[1:-1] = free if layout.structure is None else layout.structure @ free
        return padded

    def cuts(self, rows: Rows, select: slice | Ints = slice(None)) -> Cuts:
        """All the cuts, or the selected ones, for each row."""
        by_cut = self.by_cut[1:-1][select]
        if rows.nominal is None:
            return self._finish(np.repeat(by_cut, len(rows), axis=1), rows, None)
        return self._finish(by_cut[:, :1] - rows.nominal.times(by_cut[:, 1:]), rows, None)

    def window(self, chunk: Chunk) -> Cuts:
        """The cuts below and above each row's response."""
        around = self.layout.cuts_around(chunk.run_levels)
        z = self.by_cut[:, 0][around].repeat(chunk.run_lengths, axis=1)
        if chunk.nominal is not None:
            for pair, (_, run) in zip(around.T, chunk.runs(), strict=True):
                z[:, run] -= chunk.nominal.take(run).times(self.by_cut[pair, 1:])
        return self._finish(z, chunk, chunk)

    def shift(self, rows: Rows, location: Block | None = None) -> Floats:
        """Each row's location on the inner latent scale."""
        shift = (location or self.location_block(rows)).times(self.inner[self.layout.location])
        return shift if rows.offset is None else shift + rows.offset

    def _finish(self, z: Floats, rows: Rows, window: Chunk | None) -> Cuts:
        location, scale, precision = self.location_block(rows), rows.scale, None
        if location.width or rows.offset is not None:
            z -= self.shift(rows, location)
        if scale is not None:
            if not self.scale_centred:
                scale = scale.shifted(self.basis.scale.origin())
            precision = np.exp(scale.times(-self.inner[self.layout.scale]))
            z *= precision
        return Cuts(z, precision, location, rows.nominal, scale, window)

    def location_block(self, rows: Rows) -> Block:
        return rows.location_at(self.basis, self.powers)
