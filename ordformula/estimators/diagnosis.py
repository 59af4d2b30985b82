"""The diagnosis of a solution: which parameters have no ordinary estimate, and what to tell the user."""

from dataclasses import replace

import numpy as np

from ordformula.errors import Note, listing
from ordformula.estimators.base import Optimum
from ordformula.estimators.empty_levels import empty_level_notes
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Factored
from ordformula.numerics.rank import pivot_rows
from ordformula.optimize.multistart import LocalMaxima
from ordformula.optimize.settings import SETTINGS

_CLOSE = 1.92  # in log-likelihood: inside every 95% profile interval
_FLAT = 1e-6  # information in the solver's coordinates, which are of order one


def diagnose(optimum: Optimum) -> Diagnosis:
    result, parameters, layout = optimum.result, optimum.parameters, optimum.parameters.layout
    regular, limits = result.moving, np.zeros(layout.size, np.float16)  # only ever 0, inf or NaN
    on_bound = optimum.estimated & ~regular & (np.arange(layout.size) >= layout.n_inner)
    notes = [_bound_note(optimum, position) for position in np.flatnonzero(on_bound).tolist()]
    converged = result.converged and optimum.separation is None
    if optimum.separation is not None:
        limits = optimum.separation.limits.copy()
    if optimum.touching is not None and (layout.nominal_columns or layout.ranges is None):
        notes.append(_crossing_note(optimum, optimum.touching))
        converged = False
    elif layout.ranges is not None:
        notes += empty_level_notes(optimum)
    is_linear = (
        not regular[layout.scale].any() and not regular[layout.n_inner :].any()
    )  # aliasing covers those
    # Linear least squares cannot drift, and a mean score's information is in the scores' own units.
    diverging = result.diverging and not (is_linear and not optimum.optimizer.objective.is_likelihood)
    suspect = (
        diverging
        or not result.converged
        or (not is_linear and result.factored.smallest_pivot < SETTINGS.weak_information)
    )
    flat = _flat_directions(optimum) if suspect and result.decrement < SETTINGS.weak_information else None
    if flat is not None:
        regular = regular.copy()
        regular[pivot_rows(flat)] = regular[_flat_levels(optimum)] = False
        involved = _involved(optimum, flat, regular) & (limits == 0)
        limits[involved] = np.nan
        for position in np.flatnonzero(involved[layout.scale])[:10] + layout.scale.start:
            if abs(optimum.x[position]) > 1 and _loses_at_zero(optimum, position):
                limits[position] = np.inf * np.sign(parameters.natural(optimum.x)[position])
        converged = False
    if result.converged and (optimum.maxima.are_too_many or optimum.maxima.lead < _CLOSE):
        notes.append(_maxima_note(optimum.maxima))
        converged = converged and not optimum.maxima.are_too_many
    if limits.any():
        notes.append(_limits_note(optimum, limits))
    if not 1e-100 < parameters.growth(optimum.point) < 1e100:
        text = (
            "The thresholds and effects refer to a row whose scale terms are 0, so far from the data "
            "that they cannot be represented. The scale effects, likelihood and predictions hold. Centre the "
            "scale's variables, as in scale='~ center(year)'."
        )
        notes.append(Note(text, is_warning=True))
    if not (result.converged if flat is None else limits.any()):
        notes.append(_failure_note(optimum))
    return Diagnosis(converged, regular, limits, on_bound, tuple(notes))


def _loses_at_zero(optimum: Optimum, position: int) -> bool:
    """Tells a scale effect that runs away from one that makes no difference."""
    held = {**optimum.parameters.held, position: 0.0}
    return optimum.estimator.fit(held, search=False).value < optimum.value - 1e-6


def _flat_directions(optimum: Optimum) -> Floats | None:
    """Columns of moves in x along which the objective no longer changes."""
    result = optimum.result
    flat = _flat_in(result.factored.complement)
    if flat.size and optimum.optimizer.barrier:
        # Where thresholds touch, the barrier's curvature is so large that any other passes for its rounding.
        information = replace(optimum.optimizer, barrier=0).derivatives(result.moving, result.x).information
        if information is not None:
            flat = _flat_in(Factored(information.restricted(result.moving)).complement, among=flat)
    directions = np.zeros((len(result.x), flat.shape[1]))
    directions[result.moving] = result.factored.with_band(flat)
    if (levels := _flat_levels(optimum)).any():  # each moves no other parameter, so one column serves all
        directions = np.column_stack([directions * ~levels[:, None], levels])
    return directions if directions.size else None


def _flat_levels(optimum: Optimum) -> Bools:
    """The eliminated parameters that have no information."""
    result = optimum.result
    found = optimum.parameters.layout.is_eliminated & result.moving
    if found.any():
        found[found] = np.abs(result.factored.matrix.diagonal) < _FLAT
    return found


def _flat_in(matrix: Floats, among: Floats | None = None) -> Floats:
    """Columns that span the moves without curvature, within the span of `among` if that is given."""
    # Large entries carry large rounding errors.
    unit = np.maximum(1e-5 * np.abs(matrix.diagonal()), 1)[:, None] ** -0.5
    if among is None:
        values, vectors = np.linalg.eigh(matrix * unit * unit.T)
        return unit * vectors[:, np.abs(values) < _FLAT]
    basis = unit * np.linalg.qr(among / unit)[0]
    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    # A barrier's run ends only near a curved ridge, where some curvature is left along it.
    return basis @ vectors[:, np.abs(values) < SETTINGS.weak_information]


