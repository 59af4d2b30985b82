"""The table of observed and fitted response functions."""

from functools import partial

import numpy as np
import pandas as pd

from ordformula.design.point import Point
from ordformula.design.rows import Rows
from ordformula.estimators.wls.criterion import LeastSquares, cut_jacobian
from ordformula.fitted.model import FittedModel
from ordformula.numerics.arrays import Floats


@np.errstate(all="ignore")
def response_functions(squares: LeastSquares, fit: FittedModel) -> pd.DataFrame:
    """Observed beside fitted functions, each with its standard error, by population and then function."""
    point, layout = fit.point, fit.layout
    cuts, (observed, density) = point.cuts(squares.rows), squares.functions(point.distribution)
    variances, ones = np.empty(observed.shape), np.ones(observed.shape)
    for cut in range(layout.n_cuts):
        inner = cut_jacobian(layout, cuts, ones, slice(cut, cut + 1))
        jacobian = fit.jacobian(partial(_fitted, squares.rows, cut), inner)
        variances[cut] = fit.inner_covariance.variances(jacobian)
    columns = {
        "observed": observed,
        "observed_std_error": np.sqrt(squares.weights.variances) / density,
        "fitted": cuts.z,
        "fitted_std_error": np.sqrt(variances),
        "residual": observed - cuts.z,
    }
    labels = squares.populations.keys
    keys = labels.iloc[np.arange(len(labels)).repeat(layout.n_cuts)]
    functions = [label or "mean" for label in layout.cut_labels()] * len(labels)
    keys.insert(len(keys.columns), "function", functions, allow_duplicates=True)
    return pd.DataFrame(
        {name: part.T.ravel() for name, part in columns.items()}, pd.MultiIndex.from_frame(keys)
    )


def _fitted(rows: Rows, cut: int, point: Point) -> Floats:
    return point.cuts(rows, slice(cut, cut + 1)).z
