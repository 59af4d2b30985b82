"""What people really bring, through the public interface, against known answers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pytest import approx

from ordformula import OrdformulaError, OrdformulaWarning, ordfit

LEVELS = ["low", "mid", "high"]


def close(value):
    return approx(value, abs=1e-6)


def last(fit):
    return fit.params.iloc[-1], fit.se.iloc[-1], fit.loglik


def said(fit):
    return " ".join(str(fit.summary()).split())


A, B = close((1.386294, 0.617454, -41.186121)), close((0.533458, 0.231327, -9.370693))


@pytest.fixture
def cells(table_a):
    return table_a.value_counts(sort=False).reset_index()


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_labels_without_an_order(table_a, kind):
    data = table_a.assign(y=table_a.y.astype(str).astype(kind))
    with pytest.raises(OrdformulaError, match=r"levels=\[") as refusal:
        ordfit("y ~ g", data)
    assert all(label in str(refusal.value) for label in LEVELS)
    assert last(ordfit("y ~ g", data, levels=LEVELS)) == A
    assert ordfit("y ~ g", data, model="multinomial").loglik == close(-41.186121)


@pytest.mark.parametrize("labels", [["1", "2", "10"], ["-2", "-1", "0"]])
def test_numerals_that_pandas_ordered_alphabetically_rise(table_a, labels):
    data = table_a.assign(y=pd.Categorical(np.array(labels)[table_a.y.cat.codes], ordered=True))
    with pytest.warns(OrdformulaWarning, match="alphabetical order"):
        assert last(ordfit("y ~ g", data)) == A
    assert list(ordfit("y ~ g", data, levels=sorted(labels)).levels) == sorted(labels)


def test_a_declared_falling_order_of_numerals_is_kept(table_a):
    data = table_a.assign(y=table_a.y.cat.rename_categories(["-1", "-2", "-3"]))
    assert last(ordfit("y ~ g", data)) == A


def test_an_identifier_is_no_response():
    data = {"y": [f"p{number}" for number in range(20_000)], "x": range(20_000)}
    with pytest.raises(OrdformulaError, match="20,000 different labels"):
        ordfit("y ~ x", data)


def test_a_stray_label_is_named_and_counted(table_a):
    data = table_a.assign(y=["don't know"] * 3 + list(table_a.y[3:]))
    with pytest.raises(OrdformulaError, match=r"don't know.*3"):
        ordfit("y ~ g", data, levels=LEVELS)


@pytest.mark.parametrize("place", range(4))
def test_a_level_with_no_weight_is_noted_and_predicted_as_zero(cells, place):
    levels = [*LEVELS[:place], "never", *LEVELS[place:]]
    data = pd.concat([cells.astype({"y": str}), pd.DataFrame({"y": ["never"], "g": "a", "count": 0})])
    fit = ordfit("y ~ g", data, weights="count", levels=levels)
    assert last(fit) == A and "never" in said(fit)
    predicted = fit.predict({"g": ["a"]})
    assert list(predicted) == levels
    assert list(predicted[[*LEVELS, "never"]].iloc[0]) == close([0.5, 0.3, 0.2, 0])


@pytest.mark.parametrize("change", [{"y": 1}, {"y": np.nan}, {"x": np.nan}])
def test_one_level_or_no_rows(table_b, change):
    with pytest.raises(OrdformulaError):
        ordfit("y ~ x", table_b.assign(**change))


def test_dropped_rows_are_counted(table_b):
    table_b.loc[1, "x"], table_b["y"] = np.nan, table_b.y.where(table_b.index != 4)
    assert "2 rows dropped" in said(ordfit("y ~ x", table_b))


def test_one_mask_serves_every_argument(ratings):
    data = ratings.assign(n=np.arange(400) % 3 + 1, id=np.arange(400) // 4).astype({"id": float})
    for row, name in enumerate(["y", "x", "w", "dose", "g", "id"]):
        data[name] = data[name].where(data.index != row)
    options = {"scale": "~ w", "nominal": "~ g", "cluster": "id"}
    formula = "y ~ x + offset(sqrt(dose))"
    holed = ordfit(formula, data.set_axis([0] * 400), weights=data.n.to_numpy(), **options)
    assert_allclose(holed.vcov, ordfit(formula, data[6:], weights="n", **options).vcov)


@pytest.mark.parametrize("term", ["scale(x)", "center(x)", "poly(x, 2)", "I(x > 1)", "C(x)"])
def test_a_missing_value_under_a_function_drops_its_row_alone(ratings, term):
    data = ratings.assign(x=(ratings.x.round() % 4).where(ratings.index != 7))
    fit = ordfit(f"y ~ {term}", data)
    assert fit.nobs == 399
    pd.testing.assert_series_equal(fit.params, ordfit(f"y ~ {term}", data.drop(7)).params)


@pytest.mark.parametrize("term", ["z", "log(x - 1)", "log(x - 1.5)", "offset(z)"])
def test_a_term_that_is_not_finite_is_named(table_b, term):
    with pytest.raises(OrdformulaError) as refusal:
        ordfit(f"y ~ {term}", table_b.assign(z=table_b.x.replace(3, np.inf)))
    assert term in str(refusal.value)


@pytest.mark.parametrize(("times", "plus"), [(1e-6, 0), (1e6, 0), (1, 2000), (1, 1e6)])
def test_the_statistic_is_free_of_units(table_b, times, plus):
    fit = ordfit("y ~ x", table_b.assign(x=table_b.x * times + plus))
    assert fit.tidy().loc["x", "statistic"] == approx(2.306, abs=5e-4)


@pytest.mark.parametrize("term", ["x:z", "I(x**2)", "I(x^2)", "I(a + b)"])
def test_small_types_compute_as_floats(ratings, term):
    data = ratings[["y"]].assign(x=(4 * ratings.dose).astype("int8"), z=np.int8(100))
    data = data.assign(a=ratings.x > 3, b=ratings.w > 0)
    expected = {"x:z": 100.0 * data.x, "I(a + b)": 1.0 * data.a + data.b}.get(term, data.x.astype(float) ** 2)
    assert last(ordfit(f"y ~ {term}", data)) == approx(last(ordfit("y ~ e", data.assign(e=expected))))


FORMS = {
    "nullable": lambda data: data.convert_dtypes(),
    "arrow types": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda data: data.astype(object),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "dict": lambda data: data.to_dict("list"),
    "shuffled": lambda data: data.sample(frac=1, random_state=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_table_does_not_matter(table_b, form):
    assert last(ordfit("y ~ x", FORMS[form](table_b))) == B


@pytest.mark.parametrize("term", ["g", "C(g)"])
def test_polars_and_arrow_keep_the_order_of_levels(table_a, term):
    enum = pl.DataFrame(table_a.astype(str).to_dict("list"))
    enum = enum.cast({"y": pl.Enum(LEVELS), "g": pl.Enum(["b", "a"])})
    dictionary = pa.table(table_a.assign(g=pd.Categorical(table_a.g, ["b", "a"])))
    for data in (enum, dictionary):
        assert ordfit(f"y ~ {term}", data).params[f"{term}[T.a]"] == close(-1.386294)


def test_polars_nan_is_missing(table_b):
    fit = ordfit("y ~ x", pl.DataFrame({"x": [1, np.nan, *table_b.x[2:]], "y": table_b.y}, strict=False))
    assert (fit.nobs, fit.params["x"]) == close((11, 0.487225))


@pytest.mark.parametrize("odd", ["1,5", "12 ", "n/a"])
def test_numbers_as_text_are_refused_as_predictors(table_b, odd):
    with pytest.raises(OrdformulaError, match=r"C\(x\)") as refusal:
        ordfit("y ~ x", table_b.assign(x=[*map(str, range(11)), odd]))
    assert repr(odd) in str(refusal.value)


def test_labels_that_differ_in_case_are_named(table_a):
    with pytest.warns(OrdformulaWarning, match=r"'AA'.*'Aa'"):
        assert last(ordfit("y ~ g", table_a.replace({"g": {"a": "AA", "b": "Aa"}}))) == A


def test_a_first_level_that_only_incomplete_rows_have_is_dropped(table_a):
    data = table_a.reindex(range(41)).fillna({"g": "0"})
    fit = ordfit("y ~ g", data.assign(g=pd.Categorical(data.g, ["none", "0", "a", "b"])))
    assert last(fit) == A and list(fit.coef.index) == ["g[T.b]"]


@pytest.mark.parametrize("name", ["C", "I", "scale", "Intercept", "a.b", "income $"])
def test_awkward_column_names(ratings, name):
    formula = "y ~ scale({0}) + scale(w) + C(g) + I(dose / 2) + {0}:w"
    renamed = ratings.rename(columns={"x": name})
    quoted = f"`{name}`" if " " in name else name
    fit, plain = ordfit(formula.format(quoted), renamed), ordfit(formula.format("x"), ratings)
    assert_allclose(fit.params, plain.params)
    assert_allclose(fit.predict(renamed[:2]), plain.predict()[:2])
    assert last(ordfit(f"y ~ {quoted}", renamed)) == approx(last(ordfit("y ~ x", ratings)))


@pytest.mark.parametrize(
    ("weight", "cause"),
    [(-1, "negative"), (np.nan, "missing"), (np.inf, "infinite"), (0.5, "sampling_weights=")],
)
def test_bad_weights(table_b, weight, cause):
    with pytest.raises(OrdformulaError, match=cause):
        ordfit("y ~ x", table_b, weights=[weight, *[1] * 11])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("(x + w)^2", "x + w + x:w"),
        ("factor(g)", "g"),
        ("log(dose, 2)", "I(np.log2(dose))"),
        ("sqrt(dose)", "I(dose ** 0.5)"),
        ("exp10(w)", "I(10 ** w)"),
        ("poly(x, 2, raw=TRUE)", "x + I(x * x)"),
        ("g + x %in% g", "g + g:x"),
        ("poly(ses, 2)", "poly(code, 2)"),
    ],
)
def test_r_spellings(ratings, written, meant):
    data = ratings.assign(ses=pd.Categorical(ratings.g, list("cab"), ordered=True))
    data["code"] = data.ses.cat.codes + 1
    assert_allclose(ordfit(f"y ~ {written}", data).params, ordfit(f"y ~ {meant}", data).params)


def test_dot_leaves_out_weights_and_cluster(table_a):
    fit = ordfit("y ~ .", table_a.assign(n=1, id=np.arange(40)), weights="n", cluster="id")
    assert dict(fit.coef) == close({"g[T.b]": 1.386294})


@pytest.mark.parametrize(
    ("formula", "cause"), [("y ~ y + x", "response"), ("y ~ x + one", "one"), ("y ~ poly(two, 2)", "degree")]
)
def test_formulas_that_cannot_be_meant(table_b, formula, cause):
    with pytest.raises(OrdformulaError, match=cause):
        ordfit(formula, table_b.assign(one="a", two=table_b.x % 2))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_dot_leaves_out_a_column_passed_as_weights(cells, library):
    data = library(cells.assign(y=cells.y.cat.codes))
    assert last(ordfit("y ~ .", data, weights=data["count"])) == A


def test_dot_keeps_a_column_that_weights_were_computed_from(table_b):
    assert ordfit("y ~ .", table_b, weights=table_b.x * 0 + 1).params["x"] == close(0.533458)


def test_a_quoted_factor(table_a):
    assert last(ordfit("y ~ Q('my g')", table_a.rename(columns={"g": "my g"}))) == A


def test_a_wide_interaction_of_codes_is_refused_for_its_size():
    rows = np.arange(500_000)
    with pytest.raises(OrdformulaError, match=r"200,000"):
        ordfit("y ~ interaction(a, b)", {"y": rows % 3, "a": rows % 500, "b": rows // 1000})


def test_a_misspelt_column_is_not_taken_from_the_caller(ratings):
    dosse = ratings.dose
    with pytest.raises(OrdformulaError, match="'dose'"):
        ordfit("y ~ dosse", ratings.assign(dose=dosse))


def test_intervals_and_tests_work_beside_an_aliased_column(table_b):
    with pytest.warns(OrdformulaWarning, match="Aliased"):
        fit = ordfit("y ~ x + I(2*x)", table_b)
    plain = ordfit("y ~ x", table_b)
    assert_allclose(fit.confint("x"), plain.confint("x"), rtol=1e-5)
    assert fit.wald("x = 0").statistic == approx(2.306**2, abs=2e-3)
    assert_allclose(fit.predict(), plain.predict())


def test_an_offset_leaves_the_predictions(table_b):
    new = {"x": [0, 5, 20]}
    assert_allclose(
        ordfit("y ~ x + offset(0.25*x)", table_b).predict(new), ordfit("y ~ x", table_b).predict(new)
    )


def test_hypotheses_parse(ratings):
    fit = ordfit("y ~ x * w", ratings)
    assert fit.wald("x = w = 0").df == 2
    for name, value in [("x", "-1"), ("x", "1e-3"), ("x:w", "0")]:
        expected = ((fit.params[name] - float(value)) / fit.se[name]) ** 2
        assert fit.wald(f"{name} = {value}").statistic == approx(expected)


def test_an_empty_cell_under_least_squares_is_named(table_a):
    with pytest.raises(OrdformulaError, match=r"(?s)low.*add=0\.5"):
        ordfit("y ~ g", table_a[10:], method="wls")


def test_an_unseen_level_is_named(table_a):
    with pytest.raises(OrdformulaError, match="'c'"):
        ordfit("y ~ g", table_a).predict({"g": ["a", "c"]})


def test_an_unseen_code_is_not_taken_for_an_equal_number(table_a):
    fit = ordfit("y ~ C(g)", table_a.replace({"g": {"a": "250.0", "b": "401"}}))
    with pytest.raises(OrdformulaError, match=r"not seen: '250\.00'"):
        fit.predict({"g": ["250.00"]})
    assert_allclose(fit.predict({"g": [250, 401]}), fit.predict({"g": ["250.0 ", "401"]}))
    crossed = ordfit("y ~ interaction(a, b)", table_a.assign(a=1, b=np.repeat([1, 2], 20)))
    with pytest.raises(OrdformulaError, match="not seen"):
        crossed.predict({"a": [1], "b": [10]})


@pytest.mark.parametrize("term", ["h", "C(h)"])
def test_integers_are_coded_as_the_categorical_was(ratings, term):
    data = ratings.assign(h=pd.Categorical(ratings.g.map({"a": 1, "b": 2, "c": 3})))
    expected = ordfit("y ~ g", data).predict({"g": ["c", "b"]})
    assert_allclose(ordfit(f"y ~ {term}", data).predict({"h": [3, 2]}), expected)


def test_a_labelled_row_for_each_new_row(table_b):
    fit = ordfit("y ~ x", table_b)
    predicted = fit.predict(pd.DataFrame({"x": [2, None, 2]}, index=list("uvu")))
    assert list(predicted.index) == list("uvu") and list(predicted.isna().sum(axis=1)) == [0, 3, 0]
    assert fit.predict({"x": [None]}).shape == fit.predict({"x": [2]}).shape == (1, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ g + x", "scale": "~ g"},
        {"formula": "y ~ g * w", "nominal": "~ g"},
        {"formula": "y ~ I(x - x.mean())"},
        {"formula": "y ~ I(scale(x) * scale(x))"},
    ],
)
def test_nothing_is_learned_from_new_rows(ratings, options):
    fit = ordfit(data=ratings, **options)
    assert_allclose(fit.predict(ratings[5:6]), fit.predict()[5:6])


def test_crossed_thresholds_give_nan(table_x):
    fit = ordfit("y ~ 1", table_x, nominal="~ x")
    with pytest.warns(OrdformulaWarning, match="cross"):
        predicted = fit.predict({"x": [0, 2]})
    assert list(predicted.iloc[0]) == close([0.2, 0.6, 0.2]) and predicted.iloc[1].isna().all()


def test_far_predictions(table_b):
    far = ordfit("y ~ x", table_b).predict({"x": [-100]})
    assert_allclose(far, [[1, 6.2767e-25, 6.4886e-26]], rtol=1e-4)
    assert_allclose(
        ordfit("y ~ x", table_b, model="multinomial").predict({"x": [2000]}), [[0, 0, 1]], atol=1e-15
    )


@pytest.mark.parametrize("formula", ["cbind(y, *x) ~ 1", "y ~ offset(*x)", "y ~ power(*x)"])
def test_a_stray_star_is_refused(table_b, formula):
    with pytest.raises(OrdformulaError, match="stray"):
        ordfit(formula, table_b)


@pytest.mark.parametrize("keyword", ["corstr", "cov_struct", "id", "groups"])
def test_the_arguments_of_gee_point_to_clusters_and_random_terms(keyword):
    with pytest.raises(OrdformulaError, match=r"cluster=.*\(1 \| id\)"):
        ordfit("y ~ 1", {"y": [1, 2]}, **{keyword: "exchangeable"})
