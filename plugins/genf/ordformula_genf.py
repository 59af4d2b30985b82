"""Prentice's generalised F: a latent family with one shape for each tail.

Z is the logarithm of a ratio of gamma variates with shapes m1 and m2, which is the logarithm of an
F variate on 2 m1 and 2 m2 degrees of freedom, plus log(m1 / m2). With that shift the generalised
logistics are special cases exactly, and the log-gammas are the limits of one shape at a time.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaln

from ordformula.families import LatentFamily, Shape, Tails, hookimpl

Floats = NDArray[np.float64]

_BOUNDS = (1e-2, 1e4)
_FRACTION_DEPTH = 20


class GeneralisedF(LatentFamily):
    """The left tail decays as exp(m1 z) and the right as exp(-m2 z)."""

    name = "genf"
    aliases = ("generalised_f", "generalized_f")
    formula = "I(1 / (1 + exp(-z)); m1, m2), the regularised incomplete beta function"
    shapes = (
        Shape("m1", bounds=_BOUNDS, limits=(None, "rev_loggamma"), special={1.0: "rev_genlogistic"}),
        Shape("m2", bounds=_BOUNDS, limits=(None, "loggamma"), special={1.0: "genlogistic"}),
    )

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        m1, m2 = shapes
        z = np.clip(z, -1e300, 1e300)
        shared = np.log1p(np.exp(-np.abs(z)))
        log_x, log_y = np.minimum(z, 0) - shared, np.minimum(-z, 0) - shared  # x + y = 1
        x, y = np.exp(log_x), np.exp(log_y)
        log_density = m1 * log_x + m2 * log_y - betaln(m1, m2)

        # Each point gets the tail on its own side of the bulk; the other follows without cancellation.
        left = z < math.log((m1 + 1) / (m2 + 1))
        tail = np.empty_like(z)
        tail[left] = _log_incomplete_beta(m1, m2, x[left], log_density[left])
        tail[~left] = _log_incomplete_beta(m2, m1, y[~left], log_density[~left])
        other = np.log1p(-np.exp(tail))
        return Tails(np.where(left, tail, other), np.where(left, other, tail), log_density, m1 * y - m2 * x)


def _log_incomplete_beta(a: float, b: float, x: Floats, log_density: Floats) -> Floats:
    """log I(x; a, b), by its continued fraction wherever x or the result is near underflow."""
    result = np.log(betainc(a, b, x))
    far = (result < -500) | (x < 1e-300)
    if far.any():
        x, fraction = x[far], 1.0
        for k in range(_FRACTION_DEPTH, -1, -1):
            even = (k + 1) * (b - k - 1) / ((a + 2 * k + 1) * (a + 2 * k + 2))
            odd = (a + k) * (a + b + k) / ((a + 2 * k) * (a + 2 * k + 1))
            fraction = 1 - odd * x / (1 + even * x / fraction)
        result[far] = log_density[far] - np.log(a * fraction)
    return result


@hookimpl
def ordformula_families() -> list[LatentFamily]:
    return [GeneralisedF()]
