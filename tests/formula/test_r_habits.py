"""Formulas as an R user types them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from ordformula import OrdformulaError
from ordformula.formula import Request, read

DATA = pd.DataFrame(
    {
        "y": [1, 2, 3, 1, 2, 3],
        "x": [1.0, 2, 3, 4, 5, 9],
        "k": [10, 20, 30, 30, 20, 10],
        "text": list("121212"),
        "coded": pd.Categorical([10, 20, 10, 10, 20, 20]),
    }
)


def columns(term, new=DATA):
    spec = read(Request(f"y ~ {term}"), DATA).spec
    return np.array(spec.location.encode(spec.new_rows(new).table).dense)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x %in% 2:4)", [[0, 1, 1, 1, 0, 0]]),
        ("I(x %in% c(1:2, 9))", [[1, 1, 0, 0, 0, 1]]),
        ("cut(x, seq(0, 9, by=3), labels=FALSE)", [[1, 1, 1, 2, 2, 3]]),
        ("cut(x, quantile(x), include.lowest=TRUE, labels=FALSE)", [[1, 1, 2, 3, 4, 4]]),
        ("cut(x, c(-Inf, quantile(x, probs=c(0.3, 0.5)), Inf), labels=FALSE)", [[1, 1, 2, 3, 3, 3]]),
        ("I((x - mean(x, na.rm=TRUE)) / var(x))", [np.array([-3, -2, -1, 0, 1, 5]) / 8]),
        ("as.numeric(as.character(coded))", [[10, 20, 10, 10, 20, 20]]),
        ("I(text == 1)", [[1, 0, 1, 0, 1, 0]]),
        ("I(text %in% c(2, 3))", [[0, 1, 0, 1, 0, 1]]),
        ("I('20' != k)", [[1, 0, 1, 1, 0, 1]]),
        ("I(coded == '10')", [[1, 0, 1, 1, 0, 0]]),
        ("interaction(x > 2, x > 4)", [[0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1]]),
        ("factor(k, labels=c('a', 'b', 'c'))", [[0, 1, 0, 0, 1, 0], [0, 0, 1, 1, 0, 0]]),
        ("factor(x > 3, labels=c('no', 'yes'))", [[0, 0, 0, 1, 1, 1]]),
        ("factor(k / 10, levels=3:1)", [[0, 1, 0, 0, 1, 0], [1, 0, 0, 0, 0, 1]]),
        ("ifelse(is.na(x), 0, x)", [[1, 2, 3, 4, 5, 9]]),
    ],
)
def test_values_for_all_rows_and_for_one_alone(term, expected):
    assert_allclose(columns(term), expected)
    assert_allclose(columns(term, DATA[4:5]), np.array(expected)[:, 4:5])


@pytest.mark.parametrize("term", ["ifelse(is.na(x), 0, x)", "I(x.fillna(0))", "k + I(np.isnan(x))"])
def test_a_term_that_means_to_keep_incomplete_rows_does_not_lose_them(term):
    with pytest.raises(OrdformulaError, match="never see the missing values of 'x'"):
        read(Request(f"y ~ {term}"), DATA.assign(x=DATA.x.where(DATA.x > 1)))


def test_a_count_of_levels_is_not_taken_for_the_reference():
    with pytest.raises(OrdformulaError, match=r"contr.treatment\(base=3\)"):
        columns("C(k / 10, contr.treatment(3))")
    assert_allclose(columns("C(k / 10, contr.treatment(base=3))")[0], DATA.k == 10)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, lambda data: pd.DataFrame(data).convert_dtypes(), pl.DataFrame, pa.table]
)
def test_booleans_stay_booleans_when_some_are_missing(convert):
    data = convert({"y": [True, False, None, True, False], "b": [True, False, True, False, None]})
    spec = read(Request("y ~ C(b)"), data).spec
    assert (spec.location.names, spec.response.labels) == (("C(b)[T.True]",), ("False", "True"))


def test_responses_that_differ_by_rounding_error_are_one_level():
    change = np.array([5.3, 7.4, 120.3, 2.1, 9.2, 4.0]) - [5.0, 7.1, 120.0, 2.0, 9.1, 4.0]
    assert len(set(change)) == 6
    for levels in (None, [0, 0.1, 0.3]):
        dataset = read(Request("y ~ x", levels=levels), DATA.assign(y=change))
        assert (dataset.spec.response.levels, dataset.rows.y.tolist()) == ((0, 0.1, 0.3), [2, 2, 2, 1, 1, 0])
    for distinct in (1e9 + np.arange(6) / 1e4, 10.0 ** np.arange(-50, 10, 10)):
        assert len(read(Request("y ~ x"), DATA.assign(y=distinct)).spec.response.levels) == 6
