"""Each row's information between all its cuts, in memory and time that grow only with the cuts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from ordformula.numerics.arrays import Bools, Floats, Ints

_LONG = 200  # rows; from here a loop over the cuts beats NumPy's cumulative sum, which runs across memory
_PAIRS = 96  # enough at once for a fast matrix product, and few enough to stay in the cache


class Factors(NamedTuple):
    """They add earlier[c] * later[d] to the entry for cuts c < d. Outside `cuts` both are 0."""

    earlier: Floats
    later: Floats
    cuts: slice = slice(None)


@dataclass
class Semiseparable:
    """A symmetric matrix for each row. Every array is by cut and row, and none shares memory with another.

    A diagonal matrix has no `factors`, and a diagonal one less one of rank one has a single pair.
    """

    diagonal: Floats
    factors: tuple[Factors, ...] = ()

    def __len__(self) -> int:
        return len(self.diagonal)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        """Every entry, by cut, cut and row."""
        matrix = np.zeros((len(self), *self.diagonal.shape))
        np.einsum("cc...->c...", matrix)[:] = self.diagonal
        for cut in range(len(self) - 1 if self.factors else 0):
            matrix[cut + 1 :, cut] = self._after(cut, matrix[cut, cut + 1 :])
        return matrix

    def __imul__(self, weights: Floats) -> Self:
        self.diagonal *= weights
        for earlier, _, cuts in self.factors:
            earlier[cuts] *= weights
        return self

    def times(self, vectors: Floats | None = None) -> Floats:
        """Each row's matrix times its vector, or times a vector of ones."""
        result = self.diagonal.copy() if vectors is None else self.diagonal * vectors
        for *both, cuts in self.factors:
            earlier, later = (one[cuts] for one in both)
            below, above = (one if vectors is None else one * vectors[cuts] for one in (earlier, later))
            result[cuts][1:] += later[1:] * running_sums(below[:-1])
            result[cuts][:-1] += earlier[:-1] * running_sums(above[1:], backwards=True)
        return result

    def total(self, weights: Floats | None = None) -> Floats:
        """The sum of the rows' matrices."""
        total = np.diag(self.diagonal.sum(axis=1) if weights is None else self.diagonal @ weights)
        for earlier, later, cuts in self.factors:
            products = (earlier[cuts] if weights is None else earlier[cuts] * weights) @ later[cuts].T
            upper = np.where(_above_diagonal(len(products)), products, 0)
            total[cuts, cuts] += upper + upper.T
        return total

    def pairs(self) -> Iterator[tuple[Ints, Ints, Floats]]:
        """The upper triangle a part at a time: its first cuts, its second cuts, and their entries by row."""
        size, n_rows = self.diagonal.shape
        if not self.factors:
            yield np.arange(size), np.arange(size), self.diagonal
            return
        cuts, start, stop = np.nonzero(~_above_diagonal(size).T), 0, 0
        entries = np.empty((min(len(cuts[0]), _PAIRS + size), n_rows))
        for cut in range(size):
            own = entries[stop - start :][: size - cut]
            own[0] = self.diagonal[cut]
            self._after(cut, own[1:])
            stop += len(own)
            if stop - start >= _PAIRS or cut == size - 1:
                yield cuts[0][start:stop], cuts[1][start:stop], entries[: stop - start]
                start = stop

    def _after(self, cut: int, out: Floats) -> Floats:
        """The entries between a cut and the later ones."""
        (earlier, later, _), *others = self.factors
        np.multiply(earlier[cut], later[cut + 1 :], out=out)
        for earlier, later, cuts in others:
            if cut in (span := range(len(self))[cuts]):
                out[: span.stop - cut - 1] += earlier[cut] * later[cut + 1 : span.stop]
        return out


@cache
def _above_diagonal(size: int) -> Bools:
    return ~np.tri(size, dtype=bool)


def running_sums(values: Floats, backwards: bool = False) -> Floats:
    """Cumulative sums along the first axis, from its start or from its end."""
    sums = np.empty(values.shape)
    terms, out = (values[::-1], sums[::-1]) if backwards else (values, sums)
    if values.size <= _LONG * len(values):
        np.cumsum(terms, axis=0, out=out)
        return sums
    out[0] = total = terms[0]
    for term, place in zip(terms[1:], out[1:], strict=True):
        total = np.add(total, term, out=place)
    return sums
