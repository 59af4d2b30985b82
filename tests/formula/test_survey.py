"""`Survey`, the design that is read from the table, and `subset=`."""

import dataclasses
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ordformula import OrdformulaError, Survey, compare_families, ordfit
from ordformula.backends.dask import reading
from ordformula.formula import Request, read

DESIGN = Survey("w", psu="psu", strata="h", fpc="N")
REPLICATES = ["r0", "r1", "r2"]


@pytest.fixture
def data():
    """Three strata with 2, 3 and 4 PSUs, whose labels repeat."""
    rng, n = np.random.default_rng(1), 900
    unit = np.arange(n) % 9
    table = pd.DataFrame({"h": np.array(list("aabbbcccc"))[unit], "x": rng.normal(size=n)})
    table["psu"], table["unit"] = np.array([1, 2, 1, 2, 3, 1, 2, 3, 4])[unit], unit
    table["N"] = table.h.map({"a": 10, "b": 30, "c": 8})
    table["g"], table["w"] = rng.choice(list("pqr"), n), rng.choice([10.0, 30.0], n)
    table["y"] = np.digitize(table.x + rng.logistic(size=n), [-1, 1])
    table[REPLICATES] = table.w.to_numpy()[:, None] * 1.5 * (unit[:, None] % 3 != np.arange(3))
    return table


@pytest.fixture(params=["memory", "cells", "streamed"])
def held(request, monkeypatch):
    """Makes of a pandas table one that takes each path of reading."""
    if request.param == "streamed":
        monkeypatch.setattr(reading, "MOST_CELLS", 10)
    with dask.config.set(scheduler="synchronous"):
        yield (lambda table: table) if request.param == "memory" else lambda table: dd.from_pandas(table, 4)


def dataset_of(table, formula="y ~ x", **options):
    request = Request(formula, **options)
    return (
        reading.read_partitions(request, table, False)
        if dask.is_dask_collection(table)
        else read(request, table)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": np.ones(3)}, "one column's name"),
        ({"psu": ["school", "class"]}, "only the first"),
        ({"psu": "w"}, "twice"),
        ({"strata": "h", "lonely": "center"}, "centre"),
        ({"lonely": "centre"}, "without strata="),
        ({"method": "brr"}, "without replicates="),
        ({"replicates": "r0", "method": "brr"}, "two or more"),
        ({"replicates": pd.DataFrame({"a": [1], "b": [2]}), "method": "brr"}, "names of two"),
        ({"replicates": REPLICATES}, "either method="),
        ({"replicates": REPLICATES, "method": "brr", "scale": 1}, "not both"),
        ({"replicates": REPLICATES, "method": "jk2"}, "jk1"),
        ({"replicates": REPLICATES, "method": "jk1", "fay": 0.5}, "fay= does not apply"),
        ({"replicates": REPLICATES, "method": "brr", "fay": 1}, "below 1"),
        ({"replicates": REPLICATES, "method": "brr", "strata": "h"}, "strata= does not apply"),
        ({"replicates": REPLICATES, "scale": [1, 2]}, "each of the 3"),
        ({"replicates": REPLICATES, "scale": -1}, "positive"),
    ],
)
def test_a_survey_checks_its_arguments(arguments, message):
    with pytest.raises(OrdformulaError, match=message):
        Survey(**{"weights": "w", **arguments})


def test_a_survey_is_immutable():
    names = list(REPLICATES)
    survey = Survey("w", replicates=names, scale=np.array([1, 2, 3]))
    names.pop()
    assert repr(survey) == "Survey(weights='w', replicates=('r0', 'r1', 'r2'), scale=(1, 2, 3))"
    assert {survey} == {pickle.loads(pickle.dumps(survey))}
    with pytest.raises(dataclasses.FrozenInstanceError):
        survey.weights = "v"


