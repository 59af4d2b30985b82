"""The log barrier that keeps cumulative thresholds in order where the likelihood would cross them.

A row's likelihood sees only the two cuts around its own level, so it can gain from giving another level a
negative probability: through nominal effects, or if that level occurs only within ranges. The valid maximum
then lies on the boundary, where an interior-point method finds it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ordformula.design.chain import Terms, accumulate
from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.design.source import Source
from ordformula.design.sums import Sums
from ordformula.estimators.problem import Problem
from ordformula.models.base import Inequality, on_diagonal
from ordformula.numerics.arrays import Floats
from ordformula.optimize.newton import Derivatives

TOUCHING = 1e-4  # a gap that only the barrier keeps open


def touching(problem: Problem, point: Point, gap: float) -> Floats | None:
    """For each pair of neighbouring cuts, the rows on which they are closer than `gap`; None if none are."""
    layout = problem.layout
    if not (problem.model.windowed and layout.n_cuts > 1):
        return None
    if layout.nominal_columns:
        counts = problem.source.total(partial(_count_touching, point, gap))
    elif layout.ranges is not None:
        counts = ((_gaps(point) < gap) & layout.ranges.never_alone[1:-1]) * problem.source.n_rows
    else:
        return None
    return counts if counts.any() else None


def _gaps(point: Point) -> Floats:
    """Between the thresholds, which without nominal effects serve for every row."""
    return np.diff(point.by_cut[1:-1, 0]) / point.distribution.spread


def _count_touching(point: Point, gap: float, chunk: Chunk) -> Floats:
    return (np.diff(point.cuts(chunk).z, axis=0) / point.distribution.spread < gap).sum(axis=1)


def order_inequalities(z: Floats) -> list[Inequality]:
    """No direction of separation may cross the cuts."""
    steps = np.diff(np.eye(len(z)), axis=0)
    return [Inequality(np.outer(step, np.ones(z.shape[1])), np.zeros(z.shape[1])) for step in steps]


@dataclass(frozen=True)
class LogBarrier:
    """`strength` times the mean over rows of the sum of log(gap / (1 + gap)), which is bounded above."""

    source: Source
    strength: float

    def evaluate(self, points: Sequence[Point]) -> list[Derivatives]:
        if not points[0].layout.nominal_columns:
            return [_threshold_barrier(point, self.strength).derivatives(point.layout) for point in points]
        totals = self.source.total(partial(_barrier, points, self.strength / self.source.n_rows))
        return [sums.derivatives(points[0].layout) for sums in totals]

    def is_concave(self, point: Point) -> bool:
        return True


def _in_gaps(gap: Floats) -> tuple[Floats, Floats, Floats]:
    """The barrier on each gap, its slope, and minus its curvature."""
    slope = 1 / (gap * (1 + gap))
    return np.where(gap > 0, -np.log1p(1 / gap), -np.inf), slope, slope**2 * (1 + 2 * gap)


@np.errstate(all="ignore")
def _threshold_barrier(point: Point, weight: float) -> Sums:
    """Where all rows have the same gaps. Its information is tridiagonal, so it keeps a band."""
    layout, spread = point.layout, point.distribution.spread
    n_cuts, width = layout.n_cuts, layout.n_inner - layout.nominal.stop - len(layout.eliminated)
    value, slope, curvature = (weight * one for one in _in_gaps(_gaps(point)))
    slope, curvature = np.pad(slope / spread, 1), np.pad(curvature / spread**2, 1)
    band = np.zeros((3 + width, n_cuts))
    band[:3] = -np.diff(slope), curvature[:-1] + curvature[1:], -curvature[1:]
    if layout.banded:
        return Sums(value.sum(), np.zeros(width), np.zeros((width, width)), band, 1, n_cuts)
    matrix = np.diag(band[1]) + np.diag(band[2, :-1], 1) + np.diag(band[2, :-1], -1)
    return Sums(value.sum(), np.pad(band[0], (0, width)), np.pad(matrix, (0, width)))


@np.errstate(all="ignore")
def _barrier(points: Sequence[Point], weight: float, chunk: Chunk) -> tuple[Sums, ...]:
    results = []
    for point in points:
        cuts, spread = point.cuts(chunk), point.distribution.spread
        steps = np.diff(np.eye(len(cuts.z)), axis=0) / spread
        value, slope, curvature = _in_gaps(steps @ cuts.z)
        information = _in_cuts(curvature / spread**2) if point is points[0] else None
        terms = Terms(value.sum(axis=0), steps.T @ slope, information)
        results.append(accumulate(point.layout, cuts, terms, np.full(len(chunk), weight)))
    return tuple(results)


def _in_cuts(in_gaps: Floats) -> Floats:
    """Information in the cuts from that in their gaps."""
    matrix = on_diagonal(np.pad(in_gaps, ((1, 0), (0, 0))) + np.pad(in_gaps, ((0, 1), (0, 0))))
    gaps = np.arange(len(in_gaps))
    matrix[gaps, gaps + 1] = matrix[gaps + 1, gaps] = -in_gaps
    return matrix
