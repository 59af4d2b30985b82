from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ordformula
from ordformula import OrdformulaError, OrdformulaWarning, ordfit
from ordformula.formula.bases import Memory, rcs


@pytest.fixture(scope="module")
def wave():
    data = pd.read_csv(Path(__file__).parents[1] / "reference" / "tables" / "wave.csv")
    return data.assign(g=np.resize(list("abc"), len(data)), high=(data.y > 2).astype(int))


def test_a_binary_fit_is_that_of_mgcv(wave):
    """gam(high ~ s(x, bs = "cr") + z, binomial, method = "REML"), with the same knots."""
    fit = ordfit("high ~ s(x) + z", wave)
    assert [fit.edf, fit.loglik, fit.coef["z"]] == pytest.approx([6.869097, -589.06245, 0.548808], abs=5e-3)
    predicted = fit.predict({"x": [0.1, 0.5, 0.9, 1.2], "z": [0] * 4})[1]
    np.testing.assert_allclose(predicted, [0.598010, 0.433422, 0.217996, 0.642706], atol=1e-3)


def test_curves_by_a_factor_are_those_of_mgcv(wave):
    fit = ordfit("high ~ s(x, by=g) + z", wave)
    assert [one.edf for one in fit._estimate.smooths] == pytest.approx([2.97415, 3.95198, 3.76401], abs=0.02)
    assert fit.loglik == pytest.approx(-583.61667, abs=0.02)
    assert list(fit.anova().index[:4]) == ["z", "g", "s(x):g[a]", "s(x):g[a]: nonlinear"]
    assert fit.update(". ~ . - s(x, by=g)").formula == "high ~ z + g"


@pytest.mark.parametrize("options", [{}, {"model": "multinomial"}])
def test_units_and_references_change_nothing(wave, options):
    fit = ordfit("y ~ s(x, 5, by=g)", wave, **options)
    options = options | ({"reference": 1} if "model" in options else {})
    other = ordfit("y ~ relevel(g, 'c') + s(x, 5, by=g)", wave.assign(x=1e6 - 1e3 * wave.x), **options)
    np.testing.assert_allclose(fit.predict(), other.predict(), atol=1e-5)
    np.testing.assert_allclose(fit.anova()["statistic"], other.anova()["statistic"], rtol=1e-3)


