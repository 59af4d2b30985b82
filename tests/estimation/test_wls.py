import json
import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, special, stats

from ordformula import OrdformulaError, OrdformulaWarning, datasets, ordfit

REFERENCE = Path(__file__).parents[1] / "reference"
CASES = [
    case for name in ("wls", "repeated_wls") for case in json.loads((REFERENCE / f"{name}.json").read_text())
]
HEALTH = datasets.load("mental_health", counts=True)
CANCER = datasets.load("cancer", counts=True)


def lack_of_fit(estimate):
    return estimate.estimator.lack_of_fit(estimate.optimum)[:3]


def wls(formula, data, **options):
    return ordfit(formula, data, method="wls", **({"weights": "count"} if "count" in data else {}), **options)


def cells(counts, **columns):
    n_populations, n_levels = np.shape(counts)
    columns = {name: np.repeat(values, n_levels) for name, values in columns.items()}
    return pd.DataFrame({**columns, "y": np.tile(range(n_levels), n_populations), "count": np.ravel(counts)})


def dense_cumulative(counts, distribution):
    """The textbook's f and H V H', a population after the other."""
    functions, blocks = [], []
    for row in counts:
        shares = row / row.sum()
        functions.append(distribution.ppf(shares.cumsum()[:-1]))
        slopes = np.tri(len(row) - 1, len(row)) / distribution.pdf(functions[-1])[:, None]
        blocks.append(slopes @ (np.diag(shares) - np.outer(shares, shares)) @ slopes.T / row.sum())
    return np.concatenate(functions), linalg.block_diag(*blocks)


@pytest.mark.parametrize("case", [case for case in CASES if case["data"] != "rats"], ids=lambda c: c["data"])
def test_published_tables_warn_of_nothing(case):
    data = datasets.load(case["data"], counts="weights" in case["call"])
    estimate = ordfit(case["formula"], data, **case["call"])._estimate
    assert not any(note.is_warning for note in estimate.notes)
    if "gof" in case["expect"]:
        assert lack_of_fit(estimate)[:2] == pytest.approx(case["expect"]["gof"], abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"model": model, "family": family, "nominal": "~ C(ses)"}
        for model in ("cumulative", "adjacent", "continuation")
        for family in ("logistic", "normal", "cloglog", "cauchy")
    ]
    + [{"model": "multinomial", "reference": "mild"}],
    ids=str,
)
def test_saturated_models_equal_maximum_likelihood(options):
    ours = wls("health ~ C(ses)", HEALTH, **options)
    likeliest = ordfit("health ~ C(ses)", HEALTH, weights="count", **options)
    pd.testing.assert_series_equal(ours.params, likeliest.params, atol=1e-6)
    pd.testing.assert_frame_equal(ours.vcov, likeliest.vcov, atol=1e-6)
    assert lack_of_fit(ours._estimate)[:2] == pytest.approx((0, 0), abs=1e-12)


def test_a_saturating_scale_effect_equals_maximum_likelihood():
    data = cells([[20, 60, 20], [40, 20, 40]], x=[0, 1])
    ours, likeliest = wls("y ~ x", data, scale="~ x"), ordfit("y ~ x", data, weights="count", scale="~ x")
    assert ours.params["scale: x"] == pytest.approx(1.229355, abs=1e-6)
    pd.testing.assert_series_equal(ours.se, likeliest.se, atol=1e-6)


def test_observed_and_fitted_functions_match_the_dense_formulas():
    fit = wls("health ~ ses", HEALTH, family="normal")
    observed, covariance = dense_cumulative(HEALTH["count"].to_numpy().reshape(6, 4), stats.norm)
    design = np.column_stack([np.tile(np.eye(3), (6, 1)), -np.arange(1, 7).repeat(3)])
    table = fit.gof().functions
    assert table.index.names == ["ses", "function"]
    assert table.index[4] == (2, "mild|moderate")
    np.testing.assert_allclose(table["observed"], observed)
    np.testing.assert_allclose(table["observed_std_error"] ** 2, covariance.diagonal())
    np.testing.assert_allclose(table["fitted"], design @ fit.params)
    np.testing.assert_allclose(table["fitted_std_error"] ** 2, np.diag(design @ fit.vcov.values @ design.T))
    residual = table["residual"].to_numpy()
    shares = (residual * np.linalg.solve(covariance, residual)).reshape(6, 3).sum(axis=1)
    np.testing.assert_allclose(lack_of_fit(fit._estimate)[2], shares)


