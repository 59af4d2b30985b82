"""The likelihood of a range of levels, from that of each level in it.

The range's probability is the sum of its levels'. With q each level's share of that sum, the score is the
mean of the levels' scores under q, and the information is the mean of theirs less the variance of their
scores (Louis 1982). It need not be positive, so the likelihood need not be concave.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ordformula.design.chain import Terms
from ordformula.numerics.arrays import Floats, Ints

# A model's terms for single levels, from the cuts, the levels and whether the information is wanted.
LevelTerms = Callable[[Floats, Ints, bool], Terms]


def range_terms(level_terms: LevelTerms, z: Floats, low: Ints, high: Ints, information: bool) -> Terms:
    """Rows that have a single level must be in its order."""
    n_cuts, n_rows = z.shape
    matrix = np.empty((n_cuts, n_cuts, n_rows)) if information else None
    result = Terms(np.empty(n_rows), np.empty(z.shape), matrix)
    for is_wide in (False, True):
        if not len(rows := np.flatnonzero((high > low) == is_wide)):
            continue
        if is_wide:
            part = _summed(level_terms, z[:, rows], low[rows], high[rows], information)
        else:
            part = level_terms(z[:, rows], low[rows], information)
        for whole, own in zip(result, part, strict=True):
            if whole is not None:
                whole[..., rows] = own
    return result


def _summed(level_terms: LevelTerms, z: Floats, low: Ints, high: Ints, information: bool) -> Terms:
    def each_level(information: bool) -> Iterator[tuple[int, Ints, Terms]]:
        for level in range(low.min(), high.max() + 1):
            if len(rows := np.flatnonzero((low <= level) & (level <= high))):
                yield level, rows, level_terms(z[:, rows], np.full(len(rows), level), information)

    n_cuts, n_rows = z.shape
    logs, scores = np.full((n_rows, n_cuts + 1), -np.inf), np.zeros((n_rows, n_cuts + 1, n_cuts))
    for level, rows, terms in each_level(False):
        logs[rows, level], scores[rows, level] = terms.value, terms.gradient.T
    value = np.logaddexp.reduce(logs, axis=1)
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    scores[shares == 0] = 0  # an impossible level's may be huge
    gradient = shares[:, None] @ scores
    if not information:
        return Terms(value, gradient[:, 0].T, None)
    scores -= gradient
    matrix = (scores.transpose(0, 2, 1) * -shares[:, None]) @ scores
    for level, rows, terms in each_level(True):
        assert terms.information is not None
        matrix[rows] += (terms.information * shares[rows, level]).transpose(2, 0, 1)
    return Terms(value, gradient[:, 0].T, matrix.transpose(1, 2, 0))
