"""Adds quadrature points until still more would change nothing."""

from dataclasses import replace
from functools import partial

import numpy as np

from ordformula.estimation.crossing import Ordered, crosses
from ordformula.estimation.mixed.limits import CHEAP_WORK, most_points
from ordformula.estimation.mixed.structure import structure_of
from ordformula.estimation.optimum import Optimum, maximize
from ordformula.estimation.problem import Problem
from ordformula.estimation.profile_steps import maximize_jointly
from ordformula.numerics.arrays import Bools

# What more points may change: the log-likelihood, and the estimates in standard errors.
_VALUE_TOLERANCE, _MOVE_TOLERANCE = 2e-3, 2e-3
_ALARMING = 25  # times those
_SEARCHABLE, _COSTLY_STEPS = 10 * CHEAP_WORK, 31
_ROUGH_TOLERANCE, _ROUGH_STEPS = 1e-4, 4  # of the climb under a rule that may not be the last


def with_enough_points(optimum: Optimum, is_settled: bool = True) -> tuple[Optimum, bool]:
    """The fit with enough points or with the most, and whether its integral has about settled."""
    has_shapes = bool(optimum.estimated[optimum.problem.layout.n_inner :].any())
    is_rough = must_search = False
    while optimum.problem.objective.is_refinable and not is_runaway(optimum):
        finer = _finer(optimum)
        error = _error(optimum, finer)
        is_settled = error <= _ALARMING
        # A peak in the shapes that a poor rule chose is sought again, with a good or the last cheap rule.
        is_last_cheap = finer.objective.work > _SEARCHABLE
        if must_search and (is_settled or is_last_cheap):
            rival, must_search = maximize(optimum.problem), False
            if rival.value > optimum.value:
                optimum, is_rough = rival, False
                continue
        must_search = has_shapes and not is_settled and not is_last_cheap
        if optimum.touching is not None and finer.objective.work > CHEAP_WORK:
            break  # such a fit is approximate in any case, and each refit follows the whole barrier
        if error > 1:
            optimum, is_rough = _refitted(optimum, finer, roughly=True), True
        elif is_rough:
            optimum, is_rough = _refitted(optimum, optimum.problem), False
        elif not (optimum.result.converged or is_last_cheap):  # accurate, yet too uneven to climb
            optimum = _refitted(optimum, finer)
        else:
            break
    return _refitted(optimum, optimum.problem) if is_rough else optimum, is_settled


def is_runaway(optimum: Optimum) -> bool:
    is_free = optimum.estimated[optimum.problem.layout.random].any()
    return bool(is_free and optimum.problem.objective.runs_away(optimum.point))


def climbable(optimum: Optimum) -> Bools:
    """The estimated parameters, less the shapes at their limits and the effects that are infinite."""
    free = optimum.estimated & optimum.parameters.free
    return free & ~optimum.separation.pinned if optimum.separation else free


def _finer(optimum: Optimum) -> Problem:
    marginal, width = optimum.problem.objective, structure_of(optimum.point).factors[0].width
    points = min(most_points(width), marginal.points + 2 * (marginal.points // 3))
    return replace(optimum.problem, make_objective=partial(marginal.rebuilt, points))


def _refitted(optimum: Optimum, problem: Problem, roughly: bool = False) -> Optimum:
    """Climb on from the same place. A fit afresh is needed only to keep thresholds in order."""
    if not isinstance(optimum.optimizer.objective, Ordered):
        optimizer, free = replace(optimum.optimizer, objective=problem.objective), climbable(optimum)
        if roughly:
            result = optimizer.maximize([optimum.x], free, _ROUGH_TOLERANCE, _ROUGH_STEPS)
        elif problem.objective.work > CHEAP_WORK:
            result = optimizer.maximize([optimum.x], free, iterations=_COSTLY_STEPS)
        else:
            result = maximize_jointly(optimizer, [optimum.x], free)
        if result and not crosses(problem, optimizer.parameters, result):
            return replace(optimum, problem=problem, optimizer=optimizer, result=result)
    elif problem is optimum.problem:
        return optimum  # it was fitted in full
    afresh = maximize(problem, optimum.parameters.held, [(optimum.point, optimum.x)], search=False)
    return replace(afresh, estimated=optimum.estimated)


def _error(optimum: Optimum, finer: Problem) -> float:
    """How far a finer rule would move the fit, in tolerances."""
    point, here = optimum.point, optimum.result
    there = finer.objective.evaluate([point], information=False)[0]
    if not there.is_finite():
        return np.inf
    if isinstance(optimum.optimizer.objective, Ordered) or not here.converged:  # the gradient is not 0 here
        own = optimum.problem.objective.evaluate([point], information=False)[0]
        there = replace(there, gradient=there.gradient - own.gradient)
    gradient = np.zeros(len(optimum.x))
    gradient[: len(there.gradient)] = optimum.parameters.chain_rule(point, there).gradient
    move = np.sqrt(abs(gradient[here.moving] @ here.factored.solve(gradient[here.moving])))
    return float(max(abs(there.value - here.value) / _VALUE_TOLERANCE, move / _MOVE_TOLERANCE))
