"""Effects at given values, ratios, win probabilities and contrasts."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats

from ordformula import OrdformulaError, datasets, load, ordfit

NUMBERS = ["estimate", "std_error"]
AGES = {"age": [40, 65]}
KINDS = {
    "plain": {"formula": "y ~ arm * x"},
    "shaped": {"formula": "y ~ arm * x", "family": "genlogistic"},
    "survey": {"formula": "y ~ arm * x", "sampling_weights": "w", "cluster": "site"},
    "mixed": {"formula": "y ~ arm * x + (1 | site)"},
}


@pytest.fixture(scope="module")
def trial():
    return ordfit("improved ~ arm * sex + age", datasets.load("arthritis"))


def test_the_arthritis_trial_agrees_with_r(trial):
    """The values are from R 4.2, with ordinal and emmeans."""
    latent, shares = trial.means("arm", type="latent"), trial.means("arm", weights="observed")
    by_sex = trial.means(["arm", "sex"], type="latent").pairs(by="sex", compare="odds_ratio")
    cells = trial.means(AGES | {"arm": ["Placebo", "Treated"]}, type="mean", weights="observed")
    for found, expected in (
        (latent.table[NUMBERS].T.stack(), [-1.799502607, 0.216091535, 0.560538601, 0.330870179]),
        (by_sex.estimate, [4.869196048, 11.568194093]),
        (shares.pairs(compare="win_probability")[NUMBERS].iloc[0], [0.706896332, 0.049470277]),
        (shares.pairs(compare="ratio")[NUMBERS].iloc[-1], [2.925837001, 0.898655357]),
        (trial.effects("arm", given=AGES, type="mean")[NUMBERS].iloc[0], [0.639048158, 0.175349371]),
        (cells.contrast([1, -1, -1, 1])[NUMBERS].iloc[0], [0.116652735, 0.081739693]),
        (trial.effects(AGES, type="mean")[NUMBERS].iloc[0], [0.36725095, 0.1703255]),
    ):
        assert_allclose(found, expected, rtol=1e-5)
    assert by_sex[["contrast", "sex"]].to_numpy().tolist() == [
        ["Treated / Placebo", sex] for sex in ("Female", "Male")
    ]


@cache
def sites(kind, seed=0):
    """The same predictors for every seed, since the errors take them as fixed."""
    fixed, rng, n = np.random.default_rng(99), np.random.default_rng(seed), 600
    site = np.arange(n) // 10
    data = pd.DataFrame({"arm": fixed.integers(2, size=n), "x": fixed.normal(size=n), "site": site})
    shift = rng.normal(0, 0.8, 60)[site] if kind in ("survey", "mixed") else 0
    latent = data.arm * (0.8 + 0.3 * data.x) + data.x + shift + rng.logistic(size=n)
    return data.assign(y=1 + np.digitize(latent, [-1, 0.4, 1.8]), w=fixed.uniform(1, 3, n))


def compared(fit):
    shares = fit.means("arm", weights="observed")
    cells = fit.means("arm", "mean", "observed", given={"x": [-1, 1]})
    tables = [shares.pairs(compare=one) for one in ("ratio", "odds_ratio", "win_probability", "win_odds")]
    tables += [fit.effects("arm", type="mean", given={"x": [-1, 1]}), cells.contrast([1, -1, -1, 1])]
    return pd.concat(table[NUMBERS] for table in tables)


def by_brute_force(fit, kind):
    data = sites(kind)[["arm", "x"]]
    weights = sites(kind).w if kind == "survey" else None

    def average(**values):
        return np.average(fit.predict(data.assign(**values)), axis=0, weights=weights)

    control, treated = average(arm=0), average(arm=1)
    win = treated @ (np.tri(4) - np.eye(4) / 2) @ control
    gaps = [(average(arm=1, x=x) - average(arm=0, x=x)) @ [1, 2, 3, 4] for x in (-1, 1)]
    odds = np.exp(special.logit(treated) - special.logit(control))
    return np.r_[treated / control, odds, win, win / (1 - win), gaps, gaps[1] - gaps[0]]


@pytest.mark.parametrize("kind", KINDS)
def test_comparisons_are_those_of_predictions_with_the_errors_of_a_parametric_bootstrap(kind):
    fit = ordfit(data=sites(kind), **KINDS[kind])
    table = compared(fit)
    assert_allclose(table.estimate, by_brute_force(fit, kind), rtol=1e-7)
    refits = (ordfit(data=sites(kind, seed), **KINDS[kind]) for seed in range(1, 61))
    draws = np.array([by_brute_force(one, kind) for one in refits])
    # A ratio's error is in proportion to it. 60 draws give each quotient an error of 9%.
    is_ratio = np.isin(np.arange(13), [*range(8), 9])
    spread = np.where(
        is_ratio, table.estimate * np.log(np.abs(draws)).std(axis=0, ddof=1), draws.std(axis=0, ddof=1)
    )
    assert np.abs(np.log(table.std_error / spread)).max() < 0.32
    assert np.median(table.std_error / spread) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("kind", ["plain", "shaped", "mixed"])
def test_errors_of_comparisons_are_the_delta_method(kind, brute_errors):
    fit = ordfit(data=sites(kind), **KINDS[kind])
    assert_allclose(
        compared(fit).std_error, brute_errors(fit, lambda one: by_brute_force(one, kind)), rtol=5e-4
    )


def test_ratios_and_wins_are_tested_on_the_log_and_logit_scales(trial):
    shares = trial.means("arm")
    for compare in ("ratio", "odds_ratio", "win_odds"):
        table = shares.pairs(compare=compare)
        error = table.std_error / table.estimate
        assert_allclose(table.statistic, np.log(table.estimate) / error)
        assert_allclose(table.conf_low, table.estimate * np.exp(stats.norm.ppf(0.025) * error))
    win, odds = (shares.pairs(compare=one).iloc[0] for one in ("win_probability", "win_odds"))
    assert win.p_value == pytest.approx(odds.p_value)
    assert win.conf_high == pytest.approx(odds.conf_high / (1 + odds.conf_high))


def test_the_win_probability_of_a_saturated_model_is_mann_and_whitneys(data):
    table = ordfit("y ~ 1", data.assign(k=data.index % 9), nominal="~ C(k)").means("k")
    table = table.pairs(compare="win_probability").set_index("contrast")
    later, earlier = data.y[7::9], data.y[2::9]
    expected = stats.mannwhitneyu(later, earlier).statistic / len(later) / len(earlier)
    assert table.estimate["7 vs 2"] == pytest.approx(expected)


def test_a_continuous_response_has_a_win_probability(data):
    rows = data[:300]
    found = ordfit("x ~ b", rows).means("b").pairs(compare="win_probability").iloc[0]
    sizes = rows.b.value_counts()
    share = stats.mannwhitneyu(rows.x[rows.b == 1], rows.x[rows.b == 0]).statistic / sizes.prod()
    assert found.estimate == pytest.approx(share, abs=0.01)
    assert found.std_error == pytest.approx(np.sqrt(301 / 12 / sizes.prod()), rel=0.05)


def test_effects_pairs_and_contrasts_are_one_comparison(fit):
    given, numbers = {"x": [1, 3]}, [*NUMBERS, "p_value", "conf_low", "conf_high"]
    effects = fit.effects({"g": ["a", "c"]}, given=given)
    means = fit.means({"g": ["a", "c"]}, weights="observed", given=given)
    assert_allclose(means.pairs()[numbers], effects[numbers], rtol=1e-4, atol=1e-12)
    contrasts = means.contrast({"at 1": [-1, 0, 1, 0], "at 3": [0, -1, 0, 1]})
    assert_allclose(contrasts[numbers], effects[numbers], rtol=1e-4, atol=1e-12)
    weights = np.arange(16.0)
    found = means.contrast(weights).iloc[0]
    assert found.estimate == pytest.approx(weights @ means.table.estimate)
    assert found.std_error**2 == pytest.approx(weights @ means.vcov @ weights)


def test_a_slope_at_given_values_and_within_groups(fit_named, data):
    fit = fit_named("plain")
    table = fit.effects("x", by="b", type="mean", given={"x": [1, 3], "g": "c"})
    for row in table.itertuples():
        rows = data[data.b == row.b].assign(g=row.g)
        above, below = (fit.predict(rows.assign(x=row.x + step), "mean").mean() for step in (1e-5, -1e-5))
        assert row.estimate == pytest.approx((above - below) / 2e-5, rel=1e-6)
    assert len(table) == 4
    assert set(fit.effects(given={"g": "a"}).variable) == {"x", "b"}


def test_predictions_at_given_values(fit_named, data):
    fit, rows = fit_named("plain"), data[5:9].assign(b=[0, 1, np.nan, 1])
    assert_frame_equal(
        fit.predict(rows[["b"]], given={"x": 2.5, "g": "b"}), fit.predict(rows.assign(x=2.5, g="b"))
    )
    for newdata, source in ((rows, rows), (None, data)):
        found = fit.predict(newdata, "mean", interval=True, given={"g": ["c", "a"], "x": 1})
        assert found.index.names == ["g", "x", None]
        assert_frame_equal(
            found.loc["a"].loc[1],
            fit.predict(source.assign(g="a", x=1), "mean", True),
            check_index_type=False,
        )


def test_saved_and_pickled_means_compare_alike(trial, tmp_path):
    trial.save(tmp_path / "fit.json")
    own, saved = (fit.means("arm", given=AGES) for fit in (trial, load(tmp_path / "fit.json")))
    for compare in ("difference", "ratio", "odds_ratio", "win_probability"):
        for other in (saved, pickle.loads(pickle.dumps(own))):
            assert_frame_equal(other.pairs(compare=compare), own.pairs(compare=compare))


def test_weighted_least_squares_gives_the_sample_ratio():
    data = datasets.load("dumping")
    shares = pd.crosstab(data.treatment, data.severity, normalize="index")
    fit = ordfit("severity ~ treatment", data, method="wls", model="multinomial")
    assert_allclose(
        fit.means("treatment").pairs(compare="ratio").estimate[:3], shares.iloc[1] / shares.iloc[0]
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.effects("g", at={"x": 1}), "given="),
        (lambda fit: fit.means("g", "mean", at={"x": 1}), "given="),
        (lambda fit: fit.predict(type="mean", at={"x": 1}), "given="),
        (lambda fit: fit.effects("g", given={"g": "a"}), "Name it once"),
        (lambda fit: fit.effects("x", by="g", given={"g": "a"}), "Name it once"),
        (lambda fit: fit.means("g", given={"g": "a"}), "Name it once"),
        (lambda fit: fit.means("g", given="x"), "takes a dict"),
        (lambda fit: fit.predict(given={"xx": 1}), "Did you mean 'x'"),
        (lambda fit: fit.predict(given={"x": np.nan}), "'x'"),
        (lambda fit: fit.means("g").pairs(by="x"), "variable of these means"),
        (lambda fit: fit.means("g").pairs(by="g"), "comparisons"),
        (lambda fit: fit.means("g").pairs(compare="odds ratio"), "odds_ratio"),
        (lambda fit: fit.means("g", at=[1, 2]).pairs(compare="win_odds"), "whole distributions"),
        (lambda fit: fit.means("g", "latent").pairs(compare="ratio"), "needs a zero"),
        (lambda fit: fit.means("g", "mean").pairs(compare="odds_ratio"), "exceedance"),
        (
            lambda fit: fit.update(family="probit").means("g", "latent").pairs(compare="odds_ratio"),
            "logistic",
        ),
        (lambda fit: fit.update(scale="~ b").means("g", "latent").pairs(compare="odds_ratio"), "logistic"),
        (lambda fit: fit.update(model="multinomial").means("g").pairs(compare="win_odds"), "ordered"),
        (lambda fit: fit.update(scores=[-1, 0, 1, 2]).means("g", "mean").pairs(compare="ratio"), "negative"),
        (lambda fit: fit.means("g").contrast([1, -1]), "12 rows"),
        (lambda fit: fit.means("g").contrast([0, 0, 0]), "not all 0"),
        (lambda fit: fit.means("g").contrast({"a": 1, "b": -1, "c": 0}), "name: list"),
        (lambda fit: fit.means("g").contrast("a - b"), "weight"),
    ],
)
def test_refusals(fit_named, call, message):
    with pytest.raises(OrdformulaError, match=message):
        call(fit_named("plain"))
