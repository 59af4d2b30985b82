"""What the tests of a fit with clusters or a survey design need, besides its covariance."""

import math

import numpy as np

from ordformula.fitted.model import FittedModel
from ordformula.fitted.reference import Reference
from ordformula.fitted.sandwich_reference import AdjustedWald, ClusterMoments, Satterthwaite
from ordformula.fitted.storage.values import Json, expect, read_numbers, write_numbers
from ordformula.numerics.covariance import Replicated


def write_sandwich(fitted: FittedModel) -> Json:
    data, reference = {}, fitted.reference
    if isinstance(fitted.working_covariance, Replicated):
        data["natural_root"] = write_numbers(fitted.working_covariance.natural)
    if isinstance(reference, Satterthwaite) and reference.moments is not None:
        data["cluster_moments"] = _write_moments(reference.moments)
    return data


def read_reference(data: Json) -> Reference:
    df, stored = float(data["df"]), data.get("cluster_moments")
    if stored is None:
        return AdjustedWald(df) if math.isfinite(df) else Reference()
    size = len(stored["coordinates"])
    expect(0 < size <= len(data["root"][0]), "the cluster moments have the wrong size")
    squares = (read_numbers(stored[name], size, size) for name in ClusterMoments._fields[:3])
    first, second = np.triu_indices(size)
    mixed = read_numbers(stored["mixed"], None, 4 * len(first)).reshape(-1, 4, len(first)).swapaxes(0, 1)
    stacks = np.empty((*mixed.shape[:2], size, size))
    stacks[..., first, second] = stacks[..., second, first] = mixed
    return Satterthwaite(df, ClusterMoments(*squares, *stacks))


def _write_moments(moments: ClusterMoments) -> Json:
    """The clusters' symmetric matrices are rotated among the clusters, so that none is one cluster's own."""
    first, second = np.triu_indices(len(moments.coordinates))
    mixed = np.linalg.qr(np.hstack([one[:, first, second] for one in moments[3:]]), mode="r")
    parts = dict(zip(moments._fields[:3], moments[:3], strict=True), mixed=mixed)
    return {name: write_numbers(one) for name, one in parts.items()}
