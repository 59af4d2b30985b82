"""The mean of a continuous response, from a few hundred thresholds that stand for all of them.

A mean sums F(threshold - location) over the thresholds, and that is smooth in the threshold. Interpolating it
gives a small cumulative model with the same means and the same errors, whatever the location and the spread.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ordformula.data import Table
from ordformula.design.differences import Differences
from ordformula.design.point import Point
from ordformula.models.cumulative import Cumulative
from ordformula.numerics.arrays import Floats
from ordformula.numerics.covariance import Covariance
from ordformula.prediction.delta import Expected, Faults, blocks
from ordformula.prediction.interpolation import interpolation, panel_width
from ordformula.prediction.predictor import Predictor
from ordformula.prediction.quantities import mean_score, thresholds_of

_FEWEST_CUTS = 400
_CHEAP_CELLS = 1_000_000
_MOST_NODES = 3_000


def mean_measure(predictor: Predictor, table: Table, faults: Faults, repeats: int = 1) -> Expected:
    """The mean score, for rows like the table's that will be predicted `repeats` times."""
    exact = Expected(predictor, mean_score(predictor.model, predictor.scores), faults)
    point, quantity = predictor.point, exact.quantity
    cheap = point.layout.n_cuts < _FEWEST_CUTS or table.n_rows * repeats * quantity.cost < _CHEAP_CELLS
    if cheap or not point.layout.is_continuous:
        return exact
    thresholds = thresholds_of(point)
    nodes, to_thresholds = interpolation(
        thresholds, panel_width(point.distribution) / largest_precision(predictor, table)
    )
    if len(nodes) > min(_MOST_NODES, len(thresholds) / 2):
        return exact

    scores = quantity.weights.ravel()
    parts = sparse.csr_array(to_thresholds.T.multiply(np.diff(scores)))  # of each threshold's step, by node
    steps = parts.sum(axis=1)
    scores = scores[0] + np.append(0, np.cumsum(np.where(np.abs(steps) < 1e-13, 1e-13, steps)))
    model, layout = Cumulative(len(scores)), replace(point.layout, n_cuts=len(nodes), tridiagonal=False)

    def condensed(other: Point) -> Point:
        own = np.interp(nodes, thresholds, thresholds_of(other))
        return replace(other, layout=layout, inner=np.concatenate([own, other.inner[len(thresholds) :]]))

    dropped = len(thresholds) - len(nodes)
    small = replace(
        predictor,
        model=model,
        point=condensed(point),
        differences=Differences(
            {at - dropped: pair for at, pair in predictor.differences.mapped(condensed).pairs.items()}
        ),
        covariance=_node_covariance(predictor.covariance, parts, np.diff(scores)),
        separation=predictor.separation and condensed(predictor.separation),
    )
    slots = np.arange(len(nodes))[:, None, None]
    return Expected(small, replace(quantity, model=model, weights=scores[:, None, None], slots=slots), faults)


def largest_precision(predictor: Predictor, table: Table) -> float:
    """The largest precision among the rows."""
    if not predictor.point.layout.scale_columns:
        return 1.0
    designs = (predictor.design(table.take(block)) for block in blocks(table.n_rows, 20_000))
    return max(float(np.max(predictor.point.cuts(rows, slice(0)).precision)) for rows in designs)  # type: ignore[arg-type]


def _node_covariance(covariance: Covariance, parts: sparse.csr_array, steps: Floats) -> Covariance:
    """Of the nodes, each a weighted average of its thresholds, and of the other parameters."""
    n_nodes, n_cuts = parts.shape
    root = np.vstack([parts @ covariance.root[:n_cuts], covariance.root[n_cuts:]])
    if covariance.band is not None:
        on_band, band = parts[:, covariance.band_rows], covariance.band
        matrix = np.hstack([on_band @ band.solve(on_band[few].toarray().T) for few in blocks(n_nodes, 16)])
        size = np.sqrt(matrix.diagonal()) + 1e-150
        values, vectors = np.linalg.eigh(matrix / size / size[:, None])
        extra = np.zeros((len(root), n_nodes))
        extra[:n_nodes] = covariance.gain * size[:, None] * vectors * np.sqrt(np.maximum(values, 0))
        root = np.hstack([root, extra])
    root[:n_nodes] /= steps[:, None]
    return Covariance(root)
