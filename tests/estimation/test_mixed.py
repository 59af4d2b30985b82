import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from ordformula import OrdformulaError, OrdformulaWarning, ordfit
from ordformula.estimators.mixed import limits
from ordformula.fitted.random import effects as mixed

FOLDER = Path(__file__).parent / "mixed_data"
RATINGS = pd.read_csv(FOLDER / "ratings.csv")
FEW = RATINGS[RATINGS.subject <= 16]
CLMM = json.loads((FOLDER / "clmm.json").read_text())
SLOPES = "y ~ x + t + (1 + t | subject)"
COR = "cor: subject: Intercept, t"


@cache
def fitted(formula, **options):
    return ordfit(formula, RATINGS, **options)


def simulated(seed, groups, size, sd, cuts=(-1, 1)):
    rng = np.random.default_rng(seed)
    g, x = np.arange(groups * size) // size, rng.normal(size=groups * size)
    latent = x + sd * rng.normal(size=groups)[g] + rng.logistic(size=len(g))
    return pd.DataFrame({"y": np.digitize(latent, cuts), "x": x, "g": g, "t": np.arange(len(g)) % size})


def hessian(function, at, step=2e-3):
    steps = step * np.eye(len(at))
    return np.array(
        [
            [
                function(at + a + b) - function(at + a - b) - function(at - a + b) + function(at - a - b)
                for b in steps
            ]
            for a in steps
        ]
    ) / (4 * step**2)


def gradient(function, at, step=1e-4):
    return np.array([function(at + a) - function(at - a) for a in step * np.eye(len(at))]) / (2 * step)


@pytest.mark.parametrize("case", CLMM, ids=lambda case: f"{case['formula']} {case['family']}")
def test_agrees_with_clmm(case):
    fit = fitted(case["formula"], family=case["family"], quadrature=case["quadrature"])
    assert fit.converged
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-5)
    assert list(fit.params[:5]) == pytest.approx(case["fixed"], abs=2e-4)
    assert sorted(fit.params.filter(like="sd: ")) == pytest.approx(case["sd"], abs=2e-4)
    assert list(fit.params.filter(like="cor: ")) == pytest.approx(case["cor"], abs=2e-4)
    effects = fit.ranef()
    largest = effects.group.value_counts().idxmax()
    effects = effects[effects.group == largest][:4]
    assert list(effects.estimate) == pytest.approx(case["modes"], abs=2e-4)
    if not case["cor"]:  # with slopes, the errors are checked against the likelihood's own curvature below
        assert list(fit.se[:5]) == pytest.approx(case["se"], rel=1e-3)
        assert list(effects.std_error**2) == pytest.approx(case["variances"], rel=1e-3)


def level_probabilities(model, below):
    """From F at each cut, along the first axis."""
    ones = np.ones_like(below[:1])
    if model == "cumulative":
        return np.diff(np.concatenate([0 * ones, below, ones]), axis=0)
    if model == "continuation":
        return np.concatenate([below, ones]) * np.concatenate([ones, np.cumprod(1 - below, axis=0)])
    odds = np.concatenate([ones, np.cumprod((1 - below) / below, axis=0)])
    return odds / odds.sum(axis=0)


def on_grid(probabilities, weights):
    """The log-likelihood of FEW from each level's probability for each row and grid point."""
    own = probabilities[FEW.y - 1, np.arange(len(FEW))]
    return np.log(own.reshape(16, 10, -1).prod(axis=1) @ weights / weights.sum()).sum()


@pytest.mark.parametrize(
    ("model", "family", "cdf"),
    [
        ("cumulative", "logistic", special.expit),
        ("cumulative", "cloglog", lambda z: -np.expm1(-np.exp(z))),
        ("adjacent", "logistic", special.expit),
        ("continuation", "cauchit", lambda z: 0.5 + np.arctan(z) / np.pi),
    ],
)
def test_an_intercept_agrees_with_brute_force(model, family, cdf):
    fit = ordfit("y ~ x + (1 | subject)", FEW, model=model, family=family, scale="~ x", quadrature=60)
    grid, x = np.linspace(-6.5, 6.5, 105), FEW.x.to_numpy()[:, None]

    def loglik(values):
        z = (values[:3, None, None] - values[3] * x - values[5] * grid) / np.exp(values[4] * x)
        return on_grid(level_probabilities(model, cdf(z)), stats.norm.pdf(grid))

    values = fit.params.to_numpy()
    assert fit.loglik == pytest.approx(loglik(values), abs=1e-5)
    assert np.abs(gradient(loglik, values)).max() < 1e-3
    np.testing.assert_allclose(fit.vcov, np.linalg.inv(-hessian(loglik, values)), rtol=2e-3, atol=1e-5)


