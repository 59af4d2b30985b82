"""Fixed factors nested in others, as in `region/town`: means use only the combinations that exist."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordformula.data import Coded, Table
from ordformula.data.table import Column
from ordformula.errors import OrdformulaError
from ordformula.formula import Spec
from ordformula.prediction.sample import Sample

_SHARE, _SETTING = 0, 1  # keys that no column of the data has, since those are text


@dataclass(frozen=True, eq=False)
class Nesting:
    """The factors that are nested or have others nested in them.

    Attributes:
        outer: For each, outermost first, the factors that it lies within.
        is_observed: Whether the levels within an outer one have the sample's weights, not equal ones.
    """

    sample: Sample
    outer: dict[str, list[str]]
    is_observed: bool

    @classmethod
    def of(cls, sample: Sample, chosen: list[str], is_observed: bool) -> "Nesting":
        problem = sample.problem
        # Nesting always aliases some columns. A sample of Dask's rows cannot show what is absent.
        pairs = _nested_pairs(sample) if problem.aliased.any() and not problem.is_distributed else []
        linked = {name for pair in pairs for name in pair}
        if is_observed:  # the sample's rows are real combinations until a chosen factor is set in them
            linked &= set(chosen)
            for _ in pairs:
                linked |= {name for pair in pairs if linked & set(pair) for name in pair}
        outer = {name: [b for a, b in pairs if a == name] for name in sample.table if name in linked}
        return cls(sample, dict(sorted(outer.items(), key=lambda item: len(item[1]))), is_observed)

    def remarks(self) -> list[str]:
        weights = "the sample's" if self.is_observed else "equal"
        return [
            f"{name} is nested in {', '.join(outer)}: only the combinations in the data count, with "
            f"{weights} weights at each stage."
            for name, outer in self.outer.items()
            if outer
        ]

    def expand(
        self, settings: Table, given: Mapping[str, Column | None]
    ) -> tuple[Table, Table, sparse.csr_array | None]:
        """The settings that exist; those with each combination that they hold; and the shares of these."""
        if not self.outer:
            return settings, settings, None
        rows = _join(_frame(settings, self.outer).reset_index(names=[_SETTING]), self._cells())
        kept, owner = np.unique(rows[_SETTING], return_inverse=True)
        for name, values in given.items():
            if values is not None and not np.isin(_key(values), _key(settings[name][kept])).all():
                raise OrdformulaError(
                    f"A value given for {name!r} is in no combination that the data has. "
                    f"{' '.join(self.remarks())} Choose values that occur together."
                )
        columns = dict(settings.take(rows[_SETTING].to_numpy()).columns)
        for name in self.outer:
            like, keys = self.sample.table[name], rows[name].to_numpy()
            columns[name] = like.with_codes(keys) if isinstance(like, Coded) else keys
        shares = rows[_SHARE].to_numpy() / np.bincount(owner, rows[_SHARE])[owner]
        matrix = sparse.csr_array((shares, (owner, np.arange(len(rows)))))
        return settings.take(kept), Table(columns, len(rows)), matrix

    def _cells(self) -> pd.DataFrame:
        """The combinations that exist. A share is the product of each level's within its outer ones."""
        data, cells = _frame(self.sample.table, self.outer), pd.DataFrame({_SHARE: [1.0]})
        for name, outer in self.outer.items():
            sizes = pd.Series(self.sample.weights).groupby([data[one] for one in (*outer, name)]).sum()
            sizes = sizes if self.is_observed else sizes * 0 + 1
            shares = sizes / (sizes.groupby(outer).transform("sum") if outer else sizes.sum())
            earlier = cells.rename(columns={_SHARE: _SETTING})
            cells = _join(earlier, shares.rename(_SHARE).reset_index())
            cells[_SHARE] *= cells.pop(_SETTING)
        return cells


def _nested_pairs(sample: Sample) -> list[tuple[str, str]]:
    """(inner, outer), where some combinations are absent.

    Either each inner level has one outer level, or the formula has the inner factor only with the outer.
    """
    spec = sample.problem.spec
    names = [name for name in spec.variables if sample.levels(name) is not None]
    table = sample.table.take(sample.table.distinct(names)[1])
    sizes = {name: len(table.distinct([name])[1]) for name in names}
    terms = {name: _terms_with(spec, name) for name in names}
    pairs: list[tuple[str, str]] = []
    for outer, inner in permutations(names, 2):
        n_cells = len(table.distinct([outer, inner])[1])
        is_nested = n_cells == sizes[inner] or set() < terms[inner] < terms[outer]
        if is_nested and n_cells < sizes[inner] * sizes[outer] and (outer, inner) not in pairs:
            pairs.append((inner, outer))
    return pairs


def _terms_with(spec: Spec, name: str) -> set[str]:
    parts = (part for part in (spec.location, spec.nominal, spec.scale) if part is not None)
    return {
        term
        for part in parts
        for term, factors in part.products
        if any(name in part.learned[at].variables for at in factors)
    }


def _key(column: Column) -> Any:
    return column.codes if isinstance(column, Coded) else column


def _frame(table: Table, names: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({name: _key(table[name]) for name in names if name in table}, range(table.n_rows))


def _join(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    return left.merge(right, "inner" if left.columns.isin(right.columns).any() else "cross")
