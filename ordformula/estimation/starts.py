"""Where climbs begin."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np

from ordformula import families
from ordformula.design.parameters import Parameters
from ordformula.design.rows import Chunk
from ordformula.design.source import InMemory
from ordformula.estimation.objective import Likelihood, Optimizer
from ordformula.estimation.problem import Problem
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.newton import Result

# Gives a safe start at another x's powers and shapes.
ColdStart = Callable[[Floats], Floats]

_OUTLYING = 4.0  # in the inner columns, whose unit is about a standard deviation
DEEPEST = 0.25  # valley in the scale effects that is worth crossing, as a share of the log-likelihood
_LOG_SPREADS = (3.0, 8.0, 20.0)
_OTHER_SHAPES = (0.0, -4.5, 2.0, 4.5, -2.0)  # from a shape's start, on the working scale


def default_start(problem: Problem, parameters: Parameters, outer: Floats | None = None) -> Floats:
    """No effects, and thresholds that give the response's margins, at `outer`'s powers and shapes."""
    layout = problem.layout
    x = np.zeros(layout.size)
    for position, shape in parameters.outer.items():
        x[position] = shape.to_working(shape.start) if outer is None else outer[position]
    if outer is not None and parameters.basis.random_covariance is not None:
        x[layout.random] = parameters.basis.random_covariance.start
    point = parameters.point(x)
    for column in range(len(layout.nominal_columns) * problem.model.windowed):
        effects = np.array(layout.positions("nominal", [column]))
        if len(given := effects[~parameters.free[effects]]):  # start parallel to them, so no cuts cross
            x[effects] = np.interp(effects, given, point.inner[given]) / point.distribution.spread
    shares = problem.counts[:, None] / problem.counts.sum()
    cuts = problem.model.link(shares, point.distribution)[:, 0]
    if layout.structure is not None:
        cuts = np.linalg.lstsq(layout.structure, cuts)[0]
    fixed = np.flatnonzero(~parameters.free[layout.thresholds])
    if len(fixed) and problem.model.windowed:  # keep the order around the held ones
        cuts = cuts + np.interp(cuts, cuts[fixed], point.inner[fixed] - cuts[fixed])
    x[layout.thresholds] = (cuts - point.distribution.centre) / point.distribution.spread
    return x


def by_way_of_logistic(problem: Problem, optimizer: Optimizer, cold: Floats, free: Bools) -> Result | None:
    """A large offset or held effect puts rows far into the tails, where the logistic's are gentle."""
    parameters, layout = optimizer.parameters, problem.layout
    held = {at: value for at, value in parameters.held.items() if at < layout.shapes.start}
    gentle = Parameters(replace(layout, shape_names=()), parameters.basis, families.get("logistic"), held)
    shapeless = slice(layout.shapes.start)
    result = replace(optimizer, parameters=gentle).maximize([cold[shapeless]], free[shapeless], 1e-3)
    if result is None:
        return None
    point = replace(gentle.point(result.x), distribution=parameters.point(cold).distribution)
    x, up = parameters.locate(point, cold), free & (np.arange(layout.size) < layout.n_thresholds)
    if (result := optimizer.maximize([x], free)) and result.converged:
        return result
    # Far down a double-exponential tail the derivatives have no digits, so move all the rows out of it.
    starts = [x, *(x + sign * 2.0**size * up for size in range(16) for sign in (1, -1))]
    values = np.array([optimizer.objective.evaluate([parameters.point(one)])[0].value for one in starts])
    return optimizer.maximize([starts[at] for at in np.argsort(-values)], free)


def random_starts(
    optimizer: Optimizer, free: Bools, cold: ColdStart, best: Callable[[], Result], deepest: float = DEEPEST
) -> Iterator[Floats]:
    """Seeded starts without end, in turn far away, near the best peak so far, and from reweighted rows."""
    parameters, rng = optimizer.parameters, np.random.default_rng(0)
    inner, usual = free & parameters.is_inner, _centred_shapes(parameters)
    for offset in cycle(_OTHER_SHAPES):
        elsewhere = np.where(free, np.clip(usual + offset, *parameters.bounds), best().x)
        floor = min(best().value - 15, (1 + deepest) * best().value)
        yield _far(parameters, inner, cold(best().x), rng)
        if offset == 0 or rng.random() < 0.2:
            yield from _along_the_scale(optimizer, inner, cold(elsewhere), floor, rng)
        if offset == 0:
            yield np.where(inner & parameters.in_linear_part, 4 * best().x, best().x)
        yield _far(parameters, inner, cold(elsewhere), rng)
        if best().factored.definite:
            yield _near(parameters, inner, best(), rng)
        yield from _reweighted(optimizer, inner, cold(elsewhere if rng.random() < 0.5 else best().x), rng)


