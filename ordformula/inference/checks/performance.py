"""How well a model predicts the fitted rows, or new ones."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from ordformula.backends.dask.rowwise import empty_frame
from ordformula.data import Observations
from ordformula.data.frames import Frame
from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.data_summary import weights_of
from ordformula.fitted.model import FittedModel
from ordformula.inference.checks import observed
from ordformula.inference.checks.refusals import require_levels
from ordformula.inference.checks.scoring import LOSSES, Scored, losses, measures_of
from ordformula.numerics.arrays import Floats
from ordformula.prediction.marginalization import choose_random
from ordformula.prediction.predictor import Predictor


@np.errstate(all="ignore")
def performance(fit: FittedModel, data: Any, weights: Any, random: Any) -> pd.DataFrame:
    is_streamed = data is None and fit.can(Capability.DATA) and not fit.can(Capability.ROWS)
    if is_streamed or empty_frame(data):
        values = _of_partitions(fit, data, weights, random)
    else:
        rows, predictor = observed.rows_to_judge(fit, data, weights, random, "performance()")
        scored = Scored.of(fit, rows.y, observed.predicted_shares(predictor, rows.table))
        values = scored.measures(weights_of(rows))
    return by_measure({"estimate": values}, [name for name in measures_of(fit) if name in values])


def by_measure(columns: Mapping[str, Any], names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(columns, pd.Index(names, name="measure"))


def _of_partitions(fit: FittedModel, data: Any, weights: Any, random: Any) -> dict[str, float]:
    """The measures that are sums over rows, in one pass over a Dask frame."""
    require_levels(fit, "performance()")
    empty = empty_frame(data)
    kind = choose_random(fit, random, empty.names if empty else ())
    total = partial(_totals, Predictor.of(fit, kind))
    if empty is None:
        observed.refuse_weights(weights)
        sums = cast(Estimate, fit).dataset.total(total)
    else:
        if not isinstance(weights, str | None):
            raise OrdformulaError("For a Dask frame, weights= takes a column's name.")
        spec = observed.for_new_rows(fit.spec, empty, weights)
        read = partial(observed.observe, spec, kind == "group", random == "group")
        needed = data[[key for name, key in empty.names.items() if name in spec.columns_used]]
        meta = pd.DataFrame(np.empty((0, len(LOSSES) + 1)))
        sums = (
            needed.map_partitions(partial(_as_row, read, total), meta=meta).compute().to_numpy().sum(axis=0)
        )
    observed.require_rows(sums[-1])
    return dict(zip(LOSSES, sums[:-1] / sums[-1], strict=True))


@np.errstate(all="ignore")
def _totals(predictor: Predictor, rows: Observations) -> Floats:
    """The weighted sum of each loss, and then that of the weights."""
    weight, sums = weights_of(rows), np.zeros(len(LOSSES))
    for block, shares in observed.predicted_shares(predictor, rows.table):
        sums += losses(shares, rows.y[block], predictor.scores) @ weight[block]
    return np.append(sums, weight.sum())


def _as_row(
    read: Callable[[Frame], Observations], total: Callable[[Observations], Floats], partition: Any
) -> pd.DataFrame:
    return pd.DataFrame([total(read(Frame(partition)))])
