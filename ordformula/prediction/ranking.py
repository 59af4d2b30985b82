"""Predictions that are levels: the likeliest one, and quantiles. Results are positions, or NaN."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ordformula.data import Table
from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.prediction.delta import Confidence, Expected, Faults, blocks
from ordformula.prediction.predictor import Predictor
from ordformula.prediction.quantities import between, up_to

_ROUNDING = 1e-9  # a cumulative probability that equals q but for the solver's tolerance has reached it


def each_level(predictor: Predictor, faults: Faults) -> Expected:
    """The probability of each level that occurs."""
    levels = np.arange(predictor.model.n_levels)
    return Expected(predictor, between(predictor.model, levels, levels + 1), faults)


def likeliest(measure: Expected, table: Table) -> Floats:
    """`measure` is that of `each_level`."""
    result = np.empty(table.n_rows)
    for block in blocks(table.n_rows, measure.block_size(False)):
        shares = measure.by_row(table.take(block), None)[0]
        result[block] = np.where(np.isnan(shares[0]), np.nan, shares.argmax(axis=0))
    return result


def quantile(measure: Expected, table: Table, q: float, confidence: Confidence | None) -> Floats:
    """The lowest level whose cumulative probability reaches q; then, if asked, where the band's edges do."""
    result = np.empty((1 if confidence is None else 3, table.n_rows))
    first = replace(measure, quantity=up_to(measure.predictor.model, np.zeros(1, int)))
    for block in blocks(table.n_rows, first.block_size(confidence is not None)):
        result[:, block] = _Search(first, table.take(block), q).run(confidence)
    return result


@dataclass(frozen=True)
class _Search:
    """Bisection on the levels, for one block of rows, so that 100,000 levels take 17 steps."""

    measure: Expected
    table: Table
    q: float

    def run(self, confidence: Confidence | None) -> list[Floats]:
        lowest = np.zeros(self.table.n_rows)
        highest = lowest + self.measure.predictor.model.n_cuts
        estimate = self._first(lambda at, rows: self._at(at, rows, None)[0], lowest, highest)
        if confidence is None:
            return [estimate]
        low = self._first(lambda at, rows: self._at(at, rows, confidence)[3], lowest, estimate)
        high = self._first(lambda at, rows: self._at(at, rows, confidence)[2], estimate, highest)
        unknown = np.isnan(low + high)
        return [estimate, np.where(unknown, np.nan, low), np.where(unknown, np.nan, high)]

    def _at(self, levels: Ints, rows: Bools, confidence: Confidence | None) -> Floats:
        measure = replace(self.measure, quantity=up_to(self.measure.predictor.model, levels))
        return measure.by_row(self.table if rows.all() else self.table.take(rows), confidence)[:, 0]

    def _first(self, curve: Callable[[Ints, Bools], Floats], low: Floats, high: Floats) -> Floats:
        """The first level from `low` to `high` at which the curve reaches q."""
        low, high = low.copy(), high.copy()
        while (rows := low < high).any():
            middle = (low[rows] + high[rows]) // 2
            values = curve(middle.astype(np.intp), rows)
            reached = values >= self.q - _ROUNDING * min(self.q, 1 - self.q)
            low[rows] = np.where(np.isnan(values), np.nan, np.where(reached, low[rows], middle + 1))
            high[rows] = np.where(reached, middle, high[rows])
        return np.where(np.isnan(high), np.nan, low)
