"""performance(), validate() and the calibration plot."""

import itertools
import warnings
from functools import partial
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from ordformula import OrdformulaError, OrdformulaWarning, Survey, datasets, load, ordfit
from ordformula.backends.dask import reading
from ordformula.fitted.capabilities import Capability
from ordformula.inference.checks import validation
from ordformula.inference.checks.concordance import somers_d
from ordformula.inference.checks.resampling import Resampler

QUIET = pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")
KINDS = [
    {}, {"scale": "~ w"}, {"nominal": "~ g"}, {"family": "loggamma"}, {"model": "adjacent"},
    {"model": "continuation", "family": "cloglog"}, {"model": "multinomial"}, {"thresholds": "equidistant"},
]  # fmt: skip


@pytest.fixture
def data(ratings):
    row = np.arange(len(ratings))
    return ratings.assign(n=row % 3, share=0.5 + row % 7, psu=row % 20, stratum=row % 20 // 5)


def assert_same(ours, expected, tolerance=1e-6):
    pd.testing.assert_frame_equal(ours, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("n_levels", [2, 5, 17, 300])
def test_concordance_counts_the_pairs(n_levels):
    rng = np.random.default_rng(n_levels)
    y, weight = rng.integers(n_levels, size=400), rng.uniform(size=400)
    x = (y / n_levels + rng.normal(size=400)).round(1)
    pairs = np.outer(weight, weight) * (y[:, None] > y)
    assert somers_d(x, y, weight) == pytest.approx((pairs * np.sign(x[:, None] - x)).sum() / pairs.sum())


@QUIET
@pytest.mark.parametrize("options", KINDS, ids=str)
def test_measures_follow_from_the_predictions(data, options):
    fit, new = ordfit("y ~ x + g", data[:250], **options), data[250:]
    shares, own = fit.predict(new).to_numpy(), np.eye(4)[new.y - 1]
    expected = {
        "log_loss": -np.log(shares[own == 1]).mean(),
        "brier": np.square(shares - own).sum(axis=1).mean(),
        "accuracy": (fit.predict(new, "class") == new.y).mean(),
    }
    if options.get("model") != "multinomial":
        expected["ranked_probability"] = np.square((shares - own).cumsum(axis=1)[:, :-1]).mean()
        expected["somers_d"] = stats.somersd(new.y, fit.predict(new, "mean")).statistic
        expected["c_index"] = (1 + expected["somers_d"]) / 2
        expected["mean_absolute_error"] = (fit.predict(new, "quantile") - new.y).abs().mean()
    assert fit.performance(new).estimate.drop("calibration_slope").to_dict() == pytest.approx(expected)
    if options.keys().isdisjoint({"scale", "thresholds"}):  # the score equations
        assert fit.performance().estimate["calibration_slope"] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, "y > 0"),
        ({}, "y != 2"),
        ({}, "y > 2"),
        ({"family": "cauchit"}, "y < 4"),
        ({"model": "adjacent"}, "y > 0"),
    ],
)
def test_slope_is_that_of_a_fit_to_the_linear_predictor(data, options, rows):
    fit, new = ordfit("y ~ x + g + w", data[:100], **options), data[100:].query(rows)
    refit = ordfit("y ~ eta", new.assign(eta=fit.predict(new, "latent")), **options)
    assert fit.performance(new).estimate["calibration_slope"] == pytest.approx(refit.coef["eta"], rel=1e-4)


def test_equal_predictions_have_no_slope(data):
    found = ordfit("y ~ 1", data).performance(data[:90]).estimate
    assert found["c_index"] == 0.5 and np.isnan(found["calibration_slope"])


@pytest.mark.parametrize(
    "options", [{"weights": "n"}, {"sampling_weights": "n"}, {"survey": Survey("n", psu="psu")}]
)
def test_weights_are_repeated_rows_also_when_saved_or_partitioned(data, options, tmp_path):
    long = data.loc[data.index.repeat(data.n)]
    fit, plain = ordfit("y ~ x + g", data, **options), ordfit("y ~ x + g", long)
    assert_same(fit.performance(), plain.performance())
    new, expected = data[:150].drop(columns="psu"), plain.performance(long.loc[:149])
    fit.save(tmp_path / "fit.json")
    for model in (fit, load(tmp_path / "fit.json")):
        assert_same(model.performance(new), expected)
        assert_same(model.performance(new.drop(columns="n"), weights=new.n / 7), expected)
        assert_same(model.performance(dd.from_pandas(new, 3)), expected)
        with pytest.raises(OrdformulaError, match=r"'n'.*weights="):
            model.performance(new.drop(columns="n"))


