"""Central differences in powers and shapes, whose derivatives have no closed form."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ordformula.numerics.arrays import Floats
from ordformula.optimize.newton import INFEASIBLE, Derivatives

T = TypeVar("T")

OUTER_STEP = 1e-3  # on the working scale


@dataclass(frozen=True)
class Differences(Generic[T]):
    """Something a step above and below x in each of some coordinates, by position."""

    pairs: dict[int, tuple[T, T]]

    @classmethod
    def around(cls, x: Floats, positions: Iterable[int], at: Callable[[Floats], T]) -> "Differences[T]":
        steps = {position: OUTER_STEP * (np.arange(len(x)) == position) for position in positions}
        return cls({position: (at(x + step), at(x - step)) for position, step in steps.items()})

    def mapped(self, function: Callable[[T], Any]) -> "Differences[Any]":
        return Differences({at: (function(one), function(other)) for at, (one, other) in self.pairs.items()})

    def derivatives(self, function: Callable[[T], Floats]) -> dict[int, Floats]:
        """The function's derivative in each of the coordinates."""
        pairs = self.pairs.items()
        return {at: (function(above) - function(below)) / (2 * OUTER_STEP) for at, (above, below) in pairs}


def central_difference(
    function: Callable[[Floats], Floats], x: Floats, position: int, step: float = 1e-6
) -> Floats:
    """The derivative in one entry of x, of a function that is computed to nearly full precision."""
    change = step * (np.arange(len(x)) == position)
    return (function(x + change) - function(x - change)) / (2 * step)


class Stencil(NamedTuple):
    """The weights of the changes in value at multiples of the step, for the first and second derivatives."""

    places: tuple[int, ...]
    first: tuple[float, ...]
    second: tuple[float, ...]


THREE_POINTS = Stencil((1, -1), (1 / 2, -1 / 2), (1, 1))
FIVE_POINTS = Stencil((1, -1, 2, -2), (2 / 3, -2 / 3, -1 / 12, 1 / 12), (4 / 3, 4 / 3, -1 / 12, -1 / 12))


def with_outer_derivatives(
    evaluate: Callable[[list[Floats]], Sequence[Derivatives] | None],
    x: Floats,
    varied: list[int],
    stencil: Stencil,
) -> Derivatives:
    """Extend analytic derivatives in the leading entries of x to all, by differences in the `varied` ones.

    `evaluate` takes all the points at once, and gives the information at the first.
    """
    size, pairs = len(x), list(combinations(varied, 2))
    lines = [np.bincount(moved, minlength=size) for moved in (*zip(varied), *pairs)]
    results = evaluate([x, *(x + OUTER_STEP * place * line for line in lines for place in stencil.places)])
    if results is None:
        return INFEASIBLE
    here, *around = results
    n_inner = len(here.gradient)
    changes = np.reshape([there.value - here.value for there in around], (-1, len(stencil.places)))
    along = dict(zip((*varied, *pairs), -(changes @ stencil.second) / OUTER_STEP**2, strict=True))
    gradient = np.concatenate([here.gradient, np.zeros(size - n_inner)])
    gradient[varied] = changes[: len(varied)] @ stencil.first / OUTER_STEP
    cross, corner = np.zeros((n_inner, size - n_inner)), np.zeros((size - n_inner, size - n_inner))
    others = iter(around)
    for position in varied:
        cross[:, position - n_inner] = sum(next(others).gradient * (-w / OUTER_STEP) for w in stencil.first)
        corner[position - n_inner, position - n_inner] = along[position]
    for one, other in pairs:  # by the polarisation identity
        between = (along[one, other] - along[one] - along[other]) / 2
        corner[one - n_inner, other - n_inner] = corner[other - n_inner, one - n_inner] = between
    assert here.information is not None
    return Derivatives(here.value, gradient, here.information.extended(cross, corner))
