"""R's functions give R's value or an error. r_terms.R wrote the values in r_terms.json."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordformula import OrdformulaError
from ordformula.formula import Request, read

STORED = json.loads(Path(__file__).with_name("r_terms.json").read_text())
DATA = pd.DataFrame(STORED["data"]).assign(
    f=lambda data: pd.Categorical(data.f, STORED["levels"]), y=np.resize([1, 2, 3], 24)
)
NEED_ALL_ROWS = ("cut(dose, 2)", "cut(dose, 4, right=FALSE)")


@pytest.mark.parametrize("term", STORED["terms"])
def test_columns_are_those_of_model_matrix(design, term):
    expected = np.array(STORED["terms"][term]).T
    assert_allclose(design(f"y ~ {term}", DATA), expected, rtol=1e-11, atol=1e-11)
    for rows in () if term in NEED_ALL_ROWS else ([7], [20, 3, 2]):
        assert_allclose(design(f"y ~ {term}", DATA, DATA.iloc[rows]), expected[rows], rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(x > quantile(x)[2])", "counts from 1 in R"),
        ("I(x * c(1, 2))", "Cannot compute"),
        ("I(x * sum(seq(0, 1, 0)))", "a sequence must lead"),
        ("relevel(factor(dose), 2)", "position, which is the level 1.*'1' or '2'"),
        ("relevel(g, 4)", "no level 4"),
        ("relevel(f, 'unused')", "has not seen: 'unused'"),
        ("relevel(C(g, contr.sum), 'b')", "Put it inside"),
        ("C(dose + 2, contr.SAS(4))", r"contr.SAS\(base=4\)"),
        ("C(k, contr.poly(c(1, 2, 4)))", "scores="),
        ("I(log(x) > 0)", "log.* is not finite"),
        ("I(sqrt(x) != 1)", "is not finite"),
        ("I(!(sqrt(x) <= 1) & u > 0)", "is not finite"),
        ("I((log(x) > 0) * u)", "is not finite"),
        ("ifelse(log(x), 1, 0)", "is not finite"),
        ("ifelse(u > 0, log(x) > 0, 0)", "is not finite"),
        ("ifelse(log(x) > 0, 'high', 'low')", "has no value in"),
        ("factor(log(x) > 0)", "has no value in"),
        ("interaction(g, log(x) > 0)", "has no value in"),
        ("I(cut(x, c(0, 1, 9), c('p', 'q')) == 'p')", "is not finite"),
        ("np.where(log(x) > 0, 1, 0)", "Cannot compute"),
        ("I(x - mean(log(x)))", "na.rm=TRUE"),
        ("I(x / max(sqrt(x), 1))", "na.rm=TRUE"),
        ("ifelse(b, factor(k), 0)", "labels or its codes"),
        ("round(factor(k))", "labels or its codes"),
        ("cut(factor(k), 2)", "labels or its codes"),
        ("I(x * ifelse(mean(x) > 0, x, u))", "a value for each row"),
        ("I(cut(dose, c(-1, 1, 4)) == '(1,4]')", "Give cut.. labels="),
        ("cut(dose, c(0, 2, 4), right=FALSE)", "has no value in 6"),
        ("sqrt(u, x)", "takes 1 argument"),
        ("np.log(u, x)", "takes 1 argument"),
        ("pnorm(x, 0, -1)", "must be positive"),
        ("factor(dose, NULL, NULL, 4)", "positional arguments"),
        ("pol(x, 2)", r"poly\(x, 2, raw=TRUE\)"),
        ("cs(x)", 'nominal="~ x"'),
        ("x + cluster(g)", 'cluster="id"'),
        ("I(x * cluster)", "no column 'cluster'"),
    ],
)
def test_what_would_differ_from_r_is_refused(design, term, message):
    with pytest.raises(OrdformulaError, match=message):
        design(f"y ~ {term}", DATA)


@pytest.mark.parametrize("term", ["relevel(g, 'b')", "as.numeric(factor(g))", "interaction(g, b)"])
def test_a_new_level_is_named(design, term):
    with pytest.raises(OrdformulaError, match="has not seen: 'z'"):
        design(f"y ~ {term}", DATA, {"g": ["a", "z"], "b": [True, True]})


def test_a_closed_top_break_shows_in_the_name(design):
    (name,) = design("y ~ cut(dose, c(0, 2, 4), right=FALSE, include.lowest=TRUE)", DATA)
    assert name.endswith("[T.[2, 4]]")


def test_scores_may_be_a_vector(design):
    found = design("y ~ C(dose, contr.poly(scores=c(0, 1, 2, 4)))", DATA)
    assert_allclose(found, design("y ~ poly(dose, 3)", DATA) * np.sqrt(6), atol=1e-12)


def test_the_caller_may_define_a_name_that_has_a_hint(design):
    assert_allclose(design("y ~ pol(x)", DATA, context={"pol": lambda x: x**2}).iloc[:, 0], DATA.x**2)


@pytest.mark.parametrize("term", ["cr(u, 4)", "cc(u, df=4)", "cr(u, knots=c(0.3, 0.5, 0.7))"])
def test_cubic_splines_add_df_columns_to_the_intercept(design, term):
    columns = design(f"y ~ {term}", DATA)
    assert np.linalg.matrix_rank(columns.assign(one=1)) == columns.shape[1] + 1 == 5
    assert_allclose(design(f"y ~ {term}", DATA, DATA[3:4]), columns[3:4])


def test_cr_spans_the_natural_splines_and_cc_is_periodic(design):
    both = design("y ~ cr(u, knots=c(0.3, 0.6)) + ns(u, knots=c(0.3, 0.6))", DATA)
    assert np.linalg.matrix_rank(both.assign(one=1), tol=1e-9) == 4
    cyclic = design("y ~ cc(u, 3, lower_bound=0, upper_bound=1)", DATA, {"u": [0, 0.3, 1, 1.3]})
    assert_allclose(cyclic[:2], cyclic[2:], atol=1e-12)


def test_the_warning_filters_are_never_replaced():
    seen = []

    class Watched:
        def __call__(self, x):
            seen.append(list(warnings.filters))
            return x

        def __reduce__(self):
            raise TypeError("not to be copied")

    read(Request("y ~ watched(x)", context={"watched": Watched()}), DATA)
    assert len(seen) > 1
    assert all(filters == warnings.filters for filters in seen)


@pytest.mark.parametrize("logical", ["b", "x > 0"])
@pytest.mark.parametrize("term", ["relevel(factor({}), 'TRUE')", "factor({}, levels=c('TRUE', 'FALSE'))"])
def test_a_logical_factor_has_the_levels_that_r_names(design, term, logical):
    data = DATA.assign(b=DATA["x"] > 0)
    assert_allclose(design(f"y ~ {term.format(logical)}", data).iloc[:, 0], ~data["b"])
