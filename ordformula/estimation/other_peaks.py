"""A look for higher peaks where the likelihood is not concave.

Scale terms, heavy tails, and adjacent categories under any family but the logistic can all give several,
usually because one peak fits an outlying row and another gives it up.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.design.source import InMemory
from ordformula.estimation.crossing import crosses
from ordformula.estimation.objective import Climber, Likelihood
from ordformula.estimation.problem import Problem
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.newton import Ascent

_OUTLYING = 4.0  # in the inner columns, whose unit is about a standard deviation
_FEW_ROWS = 500  # with more, peaks are fewer and starts are dearer
_GRID = np.linspace(-12, 12, 25)


def is_concave(problem: Problem, point: Point) -> bool:
    if problem.layout.scale_columns:
        return False
    distribution = point.distribution
    if distribution.family.name == "logistic":
        return True
    _, _, density, slope = distribution.tails(distribution.centre + distribution.spread * _GRID)
    log_concave = (np.diff(slope[density > 1e-12]) * distribution.spread < 1e-4).all()
    return bool(log_concave) and problem.model.name != "adjacent"


def highest_peak(problem: Problem, climber: Climber, best: Ascent, free: Bools, cold: Floats) -> Ascent:
    """Climb from other starts at the same powers and shapes; from any that does better, in those too."""
    inner = free & (np.arange(len(free)) < problem.layout.n_inner)
    for start in _starts(problem, climber, best.x, inner, cold):
        rival = climber.climb([start], inner, 1e-6, iterations=40)
        if rival and rival.value > best.value + 1e-5 and not crosses(problem, climber.coordinates, rival):
            best = climber.climb([rival.x], free) or best
    return best


def _starts(problem: Problem, climber: Climber, x: Floats, free: Bools, cold: Floats) -> Iterator[Floats]:
    source, layout = problem.source, problem.layout
    if not (isinstance(source, InMemory) and isinstance(climber.objective, Likelihood)):
        return
    ordinary = [_ordinary_rows(chunk) for chunk in source.chunks]
    if not all(rows.all() for rows in ordinary):
        chunks = [
            chunk.take(np.flatnonzero(rows))
            for chunk, rows in zip(source.chunks, ordinary, strict=True)
            if rows.any()
        ]
        trimmed = replace(climber.objective, source=replace(source, chunks=chunks))
        if chunks and (
            robust := replace(climber, objective=trimmed).climb([cold], free, 1e-2, iterations=15)
        ):
            yield robust.x
        yield cold
    linear = free & climber.coordinates.in_linear_part
    effects = free & (np.arange(len(x)) >= layout.location.start)
    starts, rng = [np.where(linear, 4 * x, x)], np.random.default_rng(0)
    for _ in range(3 if source.n_rows <= _FEW_ROWS else 2 if problem.pilot is None else 1):
        jolt = rng.normal(size=len(x)) * np.where(linear, 1.5, 0.5) * effects
        starts += [cold + jolt, cold - jolt]
    if problem.pilot is None:
        yield from starts
        return
    scout = replace(climber, objective=replace(climber.objective, source=problem.pilot))
    peaks = [peak for start in [x, *starts] if (peak := scout.climb([start], free, 1e-2, iterations=20))]
    yield from (peak.x for peak in peaks[1:] if peak.converged and np.abs(peak.x - peaks[0].x).max() > 0.5)


def _ordinary_rows(chunk: Chunk) -> Bools:
    """Rare dummies look outlying too, which does no harm: their effects merely start at 0."""
    ordinary = np.ones(len(chunk), bool)
    for block in (chunk.location, chunk.nominal, chunk.scale):
        if block is not None:
            ordinary &= np.abs(block.dense).max(axis=0, initial=0) < _OUTLYING + np.log(len(chunk)) / 2
    return ordinary
