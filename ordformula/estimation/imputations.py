"""From a request and multiply imputed tables to a pooled model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate, estimate
from ordformula.estimation.options import Options
from ordformula.estimation.run import with_order
from ordformula.fitted.pooled.model import PooledModel, check_size, pool
from ordformula.formula import Request
from ordformula.formula.imputations import in_imputation, read_imputations
from ordformula.progress import progress


@np.errstate(all="ignore")
def run_imputations(request: Request, options: Options, tables: Sequence[Any]) -> PooledModel:
    """Each table is fitted as it would be alone. One that fails stops all: leaving it out would bias them."""
    fits: list[Estimate] = []
    datasets = read_imputations(with_order(request, options), tables)
    for number, dataset in enumerate(progress(datasets, "Fitting imputations"), 1):
        with in_imputation(number):
            fits.append(estimate(dataset, options))
        if fits[0].penalization is not None and options.penalty != "firth":
            raise OrdformulaError(
                "Rubin's rules do not hold for what a ridge, a lasso or a penalised spline shrinks. "
                'Pool a fit with no penalty or penalty="firth", and use ns() for curves.'
            )
        check_size(fits[0], len(datasets))
    return pool(fits)
