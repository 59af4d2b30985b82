import re

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ordformula.errors import OrdformulaError
from ordformula.formula import Request, read

FORMULAS = [
    "x + z + b + C(b)",
    "g * x",
    "x:g + z:b",
    "g:C(h)",
    "g + g:C(h):x",
    "C(g, contr.sum) * C(h, contr.sum)",
    "k * g + x:k",
    "poly(x, 2):g",
    "k:poly(x, 2):C(h, contr.helmert)",
    "poly(z, 2):C(k, contr.sum) + poly(z, 2)",
    "bs(x, df=5) + cr(z, df=3, constraints='center') + cc(x, df=3, constraints=None)",
    "scale(x) + center(z) + standardize(h)",
    "I(x**2) + np.log(x) + {z + 1} + poly(h, 2, raw=True)",
    "C(g, Treatment('b')) + C(h, contr.poly) + C(k, contr.SAS)",
    "C(g, levels=['c', 'a', 'b']) + C(x > 2) + C(h, contr.diff)",
    "C(g, {'up': [-1, 0, 1]})",
]


@pytest.mark.parametrize("right", FORMULAS)
def test_names_terms_and_values_are_formulaics(mixed, matrix, right):
    expected = formulaic.model_matrix(right, mixed)
    dataset = read(Request(f"y ~ {right}"), mixed)
    part = dataset.spec.location
    assert part.names == tuple(expected.columns[1:])
    positions = list(expected.model_spec.term_indices.items())[1:]
    assert part.terms == {str(term): tuple(one - 1 for one in found) for term, found in positions}
    assert_allclose(matrix(part, dataset.rows.table), expected.to_numpy(float)[:, 1:], atol=1e-12)


@pytest.mark.parametrize("right", FORMULAS)
def test_sum_contrasts_keep_the_column_space(mixed, matrix, right):
    dataset = read(Request(f"y ~ {right}"), mixed)
    parts = dataset.spec.location, dataset.spec.with_sum_contrasts().location
    old, new = (np.column_stack([np.ones(len(mixed)), matrix(part, dataset.rows.table)]) for part in parts)
    assert parts[0].terms == parts[1].terms
    assert len({np.linalg.matrix_rank(one) for one in (old, new, np.hstack([old, new]))}) == 1
    assert not any("[T." in name for name in parts[1].names)


def test_r_spellings_of_factors(mixed, design):
    found = design("y ~ factor(h) + relevel(g, ref='b') + ordered(h > 2)", mixed)
    assert list(found)[2:] == [
        "factor(h)[T.4]",
        "relevel(g, ref='b')[T.a]",
        "relevel(g, ref='b')[T.c]",
        "ordered(h > 2)[.L]",
    ]
    assert_array_equal(found.iloc[:, 3], mixed.g == "a")
    labelled = design("y ~ factor(h, levels=c(4, 3, 2, 1), labels=c('d', 'c', 'b', 'a'))", mixed)
    assert labelled.columns[0].endswith("[T.c]")
    assert_array_equal(labelled.iloc[:, 0], mixed.h == 3)


def test_offsets_add_and_powers_start_as_logs(mixed):
    dataset = read(Request("y ~ power(x) * g + power(h + 1) + offset(0.25 * z) + offset(log(x))"), mixed)
    part = dataset.spec.location
    columns = part.encode(dataset.rows.table)
    assert dataset.spec.powers == ("x", "h + 1")
    assert part.power_columns == ((0, 4, 5), (3,))
    assert part.has_offset
    assert_allclose(columns.offset, 0.25 * mixed.z + np.log(mixed.x))
    assert_allclose(columns.log_bases, [np.log(mixed.x), np.log(mixed.h + 1)])
    assert_allclose(columns.dense[4], np.log(mixed.x) * (mixed.g == "b"))


def test_a_part_describes_its_variables(mixed):
    part = read(Request("y ~ log(x) * C(h) + g + b"), mixed).spec.location
    assert part.variables == ("x", "h", "g", "b")
    assert part.factors["log(x):C(h)"] == {"log(x)", "C(h)"}


def test_plain_floats_are_not_copied(mixed):
    dataset = read(Request("y ~ x"), mixed)
    column = dataset.spec.location.encode(dataset.rows.collapsed().table).dense[0]
    assert np.shares_memory(column, dataset.data["x"].to_numpy())


@pytest.mark.parametrize("term", ["C(g)", "C(g, contr.sum)"])
def test_a_large_factor_stays_sparse_for_any_rows(term):
    g = np.arange(20_000) % 5000
    dataset = read(Request(f"y ~ {term}"), {"g": g, "y": g % 3})
    for table in (dataset.rows.table, dataset.rows.table.take(np.array([7]))):
        columns = dataset.spec.location.encode(table)
        assert columns.dense == ()
        assert columns.sparse.shape == (table.n_rows, 4999)
        assert columns.sparse.nnz <= 2 * table.n_rows


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("name", "'name' has 30,000 levels in 30,000 rows"),
        ("C(i % 12000) + C(i % 11000)", "'C(i % 11000)' takes the model to 22,998 columns"),
        ("C(i % 500):C(i % 499)", "'C(i % 500):C(i % 499)' takes the model"),
        ("C(i % 600, contr.helmert)", "500 levels"),
        ("poly(x, 1000)", "from 1 to 25"),
        ("*".join(f"I(x + {n})" for n in range(30)), "the limit is 10,000"),
        ("(" + "+".join(f"I(x + {n})" for n in range(30)) + ")^10", "the limit is 10,000"),
        (":".join(f"C(i > {n})" for n in range(9)), "more than 8 factors"),
    ],
)
def test_limits(right, message):
    i = np.arange(30_000)
    data = pd.DataFrame({"y": i % 3, "i": i, "x": np.sqrt(i), "name": [f"p{one}" for one in i]})
    with pytest.raises(OrdformulaError, match=re.escape(message)):
        read(Request(f"y ~ {right}"), data)


def test_dense_columns_are_refused_before_they_are_formed():
    x = np.linspace(0, 1, 200_000)
    dataset = read(Request("y ~ poly(x, 20):poly(z, 20):poly(w, 20)"), {"y": x > 0.5, "x": x, "z": x, "w": x})
    with pytest.raises(OrdformulaError, match=r"poly\(w, 20\)' the design needs 13 GB"):
        dataset.spec.location.encode(dataset.rows.table)


def test_an_identifier_is_no_factor_but_a_row_of_counts_is(mixed):
    data = mixed.assign(who=[f"p{row}" for row in range(len(mixed))])
    with pytest.raises(OrdformulaError, match=r"'who' has 240 levels in 240 rows"):
        read(Request("y ~ who"), data)
    assert len(read(Request("cbind(y, h) ~ who"), data).spec.location.names) == 239


def test_odd_labels_still_give_unique_names():
    data = {"y": [1, 2, 1, 2], "g": list("aabb"), "g[T.b]": [1.0, 2, 4, 3]}
    assert len(set(read(Request("y ~ ."), data).spec.location.names)) == 2
