"""Average marginal effects."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data import Table
from ordformula.data.labels import as_text
from ordformula.data.table import Column
from ordformula.errors import OrdformulaError, choose, listing, warn
from ordformula.fitted.reference import critical_value
from ordformula.numerics.arrays import Floats
from ordformula.prediction import pooled
from ordformula.prediction.averaging import averages, choose_measure, for_differences, stacked
from ordformula.prediction.curvature import Curvature, Terms
from ordformula.prediction.delta import Faults, Measure, Total, check_work
from ordformula.prediction.estimates import Estimates
from ordformula.prediction.grid import crossed, merged, with_setting, with_settings
from ordformula.prediction.outputs import BY_LEVEL, as_list
from ordformula.prediction.sample import Sample
from ordformula.prediction.scales import Scale
from ordformula.prediction.tables import joined, labelled
from ordformula.progress import progress

_STEP = 1e-4  # of a central difference, in standard deviations
_CALL = 10_000  # the fixed cost of one average, in evaluations


@np.errstate(all="ignore")
def effects(
    sample: Sample, variables: Any, by: Any, type: str | None, level: float, at: Any, given: Any = None
) -> pd.DataFrame:
    """See `Fit.effects`."""
    critical_value(level)
    compute = partial(_effects, variables=variables, by=by, type=type, at=at, given=given)
    found = pooled.each_warning_once(compute, sample.imputations or [sample])
    labels, outputs, sets = found[0]
    if sample.imputations:
        pooled.check_labels([own[0] for own in found], "effects()")
        each = zip(*(own[2] for own in found), strict=True)
        sets = [pooled.pool(one, sample.fitted.reference) for one in each]
    return labelled(labels, outputs, joined([one.tests(level) for one in sets]))


def _effects(
    sample: Sample, variables: Any, by: Any, type: str | None, at: Any, given: Any
) -> tuple[list[pd.DataFrame], pd.Index | None, list[Estimates]]:
    """The rows' labels, and the estimates for each variable."""
    fitted = sample.fitted
    default = "prob" if fitted.model.has_probabilities else "mean"
    kind = choose("type of effect", default if type is None else type, (*BY_LEVEL, "mean"))
    (rows, row_weights), faults = sample.observed("effects()"), Faults()
    if variables is None:
        held = [name for name in sample.given(given) if sample.levels(name) is not None]
        variables = _default_variables(sample, held)
    names = {name: _compared(sample, name, values) for name, values in sample.chosen(variables).items()}
    varied = [name for name, levels in names.items() if levels is not None]
    settings = crossed(sample.given(given, [*varied, *([] if by is None else as_list(by))]))
    groups, subsets = _groups(sample, rows, row_weights, by)
    repeats = 2 * len(names) * settings.n_rows
    measure, outputs = choose_measure(fitted, kind, at, with_settings(rows, settings), repeats, faults)
    check_work(repeats * (rows.n_rows * measure.cost + _CALL), 'Pick levels with at=, or use type="mean"')
    subsets = [
        merged(with_setting(table, settings, position), weights)
        for table, weights in subsets
        for position in range(settings.n_rows)
    ]

    keys, columns, unsmooth = [], [], []
    for name, levels in progress(names.items(), "Effects"):
        if levels is None:
            estimates, is_smooth = _slopes(sample, measure, name, rows[name], subsets)
            keys.append((name, "slope"))
            unsmooth += [] if is_smooth else [name]
        else:
            estimates = _changes(sample, measure, crossed({name: levels}), subsets)
            first, *rest = map(as_text, np.asarray(sample.labels(name, levels)).tolist())
            keys += [(name, f"{label} - {first}") for label in rest]
        columns.append(estimates)
    faults.warn()
    if unsmooth:
        warn(
            f"The model jumps or turns sharply with {listing(unsmooth)}, so the average "
            "slope is NaN. Make the term a column of the data, or compare chosen values with "
            "effects({name: [a, b]})."
        )
    labels = [pd.DataFrame(keys, columns=["variable", "contrast"]), groups, sample.frame(settings)]
    return labels, outputs, columns


def _changes(sample: Sample, measure: Measure, settings: Table, subsets: Terms) -> Estimates:
    """From the first setting to each other one: by setting, subset and output."""
    found = stacked([averages(measure, table, weights, settings)[1] for table, weights in subsets])
    each = Total(*(part.swapaxes(0, 1) for part in found))
    total = Total(*(part[1:] for part in each)).minus(Total(*(part[:1] for part in each)))

    def terms(position: int) -> Terms:
        setting, subset = divmod(position, len(subsets))
        table, weights = subsets[subset]
        return [
            (with_setting(table, settings, setting + 1), weights),
            (with_setting(table, settings, 0), -weights),
        ]

    span = measure.scale.high - measure.scale.low
    return _estimates(sample, measure, total, terms, subsets, Scale(-span, span))


