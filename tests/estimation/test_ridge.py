import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ordformula
from ordformula import OrdformulaError, OrdformulaWarning, Survey, ordfit
from ordformula.estimators.penalized.row_space import RowSpace

TABLES = Path(__file__).parents[1] / "reference" / "tables"


def ridge(formula, data, **options):
    return ordfit(formula, data, penalty="ridge", **options)


def same_predictions(one, other, tolerance=1e-7):
    columns = ["estimate", "std_error"]
    tables = (fit.predict(interval=True)[columns].to_numpy() for fit in (one, other))
    np.testing.assert_allclose(*tables, atol=tolerance)
    assert (one.strength, one.edf) == pytest.approx((other.strength, other.edf), rel=100 * tolerance)


def test_the_default_strength_is_that_of_mgcv():
    """gam(HG ~ X, binomial, paraPen = list(X = list(diag(3))), method = "REML") on standardized columns."""
    fit = ridge("HG ~ NV + PI + EH", pd.read_csv(TABLES / "endometrial.csv"))
    assert (fit.strength, fit.edf) == pytest.approx((0.0042461762, 3.6501986), rel=2e-3)
    assert fit.aic == pytest.approx(2 * fit.edf - 2 * fit.loglik)
    assert "chosen by the marginal likelihood" in str(fit.summary())


@pytest.mark.parametrize("options", [{}, {"nominal": "~ w"}, {"family": "genlogistic"}])
def test_a_strength_of_zero_is_maximum_likelihood(ratings, options):
    fit, plain = ridge("y ~ x + g", ratings, strength=0, **options), ordfit("y ~ x + g", ratings, **options)
    pd.testing.assert_frame_equal(fit.vcov, plain.vcov)
    assert (fit.strength, fit.aic) == (0, plain.aic) and fit.params.equals(plain.params)


def test_more_columns_than_rows_meet_the_optimality_conditions():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(60, 150)) + rng.normal(size=(60, 1))
    y = (x.mean(axis=1) + rng.logistic(size=60) > 0).astype(int)
    fit = ridge("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y))
    chance = expit(x @ fit.coef.to_numpy() - fit.thresholds.iloc[0])
    np.testing.assert_allclose(x.T @ (y - chance) / 60, fit.strength * x.var(axis=0) * fit.coef, atol=1e-8)
    assert fit.loglik == pytest.approx(np.log(np.where(y, chance, 1 - chance)).sum())
    assert fit.converged and 1 < fit.edf < 60 and (fit.se > 0).all()


@pytest.mark.parametrize("strength", [None, 0.05])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + {g} * h + {g}:x", {}),
        ("y ~ x + h", {"nominal": "~ {g}", "model": "adjacent"}),
        ("y ~ x + {g}", {"nominal": "~ {g}", "thresholds": "equidistant"}),
        ("y ~ x + {g}", {"scale": "~ {g} + x"}),
        ("y ~ x + {g} + h", {"model": "multinomial"}),
    ],
)
def test_units_and_codings_change_nothing(ratings, formula, options, strength):
    def fitted(g, data, **more):
        spelt = {name: value.format(g=g) for name, value in options.items()}
        return ridge(formula.format(g=g), data, strength=strength, **spelt, **more)

    data = ratings.assign(h=np.where(ratings.w > 0, "p", "q"))
    other = data.assign(x=1000 * data.x + 5000, h=pd.Categorical(data.h, ["q", "p"]))
    reference = {"reference": 2} if options.get("model") == "multinomial" else {}
    same_predictions(fitted("g", data), fitted("C(g, contr.sum)", other, **reference), 1e-6)


def test_the_search_reaches_the_maximum_of_a_flat_marginal_likelihood():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(40, 160))
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), (x[:, 0] + rng.logistic(size=40) > 0).astype(int)
    data, design = pd.DataFrame(x).add_prefix("x").assign(y=y), np.column_stack([-np.ones(40), x])

    def laplace(strength):
        fit, weight = ridge("y ~ .", data, strength=strength), 40 * strength
        chance = expit(design @ fit.params.to_numpy())
        information = design.T * chance * (1 - chance) @ design + np.diag([0] + [weight] * 160)
        return (
            fit.loglik
            - (weight * fit.coef @ fit.coef - 160 * np.log(weight) + np.linalg.slogdet(information)[1]) / 2
        )

    chosen = ridge("y ~ .", data).strength
    assert laplace(chosen) > max(laplace(chosen / 2), laplace(chosen * 2)) - 1e-3


def test_complete_separation_has_a_finite_estimate():
    x = np.linspace(-1, 1, 20)
    fit = ridge("y ~ x", {"x": x, "y": (x > 0).astype(int)})
    assert fit.converged and fit.strength == pytest.approx(0.01 / 20) and "still rising" in str(fit.summary())


def test_a_factor_of_two_levels_is_its_indicator(ratings):
    data = ratings.assign(b=(ratings.g == "b").astype(float))
    same_predictions(ridge("y ~ x + C(b)", data), ridge("y ~ x + b", data))


def test_a_sparse_factor_has_finite_effects_whatever_its_reference(ratings):
    data = ratings.assign(site=np.random.default_rng(0).integers(150, size=len(ratings)))
    fit = ridge("y ~ x + C(site)", data)
    assert fit.converged and np.isfinite(fit.params).all()
    same_predictions(fit, ridge("y ~ x + C(-site)", data))


