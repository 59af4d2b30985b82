"""Published tables, for examples and for checking results."""

from importlib import resources

import pandas as pd

from ordformula.datasets.catalogue import TABLES
from ordformula.errors import choose

__all__ = ["available", "load"]


def load(name: str, counts: bool = False) -> pd.DataFrame:
    """Load a published table.

    Args:
        name: One of the names in `available()`.
        counts: Give a row for each cell, with its frequency in the column `count`, instead of a row
            for each observation.

    Returns:
        A new frame. The response is a Categorical, ordered unless it is nominal. The source is in
        `attrs["credit"]`.
    """
    table = TABLES[choose("dataset", name, TABLES)]
    with (resources.files(__name__) / "tables" / f"{name}.csv").open("rb") as file:
        data = pd.read_csv(file)
    data[table.response] = pd.Categorical(data[table.response], table.levels, ordered=table.is_ordered)
    for column, levels in table.factors.items():
        data[column] = pd.Categorical(data[column], levels)

    if table.count and counts:
        data = data.rename(columns={table.count: "count"})
    elif table.count:
        frequencies = data.pop(table.count)
        data = data.loc[data.index.repeat(frequencies)].reset_index(drop=True)
    elif counts:
        data = (
            data.groupby(list(data.columns), observed=True, sort=False, dropna=False)
            .size()
            .reset_index(name="count")
        )
    data.attrs["credit"] = table.credit
    return data


def available() -> pd.DataFrame:
    """A table of the datasets: name, response, whether it is ordered, subject column, and credit."""
    rows = [
        (name, table.description, table.response, table.is_ordered, table.subject or "", table.credit)
        for name, table in TABLES.items()
    ]
    return pd.DataFrame(rows, columns=["name", "description", "response", "ordered", "subject", "credit"])
