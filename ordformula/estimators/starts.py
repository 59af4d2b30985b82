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
    optimizer: ModelOptimizer, free: Bools, best: Callable[[], Result], deepest: float
) -> Iterator[Floats]:
    """Seeded starts without end, each kind in turn. `best` gives the best maximum so far.

    `deepest` is the deepest valley to cross along a scale effect, as a share of the objective.
    """
    parameters, default, rng = optimizer.parameters, optimizer.default_start, np.random.default_rng(0)
    inner, usual = free & parameters.is_inner, _centred_shapes(parameters)
    for distance in cycle(SETTINGS.other_shapes):
        other_shape = np.where(free, np.clip(usual + distance, *parameters.bounds), best().x)
        floor = min(best().value - SETTINGS.least_drop, (1 + deepest) * best().value)
        yield from _far(parameters, inner, default(best().x), rng)
        if distance == 0 or rng.random() < 0.2:
            yield from _along_scale_effects(optimizer, inner, default(other_shape), floor, rng)
        if distance == 0:
            yield from _steeper(parameters, inner, best())
        yield from _far(parameters, inner, default(other_shape), rng)
        yield from _near(parameters, inner, best(), rng)
        yield from _reweighted(
            optimizer, inner, default(other_shape if rng.random() < 0.5 else best().x), rng
        )


def _centred_shapes(parameters: Parameters) -> Floats:
    """Shapes near their starts that put the median at 0, about which a scale effect acts."""
    x, layout = parameters.origin, parameters.layout
    if not (layout.scale_columns and parameters.free[layout.shapes].any()):
        return x
    moved = np.arange(layout.size) >= layout.shapes.start
    choices = [np.clip(x + step / 10 * moved, *parameters.bounds) for step in sorted(range(-8, 9), key=abs)]
    return min(choices, key=lambda choice: round(abs(parameters.distribution(choice).centre), 6))


def _far(parameters: Parameters, inner: Bools, default: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    """Random effects of random size: a slight scale effect matters to an outlier, a large one to all rows."""
    layout, x = parameters.layout, default.copy()
    x[layout.thresholds] = x[layout.thresholds] * rng.lognormal(0, 0.7) + rng.normal()
    for part, typical in ((layout.location, 1.2), (layout.scale, 0.5)):
        x[part] += rng.normal(0, typical * rng.lognormal(0, 0.8), len(x[part]))
    yield np.where(inner, x, default)


def _near(parameters: Parameters, inner: Bools, best: Result, rng: np.random.Generator) -> Iterator[Floats]:
    """A few standard errors from the best maximum."""
    if not best.factored.definite:
        return
    root, x, thresholds = best.factored.root(), best.x.copy(), parameters.layout.thresholds
    x[best.moving] += np.clip(root @ rng.normal(0, 3, root.shape[1]), -8, 8)
    if inner[thresholds].all() and (np.diff(best.x[thresholds]) > 0).all():
        x[thresholds].sort()
    yield np.where(inner, x, best.x)


def _steeper(parameters: Parameters, inner: Bools, best: Result) -> Iterator[Floats]:
    """The best maximum with less latent noise."""
    in_latent_units = np.pad(parameters.in_latent_units, (0, len(parameters.outer)))
    yield np.where(inner & in_latent_units, 4 * best.x, best.x)


def _reweighted(
    optimizer: ModelOptimizer, inner: Bools, default: Floats, rng: np.random.Generator
) -> Iterator[Floats]:
    """The fit under very unequal random weights, so that each start neglects different rows."""
    seed = rng.integers(2**32)

    def weights(chunk: Chunk) -> Floats:
        own = np.random.default_rng([seed, chunk.positions[0]])  # chunks may run on threads, in any order
        return chunk.weights * own.exponential(size=len(chunk)) ** 2 / 2

    if (other := optimizer.reweighted(weights)) and (found := other.maximize([default], inner, 0.1, 8)):
        yield found.x


def without_outliers(optimizer: ModelOptimizer, free: Bools, default: Floats) -> Iterator[Floats]:
    """Starts from the fit that leaves out the rows with outlying predictors, if there are any."""
    trimmed, inner = optimizer.reweighted(_weights_without_outliers), free & optimizer.is_inner
    if trimmed is None or trimmed.problem.source.n_rows == optimizer.problem.source.n_rows:
        return
    yield default
    if robust := trimmed.maximize([default], inner, 1e-2, iterations=15):
        yield robust.x
        yield from _along_scale_effects(optimizer, inner, robust.x, -np.inf, np.random.default_rng(0))


def _weights_without_outliers(chunk: Chunk) -> Floats:
    """Rare dummies look outlying too, which does no harm: their effects merely start at 0."""
    weights, limit = chunk.weights, SETTINGS.outlying + np.log(len(chunk)) / 2
    for block in (chunk.location, chunk.nominal, chunk.scale):
        if block is not None:
            weights = weights * (np.abs(block.dense).max(axis=0, initial=0) < limit)
    return weights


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
    direction *= rng.lognormal(0, 0.3) / largest
    for sign in (-1, 1):
        x = start
        for log_spread in SETTINGS.log_spreads:
            x = np.where(direction != 0, sign * log_spread * direction, x)
            found = optimizer.maximize([x], inner & optimizer.parameters.in_linear_part, 1e-2, iterations=20)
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
    found = optimizer.with_parameters(logistic).maximize([default[shapeless]], free[shapeless], 1e-3)
    if found is None:
        return None
    x = parameters.locate(
        replace(logistic.point(found.x), distribution=parameters.distribution(default)), default
    )
    if (found := optimizer.maximize([x], free)) and found.converged:
        return found
    # Far down a double-exponential tail the derivatives have no digits, so shift all the rows out of it.
    shift = free & (np.arange(layout.size) < layout.n_thresholds)
    starts = [x, *(x + sign * 2.0**size * shift for size in range(16) for sign in (1, -1))]
    return optimizer.maximize([starts[at] for at in np.argsort([-optimizer.value(x) for x in starts])], free)
