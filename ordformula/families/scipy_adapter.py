"""Families from SciPy's distributions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ordformula.errors import OrdformulaError
from ordformula.families.base import LatentFamily
from ordformula.families.shape import Shape
from ordformula.families.validation import usable
from ordformula.numerics.arrays import Floats


class ScipyFamily(LatentFamily):
    """Takes only the tails and the log density: SciPy's generic log tails and quantiles are slow."""

    def __init__(self, distribution: Any, name: str, shapes: Sequence[Shape]) -> None:
        self.distribution, self.name, self.shapes = distribution, name, tuple(shapes)

    def cdf(self, z: ArrayLike, *shapes: float) -> Floats:
        return self.distribution.cdf(z, *shapes)

    def sf(self, z: ArrayLike, *shapes: float) -> Floats:
        is_classic = hasattr(self.distribution, "sf")
        return self.distribution.sf(z, *shapes) if is_classic else self.distribution.ccdf(z)

    def logpdf(self, z: ArrayLike, *shapes: float) -> Floats:
        return self.distribution.logpdf(z, *shapes)


def from_scipy(distribution: Any, name: str, shapes: Sequence[Shape] | None = None) -> LatentFamily:
    """Wrap a continuous SciPy distribution on the whole line.

    Args:
        distribution: Such as `scipy.stats.t`, whose shape parameters are then estimated, or
            `scipy.stats.t(5)`, which has none left.
        name: The family's name.
        shapes: A `Shape` for each of SciPy's shape parameters, to set its start, bounds and limits.
            By default they follow from the ranges that SciPy declares.

    Returns:
        A family to pass as `family=`, to `register`, or to return from a plugin.
    """
    from scipy.stats import rv_continuous, rv_discrete

    is_discrete = isinstance(getattr(distribution, "dist", distribution), rv_discrete)
    if is_discrete or isinstance(distribution, type) or not hasattr(distribution, "support"):
        raise OrdformulaError("from_scipy needs a continuous SciPy distribution, such as scipy.stats.t.")
    is_open = isinstance(distribution, rv_continuous) and distribution.shapes
    wanted = distribution.shapes.replace(",", " ").split() if is_open else []
    if shapes is None:
        shapes = _declared_shapes(distribution) if wanted else ()
    is_listed = isinstance(shapes, Sequence) and all(isinstance(shape, Shape) for shape in shapes)
    if not is_listed or len(shapes) != len(wanted):
        raise OrdformulaError(f"Give shapes= as a list with one Shape for each of {wanted}.")

    starts = [shape.start for shape in shapes]
    low, high = distribution.support(*starts)
    if not np.array_equal([low, high], [-np.inf, np.inf]):
        remedy = f"Give shapes= for which it is (these start at {starts})" if shapes else "Choose another"
        raise OrdformulaError(
            f"A latent distribution must be on the whole line, but {name!r} runs from {low} to {high}. "
            f"{remedy}, or write a LatentFamily for the logarithm of the variate."
        )
    return usable(ScipyFamily(distribution, name, shapes))


def _declared_shapes(distribution: Any) -> list[Shape]:
    """SciPy's own distributions declare their ranges for scipy.stats.fit; others' may not."""
    declared = distribution._shape_info() if hasattr(distribution, "_shape_info") else []
    # An open end is declared as the next float inwards, which rounding undoes.
    return [_shape_in(info.name, *(round(float(end), 12) for end in info.domain)) for info in declared]


def _shape_in(name: str, low: float, high: float) -> Shape:
    """Starts avoid 0 and 1, where many distributions have a kink or a shape with no first-order effect."""
    if math.isinf(low) and math.isinf(high):
        start, bounds = 0.5, (-50.0, 50.0)
    elif math.isinf(high):
        start, bounds = low + 2, (low + 0.1, low + 100)
    elif math.isinf(low):
        start, bounds = high - 2, (high - 100, high - 0.1)
    else:
        width = high - low
        start, bounds = low + 0.6 * width, (low + 1e-3 * width, high - 1e-3 * width)
    return Shape(name, start, bounds, (low, high))
