"""Walks along a profile likelihood. The root of its deviance is nearly linear, so few refits are needed."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ordformula.errors import OrdformulaError, warn
from ordformula.estimation.estimate import Estimate
from ordformula.estimators.base import Optimum
from ordformula.inference.ranges import random_positions, range_of, sd_positions, working_error
from ordformula.inference.special_cases import reaches_limit

# Misses in the root from which interpolation is good to about 1e-4 of a standard error.
_CLOSE_AT_ONCE, _CLOSE = 1e-2, 1e-3
_FARTHEST = 1e5  # steps, beyond which a side counts as open
_MOST_REFITS = 60
_SUSPECT = 3.5  # a root past every usual limit
_JUMP = 0.1  # in the root. A profile is continuous, so a jump means that a refit failed.
_FEW_ROWS = 2_000  # with more, a second peak seldom comes within reach of the limits


def why_not_held(estimate: Estimate, position: int) -> OrdformulaError | None:
    """The refusal to hold this parameter too, which a correlation can meet when fix= holds others."""
    problem = estimate
    try:
        problem.parameters.holding({position: 0.5})
    except OrdformulaError as error:
        return error
    return None


def _limits_to_keep(estimate: Estimate, position: int) -> tuple[dict[int, float], bool]:
    """The shapes that stay at their limits, and whether any may leave one.

    A shape stays if, short of its limit, this parameter would have another unit or origin.
    """
    held = estimate.parameters.held
    taken = held.keys() - {position, *estimate.held}
    kept = {at: held[at] for at in taken if not reaches_limit(estimate, at, held[at], {position: 1.0})}
    return kept, len(kept) < len(taken)


def _may_have_peaks(estimate: Estimate, held: set[int]) -> bool:
    problem, optimum = estimate, estimate.optimum
    has_shapes = any(optimum.estimated[at] for at in optimum.parameters.outer.keys() - held)
    return problem.source.n_rows <= _FEW_ROWS and (
        has_shapes or not estimate.estimator.objective.is_concave(estimate.point)
    )


class ProfilePath:
    """Places are on the working scale of a shape, power or correlation, and else on the natural one.

    Attributes:
        origin: The estimate; for one that is infinite or at a limit, a place that fits about as well.
        step: The standard error, or a stand-in for it.
        edges: The last places that can be fitted.
        ends: The ends of the parameter's range.
        doubts: Whether to check each limit by a search for a higher peak.
        searches: Whether every place gets such a search.
    """

    def __init__(self, estimate: Estimate, position: int) -> None:
        if refusal := why_not_held(estimate, position):
            raise refusal
        self.estimate, self.position = estimate, position
        self.value, error = float(estimate.values[position]), float(estimate.errors[position])
        self.shape = range_of(estimate, position)
        self.ends = self.edges = self.shape.domain if self.shape else (-math.inf, math.inf)
        self.origin, self.fits = self.value, dict[float, Optimum | None]()
        if position in sd_positions(estimate):
            self.shape = None  # zero is a value that it can take
        if self.shape:
            low, high = map(self.shape.to_working, self.shape.bounds)
            self.edges = (low, high)
            self.origin = float(np.clip(self.shape.to_working(self.value), *self.edges))
            error = working_error(self.shape, self.value, error)
        self.is_regular = 0 < error < (1 if self.shape else math.inf)
        self.step = error if self.is_regular else 1.0 if self.shape else self._unit()
        self.kept, self.searches = _limits_to_keep(estimate, position)
        self.doubts = _may_have_peaks(estimate, {position, *self.kept})
        if math.isinf(self.origin):
            self.origin = self._foothold()
        elif self.natural(self.origin) == self.value or estimate.has_error[position]:
            self.fits[self.origin] = estimate.optimum

    def natural(self, place: float) -> float:
        return self.shape.from_working(place) if self.shape else place

    def root(self, place: float) -> float:
        """The root of the deviance: infinite where no model has this value."""
        if place not in self.fits:
            self.fits[place] = self._best_fit(place)
        fit = self.fits[place]
        return math.inf if fit is None else math.sqrt(max(2 * (self.estimate.value - fit.value), 0))

    def _best_fit(self, place: float) -> Optimum | None:
        """Climb from the nearest fit, and search afresh too once another peak has been seen."""
        fitted = [at for at, fit in self.fits.items() if fit and fit.result.converged]
        if self.doubts:  # one that is far below the maximum may be on a lower peak
            fitted = [at for at in fitted if self.root(at) < _SUSPECT] or fitted
        near = self.fits[min(fitted, key=lambda at: abs(at - place))] if fitted else None
        # The solver adds the gain that it predicts, so the value is far better than this tolerance.
        maximize = partial(self.estimate.refit, near=near, tolerance=min(1e-3, 1e-8 * self.estimate.nobs))
        fits = [self._attempt(maximize, place), self._attempt(self._search, place) if self.searches else None]
        return max(filter(None, fits), key=lambda fit: fit.value, default=None)

    def _search(self, held: dict[int, float]) -> Optimum:
        return self.estimate.refit(held, search=True)

    def _attempt(self, fit: Callable[[dict[int, float]], Optimum], place: float) -> Optimum | None:
        try:
            return fit({**self.kept, self.position: self.natural(place)})
        except OrdformulaError:
            return None

    def limits(self, target: float) -> tuple[float, float]:
        if math.isnan(self.value) or self._can_vanish(target):
            return self.ends
        return self._limit(-1, target), self._limit(1, target)

    def _limit(self, side: int, target: float) -> float:
        end = self.ends[side > 0]
        place, crosses = (end, False) if self.value == end else self.reach(side, target)
        if not crosses:
            return end
        beyond = [at for at in self.fits if self.root(at) > target - _CLOSE_AT_ONCE]
        nearest = min(beyond, key=lambda at: abs(at - place))
        fit, jumps = self.fits[nearest], self.root(nearest) > target + _JUMP
        if fit and self._stopped_by_shape(fit, place):
            return end
        if fit is None or jumps or (not fit.result.converged and fit.result.decrement > _CLOSE):
            name = self.estimate.layout.names[self.position]
            warn(
                f"A profile limit of {name!r} is NaN: the fit with it held near {self.natural(place):.4g} "
                'did not converge. Centre the predictors, hold the shape, or use method="wald".'
            )
            return math.nan
        return float(self.natural(place))

    def reach(self, side: int, target: float) -> tuple[float, bool]:
        """Where the root meets the target on one side; or, with False, the farthest place tried."""
        place, crosses = self._walk(side, target)
        if crosses and self.doubts and not self.searches:
            rival = self._attempt(self._search, place)
            if rival and 2 * (self.estimate.value - rival.value) < (target - _CLOSE) ** 2:
                self.searches = True
                self.fits = {at: fit for at, fit in self.fits.items() if at == self.origin} | {place: rival}
                return self._walk(side, target)
        return place, crosses

    def _walk(self, side: int, target: float) -> tuple[float, bool]:
        edge = self.edges[side > 0]
        room = min(abs(edge - self.origin), _FARTHEST * self.step)
        if room == 0 or (self.value == side * math.inf and not self.shape):
            return self.origin, False
        last = (0.0, self.root(self.origin))
        inside, outside, distance = 0.0, math.inf, min(target * self.step, room)
        failed: list[float] = []
        for count in range(_MOST_REFITS):
            place = edge if distance == abs(edge - self.origin) else self.origin + side * distance
            root = self.root(place)
            if root < target and distance == room:
                return place, False
            inside, outside = (distance, outside) if root < target else (inside, distance)
            if root < target and failed and count < _MOST_REFITS / 2:
                del self.fits[failed.pop()]  # that may have been only for want of a nearer start
                outside = math.inf
            failed = [place] if math.isinf(root) else failed if root < target else []
            slope = (root - last[1]) / (distance - last[0])
            at_once = count == 0 and self.is_regular
            if at_once and abs(root - target) < _CLOSE_AT_ONCE:
                slope = 2 * slope - 1 / self.step  # of the parabola that leaves the origin as Wald's line
            guess = distance + (target - root) / slope if 0 < slope < math.inf else math.inf
            close = abs(root - target) < (_CLOSE_AT_ONCE if at_once else _CLOSE * min(1, slope * self.step))
            if close and inside <= guess <= min(outside, room):
                return self.origin + side * guess, True
            last = (distance, root) if math.isfinite(root) else last
            if math.isinf(outside):
                distance = min(guess, 3 * distance, room)
            elif outside - inside < 1e-6 * self.step:
                break
            else:
                is_useful = inside < guess < outside and (count < 8 or count % 2)
                distance = guess if is_useful else (inside + outside) / 2
        return self.origin + side * inside, math.isfinite(outside)

    def _can_vanish(self, target: float) -> bool:
        """Whether this is a correlation with an effect that may have no variance, so that any value fits."""
        estimate = self.estimate
        if not (self.shape and self.position in random_positions(estimate)):
            return False
        for position in sd_positions(estimate):
            if estimate.estimated[position]:
                fit = estimate.refit({position: 0.0})
                is_void = math.isnan(fit.parameters.natural(fit.x)[self.position])
                if is_void and 2 * (estimate.value - fit.value) < target**2:
                    return True
        return False

    def _unit(self) -> float:
        """About the change in the parameter that moves the latent mean by one spread."""
        optimum = self.estimate.optimum
        move = (np.arange(len(optimum.x)) == self.position).astype(float)[:, None]
        size = abs(optimum.parameters.natural_directions(optimum.x, optimum.point, move)[self.position, 0])
        return float(size) if 0 < size < math.inf else 1.0

    def _foothold(self) -> float:
        """Go from zero toward an infinite estimate until the fit is almost as good."""
        place = 0.0
        for doubling in range(_MOST_REFITS // 2):
            if self.root(place) < 0.05:
                break
            place = math.copysign(self.step * 2**doubling, self.value)
        return place

    def _stopped_by_shape(self, fit: Optimum, place: float) -> bool:
        """Whether the likelihood fell only because a shape met the bound of its search.

        On a flat ridge the latent scale can grow without end as the shape runs on, and the parameter with it.
        """
        if self.shape:
            return False
        held = {at: value for at, value in fit.parameters.held.items() if at != self.position}
        parameters = replace(fit.parameters, held=held)
        for position in parameters.outer:
            for inward, bound in zip((1, -1), parameters.bounds, strict=True):
                if fit.x[position] == bound[position]:
                    x = parameters.locate(fit.point, fit.x)
                    before = parameters.natural(x + inward * (np.arange(len(x)) == position))
                    growth = parameters.natural(x)[self.position] - before[self.position]
                    if growth / (place - self.origin) > 0.01:
                        return True
        return False
