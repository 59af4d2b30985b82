"""The fitted distribution of many rows, in blocks, and the refusals that the checks share."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.estimation.problem import Problem, encode
from ordformula.formula import Response, Table
from ordformula.formula.frames import Frame
from ordformula.models.base import below_and_above
from ordformula.numerics.arrays import Floats, Ints
from ordformula.prediction.distribution import level_probabilities
from ordformula.prediction.outputs import level_index

MOST_CELLS = 200_000_000
_MOST_DRAWS = 1_000_000
_BLOCK_CELLS = 500_000


def require_probabilities(problem: Problem, feature: str) -> None:
    problem.require_rows(feature)
    if problem.options.model == "mean":
        raise OrdformulaError(
            f'{feature} needs the probability of each level, and model="mean" gives only their mean score. '
            "See gof().functions, or fit another model."
        )


def input_index(problem: Problem, feature: str) -> pd.Index:
    if problem.dataset.is_lazy:
        raise OrdformulaError(
            f"{feature} gives a value for each input row, so it needs them in memory. Fit on data.compute()."
        )
    return Frame(problem.dataset.data).index.copy()


def require_size(n_rows: float, n_columns: float, feature: str, remedy: str, most: int = MOST_CELLS) -> None:
    if n_rows * n_columns > most:
        raise OrdformulaError(
            f"{feature} needs {n_rows:,.0f} by {n_columns:,.0f} numbers, and the limit is {most:,}. {remedy}"
        )


def require_count(n: Any, fewest: int) -> int:
    if isinstance(n, bool) or not (isinstance(n, Integral) and fewest <= int(n) <= _MOST_DRAWS):
        raise OrdformulaError(f"n= takes a whole number from {fewest} to {_MOST_DRAWS:,}, not {n!r}.")
    return int(n)


def generator(seed: Any) -> np.random.Generator:
    if not (
        seed is None
        or isinstance(seed, np.random.Generator)
        or (isinstance(seed, Integral) and int(seed) >= 0)
    ):
        raise OrdformulaError(f"seed= takes a whole number from 0 up, or a NumPy Generator, not {seed!r}.")
    return np.random.default_rng(seed)  # type: ignore[arg-type]


def level_columns(response: Response) -> pd.Index:
    """All the declared levels, under the response's name."""
    return level_index(response).rename(response.name)


def probability_blocks(estimate: Estimate, table: Table) -> Iterator[tuple[slice, Floats]]:
    """Stretches of rows with their levels' probabilities: NaN for a row that has a negative one."""
    step = max(16, _BLOCK_CELLS // estimate.problem.model.n_levels)
    for start in range(0, table.n_rows, step):
        block = slice(start, start + step)
        yield block, valid(level_probabilities(estimate, table.take(block)))


def valid(shares: Floats) -> Floats:
    return np.where(shares.min(axis=0) > -1e-9, np.maximum(shares, 0), np.nan)


def around_response(estimate: Estimate, table: Table, y: Ints) -> Floats:
    """For each row, the probabilities below, at and above its own level."""
    problem, point = estimate.problem, estimate.point
    result = np.empty((3, len(y)))
    if problem.layout.tridiagonal:  # two cuts are enough, however many levels there are
        order = np.argsort(y, kind="stable")
        chunk = encode(problem.spec, problem.model, table).chunk(problem.basis, order, y, None)
        z = point.window(chunk).z
        lower, upper, _, _ = point.distribution.tails(z)
        own = np.exp(problem.model.terms(z, chunk.y, point.distribution, False).value)  # type: ignore[attr-defined]
        result[:, order] = lower[0] * (chunk.y > 0), own, upper[1] * (chunk.y < problem.model.n_cuts)
        return result
    for block, shares in probability_blocks(estimate, table):
        below, above = below_and_above(np.pad(shares, ((1, 1), (0, 0))))
        level, row = y[block].astype(np.intp), np.arange(shares.shape[1])
        result[:, block] = below[level, row], shares[level, row], above[level + 1, row]
    return result


def require_valid(shares: Floats, feature: str) -> None:
    if np.isnan(shares).any():
        raise OrdformulaError(
            f"{feature} needs valid probabilities, and this fit gives a negative one for some rows. "
            'Use method="ml", or a simpler model.'
        )
