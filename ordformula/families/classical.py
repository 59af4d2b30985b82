"""The families without a shape. Their `tails` are the hot path of every fit, so they work in place."""

import math

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from ordformula.families.base import LatentFamily
from ordformula.families.tails import Tails, both_tails
from ordformula.numerics.arrays import Floats
from ordformula.numerics.logspace import LOG_NEGLIGIBLE, log_complement, log_pair, softplus

LARGEST_EXPONENT = 700.0
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_LARGEST_TO_SQUARE = 1e150


class Logistic(LatentFamily):
    """Proportional odds."""

    name = "logistic"
    aliases = ("logit",)
    formula = "1 / (1 + exp(-z))"

    def tails(self, z: Floats, *shapes: float) -> Tails:
        upper = np.exp(z)
        lower = 1.0 / upper  # quicker than np.reciprocal
        for tail in (lower, upper):
            tail += 1.0
            np.divide(1.0, tail, out=tail)
        return Tails(lower, upper, lower * upper, upper - lower)

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        lower, upper = -softplus(-z), -softplus(z)
        return Tails(lower, upper, lower + upper, np.tanh(-0.5 * z))

    def invert(self, lower: Floats, upper: Floats, *shapes: float) -> Floats:
        return np.log(lower) - np.log(upper)


class Normal(LatentFamily):
    """The probit model."""

    name = "normal"
    aliases = ("probit",)
    formula = "Phi(z)"

    def tails(self, z: Floats, *shapes: float) -> Tails:
        smaller = np.copysign(z, -1.0)
        lower, upper = both_tails(ndtr(smaller, out=smaller), z > 0)
        density = z * z
        density *= -0.5
        density -= _LOG_ROOT_TWO_PI
        return Tails(lower, upper, np.exp(density, out=density), -z)

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        z = np.clip(z, -_LARGEST_TO_SQUARE, _LARGEST_TO_SQUARE)
        return Tails(log_ndtr(z), log_ndtr(-z), -0.5 * z * z - _LOG_ROOT_TWO_PI, -z)

    def invert(self, lower: Floats, upper: Floats, *shapes: float) -> Floats:
        return np.copysign(ndtri(np.minimum(lower, upper)), lower - upper)


class ComplementaryLogLog(LatentFamily):
    """Proportional hazards: the distribution of a minimum."""

    name = "cloglog"
    aliases = ("double_exp2",)
    formula = "1 - exp(-exp(z))"

    def tails(self, z: Floats, *shapes: float) -> Tails:
        hazard = np.minimum(z, LARGEST_EXPONENT)
        np.exp(hazard, out=hazard)
        work = -hazard
        upper, lower = np.exp(work), np.expm1(work)
        work += 1.0
        hazard *= upper
        return Tails(np.negative(lower, out=lower), upper, hazard, work)

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        z = np.minimum(z, LARGEST_EXPONENT)
        upper = -np.exp(z)
        return Tails(np.where(z < LOG_NEGLIGIBLE, z, log_complement(upper)), upper, z + upper, 1 + upper)

    def invert(self, lower: Floats, upper: Floats, *shapes: float) -> Floats:
        return np.log(-log_pair(lower, upper)[1])


class Cauchy(LatentFamily):
    """Very heavy tails."""

    name = "cauchy"
    aliases = ("cauchit",)
    formula = "1/2 + atan(z) / pi"

    def tails(self, z: Floats, *shapes: float) -> Tails:
        inverse = 1.0 / z
        lower, upper = both_tails(np.arctan(np.abs(inverse)) * (1 / math.pi), z > 0)
        return Tails(lower, upper, (1 / math.pi) / (1 + z * z), -2 / (z + inverse))

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        lower, upper, _, slope = self.tails(z)
        return Tails(*log_pair(lower, upper), -math.log(math.pi) - 2 * np.log(np.hypot(1.0, z)), slope)

    def invert(self, lower: Floats, upper: Floats, *shapes: float) -> Floats:
        return np.sin(math.pi / 2 * (lower - upper)) / np.sin(math.pi * np.minimum(lower, upper))
