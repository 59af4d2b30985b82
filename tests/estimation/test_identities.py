import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from ordformula import OrdformulaError, datasets, ordfit


@pytest.fixture(scope="module")
def cancer():
    return datasets.load("cancer")


@pytest.mark.parametrize("family", ["normal", "loglog", "rev_genlogistic", "rev_loggamma"])
def test_reversing_the_order_and_the_family_negates_the_effects(cancer, family):
    fit = ordfit("y ~ C(occ)", cancer, family)
    mirrored = ordfit("y ~ C(occ)", cancer, f"rev_{family}", levels=fit.levels[::-1])
    assert mirrored.loglik == approx(fit.loglik, abs=1e-8)
    assert list(mirrored.coef) == approx(list(-fit.coef), abs=1e-5)


def test_aranda_ordaz_is_the_reversed_generalised_logistic(cancer):
    ours, theirs = (
        ordfit("y ~ C(occ)", cancer, "rev_genlogistic"),
        ordfit("y ~ C(occ)", cancer, "aranda_ordaz"),
    )
    assert theirs.shape == approx(1 / ours.shape, rel=1e-5)
    assert list(theirs.thresholds + np.log(theirs.shape)) == approx(list(ours.thresholds), rel=1e-5)
    assert list(theirs.se[2:-1]) == approx(list(ours.se[2:-1]), rel=1e-4)


@pytest.mark.parametrize(
    ("family", "shape", "same", "within"),
    [
        ("genlogistic", 1e5, "loglog", 1e-3),
        ("rev_genlogistic", 1e5, "cloglog", 1e-3),
        ("loggamma", 1e5, "normal", 0.1),  # the skewness falls only as 1 / sqrt(shape)
        ("rev_loggamma", 1e5, "normal", 0.1),
        ("loggamma", 1, "cloglog", 1e-8),
        ("rev_loggamma", 1, "loglog", 1e-8),
        ("genlogistic", 1, "logistic", 1e-8),
        ("aranda_ordaz", 0, "cloglog", 1e-8),
        ("aranda_ordaz_sym", 0, "logistic", 1e-8),
        ("max_loglog", 3, "loglog", 1e-8),
    ],
)
def test_special_cases_and_limits(cancer, family, shape, same, within):
    fit = ordfit("y ~ C(occ)", cancer, family, shape=shape)
    assert fit.loglik == approx(ordfit("y ~ C(occ)", cancer, same).loglik, abs=within)
    assert fit.shape == shape and "shape" not in fit.params


def test_cloglog_is_grouped_proportional_hazards(ratings):
    cumulative, hazards = (
        ordfit("y ~ x + g", ratings, "cloglog", model=m) for m in ("cumulative", "continuation")
    )
    assert hazards.loglik == approx(cumulative.loglik)
    assert list(hazards.coef) == approx(list(cumulative.coef))


def test_logistic_is_proportional_odds(table_a):
    fit = ordfit("y ~ g", table_a)
    assert list(fit.params) == approx([0, np.log(4), np.log(4)], abs=1e-9)
    assert (fit.se["g[T.b]"], fit.loglik) == approx((0.617454, -41.186121), abs=1e-6)


@pytest.mark.parametrize("model", ["cumulative", "adjacent", "continuation"])
def test_two_levels_are_binary_regression(table_a, model):
    from scipy.special import ndtri

    binary = table_a[table_a.y != "mid"]
    logit, probit = (ordfit("y ~ g", binary, family, model=model) for family in ("logit", "probit"))
    assert (logit.params["g[T.b]"], logit.se["g[T.b]"]) == approx((1.832581, 0.836660), abs=1e-6)
    assert probit.params["g[T.b]"] == approx(2 * ndtri(10 / 14))
    prentice = ordfit("y ~ g", binary, "genlogistic", shape=2, model=model)
    assert prentice.thresholds.iloc[0] == approx(-np.log((10 / 14) ** -0.5 - 1))


def test_the_adjacent_logit_with_nominal_effects_is_the_multinomial(ratings):
    adjacent = ordfit("y ~ 1", ratings, model="adjacent", nominal="~ x + g")
    assert adjacent.loglik == approx(ordfit("y ~ x + g", ratings, model="multinomial").loglik, abs=1e-9)


def test_the_reference_level_only_relabels(ratings):
    last, first = (ordfit("y ~ x", ratings, model="multinomial", reference=level) for level in (4, 1))
    assert (first.params["4: x"], first.se["4: x"]) == approx((-last.params["1: x"], last.se["1: x"]))


