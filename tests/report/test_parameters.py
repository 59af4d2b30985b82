import numpy as np
import pytest
from numpy.testing import assert_allclose

from ordformula import OrdformulaError, ordfit


def up_to(p):
    return p.cumsum()[:-1]


def reaching(p):
    return p[::-1].cumsum()[::-1][:-1]


# Each ratio's name, and the quantity, from the levels' probabilities, that it is a ratio of.
RATIOS = [
    ("logistic", "cumulative", "odds ratio", lambda p: (1 - up_to(p)) / up_to(p)),
    ("logistic", "adjacent", "odds ratio", lambda p: p[1:] / p[:-1]),
    ("logistic", "continuation", "odds ratio", lambda p: (reaching(p) - p[:-1]) / p[:-1]),
    ("cloglog", "cumulative", "hazard ratio", lambda p: -np.log(1 - up_to(p))),
    ("rev_loglog", "cumulative", "hazard ratio", lambda p: -np.log(1 - up_to(p))),
    ("cloglog", "continuation", "hazard ratio", lambda p: -np.log(1 - p[:-1] / reaching(p))),
    ("loglog", "cumulative", "reverse hazard ratio", lambda p: -np.log(up_to(p))),
]


@pytest.mark.parametrize(("family", "model", "kind", "quantity"), RATIOS)
def test_a_ratio_is_what_it_is_called(table_a, family, model, kind, quantity):
    fit = ordfit("y ~ g", table_a, family, model=model)
    a, b = fit.predict({"g": ["a", "b"]}).to_numpy()
    row = fit.tidy(exponentiate=True).loc["g[T.b]"]
    assert row["kind"] == kind
    assert_allclose(quantity(b) / quantity(a), row["estimate"])
    assert row["conf_low"] < row["estimate"] < row["conf_high"]
    assert row["statistic"] == pytest.approx(np.log(row["estimate"]) / fit.se["g[T.b]"])
    assert row["std_error"] == pytest.approx(row["estimate"] * fit.se["g[T.b]"])


def test_relative_risk_ratios(table_a):
    table = ordfit("y ~ g", table_a, model="multinomial").tidy(exponentiate=True)
    assert table["kind"].tolist() == ["intercept"] * 2 + ["relative risk ratio"] * 2
    assert_allclose(table["estimate"].iloc[2:], [(4 / 10) / (10 / 4), (6 / 10) / (6 / 4)], rtol=1e-6)


def test_the_plain_table(table_a):
    table = ordfit("y ~ g", table_a).tidy(level=0.9)
    assert list(table) == ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high", "kind"]
    assert table["kind"].tolist() == ["threshold", "threshold", "effect"]
    assert table.loc["g[T.b]", "conf_high"] == pytest.approx(1.386294 + 1.644854 * 0.617454, abs=1e-5)


def test_scale_and_nominal_effects(ratings):
    fit = ordfit("y ~ x", ratings, scale="~ w", nominal="~ dose")
    table = fit.tidy(exponentiate=True)
    assert table.loc[["x", "1|2: dose"], "kind"].tolist() == ["odds ratio at spread 1"] * 2
    assert table.loc["scale: w", "kind"] == "spread ratio"
    assert_allclose(table["estimate"], np.where(table["kind"] == "threshold", fit.params, np.exp(fit.params)))


def test_a_spread_ratio_holds_for_any_family(table_x):
    table = ordfit("y ~ 1", table_x, "normal", scale="~ x").tidy(exponentiate=True)
    assert table.loc["scale: x", "estimate"] == pytest.approx(0.841621 / 0.253347, rel=1e-5)


def test_a_shape_that_gives_the_logistic_gives_odds_ratios(table_a):
    table = ordfit("y ~ g", table_a, "aranda_ordaz", shape=1).tidy(exponentiate=True)
    assert table.loc["g[T.b]", "estimate"] == pytest.approx(4)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "probit"},
        {"family": "genlogistic", "shape": 2},
        {"family": "cloglog", "model": "adjacent"},
        {"family": "loglog", "model": "continuation"},
        {"model": "mean", "method": "wls"},
    ],
)
def test_a_meaningless_exponential_is_refused(table_a, options):
    with pytest.raises(OrdformulaError, match="means nothing"):
        ordfit("y ~ g", table_a, **options).tidy(exponentiate=True)
