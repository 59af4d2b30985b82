"""One term's covariance matrix, as a loading matrix L: its effects are L v, with v standard normal.

The parameters are signed and unconstrained, so that a variance of zero is an ordinary point.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordformula.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Triangular:
    """L's diagonal, then the entries below it. They do not depend on the slopes' units and origins.

    Attributes:
        whitening: From the effects of orthonormal columns to those of the user's columns.
    """

    whitening: Floats

    @property
    def width(self) -> int:
        return len(self.whitening)

    @cached_property
    def cells(self) -> Ints:
        """Each parameter's row and column."""
        return np.hstack([np.diag_indices(self.width), np.tril_indices(self.width, -1)])

    @property
    def used(self) -> Bools:
        """The entries of L that can differ from 0."""
        return np.tri(self.width, dtype=bool)

    @property
    def idle(self) -> Bools:
        """The free parameters that have no effect."""
        return np.zeros(self.cells.shape[1], bool)

    def loading(self, inner: Floats) -> Floats:
        """L, for the orthonormal columns. It is analytic, so a complex step differentiates it."""
        matrix = np.zeros((self.width, self.width), inner.dtype)
        matrix[*self.cells] = inner
        return matrix

    def natural_loading(self, inner: Floats) -> Floats:
        return self.whitening @ self.loading(inner)

    def parameters(self, loading: Floats) -> Floats:
        """The inner parameters that give the same covariance as this L."""
        return _lower(loading)[*self.cells]

    def natural(self, inner: Floats) -> Floats:
        """The standard deviations, then the correlations."""
        loading = self.natural_loading(inner)
        deviations = np.linalg.norm(loading, axis=1)
        directions = loading / deviations[:, None]
        correlations = (directions @ directions.T)[*self.cells[:, self.width :]]
        return np.concatenate([deviations, np.clip(correlations, -1, 1)])

    def inner(self, index: int, value: float) -> float:
        """Only a lone standard deviation can be held in these parameters."""
        assert self.width == 1
        return float(value / self.whitening[0, 0])

    def edges(self, inner: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Parameters, with the values for them that would lower the covariance's rank."""
        for column in range(self.width):
            positions = np.flatnonzero(self.cells[1] == column)
            yield positions, np.zeros(len(positions))


@dataclass(frozen=True, eq=False)
class Polar(Triangular):
    """The length of each row of the natural L, then its angles, so that each can be held alone.

    A row's first angle gives its correlation with the leading effect, which all held correlations share.
    """

    held: Mapping[int, float]
    leading: int

    @property
    def used(self) -> Bools:
        return np.ones((self.width, self.width), bool)

    @cached_property
    def _angles(self) -> list[tuple[int, int, int]]:
        """Each angle's parameter, the row that it rotates, and the column that it rotates that toward."""
        pairs = list(enumerate(self.cells.T.tolist()))[self.width :]
        first = [(at, sum(pair) - self.leading, self.leading) for at, pair in pairs if self.leading in pair]
        return first + [(at, pair[0], pair[1]) for at, pair in pairs if self.leading not in pair]

    @cached_property
    def _units(self) -> Floats:
        return np.linalg.norm(self.whitening, axis=1)

    @property
    def _shrinkage(self) -> float:
        """A factor on the lengths that keeps the effects moderate at any angles."""
        return float(np.linalg.cond(self.whitening / self._units[:, None]) ** (-1 / self._power))

    @cached_property
    def _power(self) -> int:
        """Lengths are squares where a change of their sign would reverse a held correlation."""
        return 2 if any(value for index, value in self.held.items() if index >= self.width) else 1

    @cached_property
    def _absent(self) -> Bools:
        """The parameters that involve an effect whose standard deviation is held at 0."""
        absent = [index for index in range(self.width) if self.held.get(index) == 0]
        return np.isin(self.cells[0], absent) | np.isin(self.cells[1], absent)

    @property
    def idle(self) -> Bools:
        return self._absent & ~np.isin(np.arange(len(self._absent)), list(self.held))

    def natural_loading(self, inner: Floats) -> Floats:
        matrix = np.diag(inner[: self.width] ** self._power * self._units)
        for index, row, column in self._angles:
            if not self._absent[index]:
                matrix[row, column] = matrix[row, row] * np.cos(inner[index])
                matrix[row, row] *= np.sin(inner[index])
        return matrix

    def loading(self, inner: Floats) -> Floats:
        return np.linalg.solve(self.whitening, self.natural_loading(inner))

    def parameters(self, loading: Floats) -> Floats:
        """A start like this L, with the held values in place.

        Far from a slope's origin, a small change to one parameter alone would make the effects huge, so
        the other lengths may be scaled too.
        """
        exact = self._exactly(loading)
        held = {index: self.inner(index, value) for index, value in self.held.items()}
        ratios = [
            value / exact[index] for index, value in held.items() if index < self.width and exact[index]
        ]
        starts = np.tile(exact, (len(ratios) + 2, 1))
        starts[:, : self.width] *= np.array([1, self._shrinkage, *ratios])[:, None]
        starts[:, list(held)] = list(held.values())
        wanted = loading @ loading.T
        return min(starts, key=lambda start: np.linalg.norm((own := self.loading(start)) @ own.T - wanted))

    def _exactly(self, loading: Floats) -> Floats:
        order = np.argsort(np.arange(self.width) != self.leading, kind="stable")
        natural, inner = self.whitening @ loading, np.empty(self.cells.shape[1])
        inner[: self.width] = (np.linalg.norm(natural, axis=1) / self._units) ** (1 / self._power)
        lower, rank = _lower(natural[order]), np.argsort(order)
        for index, row, column in self._angles:
            rest = lower[rank[row], rank[column] :]
            inner[index] = np.arctan2(np.linalg.norm(rest[1:]), rest[0])
        return inner

    def inner(self, index: int, value: float) -> float:
        if index < self.width:
            return float((value / self._units[index]) ** (1 / self._power))
        return float(np.arccos(value))

    def edges(self, inner: Floats) -> Iterator[tuple[Ints, Floats]]:
        for index in np.flatnonzero(~self._absent):
            nearest = 0.0 if index < self.width else np.pi * np.round(inner[index] / np.pi)
            yield np.array([index]), np.array([nearest])


def _lower(loading: Floats) -> Floats:
    """The Cholesky factor of L L', also where that is singular."""
    lower = np.transpose(np.linalg.qr(loading.T, mode="r"))
    return lower * np.where(lower.diagonal() < 0, -1, 1)
