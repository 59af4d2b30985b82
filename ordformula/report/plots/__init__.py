"""Pictures of a fit. Each draws on the axes that it is given, or on new ones, and returns them."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ordformula.errors import choose, unknown
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.report.plots.checks import plot_observed, plot_quantiles, plot_residuals
from ordformula.report.plots.likelihood import plot_families, plot_parameter_profile, plot_profile
from ordformula.report.plots.parameters import plot_forest
from ordformula.report.plots.response import plot_latent, plot_probabilities

__all__ = ["plot", "plot_profile"]

_KINDS: dict[str, Callable[..., Any]] = {
    "probabilities": plot_probabilities,
    "latent": plot_latent,
    "observed": plot_observed,
    "profile": plot_parameter_profile,
    "forest": plot_forest,
    "residuals": plot_residuals,
    "qq": plot_quantiles,
    "families": plot_families,
}
_POOLED = ("probabilities", "forest")


@np.errstate(all="ignore")
def plot(fit: Estimate, kind: str, ax: Any, options: dict[str, Any]) -> Any:
    draw = _KINDS[choose("kind of plot", kind, _KINDS)]
    if kind not in _POOLED:
        fit.require(Capability.ONE_TABLE, f"plot({kind!r})")
    known = list(inspect.signature(draw).parameters)[2:]
    for name in options:
        if name not in known:
            raise unknown(f"option of plot({kind!r}),", name, known)
    return draw(fit, ax, **options)
