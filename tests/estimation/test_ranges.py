"""Responses known as a range. The tables in range_data/ are simulated."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import ordformula
from ordformula import OrdformulaError, OrdformulaWarning, ordfit
from ordformula.optimize.multistart import Multistart

DATA = Path(__file__).parent / "range_data"
MODELS = ["cumulative", "adjacent", "continuation", "multinomial"]
FORMULA = "interval(low, high) ~ x"


@pytest.fixture(scope="module")
def ratings():
    data = pd.read_csv(DATA / "ranges.csv")
    return data.assign(g=np.arange(len(data)) % 40, w=1 + np.arange(len(data)) % 3)


@pytest.fixture(scope="module")
def times():
    return pd.read_csv(DATA / "censored.csv")


def in_range(fit, data):
    """Each row's probability, from predictions alone."""
    levels = np.array(fit.levels)
    inside = ~(levels < data[["low"]].to_numpy()) & ~(levels > data[["high"]].to_numpy())
    return (fit.predict(data).to_numpy() * inside).sum(axis=1)


def table(*cells):
    return pd.DataFrame(cells, columns=["low", "high", "x", "count"])


def censored(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    time, end = np.exp(x + rng.logistic(size=n)), np.exp(1 + rng.normal(size=n))
    low = np.where(time < 0.05, np.nan, np.minimum(time, end))
    return pd.DataFrame(
        {"low": low, "high": np.where(time < 0.05, 0.05, np.where(time > end, np.nan, time)), "x": x}
    )


def test_ratings_agree_with_the_reference(ratings):
    fit = ordfit("interval(low, high) ~ x + z", ratings)
    params = [-1.6561200952, -0.42408784278, 0.6900238742, 1.7340282218, 0.78145495528, -0.470381507]
    errors = [0.16664854254, 0.1094296962, 0.13092087781, 0.15554674781, 0.10723470527, 0.10063583276]
    assert_allclose([*fit.params, *fit.se, fit.loglik], [*params, *errors, -482.75902827], atol=1e-4)


def test_censored_times_agree_with_the_reference(times):
    """The values are those of rms::orm with Ocens. A value under a limit is the mirror image."""
    mirrored = times.assign(low=-times.high, high=-times.low, x=-times.x)
    cases = {
        "logistic": [1.0353513234, 0.2790912937, -194.56659695],
        "probit": [0.5518690704, 0.1455118364, -194.80823043],
    }
    for family, expected in cases.items():
        for data in (times, mirrored):
            fit = ordfit(FORMULA, data, family=family)
            assert_allclose([fit.coef["x"], fit.se["x"], fit.loglik], expected, atol=1e-6)


def test_margins_are_kaplan_and_meiers(times):
    fit, ordered = ordfit("interval(low, high) ~ 1", times), times.sort_values("low")
    survival = np.cumprod(1 - ordered.high.notna() / np.arange(len(times), 0, -1))[ordered.high.notna()]
    assert_allclose(special.expit(-fit.thresholds), survival[: len(fit.thresholds)], atol=1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_ranges_of_one_level_are_the_plain_fit(ratings, model):
    plain, fit = (ordfit(f"{y} ~ x", ratings, model=model) for y in ("low", "interval(low, low)"))
    pd.testing.assert_frame_equal(fit.tidy(), plain.tidy(), check_exact=True)
    assert_allclose(fit.residuals(), plain.residuals())


@pytest.mark.parametrize(
    "options",
    [{"model": model} for model in MODELS]
    + [{"model": model, "family": "cloglog", "scale": "~ z"} for model in MODELS[:3]]
    + [{"nominal": "~ z"}, {"model": "adjacent", "nominal": "~ z"}, {"thresholds": "equidistant"}],
    ids=str,
)
def test_likelihood_and_errors_follow_from_summed_probabilities(ratings, options):
    fit = ordfit(FORMULA, ratings, **options)
    assert_allclose(np.log(in_range(fit, ratings)).sum(), fit.loglik)
    direction = 0.02 * fit.se * np.random.default_rng(1).normal(size=len(fit.se))
    ahead, behind = (fit.update(fix=fit.params + sign * direction).loglik - fit.loglik for sign in (1, -1))
    assert_allclose([ahead, behind], -direction @ np.linalg.solve(fit.vcov, direction) / 2, rtol=0.02)
    assert_allclose(ahead + behind, -direction @ np.linalg.solve(fit.vcov, direction), rtol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_weights_are_repeats_and_uninformative_rows_change_nothing(ratings, model):
    repeated = pd.concat([ratings.loc[ratings.index.repeat(ratings.w)], ratings[:9].assign(low=1, high=5)])
    one, other = ordfit(FORMULA, ratings, weights="w", model=model), ordfit(FORMULA, repeated, model=model)
    assert_allclose([*one.params, *one.se, one.loglik], [*other.params, *other.se, other.loglik], atol=1e-6)


@pytest.mark.parametrize("model", MODELS[:2])
def test_random_intercept_is_the_integral(model):
    rng = np.random.default_rng(3)
    g, x = np.arange(240) // 8, rng.normal(size=240)
    y = np.digitize(x + rng.normal(size=30)[g] + rng.logistic(size=240), [-1, 0, 1])
    wide = rng.random(240) < 0.3
    data = pd.DataFrame({"low": y - wide * (y % 2), "high": y + wide * (1 - y % 2), "x": x, "g": g})
    fit = ordfit(f"{FORMULA} + (1 | g)", data, model=model)
    given = ordfit(f"{FORMULA} + offset(u)", data.assign(u=x), model=model, fix=fit.params[:-1])
    nodes, weights = special.roots_hermitenorm(40)
    by_node = [np.log(in_range(given, data.assign(u=node * fit.params.iloc[-1]))) for node in nodes]
    groups = weights / weights.sum() @ np.exp(np.reshape(by_node, (40, 30, 8)).sum(axis=2))
    assert_allclose(np.log(groups).sum(), fit.loglik, atol=1e-3)


def test_clusters_and_subsets(ratings):
    fit = ordfit(FORMULA, ratings, sampling_weights="w", cluster="g", subset="z > -2")
    assert_allclose(fit.params, ordfit(FORMULA, ratings[ratings.z > -2], weights="w").params)
    assert_allclose(fit.se["x"], fit.bootstrap(100, seed=1).se["x"], rtol=0.25)


@pytest.mark.parametrize("kind", ["ratings", "censored", "empty level"])
def test_surveys(ratings, kind):
    data, levels = ratings, None if kind == "censored" else range(1, 6)
    if kind == "censored":
        data = ratings.assign(**censored(len(ratings)))
    if kind == "empty level":
        y, is_vague = ratings.low.fillna(1).replace(3, 2), ratings.index % 7 == 0
        data = ratings.assign(low=y - (is_vague & (y == 4)), high=y + (is_vague & (y == 2)))
    columns = {f"r{g}": data.w * (data.g != g) for g in range(40)}
    data, options = data.assign(**columns), {"levels": levels, "subset": "z > -1"}
    plain = ordfit(FORMULA, data, sampling_weights="w", cluster="g", **options)
    assert (plain._estimate.optimum.touching is not None) == (kind == "empty level")
    for design, tolerance in (({"psu": "g"}, 1e-8), ({"replicates": list(columns), "method": "jk1"}, 0.1)):
        fit = ordfit(FORMULA, data, survey=ordformula.Survey("w", **design), **options)
        assert_allclose([fit.coef, fit.se[["x"]]], [plain.coef, plain.se[["x"]]], rtol=tolerance)
        assert fit.anova().p_value.iloc[0] < 0.001


def test_band_equals_the_dense_matrix(monkeypatch):
    data = censored(150).assign(w=1 + np.arange(150) % 3)
    for options in ({"family": "probit"}, {"sampling_weights": "w"}):
        banded = ordfit(FORMULA, data, **options)
        with monkeypatch.context() as patch:
            patch.setattr("ordformula.design.layout._BAND_FROM", 1000)
            dense = ordfit(FORMULA, data, **options)
        assert banded._estimate.layout.banded and not dense._estimate.layout.banded
        assert_allclose([banded.params, banded.se], [dense.params, dense.se], atol=1e-6)


def test_open_ended_ranges_take_memory_in_proportion():
    data = censored(40_000)
    tracemalloc.start()
    fit = ordfit(FORMULA, data)
    errors, peak = fit.se, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(fit.levels) > 20_000 and peak < 1000 * len(data)
    assert fit.converged and abs(fit.coef["x"] - 1) < 3 * errors["x"]


def test_two_sided_ranges_have_a_limit(tmp_path):
    def widened(n):
        data = censored(n)
        return data.assign(high=data.high * np.where(np.arange(n) % 5, 1, 2))

    fit = ordfit(FORMULA, data := widened(200))
    assert len(fit.levels) > 50
    assert_allclose(np.log(in_range(fit, data)).sum(), fit.loglik)
    fit.save(tmp_path / "model.json")
    for other in (ordformula.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(
            *(one.predict(data, type="mean", interval=True) for one in (other, fit))
        )
    with pytest.raises(OrdformulaError, match="closed at both ends the limit is 200"):
        ordfit(FORMULA, widened(1000))


@pytest.mark.parametrize("n", [60, 600])
def test_current_status_margins_are_the_isotonic_regression(n):
    rng = np.random.default_rng(2)
    visit = np.sort(rng.normal(size=n))
    is_past = rng.normal(size=n) < visit
    data = pd.DataFrame({"low": np.where(is_past, np.nan, visit), "high": np.where(is_past, visit, np.nan)})
    fit, share = ordfit("interval(low, high) ~ 1", data), optimize.isotonic_regression(is_past).x
    assert fit.converged and "estimated probability of 0" in " ".join(str(fit.summary()).split())
    assert_allclose(fit.loglik, np.log(np.where(is_past, share, 1 - share)).sum(), atol=1e-4)


EMPTY_MIDDLE = table(
    (1, 1, 0, 20), (2, 2, 0, 30), (2, 3, 0, 3), (3, 4, 0, 2), (4, 4, 0, 20),
    (1, 1, 1, 10), (2, 2, 1, 20), (2, 3, 1, 2), (3, 4, 1, 3), (4, 4, 1, 40),
)  # fmt: skip


@pytest.mark.parametrize("model", MODELS)
def test_a_level_of_zero_mass_leaves_the_fit_without_it(model):
    options = {"weights": "count", "model": model}
    without = ordfit("y ~ x", EMPTY_MIDDLE.assign(y=[1, 2, 2, 4, 4] * 2), **options)
    if model == "cumulative":
        fit = ordfit(FORMULA, EMPTY_MIDDLE, levels=[1, 2, 3, 4], **options)
        assert fit.converged
        assert_allclose(fit.se["x"], without.se["x"], rtol=1e-5)
        assert_allclose(
            fit.confint(method="profile").loc["x"], without.confint(method="profile").loc["x"], atol=1e-4
        )
    else:
        with pytest.warns(OrdformulaWarning) as caught:
            fit = ordfit(FORMULA, EMPTY_MIDDLE, levels=[1, 2, 3, 4], **options)
        assert any("estimated probability of 0" in str(one.message) for one in caught)
    assert_allclose(fit.predict()[3], 0, atol=1e-6)
    if model != "adjacent":  # there the empty level still doubles a step
        assert_allclose(fit.loglik, without.loglik, atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_separation(model):
    common = [(1, 1, 0, 9), (2, 2, 0, 8), (3, 3, 0, 7), (4, 4, 0, 9), (2, 3, 0, 4)]
    options = {"weights": "count", "model": model}
    with pytest.warns(OrdformulaWarning, match="No finite estimate"):
        fit = ordfit(FORMULA, table(*common, (3, 4, 1, 6), (2, 4, 1, 3)), **options)
    # Unordered, any of the effects could take those rows to level 3 or to level 4.
    assert_allclose(fit.params.iloc[3:], np.nan if model == "multinomial" else np.inf)
    assert_allclose(fit.loglik, ordfit("interval(low, high) ~ 1", table(*common), **options).loglik)
    if model != "multinomial":  # one range that excludes the top level is enough
        finite = ordfit(FORMULA, table(*common, (3, 4, 1, 600), (1, 3, 1, 1)), **options)
        assert finite.converged and np.isfinite(finite.se).all()


def test_labels_infinities_and_expressions(ratings, times):
    names = ["none", "mild", "moderate", "severe", "extreme"]
    labels = ratings.assign(
        low=ratings.low.map(dict(enumerate(names[1:], 2))), high=ratings.high.map(dict(enumerate(names, 1)))
    )
    expected, kind = ordfit(FORMULA, ratings).params, pd.CategoricalDtype(names, ordered=True)
    assert_allclose(ordfit(FORMULA, labels, levels=names, missing="raise").params, expected)
    assert_allclose(ordfit(FORMULA, labels.astype({"low": kind, "high": kind})).params, expected)
    with pytest.raises(OrdformulaError, match="levels="):
        ordfit(FORMULA, labels)
    expected, events = ordfit(FORMULA, times).params, times.assign(died=times.high.notna(), count=2)
    assert_allclose(ordfit(FORMULA, times.astype({"low": str})).params, expected)
    assert_allclose(ordfit(FORMULA, times.fillna(np.inf)).params, expected)
    assert_allclose(ordfit(FORMULA, times.fillna(-1), na_values=[-1]).params, expected)
    assert_allclose(
        ordfit("interval(low, ifelse(died, low, np.nan)) ~ x", events, weights="count").params, expected
    )
    assert_allclose(
        ordfit("interval(high=log(high), low=log(low)) ~ x", events, weights="count").params, expected
    )


def test_a_row_with_neither_end_is_missing(ratings):
    data = pd.concat([ratings, ratings[:3].assign(low=np.nan, high=np.nan)], ignore_index=True)
    assert ordfit(FORMULA, data).nobs == len(ratings)
    with pytest.raises(OrdformulaError, match="missing values"):
        ordfit(FORMULA, data, missing="raise")


def test_brackets_are_levels_with_their_midpoints():
    data = table((np.nan, 10, 0, 1), (10, 20, 0, 2), (20, 40, 0, 3), (40, np.nan, 0, 4))
    with pytest.raises(OrdformulaError, match="end where others begin"):
        ordfit("interval(low, high) ~ 1", data, weights="count")
    fit = ordfit("interval(low + 1, high) ~ 1", data, weights="count")
    assert fit.levels == [10, 20, 40, 41]
    assert_allclose(fit.predict(type="mean"), np.average([10, 15.5, 30.5, 41], weights=data["count"]))


def test_ranges_that_cannot_be_fitted(ratings):
    with pytest.raises(OrdformulaError, match="low end is above the high end"):
        ordfit("interval(high, low) ~ x", ratings)
    with pytest.raises(OrdformulaError, match="needs two columns"):
        ordfit("interval(low) ~ x", ratings)
    options = {"formula": "interval(low, high) ~ 1", "levels": list("abc"), "weights": "count"}
    with pytest.raises(OrdformulaError, match="tells the levels 'b', 'c' apart"):
        ordfit(data=table(("a", "a", 0, 5), ("b", "c", 0, 5), ("c", "c", 0, 0)), **options)
    with pytest.raises(OrdformulaError, match="a value in common"):
        ordfit(data=table(("a", "b", 0, 5), ("b", "c", 0, 5)), **options)
    with pytest.warns(OrdformulaWarning, match="have probability 0: 'c'"):
        ordfit(data=table(("a", "a", 0, 5), ("b", "b", 0, 5), ("b", "c", 0, 5)), **options)


def test_what_needs_single_levels_is_refused(ratings):
    fit = ordfit(FORMULA, ratings)
    for name in ("gof", "residuals", "classification", "pseudo_r2", "test_parallel"):
        with pytest.raises(OrdformulaError, match="known only as a range"):
            getattr(fit, name)()
    for kind in ("observed", "residuals", "qq"):
        with pytest.raises(OrdformulaError, match="known only as a range"):
            fit.plot(kind)
    for options in ({"method": "wls"}, {"information": "expected"}):
        with pytest.raises(OrdformulaError, match=r"interval\(\)"):
            fit.update(**options)
    with pytest.raises(OrdformulaError, match="not have the same response"):
        ordformula.anova(ordfit("low ~ 1", ratings), fit)
    with pytest.raises(OrdformulaError, match="in memory"):
        fit.update(data=pytest.importorskip("dask.dataframe").from_pandas(ratings, npartitions=2))


def test_resampling_and_simulation(ratings):
    for data in (ratings, censored(300)):
        fit = ordfit(FORMULA, data)
        assert_allclose(fit.bootstrap(100, seed=1).se["x"], fit.se["x"], rtol=0.25)
        assert set(fit.simulate(seed=1).sim_1) <= set(fit.levels)


def test_many_levels_get_few_starts(monkeypatch):
    """A start costs the rows times the square of the levels."""
    counts = []
    monkeypatch.setattr(Multistart, "explore", lambda search, starts, fewest, most, _: counts.append(most))
    rng = np.random.default_rng(0)
    y = np.arange(1000) % 60
    data = {"x": rng.normal(size=1000), "low": y, "high": np.minimum(y + (rng.random(1000) < 0.3), 59)}
    ordfit("interval(low, high) ~ x", data, model="continuation")
    assert max(counts) <= 6


@pytest.mark.parametrize("term", ["np.log({})", "sqrt({}) + 1", "I({} ** 0.5)"])
@pytest.mark.parametrize("ends", [(-1.0, 2), (2, -9.0)])
def test_an_end_that_cannot_be_computed_is_not_open(term, ends):
    data = {"low": [ends[0], 1, 2, 3, 4, 2], "high": [ends[1], 1, 2, 3, np.nan, 3]}
    with pytest.raises(OrdformulaError, match=r"One end .* in 1 of its rows"):
        ordfit(f"interval({term.format('low')}, {term.format('high')}) ~ 1", data)


@pytest.mark.parametrize(
    "high", ["np.log(high)", "ifelse(died, np.log(low), np.nan)", "np.log(low.where(died > 0))"]
)
def test_an_expression_may_leave_an_end_open(high):
    data = pd.DataFrame({"low": [1, 2, 3, 4, 2.5, -1], "high": [1, 2, 3, 4, np.nan, 1], "n": [1] * 5 + [0]})
    fit = ordfit(f"interval(np.log(low), {high}) ~ 1", data.assign(died=data.high.notna()), weights="n")
    assert fit.loglik == pytest.approx(ordfit("interval(low, high) ~ 1", data, weights="n").loglik)


def test_rows_in_which_neither_end_can_be_computed_are_refused():
    data = {"low": [-1.0, 1, 2, 3, 4, 2], "high": [-0.5, 1, 2, 3, np.nan, 3]}
    with pytest.raises(OrdformulaError, match=r"Neither end .* in 1 of its rows"):
        ordfit("interval(np.log(low), np.log(high)) ~ 1", data)