@pytest.mark.parametrize("formula", ["y ~ x + {}", "y ~ {} * g"])
def test_an_estimated_power_agrees_with_a_grid_of_fixed_ones(ratings, formula):
    fit = ordfit(formula.format("power(dose)"), ratings)
    power, step = fit.params["power: dose"], 0.01

    def at(p):
        return ordfit(formula.format("bent"), ratings.assign(bent=(ratings.dose**p - 1) / p))

    assert list(at(power).params) == approx(list(fit.params[:-1]), abs=1e-6)
    assert max(at(p).loglik for p in np.arange(-1.05, 2, 0.1)) <= fit.loglik
    bend = (2 * fit.loglik - at(power + step).loglik - at(power - step).loglik) / step**2
    assert fit.se["power: dose"] == approx(bend**-0.5, rel=1e-3)


def test_offset_and_scale_values(table_b, table_x):
    assert ordfit("y ~ x + offset(0.25*x)", table_b).params["x"] == approx(0.283458, abs=1e-6)
    fit = ordfit("y ~ x", table_x, scale="~ x")
    assert (fit.params["scale: x"], fit.se["scale: x"]) == approx((1.229355, 0.737809), abs=1e-6)


@pytest.mark.parametrize(
    "options", [{"scale": "~ x", "nominal": "~ w"}, {"family": "genlogistic"}, {"model": "multinomial"}]
)
def test_holding_a_parameter_at_its_estimate_conditions_the_covariance(ratings, options):
    fit = ordfit("y ~ x + dose", ratings, **options)
    for name in fit.params.index:
        held = fit.update(fix={name: fit.params[name]})
        assert list(held.params) == approx(list(fit.params), abs=1e-5)
        assert held.aic == approx(fit.aic - 2)
        conditional = (np.diag(fit.vcov) - fit.vcov[name] ** 2 / fit.vcov.loc[name, name]).drop(name)
        assert list(held.se.drop(name) ** 2) == approx(list(conditional), rel=1e-3)


def test_structured_thresholds(ratings):
    data = ratings.assign(y=ratings.y + (ratings.w > 0.5) + (ratings.x > 5))
    equal = ordfit("y ~ dose", data, thresholds="equidistant").thresholds
    mirrored = ordfit("y ~ dose", data, thresholds="symmetric").thresholds.to_numpy()
    assert len(equal) == 5 and np.ptp(np.diff(equal)) < 1e-12
    assert np.ptp(mirrored + mirrored[::-1]) < 1e-12


def test_contrast_coding_and_cells_change_nothing(cancer):
    rows = ordfit("y ~ C(occ)", cancer, "rev_genlogistic")
    cells = datasets.load("cancer", counts=True)
    wide = cells.pivot(index="occ", columns="y", values="count").rename(columns=str).reset_index()
    for other in (
        ordfit("y ~ C(occ, contr.helmert)", cells, "rev_genlogistic", weights="count"),
        ordfit("cbind(mild, moderate, severe) ~ C(occ, contr.sum)", wide, "rev_genlogistic"),
    ):
        assert (other.loglik, other.nobs, other.bic) == approx((rows.loglik, 11908, rows.bic), abs=1e-7)
        assert (other.shape, other.se["shape"]) == approx((rows.shape, rows.se["shape"]), rel=1e-4)


def test_a_fit_is_immutable_and_pickles(ratings):
    fit = ordfit("y ~ x + g", ratings, "genlogistic")
    before = fit.params.copy()
    table = fit.params
    table.iloc[0] = ratings.loc[0, "x"] = 99
    with pytest.raises(AttributeError, match="immutable"):
        fit.loglik = 0
    for same in (fit, pickle.loads(pickle.dumps(fit)), fit.update()):
        pd.testing.assert_series_equal(same.params, before)


def test_update(ratings):
    fit = ordfit("y ~ x + g", ratings, "genlogistic", shape=2, scale="~ w")
    changed = fit.update(". ~ . - x + dose", family="probit", scale="~ . + g")
    pd.testing.assert_series_equal(
        changed.params, ordfit("y ~ g + dose", ratings, "probit", scale="~ w + g").params
    )
    with pytest.raises(OrdformulaError, match="Did you mean 'weights'"):
        fit.update(weight="w")


def test_columns_named_like_parameters_stay_distinct(ratings):
    fit = ordfit("y ~ shape + dose", ratings.rename(columns={"x": "shape"}), "genlogistic")
    assert fit.params.index.is_unique and fit.params["shape"] == fit.shape
    fit = ordfit("y ~ Intercept", ratings.rename(columns={"x": "Intercept"}), model="multinomial")
    assert fit.params["1: `Intercept`"] == approx(
        ordfit("y ~ x", ratings, model="multinomial").params["1: x"]
    )
