"""The latent densities at some values of a predictor, cut by the thresholds."""

from typing import Any

import numpy as np

from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.prediction.predict import predict
from ordformula.prediction.sample import typical_rows
from ordformula.report.plots import predictors, style

_MOST_DENSITIES = 20
_DENSITY_HEIGHT = 0.85


def plot_latent(fit: Estimate, ax: Any, variable: Any = None, at: Any = None, given: Any = None) -> Any:
    point, response = fit.point, fit.spec.response
    if not fit.model.has_latent_response:
        raise OrdformulaError(
            f'Only model="cumulative" cuts one latent response at thresholds, not {fit.model.name!r}. '
            "Use plot('probabilities')."
        )
    style.require_few_levels(fit, "latent")
    name, is_factor = predictors.choose_variable(fit, variable)
    if not is_factor and at is None:
        at = _low_middle_high(fit, name)
    values = predictors.values_of(fit, name, at, _MOST_DENSITIES)
    grid = typical_rows(fit, {name: values} | predictors.held_values(given, [name]))
    cuts, latent = point.cuts(fit.design_rows(fit.spec.new_rows(grid).table)), point.distribution
    centres = predict(fit, grid, "latent").to_numpy(float)
    if fit.diagnosis.limits.any() or not (np.diff(cuts.z, axis=0) >= 0).all():
        raise OrdformulaError(
            "The latent scale cannot be drawn: an estimate is not finite, or the thresholds cross at these "
            "values. See summary(), and use plot('probabilities')."
        )
    spreads = np.full(len(grid), fit.parameters.growth(point))
    spreads = spreads if cuts.precision is None else spreads / cuts.precision
    thresholds = centres + spreads * cuts.z
    # A heavy tail is cut off at a few interquartile ranges.
    reach = np.clip(latent.quantile([0.002, 0.998]) - latent.centre, -7 * latent.spread, 7 * latent.spread)
    ends = np.concatenate([centres + spreads * (latent.centre + reach[:, None]), thresholds])
    margin = 0.02 * np.ptp(ends)
    limits = ends.min() - margin, ends.max() + margin
    bounds = np.pad(thresholds, ((1, 1), (0, 0)), constant_values=limits)
    x = np.linspace(bounds[:-1], bounds[1:], 300)  # by point, level and row
    densities = latent.tails((x - centres) / spreads).density / spreads

    ax = style.axes(ax, style.height_for(len(grid) + 1, 0.55))
    greys = [str(grey) for grey in np.linspace(0.93, 0.35, len(response.labels))]
    for row, (places, heights) in enumerate(
        zip(x.T, _DENSITY_HEIGHT * densities.T / densities.max(), strict=True)
    ):
        handles = [
            ax.fill_between(place, row, row - height, color=grey, linewidth=0)
            for place, height, grey in zip(places, heights, greys, strict=True)
        ]
        ax.plot(places.ravel(), row - heights.ravel(), color="black", linewidth=1)
        ax.vlines(thresholds[:, row], row - 1, row, color=style.ACCENT, linestyle="--", linewidth=1)
    style.label_rows(ax, list(grid[name]))
    ax.set(xlim=limits, ylim=(len(grid) - 0.9, -1), ylabel=style.text(name))
    ax.set_xlabel(f"Latent response ({style.text(fit.parameters.family.name)})")
    style.legend(ax, handles, response.labels, response.name)
    held = predictors.describe_others(fit, grid, [name])
    style.caption(ax, "Dashed: thresholds", *(["random effects 0"] * bool(fit.spec.random)), *held)
    return ax


def _low_middle_high(fit: Estimate, name: str) -> Any:
    rows = fit.rows
    column = np.asarray(rows.table[name], float)
    deciles = np.quantile(column, [0.1, 0.5, 0.9], weights=rows.frequency, method="inverted_cdf")
    return np.unique(deciles if np.ptp(deciles) else [column.min(), column.max()])
