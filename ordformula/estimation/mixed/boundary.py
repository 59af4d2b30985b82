"""The last steps of a fit: enough points, variances of zero, and exact standard errors."""

from dataclasses import replace

import numpy as np

from ordformula.errors import Note, listing
from ordformula.estimation.crossing import Ordered
from ordformula.estimation.estimate import Estimate, conclude
from ordformula.estimation.mixed.limits import FEWEST_FOR_INFORMATION
from ordformula.estimation.mixed.optimizer import with_exact_information
from ordformula.estimation.mixed.refinement import is_runaway, with_enough_points
from ordformula.estimation.mixed.starts import highest_peak
from ordformula.estimation.mixed.structure import structure_of
from ordformula.estimation.objective import differentiate
from ordformula.estimation.optimum import Optimum
from ordformula.numerics.arrays import Bools
from ordformula.numerics.bordered import Factored

_TRUSTED_POINTS = 15  # from here the analytic information is that of the approximation too
_CHEAP_TO_DIFFERENCE = 100  # parameters
_NEAR_EDGE = 0.01


def finish(estimate: Estimate) -> Estimate:
    problem, (optimum, is_settled) = estimate.problem, with_enough_points(estimate.optimum)
    if (higher := highest_peak(optimum, problem.objective)) is not optimum:
        optimum, is_settled = with_enough_points(higher, is_settled)
    optimum, on_edge = _onto_edges(optimum)
    points, asked = optimum.problem.objective.points, problem.options.quadrature is not None
    is_rough = asked and points < _TRUSTED_POINTS and problem.layout.n_inner <= _CHEAP_TO_DIFFERENCE
    if points < FEWEST_FOR_INFORMATION or is_rough:
        optimum = _with_exact_errors(optimum)
    if optimum is not estimate.optimum:
        estimate = conclude(optimum)
    return _marked(estimate, on_edge, is_settled)


def _onto_edges(optimum: Optimum) -> tuple[Optimum, Bools]:
    """Put each parameter that is next to an edge exactly on it, if the fit there is as good."""
    layout, point = optimum.problem.layout, optimum.point
    on_edge = np.zeros(layout.size, bool)
    for places, values in structure_of(point).edges(optimum.x[layout.random]):
        positions, x = places + layout.random.start, optimum.x.copy()
        if not optimum.estimated[positions].all() or np.abs(x[positions] - values).max() > _NEAR_EDGE:
            continue
        x[positions], free = values, optimum.result.moving.copy()
        free[positions] = False
        there = optimum.optimizer.maximize([x], free)
        if there and there.value > optimum.value - 1e-7 - 1e-13 * abs(there.value) - _barrier(optimum):
            optimum = replace(optimum, result=replace(there, value=there.value + _barrier(optimum)))
            on_edge[positions] = True
    return optimum, on_edge


def _barrier(optimum: Optimum) -> float:
    """What keeping the thresholds in order takes from the climber's value."""
    if not isinstance(optimum.optimizer.objective, Ordered):
        return 0.0
    return optimum.value - optimum.result.derivatives.value


def _with_exact_errors(optimum: Optimum) -> Optimum:
    result, objective = optimum.result, with_exact_information(optimum.optimizer.objective)
    derivatives = differentiate(objective, optimum.parameters, result.moving, result.x)
    if derivatives.information is None:
        return optimum
    factored = Factored(derivatives.information.restricted(result.moving))
    converged = result.converged and factored.definite
    result = replace(result, derivatives=derivatives, factored=factored, converged=converged)
    return replace(optimum, result=result)


def _marked(estimate: Estimate, on_edge: Bools, is_settled: bool) -> Estimate:
    """Mark and explain the parameters that have no ordinary estimate."""
    random, diagnosis = estimate.problem.layout.random, estimate.diagnosis
    on_bound = diagnosis.on_bound.copy()
    on_bound[random], notes = _boundaries(estimate, on_edge[random])
    runaway = is_runaway(estimate.optimum)
    points, note = estimate.problem.objective.points, None
    if runaway:
        note = (
            "The random effects are so large that they all but determine the responses, and their variance "
            "may have no finite estimate. Do not rely on this fit: simplify the random terms."
        )
    elif not is_settled:
        note = (
            f"The integral over the random effects had not settled at the limit of {points} quadrature "
            "points, so the estimates are approximate. The variance is very large for groups of this size: "
            "simplify the random term, or use cluster= in its place."
        )
    elif points == 1 and not estimate.optimum.result.converged:
        note = (
            'Laplace\'s method can jump where the density has heavy tails or a kink. Try family="logistic", '
            "or, with one grouping factor, more points in quadrature=."
        )
    notes += [Note(note, is_warning=True)] if note else []
    diagnosis = replace(
        diagnosis,
        converged=diagnosis.converged and not runaway,
        on_bound=on_bound,
        notes=(*diagnosis.notes, *notes),
    )
    return replace(estimate, diagnosis=diagnosis, notes=(*estimate.notes, *notes))


def _boundaries(estimate: Estimate, on_edge: Bools) -> tuple[Bools, list[Note]]:
    """The deviations at 0 and the correlations at 1 or -1, and what to say of them."""
    structure, random = structure_of(estimate.point), estimate.problem.layout.random
    names, is_deviation = np.array(structure.names), structure.in_latent_units
    values, estimated = estimate.values[random], estimate.optimum.estimated[random]
    singular, notes = np.zeros(len(names), bool), []
    for _, place in structure.parts:
        singular[place] = on_edge[place].any()
    zero = singular & estimated & is_deviation & (values == 0)
    perfect = singular & estimated & ~is_deviation & (np.abs(values) > 1 - 1e-14)
    if zero.any():
        text = (
            f"The estimate of {listing(names[zero])} is 0, on the boundary: the groups differ no more than "
            "chance would make them. The other estimates and errors are those of the model without that "
            "effect; confint() gives an upper limit."
        )
        notes.append(Note(text))
    for _, place in structure.parts:
        if singular[place].any() and not zero[place].any():
            own = names[place][perfect[place]]
            found = f"The estimate of {listing(own)} is 1 or -1" if len(own) else "The fit is singular"
            text = (
                f"{found}, on the boundary: the data support fewer random effects than those of "
                f"{listing(names[place][is_deviation[place]])}. Leave out a slope, or write the term with ||."
            )
            notes.append(Note(text, is_warning=True))
    return zero | perfect, notes
