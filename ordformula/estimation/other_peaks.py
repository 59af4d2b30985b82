"""A look for higher peaks where the likelihood is not concave.

Scale terms, heavy tails, and adjacent categories under any family but the logistic can all give several,
usually because one peak fits an outlying row and another gives it up.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.design.source import InMemory
from ordformula.estimation.crossing import crosses
from ordformula.estimation.objective import Climber, Likelihood
from ordformula.estimation.problem import Problem
from ordformula.estimation.shape_search import climb_jointly
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.newton import Ascent

_OUTLYING = 4.0  # in the inner columns, whose unit is about a standard deviation
_THIN = 15  # observations a parameter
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


def highest_peak(
    problem: Problem, climber: Climber, best: Ascent, free: Bools, cold: Callable[[Floats], Floats]
) -> Ascent:
    """Climb from other starts at fixed powers and shapes; from any that does well, in those too."""
    source, objective = problem.source, climber.objective
    if not (isinstance(source, InMemory) and isinstance(objective, Likelihood)):
        return best
    inner = free & (np.arange(len(free)) < problem.layout.n_inner)
    starts = _scattered(problem, climber, best, free, cold)
    if problem.pilot is not None:  # only the sample's other peaks are worth a climb on all the rows
        scout = replace(climber, objective=replace(objective, source=problem.pilot))
        peaks = [peak for start in [best.x, *starts] if (peak := scout.climb([start], inner, 1e-2, 20))]
        starts = [peak.x for peak in peaks[1:] if peak.converged and np.abs(peak.x - peaks[0].x).max() > 0.5]
    for start in [*_without_outliers(problem, climber, inner, cold(best.x)), *starts]:
        rival = climber.climb([start, cold(start)], inner, 1e-6, iterations=40)
        if rival and rival.value > best.value - 1 and abs(rival.value - best.value) > 1e-5:
            rival = climb_jointly(climber, [rival.x], free) or rival
            if rival.value > best.value + 1e-5 and not crosses(problem, climber.coordinates, rival):
                best = rival
    return best


def _scattered(
    problem: Problem, climber: Climber, best: Ascent, free: Bools, cold: Callable[[Floats], Floats]
) -> list[Floats]:
    """Seeded starts: more where there are few rows to a parameter, since peaks are then many and cheap."""
    layout, coordinates, rng = problem.layout, climber.coordinates, np.random.default_rng(0)
    linear, position = free & coordinates.in_linear_part, np.arange(layout.size)
    effects = free & (position >= layout.location.start) & (position < layout.n_inner)
    is_thin = problem.nobs < _THIN * free.sum()
    starts = [np.where(linear, 4 * best.x, best.x)]
    for _ in range(1 if problem.pilot else 8 if is_thin else 2):
        jolt = rng.normal(size=layout.size) * np.where(linear, 1.5, 0.6) * effects
        for sign in (1, -1):
            outer = rng.uniform(*np.clip(coordinates.bounds, -7, 7))
            starts.append(cold(np.where(free & is_thin, outer, best.x)) + sign * jolt)
    if is_thin and best.factored.definite:  # neighbouring peaks, a few standard errors away
        root = best.factored.root()
        for _ in range(8):
            jolt = np.zeros(layout.size)
            jolt[best.moving] = np.clip(root @ rng.normal(0, 1.5, root.shape[1]), -8, 8)
            for start in np.clip([best.x + jolt, best.x - jolt], *coordinates.bounds):
                if problem.model.windowed and free[layout.thresholds].all():
                    start[layout.thresholds].sort()
                starts.append(start)
    return starts


def _without_outliers(problem: Problem, climber: Climber, free: Bools, cold: Floats) -> Iterator[Floats]:
    source, objective = problem.source, climber.objective
    assert isinstance(source, InMemory) and isinstance(objective, Likelihood)
    ordinary = [np.flatnonzero(_ordinary_rows(chunk)) for chunk in source.chunks]
    if not 0 < sum(map(len, ordinary)) < source.n_rows:
        return
    chunks = [chunk.take(rows) for chunk, rows in zip(source.chunks, ordinary, strict=True) if len(rows)]
    trimmed = replace(climber, objective=replace(objective, source=replace(source, chunks=chunks)))
    yield cold
    if robust := trimmed.climb([cold], free, 1e-2, iterations=15):
        yield robust.x
        if (scale := free & ~climber.coordinates.in_linear_part).any():
            # A slight scale effect, of either sign, may give the outlier a spread that excuses it.
            reach = max(np.abs(c.scale.dense).max(initial=10) for c in source.chunks if c.scale is not None)
            yield from (np.where(scale, slight / reach, robust.x) for slight in (-8, 8))


def _ordinary_rows(chunk: Chunk) -> Bools:
    """Rare dummies look outlying too, which does no harm: their effects merely start at 0."""
    ordinary = np.ones(len(chunk), bool)
    for block in (chunk.location, chunk.nominal, chunk.scale):
        if block is not None:
            ordinary &= np.abs(block.dense).max(axis=0, initial=0) < _OUTLYING + np.log(len(chunk)) / 2
    return ordinary
