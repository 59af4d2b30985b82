import numpy as np
import pandas as pd
import pytest

from ordformula.formula import Request, read


@pytest.fixture
def table_a():
    """Counts 10, 6, 4 for g = a and 4, 6, 10 for g = b, a row an observation."""
    counts = [10, 6, 4, 4, 6, 10]
    y = pd.Categorical(np.repeat(["low", "mid", "high"] * 2, counts), ["low", "mid", "high"], ordered=True)
    return pd.DataFrame({"g": np.repeat(list("aaabbb"), counts), "y": y})


@pytest.fixture
def table_b():
    return pd.DataFrame({"x": np.arange(1.0, 13), "y": [1, 1, 2, 1, 2, 3, 1, 2, 3, 2, 3, 3]})


@pytest.fixture
def mixed():
    """Numbers, text, a many-level factor and a flag."""
    rng, n = np.random.default_rng(0), 240
    columns = {
        "y": rng.integers(1, 4, n),
        "x": rng.uniform(1, 3, n),
        "z": rng.normal(size=n),
        "g": rng.choice(list("abc"), n),
        "h": rng.integers(1, 5, n),
        "k": rng.choice([f"k{i}" for i in range(20)], n),
        "b": rng.random(n) < 0.5,
    }
    return pd.DataFrame(columns)


def _matrix(part, table):
    columns = part.encode(table)
    found = [*columns.dense, *([] if columns.sparse is None else columns.sparse.toarray().T)]
    assert sorted(columns.positions) == list(range(len(part.names)))
    matrix = np.empty((table.n_rows, len(part.names)))
    for position, values in zip(columns.positions, found, strict=True):
        matrix[:, position] = values
    return matrix


@pytest.fixture
def matrix():
    """A part's columns for a table, as one dense matrix."""
    return _matrix


@pytest.fixture
def design():
    """The main formula's columns by name, for the training rows or for new ones."""

    def build(formula, data, new=None, **options):
        dataset = read(Request(formula, **options), data)
        table = dataset.rows.table if new is None else dataset.spec.new_rows(new).table
        return pd.DataFrame(_matrix(dataset.spec.location, table), columns=list(dataset.spec.location.names))

    return build