def test_scale_power_and_equidistant_thresholds_minimise_the_chi_square():
    fit = wls("health ~ power(ses)", HEALTH, scale="~ ses", thresholds="equidistant")
    observed, covariance = dense_cumulative(HEALTH["count"].to_numpy().reshape(6, 4), stats.logistic)
    root, ses = np.linalg.cholesky(covariance), np.arange(1.0, 7)[:, None]

    def residuals(values):
        first, second, slope, spread, power = values
        cuts = first + (second - first) * np.arange(3) - slope * special.boxcox(ses, power)
        return np.linalg.solve(root, observed - (cuts / np.exp(spread * ses)).ravel())

    best = optimize.least_squares(residuals, [-1, 0, 0.1, 0, 1], xtol=1e-14, ftol=1e-14)
    np.testing.assert_allclose(fit.params, best.x, atol=2e-5)
    assert lack_of_fit(fit._estimate)[:2] == pytest.approx((2 * best.cost, 13))


def test_a_free_shape_minimises_the_chi_square():
    def chi_square(shape):
        return lack_of_fit(wls("y ~ C(occ)", CANCER, family="rev_genlogistic", shape=shape)._estimate)[0]

    fit = wls("y ~ C(occ)", CANCER, family="rev_genlogistic")
    best = optimize.minimize_scalar(chi_square, bounds=(0.02, 1), options={"xatol": 1e-6})
    assert fit.shape == pytest.approx(best.x, abs=1e-4)
    assert lack_of_fit(fit._estimate)[:2] == pytest.approx((best.fun, 8))
    curvature = (chi_square(best.x + 1e-3) + chi_square(best.x - 1e-3) - 2 * best.fun) / 1e-6
    assert fit.se["shape"] == pytest.approx(np.sqrt(2 / curvature), rel=1e-3)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1", {}),
        ("y ~ 1", {"populations": "occ"}),
        ("y ~ 1", {"nominal": "~ C(occ)"}),
        ("y ~ 1", {"nominal": "~ group", "populations": ["occ", "group"]}),
        ("y ~ C(occ)", {"family": "max_loglog"}),
    ],
)
def test_a_shape_that_changes_no_probability_is_refused(formula, options):
    with pytest.raises(OrdformulaError, match="shape is not identified"):
        wls(formula, CANCER, **{"family": "genlogistic", **options})


@pytest.mark.parametrize("family", ["genlogistic", "aranda_ordaz"])
def test_the_least_of_several_minima_does_not_depend_on_the_size_of_the_table(family):
    fit = partial(wls, "health ~ ses", family=family, scale="~ ses")
    with warnings.catch_warnings(action="ignore", category=OrdformulaWarning):  # a shape at its bound
        small, large = fit(HEALTH), fit(HEALTH.assign(count=100 * HEALTH["count"]))
    assert large.gof().statistic == pytest.approx(100 * small.gof().statistic)


def test_holding_a_coefficient_costs_its_wald_statistic():
    free, held = wls("health ~ ses", HEALTH), wls("health ~ ses", HEALTH, fix={"ses": 0.1})
    (before, df, _), (after, held_df, _) = lack_of_fit(free._estimate), lack_of_fit(held._estimate)
    assert after - before == pytest.approx(((free.params["ses"] - 0.1) / free.se["ses"]) ** 2)
    assert held_df == df + 1


def test_rows_cells_and_wide_tables_agree():
    fit = wls("health ~ ses", HEALTH)
    wide = pd.DataFrame(HEALTH["count"].to_numpy().reshape(6, 4), columns=fit.levels).assign(ses=range(1, 7))
    others = [
        wls("health ~ ses", datasets.load("mental_health")),
        wls("cbind(well, mild, moderate, impaired) ~ ses", wide),
        pickle.loads(pickle.dumps(fit)),
    ]
    for other in others:
        pd.testing.assert_frame_equal(other.vcov, fit.vcov)
        pd.testing.assert_frame_equal(other.gof().functions, fit.gof().functions)


