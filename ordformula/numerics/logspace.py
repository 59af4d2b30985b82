"""Arithmetic on probabilities that are held as logarithms."""

import math

import numpy as np

from ordformula.numerics.arrays import Floats

LOG_HALF = -math.log(2)
# Below this, log(x) stands for log(1 - exp(-x)) and log(-log(1 - x)) to the last digit.
LOG_NEGLIGIBLE = -40.0


def log_complement(log_p: Floats) -> Floats:
    """log(1 - p) from log(p), accurate for p near 0 and near 1."""
    return np.where(log_p > LOG_HALF, np.log(-np.expm1(log_p)), np.log1p(-np.exp(log_p)))


def log_pair(p: Floats, complement: Floats) -> tuple[Floats, Floats]:
    """log(p) and log(1 - p), both taken from the smaller of the two, which has more digits."""
    is_small = p < complement
    return (
        np.where(is_small, np.log(p), np.log1p(-complement)),
        np.where(is_small, np.log1p(-p), np.log(complement)),
    )


def softplus(x: Floats) -> Floats:
    """log(1 + exp(x)) without overflow; several times faster than logaddexp."""
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))
