"""Normal random effects in the location, integrated out by adaptive quadrature or Laplace's method."""

from ordformula.estimation.mixed.effects import (
    conditional,
    conditional_shifts,
    draw_shifts,
    effects_table,
    latent_sd,
)
from ordformula.estimation.mixed.marginal import objective
from ordformula.estimation.mixed.structure import variation
from ordformula.estimation.mixed.testing import describe, variance_test

__all__ = [
    "conditional",
    "conditional_shifts",
    "describe",
    "draw_shifts",
    "effects_table",
    "latent_sd",
    "objective",
    "variance_test",
    "variation",
]
