"""Random effects in a prediction: set to a value, integrated out, or some of each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ordformula.data import Table
from ordformula.design.point import Point
from ordformula.errors import OrdformulaError, choose
from ordformula.estimation.estimate import Estimate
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
    """The functions are None if every group is taken as new.

    Attributes:
        conditional: Gives the modes and variances at `point`.
        mode_slopes: Gives the modes' derivatives in the parameters; None too if no errors are wanted.
    """

    point: Point
    conditional: Callable[[Table], tuple[Floats, Floats]] | None
    mode_slopes: Callable[[Table], Floats] | None

    @classmethod
    def of(cls, estimate: Estimate, random: Any, with_errors: bool) -> "Mixing | None":
        """None where there is nothing to add to the fixed effects."""
        kind = choose("value of random=", random, KINDS)
        if not estimate.spec.random or kind == "typical":
            return None
        from ordformula.estimators.mixed import effects as mixed

        if kind == "population":
            return cls(estimate.point, None, None)
        slopes = (
            mixed.mode_slopes(estimate.optimum, np.abs(estimate.inner_covariance.root).sum(axis=1) != 0)
            if with_errors
            else None
        )
        return cls(estimate.point, mixed.conditional(estimate.optimum), slopes)

    def shifts(self, table: Table) -> Shifts:
        sd = self._sd(self.point, table)
        if self.conditional is None:
            return Shifts(np.zeros(table.n_rows), np.zeros(table.n_rows), sd)
        mode, variance = self.conditional(table)
        return Shifts(mode, np.maximum(variance - sd**2, 0), sd)

    def moved(self, shifts: Shifts, point: Point, table: Table) -> Shifts:
        """The shifts at a point near the estimate. The modes stay: `mode_slopes` has their change."""
        return shifts._replace(sd=self._sd(point, table))

    def sd_slopes(self, table: Table) -> Floats:
        """The derivative of each row's sd in each parameter of the random effects."""
        point, slopes = self.point, []
        for position in range(point.layout.random.start, point.layout.random.stop):
            step = _STEP * (np.arange(len(point.inner)) == position)
            above, below = (self._sd(replace(point, inner=point.inner + one), table) for one in (step, -step))
            slopes.append((above - below) / (2 * _STEP))
        return np.array(slopes)

    def _sd(self, point: Point, table: Table) -> Floats:
        """Of the terms whose group is new."""
        from ordformula.estimators.mixed import effects as mixed

        return mixed.shift_sd(point, table, new_groups_only=self.conditional is not None)


def choose_random(estimate: Estimate, random: Any, columns: Any) -> str:
    """`random=` with its default, checked against the model and the names of the data's columns."""
    terms = estimate.spec.random
    has_groups = any(term.variables.keys() <= set(columns) for term in terms)
    if random is None:
        return "group" if has_groups else "population"
    if not terms:
        raise OrdformulaError("random= needs a model with a random term, such as (1 | g). Leave it out.")
    if choose("value of random=", random, KINDS) == "group" and not has_groups:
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