def test_only_columns_that_say_nothing_are_aliased(ratings):
    with pytest.warns(OrdformulaWarning, match="Aliased.*'one'"):
        fit = ridge("y ~ x + I(2 * x) + one", ratings.assign(one=1.0), strength=0.1)
    assert fit.coef["x"] == pytest.approx(2 * fit.coef["I(2 * x)"])
    assert 2 * fit.coef["x"] == pytest.approx(ridge("y ~ x", ratings, strength=0.05).coef["x"])


def test_nominal_effects_shrink_towards_a_common_effect(ratings):
    alone = ridge("y ~ 1", ratings, nominal="~ x", strength=1e6).params.filter(like=": x")
    np.testing.assert_allclose(alone, ordfit("y ~ x", ratings).coef["x"], rtol=1e-5)
    both = ridge("y ~ x", ratings, nominal="~ x", strength=1e6).params.filter(like=": x")
    np.testing.assert_allclose(both, 0, atol=1e-5)


def test_frequencies_are_repeated_rows(ratings):
    counts = 1 + np.arange(len(ratings)) % 3
    fit = ridge("y ~ x + g", ratings, weights=counts, scale="~ w")
    repeated = ridge("y ~ x + g", ratings.loc[ratings.index.repeat(counts)], scale="~ w")
    pd.testing.assert_frame_equal(fit.tidy(), repeated.tidy(), rtol=1e-5)


def test_effects_that_are_shrunk_away_keep_their_uncertainty(ratings):
    data = pd.concat([ratings.assign(u=u, v=v) for u in (-1, 1) for v in (-1, 1)])
    fit = ridge("y ~ u + v", data)
    assert fit.edf == pytest.approx(3, abs=1e-3)
    assert (fit.se[["u", "v"]] > ordfit("y ~ u + v", data).se[["u", "v"]] / 2).all()


def test_no_test_is_claimed(ratings, tmp_path):
    fit = ridge("y ~ x + g", ratings)
    fit.save(tmp_path / "model.json")
    for one in (fit, ordformula.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert (one.strength, one.edf, one.loglik) == (fit.strength, fit.edf, fit.loglik)
        for table in (one.tidy(), one.means("g").pairs()):
            assert table["p_value"].isna().all() and table["conf_low"].notna().all()
        with pytest.raises(OrdformulaError, match="ridge"):
            one.wald("x = 0")
    assert fit.effects("x")["p_value"].isna().all() and "p-value" not in str(fit.summary())
    for refused in (
        *(fit.anova, fit.gof, fit.test_parallel, fit.vif, lambda: fit.groups("g"), lambda: fit.profile("x")),
        *(lambda: fit.confint(method="profile"), lambda: ordformula.anova(fit, fit.update(". ~ . - g"))),
    ):
        with pytest.raises(OrdformulaError, match="ridge"):
            refused()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "g"}, "cluster="),
        ({"sampling_weights": "dose"}, "sampling_weights="),
        ({"survey": Survey("dose")}, "survey="),
        ({"family": "genlogistic"}, "estimated shape"),
        ({"formula": "y ~ power(dose)"}, "power"),
        ({"formula": "y ~ x + (1 | g)"}, "random term"),
        ({"formula": "y ~ 1"}, "no effect"),
        ({"fix": {"x": 1}}, "offset"),
    ],
)
def test_refusals(ratings, options, message):
    with pytest.raises(OrdformulaError, match=message):
        ridge(**{"formula": "y ~ x", "data": ratings} | options)


def wide_table(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    y = np.digitize(2 * x.mean(axis=1) + rng.logistic(size=n_rows), [-1, 1])
    return pd.DataFrame(x).add_prefix("x").assign(y=y, g=rng.choice(list("abcd"), n_rows))


@pytest.mark.parametrize("options", [{}, {"model": "multinomial"}, {"family": "genlogistic", "shape": 2}])
def test_the_space_of_the_rows_gives_the_fit_on_all_the_columns(options, monkeypatch):
    data = wide_table(25, 40)
    reduced = ridge("y ~ . + g:x0", data, **options)
    assert reduced._estimate.estimator.small.x.size < len(reduced.params)
    monkeypatch.setattr(RowSpace, "of", lambda *_: None)
    whole = ridge("y ~ . + g:x0", data, **options)
    same_predictions(reduced, whole, 1e-6)
    np.testing.assert_allclose(reduced.vcov, whole.vcov, atol=1e-6)


@pytest.mark.parametrize("options", [{"family": "cauchit"}, {"scale": "~ x0 + x1"}])
def test_choosing_the_strength_widens_errors_little_where_the_likelihood_is_not_concave(options):
    data = wide_table(40, 25)
    chosen = ridge("y ~ .", data, **options)
    ratios = chosen.se / ridge("y ~ .", data, strength=chosen.strength, **options).se
    assert ratios.between(1, 2).all()


def test_a_weak_signal_that_is_shrunk_away_keeps_its_intervals_under_heavy_tails():
    rng = np.random.default_rng(4)
    x, effects = rng.normal(size=(60, 20)), rng.normal(0, 0.3, 20)
    data = pd.DataFrame(x).add_prefix("x")
    data["y"] = np.digitize(x @ effects + rng.standard_cauchy(60), [-1, 1])
    low, high = ridge("y ~ .", data, family="cauchit").confint().to_numpy()[2:].T
    assert ((low < effects) & (effects < high)).mean() >= 0.9
