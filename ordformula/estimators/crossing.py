"""The log barrier that keeps cumulative thresholds in order where nominal effects would cross them.

A row's likelihood sees only the two cuts around its own level, so it can gain from giving another level a
negative probability. The valid maximum then lies on the boundary, where an interior-point method finds it.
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
    if not (problem.model.windowed and problem.layout.nominal_columns and problem.layout.n_cuts > 1):
        return None
    counts = problem.source.total(partial(_count_touching, point, gap))
    return counts if counts.any() else None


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
        totals = self.source.total(partial(_barrier, points, self.strength / self.source.n_rows))
        return [sums.derivatives(points[0].layout) for sums in totals]

    def is_concave(self, point: Point) -> bool:
        return True


@np.errstate(all="ignore")
def _barrier(points: Sequence[Point], weight: float, chunk: Chunk) -> tuple[Sums, ...]:
    results = []
    for point in points:
        cuts, spread = point.cuts(chunk), point.distribution.spread
        steps = np.diff(np.eye(len(cuts.z)), axis=0) / spread
        gap = steps @ cuts.z
        value, gradient = np.where(gap > 0, -np.log1p(1 / gap), -np.inf).sum(axis=0), 1 / (gap * (1 + gap))
        information = _in_cuts(gradient**2 * (1 + 2 * gap) / spread**2) if point is points[0] else None
        terms = Terms(value, steps.T @ gradient, information)
        results.append(accumulate(point.layout, cuts, terms, np.full(len(chunk), weight)))
    return tuple(results)


def _in_cuts(in_gaps: Floats) -> Floats:
    """Information in the cuts from that in their gaps."""
    matrix = on_diagonal(np.pad(in_gaps, ((1, 0), (0, 0))) + np.pad(in_gaps, ((0, 1), (0, 0))))
    gaps = np.arange(len(in_gaps))
    matrix[gaps, gaps + 1] = matrix[gaps + 1, gaps] = -in_gaps
    return matrix
