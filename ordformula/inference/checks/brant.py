"""The binary fits of Brant (1990), one for each threshold, and the covariance between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from ordformula.design.basis import NO_COLUMNS, Basis
from ordformula.design.block import Block
from ordformula.design.layout import Layout
from ordformula.design.parameters import Parameters
from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.design.source import InMemory
from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.estimators.likelihood import MaximumLikelihood
from ordformula.estimators.problem import Problem
from ordformula.fitted.model import FittedModel
from ordformula.inference.checks.augmented import chunks_of
from ordformula.models.base import Hazards, hazards
from ordformula.models.cumulative import Cumulative
from ordformula.numerics.arrays import Floats
from ordformula.progress import progress

_INSTEAD = 'Use method="score" or "lr".'


def binary_effects(fit: Estimate, columns: Callable[[Chunk], Floats]) -> tuple[Floats, Floats]:
    """How far each binary fit changes the columns' effects, a row for each fit, and the joint covariance."""
    _require_plain_cumulative(fit)
    chunks = [_binary_rows(fit, chunk, columns(chunk)) for chunk in chunks_of(fit)]
    cuts = range(fit.layout.n_cuts)
    fits = _BinaryFits([_fit(fit, chunks, cut) for cut in progress(cuts, "Binary fits")])
    inner = np.array([point.inner for point in fits.points])
    size = inner.shape[1]

    joint = sum(map(fits.score_covariance, chunks))
    own = [slice(cut * size, (cut + 1) * size) for cut in cuts]
    bread = linalg.block_diag(*(np.linalg.pinv(joint[at, at], hermitian=True) for at in own))  # type: ignore[index]
    binary = replace(fit.estimator.problem, source=InMemory(chunks, fit.source.n_rows))
    joint = fit.covariance_estimator.of_scores(binary, fits.scores, np.asarray(joint))
    first = size - len(columns(chunks_of(fit)[0].take(slice(1))))
    tested = np.tile(np.arange(size) >= first, len(cuts))
    return inner[:, first:], bread[tested] @ joint @ bread[tested].T


def _require_plain_cumulative(fit: FittedModel) -> None:
    for applies, cause in (
        (not fit.model.has_latent_response, f'is for the cumulative model, not "{fit.model.name}"'),
        (fit.layout.scale_columns, "cannot allow for scale="),
        (fit.diagnosis.regular[fit.layout.shapes].any(), "cannot allow for an estimated shape"),
    ):
        if applies:
            raise OrdformulaError(f"Brant's test {cause}. {_INSTEAD}")


def _binary_rows(fit: FittedModel, chunk: Chunk, tested: Floats) -> Chunk:
    """The nominal columns, then the tested ones. The fitted location is an offset, so held effects stay."""
    layout = fit.layout
    if chunk.nominal is not None:
        aliased = fit.aliased[layout.nominal].reshape(-1, layout.n_thresholds).all(axis=1)
        tested = np.vstack([chunk.nominal.times(np.eye(len(aliased))[~aliased]), tested])
    return replace(chunk, location=Block(tested), nominal=None, offset=fit.point.shift(chunk), log_bases=())


def _fit(fit: Estimate, chunks: list[Chunk], cut: int) -> Point:
    point = fit.point
    width, label = chunks[0].location.width, fit.layout.cut_labels()[cut]
    names = tuple(map(str, range(width)))
    layout = Layout(1, lambda: [label], None, (), names, shape_names=fit.layout.shape_names, tridiagonal=True)
    shapes = fit.parameters.outer_values(fit.x)[len(point.powers) :]
    split = [replace(chunk, y=(chunk.y > cut).astype(np.int8)) for chunk in chunks]
    basis, held = Basis(NO_COLUMNS.widened(width), offset=0.0), dict(enumerate(shapes, layout.n_inner))
    parameters = Parameters(layout, basis, fit.parameters.family, held, np.zeros(layout.size, bool))
    source, counts = InMemory(split, fit.source.n_rows), np.add.reduceat(fit.counts, [0, cut + 1])
    binary = MaximumLikelihood(Problem(Cumulative(2), parameters, source, fit.rows, counts, fit.nobs))
    start = replace(point, layout=layout, inner=np.append(point.by_cut[cut + 1, 0], np.zeros(width)))
    optimum = binary.fit(starts=[(start, np.zeros(layout.size))], search=False)
    if optimum.separation is not None or not optimum.converged:
        cause = "is separated, so it has no finite effects" if optimum.separation else "did not converge"
        raise OrdformulaError(f"Brant's test cannot run: the binary fit at {label!r} {cause}. {_INSTEAD}")
    return optimum.point


@dataclass(frozen=True)
class _BinaryFits:
    points: list[Point]

    def _tails(self, chunk: Chunk) -> tuple[Hazards, Floats]:
        """At each fit's cut, and the gradient of a cut in its fit's parameters."""
        z = np.vstack([point.cuts(chunk).z for point in self.points])
        gradients = np.vstack([np.ones(len(chunk)), -chunk.location.dense])
        return hazards(z, self.points[0].distribution), gradients

    def scores(self, chunk: Chunk) -> Floats:
        tails, gradients = self._tails(chunk)
        in_cuts = np.where(chunk.y <= np.arange(len(self.points))[:, None], tails.lower, -tails.upper)
        return (in_cuts[:, None] * gradients).reshape(-1, len(chunk)).T

    def score_covariance(self, chunk: Chunk) -> Floats:
        """For cuts j <= k, Cov(Y <= j, Y <= k) is F_j (1 - F_k), and each score scales its indicator."""
        tails, gradients = self._tails(chunk)
        weighted = gradients * chunk.weights
        count, size = len(self.points), len(gradients)
        matrix = np.empty((count, size, count, size))
        for low, high in combinations_with_replacement(range(count), 2):
            block = (weighted * (tails.upper[low] * tails.lower[high])) @ gradients.T
            matrix[low, :, high] = matrix[high, :, low] = block
        return matrix.reshape(count * size, -1)
