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
    x = np.linspace(ends.min() - margin, ends.max() + margin, 801)
    x = np.union1d(x, thresholds)
    densities = latent.tails((x - centres[:, None]) / spreads[:, None]).density / spreads[:, None]

    ax = style.axes(ax, style.height_for(len(grid) + 1, 0.55))
    greys = [str(grey) for grey in np.linspace(0.93, 0.35, len(response.labels))]
    for row, height in enumerate(_DENSITY_HEIGHT * densities / densities.max()):
        bounds = [x[0], *thresholds[:, row], x[-1]]
        handles = [
            ax.fill_between(x, row, row - height, where=(x >= low) & (x <= high), color=grey, linewidth=0)
            for low, high, grey in zip(bounds, bounds[1:], greys, strict=False)
        ]
        ax.plot(x, row - height, color="black", linewidth=1)
        ax.vlines(thresholds[:, row], row - 1, row, color=style.ACCENT, linestyle="--", linewidth=1)
    style.label_rows(ax, list(grid[name]))
    ax.set(xlim=x[[0, -1]], ylim=(len(grid) - 0.9, -1), ylabel=style.text(name))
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
