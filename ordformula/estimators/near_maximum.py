"""A start so near the maximum of a likelihood that one Hessian on all the rows is usually enough.

A Hessian's cost grows as the square of the parameters, and a gradient's only in proportion. So quasi-Newton
steps take the gradient from all the rows, and the Hessian from some of them (Byrd et al. 2011).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.design.source import Source, collect
from ordformula.estimators.optimizer import ModelOptimizer
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Factored
from ordformula.optimize.newton import Derivatives
from ordformula.optimize.quasi_newton import quasi_newton

# With fewer parameters a Hessian costs under two gradients. The logistic's own share of a pass is the least.
_FEWEST_IF_LOGISTIC, _FEWEST = 8, 30
_COSTLY = 2000  # a multinomial's cuts times columns squared, at which a Hessian costs about four gradients
_ROWS_PER_COLUMN = 150


def near_maximum(
    optimizer: ModelOptimizer,
    gradient: Callable[[Point], Derivatives],
    start: Floats,
    free: Bools,
    pilot: Source | None,
) -> list[Floats]:
    """Nothing, where Newton's method is as quick. `pilot` is the sample whose maximum is `start`, if any."""
    parameters, n_rows = optimizer.parameters, optimizer.problem.source.n_rows
    rows = _sample(optimizer, start, pilot)
    if rows is None or (sample := optimizer.over(rows)) is None:
        return []
    weight = np.full(free.sum(), np.sqrt(n_rows / rows.n_rows))

    def in_x(x: Floats) -> Derivatives:
        inner = parameters.chain_rule(point := parameters.point(x), gradient(point))
        return Derivatives(inner.value, np.pad(inner.gradient, (0, len(x) - len(inner.gradient))))

    def approximate(x: Floats) -> Factored | None:
        information = sample.derivatives(free, x).information
        return None if information is None else Factored(information.restricted(free).scaled(weight))

    return [quasi_newton(in_x, approximate, start, free, optimizer.tolerance)]


def _sample(optimizer: ModelOptimizer, start: Floats, pilot: Source | None) -> Source | None:
    problem, point = optimizer.problem, optimizer.parameters.point(start)
    layout, source, width = problem.layout, problem.source, 1 + len(problem.layout.nominal_columns)
    if not problem.in_memory:  # reading the rows is most of any pass
        return None
    if layout.regression and layout.n_cuts > 1 and layout.n_cuts * width**2 >= _COSTLY:
        if not optimizer.objective.is_concave(point):
            return None
        stride = max(1, source.n_rows // (_ROWS_PER_COLUMN * width))
        return collect(source, partial(_every, stride)).regrouped(source.n_rows // stride)
    fewest = _FEWEST_IF_LOGISTIC if point.distribution.family.name == "logistic" else _FEWEST
    return pilot if layout.n_inner >= fewest else None


def _every(stride: int, chunk: Chunk) -> Chunk:
    return chunk.take(np.arange(0, len(chunk), stride))
