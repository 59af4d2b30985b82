"""The table of counts behind a fit: a row for each population, and a column for each level."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ordformula.data import Observations, Table
from ordformula.data.table import group_rows
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.data_summary import frequencies
from ordformula.inference.checks.fitted import level_columns, probability_blocks
from ordformula.inference.checks.refusals import require_size
from ordformula.numerics.arrays import Floats, Ints

MOST_TABLE_CELLS = 20_000_000


def rows_with_origins(fit: Estimate) -> Observations:
    """Equal rows merged, unless that would forget which row of a wide table they came from."""
    return fit.dataset.rows if fit.spec.outcome.is_counts else fit.rows


@dataclass(frozen=True, eq=False)
class CountTable:
    """Only the non-empty cells are kept, since the whole table may be far larger than the data.

    Attributes:
        cells: One observation for each non-empty cell, with the cell's count as its frequency.
        codes: Each cell's population.
    """

    fit: Estimate
    cells: Observations
    codes: Ints
    labels: pd.DataFrame

    @classmethod
    def of(cls, fit: Estimate) -> "CountTable":
        rows = rows_with_origins(fit)
        codes, labels = replace(fit.dataset, rows=rows).populations()
        if len(labels) < len(codes):
            cell, first = group_rows([codes, rows.y], len(codes))
            rows = replace(rows.take(first), frequency=np.bincount(cell, frequencies(rows)))
            codes = codes[first]
        return cls(fit, rows, codes, labels)

    def __len__(self) -> int:
        return len(self.labels)

    def sums(self, by_cell: Floats) -> Floats:
        return np.bincount(self.codes, by_cell, len(self)).astype(float)

    @cached_property
    def sizes(self) -> Floats:
        return self.sums(frequencies(self.cells))

    @cached_property
    def table(self) -> Table:
        """Each population's predictors."""
        representative = np.empty(len(self), np.intp)
        representative[self.codes] = np.arange(len(self.codes))
        return self.cells.table.take(representative)

    @cached_property
    def index(self) -> pd.Index:
        labels = self.labels
        if labels.shape[1] > 1:
            return pd.MultiIndex.from_frame(labels)
        return pd.Index(labels.iloc[:, 0]) if labels.shape[1] else labels.index

    def observed(self) -> Floats:
        counts = self._empty_table()
        counts[self.codes, self.cells.y] = frequencies(self.cells)
        return counts

    def expected(self) -> Floats:
        counts = self._empty_table()
        for block, shares in probability_blocks(self.fit, self.table):
            counts[block] = (shares * self.sizes[block]).T
        return counts

    def labelled(self, counts: Floats) -> pd.DataFrame:
        """With a column of zeros for a level that never occurs."""
        response = self.fit.spec.response
        full = np.zeros((len(self), len(response.occurs)), counts.dtype)
        full[:, response.occurs] = counts
        return pd.DataFrame(full, self.index.copy(), level_columns(response))

    def _empty_table(self) -> Floats:
        fit = self.fit
        remedy = "Use gof().grouped or residuals()."
        require_size(len(self), len(fit.spec.response.occurs), "This table", remedy, MOST_TABLE_CELLS)
        return np.zeros((len(self), fit.model.n_levels))
