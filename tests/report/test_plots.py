import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordformula import OrdformulaError, OrdformulaWarning, datasets, ordfit

pyplot = pytest.importorskip("matplotlib.pyplot")
pyplot.switch_backend("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_probabilities_are_the_predictions(ratings):
    fit = ordfit("y ~ x + g", ratings)
    ax = fit.plot("probabilities", given={"g": "c"})
    expected = fit.predict(pd.DataFrame({"x": ax.lines[0].get_xdata(), "g": "c"}))
    assert_allclose([line.get_ydata() for line in ax.lines], expected.T)
    assert texts(ax.get_legend().get_texts()) == ["1", "2", "3", "4"]
    assert len({line.get_marker() for line in ax.lines}) == len(ax.collections) == 4
    assert "g = c" in ax.get_title("left")


def test_a_continuous_response_is_drawn_at_its_quartiles(ratings):
    fit = ordfit("dose ~ x", ratings)
    ax = fit.plot()
    quartiles = np.quantile(ratings["dose"], [0.25, 0.5, 0.75], method="inverted_cdf")
    expected = fit.predict({"x": ax.lines[0].get_xdata()}, "exceedance", at=quartiles)
    assert_allclose([line.get_ydata() for line in ax.lines], expected.T)
    assert texts(ax.get_legend().get_texts()) == [f"> {value:.4g}" for value in quartiles]


def test_a_mean_model_draws_its_means(table_a):
    ax = ordfit("y ~ g", table_a, method="wls", model="mean").plot()
    assert_allclose(ax.lines[0].get_ydata(), [1.7, 2.3])


def test_a_factor_keeps_its_order_and_an_unused_level_is_skipped(table_a):
    fit = ordfit("y ~ g", table_a, levels=["low", "never", "mid", "high"])
    ax = fit.plot(at=["b", "a"])
    assert texts(ax.get_xticklabels()) == ["b", "a"]
    assert_allclose([line.get_ydata() for line in ax.lines], [[0.2, 0.5], [0.3, 0.3], [0.5, 0.2]], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"scale": "~ x"}, {"nominal": "~ x"}])
def test_the_areas_between_thresholds_are_the_probabilities(ratings, options):
    fit = ordfit("y ~ x + offset(0.2 * dose)", ratings, "normal", **options)
    ax = fit.plot("latent", at=[5], given={"dose": 20})
    x, depth = ax.lines[0].get_data()
    cuts = [segment[0, 0] for segment in ax.collections[-1].get_segments()]
    areas = [np.trapezoid(depth[x <= cut], x[x <= cut]) / np.trapezoid(depth, x) for cut in cuts]
    expected = fit.predict({"x": [5], "dose": [20]}, type="cumulative").iloc[0, :3]
    assert_allclose(areas, expected, atol=0.003)  # the drawn curve stops short of the tails
    if "nominal" not in options:
        assert_allclose(cuts, fit.thresholds)


def test_a_saturated_table_lies_on_the_diagonal(table_a):
    ax = ordfit("y ~ g", table_a, model="multinomial").plot("observed")
    assert_allclose(ax.collections[0].get_offsets(), [[0.5, 0.5], [0.2, 0.2]], rtol=1e-6)


def test_random_effects_are_averaged_over(wine):
    mixed = wine.update(". ~ . + (1 | judge)")
    expected = mixed.predict({"temp": ["cold", "warm"], "contact": ["no"] * 2}, random="population")[1]
    assert_allclose(mixed.plot(given={"contact": "no"}).lines[0].get_ydata(), expected)
    assert_allclose(mixed.plot("observed").collections[0].get_offsets()[::2, 0], expected)


def test_the_profile_crosses_its_line_at_the_limit(cancer):
    ax = cancer.plot("profile")
    x, deviance = ax.lines[0].get_data()
    assert np.interp(0.37296, x, deviance) == pytest.approx(3.8415, abs=0.02)
    assert cancer.profile("shape").plot().get_xlabel() == "shape"


