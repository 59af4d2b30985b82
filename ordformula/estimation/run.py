"""From a request and a table to an estimate."""

from dataclasses import replace
from typing import Any

import numpy as np

from ordformula.estimation.build import build
from ordformula.estimation.estimate import Estimate, estimate
from ordformula.estimation.options import Options
from ordformula.formula import Request, read


@np.errstate(all="ignore")
def run(request: Request, options: Options, data: Any) -> Estimate:
    request = replace(request, ordered=options.model not in ("multinomial", "probability"))
    if type(data).__module__.startswith("dask"):
        from ordformula.estimation.distributed import build_distributed

        return estimate(build_distributed(request, options, data))
    return estimate(build(read(request, data), options))
