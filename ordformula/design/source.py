"""Where chunks come from. Every pass over the rows is a `total` of something that adds up."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeVar

from ordformula.design.layout import Layout
from ordformula.design.rows import Chunk
from ordformula.numerics.arrays import Ints
from ordformula.numerics.threads import each

T = TypeVar("T")

CHUNK_ROWS = 16_384


class Source(Protocol):
    @property
    def n_rows(self) -> int: ...

    def total(self, function: Callable[[Chunk], T]) -> T:
        """Add up the function's results with `add`, always in the same order."""
        ...


def add(first: Any, second: Any) -> Any:
    """`+=`, which may overwrite the first; tuples add item by item, and lists join."""
    if isinstance(first, tuple):
        return tuple(map(add, first, second))
    return operator.iadd(first, second)


def chunk_rows(layout: Layout) -> int:
    """Few enough rows to stay in the processor's cache, and enough to outweigh the matrix that they give."""
    slots = 2 if layout.tridiagonal and not layout.nominal_columns else layout.n_cuts
    border = layout.n_inner - layout.n_band
    width = border + len(layout.eliminated)
    for_pairs = max(64, 32 * CHUNK_ROWS // slots**2) * (1 + width // 64)
    for_cuts = 0 if layout.tridiagonal else 4 * CHUNK_ROWS // slots  # the information is semiseparable
    return min(max(CHUNK_ROWS, border * width // 16, width), max(for_pairs, for_cuts))


@dataclass(frozen=True)
class InMemory:
    """With `make`, it holds only each chunk's positions, and spares a copy of the design matrix."""

    chunks: Sequence[Any]
    n_rows: int
    make: Callable[[Ints], Chunk] | None = None

    def total(self, function: Callable[[Chunk], T]) -> T:
        make = self.make
        return reduce(add, each(function if make is None else lambda at: function(make(at)), self.chunks))

    def regrouped(self, size: int) -> "InMemory":
        """With small stored chunks joined into ones of about `size` rows."""
        step = max(1, size * len(self.chunks) // self.n_rows)
        groups = (self.chunks[start : start + step] for start in range(0, len(self.chunks), step))
        return InMemory(list(map(Chunk.joined, groups)), self.n_rows)


def collect(source: Source, function: Callable[[Chunk], Chunk]) -> InMemory:
    """What a function makes of each chunk, as a source in memory."""
    chunks = source.total(lambda chunk: [made] if len(made := function(chunk)) else [])
    return InMemory(chunks, sum(map(len, chunks)))
