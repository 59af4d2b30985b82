"""Random effects in a prediction: set to a value, integrated out, or some of each."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ordformula.design.point import Point
from ordformula.errors import OrdformulaError, choose
from ordformula.estimation.estimate import Estimate
from ordformula.formula import Table
from ordformula.numerics.arrays import Floats

KINDS = ("group", "typical", "population")

_REACH = 7.5  # standard deviations
_MOST_NODES_A_SIDE = 2_000
_STEP = 1e-6


class Shifts(NamedTuple):
    """Each row's random effect in inner latent units.

    Attributes:
        mode: The part that is predicted, from the groups that the fit has seen.
        doubt: The conditional variance of that part.
        sd: The standard deviation of the part that is integrated out.
    """

    mode: Floats
    doubt: Floats
    sd: Floats


@dataclass(frozen=True, eq=False)
class Mixing:
    estimate: Estimate
    by_group: bool

    @classmethod
    def of(cls, estimate: Estimate, random: Any) -> "Mixing | None":
        """None where there is nothing to add to the fixed effects."""
        kind = choose("value of random=", random, KINDS)
        return cls(estimate, kind == "group") if estimate.problem.spec.random and kind != "typical" else None

    def shifts(self, point: Point, table: Table) -> Shifts:
        """At the estimate, or at a point near it."""
        from ordformula.estimation import mixed

        problem, zeros = self.estimate.problem, np.zeros(table.n_rows)
        sd = mixed.latent_sd(problem, point, table)
        if not self.by_group:
            return Shifts(zeros, zeros, sd)
        known = np.array([term.codes(table) >= 0 for term in problem.spec.random])
        if not known.any():
            return Shifts(zeros, zeros, sd)
        mode, variance = mixed.conditional_shifts(self.estimate, table)
        units = point.distribution.spread / self.estimate.point.distribution.spread
        every, some = known.all(axis=0), known.any(axis=0)
        return Shifts(mode * units, variance * every, np.where(some, np.sqrt(variance) * units * ~every, sd))

    def sd_slopes(self, point: Point, table: Table) -> Floats:
        """The derivative of each row's sd in each parameter of the random effects."""
        slopes = []
        for position in range(point.layout.random.start, point.layout.random.stop):
            step = _STEP * (np.arange(len(point.inner)) == position)
            above, below = (
                self.shifts(replace(point, inner=point.inner + one), table).sd for one in (step, -step)
            )
            slopes.append((above - below) / (2 * _STEP))
        return np.array(slopes)


def choose_random(estimate: Estimate, random: Any, columns: Any) -> str:
    """`random=` with its default, checked against the model and the names of the data's columns."""
    terms = estimate.problem.spec.random
    if random is None:
        return "group"
    if not terms:
        raise OrdformulaError("random= needs a model with a random term, such as (1 | g). Leave it out.")
    choose("value of random=", random, KINDS)
    if random == "group" and not any(term.variables.keys() <= set(columns) for term in terms):
        raise OrdformulaError(
            f'random="group" needs the grouping column {terms[0].group!r} in the data. Add it, or use '
            'random="population" or "typical".'
        )
    return str(random)


def normal_rule(width: float) -> tuple[Floats, Floats]:
    """Nodes and weights for the standard normal, for a function that turns `width` times within one sd.

    Equal steps converge geometrically here, and unlike Gauss-Hermite they need only 25 nodes for each turn.
    """
    if not width > 0:
        return np.zeros(1), np.ones(1)
    a_side = math.ceil(min(_REACH * max(width, 0.9) / 0.6, _MOST_NODES_A_SIDE))
    nodes = np.linspace(-_REACH, _REACH, 2 * a_side + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()