def test_the_forest(wine):
    figure, ax = pyplot.subplots()
    assert wine.plot("forest", ax=ax, exponentiate=True) is ax
    figure.canvas.draw()
    assert_allclose(ax.lines[1].get_xdata(), np.exp(wine.coef))
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio, with 95% Wald interval")
    assert texts(ax.get_yticklabels()) == ["temp: warm vs cold", "contact: yes vs no"]
    ax = wine.plot("forest", labels={"temp": "Temperature", ("temp", "cold"): "chilled"})
    assert texts(ax.get_yticklabels())[0] == "Temperature: warm vs chilled"


def test_the_forest_names_an_infinite_effect(table_a):
    data = pd.concat([table_a, table_a.tail(5).assign(g="c")])
    with pytest.warns(OrdformulaWarning):
        fit = ordfit("y ~ g", data)
    assert texts(fit.plot("forest").get_yticklabels()) == ["g: b vs a", "g: c vs a (inf)"]


def test_residual_means_are_the_same_for_rows_and_cells():
    rows = ordfit("health ~ ses", datasets.load("mental_health"))
    cells = rows.update(data=datasets.load("mental_health", counts=True), weights="count")
    expected = rows.residuals().groupby(datasets.load("mental_health")["ses"]).mean()
    for fit in (rows, cells):
        assert_allclose(fit.plot("residuals").lines[1].get_ydata(), expected, atol=1e-7)


def test_surrogates_of_a_true_model_follow_the_family(ratings):
    x, y = ordfit("y ~ x + w + g + sqrt(dose)", ratings).plot("qq").lines[1].get_data()
    assert np.median(np.abs(y - x)) < 0.15


def test_families_are_ranked(cancer):
    ax = cancer.plot("families", families=["logistic", "rev_genlogistic", "loglog"])
    assert texts(ax.get_yticklabels()) == ["rev_genlogistic (0.0983)", "loglog", "logistic"]
    assert_allclose(ax.lines[0].get_xdata(), np.array([7.248, 9.616, 29.819]) - 7.248, atol=2e-3)


@pytest.mark.parametrize("kind", ["probabilities", "latent", "observed", "forest", "residuals"])
def test_labels_are_not_read_as_mathematics(table_a, kind):
    levels = ["_low", r"$\bad$", "$1 to $2"]
    data = {"y": table_a.y.cat.rename_categories(levels), "$^$": table_a.g.map({"a": "$_$", "b": "${$"})}
    ax = ordfit("y ~ `$^$`", data).plot(kind)
    ax.figure.canvas.draw()
    if legend := ax.get_legend():
        assert [label.replace(r"\$", "$") for label in texts(legend.get_texts())] == levels


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("forrest", {}, "Did you mean 'forest'"),
        ("latent", {"varable": "temp"}, "Did you mean 'variable'"),
        ("latent", {"variable": "tmp"}, "Did you mean 'temp'"),
        ("latent", {"at": []}, "at="),
        ("latent", {"at": ["hot"]}, "hot"),
        ("probabilities", {"given": {"contact": ["no", "yes"]}}, "given="),
        ("profile", {}, "no estimated shape"),
        ("forest", {"names": ["temp"]}, "Unknown effect"),
        ("forest", {"ax": 1}, "ax="),
    ],
)
def test_refusals_leave_no_figure(wine, kind, options, message):
    with pytest.raises(OrdformulaError, match=message):
        wine.plot(kind, **options)
    assert not pyplot.get_fignums()


def test_plots_that_do_not_apply(wine, ratings):
    for fit, kind, message in (
        (wine.update(model="adjacent"), "latent", "cumulative"),
        (wine.update(". ~ 1"), "probabilities", "no predictor"),
        (ordfit("dose ~ x", ratings), "latent", "the limit is 12"),
        (ordfit("y ~ x", ratings), "observed", "single rows"),
    ):
        with pytest.raises(OrdformulaError, match=message):
            fit.plot(kind)


def test_the_extra_is_named(wine, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(OrdformulaError, match=r"ordformula\[plot\]"):
        wine.plot("forest")