@pytest.mark.parametrize("model", ["cumulative", "adjacent", "continuation", "multinomial", "probability"])
def test_an_empty_cell_is_named_and_add_fills_it(model):
    data = cells([[20, 0, 20], [10, 20, 30], [10, 25, 35]], x=[0, 1, 2])
    with pytest.raises(OrdformulaError, match=r"'1' at x=0\. Use add=0.5.*method=\"ml\""):
        wls("y ~ x", data, model=model)
    by_hand = wls("y ~ x", data.assign(count=data["count"] + 1), model=model)
    pd.testing.assert_frame_equal(wls("y ~ x", data, model=model, add=1).vcov, by_hand.vcov)


@pytest.mark.parametrize("model", ["cumulative", "adjacent", "multinomial", "probability"])
def test_an_addition_that_rounding_would_swallow_is_refused(model):
    data = cells([[20, 0, 20, 9], [10, 20, 30, 11], [10, 25, 35, 30]], x=[0, 1, 2])
    with pytest.raises(OrdformulaError, match=r"'1' at x=0\. .*lost in rounding, so use a larger add="):
        wls("y ~ x", data, model=model, add=1e-13)


def test_an_effect_that_rests_on_the_addition_keeps_its_digits():
    counts = np.array([[0, 60], [25, 35], [40, 30]])
    fit = wls("y ~ C(x)", cells(counts, x=[0, 1, 2]), family="cauchy", add=1e-3)
    variances = dense_cumulative(counts + 1e-3, stats.cauchy)[1].diagonal()
    np.testing.assert_allclose(fit.se**2, variances[0] + variances * [0, 1, 1], rtol=1e-8)


def test_a_linear_model_is_not_told_to_use_a_likelihood_that_it_lacks():
    with pytest.warns(OrdformulaWarning, match='too small.*model="cumulative" with method="ml"'):
        wls("y ~ x", cells([[3, 2], [2, 4]], x=[0, 1]), model="mean")


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_mean_needs_only_some_variance(unit):
    fit = wls(
        "y ~ g", cells([[20, 0, 20], [0, 30, 30]], g=list("ab")), model="mean", scores=unit * np.arange(3)
    )
    assert fit.converged
    np.testing.assert_allclose(fit.params / unit, [1, 0.5])
    np.testing.assert_allclose((fit.se / unit) ** 2, [1 / 40, 1 / 40 + 0.25 / 60])
    with pytest.raises(OrdformulaError, match=r"no variance: '0' at g=b\."):
        wls("y ~ g", cells([[20, 0, 20], [0, 30, 30]], g=list("ab")), model="mean", scores=[0, unit, unit])


@pytest.mark.parametrize("add", [0, 0.5])
def test_a_continuous_predictor_is_refused(add):
    data = {"x": np.arange(12) / 7, "y": [1, 1, 2, 1, 2, 3, 1, 2, 3, 2, 3, 3]}
    with pytest.raises(OrdformulaError, match=r"single observation.*'x'.*method=\"ml\""):
        wls("y ~ x", data, add=add)


def test_small_populations_get_a_warning():
    with pytest.warns(OrdformulaWarning, match="15 of the 15 populations are too small"):
        wls("reaction ~ age + dose", datasets.load("rats"), model="multinomial", add=0.5)


def test_impossible_probabilities_get_a_warning():
    with pytest.warns(OrdformulaWarning, match="outside 0 to 1, at x=9"):
        wls(
            "y ~ x", cells([[100, 900], [500, 500], [900, 100], [10, 2]], x=[0, 1, 2, 9]), model="probability"
        )


def test_many_populations_need_no_dense_covariance():
    x = np.linspace(-1, 1, 100_000)
    shares = np.diff(special.expit(np.array([-np.inf, -1, 1, np.inf]) - 0.5 * x[:, None]))
    with pytest.warns(OrdformulaWarning, match="bias"):
        fit = wls("y ~ x", cells(np.random.default_rng(0).multinomial(300, shares), x=x))
    np.testing.assert_allclose(fit.params, [-1, 1, 0.5], atol=0.01)


def test_response_functions_refuse_a_likelihood_fit():
    with pytest.raises(OrdformulaError, match='method="wls"'):
        _ = ordfit("health ~ ses", HEALTH, weights="count").gof().functions
