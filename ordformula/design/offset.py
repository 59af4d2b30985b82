"""The share of an offset that the thresholds and effects can take up."""

from dataclasses import replace

import numpy as np

from ordformula.design.basis import Basis
from ordformula.design.block import Block, gram_with_intercept
from ordformula.design.layout import Layout
from ordformula.design.orthogonalization import NEARLY_COLLINEAR
from ordformula.design.rows import Chunk
from ordformula.design.source import Source
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.rank import independent_in_gram


def with_offset_slopes(source: Source, basis: Basis, layout: Layout, free: Bools) -> Basis:
    """The basis with the offset's least-squares slopes on the columns of free effects, and its intercept."""
    assert basis.offset is not None
    nominal, location = (
        free[layout.nominal].reshape(-1, layout.n_thresholds).all(axis=1),
        free[layout.location].copy(),
    )
    location[list(sum(basis.power_columns, ()))] = False
    gram, keep = source.total(_gram), np.concatenate([[True], nominal, location, [False]])
    keep[keep] = independent_in_gram(gram[np.ix_(keep, keep)], NEARLY_COLLINEAR)
    coefficients = np.zeros(len(keep))
    coefficients[keep] = np.linalg.solve(gram[np.ix_(keep, keep)], gram[keep, -1])
    slopes = coefficients[1 : 1 + len(nominal)], coefficients[1 + len(nominal) : -1]
    return replace(basis, offset=basis.offset + float(coefficients[0]), offset_slopes=slopes)


def _gram(chunk: Chunk) -> Floats:
    assert chunk.offset is not None
    return gram_with_intercept(len(chunk), chunk.nominal, chunk.location, Block(chunk.offset[None]))