@pytest.mark.parametrize("model", ["cumulative", "adjacent", "multinomial"])
def test_a_dask_fit_sums_over_its_partitions(data, model, monkeypatch):
    monkeypatch.setattr(reading, "MOST_CELLS", 10)
    frame = dd.from_pandas(data.sort_values("y", ignore_index=True), 3)  # so each lacks some levels
    fit, plain = (ordfit("y ~ x + g", rows, model=model, subset="w > -1") for rows in (frame, data))
    assert not fit._estimate.can(Capability.ROWS)
    pd.testing.assert_frame_equal(fit.performance(), plain.performance(), rtol=1e-5)
    new = data.assign(x=data.x + data.w)
    pd.testing.assert_frame_equal(fit.performance(dd.from_pandas(new, 3)), plain.performance(new), rtol=1e-5)


@pytest.mark.parametrize("method", ["ml", "wls"])
def test_counts_are_their_observations(data, method, tmp_path):
    wide = pd.crosstab(data.g, data.y).add_prefix("n").reset_index()
    fit = ordfit("cbind(n1, n2, n3, n4) ~ g", wide, method=method)
    fit.save(tmp_path / "fit.json")
    long = ordfit("y ~ g", data, method=method)
    for ours in (fit.performance(), fit.performance(wide), load(tmp_path / "fit.json").performance(wide)):
        assert_same(ours, long.performance())
    assert -0.02 < fit.validate(10, "cv", seed=0).optimism["log_loss"] < 0


def test_random_effects_are_as_in_predict():
    wine = datasets.load("wine")
    fit = ordfit("rating ~ temp + (1 | judge)", wine, quadrature=1)
    for new, random in [
        (None, None),
        (None, "typical"),
        (wine[5:], None),
        (wine.drop(columns="judge"), None),
    ]:
        shares = fit.predict(new, random=random)
        own = shares.to_numpy()[np.arange(len(shares)), wine.rating.astype(int)[shares.index] - 1]
        assert fit.performance(new, random=random).estimate["log_loss"] == pytest.approx(-np.log(own).mean())


def test_incomplete_rows_are_left_out(data):
    fit = ordfit("y ~ x + g", data, na_values=[99])
    new = data.assign(x=data.x.mask(data.index < 5), y=data.y.mask(data.index > 300, 99))
    assert_same(fit.performance(new), fit.performance(data[5:301]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda fit, data: fit.performance(data.assign(y=data.y + 1)),
            "'y' has levels that the fit has not seen.*5",
        ),
        (lambda fit, data: fit.update(levels=range(6)).performance(data.assign(y=0)), "has not seen"),
        (lambda fit, data: fit.performance(data.assign(g="z")), "'g' has levels that the fit has not seen"),
        (lambda fit, data: fit.performance(data.drop(columns="y")), "'y'"),
        (lambda fit, data: fit.performance(data[:0]), "no complete row"),
        (lambda fit, data: fit.performance(weights="n"), "only to new data"),
        (lambda fit, data: fit.performance(random="typical"), "random term"),
        (lambda fit, data: fit.update("y ~ g", method="wls", model="mean").performance(), "mean score"),
        (lambda fit, data: fit.update("interval(y, y + n) ~ x").performance(), "performance.*range"),
        (lambda fit, data: fit.update("interval(y, y + n) ~ x").validate(), "validate.*range"),
        (
            lambda fit, data: fit.update(data=[data, data.assign(x=data.x + data.w / 9)]).validate(),
            "validate",
        ),
        (lambda fit, data: fit.update("dose ~ x").validate(), "Group its values"),
        (lambda fit, data: fit.validate(25, "cv"), "multiple of 10"),
        (lambda fit, data: fit.validate(method="boot"), "bootstrap"),
        (
            lambda fit, data: fit.update(
                survey=Survey("share", replicates=["dose", "a"], scale=1),
                data=data.assign(a=data.share + data.n, dose=data.share + data.psu / 9),
            ).validate(),
            "replicate weights",
        ),
    ],
)
@QUIET
def test_refusals(data, call, message):
    with pytest.raises(OrdformulaError, match=message):
        call(ordfit("y ~ x + g", data), data)


