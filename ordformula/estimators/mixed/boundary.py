"""Estimates on the boundary: a standard deviation of 0, or a correlation of 1 or -1."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ordformula.errors import Note, listing
from ordformula.estimators.base import Optimum
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.random.structure import structure_of
from ordformula.optimize.settings import SETTINGS

Solution = TypeVar("Solution", bound=Optimum)

_NEAR = 0.01


def onto_boundary(optimum: Solution) -> Solution:
    """Put each parameter that is next to the boundary exactly on it, if the fit there is as good."""
    random = optimum.parameters.layout.random
    for places, values in structure_of(optimum.point).edges(optimum.x[random]):
        positions, x = places + random.start, optimum.x.copy()
        if not optimum.estimated[positions].all() or np.abs(x[positions] - values).max() > _NEAR:
            continue
        x[positions], free = values, optimum.result.moving.copy()
        free[positions] = False
        there = optimum.optimizer.maximize([x], free)
        if there and there.value > optimum.result.value - SETTINGS.tie - 1e-13 * abs(there.value):
            optimum = optimum.at(there)
    return optimum


def with_boundary(optimum: Optimum, diagnosis: Diagnosis) -> Diagnosis:
    """Mark and explain the parameters that `onto_boundary` put there."""
    structure, random = structure_of(optimum.point), optimum.parameters.layout.random
    names, is_deviation = np.array(structure.names), structure.in_latent_units
    values, estimated = optimum.parameters.natural(optimum.x)[random], optimum.estimated[random]
    on_edge = estimated & ~optimum.result.moving[random]
    singular, notes = np.zeros(len(names), bool), []
    for _, place in structure.parts:
        singular[place] = on_edge[place].any()
    zero = singular & estimated & is_deviation & (values == 0)
    perfect = singular & estimated & ~is_deviation & (np.abs(values) > 1 - 1e-14)
    if zero.any():
        text = (
            f"The estimate of {listing(names[zero])} is 0, on the boundary: the groups differ no more than "
            "chance would make them. The other estimates and errors are those of the model without that "
            "effect; confint() gives an upper limit."
        )
        notes.append(Note(text))
    for _, place in structure.parts:
        if singular[place].any() and not zero[place].any():
            own = names[place][perfect[place]]
            found = f"The estimate of {listing(own)} is 1 or -1" if len(own) else "The fit is singular"
            text = (
                f"{found}, on the boundary: the data support fewer random effects than those of "
                f"{listing(names[place][is_deviation[place]])}. Leave out a slope, or write the term with ||."
            )
            notes.append(Note(text, is_warning=True))
    on_bound = diagnosis.on_bound.copy()
    on_bound[random] = zero | perfect
    return replace(diagnosis, on_bound=on_bound).noting(*notes)
