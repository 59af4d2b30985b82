"""Warnings of small populations, and of fitted probabilities outside 0 to 1."""

import numpy as np

from ordformula.errors import Note
from ordformula.estimators.wls.populations import Populations, by_likelihood
from ordformula.estimators.wls.weights import Blocks
from ordformula.models.base import LikelihoodModel, Model
from ordformula.numerics.arrays import Floats

_FEWEST_A_CELL = 5
_FEWEST_SUBJECTS_A_FUNCTION = 3
_FEWEST_SUBJECTS_A_DEGREE = 6


def size_notes(populations: Populations, blocks: Blocks | None, model: Model, df: int) -> list[Note]:
    """The method treats estimated variances as known, which takes large populations."""
    sizes, needed, texts = populations.sizes, _FEWEST_A_CELL * (model.n_cuts + 1), []
    if (small := sizes < needed).any():
        texts.append(
            f"{small.sum():,} of the {len(sizes):,} populations are too small for the approximation of "
            f"weighted least squares, with fewer than {needed} observations: {populations.names(small)}. "
            f"Merge populations, or use {by_likelihood(model)}."
        )
    elif df / model.n_cuts > sizes.mean():
        # The bias falls with the populations' size only, and the standard errors also with their number.
        texts.append(
            f"Populations of about {sizes.mean():,.0f} are small when there are {len(sizes):,} of them: the "
            f"bias of weighted least squares may exceed its standard errors. Use {by_likelihood(model)}."
        )
    if blocks is not None:
        worst = (blocks.n_subjects / blocks.n_functions).argmin()
        n_subjects, n_functions = blocks.n_subjects[worst], blocks.n_functions[worst]
        total, cause = blocks.n_subjects.sum(), None
        if n_subjects < _FEWEST_SUBJECTS_A_FUNCTION * n_functions:
            cause = (
                f"{n_subjects:,} subjects are few for the covariance of {n_functions:,} response functions"
            )
        elif total < _FEWEST_SUBJECTS_A_DEGREE * df:
            cause = f"{total:,} subjects are few for {df:,} residual degrees of freedom"
        if cause:
            texts.append(
                f"{cause}, so the standard errors may be too small and the chi-squares too large. "
                f"Use fewer occasions or levels, or keep cluster= and use {by_likelihood(model)}."
            )
    return [Note(text, is_warning=True) for text in texts]


def range_notes(populations: Populations, model: Model, fitted: Floats) -> list[Note]:
    """Nothing keeps a linear model's probabilities within 0 and 1."""
    if isinstance(model, LikelihoodModel) or not model.has_probabilities:
        return []
    outside = np.minimum(fitted.min(axis=0), 1 - fitted.sum(axis=0)) < 0
    if not outside.any():
        return []
    text = (
        f"Some fitted probabilities lie outside 0 to 1, at {populations.names(outside)}. Add terms, or use "
        'model="multinomial".'
    )
    return [Note(text, is_warning=True)]
