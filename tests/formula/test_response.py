import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ordformula.errors import OrdformulaError
from ordformula.formula import Request, read

LEVELS = ("low", "mid", "high")


@pytest.mark.parametrize("kind", [str, object, "unordered"])
def test_labels_need_an_order(table_a, kind):
    data = table_a.assign(y=table_a.y.cat.as_unordered() if kind == "unordered" else table_a.y.astype(kind))
    for formula in ("y ~ g", "ordered(y) ~ g"):
        with pytest.raises(OrdformulaError, match=r"levels=\[.*'mid'.*\]"):
            read(Request(formula), data)
    assert set(read(Request("y ~ g", ordered=False), data).spec.response.levels) == set(LEVELS)
    for request in (Request("y ~ g", levels=LEVELS), Request("factor(y, c('low', 'mid', 'high')) ~ g")):
        assert_array_equal(read(request, data).rows.y, table_a.y.cat.codes)


def test_two_labels_need_none_and_the_order_is_stated():
    dataset = read(Request("y ~ 1"), {"y": ["yes", "no", "no "]})
    assert dataset.rows.y.tolist() == [1, 0, 0]
    assert "'no' < 'yes'" in dataset.notes[0].text


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (["10", "1", "2", "\u00a02 "], ("1", "2", "10")),
        (pd.Categorical(["10", "1", "2", "2"]), ("1", "2", "10")),
        ([10, "1", 2.0, "2"], ("1", "2", "10")),
        ([10.0, 1.0, 2.0, 2.0], ("1", "2", "10")),
        ([0.3, -1.0, 0.1 + 0.1, 0.2], ("-1", "0.2", "0.3")),
    ],
)
def test_numbers_rise(values, labels):
    dataset = read(Request("y ~ 1"), {"y": values})
    assert dataset.rows.y.tolist() == [2, 0, 1, 1]
    assert dataset.spec.response.labels == labels
    assert_array_equal(dataset.spec.response.values, list(map(float, labels)))


def test_levels_forgive_case_and_spaces(table_a):
    typed = table_a.y.astype(object)
    typed[:3] = ["Low ", "LOW", "\u00a0low"]
    assert_array_equal(
        read(Request("y ~ g", levels=LEVELS), table_a.assign(y=typed)).rows.y, table_a.y.cat.codes
    )


def test_a_stray_label_is_named_and_counted(table_a):
    typed = table_a.y.astype(object)
    typed[:2] = "don't know"
    with pytest.raises(OrdformulaError, match=r"don't know\" \(count 2\).*na_values"):
        read(Request("y ~ g", levels=LEVELS), table_a.assign(y=typed))
    with pytest.raises(OrdformulaError, match="numbers except for 'x'"):
        read(Request("y ~ 1"), {"y": ["1", "2", "3", "x"]})


def test_an_absent_level_keeps_its_place():
    for dataset in (
        read(Request("y ~ 1", levels=[1, 2, 3]), {"y": [1, 3, 3]}),
        read(Request("y ~ 1", weights="n"), {"y": [1, 2, 3, 3], "n": [1, 0, 1, 1]}),
    ):
        response = dataset.spec.response
        assert (response.levels, response.labels) == ((1, 2, 3), ("1", "3"))
        assert response.occurs.tolist() == [True, False, True]
        assert dataset.rows.y.tolist() == [0, 1, 1]
        assert [note.is_warning for note in dataset.notes] == [False]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 1], {}, "only one level"),
        ([], {}, "no rows"),
        ([None, np.nan], {}, "no rows"),
        ([1, 2], {"weights": [0, 0]}, "no rows"),
        ([1, np.inf], {}, "not finite"),
        ([1, 2], {"levels": "12"}, "takes a list"),
        ([1, 2], {"levels": {1, 2}}, "takes a list"),
        ([1, 2], {"levels": [1, 2, "1"]}, "twice"),
        ([1, 2], {"levels": [1, 2, None]}, "missing"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(OrdformulaError, match=message):
        read(Request("y ~ 1", **options), {"y": y})


def test_a_continuous_response():
    y = np.random.default_rng(0).normal(size=40_000)
    dataset = read(Request("y ~ 1"), {"y": y})
    assert_array_equal(dataset.spec.response.values[dataset.rows.y], y)
    assert dataset.spec.response.levels.is_monotonic_increasing
    assert len(set(dataset.spec.response.labels)) == len(y)


def test_expressions(table_b):
    assert_array_equal(read(Request("I(y > 1) ~ x"), table_b).rows.y, table_b.y > 1)
    assert_array_equal(read(Request("I(-y) ~ x"), table_b).rows.y, 3 - table_b.y)
    assert_array_equal(read(Request("cut(x, c(0, 4, 8, 12)) ~ y"), table_b).rows.y, np.arange(12) // 4)


WIDE = {"g": ["a", "b", "a"], "low": [1, 0, 4], "very high": [2, 3, 5], "n": [3, 3, 9]}


def test_a_wide_table_gives_its_non_empty_cells():
    dataset = read(Request("cbind(low, `very high`) ~ g", weights=[1, 1, 2]), WIDE)
    rows = dataset.rows
    assert dataset.spec.response.levels == ("low", "very high")
    assert_array_equal(
        [rows.source, rows.y, rows.frequency], [[0, 0, 1, 2, 2], [0, 1, 1, 0, 1], [1, 2, 3, 8, 10]]
    )
    codes, labels = dataset.populations()
    assert codes.tolist() == [0, 0, 1, 2, 2]
    assert labels.g.tolist() == WIDE["g"]
    assert dataset.inputs().table.n_rows == 3


def test_counts_may_be_computed_named_and_reordered():
    dataset = read(Request("cbind(no=low, yes=n - low) ~ g", levels=["yes", "no"]), WIDE)
    assert dataset.spec.response.labels == ("yes", "no")
    assert dataset.rows.frequency.tolist() == [2, 1, 3, 5, 4]
    for formula, message in [("cbind(low, low - n) ~ g", "negative"), ("cbind(low) ~ g", "two or more")]:
        with pytest.raises(OrdformulaError, match=re.escape(message)):
            read(Request(formula), WIDE)
