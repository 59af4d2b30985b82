"""Tables of predictors: chosen, replaced, merged and crossed."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ordformula.data import Table
from ordformula.data.table import Column
from ordformula.errors import OrdformulaError, listing
from ordformula.numerics.arrays import Floats, Ints

MOST_GRID_ROWS = 2_000_000


def only(table: Table, names: Any) -> Table:
    """The table with only some columns."""
    return Table({name: table[name] for name in names}, table.n_rows, table.stored)


def replace_columns(table: Table, new: Table) -> Table:
    """The table with the columns of another, which is as long."""
    stored = {key: value for key, value in table.stored.items() if not set(value.variables) & set(new)}
    return Table({**table.columns, **new.columns}, table.n_rows, stored)


def with_setting(table: Table, settings: Table, position: int) -> Table:
    """The table with one row of `settings` put in every row."""
    return replace_columns(table, settings.take(np.full(table.n_rows, position)))


def with_settings(table: Table, settings: Table) -> Table:
    """Every setting with some of the rows, and every row with some setting."""
    if not settings.columns:
        return table
    some = np.arange(max(table.n_rows, settings.n_rows))
    return replace_columns(table.take(some % table.n_rows), settings.take(some % settings.n_rows))


def merged(table: Table, weights: Floats) -> tuple[Table, Floats]:
    """Equal rows as one, where that is likely to pay."""
    probe = table.take(slice(0, None, 1 + table.n_rows // 1000))
    if len(probe.distinct()[1]) == probe.n_rows:
        return table, weights
    groups, first = table.distinct()
    return table.take(first), np.bincount(groups, weights)


def crossed(columns: Mapping[str, Column]) -> Table:
    """Every combination of the columns' values, the last changing fastest."""
    sizes = [len(column) for column in columns.values()]
    if (n_rows := math.prod(sizes)) > MOST_GRID_ROWS:
        raise OrdformulaError(
            f"The combinations of {listing(name for name in columns if len(columns[name]) > 1)} are "
            f'{n_rows:,}, and the limit is {MOST_GRID_ROWS:,}. Use fewer values, or weights="observed".'
        )
    places = zip(columns.items(), product_positions(sizes), strict=True)
    return Table({name: column[positions] for (name, column), positions in places}, n_rows)


def product_positions(sizes: list[int]) -> list[Ints]:
    """For each of several lists, its position in every combination, the last changing fastest."""
    rows = np.arange(math.prod(sizes))
    return [rows // math.prod(sizes[place + 1 :]) % size for place, size in enumerate(sizes)]
