"""Residuals of single observations."""

from typing import Any

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError, choose
from ordformula.estimation.estimate import Estimate
from ordformula.inference.checks.fitted import around_response, level_columns, probability_blocks
from ordformula.inference.checks.refusals import generator, input_index, require_probabilities, require_size
from ordformula.numerics.arrays import Floats

_SMALLEST_TAIL = 1e-300


def choose_type(problem: Estimate, type: str | None) -> str:
    if type is None:
        return "probability" if problem.dataset.request.ordered else "pearson"
    return choose("type of residual", type, ("probability", "pearson", "surrogate"))


@np.errstate(all="ignore")
def residuals(estimate: Estimate, type: str | None, seed: Any) -> pd.Series | pd.DataFrame:
    """A value for each input row; of a wide table, for each non-empty cell."""
    problem = estimate
    dataset, rows, is_ordered = problem.dataset, problem.dataset.rows, problem.dataset.request.ordered
    type = choose_type(problem, type)
    rng, index = generator(seed), input_index(problem, "residuals()")
    require_probabilities(problem, "residuals()")
    if seed is not None and type != "surrogate":
        raise OrdformulaError(
            f'seed= does not apply to {type} residuals, which draw nothing. Leave it out, or use "surrogate".'
        )
    if type != "pearson" and not is_ordered:
        raise OrdformulaError(
            f'{type.capitalize()} residuals need ordered levels, and model="{problem.options.model}" has '
            'none. Use type="pearson".'
        )
    if type == "pearson" and is_ordered:
        values = _standardised_scores(estimate)
    else:
        below, own, above = around_response(estimate, rows.table, rows.y)
        if type == "surrogate":
            values = _surrogates(estimate, below, own, above, rng)
        else:
            values = below - above if is_ordered else np.sqrt((below + above) / own)

    response = problem.spec.response
    if problem.spec.outcome.is_counts:
        cells = np.full((dataset.n_input, len(response.occurs)), np.nan)
        cells[rows.source, np.flatnonzero(response.occurs)[rows.y]] = values
        return pd.DataFrame(cells, index, level_columns(response))
    result = np.full(dataset.n_input, np.nan)
    result[rows.source] = values
    return pd.Series(result, index, name="residual")


def _standardised_scores(estimate: Estimate) -> Floats:
    problem, rows = estimate, estimate.dataset.rows
    require_size(
        len(rows.y), problem.model.n_levels, "A Pearson residual for each row", 'Use type="probability".'
    )
    scores, values = problem.scores[problem.spec.response.occurs], np.empty(len(rows.y))
    for block, shares in probability_blocks(estimate, rows.table):
        # Measured from the row's own score, so that a nearly certain row keeps its digits.
        gaps = scores[rows.y[block]] - scores[:, None]
        residual = (shares * gaps).sum(axis=0)
        spread = np.sqrt((shares * np.square(gaps - residual)).sum(axis=0))
        values[block] = np.where(residual == 0, 0, residual / spread)
    return values


def _surrogates(
    estimate: Estimate, below: Floats, own: Floats, above: Floats, rng: np.random.Generator
) -> Floats:
    """A latent error drawn from the stretch of the family that gives the row's level."""
    share, distribution = rng.random(len(own)), estimate.point.distribution
    known, values = np.isfinite(own), np.full(len(own), np.nan)
    lower, upper = np.clip([below + share * own, above + (1 - share) * own], _SMALLEST_TAIL, 1)[:, known]
    values[known] = distribution.family.invert(lower, upper, *distribution.shapes)
    return values
