"""Average marginal effects."""

from typing import Any

import numpy as np
import pandas as pd

from ordformula.data import Table
from ordformula.data.labels import as_text
from ordformula.data.table import Column
from ordformula.errors import OrdformulaError, choose, listing, warn
from ordformula.fitted.reference import critical_value
from ordformula.numerics.arrays import Floats
from ordformula.prediction.averaging import averages, choose_measure, for_differences, stacked
from ordformula.prediction.delta import Faults, Measure, Total, check_work
from ordformula.prediction.grid import crossed, merged
from ordformula.prediction.outputs import BY_LEVEL
from ordformula.prediction.sample import Sample
from ordformula.prediction.scales import Scale
from ordformula.prediction.tables import joined, labelled
from ordformula.progress import progress

_STEP = 1e-4  # of a central difference, in standard deviations


@np.errstate(all="ignore")
def effects(sample: Sample, variables: Any, by: Any, type: str | None, level: float, at: Any) -> pd.DataFrame:
    """See `Fit.effects`."""
    fitted = sample.fitted
    default = "prob" if fitted.model.has_probabilities else "mean"
    kind = choose("type of effect", default if type is None else type, (*BY_LEVEL, "mean"))
    critical_value(level)
    (rows, row_weights), faults = sample.observed("effects()"), Faults()
    chosen = sample.chosen(_default_variables(sample) if variables is None else variables)
    names = {name: _compared(sample, name, values) for name, values in chosen.items()}
    groups, subsets = _groups(sample, rows, row_weights, by)
    measure, outputs = choose_measure(fitted, kind, at, rows, 2 * len(names), faults)
    check_work(2 * len(names) * rows.n_rows * measure.cost, 'Pick levels with at=, or use type="mean"')

    keys, columns, unsmooth = [], [], []
    for name, levels in progress(names.items(), "Effects"):
        if levels is None:
            contrasts = ["slope"]
        else:
            first, *rest = map(as_text, np.asarray(sample.labels(name, levels)).tolist())
            contrasts = [f"{label} - {first}" for label in rest]
        found = []
        for table, weights in subsets:
            if levels is None:
                total = stacked([_slope(measure, sample, name, rows[name], table, weights)])
                unsmooth += [name] if np.isnan(total.undetermined).any() else []
            else:
                each = averages(measure, table, weights, crossed({name: levels}))[1]
                total = Total(*(part[1:] for part in each)).minus(Total(*(part[:1] for part in each)))
            found.append(total)
        total = Total(*(part.swapaxes(0, 1) for part in stacked(found)))  # by contrast, group and output
        keys += [(name, contrast) for contrast in contrasts]
        columns.append(total.estimates(measure.covariance, fitted.reference, Scale()).tests(level))
    faults.warn()
    if unsmooth:
        warn(
            f"The model jumps or turns sharply with {listing(dict.fromkeys(unsmooth))}, so the average "
            "slope is NaN. Make the term a column of the data, or compare chosen values with "
            "effects({name: [a, b]})."
        )
    return labelled([pd.DataFrame(keys, columns=["variable", "contrast"]), groups], outputs, joined(columns))


def _default_variables(sample: Sample) -> list[str]:
    """All but those that serve only as offsets or random slopes."""
    spec = sample.fitted.spec
    parts = (part for part in (spec.location, spec.nominal, spec.scale) if part is not None)
    names = dict.fromkeys(name for part in parts for factor in part.learned for name in factor.variables)
    if not names:
        raise OrdformulaError("The model has no predictors, so it has no effects. Use predict().")
    return list(names)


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


def _groups(
    sample: Sample, rows: Table, weights: Floats, by: Any
) -> tuple[pd.DataFrame, list[tuple[Table, Floats]]]:
    """A row of labels for each group of the sample; and its rows, with weights that sum to 1."""
    if by is None:
        return pd.DataFrame(index=range(1)), [merged(rows, weights)]
    names = sample.check(by)
    for name in names:
        sample.few_values(name, "by= takes factors, or numbers with few values")
    codes, first = rows.distinct(names)
    labels = pd.DataFrame({name: sample.labels(name, rows[name][first]) for name in names})
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return labels, [merged(rows.take(own), weights[own] / weights[own].sum()) for own in members]


def _slope(
    measure: Measure, sample: Sample, name: str, column: Column, table: Table, weights: Floats
) -> Total:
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
        above, below = np.clip([above, below], everywhere.min(), everywhere.max())
    rates = weights / (above - below)
    upper, lower = table.assign(name, above), table.assign(name, below)
    total = measure.total(upper, rates).minus(measure.total(lower, rates))
    total = for_differences(measure, total, [upper, lower], rates)
    if sample.predictors[name].has_steps or not all(
        _is_smooth(term, table, name, above, below) for term in terms
    ):
        return Total(*(part * np.nan for part in total))
    return total


def _is_smooth(term: Any, table: Table, name: str, above: Floats, below: Floats) -> bool:
    """Whether a quarter of the step gives the same slopes, and the term is not flat between its jumps."""
    x = np.asarray(table[name], float)

    def slopes(high: Floats, low: Floats) -> Floats:
        upper, lower = (np.array(term.values(table.assign(name, end)), float) for end in (high, low))
        return (upper - lower) / (high - low)

    wide, narrow = slopes(above, below), slopes(x + (above - x) / 4, x + (below - x) / 4)
    is_stairs = not wide.any() and len(term.variables) == 1 and np.ptp(term.values(table), axis=1).any()
    return not is_stairs and bool(np.abs(wide - narrow).sum() <= 0.01 * np.abs(wide).sum())