@QUIET
@pytest.mark.parametrize(
    "options",
    [
        *KINDS,
        {"cluster": "psu"},
        {"sampling_weights": "share"},
        {"fix": {"x": 0.2}},
        {"penalty": "ridge"},
        {"penalty": "firth"},
        {"penalty": "lasso", "strength": 0.02},
        {"formula": "y ~ s(psu, k=5) + x"},
        {"formula": "y ~ x + offset(w)"},
    ],
    ids=str,
)
def test_bootstrap_is_new_fits_to_the_resamples(data, options):
    fit = ordfit(data=data, **{"formula": "y ~ x + g", **options})
    source, rng, gaps = Resampler(fit._estimate, False), np.random.default_rng(3), []
    for _ in range(2):
        drawn = source.draw(rng)
        times = np.bincount(drawn, minlength=20)[data.psu] if "cluster" in options else drawn
        refit = fit.update(data=data.loc[data.index.repeat(times)])
        gaps.append(refit.performance().estimate - refit.performance(data).estimate)
    table = fit.validate(2, seed=3)
    assert table.apparent.tolist() == pytest.approx(fit.performance().estimate.tolist())
    assert table.optimism.tolist() == pytest.approx((sum(gaps) / 2).tolist(), abs=2e-4)
    assert table.corrected.equals(table.apparent - table.optimism)


@QUIET
@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ x", {"cluster": "stratum"}), ("y ~ x + (1 | stratum)", {"quadrature": 1})]
)
def test_folds_leave_out_whole_groups(data, formula, options):
    data = data.assign(y=np.minimum(data.y + (data.stratum == 0) * (data.n > 0), 4))
    fit = ordfit(formula, data, **options)
    each = [
        fit.update(data=data[data.stratum != own]).performance(rows[["x", "y"]])
        for own, rows in data.groupby("stratum")
    ]
    expected = (sum(each) / 4).estimate[["log_loss", "brier"]].tolist()
    assert fit.validate(4, "cv").corrected[["log_loss", "brier"]].tolist() == pytest.approx(
        expected, abs=1e-4
    )


def test_folds_divide_the_observations_and_each_level(data):
    source = Resampler(ordfit("y ~ g", data, weights="n")._estimate, False)
    held_out = np.array([weight for _, weight in source.folds(10, np.random.default_rng(0))])
    assert (held_out.sum(axis=0) == source.rows.frequency).all()
    assert np.ptp(held_out @ np.eye(4)[source.rows.y], axis=0).max() <= 1


@pytest.mark.parametrize("options", [{}, {"scale": "~ w"}])
def test_psus_are_drawn_within_strata(data, options):
    fit = ordfit("y ~ x", data, survey=Survey("share", psu="psu", strata="stratum"), **options)
    source, rng = Resampler(fit._estimate, False).rescaled(), np.random.default_rng(0)
    weights = source.weights(source.draw(rng))
    ratios = pd.Series(weights / data.share).groupby([data.stratum, data.psu]).mean()
    assert np.ptp(ratios.groupby("stratum").sum()) < 1e-12
    refit = ordfit("y ~ x", data, sampling_weights=weights, **options)
    second = ordfit("y ~ x", data, sampling_weights=source.weights(source.draw(rng)), **options)
    gaps = sum(one.performance() - one.performance(data, "share") for one in (refit, second)) / 2
    assert fit.validate(2, seed=0).optimism.tolist() == pytest.approx(gaps.estimate.tolist(), abs=2e-4)
    assert fit.validate(5, "cv", seed=0).optimism["log_loss"] < 0


