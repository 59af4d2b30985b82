"""Firth's penalty against its definition, and with every other option."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import ordformula
from ordformula import OrdformulaError, OrdformulaWarning, Survey, ordfit
from tests import hard_cases

PILOT = pd.read_csv(Path(__file__).parents[1] / "reference" / "tables" / "pilot.csv")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    x, g = rng.normal(size=150), rng.integers(0, 3, 150)
    y = np.searchsorted([-1, 0.3, 1.5], x + g / 2 + rng.logistic(size=150))
    return pd.DataFrame({"y": y, "x": x, "g": np.array(list("abc"))[g], "w": rng.integers(1, 4, 150)})


@pytest.fixture(scope="module")
def fit(data):
    return ordfit("y ~ x + g", data, penalty="firth")


@pytest.mark.parametrize(
    "options",
    [
        {"family": "normal"},
        {"formula": "I(y > 1) ~ x", "weights": "w"},
        {"formula": "I(y > 1) ~ x", "family": "cloglog"},
        {"family": "genlogistic", "shape": 2, "thresholds": "equidistant"},
        {"model": "adjacent", "nominal": "~ g"},
        {"model": "continuation", "family": "cauchy", "weights": "w"},
        {"model": "multinomial"},
    ],
)
def test_the_penalty_and_its_gradient_are_those_of_the_definition(data, options):
    estimate = ordfit(**{"formula": "y ~ x", **options}, data=data, penalty="firth")._estimate
    estimator, parameters, n_inner = estimate.estimator, estimate.parameters, estimate.layout.n_inner

    def defined(x):
        information = estimator.criterion.expected_information(parameters, x, parameters.is_inner)
        return np.linalg.slogdet(information.corner[:n_inner, :n_inner])[1] / 2

    x = estimate.x + 0.05 * parameters.is_inner
    found, plain = (
        parameters.derivatives(objective.evaluate, parameters.is_inner, x)
        for objective in (estimator.objective, estimator.criterion)
    )
    assert found.value - plain.value == pytest.approx(defined(x))
    slopes = optimize.approx_fprime(x, defined, 1e-6)
    assert found.gradient - plain.gradient == pytest.approx(slopes, abs=1e-5)


def test_a_saturated_table_gains_a_half_in_each_cell():
    table = pd.DataFrame({"y": [0, 1, 0, 1], "x": [0, 0, 1, 1], "n": [7, 2, 0, 6]})
    fit = ordfit("y ~ x", table, weights="n", penalty="firth")
    assert fit.coef["x"] == pytest.approx(np.log(7.5 * 6.5 / (2.5 * 0.5)))
    assert fit.loglik == pytest.approx(7 * np.log(0.75) + 2 * np.log(0.25) + 6 * np.log(6.5 / 7))


def test_tests_and_intervals_are_the_penalized_likelihoods():
    x, y = np.linspace(-1, 2, 12), np.arange(12) > 4
    design = np.column_stack([np.ones(12), x])

    def penalized(intercept, slope):
        p = special.expit(design @ [intercept, slope])
        return np.log(np.where(y, p, 1 - p)).sum() + np.linalg.slogdet(design.T * p * (1 - p) @ design)[1] / 2

    def profile(slope):
        return -optimize.minimize_scalar(lambda at: -penalized(at, slope), (-1, 0)).fun

    fit = ordfit("y ~ x", pd.DataFrame({"x": x, "y": y}), penalty="firth")
    row = fit.tidy().loc["x"]
    falls = [2 * (profile(row.estimate) - profile(at)) for at in (0, row.conf_low, row.conf_high)]
    assert falls == pytest.approx([row.statistic**2, 3.8415, 3.8415], abs=2e-3)
    assert fit.anova().p_value["x"] == pytest.approx(row.p_value)
    assert fit.confint().loc["x"].tolist() == [row.conf_low, row.conf_high]
    assert "penalized likelihood ratio" in " ".join(str(fit.summary()).split())


def test_the_separation_warning_offers_it():
    with pytest.warns(OrdformulaWarning, match='penalty="firth"'):
        ordfit("y ~ arm + age", PILOT)


def test_units_references_and_row_forms_change_nothing(data, fit):
    other = ordfit("y ~ I(1000 * x + 5e4) + C(g, contr.treatment('c'))", data, penalty="firth")
    assert other.predict().to_numpy() == pytest.approx(fit.predict().to_numpy(), abs=1e-7)
    repeated = fit.update(data=data.loc[data.index.repeat(data.w)])
    assert fit.update(weights="w").params.tolist() == pytest.approx(repeated.params.tolist())
    held, offset = fit.update(fix={"x": 0.5}), fit.update("y ~ g + offset(x / 2)")
    assert held.params.drop("x").tolist() == pytest.approx(offset.params.tolist())
    with pytest.warns(OrdformulaWarning, match="Aliased"):
        aliased = fit.update(". ~ . + I(2 * x)")
    assert aliased.se.dropna().tolist() == pytest.approx(fit.se.tolist())


def test_dask_and_imputations(data, fit, monkeypatch):
    pooled = ordfit("y ~ x + g", [data, data.assign(x=data.x + 1e-7 * data.w)], penalty="firth")
    assert pooled.tidy().std_error.tolist() == pytest.approx(fit.se.tolist(), rel=1e-5)
    lazy = pytest.importorskip("dask.dataframe").from_pandas(data, 2)
    monkeypatch.setattr("ordformula.backends.dask.reading.MOST_CELLS", 100)  # so that it is streamed
    assert ordfit("y ~ x + g", lazy, penalty="firth").se.tolist() == pytest.approx(fit.se.tolist())


def test_other_members(data, fit):
    plain = ordfit("y ~ x + g", data)
    assert fit.groups("g").path.statistic.iloc[-1] == pytest.approx(fit.anova().statistic["g"], abs=1e-5)
    scores = [one.test_parallel().statistic.tolist() for one in (fit, plain)]
    assert scores[0] == pytest.approx(scores[1], rel=0.05)  # the estimates differ by order 1 / n
    assert 0 < plain.pseudo_r2()["McFadden"] - fit.pseudo_r2()["McFadden"] < 1e-3
    by_weights = fit.bootstrap(3, seed=1).replicates
    by_rows = fit.bootstrap(3, seed=1, statistic=lambda one: one.params).replicates
    assert by_weights.to_numpy() == pytest.approx(by_rows.to_numpy(), abs=1e-6)
    for call in (fit.gof, lambda: fit.test_parallel("lr"), lambda: ordformula.anova(plain, fit)):
        with pytest.raises(OrdformulaError, match='penalty="firth"'):
            call()


def test_a_large_fit_profiles_its_least_determined_parameters(fit, monkeypatch):
    monkeypatch.setattr("ordformula.inference.invariant._MOST_PROFILED_WORK", 1)
    assert sorted(fit.update().tidy().test) == ["Wald"] * 5 + ["penalized likelihood ratio"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "genlogistic"}, "shape=1"),
        ({"scale": "~ x"}, "scale="),
        ({"nominal": "~ g"}, "nominal="),
        ({"cluster": "w"}, "cluster="),
        ({"sampling_weights": "w"}, "sampling_weights="),
        ({"survey": Survey("w")}, "survey="),
        ({"formula": "y ~ power(w)"}, "power"),
        ({"formula": "y ~ x + (1 | g)"}, "random term"),
        ({"formula": "interval(y, ifelse(w == 1, 3, y)) ~ x"}, "ranges"),
        ({"formula": "x ~ g"}, "40 levels"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(OrdformulaError, match=f'penalty="firth".*{message}'):
        ordfit(**{"formula": "y ~ x", "data": data, "penalty": "firth", **options})


def test_an_outlier_makes_a_second_maximum_and_the_higher_is_found():
    """A grid over both parameters finds the same."""
    x, y = [-22.6, -0.5, -0.5, 2.7, 0.1, 1.8, 0.3, -1.3, 1.7, -2.2], [0, 0, 0, 1, 0, 1, 0, 0, 1, 0]
    estimate = ordfit("y ~ x", pd.DataFrame({"x": x, "y": y}), penalty="firth")._estimate
    assert estimate.values == pytest.approx([1.841, 1.845], abs=1e-3)
    assert estimate.value > estimate.estimator.fit(search=False).value + 1


def test_many_rows_that_are_nearly_separated_get_the_higher_maximum():
    rng = np.random.default_rng(26)
    x, z = rng.normal(size=120), rng.lognormal(size=120)
    data = {"x": x, "z": z, "y": x + 0.1 * rng.normal(size=120) > 0}
    estimate = ordfit("y ~ x + z", data, penalty="firth")._estimate
    assert estimate.value > estimate.estimator.fit(search=False).value + 0.4


@pytest.mark.parametrize(
    "name", ["firth_unreached_stage", "firth_end_of_range", "firth_unbounded", "firth_unbounded_from_start"]
)
def test_hard_separated_cases_have_a_finite_maximum(name):
    fit = hard_cases.load(name).fit()
    assert fit.converged and np.isfinite([fit.params, fit.se]).all()


def test_an_outlier_among_many_rows_gets_the_higher_maximum():
    estimate = hard_cases.load("firth_outlier").fit()._estimate
    assert estimate.value > estimate.estimator.fit(search=False).value + 10


def test_an_effect_can_be_held_far_out_in_a_double_exponential_tail():
    """At the default start the information there is singular."""
    data = {
        "y": [2, 1, 0, 2, 1, 0, 1, 0, 0, 2, 2, 2, 1, 0],
        "x": [0.3, 0.9, 0.9, 0, -0.8, 0.1, -1.4, -0.5, 0.2, 1.1, 2.2, 1.8, 0.7, -2.3],
        "arm": list("vuuvvuvuuvvvuu"),
    }
    estimate = ordfit("y ~ x + arm", data, "cloglog", model="continuation", penalty="firth")._estimate
    near = None
    for value in (6.0, 8.0, 10.0, 12.0):
        near = estimate.refit({3: value}, near=near)
    assert estimate.refit({3: 12.0}, search=True).value >= near.value - 1e-6


def test_too_many_parameters_are_refused():
    data = {"y": np.arange(9_000) % 2, "g": np.arange(9_000) // 3}
    with pytest.raises(OrdformulaError, match="up to 3,000 parameters, and this model has 3,001"):
        ordfit("y ~ C(g) + x", data | {"x": np.arange(9_000) % 7}, penalty="firth")
