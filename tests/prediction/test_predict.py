import cloudpickle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from ordformula import OrdformulaError, OrdformulaWarning, datasets, ordfit
from ordformula.fitted.reference import critical_value, p_value
from ordformula.prediction.predictor import Predictor
from ordformula.prediction.sample import typical_rows

B = pd.DataFrame({"x": np.arange(1, 13), "y": [1, 1, 2, 1, 2, 3, 1, 2, 3, 2, 3, 3]})
LEVELS = ["low", "mid", "high"]
A = pd.DataFrame({"g": list("aaabbb"), "y": LEVELS * 2, "n": [10, 6, 4, 4, 6, 10]})


def test_the_types_agree_with_each_other(fit):
    shares = fit.predict()
    below = shares.cumsum(axis=1)
    assert list(shares.columns) == [1, 2, 3, 4]
    assert_allclose(shares.sum(axis=1), 1)
    assert_allclose(fit.predict(type="cumulative"), below)
    assert_allclose(
        fit.predict(type="exceedance", at=[0, 2.5, 4]), 1 - np.c_[0 * below[1], below[[2, 4]]], atol=1e-14
    )
    assert_allclose(fit.predict(at=[3, 2.5, 9]), np.c_[shares[3], 0 * shares[[1, 2]]])
    assert_allclose(fit.predict(type="mean"), shares @ [1, 2, 3, 4])
    assert (fit.predict(type="class") == shares.idxmax(axis=1)).all()
    assert (fit.predict(type="quantile", q=0.3) == (below >= 0.3).idxmax(axis=1)).all()


def test_probabilities_give_the_likelihood(fit, data):
    assert np.log(fit.predict().to_numpy()[data.index, data.y - 1]).sum() == pytest.approx(fit.loglik)


def test_errors_are_the_delta_method(fit, data, brute_errors):
    kinds = ["prob", "exceedance", "mean"] + ["latent"] * (len(fit.thresholds) > 0)
    rows = data[:3]
    ours = np.concatenate([fit.predict(rows, kind, interval=True).std_error for kind in kinds])
    brute = brute_errors(
        fit, lambda one: np.concatenate([np.ravel(one.predict(rows, kind)) for kind in kinds])
    )
    assert_allclose(ours, brute, rtol=1e-4, atol=1e-10)


@pytest.mark.parametrize("kind", ["prob", "cumulative", "mean", "quantile"])
def test_a_subset_is_predicted_alike(fit, data, kind):
    rows = data.sample(7, random_state=1).drop(columns="y")
    whole = fit.predict(type=kind, interval=True)
    pd.testing.assert_frame_equal(fit.predict(rows, kind, interval=True), whole.loc[rows.index])
    assert ((whole.conf_low <= whole.estimate + 1e-15) & (whole.estimate <= whole.conf_high + 1e-15)).all()


def test_a_wide_factor_is_predicted_alike(data):
    data = pd.concat([data] * 2, ignore_index=True).assign(k=lambda rows: rows.index % 157)
    fit = ordfit("y ~ x + C(k)", data, scale="~ b")
    assert_allclose(fit.predict(interval=True)[:20], fit.predict(data[:5], interval=True))


def test_quantile_limits_invert_the_band(fit, data):
    band = fit.predict(data[:50], "cumulative", interval=True).set_index("level", append=True)
    found = fit.predict(data[:50], "quantile", q=[0.6], interval=True)
    for limit, edge in (("conf_low", "conf_high"), ("conf_high", "conf_low")):
        assert list(found[limit]) == list((band[edge].unstack() >= 0.6).idxmax(axis=1))


def test_latent_is_in_natural_units(fit_named, data):
    fit = fit_named("scale")
    columns = np.c_[data.x, data.g == "b", data.g == "c", np.log(data.w)]
    assert_allclose(fit.predict(type="latent"), columns @ fit.coef)
    offset = ordfit("y ~ x + offset(0.25 * x)", B)
    assert_allclose(offset.predict(type="latent"), 0.533458 * B.x, rtol=1e-5)
    assert_allclose(offset.predict(), ordfit("y ~ x", B).predict(), atol=1e-7)


def test_far_tails_keep_their_digits():
    table = ordfit("y ~ x", B).predict({"x": -100}, interval=True)
    assert_allclose(table.estimate, [1, 6.2767e-25, 6.4886e-26], rtol=1e-3)
    assert 0.9 < table.conf_low.iloc[0] < 1
    assert_allclose(ordfit("y ~ x", B, model="multinomial").predict({"x": 2000}), [[0, 0, 1]], atol=1e-100)


