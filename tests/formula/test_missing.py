"""`na_values=` gives the fit to a table in which those values are missing."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from ordformula import OrdformulaError, compare_families, ordfit
from ordformula.backends.dask import reading

SCALE = ["never", "sometimes", "often"]


@pytest.fixture
def clean():
    rng, n = np.random.default_rng(3), 400
    age, g = rng.integers(20, 60, n), rng.choice(["a", "b"], n)
    y = 1 + np.digitize(age / 20 + (g == "b") + rng.logistic(size=n), [2, 3])
    table = pd.DataFrame({"y": y, "age": age, "g": g, "id": np.arange(n) // 4})
    return table.mask(rng.random(table.shape) < 0.05)


def assert_same(fit, expected):
    assert (fit.nobs, list(fit.coef.index)) == (expected.nobs, list(expected.coef.index))
    assert_allclose([fit.params, fit.se], [expected.params, expected.se], rtol=1e-6)


@pytest.mark.parametrize("most_cells", [10, 10_000])
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.table, lambda table: dd.from_pandas(table, npartitions=3)]
)
def test_codes_in_every_kind_of_column_and_table(clean, convert, most_cells, monkeypatch):
    monkeypatch.setattr(reading, "MOST_CELLS", most_cells)
    coded = clean.fillna({"y": 9, "age": -1, "g": "Refused ", "id": -1}).astype({"y": int, "age": "int8"})
    na_values = {"y": [8, 9], "age": -1, "g": ["refused"], "id": ["-1"]}
    with dask.config.set(scheduler="synchronous"):
        fit = ordfit("y ~ scale(age) + g", convert(coded), cluster="id", na_values=na_values)
        assert fit.levels == ordfit("y ~ 1", clean).levels
        assert_same(fit, ordfit("y ~ scale(age) + g", clean, cluster="id"))
        assert_same(
            pickle.loads(pickle.dumps(fit.update("y ~ g"))).update(), ordfit("y ~ g", clean, cluster="id")
        )


def test_a_label_of_the_response_is_no_level(clean):
    answers = pd.Categorical.from_codes(clean.y.fillna(4).astype(int) - 1, [*SCALE, "Don't know"], True)
    fit = ordfit("y ~ age", clean.assign(y=answers), na_values=["Don't know"])
    assert list(fit.levels) == list(fit.predict().columns) == SCALE
    assert_same(fit, ordfit("y ~ age", clean))
    assert_same(fit.update(data=clean.assign(y=answers.astype(str)), levels=SCALE), fit)
    assert list(fit.update(levels=[*SCALE, "Don't know"]).levels) == SCALE
    assert fit.update(na_values=["Don't know", "often"]).nobs < fit.nobs
    with pytest.raises(OrdformulaError, match="missing values"):
        fit.update(missing="raise")
    table = compare_families("y ~ age", clean.assign(y=answers), ["logistic"], na_values=["Don't know"])
    assert_allclose(table.loglik, fit.loglik)


def test_new_data_has_the_same_codes(clean):
    fit = ordfit("y ~ age + g", clean.fillna({"age": 999}), na_values={"age": [999], "g": ["?"]})
    predicted = fit.predict({"age": [30, 999, 30], "g": ["a", "a", "?"]}, type="mean")
    assert list(predicted.isna()) == [False, True, True]
    assert_allclose(fit.predict(), ordfit("y ~ age + g", clean).predict())


def test_numbers_are_left_once_the_words_are_gone(clean):
    expected = ordfit("y ~ age", clean)
    mixed = clean.age.astype(object).fillna("refused")
    labelled = pd.Categorical(mixed, [*range(20, 60), "refused"], ordered=True)
    for age in (mixed, mixed.astype(str), labelled):
        assert_same(ordfit("y ~ age", clean.assign(age=age), na_values={"age": ["refused"]}), expected)
    single = clean.assign(age=clean.age.fillna(99.9).astype("float32"))
    assert_same(ordfit("y ~ age", single, na_values={"age": [99.9]}), expected)


def test_a_short_categorical_stays_a_factor(clean):
    region = pd.Categorical(np.resize(np.array([1, 2, 3, "refused"], dtype=object), len(clean)))
    fit = ordfit("y ~ region", clean.assign(region=region), na_values={"region": ["refused"]})
    assert list(fit.coef.index) == ["region[T.2]", "region[T.3]"]


def test_a_date_can_be_a_code(clean):
    day = pd.Timestamp("2000-01-01") + pd.to_timedelta(100 * clean.age, "D")
    coded = clean.assign(day=day.fillna(pd.Timestamp("1900-01-01")))
    fit = ordfit("y ~ I(day.dt.year)", coded, na_values={"day": ["1900-01-01"]})
    assert_same(fit, ordfit("y ~ I(day.dt.year)", clean.assign(day=day)))


@pytest.mark.parametrize(
    ("formula", "na_values", "message"),
    [
        ("y ~ age", {"agee": [9]}, "Did you mean 'age'"),
        ("y ~ age", [[8, 9]], "takes a list"),
        ("y ~ age", {"y": {8: "refused"}}, "takes a list"),
        ("cbind(y, id) ~ age", ["id"], "out of cbind"),
    ],
)
def test_unusable_arguments(clean, formula, na_values, message):
    with pytest.raises(OrdformulaError, match=message):
        ordfit(formula, clean, na_values=na_values)