def _involved(optimum: Optimum, flat: Floats, regular: Bools) -> Bools:
    """The natural parameters that the flat moves leave far less certain than the other moves do."""
    information = optimum.result.derivatives.information
    assert information is not None
    factored = Factored(information.restricted(regular))
    root = np.column_stack([factored.root(), factored.diagonal_root])
    others = np.zeros((len(regular), root.shape[1]))
    others[regular] = root
    sizes = [
        np.linalg.norm(optimum.parameters.natural_directions(optimum.x, optimum.point, directions), axis=1)
        for directions in (flat / np.sqrt(_FLAT), others)
    ]
    return sizes[0] > sizes[1]


def _limits_note(optimum: Optimum, limits: Floats) -> Note:
    # Effects first: they are the cause, and the thresholds only follow.
    names, order = (
        optimum.parameters.layout.names,
        np.roll(np.arange(len(limits)), -optimum.parameters.layout.n_thresholds),
    )
    infinite = [names[at] for at in order[np.isinf(limits[order])]]
    open_ = [names[at] for at in order[np.isnan(limits[order])]]
    parts = []
    if infinite:
        cause = (
            "the predictors separate the response's levels"
            if optimum.separation
            else "the fit rises for ever"
        )
        parts.append(f"No finite estimate exists for {listing(infinite)}: {cause}.")
    if open_:
        parts.append(
            f"No finite estimate is determined for {listing(open_)}, shown as NaN: many values fit equally."
        )
    firth = 'Use penalty="firth", merge' if optimum.separation and _takes_firth(optimum) else "Merge"
    parts.append(
        f"The other estimates and likelihood-ratio tests hold. {firth} sparse levels or drop the term to get "
        "finite values."
    )
    return Note(" ".join(parts), is_warning=True)


def _takes_firth(optimum: Optimum) -> bool:
    problem = optimum.estimator.problem
    layout, rows = problem.layout, problem.rows
    has_more = layout.size > layout.location.stop + len(layout.shape_names) or layout.is_continuous
    may_cross = problem.model.windowed and layout.nominal_columns and layout.n_cuts > 1
    return not (has_more or may_cross or layout.ranges is not None or rows.sampling_design)


def _crossing_note(optimum: Optimum, counts: Floats) -> Note:
    labels = optimum.parameters.layout.cut_labels()
    pairs = listing(f"{labels[at]} and {labels[at + 1]}" for at in np.flatnonzero(counts).tolist())
    outcome = (
        "This is the best fit in which they only touch, so its errors and tests are approximate."
        if optimum.optimizer.barrier
        else "Those rows have no valid probabilities."
    )
    return Note(
        f"The nominal effects make the thresholds {pairs} cross for some rows, which would give a negative "
        f'probability. {outcome} Merge rare levels, move terms out of nominal=, or use model="adjacent".',
        is_warning=True,
    )


def _failure_note(optimum: Optimum) -> Note:
    layout, estimated = optimum.parameters.layout, optimum.estimated
    if optimum.optimizer.objective.is_likelihood and optimum.value > -SETTINGS.weak_information:
        text = "No finite estimate exists: the predictors determine every response. Drop the one that does."
        return Note(text, is_warning=True)
    remedy = "Simplify the model" + ", or hold the shape fixed" * bool(estimated[layout.shapes].any())
    if estimated[layout.scale].any():
        remedy = "The scale effects may have no finite estimate in these data: drop or simplify scale="
    return Note(f"The fit did not converge, so do not rely on it. {remedy}.", is_warning=True)


def _maxima_note(maxima: LocalMaxima) -> Note:
    if maxima.are_too_many:
        text = (
            "The fit has so many local maxima that a higher one may exist. The data are too few for the "
            "model: drop a scale term, hold the shape fixed, or use a family with lighter tails."
        )
    else:
        text = (
            "Another local maximum, with different estimates, fits almost as well: it is only "
            f"{2 * maxima.lead:.2g} worse in chi-square. The standard errors describe this one alone."
        )
    return Note(text, is_warning=maxima.are_too_many)


def _bound_note(optimum: Optimum, position: int) -> Note:
    parameters, name = optimum.parameters, optimum.parameters.layout.names[position]
    shape = parameters.outer[position]
    value = parameters.outer_values(optimum.x)[position - parameters.layout.n_inner]
    if position in parameters.held:
        limit = shape.limits[shape.domain.index(value)]
        text = (
            f"The {name} runs to its limit, {value:g}, where {parameters.family.name} becomes {limit}. "
            f"This is the fit of family={limit!r}; confint() gives a one-sided interval for the {name}."
        )
    else:
        is_at_bound = any(optimum.x[position] == bound[position] for bound in parameters.bounds)
        where = "stopped at the bound of its search," if is_at_bound else "could not be moved from"
        text = (
            f"The {name} {where} {value:g}. This is the fit at that value, and "
            f"its errors treat the {name} as known; confint() gives a one-sided interval for it."
        )
    return Note(text, is_warning=True)
