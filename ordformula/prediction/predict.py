"""Predictions for rows, as pandas or Dask tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordformula.backends.dask.rowwise import empty_frame, map_frames
from ordformula.data import Table
from ordformula.data.frames import Frame
from ordformula.errors import OrdformulaError, choose, require_flag
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.fitted.reference import critical_value
from ordformula.formula import Dataset, NewRows, RandomTerm
from ordformula.numerics.arrays import Bools, Floats, as_float
from ordformula.prediction import pooled, ranking
from ordformula.prediction.condensing import mean_measure
from ordformula.prediction.delta import Confidence, Expected, Faults, check_work
from ordformula.prediction.grid import crossed
from ordformula.prediction.groups import check_groups, undrawn
from ordformula.prediction.latent import Latent
from ordformula.prediction.marginalization import choose_random
from ordformula.prediction.outputs import BY_LEVEL, as_list, check_at, level_index, level_quantity
from ordformula.prediction.predictor import Predictor
from ordformula.prediction.sample import Sample
from ordformula.prediction.settings import at_settings, with_given

TYPES = (*BY_LEVEL, "class", "latent", "mean", "quantile")
MOST_NUMBERS = 100_000_000


@np.errstate(all="ignore")
def predict(
    fitted: FittedModel,
    newdata: Any = None,
    type: str = "prob",
    interval: bool = False,
    level: float = 0.95,
    q: Any = None,
    at: Any = None,
    random: str | None = None,
    original_terms: tuple[RandomTerm, ...] | None = None,
    datasets: Sequence[Dataset] = (),
    given: Any = None,
) -> Any:
    """See `Fit.predict`. A bootstrap's refit gives the random terms of the fit itself, if only as ().

    `datasets` has the fit's own, or one for each imputation.
    """
    _check_arguments(type, interval, level, q, at)
    pooled.check_latent(fitted, type)
    fits, training = fitted.imputations or (fitted,), datasets if newdata is None else ()
    if newdata is None:
        fits[0].require(Capability.DATA, "predict() without newdata", "Or pass the rows to predict for.")
    data = training[0].data if training else newdata
    empty = empty_frame(data)
    if empty and training and original_terms is not None:
        raise OrdformulaError("A resample of a Dask fit has no single rows. Pass rows to predict().")
    frame, sample = empty or Frame(data), Sample(fitted)
    settings = crossed(values) if (values := sample.given(given)) else None
    if empty and settings is not None:
        raise OrdformulaError("given= does not apply to a Dask frame. Set the columns with its assign().")
    predictors = tuple(Predictor.of(one, choose_random(one, random, frame.names), interval) for one in fits)
    task = _Task(predictors, type, Confidence(level, fitted.reference) if interval else None)
    named = tuple(term for term in fitted.spec.random if term.variables.keys() <= frame.names.keys())
    task = replace(task, must_know=named if random == "group" else (), original_terms=original_terms or ())
    if type in BY_LEVEL:
        quantity, labels = level_quantity(fitted.model, fitted.spec.response, type, at)
        task = replace(
            task, measures=tuple(Expected(one, quantity, Faults()) for one in predictors), labels=labels
        )
    elif type == "latent":
        task = replace(
            task, measures=tuple(Latent.of(*pair, Faults()) for pair in zip(fits, predictors, strict=True))
        )
    elif type != "mean":
        ranking.each_level(predictors[0], Faults())  # refuses a model that has no probabilities
        shares = tuple(map(float, as_list(0.5 if q is None else q)))
        task = replace(task, q=shares, labels=pd.Index(shares) if pd.api.types.is_list_like(q) else None)
    if empty:
        return map_frames(
            partial(_on_partition, replace(task, is_lazy=True), bool(training)), data, fitted.spec
        )
    if settings is None:
        return task.run([one.inputs() for one in training] or [task.new_rows(frame)])
    task.check_size(frame.n_rows * settings.n_rows)
    each = [one.inputs() for one in training] or [task.new_rows(with_given(sample, frame, settings))]
    is_listed = any(one is None or pd.api.types.is_list_like(one) for one in given.values())
    return task.run([at_settings(sample, rows, settings, is_listed) for rows in each])


def _check_arguments(kind: str, interval: Any, level: float, q: Any, at: Any) -> None:
    choose("type of prediction", kind, TYPES)
    require_flag("interval", interval, "level= sets the confidence.")
    critical_value(level)
    if level != 0.95 and not interval:
        raise OrdformulaError("level= is the confidence of an interval. Add interval=True, or leave it out.")
    if interval and kind == "class":
        raise OrdformulaError('type="class" has no interval. Use type="prob" or type="quantile" for one.')
    check_at(at, kind)
    if q is not None and kind != "quantile":
        raise OrdformulaError(f'q= does not apply to type="{kind}". Leave it out, or use type="quantile".')
    shares = as_list(0.5 if q is None else q)
    if not (shares and all(isinstance(one, Real) and 0 < as_float(one) < 1 for one in shares)):
        raise OrdformulaError(f"q= takes a number between 0 and 1, or a list of them, not {q!r}.")


@dataclass(frozen=True, eq=False)
class _Task:
    """A checked request. `labels` name the result's columns; without them it is a Series."""

    predictors: tuple[Predictor, ...]  # the fit's, or one for each imputation
    kind: str
    confidence: Confidence | None
    labels: pd.Index | None = None
    measures: tuple[Expected | Latent, ...] = ()
    q: tuple[float, ...] = ()
    is_lazy: bool = False
    must_know: tuple[RandomTerm, ...] = ()  # a row that names no fitted group of these has no prediction
    original_terms: tuple[RandomTerm, ...] = ()

    @property
    def predictor(self) -> Predictor:
        """For the terms and levels, which imputations share."""
        return self.predictors[0]

    def new_rows(self, frame: Frame) -> NewRows:
        """In a bootstrap's refit, a row of a group that was not drawn counts as incomplete."""
        spec = self.predictor.spec
        rows = spec.new_rows(frame.native)
        if self.predictor.known_groups is None:
            return rows
        rows = _without(rows, undrawn(spec.random, self.original_terms, rows.table))
        check_groups(spec, frame, rows, bool(self.must_know))
        return rows

    def check_size(self, n_rows: int) -> None:
        n_outputs = 1 if self.labels is None else len(self.labels)
        if (size := n_rows * n_outputs * (1 if self.confidence is None else 5)) > MOST_NUMBERS:
            raise OrdformulaError(
                f"Predictions at {n_outputs:,} levels for {n_rows:,} rows are {size:,} numbers, and the "
                f'limit is {MOST_NUMBERS:,}. Pick levels with at=, use type="mean" or "quantile", or pass '
                "fewer rows."
            )

    @np.errstate(all="ignore")
    def run(self, each: list[NewRows]) -> Any:
        """For some rows, or for each imputation's version of them."""
        self.check_size(n_rows := len(each[0].index))
        for term in self.must_know:
            each = [_without(rows, term.codes(rows.table) < 0) for rows in each]
        m = len(self.predictors)
        rows = each[0] if m == 1 else pooled.beside(each * (m // len(each)))
        table, faults, copies = rows.table, Faults(), None
        if table.n_rows > 1000 and (self.confidence is not None or self.predictor.random is not None):
            groups, first = table.distinct()
            if 2 * len(first) < table.n_rows:
                table, copies = table.take(first), groups
        values = self._compute(table, faults)
        values = values if copies is None else values[:, :, copies]
        if not rows.complete.all():
            values, known = np.full((*values.shape[:2], n_rows), np.nan), values
            values[:, :, rows.complete] = known
        faults.warn()
        return (
            self._wide(values[0], rows.index) if self.confidence is None else self._long(values, rows.index)
        )

    def _compute(self, table: Table, faults: Faults) -> Floats:
        predictor, m = self.predictor, len(self.predictors)
        measures = [replace(one, faults=faults) for one in self.measures]
        if self.kind == "mean":
            pairs = zip(self.predictors, [table] if m == 1 else pooled.versions(table, m), strict=True)
            measures = [mean_measure(*pair, faults) for pair in pairs]
            check_work(table.n_rows * sum(one.cost for one in measures), "Pass fewer rows")
        if m > 1 and measures:
            return pooled.by_row(measures, table, self.confidence)
        if measures:
            return measures[0].by_row(table, self.confidence)
        shares = ranking.each_level(predictor, faults)
        if m > 1:
            shares = pooled.PooledExpected(predictor, shares.quantity, faults, self.predictors)
        if self.kind == "class":
            work = m * table.n_rows * predictor.model.n_levels * 2
            check_work(work, 'Use type="quantile", or pass fewer rows')
            return ranking.likeliest(shares, table)[None, None]
        found = np.stack([ranking.quantile(shares, table, q, self.confidence) for q in self.q], axis=1)
        if self.confidence is None:
            return found
        # A quantile's standard error is that which its interval implies, if the levels are numbers.
        response = predictor.spec.response
        error = np.full(found[0].shape, np.nan)
        if response.values is not None:
            numbers = np.append(response.values[response.occurs], np.nan)
            low, high = numbers[np.nan_to_num(found[1:], nan=-1).astype(np.intp)]
            error = np.abs(high - low) / (
                2 * critical_value(self.confidence.level, self.confidence.reference.df)
            )
        return np.insert(found, 1, error, axis=0)

    def _column(self, values: Floats) -> Any:
        """Numbers as they are, and positions among the occurring levels as those levels."""
        if self.kind not in ("class", "quantile"):
            return values
        response = self.predictor.spec.response
        codes = np.append(np.flatnonzero(response.occurs), -1)[np.nan_to_num(values, nan=-1).astype(np.intp)]
        levels = self._levels(codes, level_index(response))
        return levels.astype(float) if self.is_lazy and isinstance(levels, np.ndarray) else levels

    def _levels(self, codes: Any, levels: pd.Index) -> Any:
        if levels.dtype.kind not in "iuf":
            return pd.Categorical.from_codes(codes, levels, ordered=self.predictor.model.is_ordered)
        numbers = levels.to_numpy()[codes]
        return np.where(codes < 0, np.nan, numbers) if (codes < 0).any() else numbers

    def _wide(self, values: Floats, index: pd.Index) -> Any:
        if self.labels is None:
            return pd.Series(self._column(values[0]), index, name=self.kind, copy=False)
        if self.kind in BY_LEVEL:
            return pd.DataFrame(values.T, index, self.labels, copy=False)
        return pd.DataFrame(dict(enumerate(map(self._column, values))), index).set_axis(self.labels, axis=1)

    def _long(self, values: Floats, index: pd.Index) -> pd.DataFrame:
        columns = {}
        if self.labels is not None:
            codes, labels = self.labels.factorize()
            columns["level" if self.kind in BY_LEVEL else "q"] = self._levels(
                np.tile(codes, len(index)), labels
            )
        assert self.confidence is not None
        for name, part in zip(self.confidence.columns, values, strict=False):  # a quantile has no df
            columns[name] = part.T.ravel() if name == "std_error" else self._column(part.T.ravel())
        return pd.DataFrame(columns, index.repeat(values.shape[1]), copy=False)


def _without(rows: NewRows, lost: Bools) -> NewRows:
    """With some of the complete rows counted as incomplete."""
    if not lost.any():
        return rows
    complete = rows.complete.copy()
    complete[complete] = ~lost
    return replace(rows, table=rows.table.take(~lost), complete=complete)


def _on_partition(task: _Task, is_training: bool, frame: Frame) -> Any:
    """A training row that was dropped may have a level that the fit has not seen."""
    return task.run([task.predictor.spec.hold(frame, True)[0] if is_training else task.new_rows(frame)])
