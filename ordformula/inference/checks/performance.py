"""How well a model predicts the fitted rows, or new ones."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from ordformula.backends.dask.partitions import Partitions
from ordformula.backends.dask.rowwise import empty_frame
from ordformula.data import Observations
from ordformula.data.frames import Frame
from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.data_summary import weights_of
from ordformula.fitted.model import FittedModel
from ordformula.inference.checks import observed
from ordformula.inference.checks.concordance import somers_d
from ordformula.inference.checks.recalibration import Predicted, Recalibration
from ordformula.inference.checks.refusals import require_levels
from ordformula.inference.checks.scoring import LOSSES, Scored, losses, measures_of, recalibration
from ordformula.numerics.arrays import Floats, Ints
from ordformula.prediction.marginalization import choose_random
from ordformula.prediction.predictor import Predictor

# In the table of levels by predictions. Rounding moves Somers' D by about 1 / (bins * sqrt(rows)).
_CELLS, _FEWEST_BINS = 4_000_000, 10_000


@np.errstate(all="ignore")
def performance(fit: FittedModel, data: Any, weights: Any, random: Any) -> pd.DataFrame:
    is_streamed = data is None and fit.can(Capability.DATA) and not fit.can(Capability.ROWS)
    if is_streamed or empty_frame(data):
        values = _of_partitions(fit, data, weights, random)
    else:
        rows, predictor = observed.rows_to_judge(fit, data, weights, random, "performance()")
        scored = Scored.of(fit, rows.y, observed.predicted_shares(predictor, rows.table))
        values = scored.measures(weights_of(rows))
    return by_measure({"estimate": values}, measures_of(fit))


def by_measure(columns: Mapping[str, Any], names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(columns, pd.Index(names, name="measure"))


def _of_partitions(fit: FittedModel, data: Any, weights: Any, random: Any) -> dict[str, float]:
    """From sums over a Dask frame: one pass for most measures, and a few for the calibration slope."""
    require_levels(fit, "performance()")
    empty = empty_frame(data)
    predictor = Predictor.of(fit, kind := choose_random(fit, random, empty.names if empty else ()))
    total: Callable[[Callable[[Observations], Any]], Any]
    if empty is None:
        observed.refuse_weights(weights)
        total = cast(Estimate, fit).dataset.total
    else:
        if not isinstance(weights, str | None):
            raise OrdformulaError("For a Dask frame, weights= takes a column's name.")
        spec = observed.for_new_rows(fit.spec, empty, weights)
        read = partial(observed.observe, spec, kind == "group", random == "group")
        needed = Partitions(data[[key for name, key in empty.names.items() if name in spec.columns_used]])

        def total(function: Callable[[Observations], Any]) -> Any:
            return needed.total(partial(_of_complete_rows, read, function))

    found = total(partial(_totals, predictor))
    observed.require_rows(found is not None)
    sums, counts, table = found
    table, link, slope = table.tocoo(), recalibration(fit, counts), np.nan
    if link and np.count_nonzero(counts) > 1:
        slope = link.slope_of_parts(lambda function: total(partial(_of_predicted, predictor, link, function)))
    d = somers_d(table.col * 1.0, table.row, table.data)
    means = dict(zip(LOSSES, sums / table.data.sum(), strict=True))
    return means | {"c_index": (1 + d) / 2, "somers_d": d, "calibration_slope": slope}


@np.errstate(all="ignore")
def _totals(predictor: Predictor, rows: Observations) -> tuple[Floats, Ints, Any]:
    """Each loss's weighted sum, the rows at each level, and the weight by level and rounded mean rank."""
    weight, sums, n_levels = weights_of(rows), np.zeros(len(LOSSES)), predictor.model.n_levels
    n_bins, bins = max(_CELLS // n_levels, _FEWEST_BINS), np.empty(len(rows.y), np.intp)
    for block, shares in observed.predicted_shares(predictor, rows.table):
        sums += losses(shares, rows.y[block], predictor.scores) @ weight[block]
        bins[block] = np.rint(np.linspace(0, n_bins, n_levels) @ shares)
    table = sparse.csr_array((weight, (rows.y.astype(np.intp), bins)), (n_levels, n_bins + 1))
    return sums, np.bincount(rows.y, minlength=n_levels), table


@np.errstate(all="ignore")
def _of_predicted(
    predictor: Predictor, link: Recalibration, function: Callable[[Predicted], Any], rows: Observations
) -> Any:
    weight, blocks = weights_of(rows), observed.predicted_shares(predictor, rows.table)
    parts = (link.in_order(link.predicted_cuts(p, rows.y[at]), rows.y[at], weight[at]) for at, p in blocks)
    return reduce(add, map(function, parts))


def _of_complete_rows(
    read: Callable[[Frame], Observations], function: Callable[[Observations], Any], partition: Any
) -> Any:
    rows = read(Frame(partition))
    return function(rows) if len(rows.y) else None
