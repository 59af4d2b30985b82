"""Families that add one shape to the logistic."""

import math

import numpy as np

from ordformula.families.base import LatentFamily
from ordformula.families.classical import LARGEST_EXPONENT, Logistic
from ordformula.families.shape import Shape
from ordformula.families.tails import Tails
from ordformula.families.transforms import log_tails_of_minimum
from ordformula.numerics.arrays import Floats
from ordformula.numerics.logspace import log_complement, log_pair

_LOGISTIC = Logistic()


class ReversedGeneralisedLogistic(LatentFamily):
    """The least of nu logistic draws."""

    name = "rev_genlogistic"
    shapes = (Shape("nu", limits=(None, "cloglog"), special={1.0: "logistic"}),)
    formula = "1 - (1 + exp(z))^-nu"

    def tails(self, z: Floats, *shapes: float) -> Tails:
        (nu,) = shapes
        odds = np.minimum(z, LARGEST_EXPONENT)
        np.exp(odds, out=odds)
        work = np.log1p(odds)
        np.maximum(work, z, out=work)  # restores what the cap on the exponent took
        work *= -nu
        upper, lower = np.exp(work), np.expm1(work)
        logistic = np.divide(odds, np.add(odds, 1.0, out=work), out=odds)
        slope = np.multiply(logistic, -(nu + 1), out=work)
        slope += 1.0
        logistic *= nu
        logistic *= upper
        return Tails(np.negative(lower, out=lower), upper, logistic, slope)

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        return log_tails_of_minimum(_LOGISTIC.log_tails(z), *shapes)

    def invert(self, lower: Floats, upper: Floats, *shapes: float) -> Floats:
        logistic_upper = log_pair(lower, upper)[1] / shapes[0]
        return log_complement(logistic_upper) - logistic_upper


class ArandaOrdaz(ReversedGeneralisedLogistic):
    """The same curves with lambda = 1 / nu, shifted so that lambda = 0 is exactly cloglog."""

    name = "aranda_ordaz"
    shapes = (Shape("lambda", bounds=(1e-5, 1e3), limits=("cloglog", None), special={1.0: "logistic"}),)
    formula = "1 - (1 + lambda exp(z))^(-1/lambda)"

    def tails(self, z: Floats, *shapes: float) -> Tails:
        return super().tails(z + math.log(shapes[0]), 1 / shapes[0])

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        return super().log_tails(z + math.log(shapes[0]), 1 / shapes[0])

    def invert(self, lower: Floats, upper: Floats, *shapes: float) -> Floats:
        return super().invert(lower, upper, 1 / shapes[0]) - math.log(shapes[0])


class SymmetricArandaOrdaz(LatentFamily):
    """From the logistic to the uniform, with all its mass where |z| < 2 / lambda."""

    name = "aranda_ordaz_sym"
    # Above 1 the density is infinite at the ends of the support, and so is the likelihood's slope.
    shapes = (Shape("lambda", start=0.25, bounds=(1e-3, 1.0), limits=("logistic", None)),)
    formula = "1 / (1 + ((2 - lambda z) / (2 + lambda z))^(1/lambda)) for |z| < 2/lambda"

    def tails(self, z: Floats, *shapes: float) -> Tails:
        logit, rate, curvature = self._logit(z, shapes[0])
        lower, upper, density, slope = _LOGISTIC.tails(logit)
        return Tails(lower, upper, density * rate, (slope + curvature) * rate)

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        logit, rate, curvature = self._logit(z, shapes[0])
        lower, upper, density, slope = _LOGISTIC.log_tails(logit)
        return Tails(lower, upper, density + np.log(rate), (slope + curvature) * rate)

    def invert(self, lower: Floats, upper: Floats, *shapes: float) -> Floats:
        half = shapes[0] / 2
        return np.tanh(half * _LOGISTIC.invert(lower, upper)) / half

    @staticmethod
    def _logit(z: Floats, shape: float) -> tuple[Floats, Floats, Floats]:
        """The logit of F, its derivative (0 off the support), and the second over the first squared."""
        position = np.clip(z * (shape / 2), -1.0, 1.0)
        room = (1 - position) * (1 + position)
        return np.arctanh(position) * (2 / shape), np.where(room == 0, 0.0, 1 / room), shape * position
