"""What an estimator is given."""

from dataclasses import dataclass, replace
from typing import Self

from ordformula.data import Observations
from ordformula.design.basis import Basis
from ordformula.design.layout import Layout
from ordformula.design.parameters import Parameters
from ordformula.design.ranges import level_totals
from ordformula.design.source import InMemory, Source, collect
from ordformula.models.base import Model
from ordformula.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Problem:
    """A model, its parameters, and the design matrix with its responses and weights.

    Attributes:
        rows: The observations, equal ones merged, that the chunks' `positions` refer to.
        counts: The total weight of each response level.
        nobs: The sum of the frequencies.
        pilot: Some of the rows, which give a large fit its starting values and decide nothing.
    """

    model: Model
    parameters: Parameters
    source: Source
    rows: Observations
    counts: Floats
    nobs: float
    pilot: Source | None = None

    @property
    def layout(self) -> Layout:
        return self.parameters.layout

    @property
    def basis(self) -> Basis:
        return self.parameters.basis

    @property
    def in_memory(self) -> bool:
        """If not, each pass over the source is costly, and `rows` are only a sample."""
        return isinstance(self.source, InMemory)

    @property
    def tolerance(self) -> float:
        """The Newton decrement grows with the rows; this leaves steps of about 1e-8 to 1e-6."""
        return min(max(1e-19 * float(self.source.n_rows) ** 2, 1e-15), 1e-6)

    def reweighted(self, weights: Floats) -> Self:
        """With a new weight for each of `rows`. The design matrix is shared."""
        source = collect(self.source, lambda chunk: chunk.reweighted(weights[chunk.positions]))
        counts = level_totals(self.model.ranges, self.rows.y, weights, self.model.n_levels)
        return replace(self, source=source, counts=counts, pilot=None)
