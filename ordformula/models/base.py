"""What every model supplies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from ordformula import families
from ordformula.design.chain import Terms
from ordformula.design.point import Cuts, Point
from ordformula.design.ranges import Ranges
from ordformula.design.rows import Chunk, Rows
from ordformula.design.semiseparable import running_sums
from ordformula.errors import OrdformulaError
from ordformula.families.base import Distribution
from ordformula.models.mixture import Steps, range_terms
from ordformula.numerics.arrays import Bools, Floats, Ints

# Below this a probability's reciprocal and square are no longer safe, and logs take over.
TINY = 1e-140
SLACK = 1e-7  # thresholds that meet, or a probability of 0, up to the optimizer's tolerance
_NO_SHARE = 1e-3  # of a range's probability
_NO_SLOPE = 1e-6  # of a row's log-likelihood


class Inequality(NamedTuple):
    """One way for a row to lose probability: it gains as `direction` times its cuts rises.

    `direction` is zero on the rows that do not have this rival.
    """

    direction: Floats
    probability: Floats


class Ratio(NamedTuple):
    """What exp(sign * effect) is."""

    name: str
    sign: int = 1


# A positive effect means higher levels, and so a lower hazard of stopping at any one.
ODDS, HAZARD = Ratio("odds ratio"), Ratio("hazard ratio", -1)


@dataclass(frozen=True)
class Model(ABC):
    """Arrays have a row for each cut or level, and a column for each observation. y is sorted.

    With `ranges`, y is each row's position among those, and otherwise its level.
    """

    n_levels: int
    ranges: Ranges | None = field(default=None, kw_only=True, compare=False)

    name: ClassVar[str]
    title: ClassVar[str]
    equation: ClassVar[str]
    ratios: ClassVar[Mapping[str, Ratio]] = {}  # by the family under which an effect is the log of a ratio
    has_probabilities: ClassVar[bool] = True  # whether it gives each level's
    has_latent_response: ClassVar[bool] = False  # whether the levels are intervals of one latent variable
    is_ordered: ClassVar[bool] = True  # whether predicted levels are ordered categories
    why_improper: ClassVar[str] = ""  # the reason that some rows have no distribution, and the remedy
    windowed: ClassVar[bool] = False  # whether a row's likelihood has only the two cuts around its level
    regression: ClassVar[bool] = False  # whether each cut has its own intercept and effects, and no family

    @property
    def n_cuts(self) -> int:
        return self.n_levels - 1

    @property
    def effect_unit(self) -> float:
        """The size of a large shift of all the cuts, for starting values."""
        return 1.0

    def cut_labels(self, levels: list[str]) -> list[str]:
        return list(map("|".join, zip(levels, levels[1:], strict=False)))  # noqa: RUF007

    def reference_label(self, levels: Sequence[str]) -> str | None:
        """The level that the others are compared with, if there is one."""
        return None

    def ratio(self, distribution: Distribution) -> Ratio | None:
        """What the exponential of an effect is, if anything.

        Families are compared by value: a held shape, a limit or a reversal can be one under another name.
        """
        points = np.array([-2.0, -0.5, 0.3, 1.5])
        own = distribution.tails(points).lower
        for family, ratio in self.ratios.items():
            if np.allclose(own, families.get(family).cdf(points), rtol=1e-12, atol=0):
                return ratio
        return None

    def ranking(self, shares: Floats) -> Floats:
        """A number by which to sort rows with these probabilities: the mean rank of their level."""
        return np.arange(len(shares)) @ shares

    def improper(self, point: Point, rows: Rows) -> Bools:
        """The rows for which the model gives no distribution."""
        return np.zeros(len(rows), bool)

    def cuts(self, point: Point, chunk: Chunk) -> Cuts:
        return point.window(chunk) if self.windowed else point.cuts(chunk)

    @abstractmethod
    def link(self, shares: Floats, distribution: Distribution) -> Floats:
        """The cuts that give these probabilities."""

    @abstractmethod
    def probabilities(self, z: Floats, distribution: Distribution) -> Floats:
        """Each level's probability, from all the cuts."""

    @abstractmethod
    def probability_gradient(self, z: Floats, distribution: Distribution, weights: Floats) -> Floats:
        """The derivative in each cut of the sum over levels of weights times probabilities.

        The axes after the first broadcast, so one call serves many sets of weights.
        """


