"""The kinds of starting value for a multistart.

Scale terms, heavy tails, and adjacent categories under any family but the logistic can all give several local
maxima, usually because one fits an outlying row and another does not.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice, pairwise, repeat

import numpy as np

from ordformula import families
from ordformula.design.parameters import Parameters
from ordformula.design.rows import Chunk
from ordformula.estimators.optimizer import ModelOptimizer
from ordformula.numerics.arrays import Bools, Floats
from ordformula.optimize.batch import newton_batch
from ordformula.optimize.newton import Result
from ordformula.optimize.settings import SETTINGS


def random_starts(
    optimizer: ModelOptimizer, free: Bools, best: Callable[[], Result], fewest: float = 0
) -> Iterator[Floats]:
    """Seeded starts without end, each kind in turn. `best` gives the best maximum so far.

    Where runs can be made together, the `fewest` that will be wanted are prepared at once.
    """
    parameters, inner, rng = optimizer.parameters, free & optimizer.is_inner, np.random.default_rng(0)
    usual, distances = _centred_shapes(parameters), cycle(SETTINGS.other_shapes)
    for count in chain([max(math.ceil(fewest / 2), 1)], repeat(SETTINGS.starts_per_maximum)):
        turns = list(islice(distances, count if optimizer.batch(best().x) else 1))
        default = optimizer.default_start(best().x)
        others = dict.fromkeys(turns, default)
        for distance in others if (free != inner).any() else ():
            shapes = np.where(free, np.clip(usual + distance, *parameters.bounds), default)
            others[distance] = optimizer.default_start(shapes)
        floor = min(best().value - SETTINGS.least_drop, (1 + SETTINGS.deepest_valley) * best().value)
        paths = _along_scale_effects(optimizer, inner, others.get(0, default), floor, rng, turns.count(0))
        reweighted = _reweighted(optimizer, inner, default, rng, len(turns))
        for distance in turns:
            if distance == 0:
                yield from next(paths, ())
            yield from islice(reweighted, 1)
            if not optimizer.objective.is_likelihood and (free != inner).any():
                yield _far(optimizer, inner, default, rng)  # nothing else starts at the best shape
            yield _far(optimizer, inner, others[distance], rng)


def _centred_shapes(parameters: Parameters) -> Floats:
    """Shapes near their starts that put the median at 0, about which a scale effect acts."""
    x, layout = parameters.origin, parameters.layout
    if not (layout.scale_columns and parameters.free[layout.shapes].any()):
        return x
    moved = np.arange(layout.size) >= layout.shapes.start
    choices = [np.clip(x + step / 10 * moved, *parameters.bounds) for step in sorted(range(-8, 9), key=abs)]
    return min(choices, key=lambda choice: round(abs(parameters.distribution(choice).centre), 6))


def _far(optimizer: ModelOptimizer, inner: Bools, default: Floats, rng: np.random.Generator) -> Floats:
    """Effects of random size: a slight scale effect matters to an outlier, a large one to all rows."""
    layout, unit, x = optimizer.parameters.layout, optimizer.problem.model.effect_unit, default.copy()
    sizes = rng.lognormal(np.log(SETTINGS.typical_sizes), SETTINGS.log_size_deviation)
    x[layout.thresholds] = x[layout.thresholds] * sizes[0] + unit * rng.normal()
    sizes[1] *= unit
    for part, size in zip((layout.location, layout.scale), sizes[1:], strict=True):
        x[part] += rng.normal(0, size, len(x[part]))
    return np.where(inner, x, default)


def _reweighted(
    optimizer: ModelOptimizer, inner: Bools, default: Floats, rng: np.random.Generator, count: int
) -> Iterator[Floats]:
    """Fits under very unequal random weights, so that each start neglects different rows."""
    seed = rng.integers(2**32)

    def weights(chunk: Chunk) -> Floats:
        own = np.random.default_rng([seed, chunk.positions[0]])  # chunks may run on threads, in any order
        return chunk.weights * own.exponential(size=(count, len(chunk))) ** 2 / 2

    if batch := optimizer.batch(default):
        batch = replace(batch, weights=weights(batch.chunk).T)
        ends = newton_batch(batch, np.tile(default, (count, 1)), inner, *SETTINGS.for_a_start)
        yield from (end.x for end in ends if end)
        return
    other = optimizer.reweighted(lambda chunk: weights(chunk)[0])
    if other and (found := other.maximize([default], inner, *SETTINGS.for_a_start)):
        yield found.x


def _along_scale_effects(
    optimizer: ModelOptimizer, inner: Bools, start: Floats, floor: float, rng: np.random.Generator, count: int
) -> Iterator[list[Floats]]:
    """Fits at ever larger scale effects, both ways along each of some random directions, while above `floor`.

    A wide spread accommodates the rows at one end and a narrow one fits them exactly, with valleys between.
    """
    layout = optimizer.parameters.layout
    if not inner[layout.scale].any():
        return
    directions = rng.normal(size=(count, len(layout.scale_columns))) * inner[layout.scale]
    largest = np.max(optimizer.problem.source.total(partial(_largest_log_spreads, directions)), axis=0)
    directions *= (rng.lognormal(0, SETTINGS.path_deviation, count) / largest)[:, None]
    linear, paths = inner & optimizer.parameters.in_linear_part, [list[Floats]() for _ in directions]
    places = [(number, sign, start) for number in range(count) for sign in (-1, 1)]
    zero, shares = _latent_zero(optimizer.parameters, start, linear), np.array(SETTINGS.shrinkages)
    for before, log_spread in pairwise((0, *SETTINGS.log_spreads)):
        if not places:
            break
        # A narrower spread throws rows far into the tails, unless the thresholds and effects shrink with it.
        factors = np.where(linear, np.exp((before - log_spread) * shares)[:, None], 1)
        choices = zero + (np.array([x for _, _, x in places])[:, None] - zero) * factors
        for own, (number, sign, _) in zip(choices, places, strict=True):
            own[:, layout.scale] = sign * log_spread * directions[number]
        values = optimizer.values(choices.reshape(-1, layout.size)).reshape(len(places), -1)
        starts = list(choices[np.arange(len(places)), values.argmax(axis=1)])
        ends = optimizer.maximize_each(
            starts, linear, SETTINGS.iterations_per_start, tolerance=SETTINGS.for_a_start[0], floor=floor
        )
        places = [
            (*at[:2], end.x) for at, end in zip(places, ends, strict=True) if end and end.value >= floor
        ]
        for number, _, x in places:
            paths[number].append(x)
    yield from paths


def _latent_zero(parameters: Parameters, x: Floats, linear: Bools) -> Floats:
    """The `linear` entries of x at which the thresholds and effects are 0."""
    point = parameters.point(x)
    return linear * parameters.locate(replace(point, inner=0 * point.inner), x)


def _largest_log_spreads(effects: Floats, chunk: Chunk) -> list[Floats]:
    assert chunk.scale is not None
    return [np.abs(chunk.scale.times(effects)).max(axis=1)]


def from_logistic(optimizer: ModelOptimizer, default: Floats, free: Bools) -> Result | None:
    """A run from the logistic fit. A large offset puts rows far into the tails, where its are linear."""
    parameters, layout = optimizer.parameters, optimizer.parameters.layout
    shapeless = slice(layout.shapes.start)
    logistic = Parameters(
        replace(layout, shape_names=()),
        parameters.basis,
        families.get("logistic"),
        {at: value for at, value in parameters.held.items() if at < layout.shapes.start},
        parameters.aliased[shapeless],
    )
    found = optimizer.with_parameters(logistic).maximize(
        [default[shapeless]], free[shapeless], SETTINGS.rough_tolerance
    )
    if found is None:
        return None
    x = parameters.locate(
        replace(logistic.point(found.x), distribution=parameters.distribution(default)), default
    )
    # Far down a double-exponential tail the derivatives have no digits, so shift all the rows out of it.
    shift = free & (np.arange(layout.size) < layout.n_thresholds)
    starts = [x, *(x + sign * 2.0**size * shift for size in range(16) for sign in (1, -1))]
    return optimizer.maximize([starts[at] for at in np.argsort([-optimizer.value(x) for x in starts])], free)
