"""Finds the maximum: a start, the climb, and what to do when there is no ordinary maximum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ordformula import families
from ordformula.design.coordinates import Coordinates
from ordformula.design.point import Point
from ordformula.errors import OrdformulaError
from ordformula.estimation import crossing, other_peaks, shape_search
from ordformula.estimation.objective import Climber, Likelihood
from ordformula.estimation.problem import Problem
from ordformula.estimation.separation import Separation, find_separation, pushed
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.newton import Ascent

_SCOUTING_ROWS = 5_000
WEAK = 1e-3  # information so small that a parameter may not be identified


@dataclass(frozen=True, eq=False)
class Optimum:
    """The maximum under some held values.

    Attributes:
        estimated: The parameters that count as degrees of freedom, even if they ended at a limit.
        touching: For each pair of neighbouring thresholds, the rows on which they meet; None if none do.
    """

    problem: Problem
    climber: Climber
    ascent: Ascent
    estimated: Bools
    separation: Separation | None
    touching: Floats | None

    @property
    def coordinates(self) -> Coordinates:
        return self.climber.coordinates

    @property
    def x(self) -> Floats:
        return self.ascent.x

    @property
    def value(self) -> float:
        """The log-likelihood; for WLS, minus half the residual chi-square."""
        return self.ascent.value

    @cached_property
    def point(self) -> Point:
        return self.coordinates.point(self.x)


@np.errstate(all="ignore")
def maximise(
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
    coordinates = Coordinates.holding(
        problem.layout, problem.basis, problem.options.family, {**problem.held, **(held or {})}
    )
    estimated = coordinates.free & ~problem.aliased
    climber = Climber(problem.objective, coordinates, tolerance or problem.tolerance)
    starts = [np.clip(coordinates.locate(*start), *coordinates.bounds) for start in near]
    scans = search and bool(estimated[problem.layout.n_inner :].any())

    ascent = shape_search.climb_jointly(climber, starts, estimated) if starts and not scans else None
    separation, free = None, estimated
    if not (ascent and ascent.converged) or ascent.drifting or crossing.crosses(problem, coordinates, ascent):
        warm = [ascent.x] if ascent and ascent.converged else []
        climber, ascent, separation = _climb_fixed_part(problem, climber, warm, free)
        free = free & ~separation.pinned if separation else free
        climber, ascent = _climb_the_rest(problem, climber, ascent, free, separation, search, not held)
    if scans:
        climber, ascent, free = shape_search.to_limits(climber, ascent, free)

    touching = None
    is_ordered = isinstance(climber.objective, crossing.Ordered)
    if is_ordered or (problem.likelihood is None and crossing.can_cross(problem)):
        point = climber.coordinates.point(ascent.x)
        counts = crossing.touching(problem.source, point, crossing.TOUCHING * is_ordered)
        touching = counts if counts.any() else None
        ascent = replace(ascent, value=problem.objective.evaluate([point])[0].value)
    return Optimum(problem, climber, ascent, estimated, separation, touching)


def _climb_the_rest(
    problem: Problem,
    climber: Climber,
    ascent: Ascent,
    free: Bools,
    separation: Separation | None,
    search: bool,
    is_first_fit: bool,
) -> tuple[Climber, Ascent]:
    """Free the random effects, then the powers and shapes."""
    layout, coordinates = problem.layout, climber.coordinates
    cold = partial(cold_start, problem, coordinates)
    if separation:
        cold = partial(_with_outer, separation.x, layout.n_inner)
    is_ordered = isinstance(climber.objective, crossing.Ordered)
    objective = replace(climber.objective, objective=problem.objective) if is_ordered else problem.objective  # type: ignore[type-var]
    climber = replace(climber, objective=objective)
    if coordinates.basis.variation is not None:
        x = ascent.x.copy()
        x[layout.random] = coordinates.basis.variation.start
        ascent = _required(climber.climb([x], free & (np.arange(len(x)) < layout.n_inner)))
    if free[layout.n_inner :].any() and search:
        strict = is_first_fit and separation is None
        ascent = shape_search.search(climber, _scout(problem, climber), ascent, free, cold, strict)
    elif free[layout.n_inner :].any():
        ascent = shape_search.climb_jointly(climber, [ascent.x], free) or ascent
    if search and not other_peaks.is_concave(problem, coordinates.point(ascent.x)):
        ascent = other_peaks.highest_peak(problem, climber, ascent, free, cold)
    if not is_ordered and crossing.crosses(problem, coordinates, ascent):
        climber, found = crossing.climb_in_order(climber, problem.source, [cold(ascent.x)], free)
        ascent = _required(found)
    if separation and (free & ~coordinates.in_linear_part).any():
        # A wider spread or a heavier tail may have brought the separated rows back within reach.
        ascent = (
            climber.climb([pushed(climber.objective, coordinates, ascent.x, separation.step)], free) or ascent
        )
    if search and layout.scale_columns and ascent.factored.weakest < WEAK:
        # A ridge is flat only on its very crest.
        ascent = climber.climb([ascent.x], free, 1e-20, iterations=5) or ascent
    return climber, ascent


def _climb_fixed_part(
    problem: Problem, climber: Climber, starts: list[Floats], free: Bools
) -> tuple[Climber, Ascent, Separation | None]:
    """Climb without random effects and at fixed shapes, where crossing and separation can be decided."""
    likelihood, coordinates = problem.likelihood, climber.coordinates
    free = free & (np.arange(len(free)) < problem.layout.random.start)
    cold = cold_start(problem, coordinates)
    if likelihood is None:
        return climber, _required(climber.climb([*starts, cold], free)), None
    climber = replace(climber, objective=likelihood)
    if problem.pilot is not None and not starts:
        trial = replace(climber, objective=Likelihood(problem.pilot, likelihood.model))
        sampled = trial.climb([cold], free, 0.1, iterations=12)
        starts = [sampled.x] if sampled and sampled.converged else []
    found = climber.climb([*starts, cold], free, iterations=60)
    if coordinates.anchored and not (found and found.converged):
        found = _by_way_of_logistic(problem, climber, cold, free) or found
    ascent = _required(found)
    in_order = crossing.crosses(problem, coordinates, ascent)
    if in_order:
        climber, found = crossing.climb_in_order(climber, problem.source, [cold], free)
        ascent = _required(found)
    if ascent.converged and not ascent.drifting:
        return climber, ascent, None
    linear, plain = free & coordinates.in_linear_part, ascent
    if (linear != free).any():  # a spread that runs away can hide the rows that are separated
        plain = climber.climb([cold], linear, iterations=60) or ascent
    separation = find_separation(likelihood, coordinates, plain.x, free, in_order)
    if separation:
        ascent = climber.climb([separation.x, plain.x], free & ~separation.pinned) or ascent
        return climber, ascent, replace(separation, x=ascent.x)
    # A finite maximum, then, though perhaps behind an outlier that hides the slope.
    return climber, climber.climb([ascent.x], free, 1e-20) or ascent, None


def _by_way_of_logistic(problem: Problem, climber: Climber, cold: Floats, free: Bools) -> Ascent | None:
    """A large offset or held effect puts rows far into the tails, where the logistic's are gentle."""
    coordinates, layout = climber.coordinates, problem.layout
    held = {at: value for at, value in coordinates.held.items() if at < layout.shapes.start}
    gentle = Coordinates(replace(layout, shape_names=()), coordinates.basis, families.get("logistic"), held)
    shapeless = slice(layout.shapes.start)
    ascent = replace(climber, coordinates=gentle).climb([cold[shapeless]], free[shapeless], 1e-3)
    if ascent is None:
        return None
    point = replace(gentle.point(ascent.x), distribution=coordinates.point(cold).distribution)
    return climber.climb([coordinates.locate(point, cold)], free)


