"""The groups' effects: their conditional distribution given the responses, and what they add to a row.

Shifts are in the point's inner latent units: the cuts are z - shift * precision.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse

from ordformula.data import Table
from ordformula.design.point import Point
from ordformula.fitted.random.structure import Structure, loading_at, structure_of
from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.numerics.elimination import Elimination

_CELLS_AT_ONCE = 4_000_000


class GroupEffects(Protocol):
    """The source of the conditional modes. A fit with its rows finds them only when asked."""

    def conditional(self, with_derivatives: bool) -> "ConditionalModes": ...


@dataclass(frozen=True, eq=False)
class ConditionalModes:
    """Laplace's approximation for all the standard normal effects, in the order of `Structure.index`.

    Attributes:
        precision: The inverse of their conditional covariance. Unlike that, it is sparse for crossed terms.
        width: The effects of each group of the first factor, and `n_groups` the number of those groups.
        derivatives: Of the modes as coefficients of the terms' columns: a row for each effect, and a column
            for each row of `inner_covariance`. None if they were not asked for.
    """

    modes: Floats
    precision: sparse.csr_array
    width: int
    n_groups: int
    derivatives: Floats | None = None

    def conditional(self, with_derivatives: bool) -> Self:
        return self

    def covariances(self, index: Ints) -> Floats:
        """Among the effects in each column of the index."""
        return self._factored.inverse_among(index)

    def covariance_of(self, weights: sparse.csr_array) -> Floats:
        """Among some combinations of the effects, one in each row."""
        count = weights.shape[0]
        pieces = np.array_split(np.arange(count), min(count, 1 + count * len(self.modes) // _CELLS_AT_ONCE))
        return np.hstack([weights @ self._factored.solve(weights[piece].toarray().T) for piece in pieces])

    def shifts(self, point: Point, table: Table) -> tuple[Floats, Floats]:
        """The mode and conditional variance of each row's total effect from the groups that were fitted."""
        index, known = _places(structure_of(point), table)
        loads = _loads(point, table) * known
        variance = np.einsum("an,abn,bn->n", loads, self.covariances(index), loads)
        return np.einsum("an,an->n", loads, self.modes[index]), variance

    def shift_jacobian(self, point: Point, table: Table) -> Any:
        """The derivatives of each row's mode in the parameters; sparse if the thresholds are very many."""
        assert self.derivatives is not None
        structure = structure_of(point)
        index, known = _places(structure, table)
        jacobian = np.einsum("an,anp->np", structure.columns(table) * known, self.derivatives[index])
        return sparse.csr_array(jacobian) if point.layout.banded else jacobian

    @cached_property
    def _factored(self) -> Elimination:
        return Elimination.of_matrix(self.precision, self.width, self.n_groups)


def shift_sd(point: Point, table: Table, new_groups_only: bool = False) -> Floats:
    """The standard deviation of each row's total random effect, or of the part from groups not fitted."""
    loads = _loads(point, table)
    for factor in structure_of(point).factors if new_groups_only else ():
        loads[factor.rows] *= factor.source.codes(table) < 0
    return np.linalg.norm(loads, axis=0)


def _loads(point: Point, table: Table) -> Floats:
    return loading_at(point).T @ structure_of(point).columns(table)


def _places(structure: Structure, table: Table) -> tuple[Ints, Bools]:
    """For each column and row, the position of its effect, and whether the fit has seen its group."""
    codes = [factor.source.codes(table) for factor in structure.factors]
    known = np.repeat(np.array(codes) >= 0, [factor.width for factor in structure.factors], axis=0)
    return structure.index([np.maximum(own, 0) for own in codes]), known
