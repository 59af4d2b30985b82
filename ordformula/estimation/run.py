"""From a request and a table to an estimate."""

from dataclasses import replace
from typing import Any

import numpy as np

from ordformula.data.libraries import library_of
from ordformula.estimation.estimate import Estimate, estimate
from ordformula.estimation.options import Options
from ordformula.formula import Request, read


def with_order(request: Request, options: Options) -> Request:
    return replace(request, ordered=options.model not in ("multinomial", "probability"))


@np.errstate(all="ignore")
def run(request: Request, options: Options, data: Any) -> Estimate:
    request = with_order(request, options)
    if library_of(data).startswith("dask"):
        from ordformula.backends.dask.reading import read_partitions

        return estimate(read_partitions(request, data, needs_cells=options.method == "wls"), options)
    return estimate(read(request, data), options)