@dataclass(frozen=True)
class LikelihoodModel(Model):
    """A model in which F(cut) = u / (u + v), for sums u and v of probabilities."""

    # Whether a log-concave density makes the likelihood concave (Pratt 1981). The logistic always does.
    keeps_concavity: ClassVar[bool] = True

    @abstractmethod
    def odds(self, shares: Floats) -> tuple[Floats, Floats]:
        """u and v for each cut."""

    @abstractmethod
    def level_terms(self, z: Floats, y: Ints, distribution: Distribution, information: bool) -> Terms:
        """`compact_terms` for rows that each have one level, in any order unless the model is windowed."""

    @abstractmethod
    def level_inequalities(self, z: Floats, y: Ints, distribution: Distribution) -> list[Inequality]:
        """`inequalities` for rows that each have one level, in any order.

        Unless the model is windowed, the rival in the j-th is level j; in a row's own, the levels above it.
        """

    def steps(self, z: Floats, distribution: Distribution) -> Steps:
        """What a model must add to take ranges, unless it has `compact_terms` of its own for them."""
        raise OrdformulaError(f'model="{self.name}" does not take ranges in interval(). Use another model.')

    @property
    def own_levels(self) -> Ints:
        """The level whose probability each cut's `steps` change directly."""
        return np.arange(self.n_cuts)

    @property
    def is_mixture(self) -> bool:
        """Whether some rows' likelihood is a sum over levels, which no family makes concave."""
        return self.ranges is not None and not self.windowed

    def terms(self, z: Floats, y: Ints, distribution: Distribution, information: bool) -> Terms:
        """Each row's log-likelihood and its derivatives, with every entry of its information."""
        value, gradient, matrix = self.compact_terms(z, y, distribution, information)
        return Terms(value, gradient, np.asarray(matrix) if information else None)

    def compact_terms(self, z: Floats, y: Ints, distribution: Distribution, information: bool) -> Terms:
        """`terms` whose information may be `Semiseparable`, which is all that the chain rule needs."""
        if self.ranges is None:
            return self.level_terms(z, y, distribution, information)
        return range_terms(
            lambda levels: self.level_terms(z, levels, distribution, information),
            lambda cuts, rows: self.steps(z[cuts, rows], distribution),
            self.own_levels,
            self.ranges.low[y],
            self.ranges.high[y],
        )

    def inequalities(self, z: Floats, y: Ints, distribution: Distribution) -> list[Inequality]:
        """The data are separated if some direction gains on one rival and loses to none.

        A range has the rivals of its highest level that keeps a share of it, less those within the range
        whose gain costs the row nothing, as when the range is certain.
        """
        if self.ranges is None:
            return self.level_inequalities(z, y, distribution)
        low, high, level = self.ranges.low[y], self.ranges.high[y], np.arange(self.n_levels)[:, None]
        shares = self.probabilities(z, distribution) * ((low <= level) & (level <= high))
        total = shares.sum(axis=0)
        highest = np.maximum(low, (level * (shares > _NO_SHARE * total)).max(axis=0))
        slopes, found = np.abs(self.terms(z, y, distribution, False).gradient), []
        for rival, (direction, probability) in enumerate(self.level_inequalities(z, highest, distribution)):
            is_inside = (low <= rival) & (rival <= high) & ((rival != highest) | (high == self.n_cuts))
            is_free = is_inside & ((slopes * np.abs(direction)).sum(axis=0) < _NO_SLOPE)
            found.append(Inequality(direction * ~is_free, probability / np.where(high > low, total, 1)))
        return found

    def link(self, shares: Floats, distribution: Distribution) -> Floats:
        below, above = self.odds(shares)
        return distribution.quantile(below / (below + above))


def below_and_above(shares: Floats) -> tuple[Floats, Floats]:
    """The probability at or below each cut and that above it, each summed from its own end."""
    return running_sums(shares[:-1]), running_sums(shares[1:], backwards=True)


def on_diagonal(values: Floats) -> Floats:
    """Information without cross terms between the cuts."""
    matrix = np.zeros((len(values), *values.shape))
    np.einsum("ccn->cn", matrix)[:] = values
    return matrix


class Hazards(NamedTuple):
    log_lower: Floats
    log_upper: Floats
    lower: Floats  # f / F
    upper: Floats  # f / (1 - F)
    slope: Floats

    def logs(self) -> tuple[Floats, Floats]:
        """log F and log(1 - F), each with its first two derivatives."""
        return (
            np.array([self.log_lower, self.lower, self.lower * (self.slope - self.lower)]),
            np.array([self.log_upper, -self.upper, -self.upper * (self.slope + self.upper)]),
        )


def hazards(z: Floats, distribution: Distribution) -> Hazards:
    """Both tails in logs, kept finite, and their derivatives."""
    lower, upper, density, slope = distribution.tails(z)
    result = Hazards(np.log(lower), np.log(upper), density / lower, density / upper, slope)
    far = np.minimum(lower, upper) < TINY
    if far.any():
        logs = distribution.log_tails(z[far])
        for tail, sign, log, hazard in ((logs.lower, 1, *result[0:3:2]), (logs.upper, -1, *result[1:4:2])):
            log[far] = np.maximum(tail, -1e100)
            # So far out that the logs' difference is lost, the hazard has become the density's slope.
            limit = np.where(np.isfinite(tail), np.clip(sign * logs.slope, 0, 1e100), 0)
            hazard[far] = np.where(tail < -1e7, limit, np.exp(logs.density - tail))
    return result
