"""Rows of the design in the inner basis, and chunks of them with their responses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.special import exprel

from ordformula.design.basis import Basis
from ordformula.design.block import Block, Columns
from ordformula.numerics.arrays import Floats, Ints, compact
from ordformula.numerics.matrices import stacked


@dataclass(frozen=True)
class Rows:
    location: Block
    nominal: Block | None
    scale: Block | None
    offset: Floats | None
    log_bases: tuple[Floats, ...]

    def __len__(self) -> int:
        return self.location.dense.shape[1]

    def location_at(self, basis: Basis, powers: tuple[float, ...]) -> Block:
        """The location columns at these powers: (x^p - 1) / p is log(x) exprel(p log(x))."""
        if not powers:
            return self.location
        inner, dense = basis.location, self.location.dense.copy()
        for power, logs, columns in zip(powers, self.log_bases, basis.power_columns, strict=True):
            for column in columns:
                dense[inner.dense == column] *= exprel(power * (logs - inner.centre[column]))
        return replace(self.location, dense=dense)

    def take(self, positions: slice | Ints) -> Self:
        def part(value: object) -> object:
            if isinstance(value, tuple):
                return tuple(map(part, value))
            if isinstance(value, Block):
                return value.take(positions)
            return value[positions] if isinstance(value, np.ndarray) else value

        return type(self)(*(part(getattr(self, field.name)) for field in fields(self)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Chunk(Rows):
    """Rows sorted by response, so that rows with the same thresholds form runs."""

    y: Ints
    weight: Floats | None
    positions: Ints  # of these rows among the observations that they came from
    # Only for the sandwich covariance.
    cluster: Ints | None = None
    frequency: Floats | None = None
    replicates: Floats | None = None  # `weight` times column r is the weight in a survey's replicate r

    @classmethod
    def joined(cls, chunks: Sequence["Chunk"]) -> "Chunk":
        def join(*parts: Any) -> Any:
            if isinstance(first := parts[0], tuple):
                return tuple(map(join, *parts))
            if isinstance(first, Block):
                rest = None if first.sparse is None else stacked([part.sparse for part in parts])
                return Block(np.hstack([part.dense for part in parts]), rest, first.positions)
            return None if first is None else np.concatenate(parts)

        whole = cls(*(join(*(getattr(chunk, field.name) for chunk in chunks)) for field in fields(cls)))
        return whole.take(whole.y.argsort(kind="stable"))

    @cached_property
    def starts(self) -> Ints:
        """Where each run begins, and where the last ends."""
        is_edge = np.ones(len(self.y) + 1, bool)
        is_edge[1:-1] = self.y[1:] != self.y[:-1]
        return is_edge.nonzero()[0].astype(np.int32)

    @property
    def run_levels(self) -> Ints:
        return self.y.take(self.starts[:-1]).astype(np.intp)

    @property
    def run_lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    def runs(self) -> Iterator[tuple[int, slice]]:
        for level, ends in zip(self.run_levels.tolist(), pairwise(self.starts.tolist()), strict=True):
            yield level, slice(*ends)

    @property
    def weights(self) -> Floats:
        """`weight`, or ones."""
        return np.ones(len(self)) if self.weight is None else self.weight

    def reweighted(self, weight: Floats) -> "Chunk":
        """With other weights. The columns are shared, unless a weight of 0 removes a row."""
        chunk = replace(self, weight=weight)
        return chunk if weight.all() else chunk.take(np.flatnonzero(weight))

    def answering(self, level: int, weight: Floats) -> "Chunk":
        """These rows as if each had given this level."""
        return replace(self, y=np.full(len(self), level), weight=weight)


@dataclass(frozen=True)
class Encoded:
    """The columns of all the formulas for one table, in the user's units."""

    location: Columns
    nominal: Columns | None = None
    scale: Columns | None = None

    def rows(self, basis: Basis, positions: Ints) -> Rows:
        location, block = self.location, basis.location.block(self.location, positions)
        nominal = None if self.nominal is None else basis.nominal.block(self.nominal, positions)
        if nominal is not None and basis.location.borrowed is not None:
            block = block.plus(nominal, basis.location.borrowed)
        return Rows(
            block,
            nominal,
            None if self.scale is None else basis.scale.block(self.scale, positions),
            None if location.offset is None else location.offset[positions] - basis.offset,
            tuple(logs[positions] for logs in location.log_bases),
        )

    def chunk(
        self, basis: Basis, positions: Ints, y: Ints, weight: Floats | None, **extras: Floats | None
    ) -> Chunk:
        """`positions` must put y in order. `extras` are the chunk's `cluster`, `frequency` and so on."""
        columns, at = {"y": y, "weight": weight, **extras}, positions.astype(np.intp, copy=False)
        taken: Any = {name: None if values is None else values[at] for name, values in columns.items()}
        return Chunk(**vars(self.rows(basis, at)), **taken, positions=compact(positions))