def test_slopes_with_nominal_effects_agree_with_brute_force():
    fit = ordfit("y ~ 1 + (1 + t | subject)", FEW, model="continuation", nominal="~ x")
    first, second = np.reshape(np.meshgrid(*[np.linspace(-5.5, 5.5, 35)] * 2), (2, -1))
    x, t = FEW.x.to_numpy()[:, None], FEW.t.to_numpy()[:, None]

    def loglik(values):
        sd, slope_sd, cor = values[6:]
        shift = sd * first + t * slope_sd * (cor * first + np.sqrt(1 - cor**2) * second)
        z = values[:3, None, None] - values[3:6, None, None] * x - shift
        return on_grid(
            level_probabilities("continuation", special.expit(z)), np.exp(-(first**2 + second**2) / 2)
        )

    values = fit.params.to_numpy()
    assert fit.loglik == pytest.approx(loglik(values), abs=2e-3)
    assert np.abs(gradient(loglik, values) * fit.se).max() < 5e-3


def test_an_estimated_shape_agrees_with_brute_force():
    fit = ordfit("y ~ x + (1 | subject)", RATINGS, family="genlogistic")
    grid, x = np.linspace(-6, 6, 81), RATINGS.x.to_numpy()[:, None]

    def loglik(values):
        below = special.expit(values[:3, None, None] - values[3] * x - values[4] * grid) ** values[5]
        own = level_probabilities("cumulative", below)[RATINGS.y - 1, np.arange(600)]
        return np.log(own.reshape(60, 10, -1).prod(axis=1) @ stats.norm.pdf(grid) * 0.15).sum()

    values = fit.params.to_numpy()
    assert fit.loglik == pytest.approx(loglik(values), abs=1e-3)
    np.testing.assert_allclose(fit.se, np.sqrt(np.diag(np.linalg.inv(-hessian(loglik, values)))), rtol=5e-3)


@pytest.mark.parametrize(
    ("terms", "points"),
    [("(1 + t | subject)", 1), ("(1 + t | subject)", 2), ("(1 + t | subject) + (1 | clinic)", 1)],
)
def test_few_points_maximise_their_own_approximation(terms, points):
    estimate = fitted(f"y ~ x + {terms}", quadrature=points, scale="~ x")._estimate
    parameters, x = estimate.optimum.parameters, estimate.optimum.x

    def value(at):
        return estimate.estimator.objective.evaluate([parameters.point(at)], information=False)[0].value

    assert np.abs(gradient(value, x)).max() < 1e-4
    # Each column of the covariance's root is a move of one standard error, independent of the others.
    for move in (
        *estimate.working_covariance.root.T,
        estimate.working_covariance.root.sum(axis=1) / np.sqrt(len(x)),
    ):
        assert hessian(lambda a, move=move: value(x + a * move), np.zeros(1), 0.01) == pytest.approx(
            -1, abs=1e-3
        )


def test_the_default_takes_more_points_for_small_groups_with_a_large_variance():
    data = simulated(0, 300, 2, 5, cuts=[0])
    fit, finest = (ordfit("y ~ x + (1 | g)", data, quadrature=points) for points in (None, 200))
    assert fit.loglik == pytest.approx(finest.loglik, abs=5e-3)
    assert np.abs((fit.params - finest.params) / fit.se).max() < 5e-3
    assert abs(ordfit("y ~ x + (1 | g)", data, quadrature=15).loglik - finest.loglik) > 0.05


def test_a_slope_fits_alike_in_any_units_and_from_any_origin():
    fit, moved = fitted(SLOPES), ordfit(SLOPES, RATINGS.assign(t=2e6 + 1e3 * RATINGS.t))
    assert moved.converged
    assert moved.loglik == pytest.approx(fit.loglik, abs=1e-7)
    for name in ("t", "sd: subject: t"):
        assert [moved.params[name], moved.se[name]] == pytest.approx(
            [fit.params[name] / 1e3, fit.se[name] / 1e3], 1e-5
        )


def test_a_slope_far_from_its_origin_can_be_held():
    fix = {"sd: subject: t": 1.1}
    near, far = (ordfit(SLOPES, RATINGS.assign(t=RATINGS.t + by), quadrature=1, fix=fix) for by in (0, 2000))
    assert far.converged
    assert far.loglik == pytest.approx(near.loglik, abs=1e-6)


