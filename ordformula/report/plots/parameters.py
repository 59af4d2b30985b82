"""The forest plot."""

from typing import Any

import numpy as np

from ordformula.errors import OrdformulaError, listing, unknown
from ordformula.fitted.model import FittedModel
from ordformula.prediction.outputs import as_list
from ordformula.report.description import reference_level
from ordformula.report.parameters import BASIS, EFFECTS, describe_tests, parameter_kinds, tidy
from ordformula.report.plots import style


def plot_forest(
    fit: FittedModel, ax: Any, names: Any = None, exponentiate: bool = False, level: float = 0.95
) -> Any:
    table = tidy(fit, exponentiate, level, EFFECTS)
    effects = table[np.isin(parameter_kinds(fit), EFFECTS)]
    if names is not None:
        names = as_list(names)
        for name in names:
            if name not in effects.index:
                raise unknown("effect", name, effects.index)
        effects = effects.loc[names]
    basis = effects.index[effects["kind"] == BASIS]
    if len(basis) and (names is not None or len(basis) == len(effects)):
        raise OrdformulaError(
            f"The coefficients of a spline or polynomial are no ratios: {listing(basis)}. Leave out "
            "exponentiate=, or draw the curve with plot('probabilities')."
        )
    effects = effects.drop(index=basis)
    if not 0 < len(effects) <= style.MOST_ROWS:
        raise OrdformulaError(
            f"A forest plot takes 1 to {style.MOST_ROWS} effects, not {len(effects):,}. "
            + ("Choose some with names=[...]." if len(effects) else "Add a predictor.")
        )

    ax, values = style.axes(ax, style.height_for(len(effects))), effects["estimate"].to_numpy()
    is_drawn = np.isfinite(np.log(values) if exponentiate else values)
    rows, drawn = np.flatnonzero(is_drawn), effects[is_drawn]
    ax.axvline(float(exponentiate), color=style.GREY, linestyle="--", linewidth=1)
    _draw_intervals(ax, rows, drawn[["conf_low", "estimate", "conf_high"]].to_numpy(), exponentiate)
    ax.plot(drawn["estimate"], rows, "s", color=style.ACCENT)
    labels = zip(effects.index, values, is_drawn, strict=True)
    style.label_rows(ax, [name if shown else f"{name} ({value:g})" for name, value, shown in labels])
    what = " or ".join(effects["kind"].unique()).capitalize() if exponentiate else "Estimate"
    ax.set_xlabel(f"{what}, with {100 * level:g}% {describe_tests(drawn)} interval")
    reference = reference_level(fit)
    words = [] if reference is None else [f"each level against {style.text(reference)}"]
    style.caption(ax, *words, *["splines and polynomials are left out"] * bool(len(basis)))
    if exponentiate:
        style.use_plain_log_axis(ax)
    return ax


@np.errstate(all="ignore")
def _draw_intervals(ax: Any, rows: Any, points: Any, is_log: bool) -> None:
    """An open side runs a little past all that is finite, and ends in an arrow."""
    places = np.log(points) if is_log else points
    finite = np.append(places[np.isfinite(places)], 0)
    margin = 0.15 * np.ptp(finite)
    ends = np.clip(places, finite.min() - margin, finite.max() + margin)
    ends = np.exp(ends) if is_log else ends
    ax.hlines(rows, ends[:, 0], ends[:, 2], color=style.ACCENT)
    for column, marker in ((0, "<"), (2, ">")):
        if (is_open := np.isinf(places[:, column])).any():
            ax.plot(ends[is_open, column], rows[is_open], marker, color=style.ACCENT)
