"""The search over powers and shapes, whose profile may have several maxima or none."""

import numpy as np

from ordformula.design.parameters import Parameters
from ordformula.errors import OrdformulaError
from ordformula.estimators.optimizer import ModelOptimizer
from ordformula.numerics.arrays import Bools, Floats
from ordformula.optimize.newton import Result
from ordformula.optimize.outer import ProfilePoint, maximize_jointly, outer_profile
from ordformula.optimize.settings import SETTINGS


def search_shapes(optimizer: ModelOptimizer, base: Result, free: Bools, strict: bool) -> Result:
    """Scan each one's profile on a grid, then maximize jointly from the best local maxima of the scans.

    `base` has them held at their starts. With `strict`, a flat profile is an error.
    """
    parameters, inner = optimizer.parameters, free & optimizer.is_inner
    varied, starts = np.flatnonzero(free & ~inner).tolist(), [ProfilePoint.of(base)]
    for position in varied[:-1] if strict else ():
        if _is_confounded(optimizer, base.x, position, free):
            raise not_identified(parameters, position)
    for position in varied:
        scans = [_scan(optimizer, start, position, inner) for start in starts[:2]]
        if strict and _is_flat(scans[0], starts[0]):
            raise not_identified(parameters, position)
        starts = _best_maxima(optimizer, scans, position, inner)
    for position in varied[:-1]:  # once more, since the later ones have moved
        x = np.where(np.arange(len(free)) == position, base.x, starts[0].x)
        if middle := optimizer.maximize(optimizer.with_fallbacks(x), inner, SETTINGS.rough_tolerance):
            scan = _scan(optimizer, ProfilePoint.of(middle), position, inner)
            starts += _best_maxima(optimizer, [scan], position, inner)
    runs = (maximize_jointly(optimizer, optimizer.with_fallbacks(start.x), free) for start in starts)
    best = max(filter(None, runs), key=optimizer.merit, default=base)
    for position in varied:
        if not best.is_regular:
            best = _at_nearer_bound(optimizer, best, position, free)
    return best


def not_identified(parameters: Parameters, position: int) -> OrdformulaError:
    name = parameters.layout.names[position]
    if position < parameters.layout.shapes.start:
        remedy = "It needs at least three distinct values, and an effect; or use the variable as it is."
    else:
        remedy = (
            f"The model is saturated, or in {parameters.family.name!r} the shape only shifts the latent "
            "scale or repeats another. Hold it with shape=, choose a family without one, or add predictors."
        )
    return OrdformulaError(f"The {name} is not identified: every value of it fits equally well. {remedy}")


def _is_confounded(optimizer: ModelOptimizer, x: Floats, position: int, free: Bools) -> bool:
    """Whether the others can undo a change in one shape, as when only their product matters."""
    moved = np.arange(len(free)) == position
    here, there = (maximize_jointly(optimizer, [x + step * moved], free & ~moved) for step in (0, 0.5))
    return bool(here and there and abs(here.value - there.value) < SETTINGS.tie / 10)


def _is_flat(scan: list[ProfilePoint], middle: ProfilePoint) -> bool:
    """Judged near the start: far from it, a fit can fall short for numerical reasons."""
    values = sorted(point.value for point in scan if point.converged)
    if len(values) < 3 or values[-1] - values[-3] >= SETTINGS.tie:
        return False
    index = next(at for at, point in enumerate(scan) if point is middle)
    nearby = [point.value for point in scan[max(index - 1, 0) : index + 2]]
    return bool(np.ptp(nearby) < SETTINGS.tie / 10 + 1e-13 * abs(middle.value))


def _drop(optimizer: ModelOptimizer, position: int, value: float) -> float:
    """The fall beyond which no other maximum is sought. It grows with the rows, as valleys do."""
    is_power = position < optimizer.parameters.layout.shapes.start
    return max(SETTINGS.least_drop, (SETTINGS.power_drop if is_power else SETTINGS.shape_drop) * abs(value))


def _scan(optimizer: ModelOptimizer, middle: ProfilePoint, position: int, inner: Bools) -> list[ProfilePoint]:
    profile = outer_profile(optimizer, middle, position, inner, rough=True)
    low, high = (bound[position] for bound in optimizer.bounds)
    # The weights of least squares change with the shape, which can put deep valleys between its maxima.
    drop = _drop(optimizer, position, middle.value) if optimizer.objective.is_likelihood else np.inf
    profile.scan(middle.x[position], (low, high), drop)
    return list(profile.feasible.values())


def _best_maxima(
    optimizer: ModelOptimizer, scans: list[list[ProfilePoint]], position: int, inner: Bools
) -> list[ProfilePoint]:
    """The best three points that are higher than their neighbours, or that slope up towards a lower one."""
    found, free = [], inner | (np.arange(len(inner)) == position)
    for scan in scans:
        values = np.array([point.value for point in scan])
        values[[0, -1]] += SETTINGS.tie  # of a flat stretch that reaches a bound, take the bound
        drop, padded = _drop(optimizer, position, values.max()), np.pad(values, 1, constant_values=-np.inf)
        for index in np.flatnonzero(values > values.max() - drop / 5):
            is_lower = padded[index : index + 3 : 2] <= values[index]
            if is_lower.all():
                found.append(scan[index])
            elif is_lower.any() and values[index] > values.max() - drop / 15:
                gradient = optimizer.derivatives(free, scan[index].x).gradient
                if len(gradient) and abs(gradient[position]) > 1e-4:
                    uphill = int(gradient[position] > 0)
                    if is_lower[uphill] and np.isfinite(padded[index + 2 * uphill]):
                        found.append(scan[index])
    return sorted(found, key=lambda point: -point.value)[:3]


def _at_nearer_bound(optimizer: ModelOptimizer, best: Result, position: int, free: Bools) -> Result:
    """A run that ended on a plateau belongs at the nearer bound, if the fit there is as good."""
    x, others = best.x.copy(), free & (np.arange(len(free)) != position)
    x[position] = min((bound[position] for bound in optimizer.bounds), key=lambda b: abs(b - x[position]))
    there = optimizer.maximize(optimizer.with_fallbacks(x), others)
    return there if there and there.value > best.value - SETTINGS.tie else best


def to_limits(optimizer: ModelOptimizer, result: Result, free: Bools) -> tuple[ModelOptimizer, Result]:
    """Replace each shape at a bound by the limit beyond it, where that is a family and the same model."""
    for position, shape in optimizer.parameters.outer.items():
        ends = [result.x[position] == bound[position] for bound in optimizer.bounds]
        if not (free[position] and any(ends) and shape.limits[ends.index(True)]):
            continue
        limit = optimizer.parameters.holding({position: shape.domain[ends.index(True)]})
        if same_model(optimizer.parameters, limit, result.x):
            there = optimizer.with_parameters(limit).maximize([result.x], free & limit.free)
            if there and there.value > result.value - 10 * SETTINGS.tie:
                optimizer, result = optimizer.with_parameters(limit), there
    return optimizer, result


def same_model(near: Parameters, limit: Parameters, x: Floats) -> bool:
    """A limit is reached after standardising, which scale terms, offsets and held values can forbid."""
    before, after, layout = near.distribution(x), limit.distribution(x), near.layout
    shifted = abs(before.centre / before.spread - after.centre / after.spread) > 0.01
    stretched = abs(before.spread / after.spread - 1) > 0.01
    fixes_origin = not near.free[layout.thresholds].all() or near.free[layout.scale].any()
    return not ((shifted and fixes_origin) or (stretched and near.anchored))
