"""The range of each parameter, and a scale on which it has none."""

import math

from ordformula.estimation.estimate import Estimate
from ordformula.families.shape import Shape

_SD = Shape("sd")
_CORRELATION = Shape("correlation", start=0.0, bounds=(-0.999, 0.999), domain=(-1.0, 1.0))


def is_sd(estimate: Estimate, position: int) -> bool:
    random, in_latent_units = estimate.problem.layout.random, estimate.optimum.coordinates.in_latent_units
    return bool(random.start <= position < random.stop and in_latent_units[position])


def range_of(estimate: Estimate, position: int) -> Shape | None:
    """That of a standard deviation, correlation, power or shape; None for the others."""
    layout = estimate.problem.layout
    if layout.random.start <= position < layout.random.stop:
        return _SD if is_sd(estimate, position) else _CORRELATION
    return estimate.optimum.coordinates.outer.get(position)


def working_error(shape: Shape, value: float, error: float) -> float:
    """A standard error on the working scale, by the delta method."""
    working, step = shape.to_working(value), 1e-5
    slope = (shape.from_working(working + step) - shape.from_working(working - step)) / (2 * step)
    return error / slope if slope > 0 else math.nan
