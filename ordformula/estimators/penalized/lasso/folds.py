"""Seeded folds for cross-validation."""

import numpy as np

from ordformula.data import Observations
from ordformula.errors import OrdformulaError
from ordformula.numerics.arrays import Floats

N_FOLDS = 10


def folds(rows: Observations) -> Floats:
    """For each fold, the share of each row's observations that it leaves out.

    Whole clusters are dealt to the folds, or else the observations of each response level in turn. What
    would take the last of a level away from the fit is never left out.
    """
    rng, order = np.random.default_rng(0), np.lexsort((rows.y, rows.source))  # as given, not as merged
    order = order[rng.permutation(len(order))]
    shares = np.zeros((N_FOLDS, len(order)))
    if rows.cluster is not None:
        unit = rows.cluster
        dealt = unit[order[np.sort(np.unique(unit[order], return_index=True)[1])]]
        fold = np.zeros(unit.max() + 1, int)
        fold[dealt] = np.arange(len(dealt)) % N_FOLDS
        shares[fold[unit], np.arange(len(unit))] = 1
    else:
        unit, order = np.arange(len(order)), order[np.argsort(rows.y[order], kind="stable")]
        shares[unit % N_FOLDS, order] = 1
        if rows.frequency is not None:
            # Equal parts of a cell would make each fold a copy of the rest, which rewards overfitting.
            many = order[rows.frequency[order] > 1]
            sizes = np.ceil(np.minimum(rows.frequency[many], 1e15)).astype(np.int64)
            shares[:, many] = rng.multinomial(sizes, np.full(N_FOLDS, 1 / N_FOLDS)).T / sizes
    for own in shares:
        is_last = np.bincount(rows.y, 1 - own)[rows.y] == 0
        own[np.isin(unit, unit[is_last])] = 0
    shares = shares[shares.any(axis=1)]
    if len(shares) < 3:
        what = "observations" if rows.cluster is None else "clusters"
        raise OrdformulaError(
            f"The {what} are too few to cross-validate the lasso. Give strength=, such as 0.05."
        )
    return shares