@pytest.mark.parametrize("terms", ["(1 + t | subject)", "(1 | subject) + (1 | item)"])
def test_weights_are_repeated_rows(terms):
    data = FEW.assign(n=np.arange(len(FEW)) % 3 + 1)
    weighted = ordfit(f"y ~ x + {terms}", data, weights="n")
    repeated = ordfit(f"y ~ x + {terms}", data.loc[data.index.repeat(data.n)])
    np.testing.assert_allclose(weighted.params, repeated.params, atol=1e-5)
    np.testing.assert_allclose(weighted.se, repeated.se, rtol=1e-3)
    np.testing.assert_allclose(weighted.ranef().std_error, repeated.ranef().std_error, rtol=1e-4)


@pytest.mark.parametrize("points", [1, 7])
def test_batches_and_sparse_columns_change_nothing(monkeypatch, points):
    monkeypatch.setattr("ordformula.estimators.mixed.estimator._CHEAP_TO_DIFFERENCE", 0)
    data = RATINGS.assign(level=np.arange(600) * 7 % 75)
    dummies = pd.get_dummies(data.level, prefix="d", drop_first=True, dtype=float)
    formula = f"y ~ x + {' + '.join(dummies)} + (1 | subject)"
    whole = ordfit(formula, data.join(dummies), quadrature=points, model="adjacent")
    monkeypatch.setattr(limits, "cells_at_once", lambda problem: 30 if points > 1 else 900)
    parted = ordfit("y ~ x + C(level) + (1 | subject)", data, quadrature=points, model="adjacent")
    assert parted._estimate.source.chunks[0].location.sparse is not None
    np.testing.assert_allclose(parted.params, whole.params, atol=1e-5)
    np.testing.assert_allclose(parted.se, whole.se, rtol=5e-4)
    np.testing.assert_allclose(parted.ranef().iloc[:, 2:], whole.ranef().iloc[:, 2:], atol=1e-5)


@pytest.mark.parametrize("points", [None, 1])
def test_a_variance_of_zero_gives_the_fixed_effects_fit(points):
    y = np.repeat([1, 2, 3, 1, 2, 3], [10, 6, 4, 4, 6, 10])
    data = pd.DataFrame({"y": y, "g": np.repeat(["a", "b"], 20), "id": np.arange(40) % 10})
    fit = ordfit("y ~ g + (1 | id)", data, quadrature=points)
    assert fit.converged
    assert fit.params["sd: id"] == 0
    assert np.isnan(fit.se["sd: id"])
    assert "'sd: id' is 0" in fit._estimate.notes[0].text
    assert [fit.params["g[T.b]"], fit.se["g[T.b]"], fit.loglik] == pytest.approx(
        [1.386294, 0.617454, -41.186121], 1e-5
    )
    assert (fit.test_random().statistic, fit.test_random().p_value) == (0, 1)
    assert not fit.ranef().estimate.any()


def test_a_perfect_correlation_is_marked():
    with pytest.warns(OrdformulaWarning, match="is 1 or -1"):
        fit = ordfit("y ~ x + (1 + t | g)", simulated(1, 30, 6, 0))
    assert fit.params.iloc[-1] == pytest.approx(-1, abs=1e-14)
    assert list(fit.se.isna()) == [False] * 5 + [True]


def test_a_variance_that_runs_away_is_not_called_converged():
    data = simulated(0, 20, 6, 1)
    with pytest.warns(OrdformulaWarning) as caught:
        fit = ordfit("y ~ x + (1 | g)", data.assign(y=np.digitize(data.x + data.g % 5, [1, 3])))
    assert any("no finite estimate" in str(warning.message) for warning in caught)
    assert not fit.converged


@pytest.mark.parametrize("name", ["sd: subject", "sd: subject: t", COR])
def test_holding_a_parameter_at_its_estimate_changes_nothing(name):
    fit = fitted(SLOPES, quadrature=1)
    held = ordfit(SLOPES, RATINGS, quadrature=1, fix={name: fit.params[name]})
    np.testing.assert_allclose(held.params, fit.params, atol=1e-5)
    # The others' covariance is then that conditional on the held one.
    conditional = np.diag(fit.vcov) - fit.vcov[name] ** 2 / fit.se[name] ** 2
    np.testing.assert_allclose(held.se.drop(name) ** 2, conditional.drop(name), rtol=2e-3)