@pytest.mark.parametrize("model", ["cumulative", "adjacent", "multinomial"])
def test_absent_levels_and_missing_values_keep_their_places(model):
    levels = ["none", "low", "gap", "mid", "high", "top"]
    fit = ordfit("y ~ g", A, weights="n", levels=levels, model=model)
    rows = pd.DataFrame({"g": ["a", None]}, index=["p", "q"])
    shares = fit.predict(rows)
    assert list(shares.columns) == levels
    assert list(shares.loc["p"] == 0) == [True, False, True, False, False, True]
    assert shares.loc["q"].isna().all()
    assert_allclose(fit.predict(rows, "cumulative"), shares.cumsum(axis=1))
    assert_allclose(fit.predict(rows, "exceedance", at="gap")["gap"], 1 - shares["low"])
    assert fit.predict(rows, "class").astype(object).fillna("?").tolist() == ["low", "?"]
    assert fit.predict(rows, "quantile", interval=True).conf_low.isna().tolist() == [False, True]
    assert fit.predict(rows[:0], interval=True).shape == (0, 5)


def test_crossed_thresholds_give_nan():
    table = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1], "y": [1, 2, 3] * 2, "n": [2, 6, 2, 4, 2, 4]})
    fit = ordfit("y ~ 1", table, weights="n", nominal="~ x")
    for kind in ("prob", "mean", "class", "quantile"):
        with pytest.warns(OrdformulaWarning, match="cross"):
            found = pd.DataFrame(fit.predict({"x": [1, 2]}, kind))
        assert found.isna().all(axis=1).tolist() == [False, True]


def test_linear_models():
    table = A.assign(x=[0, 0, 0, 1, 1, 1])
    options = {"weights": "n", "levels": LEVELS, "method": "wls"}
    fit = ordfit("y ~ x", table, model="probability", **options)
    assert_allclose(
        fit.predict({"x": 0}, interval=True).std_error, np.sqrt(np.array([0.25, 0.21, 0.16]) / 20)
    )
    with pytest.warns(OrdformulaWarning, match="outside 0 to 1"):
        assert fit.predict({"x": 5}).isna().all(axis=None)
    fit = ordfit("y ~ x", table, model="mean", **options)
    assert_allclose(fit.predict({"x": 0}, "mean", interval=True).iloc[0, :2], [1.7, np.sqrt(0.61 / 20)])
    assert_allclose(fit.effects()[["estimate", "std_error"]], [[fit.params["x"], fit.se["x"]]])
    with pytest.raises(OrdformulaError, match='type="mean"'):
        fit.predict()


def test_separation_gives_the_limit_without_certainty():
    table = pd.concat([A, pd.DataFrame({"g": ["c"], "y": ["high"], "n": [5]})])
    with pytest.warns(OrdformulaWarning, match="finite"):
        fit = ordfit("y ~ g", table, weights="n", levels=LEVELS)
    found = fit.predict({"g": ["b", "c"]}, interval=True)
    regular = ordfit("y ~ g", A, weights="n", levels=LEVELS).predict({"g": "b"}, interval=True)
    assert_allclose(found.loc[0].iloc[:, 1:], regular.iloc[:, 1:], rtol=1e-5)
    assert_allclose(found.loc[1].estimate, [0, 0, 1], atol=1e-12)
    assert found.loc[1].iloc[:, 2:].isna().all(axis=None)
    assert_allclose(fit.predict({"g": ["b", "c"]}, "latent"), [1.386294, np.inf], rtol=1e-5)
    assert fit.effects(type="mean").std_error.isna().tolist() == [False, True]


def test_a_row_that_is_not_estimable():
    with pytest.warns(OrdformulaWarning, match="Aliased"):
        fit = ordfit("y ~ x + z", B.assign(z=2 * B.x + 1))
    assert_allclose(fit.predict(), ordfit("y ~ x", B).predict(), atol=1e-7)
    for kind in ("mean", "latent"):
        with pytest.warns(OrdformulaWarning, match="not estimable"):
            assert fit.predict({"x": [20, 3], "z": [41, 3]}, kind).isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"type": "probs"}, "Did you mean 'prob'"),
        ({"q": 0.5}, "q= does not apply"),
        ({"type": "quantile", "q": 1}, "between 0 and 1"),
        ({"type": "mean", "at": 2}, "at= does not apply"),
        ({"at": "high"}, "takes numbers"),
        ({"type": "class", "interval": True}, "no interval"),
        ({"interval": True, "level": 95}, "such as 0.95"),
        ({"level": 0.9}, "interval=True"),
        ({"random": "typical"}, "random term"),
        ({"newdata": {"x": 1, "g": "z", "b": 0}}, "'z'"),
    ],
)
def test_refusals(fit_named, arguments, message):
    with pytest.raises(OrdformulaError, match=message):
        fit_named("plain").predict(**arguments)


