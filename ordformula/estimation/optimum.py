"""Finds the maximum: a start, the climb, and what to do when there is no ordinary maximum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ordformula.design.parameters import Parameters
from ordformula.design.point import Point
from ordformula.errors import OrdformulaError
from ordformula.estimation import crossing, multistart, shape_search
from ordformula.estimation.objective import Optimizer
from ordformula.estimation.problem import Problem
from ordformula.estimation.profile_steps import maximize_jointly, standing
from ordformula.estimation.separation import Separation, find_separation, pushed
from ordformula.estimation.starts import ColdStart, by_way_of_logistic, default_start
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.newton import Result

_REFIT_EFFORT = 0.3  # tests and profiles make dozens of them
WEAK = 1e-3  # information so small that a parameter may not be identified


@dataclass(frozen=True, eq=False)
class Optimum:
    """The maximum under some held values.

    Attributes:
        estimated: The parameters that count as degrees of freedom, even if they ended at a limit.
        touching: For each pair of neighbouring thresholds, the rows on which they meet; None if none do.
    """

    problem: Problem
    optimizer: Optimizer
    result: Result
    estimated: Bools
    separation: Separation | None
    touching: Floats | None
    maxima: multistart.LocalMaxima

    @property
    def parameters(self) -> Parameters:
        return self.optimizer.parameters

    @property
    def x(self) -> Floats:
        return self.result.x

    @property
    def value(self) -> float:
        """The log-likelihood; for WLS, minus half the residual chi-square."""
        return self.result.value

    @cached_property
    def point(self) -> Point:
        return self.parameters.point(self.x)


@dataclass(frozen=True)
class _Progress:
    """What each stage hands to the next. `free` leaves out the coordinates that a separation pins."""

    optimizer: Optimizer
    result: Result
    free: Bools
    separation: Separation | None = None
    maxima: multistart.LocalMaxima = multistart.LocalMaxima()  # noqa: RUF009

    @property
    def is_ordered(self) -> bool:
        return isinstance(self.optimizer.objective, crossing.Ordered)

    def at(self, result: Result | None) -> "_Progress":
        """Move on to this climb's end, unless it had no valid start."""
        return replace(self, result=result or self.result)

    def cold(self, problem: Problem) -> ColdStart:
        """Separated rows must stay where they are."""
        if self.separation is None:
            return partial(default_start, problem, self.optimizer.parameters)
        separated, n_inner = self.separation.x, problem.layout.n_inner
        return lambda x: np.concatenate([separated[:n_inner], x[n_inner:]])


@np.errstate(all="ignore")
def maximize(
    problem: Problem,
    held: Mapping[int, float] | None = None,
    near: Sequence[tuple[Point, Floats]] = (),
    search: bool = True,
    tolerance: float | None = None,
) -> Optimum:
    """Maximise with `held` natural values on top of the problem's own.

    `near` gives starts to try first, each a point with its x. Without `search`, powers and shapes climb from
    there and no other peak is sought.
    """
    parameters = Parameters.holding(
        problem.layout, problem.basis, problem.options.family, {**problem.held, **(held or {})}
    )
    estimated = parameters.free & ~problem.aliased
    kind = getattr(problem.objective, "climber", Optimizer)
    optimizer = kind(problem.objective, parameters, tolerance or problem.tolerance)
    starts = [np.clip(parameters.locate(*start), *parameters.bounds) for start in near]
    scans = search and bool(estimated[problem.layout.n_inner :].any())

    result = maximize_jointly(optimizer, starts, estimated) if starts and not scans else None
    if (
        result
        and result.converged
        and not (result.diverging or crossing.crosses(problem, parameters, result))
    ):
        return _concluded(problem, _Progress(optimizer, result, estimated), estimated)

    progress = _climb_fixed_part(
        problem, optimizer, [result.x] if result and result.converged else [], estimated
    )
    progress = _free_random_effects(problem, progress)
    if search:
        progress = _search_for_peaks(problem, progress, is_refit=bool(held))
    elif progress.free[problem.layout.n_inner :].any():
        progress = progress.at(maximize_jointly(progress.optimizer, [progress.result.x], progress.free))
    progress = _finish(problem, progress)
    if scans:
        optimizer, result, free = shape_search.to_limits(progress.optimizer, progress.result, progress.free)
        progress = replace(progress, optimizer=optimizer, result=result, free=free)
    return _concluded(problem, progress, estimated)


def _concluded(problem: Problem, progress: _Progress, estimated: Bools) -> Optimum:
    """See where thresholds touch, and take the barrier that kept them in order out of the value."""
    optimizer, result, touching = progress.optimizer, progress.result, None
    if progress.is_ordered or (problem.likelihood is None and crossing.can_cross(problem)):
        point = optimizer.parameters.point(result.x)
        counts = crossing.touching(problem.source, point, crossing.TOUCHING * progress.is_ordered)
        touching = counts if counts.any() else None
        result = replace(result, value=problem.objective.evaluate([point])[0].value)
    return Optimum(problem, optimizer, result, estimated, progress.separation, touching, progress.maxima)


