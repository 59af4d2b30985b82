"""How a fit differs from an ordinary interior maximum."""

from dataclasses import dataclass, replace

from ordformula.errors import Note
from ordformula.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class Diagnosis:
    """Arrays have an entry for each parameter.

    Attributes:
        converged: Whether the fit is a finite maximum.
        regular: The coordinates that have a covariance.
        limits: For each natural parameter: inf or -inf, NaN if it is undetermined, and 0 if it is finite.
        on_bound: The powers, shapes and standard deviations that ended at a bound or a limit.
    """

    converged: bool
    regular: Bools
    limits: Floats
    on_bound: Bools
    notes: tuple[Note, ...]

    def noting(self, *notes: Note) -> "Diagnosis":
        return replace(self, notes=(*self.notes, *notes))