@pytest.mark.parametrize("options", [{}, {"scale": "~ x", "family": "genlogistic"}, {"family": "cauchy"}])
def test_a_continuous_response(options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    noise = rng.standard_cauchy(3000) if options.get("family") == "cauchy" else rng.logistic(size=3000)
    table = pd.DataFrame({"x": x, "y": np.arcsinh(x + noise)})
    fit = ordfit("y ~ x", table, **options)
    exact = fit.predict(table[:5], "mean", interval=True)
    assert_allclose(exact.estimate, fit.predict(table[:5]) @ fit.levels)
    assert_allclose(fit.predict(type="mean", interval=True)[:5], exact, rtol=1e-5, atol=1e-7)
    below = fit.predict(table[:5], "cumulative")
    assert list(fit.predict(table[:5], "quantile")) == list((below >= 0.5).idxmax(axis=1))
    with pytest.raises(OrdformulaError, match="at="):
        fit.predict({"x": np.zeros(50_000)})


def test_random_effects():
    wine = datasets.load("wine")
    fit = ordfit("rating ~ temp + (1 | judge)", wine, family="probit")
    sd, cuts = fit.params["sd: judge"], fit.thresholds.to_numpy()
    cold = {"temp": "cold"}
    assert_allclose(fit.predict(cold, "cumulative", random="typical").iloc[0, :4], special.ndtr(cuts))
    averaged = fit.predict(cold, "cumulative")
    assert_allclose(averaged.iloc[0, :4], special.ndtr(cuts / np.hypot(1, sd)), rtol=1e-8)
    assert_allclose(fit.predict({**cold, "judge": 99}, "cumulative"), averaged)
    mode = fit.ranef().estimate.iloc[0]
    known = {**cold, "judge": wine.judge.iloc[0]}
    assert fit.predict(known, "latent").item() == pytest.approx(mode)
    assert_allclose(fit.predict(known, "cumulative").iloc[0, :4], special.ndtr(cuts - mode))
    with pytest.raises(OrdformulaError, match="judge"):
        fit.predict(cold, random="group")


def test_a_wide_random_effect_is_integrated_accurately():
    fit = ordfit("rating ~ temp + (1 | judge)", datasets.load("wine"), fix={"sd: judge": 12})
    cut = fit.thresholds.iloc[0]
    exact = integrate.quad(
        lambda u: special.expit(cut - u) * stats.norm.pdf(u, 0, 12), -120, 120, points=[cut]
    )
    assert fit.predict({"temp": "cold"}).iloc[0, 0] == pytest.approx(exact[0], rel=1e-8)


def test_population_errors_include_the_variance(brute_errors):
    fit = ordfit("rating ~ temp + (1 | judge)", datasets.load("wine"), scale="~ contact")
    rows = {"temp": ["cold", "warm"], "contact": ["no", "yes"]}
    brute = brute_errors(
        fit, lambda one: np.r_[np.ravel(one.predict(rows)), one.effects(type="mean").estimate]
    )
    ours = np.r_[fit.predict(rows, interval=True).std_error, fit.effects(type="mean").std_error]
    assert_allclose(ours, brute, rtol=1e-4)


@pytest.mark.parametrize("arguments", [{}, {"interval": True}, {"type": "class"}, {"type": "mean"}])
def test_dask_stays_lazy(fit_named, data, arguments):
    dd = pytest.importorskip("dask.dataframe")
    lazy, fit = dd.from_pandas(data, npartitions=3), fit_named("plain")
    expected = fit.predict(**arguments)
    assert_allclose(fit.predict(lazy, **arguments).compute(), expected)
    assert_allclose(fit.update(data=lazy).predict(**arguments).compute(), expected, atol=1e-6)


def test_a_worker_gets_no_training_rows(data):
    estimate = ordfit("y ~ x + (1 | k)", data.assign(k=data.index % 10))._estimate
    value = data.x.to_numpy()[700].tobytes()
    assert value in cloudpickle.dumps(estimate)
    assert value not in cloudpickle.dumps(Predictor.of(estimate, "group"))
    assert len(cloudpickle.dumps(Predictor.of(estimate, "population"))) < 8 * len(data)


def test_typical_rows(fit_named, data):
    rows = typical_rows(fit_named("plain")._estimate, {"g": ["c", "a"]})
    assert list(rows.g) == ["c", "a"]
    assert_allclose(rows[["x", "b"]], [[data.x.mean(), data.b.mode()[0]]] * 2)


def test_critical_values():
    assert [critical_value(0.95), critical_value(0.9, 7)] == pytest.approx([1.959964, 1.894579])
    assert [p_value(6, 2), p_value(6, 2, 9)] == pytest.approx([np.exp(-3), stats.f.sf(3, 2, 9)])
