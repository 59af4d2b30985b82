"""Which predictions the data determine: not those that depend on an aliased or an infinite parameter."""

from dataclasses import dataclass

import numpy as np

from ordformula.design.aliasing import blocks_of
from ordformula.design.basis import Basis
from ordformula.design.block import with_intercept
from ordformula.design.rows import Rows
from ordformula.numerics.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Estimability:
    """A random vector stands for each subspace: almost surely, what is orthogonal to it is so to them all.

    Attributes:
        null_vectors: For each set of parts with aliased columns, one from the null space of an intercept and
            their inner columns.
        powers: The exponents at which those columns are taken.
        separation: One from the directions of separation, in the inner parameters.
        is_flat: Whether the likelihood is flat in some other way, so that no error can be trusted.
    """

    null_vectors: dict[tuple[str, ...], Floats]
    powers: tuple[float, ...]
    separation: Floats | None
    is_flat: bool

    def inestimable(self, basis: Basis, rows: Rows) -> Bools:
        """The rows whose prediction would change with the choice of which aliased column to drop."""
        found = np.zeros(len(rows), bool)
        for parts, vector in self.null_vectors.items():
            columns = with_intercept(len(rows), *blocks_of(parts, basis, self.powers, rows))
            found |= np.abs(columns @ vector) > 1e-5 * (1 + abs(columns) @ np.abs(vector))
        return found