def _free_random_effects(problem: Problem, progress: _Progress) -> _Progress:
    random_covariance, layout = progress.optimizer.parameters.basis.random_covariance, problem.layout
    if random_covariance is None:
        return progress
    objective, x = progress.optimizer.objective, progress.result.x.copy()
    if isinstance(objective, crossing.Ordered):
        optimizer = replace(progress.optimizer, objective=replace(objective, objective=problem.objective))
    else:
        optimizer = replace(progress.optimizer, objective=problem.objective)
    x[layout.random] = random_covariance.start
    result = optimizer.maximize([x, progress.cold(problem)(x)], progress.free & optimizer.parameters.is_inner)
    return replace(progress, optimizer=optimizer, result=_required(result))


def _search_for_peaks(problem: Problem, progress: _Progress, is_refit: bool) -> _Progress:
    """Over the powers and shapes, then over the rest."""
    optimizer, result, free, cold = progress.optimizer, progress.result, progress.free, progress.cold(problem)
    has_shapes = free[problem.layout.n_inner :].any()
    if has_shapes:
        strict = not is_refit and progress.separation is None
        result = shape_search.search(problem, optimizer, result, free, cold, strict)
    is_searchable = not progress.is_ordered and optimizer.parameters.basis.random_covariance is None
    if not is_searchable or multistart.is_concave(problem, optimizer.parameters.point(result.x)):
        return progress.at(result)
    effort = _REFIT_EFFORT if is_refit else 1.0
    highest, maxima = multistart.highest_peak(problem, optimizer, result, free, cold, effort)
    if has_shapes and highest is not result:  # the new peak has a profile of its own
        rescanned = shape_search.search(problem, optimizer, highest, free, cold, strict=False)
        highest = max(highest, rescanned, key=standing)
    return replace(progress, result=highest, maxima=maxima)


def _finish(problem: Problem, progress: _Progress) -> _Progress:
    """Undo what the later parameters may have done to the order of the cuts and to a separation."""
    parameters, free = progress.optimizer.parameters, progress.free
    if not progress.is_ordered and crossing.crosses(problem, parameters, progress.result):
        start = progress.cold(problem)(progress.result.x)
        optimizer, result = crossing.maximize_in_order(progress.optimizer, problem.source, [start], free)
        progress = replace(progress, optimizer=optimizer, result=_required(result))
    optimizer = progress.optimizer
    if progress.separation and (free & ~parameters.in_linear_part).any():
        # A wider spread or a heavier tail may have brought the separated rows back within reach.
        start = pushed(optimizer.objective, parameters, progress.result.x, progress.separation.step)
        progress = progress.at(optimizer.maximize([start], free))
    if problem.layout.scale_columns and progress.result.factored.smallest_pivot < WEAK:
        # A ridge is flat only on its very crest.
        progress = progress.at(optimizer.maximize([progress.result.x], free, 1e-20, iterations=5))
    return progress


def _climb_fixed_part(
    problem: Problem, optimizer: Optimizer, starts: list[Floats], estimated: Bools
) -> _Progress:
    """Climb without random effects and at fixed shapes, where crossing and separation can be decided."""
    likelihood, parameters = problem.likelihood, optimizer.parameters
    free = estimated & (np.arange(len(estimated)) < problem.layout.random.start)
    cold = default_start(problem, parameters)
    if likelihood is None:
        return _Progress(optimizer, _required(optimizer.maximize([*starts, cold], free)), estimated)
    optimizer = replace(optimizer, objective=likelihood)
    if problem.pilot is not None and not starts:
        sampled = optimizer.on(problem.pilot).maximize([cold], free, 0.1, iterations=12)
        starts = [sampled.x] if sampled and sampled.converged else []
    found = optimizer.maximize([*starts, cold], free, iterations=60)
    if parameters.anchored and not (found and found.converged):
        found = by_way_of_logistic(problem, optimizer, cold, free) or found
    result = _required(found)
    in_order = crossing.crosses(problem, parameters, result)
    if in_order:
        optimizer, found = crossing.maximize_in_order(optimizer, problem.source, [cold], free)
        result = _required(found)
    if result.converged and not result.diverging:
        return _Progress(optimizer, result, estimated)
    linear, plain = free & parameters.in_linear_part, result
    if (linear != free).any():  # a spread that runs away can hide the rows that are separated
        plain = optimizer.maximize([cold], linear, iterations=60) or result
    separation = find_separation(likelihood, parameters, plain.x, free, in_order)
    if separation:
        result = optimizer.maximize([separation.x, plain.x], free & ~separation.pinned) or result
        return _Progress(optimizer, result, estimated & ~separation.pinned, replace(separation, x=result.x))
    # A finite maximum, then, though perhaps behind an outlier that hides the slope.
    return _Progress(optimizer, result, estimated).at(optimizer.maximize([result.x], free, 1e-20))


def _required(result: Result | None) -> Result:
    if result is None:
        raise OrdformulaError(
            "The fit has no valid start: some observed level has no probability. Check that the values in "
            "fix= keep the thresholds in order, and that any offset is on the latent scale."
        )
    return result
