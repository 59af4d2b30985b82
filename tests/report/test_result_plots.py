"""Plots of shares, curves, effects, subgroups and groups draw the numbers of their tables."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from ordformula import OrdformulaError, Survey, datasets, ordfit

DATA = datasets.load("arthritis")
LIMITS = ["conf_low", "conf_high"]


@pytest.fixture(scope="module")
def trial():
    return ordfit("improved ~ arm * sex + poly(age, 2)", DATA)


def draw(fit, kind, **options):
    return fit.plot(kind, Figure().subplots(), **options)


def widths(ax):
    return np.transpose([[bar.get_width() for bar in bars] for bars in ax.containers]) / 100


def intervals(ax, number=0):
    return np.array(ax.collections[number].get_segments())[:, :, 0]


def test_bars(trial):
    fitted = trial.means("arm", weights="observed").table["estimate"]
    assert_allclose(widths(draw(trial, "bars")).ravel(), fitted)
    observed = pd.crosstab([DATA["sex"], DATA["arm"]], DATA["improved"], normalize="index")
    assert_allclose(widths(draw(trial, "bars", by="sex", shares="observed")), observed)


def test_bars_by_the_first_factor(trial):
    assert_allclose(
        widths(draw(trial, "bars", by="arm")), widths(draw(trial, "bars", variable="sex", by="arm"))
    )
    alone = ordfit("improved ~ arm + age", DATA)
    assert_allclose(widths(draw(alone, "bars", by="arm")), widths(draw(alone, "bars")))


def test_curves_by_group(trial):
    panels = draw(
        trial, "probabilities", variable="age", by="arm", at=[60, 30], given={"sex": "Male"}
    ).child_axes
    assert [panel.get_title() for panel in panels] == ["improved = 1", "improved = 2", "improved = 3"]
    expected = trial.predict({"arm": ["Treated"] * 2, "sex": ["Male"] * 2, "age": [30, 60]})
    assert_allclose([panel.lines[1].get_ydata() for panel in panels], expected.T)


def test_effects(trial):
    ax, table = draw(trial, "effects", variables="arm", by="sex"), trial.effects("arm", by="sex")
    assert_allclose(intervals(ax, 2), table.loc[table["level"] == 3, LIMITS])
    assert ax.get_yticklabels()[1].get_text().replace("\n", " ") == "arm: Treated - Placebo, sex = Male"


@pytest.mark.parametrize("family", ["logistic", "cloglog"])
def test_the_first_subgroup_has_the_main_effects_ratio(trial, family):
    fit = trial.update(family=family)
    ax = draw(fit, "forest", by="sex", exponentiate=True)
    assert_allclose(intervals(ax)[0], fit.tidy(exponentiate=True).loc["arm[T.Treated]", LIMITS].astype(float))
    female, male = np.log(ax.lines[1].get_xdata())
    assert_allclose(
        np.log(ax.lines[2].get_xdata()), female + (male - female) * (DATA["sex"] == "Male").mean()
    )


def test_a_straight_term_is_its_coefficient():
    fit = ordfit("improved ~ age + arm", DATA)
    ax, row = draw(fit, "term", at=[40, 60], reference=50), fit.tidy().loc["age"]
    assert_allclose(ax.lines[0].get_ydata(), row["estimate"] * np.array([-10, 0, 10]))
    assert_allclose(ax.collections[0].get_paths()[0].vertices[:, 1].max(), 10 * row["conf_high"])


def test_a_term_follows_the_latent_prediction(trial):
    ages, curve = draw(trial, "term", variable="poly(age, 2)").lines[0].get_data()
    latent = trial.predict(DATA[:1], "latent", given={"age": [DATA["age"].mean(), *ages]}).to_numpy()
    assert_allclose(curve, latent[1:] - latent[0], atol=1e-10)


def test_caterpillar(wine):
    fit = wine.update(". ~ . + (1 | judge)")
    ax, table = draw(fit, "ranef"), fit.ranef().sort_values("rank")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(map(str, table.index))
    assert_allclose(intervals(ax)[:, 1], table["estimate"] + 1.959964 * table["std_error"], atol=1e-6)
    with pytest.raises(OrdformulaError, match="Did you mean 'judge'"):
        draw(fit, "ranef", group="judges")


HOUSING = datasets.load("housing")[::5].assign(w=lambda data: 1 + np.arange(len(data)) % 3)
KINDS = {
    "wls": lambda: ordfit("Sat ~ Cont * Infl", HOUSING, method="wls"),
    "survey": lambda: ordfit("Sat ~ Cont * Infl", HOUSING, survey=Survey("w", strata="Type")),
    "pooled": lambda: ordfit(
        "Sat ~ Cont * Infl", [HOUSING, HOUSING.assign(Cont=HOUSING["Cont"].shift(3).bfill())]
    ),
    "mixed": lambda: ordfit("Sat ~ Cont * Infl + (1 | Type)", HOUSING),
}


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_fit(name):
    fit = KINDS[name]()
    assert_allclose(widths(draw(fit, "bars", by="Infl")).sum(axis=1), 1)
    assert len(draw(fit, "probabilities", by="Infl").child_axes) == 3
    assert_allclose(intervals(draw(fit, "effects", type="mean")), fit.effects(type="mean")[LIMITS])
    assert_allclose(draw(fit, "forest", by="Infl").lines[1].get_xdata()[0], fit.coef.iloc[0])
    assert_allclose(draw(fit, "term", by="Infl").lines[0].get_ydata().sum(), fit.coef.iloc[0])


def test_a_term_under_an_estimated_shape_has_its_profile_interval(cancer):
    row = cancer.tidy().loc["C(occ)[T.J]"]
    ax = draw(cancer, "term", at=["J"])
    low, high = ax.collections[0].get_segments()[0][:, 1]
    assert low == pytest.approx(row["conf_low"], rel=1e-3)
    assert row["conf_high"] == np.inf and high == ax.get_ylim()[1] and "unbounded" in ax.get_title("left")


def test_a_new_figure_holds_long_labels():
    long = DATA.assign(
        arm=DATA["arm"].astype(str) + " twice daily, with weekly physiotherapy and counselling",
        improved=pd.qcut(DATA["age"], 9, [f"Level {at} of disability, needing help" for at in range(9)]),
    )
    ax = ordfit("improved ~ arm", long).plot("bars")
    ax.figure.draw_without_rendering()
    whole, page = ax.get_tightbbox(), ax.figure.bbox
    pyplot.close(ax.figure)
    assert page.contains(*whole.min) and page.contains(*whole.max)
    assert ax.get_window_extent().width > 3 * ax.figure.dpi


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("ranef", {}, "needs a random term"),
        ("forest", {"variable": "age", "at": [40, 60], "by": "sex"}, r"age \* sex"),
        ("forest", {"variable": "arm"}, "either names="),
        ("forest", {"by": "sex", "names": ["age"]}, "either names="),
        ("forest", {"by": "sex", "at": ["Treated"]}, "two or more"),
        ("term", {"by": "arm"}, "interaction"),
        ("term", {"reference": [1, 2]}, "one value"),
        ("bars", {"variable": "age"}, "at="),
        ("bars", {"shares": "observed", "given": {"age": 40}}, "does not apply"),
        ("probabilities", {"by": "age"}, r"by=\{'age'"),
        ("probabilities", {"by": "arm"}, "other than 'arm'"),
        ("effects", {"type": "latent"}, "Unknown type"),
    ],
)
def test_refusals(trial, kind, options, message):
    with pytest.raises(OrdformulaError, match=message):
        draw(trial, kind, **options)


def test_a_multinomial_model_has_no_term(trial):
    with pytest.raises(OrdformulaError, match=r"plot\('term'\) needs a latent scale"):
        draw(ordfit("improved ~ age", DATA, model="multinomial"), "term")