def cold_start(problem: Problem, coordinates: Coordinates, outer: Floats | None = None) -> Floats:
    """No effects, and thresholds that give the response's margins, at `outer`'s powers and shapes."""
    layout = problem.layout
    x = np.zeros(layout.size)
    for position, shape in coordinates.outer.items():
        x[position] = shape.to_working(shape.start) if outer is None else outer[position]
    if outer is not None and coordinates.basis.variation is not None:
        x[layout.random] = coordinates.basis.variation.start
    point = coordinates.point(x)
    for column in range(len(layout.nominal_columns) * problem.model.windowed):
        effects = np.array(layout.positions("nominal", [column]))
        if len(given := effects[~coordinates.free[effects]]):  # start parallel to them, so no cuts cross
            x[effects] = np.interp(effects, given, point.inner[given]) / point.distribution.spread
    shares = problem.counts[:, None] / problem.counts.sum()
    cuts = problem.model.link(shares, point.distribution)[:, 0]
    if layout.structure is not None:
        cuts = np.linalg.lstsq(layout.structure, cuts)[0]
    fixed = np.flatnonzero(~coordinates.free[layout.thresholds])
    if len(fixed) and problem.model.windowed:  # keep the order around the held ones
        cuts = cuts + np.interp(cuts, cuts[fixed], point.inner[fixed] - cuts[fixed])
    x[layout.thresholds] = (cuts - point.distribution.centre) / point.distribution.spread
    return x


def _with_outer(x: Floats, n_inner: int, outer: Floats) -> Floats:
    return np.concatenate([x[:n_inner], outer[n_inner:]])


def _scout(problem: Problem, climber: Climber) -> Climber:
    """A large fit scans its shapes on the pilot."""
    pilot, objective = problem.pilot, climber.objective
    if pilot is None or pilot.n_rows < _SCOUTING_ROWS or not isinstance(objective, Likelihood):
        return climber
    return replace(climber, objective=replace(objective, source=pilot))


def _required(ascent: Ascent | None) -> Ascent:
    if ascent is None:
        raise OrdformulaError(
            "The fit has no valid start: some observed level has no probability. Check that the values in "
            "fix= keep the thresholds in order, and that any offset is on the latent scale."
        )
    return ascent
