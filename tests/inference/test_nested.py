import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ordformula import OrdformulaError, anova, datasets, ordfit

pytestmark = pytest.mark.filterwarnings("ignore:.*(its limit|Aliased):ordformula.OrdformulaWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(4), 500
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "k": rng.integers(1, 5, n)})
    data["dose"] = rng.uniform(0.2, 9, n)
    data["latent"] = data.x + 0.3 * data.k + np.log(data.dose) + rng.logistic(size=n)
    return data.assign(y=np.digitize(data.latent, [0, 1, 2.5, 4]), high=data.latent > 2)


def fitted(data, model):
    formula, options = (model, {}) if isinstance(model, str) else model
    return ordfit(formula if "~" in formula else f"y ~ {formula}", data, **options)


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [
        ("1", "x", 1),
        ("k", "C(k)", 2),
        ("I(x + z)", "x + z", 1),
        ("I(k > 2)", "C(k, contr.sum) + I(2*k)", 2),
        ("x + I(x^2)", "poly(x, 3)", 1),
        ("z + offset(0.5*x)", "x + z", 1),
        (("x + z", {"fix": {"x": 1}}), "x + z", 1),
        ("offset(x)", ("x + z", {"fix": {"x": 1}}), 1),
        (("x", {"fix": {"0|1": -2}}), ("x + z", {"fix": {"0|1": -2}}), 1),
        (("x", {"thresholds": "equidistant"}), ("x", {"thresholds": "symmetric"}), 1),
        (("x", {"thresholds": "symmetric"}), "x", 1),
        ("x + k", ("x", {"nominal": "~ k"}), 3),
        ("x", ("x", {"scale": "~ z"}), 1),
        (("x", {"scale": "~ k"}), ("x", {"scale": "~ C(k)"}), 2),
        (("offset(x)", {"scale": "~ k"}), ("z + offset(x)", {"scale": "~ k"}), 1),
        ("log(dose)", "power(dose)", 1),
        ("I(dose^1.5)", "power(dose)", 1),
        ("power(dose)", "x + power(dose)", 1),
        ("x", ("x", {"family": "genlogistic"}), 1),
        (("x", {"family": "genlogistic", "shape": 2}), ("x", {"family": "genlogistic"}), 1),
        (("x", {"family": "genlogistic", "shape": 1}), ("x", {"family": "aranda_ordaz"}), 1),
        ("1", ("x", {"family": "normal"}), 1),
        (("x", {"model": "adjacent"}), ("x", {"model": "multinomial"}), 3),
        (("x", {"model": "multinomial", "reference": 0}), ("x + z", {"model": "multinomial"}), 4),
        ("high ~ x", ("high ~ x + z", {"model": "continuation"}), 1),
        ("latent ~ k", "latent ~ C(k)", 2),
    ],
    ids=str,
)
def test_nested_fits(data, small, large, df):
    small, large = fitted(data, small), fitted(data, large)
    table, statistic = anova(large, small), 2 * (large.loglik - small.loglik)
    assert list(table.index) == [2, 1]
    expected = [statistic, df, stats.chi2.sf(statistic, df)]
    assert list(table.loc[1, ["statistic", "df", "p_value"]]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("x", "z"),
        ("x", "z + k"),
        ("offset(x)", "z"),
        ("1", "z + offset(x)"),
        ("x", ("x + z + k", {"fix": {"x": 1}})),
        ("x", ("x + z + k", {"fix": {"1|2": 0}})),
        ("x", ("x + z + C(k)", {"thresholds": "symmetric"})),
        (("1", {"nominal": "~ k"}), "x * z + C(k)"),
        (("x", {"scale": "~ z"}), ("x + z", {"scale": "~ k"})),
        ("power(dose)", "poly(dose, 3)"),
        ("x", ("x + z", {"family": "normal"})),
        ("high ~ x", ("high ~ x + z", {"family": "normal"})),
        (("x", {"family": "normal"}), ("x", {"family": "genlogistic"})),
        (("x", {"family": "genlogistic"}), ("x + z + k", {"family": "genlogistic", "shape": 2})),
        ("x", ("x", {"model": "multinomial"})),
        ("x", ("x + z", {"model": "adjacent"})),
        ("latent ~ x", "latent ~ C(k)"),
    ],
    ids=str,
)
def test_fits_that_are_not_nested(data, small, large):
    with pytest.raises(OrdformulaError, match="not nested"):
        anova(fitted(data, small), fitted(data, large))


def test_the_rows_must_be_the_same(data):
    small = ordfit("y ~ x", data)
    with pytest.raises(OrdformulaError, match="same rows"):
        anova(small, ordfit("y ~ x + z", data.assign(z=data.z.mask(data.index == 3))))
    with pytest.raises(OrdformulaError, match="same rows"):
        anova(small, ordfit("y ~ x + z", data.assign(y=data.y.to_numpy()[::-1])))
    with pytest.raises(OrdformulaError, match="same response"):
        anova(small, ordfit("high ~ x + z", data))
    shuffled = ordfit("y ~ x + z", data.sample(frac=1, random_state=0))
    assert anova(small, shuffled).statistic[2] == pytest.approx(shuffled.anova().statistic["z"])


def test_cells_against_rows_and_a_chain():
    cells = ordfit("Sat ~ Infl", datasets.load("housing", counts=True), weights="count")
    middle = ordfit("Sat ~ Infl + Type", datasets.load("housing"))
    table = anova(cells, middle, middle.update(". ~ . + Cont"))
    assert list(table.df[1:]) == [3, 1]
    assert table.statistic[3] == pytest.approx(14.30620607)  # R's ordinal


def test_a_limit_is_on_the_boundary():
    shaped = ordfit("y ~ C(occ)", datasets.load("cancer"), "rev_genlogistic")
    cases = shaped.special_cases()
    assert list(cases.statistic) == pytest.approx([29.819 - 5.248, 66.621 - 5.248], abs=2e-3)
    assert list(cases.p_value / stats.chi2.sf(cases.statistic, 1)) == pytest.approx([1, 0.5])
    for small in (shaped.update(family="cloglog"), shaped.update(shape=np.inf)):
        assert anova(small, shaped).p_value[2] / cases.p_value["cloglog"] == pytest.approx(1, rel=1e-4)
    assert shaped.update(shape=0.1).special_cases() is None


def test_refusals(data):
    fit = ordfit("y ~ k", data)
    for other, message in (
        (ordfit("y ~ C(k)", data, method="wls"), "weighted least squares"),
        (ordfit("y ~ C(k)", data, sampling_weights="dose"), "sampling_weights"),
        ("y ~ 1", "two or more fits"),
    ):
        with pytest.raises(OrdformulaError, match=message):
            anova(fit, other)
