"""The logarithm of a gamma variate."""

import math

import numpy as np
from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv, gammaln

from ordformula.families.base import LatentFamily
from ordformula.families.shape import Shape
from ordformula.families.tails import Tails, both_tails
from ordformula.numerics.arrays import Floats
from ordformula.numerics.logspace import LOG_NEGLIGIBLE, log_complement, log_pair

# Past this shape, SciPy's series stop short beyond 4.5 standard deviations.
_LARGEST_SCIPY_SHAPE = 1.2e5
# Enough for the continued fractions from four standard deviations out.
_FRACTION_DEPTH = 40
_LARGEST_EXPONENT = 650.0


class LogGamma(LatentFamily):
    """From a reflected exponential through cloglog, at nu = 1, to the normal."""

    name = "loggamma"
    shapes = (Shape("nu", limits=(None, "normal"), special={1.0: "cloglog"}),)
    formula = "P(nu, exp(z)), the regularised lower incomplete gamma function"

    def tails(self, z: Floats, *shapes: float) -> Tails:
        (nu,) = shapes
        log_density, slope = _log_density(z, nu)
        lower, upper = _scipy_tails(z, nu)
        far = z < min(LOG_NEGLIGIBLE, math.log(nu) - 1)  # exp(z) may underflow while its power does not
        if nu > _LARGEST_SCIPY_SHAPE:
            far |= np.abs(slope) > 4 * math.sqrt(nu)
        if far.any():
            lower[far], upper[far] = np.exp(_far_log_tails(z[far], nu))
        return Tails(lower, upper, np.exp(log_density, out=log_density), slope)

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        (nu,) = shapes
        lower, upper, _, _ = self.tails(z, nu)
        far = np.minimum(lower, upper) < 1e-280
        lower, upper = log_pair(lower, upper)
        if far.any():
            lower[far], upper[far] = _far_log_tails(z[far], nu)
        return Tails(lower, upper, *_log_density(z, nu))

    def invert(self, lower: Floats, upper: Floats, *shapes: float) -> Floats:
        (nu,) = shapes
        if nu > _LARGEST_SCIPY_SHAPE:
            return super().invert(lower, upper, nu)
        power_law = (log_pair(lower, upper)[0] + gammaln(nu + 1)) / nu
        variate = np.where(lower < upper, gammaincinv(nu, lower), gammainccinv(nu, upper))
        return np.where(power_law < LOG_NEGLIGIBLE, power_law, np.log(variate))


def _log_density(z: Floats, nu: float) -> tuple[Floats, Floats]:
    """The log density and its slope, measured from the mode so that large shapes lose no digits."""
    log_nu = math.log(nu)
    if nu < 50:
        log_maximum = nu * log_nu - nu - gammaln(nu)
    else:  # Stirling's series
        inverse = 1 / nu
        correction = inverse / 12 - inverse**3 / 360 + inverse**5 / 1260 - inverse**7 / 1680
        log_maximum = 0.5 * math.log(nu / (2 * math.pi)) - correction
    log_density = np.minimum(z, _LARGEST_EXPONENT)
    log_density -= log_nu
    slope = np.expm1(log_density)
    log_density -= slope
    log_density *= nu
    log_density += log_maximum
    slope *= -nu
    return log_density, slope


def _scipy_tails(z: Floats, nu: float) -> tuple[Floats, Floats]:
    """Both tails for one call of an incomplete gamma function on each element."""
    variate = np.exp(z)
    # gammaincc is very slow below 1.1, where subtraction keeps 12 digits unless the shape is tiny.
    is_upper = variate > (max(nu, 1.1) if nu > 5e-4 else 0.0)
    flat = variate.ravel()
    for function, chosen in ((gammaincc, is_upper), (gammainc, ~is_upper)):
        rows = np.flatnonzero(chosen)
        flat[rows] = function(nu, flat[rows])
    return both_tails(flat.reshape(z.shape), is_upper)


def _far_log_tails(z: Floats, nu: float) -> tuple[Floats, Floats]:
    """Both log tails away from the mode, from continued fractions for the density over the tail."""
    log_density, slope = _log_density(z, nu)
    is_upper = slope < 0
    variate, gap = np.exp(np.minimum(z, _LARGEST_EXPONENT)), np.abs(slope)
    # The left tail of a small shape is a pure power law, and most rows may lie in it.
    depth = _FRACTION_DEPTH if z.max() > LOG_NEGLIGIBLE else 1
    below = above = gap + depth
    for term in range(depth, 0, -1):
        below = gap + (term - 1) + term * variate / below
        above = gap + (2 * term - 1) + term * (nu - term) / above
    tail = log_density - np.log(np.where(is_upper, above, below))
    other = log_complement(tail)
    return np.where(is_upper, other, tail), np.where(is_upper, tail, other)
