"""Levels that occur only within ranges, and whose estimated probability is zero."""

import numpy as np

from ordformula.design.rows import Chunk
from ordformula.errors import Note, listing
from ordformula.estimators.base import Optimum
from ordformula.numerics.arrays import Floats

_NONE = 1e-6  # observations expected


def empty_level_notes(optimum: Optimum) -> list[Note]:
    """In the cumulative model, such a level's thresholds meet. In the others, one of them is infinite."""
    problem, point = optimum.estimator.problem, optimum.point
    model, ranges = problem.model, problem.layout.ranges
    assert ranges is not None
    labels = problem.layout.cut_labels
    if optimum.touching is not None:
        cuts, meeting = labels(), np.flatnonzero(optimum.touching).tolist()
        text = (
            "Some levels that occur only within ranges have an estimated probability of 0, so the thresholds "
            f"around them coincide: {listing((f'{cuts[at]} and {cuts[at + 1]}' for at in meeting), 4)}. "
            "The errors treat those levels as absent."
        )
        return [Note(text)]

    def expected(chunk: Chunk) -> Floats:
        return model.probabilities(point.cuts(chunk).z, point.distribution) @ chunk.weights

    if model.windowed or (optimum.result.is_regular and not optimum.separation):
        return []
    empty = np.flatnonzero((problem.source.total(expected) < _NONE) & ranges.never_alone) + 1
    text = (
        "Some levels that occur only within ranges have an estimated probability of 0, which this model "
        f"reaches only with infinite parameters. Counted from the lowest, they are {listing(empty)}. "
        'Merge them with a neighbour, or use model="cumulative".'
    )
    return [Note(text, is_warning=True)] if len(empty) else []