def _slopes(
    sample: Sample, measure: Measure, name: str, column: Column, subsets: Terms
) -> tuple[Estimates, bool]:
    """By subset and output; and whether each subset has a slope."""
    totals, terms = zip(*(_slope(measure, sample, name, column, *subset) for subset in subsets), strict=True)
    total = stacked(list(totals))
    estimates = _estimates(sample, measure, total, terms.__getitem__, subsets, Scale())
    return estimates, not np.isnan(total.undetermined).any()


def _estimates(
    sample: Sample,
    measure: Measure,
    total: Total,
    terms: Callable[[int], Terms],
    subsets: Terms,
    scale: Scale,
) -> Estimates:
    n_rows = 2 * sum(table.n_rows for table, _ in subsets) // len(subsets)
    estimates = total.estimates(measure.covariance, sample.fitted.reference, scale)
    return replace(estimates, curvatures=Curvature.of(sample, measure, total, terms, n_rows))


def _default_variables(sample: Sample, held: list[str]) -> list[str]:
    """All but those that are held, or that serve only as offsets or random slopes."""
    spec = sample.fitted.spec
    parts = (part for part in (spec.location, spec.nominal, spec.scale) if part is not None)
    names = dict.fromkeys(name for part in parts for factor in part.learned for name in factor.variables)
    if not names:
        raise OrdformulaError("The model has no predictors, so it has no effects. Use predict().")
    return [name for name in names if name not in held] or held  # which given= then refuses


def _compared(sample: Sample, name: str, values: Column | None) -> Column | None:
    """The values to compare with the first; None for a slope."""
    if values is None:
        return sample.levels(name)
    if not 1 < len(values) == len(crossed({name: values}).distinct()[1]):
        raise OrdformulaError(
            f"An effect is the change from one value to another, so give {name!r} two or more different "
            "values. For the response at one value, use means()."
        )
    return values


def _groups(sample: Sample, rows: Table, weights: Floats, by: Any) -> tuple[pd.DataFrame, Terms]:
    """A row of labels for each group of the sample; and its rows, with weights that sum to 1."""
    if by is None:
        return pd.DataFrame(index=range(1)), [(rows, weights)]
    names = sample.check(by)
    for name in names:
        sample.few_values(name, "by= takes factors, or numbers with few values")
    codes, first = rows.distinct(names)
    labels = pd.DataFrame({name: sample.labels(name, rows[name][first]) for name in names})
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return labels, [(rows.take(own), weights[own] / weights[own].sum()) for own in members]


def _slope(
    measure: Measure, sample: Sample, name: str, column: Column, table: Table, weights: Floats
) -> tuple[Total, Terms]:
    """By a difference in the variable itself, which passes through every term that uses it.

    Where there is no slope, all of the result is NaN.
    """
    terms = [one for one in sample.fitted.spec.all_factors() if name in one.variables and one.expression]
    everywhere, x = np.asarray(column, float), np.asarray(table[name], float)
    step = np.full(len(x), _STEP * (everywhere.std() or 1.0))
    if terms and (everywhere.min() >= 0 or everywhere.max() <= 0):
        step = np.where(x == 0, step, np.minimum(step, _STEP * np.abs(x)))  # a logarithm turns fast near 0

    def defined(values: Floats) -> bool:
        try:
            return all(term.covers(table.assign(name, values)).all() for term in terms)
        except OrdformulaError:
            return False

    above, below = x + step, x - step
    if not (defined(above) and defined(below)):  # then stay within the data, with one-sided steps at its ends
        above, below = np.clip([above, below], min(everywhere.min(), x.min()), max(everywhere.max(), x.max()))
    rates = weights / (above - below)
    upper, lower = table.assign(name, above), table.assign(name, below)
    total = measure.total(upper, rates).minus(measure.total(lower, rates))
    total = for_differences(measure, total, [upper, lower], rates)
    if sample.predictors[name].has_steps or not all(
        _is_smooth(term, table, name, above, below) for term in terms
    ):
        total = Total(*(part * np.nan for part in total))
    return total, [(upper, rates), (lower, -rates)]


def _is_smooth(term: Any, table: Table, name: str, above: Floats, below: Floats) -> bool:
    """Whether a quarter of the step gives the same slopes, and the term is not flat between its jumps."""
    x = np.asarray(table[name], float)

    def slopes(high: Floats, low: Floats) -> Floats:
        upper, lower = (np.array(term.values(table.assign(name, end)), float) for end in (high, low))
        return (upper - lower) / (high - low)

    wide, narrow = slopes(above, below), slopes(x + (above - x) / 4, x + (below - x) / 4)
    is_stairs = not wide.any() and len(term.variables) == 1 and np.ptp(term.values(table), axis=1).any()
    return not is_stairs and bool(np.abs(wide - narrow).sum() <= 0.01 * np.abs(wide).sum())