@pytest.mark.parametrize("method", ["bootstrap", "cv"])
def test_failed_and_separated_resamples_are_reported(data, method):
    rare = data.assign(y=data.y.mask(data.index == 9, 5))
    with pytest.warns(OrdformulaWarning, match=r"of 10 resamples failed.*level of 'y' was absent"):
        table = ordfit("y ~ x", rare).validate(10, method, seed=0)
    assert sum(table.attrs["failures"].values()) > 0 and np.isfinite(table).all(axis=None)
    few = data.assign(z=data.index.isin([*data.index[data.y == 4][:6], data.y.idxmin()]))
    with pytest.warns(OrdformulaWarning, match="log_loss or calibration_slope had no finite value"):
        assert np.isfinite(ordfit("y ~ x + z", few).validate(10, method, seed=0).corrected["brier"])


def test_calibration_plot_has_the_shares_of_each_group(data):
    fit, new = ordfit("y ~ g", data[:200]), data[200:]
    lines = fit.plot("calibration", Figure().subplots(), data=new, weights="share").lines[1:]
    for level, line in zip([1, 2, 3], lines, strict=True):
        chance = fit.predict(new, "exceedance")[level].round(12)
        shares = (new.share * (new.y > level)).groupby(chance).sum() / new.share.groupby(chance).sum()
        assert line.get_xydata() == pytest.approx(shares.reset_index().to_numpy())
    for other, count in [(fit.update(model="multinomial"), 4), (fit.update("dose ~ x"), 3)]:
        assert len(other.plot("calibration", Figure().subplots()).lines) == count + 1


@pytest.mark.parametrize("strength", [None, 0.1])
def test_a_ridge_is_reweighted_as_a_new_fit_would_be(strength):
    """Each half has the same columns, and so the same standard deviations."""
    rng = np.random.default_rng(0)
    x = np.tile(rng.normal(size=(60, 3)), (2, 1))
    data = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + rng.logistic(size=120) > 0)
    first = np.arange(120) < 60
    fit = ordfit("y ~ .", data, penalty="ridge", strength=strength)._estimate
    half = ordfit("y ~ .", data[first], penalty="ridge", strength=strength)
    found = validation._Refits(fit, 2, False)._reweighted(first[fit.rows.source] * 1.0)
    np.testing.assert_allclose(found.parameters.natural(found.x), half.params, atol=1e-4)


def test_a_ridge_predicts_a_level_that_its_resample_lacks(data):
    data = data.assign(rare=np.minimum(np.arange(len(data)), 12))
    fit = ordfit("y ~ x + C(rare)", data, penalty="ridge")
    assert fit.validate(4, seed=0).attrs["failures"] == {}
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(OrdformulaError, match=r"Every resample failed.*level of a predictor"),
    ):
        ordfit("y ~ x + C(rare)", data.assign(rare=np.minimum(np.arange(len(data)), 24))).validate(10_000)


def test_a_wide_ridge_is_cross_validated_because_the_bootstrap_finds_signal_in_noise():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 80))).add_prefix("x").assign(y=np.arange(60) % 3)
    fit = ordfit("y ~ .", data, penalty="ridge", strength=1)
    with pytest.warns(OrdformulaWarning, match="under 10 observations for each parameter"):
        assert fit.validate(5, "bootstrap", seed=0).corrected["c_index"] > 0.7
    with warnings.catch_warnings(action="ignore"):  # the apparent slope is infinite
        table = fit.validate(15, seed=0)
    assert (table.attrs["method"], table.attrs["n"]) == ("cv", 10)
    assert table.corrected["c_index"] == pytest.approx(0.5, abs=0.12)


@QUIET
def test_a_folds_own_level_does_not_count_against_the_concordance(data):
    data = data.assign(y=np.minimum(data.y + data.stratum, 4))
    table = ordfit("y ~ 1", data, cluster="stratum").validate(4, "cv", seed=0)
    assert table.corrected["c_index"] == pytest.approx(0.5) and table.optimism["log_loss"] < 0


def test_a_validation_that_would_take_hours_ends_at_once(data, monkeypatch):
    monkeypatch.setattr(
        validation, "time", SimpleNamespace(process_time=partial(next, itertools.count(0, 360)))
    )
    fit = ordfit("y ~ x", data)
    with pytest.raises(OrdformulaError, match=r"about 20 hours.*Use n=20 or less"):
        fit.validate(200)
    assert fit.validate(20).attrs["n"] == 20
