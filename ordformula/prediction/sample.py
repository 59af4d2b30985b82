"""The training sample: its weights, and its predictors' levels and typical values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data import Coded, Observations, Table
from ordformula.data.table import Column, recode
from ordformula.errors import OrdformulaError, listing, unknown
from ordformula.estimation.estimate import Estimate
from ordformula.formula import Spec
from ordformula.numerics.arrays import Floats
from ordformula.prediction.grid import crossed, only
from ordformula.prediction.outputs import as_list

_FEW_VALUES = 20


def frequencies(rows: Observations) -> Floats:
    return np.ones(len(rows.y)) if rows.frequency is None else rows.frequency


def weights_of(rows: Observations) -> Floats:
    """Frequencies times survey weights."""
    return frequencies(rows) if rows.sampling is None else frequencies(rows) * rows.sampling


@dataclass(frozen=True, eq=False)
class Sample:
    problem: Estimate

    @cached_property
    def table(self) -> Table:
        return only(self.problem.rows.table, self.problem.spec.required)

    @cached_property
    def weights(self) -> Floats:
        weights = weights_of(self.problem.rows)
        return weights / weights.sum()

    def check(self, names: Any) -> list[str]:
        """One or several predictors' names, as a list."""
        names = as_list(names)
        for name in names:
            if not isinstance(name, str) or name not in self.table:
                raise unknown("predictor", name, self.table)
        if len(set(names)) < len(names) or not names:
            raise OrdformulaError(f"Name each predictor once. Choose from {listing(self.table)}.")
        return names

    def chosen(self, variables: Any) -> dict[str, Column | None]:
        """Predictors, each with the values that a dict gives it, or None."""
        if not isinstance(variables, Mapping):
            return dict.fromkeys(self.check(variables))
        return {
            name: None if variables[name] is None else self.given(name, variables[name])
            for name in self.check(list(variables))
        }

    def has_steps(self, name: str) -> bool:
        """Whether some term makes a factor of it, or an indicator such as I(x > 1)."""
        factors = list(self.problem.spec.all_factors())
        own = (one for one in factors if one.variables == (name,) and one.expression is not None)
        return any(name in one.discrete for one in factors) or any(
            is_binary(one.values(self.table)[0]) for one in own if one.fields is None
        )

    def levels(self, name: str) -> Column | None:
        """The values of a factor or a 0/1 column, the reference first. None for a covariate."""
        column = self.table[name]
        own = [f for f in self.problem.spec.all_factors() if f.variables == (name,) and f.levels is not None]
        if not (isinstance(column, Coded) or self.has_steps(name)):
            return np.array([0.0, 1.0]) if is_binary(column) else None
        values = self.values(name)
        for factor in own:
            if len(factor.levels or ()) == len(values):
                order = recode(values, factor.levels or ())
                return values[np.argsort(order)] if order.min() >= 0 else values
        return values if isinstance(column, Coded) or len(values) <= _FEW_VALUES else None

    def values(self, name: str) -> Column:
        """Its distinct values, in order."""
        column = self.table[name]
        return (
            column.with_codes(np.arange(len(column.levels)))
            if isinstance(column, Coded)
            else np.unique(column)
        )

    def few_values(self, name: str, remedy: str) -> Column:
        """The levels of a factor, or the values of a number that has few."""
        if (levels := self.levels(name)) is not None:
            return levels
        if len(values := self.values(name)) > _FEW_VALUES:
            raise OrdformulaError(f"{name!r} is a number with more than {_FEW_VALUES} values. {remedy}.")
        return values

    def given(self, name: str, values: Any) -> Column:
        """A user's values for a predictor, held to its type and levels."""
        values = as_list(values)
        if not values:
            raise OrdformulaError(f"Give {name!r} at least one value.")
        return self.table.take(np.zeros(len(values), np.intp)).assign(name, values)[name]

    def mean(self, name: str) -> Floats:
        """A covariate's weighted mean, as a column of one value."""
        return self._means[name]

    def commonest(self, name: str, levels: Column) -> Column:
        """The level with the most weight, as a column of one value."""
        labels = tuple(self.labels(name, levels))
        return levels[np.bincount(recode(self.table[name], labels), self.weights).argmax(0, keepdims=True)]

    def labels(self, name: str, column: Column) -> Any:
        """A column for pandas, in the user's type where that can hold its values."""
        restored = self.problem.spec.schema.restore(name, column)
        return restored if isinstance(column, Coded) or (restored == column).all() else column

    @cached_property
    def _means(self) -> dict[str, Floats]:
        names = [name for name, column in self.table.items() if not isinstance(column, Coded)]
        if self.problem.is_distributed:
            import dask

            spec = dask.delayed(self.problem.spec, traverse=False)
            partitions = self.problem.dataset.data.to_delayed()
            each = (dask.delayed(_partition_sums)(spec, one, names) for one in partitions)
            sums = np.sum(dask.compute(*each), axis=0)
        else:
            sums = _sums(self.problem.rows, names)
        return dict(zip(names, sums[1:, None] / sums[0], strict=True))


def is_binary(values: Floats) -> bool:
    return bool(values.min() == 0 and values.max() == 1 and ((values == 0) | (values == 1)).all())


def _sums(rows: Observations, names: list[str]) -> Floats:
    weights = weights_of(rows)
    return np.array([weights.sum(), *(weights @ rows.table[name] for name in names)])


def _partition_sums(spec: Spec, partition: Any, names: list[str]) -> Floats:
    return _sums(spec.observe(partition), names)


def typical_rows(estimate: Estimate, varying: Mapping[str, Any]) -> pd.DataFrame:
    """All combinations of some predictors' values; the others are at their commonest level or mean."""
    sample = Sample(estimate)
    columns = {name: sample.given(name, varying[name]) for name in sample.check(list(varying))}
    for name in sample.table:
        if name not in columns:
            levels = sample.levels(name)
            columns[name] = sample.mean(name) if levels is None else sample.commonest(name, levels)
    grid = crossed(columns)
    return pd.DataFrame({name: sample.labels(name, grid[name]) for name in grid}, pd.RangeIndex(grid.n_rows))
