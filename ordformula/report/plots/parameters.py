"""The forest plot."""

from typing import Any

import numpy as np

from ordformula.errors import OrdformulaError, listing, unknown
from ordformula.prediction.outputs import as_list
from ordformula.prediction.sample import Sample
from ordformula.report.description import reference_level
from ordformula.report.parameters import BASIS, EFFECTS, describe_tests, parameter_kinds, tidy
from ordformula.report.plots import style
from ordformula.report.plots.forest import draw_intervals, plot_subgroups
from ordformula.report.plots.scales import LIMITS
from ordformula.report.row_labels import lines_of


def plot_forest(
    sample: Sample,
    ax: Any,
    names: Any = None,
    exponentiate: bool = False,
    level: float = 0.95,
    by: Any = None,
    variable: Any = None,
    at: Any = None,
    labels: Any = None,
) -> Any:
    if by is not None and names is None and labels is None:
        return plot_subgroups(sample, ax, variable, at, by, exponentiate, level)
    if any(option is not None for option in (by, variable, at)):
        raise OrdformulaError(
            "A forest plot takes either names= and labels=, for parameters, or by= with variable= and at=, "
            "for one variable's effect in subgroups."
        )
    fit = sample.fitted
    in_words = lines_of(fit, labels)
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
    draw_intervals(ax, rows, drawn[LIMITS].to_numpy(), exponentiate)
    texts = zip(map(in_words.get, effects.index), values, is_drawn, strict=True)
    style.label_rows(ax, [text if shown else f"{text} ({value:g})" for text, value, shown in texts])
    what = " or ".join(effects["kind"].unique()).capitalize() if exponentiate else "Estimate"
    ax.set_xlabel(
        f"{what}, with " + style.intervals(fit, f"{100 * level:g}% {describe_tests(drawn)} interval")
    )
    reference = reference_level(fit)
    words = [] if reference is None else [f"each level against {style.text(reference)}"]
    style.caption(ax, *words, *["splines and polynomials are left out"] * bool(len(basis)))
    if exponentiate:
        style.use_plain_log_axis(ax)
    return ax
