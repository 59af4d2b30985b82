import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ordformula import OrdformulaError, OrdformulaWarning, datasets, ordfit
from ordformula.inference.hypotheses import CONSTANT, parse_hypothesis


def sample(n=300):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "id": np.arange(n) % 30})
    data["g"] = rng.choice(["a", "b = 1", "c - (d"], n)
    data["latent"] = data.x - 0.3 * data.z + rng.logistic(size=n)
    return data.assign(y=np.digitize(data.latent, [-1, 0.5]) - 1)


@pytest.fixture(scope="module")
def fit():
    return ordfit("y ~ x * z + g", sample())


def by_hand(fit, rows, target=0):
    matrix = pd.DataFrame(rows, columns=fit.params.index).fillna(0).to_numpy(float)
    gap = matrix @ fit.params.to_numpy() - target
    return gap @ np.linalg.solve(matrix @ fit.vcov.to_numpy() @ matrix.T, gap)


@pytest.mark.parametrize(
    ("hypothesis", "rows", "target"),
    [
        ("x = z = 0", [{"x": 1}, {"z": 1}], 0),
        ("x = -1", [{"x": 1}], -1),
        ("x = 1e-3", [{"x": 1}], 1e-3),
        ("x:z", [{"x:z": 1}], 0),
        ("-x == z*3", [{"x": 1, "z": 3}], 0),
        ("2*(x - 1) + z/4 = .5", [{"x": 2, "z": 0.25}], 2.5),
        ("g[T.b = 1] = g[T.c - (d]", [{"g[T.b = 1]": 1, "g[T.c - (d]": -1}], 0),
        ("0|1 - -1|0 = 1.5", [{"0|1": 1, "-1|0": -1}], 1.5),
        (["x = 1", "`z` = 0"], [{"x": 1}, {"z": 1}], [1, 0]),
        ("x = 1, z = 0", [{"x": 1}, {"z": 1}], [1, 0]),
        (["x = z = 1", "x - z = 0", "2*x = 2"], [{"x": 1}, {"z": 1}], 1),
    ],
)
def test_text_equals_the_quadratic_form(fit, hypothesis, rows, target):
    test = fit.wald(hypothesis)
    assert test.statistic == pytest.approx(by_hand(fit, rows, target))
    assert test.df == len(rows)
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, len(rows)))


def test_matrices(fit):
    expected = fit.wald("x = z = 1").statistic
    assert fit.wald(np.eye(len(fit.params))[2:4], value=1).statistic == pytest.approx(expected)
    assert fit.wald(pd.DataFrame({"z": [1, 0], "x": [0, 1]}), [1, 1]).statistic == pytest.approx(expected)
    assert "x = z" in repr(fit.wald("x = z"))


def test_a_number_is_not_taken_for_a_name():
    assert parse_hypothesis("`2` = 2", {"2": 0}) == [{0: 1, CONSTANT: -2}]


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("x:zz = 0", "Did you mean 'x:z'"),
        ("x * z = 0", "not linear"),
        ("x / 0 = 1", "divides by zero"),
        ("x = ", "lacks a parameter"),
        ("", "lacks a parameter"),
        ("(x = 1", "closing bracket"),
        ("x) = 1", "cannot be read"),
        ("x >= 0", "only equalities"),
        ("x = 0 = 1", "contradict"),
        (["x = 1", "z = 1", "x = z + 1"], "contradict"),
        ("x = x", "restricts no parameter"),
        ("1 = 1", "restricts no parameter"),
        ("x = 1e999", "finite"),
        ("(" * 5000 + "x", "nested more than"),
        ([[1, 0]], "a column for each"),
        ([], "a column for each"),
        (None, "a column for each"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(fit, hypothesis, message):
    with pytest.raises(OrdformulaError, match=message):
        fit.wald(hypothesis)


def test_nearly_collinear_columns_keep_their_digits():
    data = sample().assign(year=lambda d: 2000 + 3 * d.x)
    raw = ordfit("y ~ year + I(year^2) + I(year^3)", data)
    expected = ordfit("y ~ poly(x, 3)", data).anova(test="wald").statistic.iloc[0]
    assert raw.wald(list(raw.coef.index)).statistic == pytest.approx(expected, rel=1e-5)


def test_held_and_aliased_parameters():
    held = ordfit("y ~ x + z", sample(), fix={"z": -0.3})
    assert held.wald("x + z = 1").statistic == pytest.approx(held.wald("x = 1.3").statistic)
    with pytest.raises(OrdformulaError, match="held by fix"):
        held.wald("z = 0")
    with pytest.warns(OrdformulaWarning, match="Aliased"):
        aliased = ordfit("y ~ x + I(2*x)", sample())
    assert aliased.wald("x").statistic == pytest.approx(ordfit("y ~ x", sample()).wald("x").statistic)
    with pytest.raises(OrdformulaError, match="aliased"):
        aliased.wald(aliased.params.index[-1])


def test_thresholds_of_a_continuous_response():
    fit = ordfit("latent ~ x", sample(80))
    low, high = fit.params.index[[10, 50]]
    expected = by_hand(fit, [{high: 1, low: -1}, {"x": 1}], [2, 1])
    assert fit.wald([f"{high} - {low} = 2", "x = 1"]).statistic == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*(few|small).*:ordformula.OrdformulaWarning")
def test_clusters_use_f():
    test = ordfit("rating ~ temp + contact", datasets.load("wine"), cluster="judge").wald(
        "temp[T.warm] = contact[T.yes] = 0"
    )
    assert test.p_value == pytest.approx(stats.f.sf(test.statistic / 2, 2, test.denominator_df))
    assert test.denominator_df <= 7 and test.residual_df == 8
