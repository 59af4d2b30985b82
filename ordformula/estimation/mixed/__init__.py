"""Normal random effects in the location, integrated out by adaptive quadrature or Laplace's method."""

from ordformula.estimation.mixed.effects import (
    conditional,
    draw_shifts,
    effects_table,
    mode_slopes,
    shift_sd,
)
from ordformula.estimation.mixed.marginal import objective
from ordformula.estimation.mixed.structure import random_covariance
from ordformula.estimation.mixed.testing import describe, variance_test

__all__ = [
    "conditional",
    "describe",
    "draw_shifts",
    "effects_table",
    "mode_slopes",
    "objective",
    "random_covariance",
    "shift_sd",
    "variance_test",
]
