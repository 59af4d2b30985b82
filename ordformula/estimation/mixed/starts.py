"""A look for higher peaks in small data.

With few groups, one random effect can stand in for another, or for none. A likelihood that is not concave
has further peaks of its own.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from ordformula.estimation.crossing import Ordered, crosses
from ordformula.estimation.mixed.limits import CHEAP_WORK
from ordformula.estimation.mixed.refinement import climbable, is_runaway
from ordformula.estimation.mixed.structure import structure_of
from ordformula.estimation.multistart import is_concave
from ordformula.estimation.objective import Objective
from ordformula.estimation.optimum import Optimum
from ordformula.estimation.profile_steps import maximize_jointly
from ordformula.estimation.starts import default_start, random_starts, without_outliers
from ordformula.numerics.arrays import Floats

_MOST_ROWS = 2_000
_STEPS, _FEW_STARTS, _MANY_STARTS = 25, 3, 20
_FEW_GROUPS = 12  # for each variance
_NEARLY_ZERO = 0.05


def highest_peak(optimum: Optimum, coarse: Objective) -> Optimum:
    """Climb from other starts at fixed powers and shapes; from any that does better, in those too.

    The starts are tried with the `coarse` rule if the fit's own is costly.
    """
    problem, optimizer, free = optimum.problem, optimum.optimizer, climbable(optimum)
    is_ordinary = not (optimum.separation or isinstance(optimizer.objective, Ordered) or is_runaway(optimum))
    if problem.source.n_rows > _MOST_ROWS or not is_ordinary:
        return optimum
    inner, best = free & optimum.parameters.is_inner, optimum.result
    starts = [*_other_variances(optimum), *_other_effects(optimum)]
    scout, height = optimizer, best.value
    if starts and problem.objective.work > CHEAP_WORK and coarse is not problem.objective:
        scout = replace(optimizer, objective=coarse)
        height = (scout.maximize([best.x], inner, 1e-5, _STEPS) or best).value
    for start in starts:
        # A climb that has not converged may be on a pole of the approximation, so its height means little.
        rival = scout.maximize([np.where(inner, start, best.x)], inner, 1e-5, _STEPS)
        if not (rival and rival.converged and rival.value > height + (1e-4 if best.converged else -1)):
            continue
        top = maximize_jointly(optimizer, [rival.x], free)
        is_valid = top and top.converged and not crosses(problem, optimizer.parameters, top)
        if top and is_valid and top.value > best.value - (not best.converged):
            best, height = top, rival.value
    return optimum if best is optimum.result else replace(optimum, result=best)


def _other_variances(optimum: Optimum) -> Iterator[Floats]:
    """Each standard deviation large in turn, where groups are few, one has vanished, or a value is held."""
    structure, random = structure_of(optimum.point), optimum.problem.layout.random
    deviations = np.flatnonzero(structure.in_latent_units)
    is_few = any(factor.n_groups < _FEW_GROUPS * factor.width for factor in structure.factors)
    has_vanished = np.abs(optimum.x[random][deviations]).min() < _NEARLY_ZERO
    is_held = not optimum.estimated[random].all()
    if not (has_vanished or ((is_few or is_held) and len(deviations) > 1)):
        return
    for deviation in deviations:
        x = optimum.x.copy()
        x[random] = structure.start / np.where(structure.in_latent_units, 4, 1)
        x[random.start + deviation] = 3
        yield x


def _other_effects(optimum: Optimum) -> Iterator[Floats]:
    """A fit that is sharper in every way, then starts such as serve a fit without random effects."""
    problem, parameters = optimum.problem, optimum.parameters
    if is_concave(problem, optimum.point):
        return
    sharper = optimum.x.copy()
    sharper[: problem.layout.n_inner][parameters.in_latent_units] *= 3
    yield sharper
    cold = partial(default_start, problem, parameters)
    yield cold(optimum.x)
    free = climbable(optimum)
    fixed = free & (np.arange(len(free)) < problem.layout.random.start)
    assert problem.likelihood is not None
    independent = replace(optimum.optimizer, objective=problem.likelihood)
    yield from without_outliers(independent, fixed, cold(optimum.x))
    # Laplace's steps are never cheap, since its information needs differences.
    is_cheap = problem.objective.points > 1 and problem.objective.work < CHEAP_WORK / 5
    starts = random_starts(optimum.optimizer, free, cold, lambda: optimum.result)
    yield from islice(starts, _MANY_STARTS if is_cheap else _FEW_STARTS)