@pytest.mark.parametrize(
    ("fix", "terms"), [({COR: 0}, "(t || subject)"), ({"sd: subject: t": 0}, "(1 | subject)")]
)
def test_holding_at_zero_gives_the_smaller_model(fix, terms):
    held = ordfit(SLOPES, RATINGS, quadrature=1, fix=fix)
    assert held.converged
    assert held.loglik == pytest.approx(fitted(f"y ~ x + t + {terms}", quadrature=1).loglik, abs=1e-7)


def test_a_held_correlation_keeps_its_sign():
    estimate = fitted(SLOPES, quadrature=1)._estimate
    for value in (-1.0, -0.6, 0.25, 0.9):
        point = estimate.refit({7: value}).point
        assert point.basis.random_covariance.natural(point.inner[5:])[2] == pytest.approx(value)


def test_the_test_of_one_variance_halves_the_p_value():
    fit = ordfit("y ~ x + (1 | item)", RATINGS)
    statistic = 2 * (fit.loglik - ordfit("y ~ x", RATINGS).loglik)
    test = fit.test_random()
    assert statistic > 0
    assert [test.statistic, test.df, test.p_value] == pytest.approx(
        [statistic, 1, stats.chi2.sf(statistic, 1) / 2]
    )


def test_shifts_for_known_and_new_groups():
    fit = fitted("y ~ x + t + (1 | item) + (1 + t | subject)", scale="~ x")
    estimate, effects = fit._estimate, fit.ranef().set_index(["group", "effect"], append=True).sort_index()
    new = pd.DataFrame({"x": 0.0, "t": 2.0, "subject": [3, 3, 999], "item": [5, 999, 999]})
    table = estimate.spec.new_rows(new).table
    growth = estimate.optimum.parameters.growth(estimate.point)
    modes, variances = estimate.group_effects.conditional(False).shifts(estimate.point, table)
    own = effects.estimate[3, "subject", "Intercept"] + 2 * effects.estimate[3, "subject", "t"]
    assert list(growth * modes) == pytest.approx([own + effects.estimate[5, "item", "Intercept"], own, 0])
    item, sd, slope, cor = fit.params[-4:]
    total = np.sqrt(item**2 + sd**2 + 4 * slope**2 + 4 * cor * sd * slope)
    assert growth * mixed.shift_sd(estimate.point, table) == pytest.approx(total)
    assert variances[2] == 0
    assert growth * mixed.shift_sd(estimate.point, table, new_groups_only=True)[2] == pytest.approx(total)


def test_a_pickle_gives_the_same_effects():
    fit = fitted("y ~ x + t + (1 | clinic/subject)")
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).ranef(), fit.ranef())


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("(1 | row)", {}, "one observation"),
        ("(1 | answer)", {}, "one response throughout"),
        ("(1 + t + clinic | subject)", {}, "'clinic' is constant within"),
        ("(1 + t + I(2 * t) | subject)", {}, "combination of the others"),
        ("(1 | subject) + (1 | clinic:subject)", {}, "groups coincide"),
        ("(1 + odd | pair)", {}, "too few different rows"),
        ("(1 | subject) + (t | subject)", {}, "both have 'sd: subject'"),
        ("(1 | subject) + (1 | item)", {"quadrature": 5}, "single grouping factor"),
        ("(1 + t + x | subject)", {"quadrature": 50}, "limit is 10,000"),
        ("(C(item) | clinic)", {}, "limit is 20"),
        ("(1 | subject)", {"fix": {"sd: subject": -1}}, "0 or more"),
        ("(t | subject)", {"fix": {COR: 2}}, "from -1 to 1"),
        (
            "(t + x | subject)",
            {"fix": dict.fromkeys([COR, "cor: subject: Intercept, x", "cor: subject: t, x"], 0)},
            "no effect in common",
        ),
    ],
)
def test_refusals(terms, options, message):
    row = np.arange(600)
    with pytest.raises(OrdformulaError, match=message):
        ordfit(
            f"y ~ x + {terms}",
            RATINGS.assign(row=row, answer=RATINGS.y, odd=row % 2, pair=row // 2),
            **options,
        )


def test_too_many_crossed_groups_are_refused():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, [3, 7000, 7000], (40_000, 3)), columns=["y", "a", "b"])
    with pytest.raises(OrdformulaError, match="limit is 6,000"):
        ordfit("y ~ (1 | a) + (1 | b)", data)


@pytest.mark.parametrize("method", ["ranef", "test_random"])
def test_a_fit_without_random_terms_says_so(method):
    with pytest.raises(OrdformulaError, match="no random effects"):
        getattr(fitted("y ~ x"), method)()
