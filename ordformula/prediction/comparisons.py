"""Comparisons of means: differences, ratios, win probabilities and any linear contrast."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse, special

from ordformula.errors import OrdformulaError
from ordformula.fitted.model import FittedModel
from ordformula.models.base import ODDS
from ordformula.numerics.arrays import Floats, Ints
from ordformula.prediction.estimates import Estimates
from ordformula.prediction.outputs import BY_LEVEL
from ordformula.prediction.scales import Logit

SIGNS = {"difference": "-", "ratio": "/", "odds_ratio": "/", "win_probability": "vs", "win_odds": "vs"}
WINS = ("win_probability", "win_odds")


def refusals(fitted: FittedModel, kind: str, has_all_levels: bool) -> dict[str, str]:
    """The comparisons that means of this type do not allow, each with the reason."""
    found: dict[str, str] = {}
    if not (fitted.model.has_probabilities and fitted.model.is_ordered):
        reason = f'needs the probabilities of ordered levels, and model="{fitted.model.name}" has none.'
        found |= dict.fromkeys(WINS, f"{reason} Fit the cumulative model.")
    elif kind != "prob" or not has_all_levels:
        found |= dict.fromkeys(WINS, 'needs whole distributions. Use means() with type="prob" and no at=.')
    if kind == "latent":
        found["ratio"] = 'needs a zero, and the latent scale has none. Use "difference" or "odds_ratio".'
    elif kind == "mean" and fitted.scores.min() < 0:
        found["ratio"] = 'needs scores that are not negative. Use "difference", or fit with other scores=.'
    if kind not in BY_LEVEL and not (kind == "latent" and _differences_are_log_odds(fitted)):
        found["odds_ratio"] = (
            'needs probabilities, or latent means of a logistic model without scale=. Use type="exceedance" '
            "for the odds ratio at each level."
        )
    return found


def _differences_are_log_odds(fitted: FittedModel) -> bool:
    return fitted.model.ratio(fitted.distribution) == ODDS and not fitted.layout.scale_columns


def differences(estimates: Estimates, earlier: Ints, later: Ints) -> Estimates:
    identity = sparse.eye_array(len(estimates.value), format="csr")
    return estimates.combined(identity[later] - identity[earlier])


def log(value: Floats) -> tuple[Floats, Floats]:
    return np.log(value), 1 / value


def logit(share: Floats) -> tuple[Floats, Floats]:
    return special.logit(share), 1 / (share * (1 - share))


def win_probabilities(estimates: Estimates, n_levels: int, earlier: Ints, later: Ints) -> Estimates:
    """P(a draw from the later distribution is higher) + P(a tie) / 2, from each one's probabilities."""
    shares = estimates.value.reshape(-1, n_levels)
    below = np.cumsum(shares, axis=1) - shares / 2  # the ridits
    slopes = np.hstack([below[earlier], 1 - below[later]])
    places = np.arange(shares.size).reshape(shares.shape)
    rows, columns = np.indices(slopes.shape)[0], np.hstack([places[later], places[earlier]])
    weights = sparse.csr_array((slopes.ravel(), (rows.ravel(), columns.ravel())), (len(later), shares.size))
    value = (below[earlier] * shares[later]).sum(axis=1)
    return replace(estimates.combined(weights), value=value, scale=Logit(), curvatures=())


def exponentiated(columns: dict[str, Floats]) -> dict[str, Floats]:
    """A table of logarithms as one of ratios. The tests stay as they are."""
    ratios = {name: np.exp(columns[name]) for name in ("estimate", "conf_low", "conf_high")}
    return columns | ratios | {"std_error": columns["std_error"] * ratios["estimate"]}


def read_weights(weights: Any, n_means: int, n_outputs: int) -> tuple[list[Any], Floats]:
    """The contrasts' names, and a row of weights for each: one for each mean, or for each row of a table."""
    sizes = f"each of the table's {n_means * n_outputs:,} rows"
    sizes += f", or for each of its {n_means:,} means to apply at every level" if n_outputs > 1 else ""
    refusal = OrdformulaError(
        f"contrast() takes a finite weight for {sizes}, not all 0: a list, a matrix with a row for each "
        "contrast, or {name: list}."
    )
    try:
        matrix = np.array(list(weights.values()) if isinstance(weights, Mapping) else weights, float)
    except (TypeError, ValueError):
        raise refusal from None
    if isinstance(weights, Mapping) and matrix.ndim != 2:
        raise refusal
    matrix = np.atleast_2d(matrix)
    fits = matrix.ndim == 2 and len(matrix) and matrix.shape[1] in (n_means, n_means * n_outputs)
    if not (fits and np.isfinite(matrix).all() and matrix.any(axis=1).all()):
        raise refusal
    return list(weights) if isinstance(weights, Mapping) else list(range(1, len(matrix) + 1)), matrix
