"""The kinds of starting value for a multistart.

Scale terms, heavy tails, and adjacent categories under any family but the logistic can all give several local
maxima, usually because one fits an outlying row and another does not.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from ordformula import families
from ordformula.design.parameters import Parameters
from ordformula.design.rows import Chunk
from ordformula.estimators.optimizer import ModelOptimizer
from ordformula.numerics.arrays import Bools, Floats
from ordformula.optimize.newton import Result
from ordformula.optimize.settings import SETTINGS


def random_starts(
    optimizer: ModelOptimizer,
    free: Bools,
    best: Callable[[], Result],
    deepest: float = SETTINGS.deepest_valley,
) -> Iterator[Floats]:
    """Seeded starts without end, each kind in turn. `best` gives the best maximum so far.

    `deepest` is the deepest valley to cross along a scale effect, as a share of the objective.
    """
    parameters, inner, rng = optimizer.parameters, free & optimizer.is_inner, np.random.default_rng(0)
    usual = _centred_shapes(parameters)
    for distance in cycle(SETTINGS.other_shapes):
        shapes = np.where(free, np.clip(usual + distance, *parameters.bounds), best().x)
        default, other = optimizer.default_start(best().x), optimizer.default_start(shapes)
        if distance == 0:
            floor = min(best().value - SETTINGS.least_drop, (1 + deepest) * best().value)
            yield from _along_scale_effects(optimizer, inner, other, floor, rng)
        yield from _reweighted(optimizer, inner, default, rng)
        yield _far(parameters, inner, other, rng)


def _centred_shapes(parameters: Parameters) -> Floats:
    """Shapes near their starts that put the median at 0, about which a scale effect acts."""
    x, layout = parameters.origin, parameters.layout
    if not (layout.scale_columns and parameters.free[layout.shapes].any()):
        return x
    moved = np.arange(layout.size) >= layout.shapes.start
    choices = [np.clip(x + step / 10 * moved, *parameters.bounds) for step in sorted(range(-8, 9), key=abs)]
    return min(choices, key=lambda choice: round(abs(parameters.distribution(choice).centre), 6))


def _far(parameters: Parameters, inner: Bools, default: Floats, rng: np.random.Generator) -> Floats:
    """Effects of random size: a slight scale effect matters to an outlier, a large one to all rows."""
    layout, x = parameters.layout, default.copy()
    sizes = rng.lognormal(np.log(SETTINGS.typical_sizes), SETTINGS.log_size_deviation)
    x[layout.thresholds] = x[layout.thresholds] * sizes[0] + rng.normal()
    for part, size in zip((layout.location, layout.scale), sizes[1:], strict=True):
        x[part] += rng.normal(0, size, len(x[part]))
    return np.where(inner, x, default)


def _reweighted(
    optimizer: ModelOptimizer, inner: Bools, default: Floats, rng: np.random.Generator
) -> Iterator[Floats]:
    """The fit under very unequal random weights, so that each start neglects different rows."""
    seed = rng.integers(2**32)

    def weights(chunk: Chunk) -> Floats:
        own = np.random.default_rng([seed, chunk.positions[0]])  # chunks may run on threads, in any order
        return chunk.weights * own.exponential(size=len(chunk)) ** 2 / 2

    other = optimizer.reweighted(weights)
    if other and (found := other.maximize([default], inner, *SETTINGS.for_a_start)):
        yield found.x


def _along_scale_effects(
    optimizer: ModelOptimizer, inner: Bools, start: Floats, floor: float, rng: np.random.Generator
) -> Iterator[Floats]:
    """The fits at ever larger scale effects, both ways along a random direction, while they beat `floor`.

    A wide spread accommodates the rows at one end and a narrow one fits them exactly, with valleys between.
    """
    layout = optimizer.parameters.layout
    direction = np.zeros(layout.size)
    direction[layout.scale] = rng.normal(size=len(layout.scale_columns)) * inner[layout.scale]
    if not direction.any():
        return
    largest = max(optimizer.problem.source.total(partial(_largest_log_spread, direction[layout.scale])))
    direction *= rng.lognormal(0, SETTINGS.path_deviation) / largest
    linear = inner & optimizer.parameters.in_linear_part
    for sign in (-1, 1):
        x = start
        for log_spread in SETTINGS.log_spreads:
            x = np.where(direction != 0, sign * log_spread * direction, x)
            found = optimizer.maximize([x], linear, SETTINGS.rough_tolerance, SETTINGS.iterations_per_start)
            if found is None or found.value < floor:
                break
            yield (x := found.x)


def _largest_log_spread(effects: Floats, chunk: Chunk) -> list[float]:
    assert chunk.scale is not None
    return [np.abs(chunk.scale.times(effects)).max()]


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