def test_the_design_is_that_of_the_whole_table(data, held):
    data = data.assign(x=data.x.where(data.unit != 2), w=data.w * (data.unit != 5))
    dataset = dataset_of(held(data), survey=DESIGN, subset="h != 'a'")
    design = dataset.survey
    assert_array_equal(design.n_psus, [2, 3, 4])
    assert_allclose(design.fraction, [0.2, 0.1, 0.5])
    assert (design.df, sorted(design.stratum), dataset.n_dropped) == (6, [1, 1, 2, 2, 2], 100)
    strata = data.set_index("x").h[dataset.rows.table["x"]]
    assert_array_equal(np.array(list("abc"))[design.stratum[dataset.rows.cluster]], strata)


def test_without_psus_each_row_is_one(data, held):
    dataset = dataset_of(held(data), survey=Survey("w", strata="h"), subset="x > 0")
    assert_array_equal(dataset.survey.n_psus, [200, 300, 400])
    assert len(dataset.survey.stratum) == (data.x > 0).sum()
    strata = data.set_index("x").h[dataset.rows.table["x"]]
    assert_array_equal(np.array(list("abc"))[dataset.survey.stratum[dataset.rows.cluster]], strata)


@pytest.mark.parametrize("survey", [DESIGN, Survey("w", strata="h")])
def test_a_design_in_small_files_is_read_again_from_a_pickle(data, survey, tmp_path):
    dd.from_pandas(data, 6).to_parquet(tmp_path)
    dataset = dataset_of(dd.read_parquet(tmp_path), survey=survey)
    again = dataset_of(pickle.loads(pickle.dumps(dataset)).data, survey=survey)
    assert_array_equal(again.survey.n_psus, dataset_of(data, survey=survey).survey.n_psus)


def test_clusters_with_sampling_weights_are_one_stratum(data, held):
    design = dataset_of(held(data), sampling_weights="w", cluster="unit", subset="unit > 1").survey
    assert (list(design.n_psus), list(design.stratum), list(design.fraction)) == ([9], [0] * 7, [0])


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"method": "brr"}, 1 / 3),
        ({"method": "brr", "fay": 0.5}, 4 / 3),
        ({"method": "jk1"}, 2 / 3),
        ({"method": "bootstrap"}, 1 / 2),
        ({"method": "sdr"}, 4 / 3),
        ({"scale": [1, 2, 3]}, [1, 2, 3]),
    ],
)
def test_replicate_weights_survive_merging(data, options, scale):
    dataset = dataset_of(data, "y ~ g", survey=Survey("w", replicates=REPLICATES, **options))
    assert_allclose(dataset.survey.scales, scale)
    rows = dataset.rows.collapsed()
    assert len(rows.y) == 54
    totals = pd.DataFrame(rows.weights(1)[:, None] * rows.replicates).groupby(rows.y).sum()
    assert_allclose(totals, data.groupby("y")[REPLICATES].sum())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"psu": lambda t: t.psu.where(t.x < 2)}, "'psu' is missing"),
        ({"h": lambda t: t.h.where(t.x < 2, " ")}, "'h' is missing"),
        ({"w": lambda t: t.w.where(t.x > -2)}, "'w' are missing"),
        ({"N": lambda t: t.N + t.psu}, "varies within the stratum"),
        ({"N": 3}, "whose sample has 4 PSUs"),
        ({"N": 1}, "every PSU"),
        ({"psu": lambda t: t.psu.where(t.h != "b", 1)}, "only one PSU.*'b'"),
        ({"psu": 1}, "No stratum"),
    ],
)
def test_faulty_designs_are_refused(data, held, change, message):
    with pytest.raises(OrdformulaError, match=message):
        dataset_of(held(data.assign(**change)), survey=DESIGN, subset="x < 1")


