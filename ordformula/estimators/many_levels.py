"""A start for a multinomial with many levels, so near the maximum that one Hessian is usually enough.

The Hessian's cost grows as the square of the levels, and the gradient's only in proportion. So quasi-Newton
steps take the gradient from all the rows, and the Hessian from some of them (Byrd et al. 2011).
"""

from functools import partial

import numpy as np

from ordformula.design.chain import accumulate
from ordformula.design.point import Point
from ordformula.design.rows import Chunk
from ordformula.design.source import collect
from ordformula.design.sums import Sums
from ordformula.estimators.optimizer import ModelOptimizer
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Factored
from ordformula.optimize.newton import Derivatives
from ordformula.optimize.quasi_newton import quasi_newton

_COSTLY = 2000  # cuts times columns squared, at which a Hessian costs about four gradients
_ROWS_PER_COLUMN = 150


def near_maximum(optimizer: ModelOptimizer, start: Floats, free: Bools) -> list[Floats]:
    """For an unpenalized likelihood. Nothing, where Newton's method is as quick."""
    problem, parameters = optimizer.problem, optimizer.parameters
    model, layout, source = problem.model, problem.layout, problem.source
    width = 1 + len(layout.nominal_columns)
    is_costly = layout.regression and layout.n_cuts > 1 and layout.n_cuts * width**2 >= _COSTLY
    if not (is_costly and problem.in_memory and optimizer.objective.is_concave(parameters.point(start))):
        return []
    assert isinstance(model, LikelihoodModel)
    stride = max(1, source.n_rows // (_ROWS_PER_COLUMN * width))
    sample = optimizer.over(collect(source, partial(_every, stride)).regrouped(source.n_rows // stride))
    if sample is None:
        return []

    def gradient(x: Floats) -> Derivatives:
        point = parameters.point(x)
        return parameters.chain_rule(
            point, source.total(partial(_gradient, model, point)).derivatives(layout)
        )

    def approximate(x: Floats) -> Factored:
        information = sample.derivatives(free, x).information
        assert information is not None
        return Factored(information.restricted(free))

    return [quasi_newton(gradient, approximate, start, free, optimizer.tolerance)]


def _every(stride: int, chunk: Chunk) -> Chunk:
    some = chunk.take(np.arange(0, len(chunk), stride))
    return some.reweighted(some.weights * len(chunk) / len(some))


@np.errstate(all="ignore")
def _gradient(model: LikelihoodModel, point: Point, chunk: Chunk) -> Sums:
    cuts = point.cuts(chunk)
    return accumulate(
        point.layout, cuts, model.terms(cuts.z, chunk.y, point.distribution, False), chunk.weight
    )
