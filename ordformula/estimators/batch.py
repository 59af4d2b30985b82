"""The log-likelihood of a few independent rows, at many points together."""

from dataclasses import dataclass
from functools import partial

from ordformula.design.batch import Batch
from ordformula.design.chain import Terms
from ordformula.design.parameters import Parameters
from ordformula.design.rows import Chunk
from ordformula.design.source import InMemory, Source
from ordformula.families.base import Distribution
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Floats, Ints
from ordformula.optimize.settings import SETTINGS


@dataclass(frozen=True)
class LikelihoodBatch:
    """`weights` has a column for each run, where they differ."""

    model: LikelihoodModel
    distribution: Distribution
    chunk: Chunk
    batch: Batch
    weights: Floats | None = None

    @classmethod
    def of(
        cls, model: LikelihoodModel, source: Source, parameters: Parameters, x: Floats
    ) -> "LikelihoodBatch | None":
        """None if the problem is too large to gain."""
        layout, is_one_chunk = parameters.layout, isinstance(source, InMemory) and len(source.chunks) == 1
        size = Batch.size(layout, 2 if model.windowed else model.n_cuts, source.n_rows)
        if layout.n_band or not is_one_chunk or size > SETTINGS.largest_batch:
            return None
        (chunk,) = source.total(lambda chunk: [chunk])
        batch = Batch.of(parameters, x, partial(model.cuts, chunk=chunk))
        return cls(model, parameters.distribution(x), chunk, batch)

    def room(self, x: Floats, step: Floats) -> Floats:
        return self.batch.room(x, step)

    def __call__(self, x: Floats, runs: Ints) -> tuple[Floats, Floats, Floats]:
        def terms(z: Floats) -> Terms:
            return self.model.terms(z, self.chunk.y.repeat(len(x)), self.distribution, True)

        common = None if self.chunk.weight is None else self.chunk.weight[:, None]
        return self.batch.derivatives(terms, x, common if self.weights is None else self.weights[:, runs])
