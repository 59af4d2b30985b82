"""Keeps cumulative thresholds in order where nominal effects would cross them.

A row's likelihood sees only the two cuts around its own level, so it can gain from giving another level a
negative probability. The valid maximum then lies on the edge, and a vanishing barrier finds it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordformula.design.chain import Terms, accumulate
from ordformula.design.parameters import Parameters
from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.design.source import Source
from ordformula.design.sums import Sums
from ordformula.errors import Note, listing
from ordformula.estimation.objective import Objective, Optimizer
from ordformula.estimation.problem import Problem
from ordformula.models.base import Inequality, on_diagonal
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.newton import Derivatives, Result

TOUCHING = 1e-4


def can_cross(problem: Problem) -> bool:
    return problem.model.windowed and bool(problem.layout.nominal_columns) and problem.layout.n_cuts > 1


def crosses(problem: Problem, parameters: Parameters, result: Result) -> bool:
    """Whether a likelihood was climbed to where it is no longer one."""
    if not can_cross(problem) or problem.likelihood is None:
        return False
    return bool(touching(problem.source, parameters.point(result.x), 0).any())


def touching(source: Source, point: Point, gap: float) -> Floats:
    """For each pair of neighbouring cuts, the number of rows on which they meet or cross."""
    return source.total(partial(_count_touching, point, gap))


def _gaps(point: Point, chunk: Chunk) -> Floats:
    return np.diff(point.cuts(chunk).z, axis=0) / point.distribution.spread


def _count_touching(point: Point, gap: float, chunk: Chunk) -> Floats:
    return (_gaps(point, chunk) < gap).sum(axis=1)


def order_inequalities(z: Floats) -> list[Inequality]:
    """No direction of separation may cross the cuts."""
    steps = np.diff(np.eye(len(z)), axis=0)
    return [Inequality(np.outer(step, np.ones(z.shape[1])), np.zeros(z.shape[1])) for step in steps]


@dataclass(frozen=True)
class Ordered:
    """An objective plus `strength` times the sum of log(gap / (1 + gap)), which is concave and bounded."""

    objective: Objective
    source: Source
    strength: float

    def evaluate(self, points: Sequence[Point]) -> list[Derivatives]:
        barriers = self.source.total(partial(_barrier, points, self.strength))
        pairs = zip(self.objective.evaluate(points), barriers, strict=True)
        layout = points[0].layout
        return [own + barrier.derivatives(layout) if own.is_finite() else own for own, barrier in pairs]


@np.errstate(all="ignore")
def _barrier(points: Sequence[Point], strength: float, chunk: Chunk) -> tuple[Sums, ...]:
    results = []
    for point in points:
        cuts = point.cuts(chunk)
        steps = np.diff(np.eye(len(cuts.z)), axis=0) / point.distribution.spread
        gap = steps @ cuts.z
        slope = 1 / (gap * (1 + gap))
        curvature = slope**2 * (1 + 2 * gap)
        information = (
            _between_neighbours(curvature / point.distribution.spread**2) if point is points[0] else None
        )
        terms = Terms(
            np.where(gap > 0, -np.log1p(1 / gap), -np.inf).sum(axis=0), steps.T @ slope, information
        )
        results.append(accumulate(point.layout, cuts, terms, np.full(len(chunk), strength)))
    return tuple(results)


def _between_neighbours(curvature: Floats) -> Floats:
    """Information in the cuts from that in their gaps."""
    matrix, gaps = (
        on_diagonal(np.pad(curvature, ((1, 0), (0, 0))) + np.pad(curvature, ((0, 1), (0, 0)))),
        np.arange(len(curvature)),
    )
    matrix[gaps, gaps + 1] = matrix[gaps + 1, gaps] = -curvature
    return matrix


def maximize_in_order(
    optimizer: Optimizer, source: Source, starts: Sequence[Floats], free: Bools
) -> tuple[Optimizer, Result | None]:
    """Follow the barrier down to where it no longer moves the likelihood."""
    objective, result = optimizer.objective, None
    for strength in (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7):
        optimizer = replace(optimizer, objective=Ordered(objective, source, strength / source.n_rows))
        result = optimizer.maximize(starts, free, max(1e-3 * strength, 1e-10))
        if result is None:
            break
        starts = [result.x, *starts]  # a climb's last step is not checked, and may end a hair outside
    return optimizer, result


def crossing_note(problem: Problem, counts: Floats) -> Note:
    labels = problem.layout.cut_labels()
    pairs = listing(f"{labels[at]} and {labels[at + 1]}" for at in np.flatnonzero(counts).tolist())
    outcome = (
        "Those rows have no valid probabilities."
        if problem.options.method == "wls"
        else "This is the best fit in which they only touch, so its errors and tests are approximate."
    )
    return Note(
        f"The nominal effects make the thresholds {pairs} cross for some rows, which would give a negative "
        f'probability. {outcome} Merge rare levels, move terms out of nominal=, or use model="adjacent".',
        is_warning=True,
    )
