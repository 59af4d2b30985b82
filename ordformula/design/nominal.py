"""The chain rule for effects that differ from cut to cut."""

from typing import Any

import numpy as np

from ordformula.design.layout import Layout
from ordformula.design.point import Cuts
from ordformula.numerics.arrays import Floats, Ints


def add_nominal(
    layout: Layout,
    cuts: Cuts,
    by_run: Ints,
    terms: Any,
    shared: list[Any],
    gradient: Floats,
    matrix: Floats | None,
) -> None:
    """Add the nominal effects' sums to the gradient and the information. `by_run` has each slot's cut."""
    assert cuts.nominal is not None
    n_cuts = layout.n_cuts
    head = n_cuts * (1 + cuts.nominal.width)
    runs = [slice(None)] if cuts.window is None else [run for _, run in cuts.window.runs()]
    for run, places in zip(runs, by_run.tolist(), strict=True):
        block = cuts.nominal.take(run)
        effects = [slice(n_cuts + cut, head, n_cuts) for cut in places]
        for effect, sums in zip(effects, block.sums(terms.gradient[:, run]), strict=True):
            gradient[effect] -= sums
        if matrix is None or terms.information is None:
            continue
        firsts, seconds = np.nonzero(np.triu(terms.information[:, :, run].any(axis=2)))
        pairs = terms.information[firsts, seconds, run]
        for first, second, sums, cross in zip(
            firsts, seconds, block.sums(pairs), block.crosses(pairs), strict=True
        ):
            for one, other in {(first, second), (second, first)}:
                matrix[effects[one], effects[other]] += cross
                matrix[effects[one], places[other]] -= sums
                matrix[places[other], effects[one]] -= sums
        for slot in shared:
            columns = slot.block.take(run)
            for effect, weights in zip(effects, slot.with_cuts[:, run], strict=True):
                matrix[effect, head:][:, slot.place] -= block.cross(weights, columns)
