"""The data against the fit: shares, and residuals."""

from typing import Any

import numpy as np

from ordformula.data.table import as_coded
from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.data_summary import frequencies, weights_of
from ordformula.fitted.reference import critical_value
from ordformula.inference.checks.populations import CountTable
from ordformula.inference.checks.refusals import require_probabilities
from ordformula.inference.checks.residuals import choose_type, residuals
from ordformula.numerics.arrays import Floats, Ints
from ordformula.report.plots import style
from ordformula.report.plots.predictors import choose_variable

_MOST_POINTS = 3_000
_BINS = 10


def plot_observed(fit: Estimate, ax: Any) -> Any:
    response = fit.spec.response
    fit.require(Capability.SINGLE_LEVELS, "plot('observed')")
    style.require_few_levels(fit, "observed")
    require_probabilities(fit, "plot('observed')")
    if fit.rows.sampling is not None:
        raise OrdformulaError("plot('observed') counts rows, without survey weights. Use plot('residuals').")
    table = CountTable.of(fit)
    sizes = table.sizes
    if np.median(sizes) < 2:
        raise OrdformulaError(
            "Most populations are single rows, so their observed shares are 0 or 1. Use plot('residuals')."
        )
    observed, fitted = table.observed(), table.expected()
    ax, areas = style.axes(ax), 10 + 50 * sizes / sizes.max()
    handles = []
    for number, (x, y) in enumerate(zip(fitted.T / sizes, observed.T / sizes, strict=True)):
        look = style.series(number)
        handles.append(
            ax.scatter(x, y, areas, marker=look["marker"], facecolors="none", edgecolors=look["color"])
        )
    ax.axline((fitted[0, 0] / sizes[0],) * 2, slope=1, color=style.GREY, linewidth=1, zorder=0)
    ax.set(xlabel="Fitted share", ylabel="Observed share")
    style.caption(ax, "A point for each population and level; larger for a larger population")
    style.legend(ax, handles, response.labels, response.name)
    return ax


def plot_residuals(fit: Estimate, ax: Any, variable: Any = None, type: Any = None, seed: Any = None) -> Any:
    rows = fit.dataset.rows
    name, is_factor = choose_variable(fit, variable)
    values, is_ordered = _of_observations(fit, type, seed), fit.dataset.request.ordered
    weight = frequencies(rows)
    if is_factor:
        column = as_coded(rows.table[name])
        x, bins = column.codes.astype(float), column.codes.astype(np.intp)
    else:
        x = np.asarray(rows.table[name], float)
        bins = bins_of(x, weight)

    ax, shown = style.axes(ax), _sample(len(x))
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(shown)) if is_factor else 0
    areas = 9 if rows.frequency is None else 6 + 90 * weight[shown] / weight.max()
    ax.scatter(x[shown] + jitter, values[shown], areas, color=style.GREY, alpha=0.4, linewidths=0)
    words = [f"{len(shown):,} of {len(x):,} rows shown"] if len(shown) < len(x) else []
    if is_ordered:  # otherwise the residuals have no sign
        is_independent = not fit.spec.random and rows.cluster is None and rows.sampling is None
        # A surrogate is one draw for a whole cell, so its count says nothing of the mean's error.
        has_errors = is_independent and (type != "surrogate" or rows.frequency is None)
        _draw_means(ax, x, values, weights_of(rows), bins, has_errors)
        words.append("squares: means" + ", with 95% intervals" * has_errors)
    if is_factor and len(column.levels) <= style.MOST_ROWS:
        style.label_columns(ax, column.levels)
    kind = choose_type(fit, type).replace("probability", "probability-scale")
    ax.set(xlabel=style.text(name), ylabel=f"{kind.capitalize()} residual")
    style.caption(ax, *words)
    return ax


def plot_quantiles(fit: Estimate, ax: Any, seed: Any = None) -> Any:
    rows = fit.dataset.rows
    if rows.frequency is not None or rows.sampling is not None:
        raise OrdformulaError(
            "plot('qq') needs a row for each observation, with no weights. Use plot('observed') for a table."
        )
    values = _of_observations(fit, "surrogate", seed)
    values = np.sort(values[np.isfinite(values)])
    ranks = np.unique(np.linspace(0, len(values) - 1, _MOST_POINTS).round().astype(int))
    latent = fit.point.distribution
    ax = style.axes(ax)
    ax.axline((latent.centre,) * 2, slope=1, color=style.GREY, linewidth=1)
    ax.plot(latent.quantile((ranks + 0.5) / len(values)), values[ranks], ".", color=style.ACCENT)
    ax.set(xlabel=f"Quantile of {style.text(latent.family.name)}", ylabel="Surrogate residual")
    return ax


def _of_observations(fit: Estimate, type: Any, seed: Any) -> Floats:
    """The residuals, in the order of the fitted rows. Without a seed the picture is the same each time."""
    rows, occurs = fit.dataset.rows, fit.spec.response.occurs
    values = residuals(fit, type, 0 if seed is None and type == "surrogate" else seed).to_numpy()
    return values[rows.source] if values.ndim == 1 else values[:, occurs][rows.source, rows.y]


def _sample(n_rows: int) -> Ints:
    return np.random.default_rng(0).choice(n_rows, min(n_rows, _MOST_POINTS), replace=False)


def bins_of(x: Floats, weight: Floats, most: int = _BINS) -> Ints:
    distinct, codes = np.unique(x, return_inverse=True)
    if len(distinct) <= _BINS:
        return codes
    edges = np.quantile(x, np.arange(1, most) / most, weights=weight, method="inverted_cdf")
    return np.searchsorted(edges, x)


def _draw_means(ax: Any, x: Floats, values: Floats, weight: Floats, bins: Ints, has_errors: bool) -> None:
    known = np.isfinite(values)
    x, values, weight, bins = x[known], values[known], weight[known], bins[known]
    sizes = np.bincount(bins, weight)
    middles, means = (np.bincount(bins, weight * part) / sizes for part in (x, values))
    ax.axhline(np.average(values, weights=weight), color="black", linewidth=0.8)
    ax.plot(middles, means, "s", color=style.ACCENT)
    if has_errors:
        variances = np.bincount(bins, weight * np.square(values - means[bins])) / (sizes - 1)
        reach = critical_value(0.95) * np.sqrt(variances / sizes)
        ax.vlines(middles, means - reach, means + reach, color=style.ACCENT)