def test_the_knots_reach_into_the_tails():
    """Twice the knots gain nothing. At equally spaced quantiles, ten would leave twice the error."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    data = {"x": x, "y": np.digitize(np.sin(2 * x) + rng.logistic(size=len(x)), [-1, 0, 1])}
    errors = [np.std(ordfit(f"y ~ s(x, {k})", data).predict(type="latent") - np.sin(2 * x)) for k in (10, 20)]
    assert errors[0] < 1.1 * errors[1]


def test_a_straight_line_takes_one_degree_of_freedom(wave):
    data = pd.concat([wave.assign(t=t) for t in range(6)])
    fit, line = ordfit("y ~ s(t) + z", data), ordfit("y ~ t + z", data)
    assert (fit.edf, fit.loglik) == pytest.approx((line.edf, line.loglik), abs=1e-3)
    assert (fit.anova().loc[["s(t)", "s(t): nonlinear"], "p_value"] > 0.9).all()


def test_a_line_beside_the_smooth_changes_nothing(wave):
    with pytest.warns(OrdformulaWarning, match="Aliased"):
        fit = ordfit("y ~ x + s(x)", wave)
    np.testing.assert_allclose(fit.predict(), ordfit("y ~ s(x)", wave).predict(), atol=1e-6)


def test_another_term_can_be_separated(wave):
    with pytest.warns(OrdformulaWarning, match="No finite estimate exists for 'top'"):
        fit = ordfit("y ~ s(x) + top", wave.assign(top=((wave.y == 4) & (wave.z > 1.5)).astype(int)))
    assert fit.coef["top"] == np.inf and fit.anova().loc["s(x)", "p_value"] < 1e-6


def test_basis_coefficients_are_no_effects(wave, tmp_path):
    fit = ordfit("y ~ s(x) + z", wave)
    table = fit.tidy(exponentiate=True).filter(like="s(x)", axis=0)
    assert (table["kind"] == "basis coefficient").all() and table["p_value"].isna().all()
    assert "s(x)[" not in f"{fit}{fit.summary()}" and "edf" in str(fit.summary())
    fit.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(ordformula.load(tmp_path / "model.json").tidy(), fit.tidy())
    for refused in (fit.gof, fit.test_parallel, lambda: fit.profile("z"), lambda: fit.anova(test="lr")):
        with pytest.raises(OrdformulaError, match="penalized likelihood"):
            refused()


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "I(y + z / 100) ~ s(x)"},
        {"formula": "interval(y, ifelse(z > 1, 4, y)) ~ s(x)"},
        {"formula": "y ~ s(x) + offset(z / 2)", "fix": {"1|2": -1.1}},
        {"formula": "y ~ s(pmax(x, 0.6))", "family": "genlogistic", "shape": 2},
        {"formula": "y ~ s(x, 5)", "scale": "~ s(z, 3)"},
        {"formula": "y ~ s(exp(12 * x))"},
        {"formula": "y ~ s(x) + s(x, by=z)", "nominal": "~ g"},
    ],
)
def test_other_models_find_the_curve(wave, options):
    fit = ordfit(data=wave, **options)
    assert fit.converged and fit.anova()["p_value"].filter(like="nonlinear").iloc[0] < 0.05


@pytest.mark.parametrize("options", [{}, {"penalty": "ridge", "strength": 0.1}])
def test_dask_gives_the_same_fit(wave, options):
    frames = pytest.importorskip("dask.dataframe")
    rng = np.random.default_rng(0)
    data = pd.concat([wave] * 5, ignore_index=True)
    data = data.assign(x=data.x + rng.normal(0, 0.01, 5000), u=rng.normal(size=5000))
    formula = "y ~ s(x, 4) + rcs(u, 4)"
    fit = ordfit(formula, frames.from_pandas(data, npartitions=2), **options)
    pd.testing.assert_frame_equal(fit.tidy(), ordfit(formula, data, **options).tidy(), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "y ~ s(x, z)"}, "one variable"),
        ({"formula": "y ~ s(x, k=2)"}, "from 3"),
        ({"formula": "y ~ s(x, bs='cc')"}, "no argument 'bs'"),
        ({"formula": "y ~ s(g)"}, "labels"),
        ({"formula": "y ~ s(high)"}, "2 distinct values"),
        ({"formula": "y ~ I(2 * s(x))"}, "inside an expression"),
        ({"formula": "y ~ s(x) * g"}, "another term"),
        ({"formula": "y ~ s(x):s(z)"}, "only one factor"),
        ({"formula": "y ~ s(x, by='g')"}, "without quotes"),
        ({"formula": "y ~ s(x, by=flag)"}, r"by=C\(flag\)"),
        ({"formula": "y ~ s(x) + (1 | g)"}, "random term.*rcs"),
        ({"nominal": "~ s(z)"}, "nominal="),
        ({"cluster": "g"}, "cluster=.*rcs"),
        ({"penalty": "firth"}, "firth"),
        ({"family": "genlogistic"}, "estimated shape"),
    ],
)
def test_refusals(wave, options, message):
    with pytest.raises(OrdformulaError, match=message):
        ordfit(**{"formula": "y ~ s(x)", "data": wave.assign(flag=wave.z > 0)} | options)


def test_imputations_are_refused(wave):
    with pytest.raises(OrdformulaError, match="Rubin"):
        ordfit("y ~ s(x)", [wave, wave.assign(x=wave.x + wave.z / 100)])


@pytest.mark.parametrize(
    ("change", "knots"),
    [
        (lambda x: x, [0.10509, 0.48325, 0.91013]),
        (lambda x: x, [0.0316775, 0.181785, 0.3482325, 0.48325, 0.6580025, 0.82017, 0.9757125]),
        (lambda x: x[:60], [0.0995, 0.347455, 0.50815, 0.7119975, 0.8984]),
    ],
)
def test_rcs_has_the_knots_of_rms(wave, change, knots):
    rcs(change(wave.x.to_numpy()), len(knots), memory=(memory := Memory()))
    np.testing.assert_allclose(memory.state["knots"], knots, atol=1e-9)


@pytest.mark.parametrize("term", ["pmax(x, 0.3)", "pmin(x, 0.8)", "round(5 * x)"])
def test_rcs_asks_for_knots_where_values_are_heaped(wave, term):
    with pytest.raises(OrdformulaError, match="too tied"):
        ordfit(f"y ~ rcs({term}, 4)", wave)


def test_rcs_has_the_coefficients_of_rms(wave):
    fit = ordfit("y ~ rcs(x, 4) + z", wave)
    np.testing.assert_allclose(fit.coef, [4.102626071, -23.735199675, 70.469535191, 0.559748042], rtol=1e-6)
    assert fit.anova().loc["rcs(x, 4): nonlinear", "df"] == 2
    given = ordfit("y ~ rcs(x, c(0.05515, 0.352675, 0.650055, 0.95351)) + z", wave)
    assert given.loglik == pytest.approx(fit.loglik)
