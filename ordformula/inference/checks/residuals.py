"""Residuals of single observations."""

from typing import Any

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError, choose
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.inference.checks.fitted import around_response, level_columns, probability_blocks
from ordformula.inference.checks.refusals import generator, input_index, require_probabilities, require_size
from ordformula.numerics.arrays import Floats

_SMALLEST_TAIL = 1e-300


def choose_type(fit: Estimate, type: str | None) -> str:
    if type is None:
        return "probability" if fit.dataset.request.ordered else "pearson"
    return choose("type of residual", type, ("probability", "pearson", "surrogate"))


@np.errstate(all="ignore")
def residuals(fit: Estimate, type: str | None, seed: Any) -> pd.Series | pd.DataFrame:
    """A value for each input row; of a wide table, for each non-empty cell."""
    dataset, rows, is_ordered = fit.dataset, fit.dataset.rows, fit.dataset.request.ordered
    type = choose_type(fit, type)
    rng, index = generator(seed), input_index(fit, "residuals()")
    require_probabilities(fit, "residuals()")
    fit.require(Capability.SINGLE_LEVELS, "residuals()")
    if seed is not None and type != "surrogate":
        raise OrdformulaError(
            f'seed= does not apply to {type} residuals, which draw nothing. Leave it out, or use "surrogate".'
        )
    if type != "pearson" and not is_ordered:
        raise OrdformulaError(
            f'{type.capitalize()} residuals need ordered levels, and model="{fit.model.name}" has '
            'none. Use type="pearson".'
        )
    if type == "pearson" and is_ordered:
        values = _standardised_scores(fit)
    else:
        below, own, above = around_response(fit, rows.table, rows.y)
        if type == "surrogate":
            values = _surrogates(fit, below, own, above, rng)
        else:
            values = below - above if is_ordered else np.sqrt((below + above) / own)

    response = fit.spec.response
    if fit.spec.outcome.is_counts:
        cells = np.full((dataset.n_input, len(response.occurs)), np.nan)
        cells[rows.source, np.flatnonzero(response.occurs)[rows.y]] = values
        return pd.DataFrame(cells, index, level_columns(response))
    result = np.full(dataset.n_input, np.nan)
    result[rows.source] = values
    return pd.Series(result, index, name="residual")


def _standardised_scores(fit: Estimate) -> Floats:
    rows = fit.dataset.rows
    require_size(
        len(rows.y), fit.model.n_levels, "A Pearson residual for each row", 'Use type="probability".'
    )
    scores, values = fit.scores[fit.spec.response.occurs], np.empty(len(rows.y))
    for block, shares in probability_blocks(fit, rows.table):
        # Measured from the row's own score, so that a nearly certain row keeps its digits.
        gaps = scores[rows.y[block]] - scores[:, None]
        residual = (shares * gaps).sum(axis=0)
        spread = np.sqrt((shares * np.square(gaps - residual)).sum(axis=0))
        values[block] = np.where(residual == 0, 0, residual / spread)
    return values


def _surrogates(
    fit: FittedModel, below: Floats, own: Floats, above: Floats, rng: np.random.Generator
) -> Floats:
    """A latent error drawn from the interval that gives the row's level (Liu and Zhang 2018)."""
    share, distribution = rng.random(len(own)), fit.point.distribution
    known, values = np.isfinite(own), np.full(len(own), np.nan)
    lower, upper = np.clip([below + share * own, above + (1 - share) * own], _SMALLEST_TAIL, 1)[:, known]
    values[known] = distribution.family.invert(lower, upper, *distribution.shapes)
    return values
