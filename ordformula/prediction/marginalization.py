"""Random effects in a prediction: set to a value, integrated out, or some of each."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ordformula.data import Table
from ordformula.design.differences import central_difference
from ordformula.design.point import Point
from ordformula.errors import OrdformulaError, choose
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.fitted.random.effects import ConditionalModes, shift_sd
from ordformula.numerics.arrays import Floats

KINDS = ("group", "typical", "population")

_REACH = 7.5  # standard deviations
_MOST_NODES_A_SIDE = 2_000


class Shifts(NamedTuple):
    """Each row's random effect in inner latent units.

    Attributes:
        mode: The part that is predicted, from the groups that the fit has seen.
        variance: The conditional variance of that part.
        sd: The standard deviation of the part that is integrated out.
    """

    mode: Floats
    variance: Floats
    sd: Floats


@dataclass(frozen=True, eq=False)
class Marginalization:
    """`known` has the fitted groups' effects; it is None if every group is taken as new."""

    point: Point
    known: ConditionalModes | None

    @classmethod
    def of(cls, fitted: FittedModel, random: str, with_errors: bool) -> "Marginalization | None":
        """None where there is nothing to add to the fixed effects."""
        if not fitted.spec.random or random == "typical":
            return None
        effects = fitted.group_effects if random == "group" else None
        return cls(fitted.point, effects.conditional(with_errors) if effects else None)

    def shifts(self, table: Table) -> Shifts:
        zeros = np.zeros(table.n_rows)
        mode, variance = self.known.shifts(self.point, table) if self.known else (zeros, zeros)
        return Shifts(mode, variance, self.sd(self.point, table))

    def sd(self, point: Point, table: Table) -> Floats:
        """Of the terms whose group is new."""
        return shift_sd(point, table, new_groups_only=self.known is not None)

    def sd_derivatives(self, table: Table) -> list[Floats]:
        """Of each row's sd, in each parameter of the random effects."""
        point = self.point
        return [
            central_difference(lambda inner: self.sd(replace(point, inner=inner), table), point.inner, at)
            for at in range(point.layout.size)[point.layout.random]
        ]


def choose_random(fitted: FittedModel, random: Any, columns: Any) -> str:
    """`random=` with its default, checked against the model and the names of the data's columns."""
    terms = fitted.spec.random
    if random == "group":
        fitted.require(Capability.GROUPS, 'random="group"', 'Use random="population" or "typical".')
    has_groups = any(term.variables.keys() <= set(columns) for term in terms)
    if random is None:
        return "group" if has_groups and fitted.can(Capability.GROUPS) else "population"
    if not terms:
        raise OrdformulaError("random= needs a model with a random term, such as (1 | g). Leave it out.")
    if choose("value of random=", random, KINDS) == "group" and not has_groups:
        raise OrdformulaError(
            f'random="group" needs the grouping column {terms[0].group!r} in the data. Add it, or use '
            'random="population" or "typical".'
        )
    return str(random)


def normal_rule(width: float) -> tuple[Floats, Floats]:
    """The trapezoidal rule for the standard normal, for a function that varies on a scale of 1 / `width`.

    It converges geometrically (Trefethen and Weideman 2014), with 25 nodes for each unit of `width`.
    """
    if not width > 0:
        return np.zeros(1), np.ones(1)
    a_side = math.ceil(min(_REACH * max(width, 0.9) / 0.6, _MOST_NODES_A_SIDE))
    nodes = np.linspace(-_REACH, _REACH, 2 * a_side + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()
