"""The predictors that a user names, and the values that they are given."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data import Coded, Observations, Table
from ordformula.data.table import Column
from ordformula.errors import OrdformulaError, listing, unknown
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.data_summary import FEW_VALUES, PredictorSummary, weights_of
from ordformula.fitted.model import FittedModel
from ordformula.numerics.arrays import Floats
from ordformula.prediction.estimates import InvariantTests
from ordformula.prediction.grid import crossed, only
from ordformula.prediction.outputs import as_list
from ordformula.prediction.profiling import Profiler


@dataclass(frozen=True, eq=False)
class Sample:
    """The fitted sample as its summary shows it, and its rows if the model has them.

    `invariant` replaces the Wald tests and intervals of latent means and their contrasts, and `profiler`
    those of effects and of other means' contrasts. Where `rows` are only some of a Dask frame's, `total` adds
    up a function of the observations in each of its partitions.
    """

    fitted: FittedModel
    rows: Observations | None = None
    invariant: InvariantTests | None = None
    profiler: Profiler | None = None
    imputations: tuple["Sample", ...] = ()  # of a pooled fit
    total: Callable[[Callable[[Observations], Any]], Any] | None = None

    @cached_property
    def predictors(self) -> dict[str, PredictorSummary]:
        return self.fitted.data_summary.predictors

    def observed(self, feature: str) -> tuple[Table, Floats]:
        """The rows' predictors, and weights that sum to 1. With a `total`, they are only some."""
        if not self.total:
            self.fitted.require(Capability.ROWS, feature)
        assert self.rows is not None
        weights = weights_of(self.rows)
        return only(self.rows.table, self.predictors), weights / weights.sum()

    def check(self, names: Any) -> list[str]:
        """One or several predictors' names, as a list."""
        names = as_list(names)
        for name in names:
            if not isinstance(name, str) or name not in self.predictors:
                raise unknown("predictor", name, self.predictors)
        if len(set(names)) < len(names) or not names:
            raise OrdformulaError(f"Name each predictor once. Choose from {listing(self.predictors)}.")
        return names

    def chosen(self, variables: Any) -> dict[str, Column | None]:
        """Predictors, each with the values that a dict gives it, or None."""
        if not isinstance(variables, Mapping):
            return dict.fromkeys(self.check(variables))
        return {
            name: None if variables[name] is None else self.column(name, variables[name])
            for name in self.check(list(variables))
        }

    def values(self, variables: Any) -> dict[str, Column]:
        """As `chosen`, but a predictor that is given no values has all its own."""
        return {
            name: self.few_values(name, f"Choose some: {{{name!r}: [values]}}") if values is None else values
            for name, values in self.chosen(variables).items()
        }

    def given(self, given: Any, taken: Collection[str] = ()) -> dict[str, Column]:
        """The values of `given=`, for predictors other than those that are `taken`."""
        if given is not None and not isinstance(given, Mapping):
            raise OrdformulaError("given= takes a dict of predictors and their values: {name: [values]}.")
        values = self.values(given) if given else {}
        if both := [name for name in values if name in taken]:
            raise OrdformulaError(f"given= sets {listing(both)}, which the call also varies. Name it once.")
        return values

    def frame(self, table: Table) -> pd.DataFrame:
        """Predictors' values in the user's types."""
        return pd.DataFrame({name: self.labels(name, table[name]) for name in table}, range(table.n_rows))

    def levels(self, name: str) -> Column | None:
        return self.predictors[name].levels

    def few_values(self, name: str, remedy: str) -> Column:
        """The levels of a factor, or the values of a number that has few."""
        own = self.predictors[name]
        if own.values is None:
            raise OrdformulaError(f"{name!r} is a number with more than {FEW_VALUES} values. {remedy}.")
        return own.values if own.levels is None else own.levels

    def column(self, name: str, values: Any) -> Column:
        """A user's values for a predictor, held to its type and levels."""
        values = as_list(values)
        if not values:
            raise OrdformulaError(f"Give {name!r} at least one value.")
        like = self.predictors[name].typical[np.zeros(len(values), np.intp)]
        return Table({name: like}, len(values)).assign(name, values)[name]

    def labels(self, name: str, column: Column) -> Any:
        """A column for pandas, in the user's type where that can hold its values."""
        restored = self.fitted.spec.schema.restore(name, column)
        return restored if isinstance(column, Coded) or (restored == column).all() else column


def typical_rows(fitted: FittedModel, varying: Mapping[str, Any]) -> pd.DataFrame:
    """All combinations of some predictors' values; the others are at their commonest level or mean."""
    sample = Sample(fitted)
    columns = {name: sample.column(name, varying[name]) for name in sample.check(list(varying))}
    columns |= {name: own.typical for name, own in sample.predictors.items() if name not in columns}
    return sample.frame(crossed(columns))
