import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ordformula.errors import OrdformulaError
from ordformula.formula import Request, read


@pytest.mark.parametrize(("term", "new"), [("g", {"g": ["a", "d"]}), ("C(h)", {"h": [1, 9]})])
def test_an_unseen_level_is_named(mixed, design, term, new):
    with pytest.raises(OrdformulaError, match=r"not seen: ('d'|9)\."):
        design(f"y ~ {term}", mixed, new)


@pytest.mark.parametrize("new", [[3, 1], [3.0, 1.0], ["3", "1 "], pd.Categorical([3, 1], [3, 9, 1])])
def test_new_data_may_have_another_type(mixed, design, new):
    assert_array_equal(design("y ~ h", mixed.astype({"h": "category"}), {"h": new}), [[0, 1, 0], [0, 0, 0]])
    assert_array_equal(design("y ~ h", mixed, {"h": new}), [[3], [1]])


def test_new_data_of_the_wrong_kind(mixed):
    spec = read(Request("y ~ x"), mixed).spec
    for new, message in [
        ({"x": ["a"]}, "was numeric"),
        ({"X": [1]}, "no column 'x'"),
        ({"x": np.inf}, "finite"),
    ]:
        with pytest.raises(OrdformulaError, match=message):
            spec.new_rows(new)


def test_new_rows_keep_their_index_and_mark_gaps(mixed, matrix):
    spec = read(Request("y ~ scale(x) + g", scale="~ g", nominal="~ C(g)"), mixed).spec
    rows = spec.new_rows(pd.DataFrame({"x": [1, None, 2], "g": ["c", "a", None]}, index=[7, 7, 3]))
    assert (rows.index.tolist(), rows.complete.tolist()) == ([7, 7, 3], [True, False, False])
    for part in (spec.location, spec.scale, spec.nominal):
        assert_array_equal(matrix(part, rows.table)[:, -2:], [[0, 1]])
    for one in ({"x": 1, "g": "c"}, pd.Series({"x": 1, "g": "c"}), [{"x": 1, "g": "c"}]):
        assert_array_equal(matrix(spec.location, spec.new_rows(one).table), matrix(spec.location, rows.table))
    for empty in (mixed[:0], {"x": [None], "g": [None]}):
        assert matrix(spec.location, spec.new_rows(empty).table).shape == (0, 3)


def test_unfitted_inputs_are_complete_only_where_every_term_has_a_value(matrix):
    data = {
        "y": [1, 2, 1, 2, None, None, None, None, None],
        "x": [1, 2, 3, 4, 5, 0, np.inf, 1, 1],
        "g": list("ababaaaca"),
        "h": [1, 1, 2, 2, 1, 1, 1, 1, 3],
    }
    dataset = read(Request("y ~ log(x) + g + C(h)"), data)
    rows = dataset.inputs()
    assert rows.complete.tolist() == [True] * 5 + [False] * 4
    assert_allclose(matrix(dataset.spec.location, rows.table)[:, 0], np.log([1, 2, 3, 4, 5]))
    ranked = read(Request("y ~ x.rank()"), data)
    assert ranked.inputs().complete.tolist() == [True] * 4 + [False] * 5


def test_groups_are_optional_and_may_be_new(mixed):
    data = mixed[(mixed.g != "a") | (mixed.h != 2)]
    dataset = read(Request("y ~ x + (1 | g/h)"), data)
    outer, inner = dataset.spec.random
    assert_array_equal(
        np.array(inner.levels)[inner.codes(dataset.rows.table)], data.g + ":" + data.h.astype(str)
    )
    table = dataset.spec.new_rows(
        {"x": [1] * 5, "g": ["b", "a", "new", None, "b"], "h": [1, 2, 1, 1, 9]}
    ).table
    assert outer.codes(table).tolist() == [1, 0, -1, -1, 1]
    assert inner.codes(table).tolist() == [3, -1, -1, -1, -1]
    assert inner.codes(dataset.spec.new_rows({"x": [1]}).table).tolist() == [-1]


@pytest.mark.parametrize("left", ["y", "I(y > y.mean())", "cbind(y - 1, h)"])
def test_batches_are_read_as_the_whole_was(mixed, matrix, left):
    data = mixed.sort_values(["g", "y"]).assign(w=np.arange(240) % 3)
    data.iloc[3, data.columns.get_loc("x")] = np.nan
    dataset = read(Request(f"{left} ~ g * poly(x, 2)", weights="w", cluster="k"), data)
    batches = [dataset.spec.observe(data[start : start + 20]) for start in range(0, 260, 20)]
    part, whole = dataset.spec.location, dataset.rows
    assert_allclose(np.vstack([matrix(part, batch.table) for batch in batches]), matrix(part, whole.table))
    assert_array_equal(np.concatenate([batch.y for batch in batches]), whole.y)
    assert_array_equal(np.concatenate([batch.frequency for batch in batches]), whole.frequency)
    clusters = [batch.cluster_labels[code] for batch in batches for code in batch.cluster]
    assert clusters == [whole.cluster_labels[code] for code in whole.cluster]


def test_assign(mixed):
    table = read(Request("y ~ g + x"), mixed).rows.table.take(slice(0, 2))
    changed = table.assign("g", ["c", "a"]).assign("x", 5).to_frame()
    assert changed.to_dict("list") == {"g": ["c", "a"], "x": [5.0, 5.0]}
    assert_array_equal(table["x"], mixed.x[:2])
    for name, value in [("g", "d"), ("x", "a"), ("x", [1, 2, 3]), ("q", 1)]:
        with pytest.raises(OrdformulaError, match=repr(name)):
            table.assign(name, value)
