"""What a fit by weighted least squares has to show, population by population."""

from functools import partial

import numpy as np
import pandas as pd

from ordformula.design.point import Point
from ordformula.design.rows import Rows
from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.estimators.wls.criterion import LeastSquares, cut_jacobian
from ordformula.estimators.wls.estimator import WeightedLeastSquares
from ordformula.numerics.arrays import Floats


@np.errstate(all="ignore")
def response_functions(estimate: Estimate) -> pd.DataFrame:
    """Observed beside fitted functions, each with its standard error, by population and then function."""
    squares, point, layout = _estimator(estimate).squares, estimate.point, estimate.layout
    cuts, (observed, density) = point.cuts(squares.rows), squares.functions(point.distribution)
    variances, ones = np.empty(observed.shape), np.ones(observed.shape)
    for cut in range(layout.n_cuts):
        inner = cut_jacobian(layout, cuts, ones, slice(cut, cut + 1))
        jacobian = estimate.jacobian(partial(_fitted, squares.rows, cut), inner)
        variances[cut] = estimate.inner_covariance.variances(jacobian)
    columns = {
        "observed": observed,
        "observed_std_error": np.sqrt(squares.weights.variances) / density,
        "fitted": cuts.z,
        "fitted_std_error": np.sqrt(variances),
        "residual": observed - cuts.z,
    }
    labels = _labels(squares)
    keys = labels.iloc[np.arange(len(labels)).repeat(layout.n_cuts)]
    functions = [label or "mean" for label in layout.cut_labels()] * len(labels)
    keys.insert(len(keys.columns), "function", functions, allow_duplicates=True)
    return pd.DataFrame(
        {name: part.T.ravel() for name, part in columns.items()}, pd.MultiIndex.from_frame(keys)
    )


def lack_of_fit(estimate: Estimate) -> tuple[float, int, pd.Series | None]:
    """The residual chi-square, its degrees of freedom, and each population's share.

    Populations that have subjects in common have no shares of their own.
    """
    squares, point = _estimator(estimate).squares, estimate.point
    shares = -2 * squares.terms(point.cuts(squares.rows), point.distribution, False)[0].value
    statistic, df = max(float(shares.sum()), 0.0), _estimator(estimate).residual_df(estimate.optimum)
    if squares.weights.between is not None:
        return statistic, df, None
    labels = _labels(squares)
    return statistic, df, pd.Series(shares, labels.set_index(list(labels.columns)).index, name="statistic")


def _estimator(estimate: Estimate) -> WeightedLeastSquares:
    if not isinstance(estimate.estimator, WeightedLeastSquares):
        raise OrdformulaError('Response functions belong to weighted least squares. Fit with method="wls".')
    return estimate.estimator


def _fitted(rows: Rows, cut: int, point: Point) -> Floats:
    return point.cuts(rows, slice(cut, cut + 1)).z


def _labels(squares: LeastSquares) -> pd.DataFrame:
    labels = squares.populations.labels
    return labels if len(labels.columns) else pd.DataFrame({"population": np.arange(1, len(labels) + 1)})