def _centred_shapes(parameters: Parameters) -> Floats:
    """Shapes near their starts that put the median at 0: a spread acts about 0, and has most room then."""
    x, layout = np.zeros(parameters.layout.size), parameters.layout
    x[layout.n_inner :] = [shape.to_working(shape.start) for shape in parameters.outer.values()]
    if not (layout.scale_columns and parameters.free[layout.shapes].any()):
        return x
    moved = np.arange(layout.size) >= layout.shapes.start
    choices = [np.clip(x + step / 10 * moved, *parameters.bounds) for step in sorted(range(-8, 9), key=abs)]
    return min(choices, key=lambda choice: round(abs(parameters.point(choice).distribution.centre), 6))


def _far(parameters: Parameters, inner: Bools, cold: Floats, rng: np.random.Generator) -> Floats:
    """The sizes of the jolts vary too: a slight scale effect matters to an outlier, a large one to all."""
    layout, x = parameters.layout, cold.copy()
    x[layout.thresholds] = x[layout.thresholds] * rng.lognormal(0, 0.7) + rng.normal()
    for part, typical in ((layout.location, 1.2), (layout.scale, 0.5)):
        x[part] += rng.normal(0, typical * rng.lognormal(0, 0.8), len(x[part]))
    return np.where(inner, x, cold)


def _near(parameters: Parameters, inner: Bools, best: Result, rng: np.random.Generator) -> Floats:
    """A few standard errors away."""
    root, x, thresholds = best.factored.root(), best.x.copy(), parameters.layout.thresholds
    x[best.moving] += np.clip(root @ rng.normal(0, 3, root.shape[1]), -8, 8)
    if inner[thresholds].all() and (np.diff(best.x[thresholds]) > 0).all():
        x[thresholds].sort()
    return np.where(inner, x, best.x)


def _reweighted(
    optimizer: Optimizer, inner: Bools, cold: Floats, rng: np.random.Generator
) -> Iterator[Floats]:
    """Very unequal weights, so that each fit gives up different rows."""
    chunks = [
        replace(c, weight=rng.exponential(size=len(c)) ** 2 / 2 * (1 if c.weight is None else c.weight))
        for c in _chunks(optimizer)
    ]
    if chunks and (result := _on(optimizer, chunks).maximize([cold], inner, 0.1, iterations=8)):
        yield result.x


def without_outliers(optimizer: Optimizer, free: Bools, cold: Floats) -> Iterator[Floats]:
    """Starts that the outlying rows, if there are any, have had no part in."""
    chunks, parameters = _chunks(optimizer), optimizer.parameters
    ordinary = [np.flatnonzero(_ordinary_rows(chunk)) for chunk in chunks]
    if not 0 < sum(map(len, ordinary)) < sum(map(len, chunks)):
        return
    trimmed = [chunk.take(rows) for chunk, rows in zip(chunks, ordinary, strict=True) if len(rows)]
    inner = free & parameters.is_inner
    yield cold
    if robust := _on(optimizer, trimmed).maximize([cold], inner, 1e-2, iterations=15):
        yield robust.x
        yield from _along_the_scale(optimizer, inner, robust.x, -np.inf, np.random.default_rng(0))


def _along_the_scale(
    optimizer: Optimizer, inner: Bools, start: Floats, floor: float, rng: np.random.Generator
) -> Iterator[Floats]:
    """The best fits at ever larger scale effects, either way along a random direction.

    A wide spread excuses the rows at one end and a narrow one fits them exactly, but valleys lie between.
    One that sinks below `floor` is not crossed.
    """
    layout, linear = optimizer.parameters.layout, inner & optimizer.parameters.in_linear_part
    if (linear == inner).all():
        return
    direction = rng.normal(size=layout.size) * (inner & ~linear)
    spreads = [c.scale.times(direction[layout.scale]) for c in _chunks(optimizer) if c.scale is not None]
    direction *= rng.lognormal(0, 0.3) / np.abs(np.concatenate(spreads or [2 * direction])).max()
    for sign in (-1, 1):
        x = start
        for log_spread in _LOG_SPREADS:
            x = np.where(direction != 0, sign * log_spread * direction, x)
            result = optimizer.maximize([x], linear, 1e-2, iterations=20)
            if result is None or result.value < floor:
                break
            yield (x := result.x)


def _ordinary_rows(chunk: Chunk) -> Bools:
    """Rare dummies look outlying too, which does no harm: their effects merely start at 0."""
    ordinary = np.ones(len(chunk), bool)
    for block in (chunk.location, chunk.nominal, chunk.scale):
        if block is not None:
            ordinary &= np.abs(block.dense).max(axis=0, initial=0) < _OUTLYING + np.log(len(chunk)) / 2
    return ordinary


def _chunks(optimizer: Optimizer) -> list[Chunk]:
    """None unless the objective is a sum over rows that are in memory."""
    objective = optimizer.objective
    if isinstance(objective, Likelihood) and isinstance(objective.source, InMemory):
        return list(objective.source.chunks)
    return []


def _on(optimizer: Optimizer, chunks: list[Chunk]) -> Optimizer:
    return optimizer.on(InMemory(chunks, sum(map(len, chunks))))
