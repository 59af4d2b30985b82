"""New responses drawn from the fitted model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data import Coded, Table
from ordformula.data.frames import Frame
from ordformula.design.rows import Rows
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.data_summary import frequencies
from ordformula.fitted.model import FittedModel
from ordformula.fitted.random.effects import draw_shifts
from ordformula.inference.checks.fitted import level_columns, valid
from ordformula.inference.checks.refusals import (
    generator,
    input_index,
    require_count,
    require_probabilities,
    require_size,
    require_valid,
)
from ordformula.numerics.arrays import Floats, Ints
from ordformula.prediction.outputs import level_index
from ordformula.prediction.quantities import thresholds_of
from ordformula.progress import progress


@np.errstate(all="ignore")
def simulate(fit: Estimate, n: int, seed: Any) -> pd.DataFrame:
    dataset, rows, response = fit.dataset, fit.dataset.rows, fit.spec.response
    n, rng = require_count(n, 1), generator(seed)
    require_probabilities(fit, "simulate()")
    index, remedy = input_index(fit, "simulate()"), "Ask for fewer simulations at a time."
    names = pd.Index([f"sim_{number}" for number in range(1, n + 1)], name="simulation")
    if not fit.layout.is_continuous or fit.spec.outcome.is_counts:
        require_size(len(rows.y), fit.model.n_levels, "simulate()", "Merge levels of the response.")

    if fit.spec.outcome.is_counts:
        require_size(dataset.n_input, n * len(response.occurs), "simulate()", remedy)
        sources, first, owner = np.unique(rows.source, return_index=True, return_inverse=True)
        totals = np.bincount(owner, frequencies(rows)).astype(np.int64)
        counts = np.zeros((len(sources), n, len(response.occurs)), np.int64)
        for at, shares in enumerate(_probabilities(fit, rows.table.take(first), n, rng)):
            counts[:, at, response.occurs] = rng.multinomial(totals, (shares / shares.sum(axis=0)).T)
        columns = pd.MultiIndex.from_product([names, level_columns(response)])
        table = pd.DataFrame(counts.reshape(len(sources), -1), sources, columns)
        return table.reindex(range(dataset.n_input)).set_axis(index)

    require_size(max(fit.nobs, dataset.n_input), n, "simulate()", f"{remedy} A cbind() table stays small.")
    owner, places = np.arange(len(rows.y)), rows.source
    if rows.frequency is not None:
        owner = owner.repeat(rows.frequency.astype(np.intp))
        index, places = index[rows.source[owner]], np.arange(len(owner))
    levels, codes = _typed_levels(fit), np.full(len(index), -1)
    simulations = []
    for drawn in _draws(fit, rows.table, owner, n, rng):
        codes[places] = drawn
        simulations.append(pd.api.extensions.take(levels, codes, allow_fill=True))
    return pd.DataFrame(dict(enumerate(simulations))).set_axis(index).set_axis(names, axis=1)


def _typed_levels(fit: Estimate) -> Any:
    """The levels that occur: plain if the response was numbers, else a Categorical, to keep the order."""
    levels = level_index(fit.spec.response)
    source = fit.spec.outcome.sources.get(fit.spec.outcome.name)  # an interval has no one column
    frame = Frame(fit.dataset.data)  # a resample's has no response
    column = frame.column(source) if isinstance(source, str) and source in frame.names else None
    occurring = np.flatnonzero(fit.spec.response.occurs)
    if levels.dtype.kind in "iufb" and not isinstance(column, Coded):
        return levels.to_numpy(None if column is None else column.dtype)[occurring]
    is_ordered = fit.dataset.request.ordered or (isinstance(column, Coded) and column.ordered)
    return pd.Categorical.from_codes(occurring, levels, ordered=is_ordered)


def _designs(fit: FittedModel, table: Table, n: int, rng: np.random.Generator) -> Iterator[Rows]:
    """The rows for each simulation, with new random effects added to their offset."""
    rows = fit.design_rows(table)
    for _ in progress(range(n), "Simulating"):
        if fit.spec.random:
            shifts = draw_shifts(fit.point, table, rng)
            yield replace(rows, offset=shifts if rows.offset is None else rows.offset + shifts)
        else:
            yield rows


def _probabilities(fit: FittedModel, table: Table, n: int, rng: np.random.Generator) -> Iterator[Floats]:
    point, previous = fit.point, None
    for rows in _designs(fit, table, n, rng):
        if rows is not previous:
            shares = valid(fit.model.probabilities(point.cuts(rows).z, point.distribution))
            require_valid(shares, "simulate()")
            previous = rows
        yield shares


def _draws(fit: FittedModel, table: Table, owner: Ints, n: int, rng: np.random.Generator) -> Iterator[Ints]:
    """For each simulation, a level for each observation. `owner` gives the observations' rows."""
    point = fit.point
    if fit.layout.is_continuous:  # too many levels to visit: cut a latent response
        for rows in _designs(fit, table, n, rng):
            errors = point.distribution.quantile(rng.random(len(owner)))
            precision = point.cuts(rows, slice(1)).precision
            latent = point.shift(rows)[owner] + (errors if precision is None else errors / precision[owner])
            yield np.searchsorted(thresholds_of(point), latent)
        return
    for shares in _probabilities(fit, table, n, rng):
        left, level = rng.random(len(owner)), np.zeros(len(owner), np.intp)
        for share in shares[:-1]:
            left -= share[owner]
            level += left >= 0
        yield level
