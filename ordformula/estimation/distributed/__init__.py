"""Fits to a Dask frame. Surveys of the partitions fix the levels and bases; then each step is one pass."""

from typing import Any

from ordformula.estimation.build import build
from ordformula.estimation.distributed.reading import read_partitions
from ordformula.estimation.options import Options
from ordformula.estimation.problem import Problem
from ordformula.formula import Request


def build_distributed(request: Request, options: Options, data: Any) -> Problem:
    return build(read_partitions(request, data, needs_cells=options.method == "wls"), options)
