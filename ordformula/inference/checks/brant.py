"""The binary fits of Brant (1990), one for each threshold, and the covariance between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from ordformula.covariance.base import ScoreTests
from ordformula.design.basis import NO_COLUMNS, Basis
from ordformula.design.block import Block
from ordformula.design.layout import Layout
from ordformula.design.parameters import Parameters
from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.estimators.likelihood import MaximumLikelihood
from ordformula.estimators.problem import Problem
from ordformula.fitted.model import FittedModel
from ordformula.inference.checks.augmented import remade
from ordformula.models.base import Hazards, hazards
from ordformula.models.cumulative import Cumulative
from ordformula.numerics.arrays import Bools, Floats
from ordformula.progress import progress

_INSTEAD = 'Use method="score" or "lr".'


def binary_differences(
    fit: Estimate, columns: Callable[[Chunk], Floats], count: int
) -> tuple[Floats, ScoreTests]:
    """The columns' effects in each binary fit less those in the one before, and their tests."""
    _require_plain_cumulative(fit)
    layout, problem = fit.layout, fit.estimator.problem
    nominal = ~fit.aliased[layout.nominal].reshape(-1, layout.n_thresholds).all(axis=1)
    problem = replace(problem, source=remade(problem, partial(_binary_rows, fit.point, nominal, columns)))
    cuts, size = range(layout.n_cuts), 1 + int(nominal.sum()) + count
    fits = _BinaryFits([_fit(fit, problem, size - 1, cut) for cut in progress(cuts, "Binary fits")])

    joint = problem.source.total(fits.score_covariance)
    own = [slice(cut * size, (cut + 1) * size) for cut in cuts]
    bread = linalg.block_diag(*(np.linalg.pinv(joint[at, at], hermitian=True) for at in own))
    contrasts = np.kron(np.diff(np.eye(len(cuts)), axis=0), np.eye(size)[-count:])
    influence = bread @ contrasts.T
    tests = fit.covariance_estimator.score_tests(
        problem, lambda chunk: fits.scores(chunk) @ influence, influence.T @ joint @ influence
    )
    return contrasts @ np.concatenate([point.inner for point in fits.points]), tests


def _require_plain_cumulative(fit: FittedModel) -> None:
    for applies, cause in (
        (not fit.model.has_latent_response, f'is for the cumulative model, not "{fit.model.name}"'),
        (fit.layout.scale_columns, "cannot allow for scale="),
        (fit.diagnosis.regular[fit.layout.shapes].any(), "cannot allow for an estimated shape"),
    ):
        if applies:
            raise OrdformulaError(f"Brant's test {cause}. {_INSTEAD}")


def _binary_rows(point: Point, nominal: Bools, columns: Callable[[Chunk], Floats], chunk: Chunk) -> Chunk:
    """The nominal columns, then the tested ones. The fitted location is an offset, so held effects stay."""
    tested = columns(chunk)
    if chunk.nominal is not None:
        tested = np.vstack([chunk.nominal.times(np.eye(len(nominal))[nominal]), tested])
    return replace(chunk, location=Block(tested), nominal=None, offset=point.shift(chunk), log_bases=())


def _fit(fit: Estimate, problem: Problem, width: int, cut: int) -> Point:
    point, label = fit.point, fit.layout.cut_labels()[cut]
    names = tuple(map(str, range(width)))
    layout = Layout(1, lambda: [label], None, (), names, shape_names=fit.layout.shape_names, tridiagonal=True)
    shapes = fit.parameters.outer_values(fit.x)[len(point.powers) :]
    basis, held = Basis(NO_COLUMNS.widened(width), offset=0.0), dict(enumerate(shapes, layout.n_inner))
    parameters = Parameters(layout, basis, fit.parameters.family, held, np.zeros(layout.size, bool))
    source = remade(problem, lambda chunk: replace(chunk, y=(chunk.y > cut).astype(np.int8)))
    counts = np.add.reduceat(fit.counts, [0, cut + 1])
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
