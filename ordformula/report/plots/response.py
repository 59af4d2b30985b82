"""How the response varies with one predictor: its probabilities, and the latent densities behind them."""

from typing import Any

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError, unknown
from ordformula.estimation.estimate import Estimate, settings_of
from ordformula.fitted.model import FittedModel
from ordformula.prediction.outputs import as_list
from ordformula.prediction.predict import predict
from ordformula.prediction.sample import Sample, typical_rows
from ordformula.report.plots import style

_POINTS_OF_CURVE = 101
_MOST_DENSITIES = 20
_DENSITY_HEIGHT = 0.85


def choose_variable(fit: FittedModel, variable: Any) -> tuple[str, bool]:
    """The predictor, by default the first, and whether it acts by its levels."""
    spec = fit.spec
    if not spec.variables:
        raise OrdformulaError("The model has no predictor to plot against. Add one, or use plot('observed').")
    name = spec.variables[0] if variable is None else variable
    if not isinstance(name, str) or name not in spec.variables:
        raise unknown("predictor", name, spec.variables)
    return name, Sample(fit).levels(name) is not None


def _values(fit: FittedModel, name: str, at: Any, most: int) -> list[Any]:
    sample = Sample(fit)
    if at is None:
        own = sample.predictors[name].values
        at = sample.labels(name, sample.few_values(name, "Choose some with at=[...]") if own is None else own)
    values = as_list(at)
    if not 0 < len(values) <= most:
        raise OrdformulaError(
            f"This plot takes 1 to {most} values of {name!r}, not {len(values):,}. Choose some with at=[...]."
        )
    return values


def _grid(fit: FittedModel, name: str, values: Any, given: Any) -> pd.DataFrame:
    given = {} if given is None else given
    if not isinstance(given, dict) or name in given or any(map(pd.api.types.is_list_like, given.values())):
        raise OrdformulaError(f"given= takes a dict with one value each for predictors other than {name!r}.")
    return typical_rows(fit, {name: values} | {other: [value] for other, value in given.items()})


def _caption(ax: Any, fit: FittedModel, grid: pd.DataFrame, name: str, *more: str) -> None:
    others = [other for other in fit.spec.variables if other != name]
    held = [f"{style.text(other)} = {style.text(grid[other].iloc[0])}" for other in others]
    held = held if len(held) <= 4 else ["typical values of the other predictors"]
    style.caption(ax, *more, *([f"at {', '.join(held)}"] if held else []))


def plot_probabilities(
    fit: Estimate, ax: Any, variable: Any = None, at: Any = None, given: Any = None, level: float = 0.95
) -> Any:
    response = fit.spec.response
    kind, cuts, labels = "prob", None, list(response.labels)
    if not fit.model.has_probabilities:
        kind, labels = "mean", ["mean"]
    elif settings_of(fit).dataset.request.ordered and len(response.levels) > style.MOST_LEVELS:
        kind, cuts = "exceedance", _quartiles(fit)
        labels = [f"> {cut}" for cut in style.rounded(cuts)]
    else:
        style.require_few_levels(fit, "probabilities")
    name, is_factor = choose_variable(fit, variable)
    if is_factor or at is not None:
        values: Any = _values(fit, name, at, style.MOST_ROWS if is_factor else 10_000)
    else:
        column = np.hstack([settings_of(one).rows.table[name] for one in fit.imputations or [fit]])  # type: ignore[misc]
        values = np.linspace(column.min(), column.max(), _POINTS_OF_CURVE)
    grid = _grid(fit, name, values, given)
    grid = grid if is_factor else grid.sort_values(name, ignore_index=True)
    random = "population" if fit.spec.random else None
    long = predict(fit, grid, kind, True, level, at=cuts, random=random)
    shown = response.occurs if kind == "prob" else slice(None)
    columns = long[["estimate", "conf_low", "conf_high"]].to_numpy(float)
    middle, low, high = columns.reshape(len(grid), -1, 3).T[:, shown]

    ax, handles = style.axes(ax), []
    for number, curve in enumerate(middle):
        look = style.series(number)
        if is_factor:
            x = np.arange(len(grid)) + 0.5 * ((number + 0.5) / len(middle) - 0.5)
            ax.vlines(x, low[number], high[number], color=look["color"])
            handles += ax.plot(x, curve, **look | {"linestyle": "none"})
        else:
            x = grid[name].to_numpy(float)
            ax.fill_between(x, low[number], high[number], color=look["color"], alpha=0.15, linewidth=0)
            handles += ax.plot(x, curve, markevery=max(len(x) // 10, 1), markersize=4, **look)
    if is_factor:
        style.label_columns(ax, list(grid[name]))
    ax.set(xlabel=style.text(name), ylabel="Mean score" if kind == "mean" else "Probability")
    if kind != "mean":
        ax.set_ylim(bottom=min(np.nanmin(low, initial=0), 0))
    style.legend(ax, handles, labels, response.name)
    averaged = ["averaged over the random effects"] if fit.spec.random else []
    _caption(ax, fit, grid, name, f"{100 * level:g}% intervals", *averaged)
    return ax


def _quartiles(fit: FittedModel) -> list[Any]:
    """The response's levels at its quartiles, each with some level above it."""
    response = fit.spec.response
    places = np.searchsorted(np.cumsum(fit.counts) / fit.counts.sum(), [0.25, 0.5, 0.75])
    places = np.unique(np.minimum(places, len(fit.counts) - 2))
    return [response.levels[at] for at in np.flatnonzero(response.occurs)[places]]


def plot_latent(fit: Estimate, ax: Any, variable: Any = None, at: Any = None, given: Any = None) -> Any:
    point, response = fit.point, fit.spec.response
    if not fit.model.has_latent_response:
        raise OrdformulaError(
            f'Only model="cumulative" cuts one latent response at thresholds, not {fit.model.name!r}. '
            "Use plot('probabilities')."
        )
    style.require_few_levels(fit, "latent")
    name, is_factor = choose_variable(fit, variable)
    if not is_factor and at is None:
        at = _low_middle_high(fit, name)
    grid = _grid(fit, name, _values(fit, name, at, _MOST_DENSITIES), given)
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
    _caption(ax, fit, grid, name, "Dashed: thresholds", *(["random effects 0"] * bool(fit.spec.random)))
    return ax


def _low_middle_high(fit: Estimate, name: str) -> Any:
    rows = fit.rows
    column = np.asarray(rows.table[name], float)
    deciles = np.quantile(column, [0.1, 0.5, 0.9], weights=rows.frequency, method="inverted_cdf")
    return np.unique(deciles if np.ptp(deciles) else [column.min(), column.max()])
