"""Profile-likelihood limits, from the root of the deviance (Bates and Watts 1988, chapter 6)."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ordformula.errors import OrdformulaError, warn
from ordformula.estimation.estimate import Estimate
from ordformula.estimators.base import Optimum
from ordformula.fitted.model import FittedModel
from ordformula.inference.ranges import random_positions, range_of, sd_positions, working_error
from ordformula.inference.special_cases import reaches_limit
from ordformula.optimize.profile import CLOSE, CLOSE_AT_ONCE, MOST_STEPS, Profile

_SUSPECT = 3.5  # a root past every usual limit
_JUMP = 0.1  # in the root. A profile is continuous, so a jump means that a refit failed.
_FEW_ROWS = 2_000  # with more, a second maximum seldom comes within reach of the limits


def why_not_held(fit: FittedModel, position: int) -> OrdformulaError | None:
    """The refusal to hold this parameter too, which a correlation can meet when fix= holds others."""
    try:
        fit.parameters.holding({position: 0.5})
    except OrdformulaError as error:
        return error
    return None


class ProfilePath:
    """Places are on the working scale of a shape, power or correlation, and else on the natural one.

    Attributes:
        origin: The estimate; for one that is infinite or at a limit, a place that fits about as well.
        step: The standard error, or a stand-in for it.
        edges: The last places that can be fitted.
        ends: The ends of the parameter's range.
        kept: The shapes that stay at their limits, short of which this parameter has another unit or origin.
        may_be_multimodal: Whether to check each limit by a search for the global maximum.
        searches: Whether every place gets such a search.
    """

    def __init__(self, fit: Estimate, position: int) -> None:
        if refusal := why_not_held(fit, position):
            raise refusal
        self.fit, self.position = fit, position
        self.value, error = float(fit.values[position]), float(fit.errors[position])
        self.shape, self.origin = range_of(fit, position), self.value
        self.ends = self.edges = self.shape.domain if self.shape else (-math.inf, math.inf)
        if position in sd_positions(fit):
            self.shape = None  # zero is a value that it can take
        if self.shape:
            low, high = map(self.shape.to_working, self.shape.bounds)
            self.edges, self.origin = (
                (low, high),
                float(np.clip(self.shape.to_working(self.value), low, high)),
            )
            error = working_error(self.shape, self.value, error)
        self.is_regular = 0 < error < (1 if self.shape else math.inf)
        self.step = error if self.is_regular else 1.0 if self.shape else self._unit()

        limits = {at: end for at, end in fit.parameters.held.items() if at not in (position, *fit.held)}
        self.kept = {
            at: end for at, end in limits.items() if not reaches_limit(fit, at, end, {position: 1.0})
        }
        self.searches = len(self.kept) < len(limits)
        has_shapes = any(fit.estimated[at] for at in fit.parameters.outer.keys() - {position, *self.kept})
        self.may_be_multimodal = fit.source.n_rows <= _FEW_ROWS and (
            has_shapes or not fit.estimator.objective.is_concave(fit.point)
        )
        # A fit that is not at the origin lies beyond every place, and serves only as the first start.
        is_at_origin = self.natural(self.origin) == self.value or fit.has_error[position]
        self.profile = Profile(
            self._solve, {self.origin if is_at_origin else math.inf: fit.optimum}, self._rank
        )
        if math.isinf(self.origin):
            self.origin = self._finite_origin()

    def natural(self, place: float) -> float:
        return self.shape.from_working(place) if self.shape else place

    def root(self, place: float) -> float:
        """The root of the deviance: infinite where no model has this value."""
        return self.profile.root(place, self.fit.value)

    def _rank(self, start: Optimum) -> int:
        """A start that is far below the maximum may be at a lower local one."""
        is_suspect = self.may_be_multimodal and 2 * (self.fit.value - start.value) >= _SUSPECT**2
        return is_suspect if start.converged else 2

    def _solve(self, place: float, near: Optimum) -> Optimum | None:
        # The optimizer adds the gain that it predicts, so the value is far better than this tolerance.
        local = self._refit(
            place, near=near if near.converged else None, tolerance=min(1e-3, 1e-8 * self.fit.nobs)
        )
        found = [local, self._refit(place, search=True) if self.searches else None]
        return max(filter(None, found), key=lambda optimum: optimum.value, default=None)

    def _refit(self, place: float, **how: Any) -> Optimum | None:
        try:
            return self.fit.refit({**self.kept, self.position: self.natural(place)}, **how)
        except OrdformulaError:
            return None

    def limits(self, target: float) -> tuple[float, float]:
        """Where the root of the deviance is `target`."""
        if math.isnan(self.value) or self._can_vanish(target):
            return self.ends
        return self._limit(-1, target), self._limit(1, target)

    def _limit(self, side: int, target: float) -> float:
        end = self.ends[side > 0]
        place, crosses = (end, False) if self.value == end else self.crossing(side, target)
        if not crosses:
            return end
        beyond = [at for at in self.profile.solutions if self.root(at) > target - CLOSE_AT_ONCE]
        nearest = min(beyond, key=lambda at: abs(at - place))
        found, jumps = self.profile.at(nearest), self.root(nearest) > target + _JUMP
        if found and self._stopped_by_shape(found, place):
            return end
        if found is None or jumps or (not found.converged and found.result.decrement > CLOSE):
            name = self.fit.layout.names[self.position]
            warn(
                f"A profile limit of {name!r} is NaN: the fit with it held near {self.natural(place):.4g} "
                'did not converge. Centre the predictors, hold the shape, or use method="wald".'
            )
            return math.nan
        return float(self.natural(place))

    def crossing(self, side: int, target: float) -> tuple[float, bool]:
        """Where the root meets the target on one side; or, with False, the farthest place tried."""
        if self.value == side * math.inf and not self.shape:
            return self.origin, False
        profile, top, edge = self.profile, self.fit.value, self.edges[side > 0]
        place, crosses = profile.crossing(top, target, self.origin, edge, self.step, self.is_regular)
        if crosses and self.may_be_multimodal and not self.searches:
            higher = self._refit(place, search=True)
            if higher and 2 * (top - higher.value) < (target - CLOSE) ** 2:
                self.searches, profile.solutions = True, {self.origin: profile.at(self.origin), place: higher}
                return self.crossing(side, target)
        return place, crosses

    def _can_vanish(self, target: float) -> bool:
        """Whether this is a correlation with an effect that may have no variance, so that any value fits."""
        fit = self.fit
        if not (self.shape and self.position in random_positions(fit)):
            return False
        return any(
            math.isnan(found.parameters.natural(found.x)[self.position])
            and 2 * (fit.value - found.value) < target**2
            for found in (fit.refit({at: 0.0}) for at in sd_positions(fit) if fit.estimated[at])
        )

    def _unit(self) -> float:
        """About the change in the parameter that shifts the latent mean by one spread."""
        fit = self.fit
        direction = np.eye(len(fit.x), 1, -self.position)
        size = abs(fit.parameters.natural_directions(fit.x, fit.point, direction)[self.position, 0])
        return float(size) if 0 < size < math.inf else 1.0

    def _finite_origin(self) -> float:
        """Go from zero toward an infinite estimate until the fit is almost as good."""
        place = 0.0
        for doubling in range(MOST_STEPS // 2):
            if self.root(place) < 0.05:
                break
            place = math.copysign(self.step * 2**doubling, self.value)
        return place

    def _stopped_by_shape(self, found: Optimum, place: float) -> bool:
        """Whether the likelihood fell only because a shape met the bound of its search.

        Where the likelihood is flat, the latent scale and the parameter can grow with the shape, without end.
        """
        if self.shape:
            return False
        held = {at: value for at, value in found.parameters.held.items() if at != self.position}
        parameters = replace(found.parameters, held=held)
        for position in parameters.outer:
            for inward, bound in zip((1, -1), parameters.bounds, strict=True):
                if found.x[position] == bound[position]:
                    x = parameters.locate(found.point, found.x)
                    before = parameters.natural(x + inward * (np.arange(len(x)) == position))
                    growth = parameters.natural(x)[self.position] - before[self.position]
                    if growth / (place - self.origin) > 0.01:
                        return True
        return False