def test_what_does_not_go_with_a_survey_is_refused(data):
    replicated = Survey("w", replicates=REPLICATES, method="jk1")
    cases = [
        ("takes a Survey", data, {"survey": "w"}),
        ("no column 'PSU'", data, {"survey": Survey("w", psu="PSU")}),
        ("cluster= does not apply", data, {"survey": DESIGN, "cluster": "g"}),
        ("cannot hold counts", data, {"survey": Survey("w"), "weights": "psu"}),
        ('method="ml"', data, {"survey": DESIGN, "method": "wls"}),
        ("multipliers", data.assign(w=data.w * 2, r0=1, r1=0.5, r2=1.5), {"survey": replicated}),
        ("full weight is 0", data.assign(w=data.w * (data.x > 0)), {"survey": replicated}),
    ]
    for message, table, options in cases:
        with pytest.raises(OrdformulaError, match=message):
            ordfit("y ~ x", table, **options)


def test_a_dot_leaves_out_the_design(data):
    assert dataset_of(data[["y", "x", *DESIGN.columns]], "y ~ .", survey=DESIGN).spec.formula == "y ~ x"


@pytest.mark.parametrize("formula", ["y ~ ns(x, 2) + g", "y ~ g"])
def test_a_subset_is_the_fit_to_its_rows(data, held, formula):
    least = -1  # noqa: F841
    data["y"] = data.y.where(data.g != "r", 99).where(data.unit != 0)
    fit = ordfit(formula, held(data), subset="g %in% c('p', 'q') & x > least")
    chosen = data[(data.g != "r") & (data.x > -1)]
    pd.testing.assert_series_equal(fit.params, ordfit(formula, chosen).params, rtol=1e-6)
    summary = " ".join(str(fit.summary()).split())
    assert f"leaves out {900 - len(chosen)} of the 900" in summary
    assert f"{chosen.y.isna().sum()} rows dropped" in summary
    again = pickle.loads(pickle.dumps(fit))
    assert_allclose(again.update().params, fit.params)
    assert again.update(subset="g == 'p' | g == 'q'").nobs == data.y[data.g != "r"].count()


def test_forms_of_a_subset(data):
    data["is old"] = chosen = data.x > data.x.mean()
    expected = ordfit("y ~ x", data[chosen])
    for subset in ("x > mean(x)", "is old", "`is old`", chosen, chosen.to_numpy(), list(chosen)):
        assert_allclose(ordfit("y ~ x", data, subset=subset).params, expected.params)
    table = pl.from_pandas(data)
    fit = ordfit("y ~ x", table, subset=table["is old"])
    assert_array_equal(fit.residuals().notna(), chosen)
    assert fit.update(subset=None).nobs == 900
    assert_allclose(compare_families("y ~ x", data, ["logistic"], subset="is old").loglik, expected.loglik)


def test_a_condition_on_a_missing_value_is_missing(data):
    data = data.assign(age=np.where(data.unit == 0, -9, data.unit), g=data.g.where(data.unit != 1))
    dataset = dataset_of(data, subset="age < 5 & g != 'z'", na_values={"age": [-9]})
    assert (len(dataset.rows.y), dataset.n_dropped) == (300, 200)
    assert len(dataset_of(data, subset="!is.na(g)").rows.y) == 800


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("unit", "true or false"),
        ("g", "true or false"),
        ("agee > 1", "In subset=.*'agee'"),
        ("g = 'p'", "subset="),
        ("", "subset="),
        ("x > 99", "none is in the subset"),
        ([0, 5, 7], "each of the 900"),
    ],
)
def test_a_faulty_subset_is_refused(data, subset, message):
    with pytest.raises(OrdformulaError, match=message):
        ordfit("y ~ x", data, subset=subset)


@pytest.mark.parametrize("subset", ["x > mean(x)", "x.rank() > 20", np.ones(900, bool)])
def test_on_dask_a_subset_is_of_each_row_alone(data, subset):
    with pytest.raises(OrdformulaError, match="Dask frame"):
        ordfit("y ~ x", dd.from_pandas(data, 3), subset=subset)


def test_a_stratified_jackknife_is_not_taken_for_a_misspelt_jk1():
    with pytest.raises(OrdformulaError, match="With strata, give scale="):
        Survey("w", replicates=["a", "b"], method="JKn")
