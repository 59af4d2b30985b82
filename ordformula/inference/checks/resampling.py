"""Datasets resampled from a fit's own, with its levels and bases kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ordformula.data import Coded, Observations, Table
from ordformula.data.frames import Frame
from ordformula.data.labels import as_text
from ordformula.data.table import as_coded, group_rows
from ordformula.errors import OrdformulaError, listing
from ordformula.estimation.estimate import Estimate
from ordformula.formula import Dataset, RandomTerm
from ordformula.inference.checks.populations import rows_with_origins
from ordformula.numerics.arrays import Ints
from ordformula.prediction.sample import frequencies


@dataclass(frozen=True)
class Resampler:
    """`unit` names what `draw` resamples."""

    unit: str
    draw: Callable[[np.random.Generator], Dataset]


def resampler(fit: Estimate, with_table: bool) -> Resampler:
    """`with_table` gives each resample an input table of its own, for methods that speak of single rows."""
    if not with_table or fit.dataset.is_lazy:  # Dask's rows are known only as cells
        return _by_unit(fit, rows_with_origins(fit))
    original = fit.dataset
    plain = _by_unit(fit, original.rows)
    return Resampler(plain.unit, lambda rng: _with_own_table(plain.draw(rng), original))


def _by_unit(fit: Estimate, rows: Observations) -> Resampler:
    dataset = replace(fit.dataset, spec=fit.spec, rows=rows, notes=())
    if fit.spec.random:
        term = _outermost(fit, rows.table)
        members = _Members.of(term.codes(rows.table))
        return Resampler(f"groups of {term.group!r}", partial(_draw_groups, dataset, members))
    if rows.cluster is not None:
        return Resampler("clusters", partial(_draw_clusters, dataset, _Members.of(rows.cluster)))
    return Resampler("observations", partial(_draw_observations, dataset))


@dataclass(frozen=True)
class _Members:
    """The rows in order of their unit, and each unit's size."""

    order: Ints
    sizes: Ints

    @classmethod
    def of(cls, units: Ints) -> "_Members":
        return cls(np.argsort(units, kind="stable"), np.unique(units, return_counts=True)[1])

    def draw(self, rows: Observations, rng: np.random.Generator) -> tuple[Observations, Ints]:
        """The drawn units' rows, and for each row how often its unit had been drawn before."""
        drawn = rng.integers(len(self.sizes), size=len(self.sizes))
        sizes = self.sizes[drawn]
        jumps = np.cumsum(self.sizes)[drawn] - np.cumsum(sizes)
        positions = self.order[np.arange(sizes.sum()) + jumps.repeat(sizes)]
        return rows.take(positions), pd.Series(drawn).groupby(drawn).cumcount().to_numpy().repeat(sizes)


def _draw_observations(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    weight = frequencies(dataset.rows)
    counts = rng.multinomial(round(weight.sum()), weight / weight.sum())
    drawn = np.flatnonzero(counts)
    return replace(dataset, rows=replace(dataset.rows.take(drawn), frequency=counts[drawn].astype(float)))


def _draw_clusters(dataset: Dataset, members: _Members, rng: np.random.Generator) -> Dataset:
    rows, copy = members.draw(dataset.rows, rng)
    cluster, first = group_rows([np.asarray(rows.cluster), copy], len(copy))  # drawn twice, it counts as two
    return replace(dataset, rows=replace(rows, cluster=cluster, cluster_labels=tuple(range(len(first)))))


def _draw_groups(dataset: Dataset, members: _Members, rng: np.random.Generator) -> Dataset:
    """A group keeps its label. Drawn again it is another group, with a label such as "J1 (copy 2)"."""
    rows, copy = members.draw(dataset.rows, rng)
    spec, columns, known = dataset.spec, dict(rows.table.columns), dict(dataset.spec.schema.columns)
    for name in {name for term in spec.random for name in term.variables} - spec.required.keys():
        old = as_coded(columns[name])
        codes, first = group_rows([copy, old], len(copy))
        labels = tuple(
            f"{as_text(old.levels[code])} (copy {number + 1})" if number else old.levels[code]
            for code, number in zip(old.codes[first], copy[first], strict=True)
        )
        columns[name] = Coded(codes, labels)
        known[name] = Coded(codes[:0], tuple(dict.fromkeys([*old.levels, *labels])))
    table = replace(rows.table, columns=columns)
    terms = tuple(_regrouped(term, table) for term in spec.random)
    spec = replace(spec, random=terms, schema=replace(spec.schema, columns=known))
    return replace(dataset, spec=spec, rows=replace(rows, table=table))


def _with_own_table(drawn: Dataset, original: Dataset) -> Dataset:
    """The drawn rows as the input table, in the original's form and with its index labels."""
    rows = drawn.rows
    if original.rows.frequency is None and rows.frequency is not None:
        rows = replace(rows.take(np.arange(len(rows.y)).repeat(rows.frequency.astype(int))), frequency=None)
    starts = np.ones(len(rows.y), bool)
    if drawn.spec.outcome.is_counts:  # the cells of one copy of a wide row stay together
        keys = [rows.source, *rows.table.keys_of(), *([] if rows.cluster is None else [rows.cluster])]
        starts[1:] = np.diff(group_rows(keys, len(starts))[0]) != 0
    data = rows.table.take(starts).to_frame()
    data.index = Frame(original.data).index[rows.source[starts]]
    rows = replace(rows, source=np.cumsum(starts) - 1)
    return replace(drawn, rows=rows, data=data, n_input=len(data), n_dropped=0)


def _regrouped(term: RandomTerm, table: Table) -> RandomTerm:
    coded = {name: as_coded(table[name]) for name in term.variables}
    first = group_rows(coded.values(), table.n_rows)[1]
    return replace(
        term,
        variables={name: column.levels for name, column in coded.items()},
        cells=np.column_stack([column.codes[first] for column in coded.values()]),
    )


def _outermost(fit: Estimate, table: Table) -> RandomTerm:
    """The random term whose groups are independent: each group of every other lies inside one of them."""
    terms = fit.spec.random
    outer = min(terms, key=lambda term: len(term.cells))
    names = listing(dict.fromkeys(term.group for term in terms))
    for term in terms:
        if len(table.distinct([*term.variables, *outer.variables])[1]) > len(term.cells):
            raise OrdformulaError(
                f"The random terms {names} are crossed, so there are no independent groups to resample. "
                "Refit to responses from simulate()."
            )
        if term.variables.keys() <= fit.spec.required.keys():
            raise OrdformulaError(
                f"{term.group!r} is both a predictor and the group of a random term, so its groups cannot "
                "be resampled. Refit to responses from simulate()."
            )
    return outer
