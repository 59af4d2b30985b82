"""Effects at chosen values, latent means, nested factors and absorbing states."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordformula import OrdformulaError, OrdformulaWarning, datasets, ordfit

NUMBERS = ["estimate", "std_error"]


def warned(formula, data, **options):
    with pytest.warns(OrdformulaWarning):
        return ordfit(formula, data, **options)


def test_effects_compare_given_values_with_the_first(fit, data):
    table = fit.effects({"x": [3, 1, 2.5], "g": ["c", "a"]}, type="mean")
    assert list(table.contrast) == ["1 - 3", "2.5 - 3", "a - c"]
    x, g = (
        np.array([fit.predict(data.assign(**{name: value}), "mean").mean() for value in values])
        for name, values in (("x", [3, 1, 2.5]), ("g", "ca"))
    )
    assert_allclose(table.estimate, [*(x[1:] - x[0]), g[1] - g[0]])
    pairs = fit.means({"x": [3, 1]}, "mean", "observed").pairs()
    assert table.std_error[0] == pytest.approx(pairs.std_error[0])
    assert fit.effects({"x": None}).equals(fit.effects("x"))


@pytest.mark.parametrize(
    "options",
    [{}, {"nominal": "~ w"}, {"thresholds": "symmetric"}, {"model": "adjacent"}, {"family": "genlogistic"}],
)
def test_latent_means_are_free_of_origins_and_references(data, options):
    one = ordfit("y ~ g + x + offset(0.1 * b)", data, **options).means("g", "latent").table
    moved = data.assign(x=data.x - 40, w=data.w + 9)
    other = ordfit("y ~ relevel(g, 'c') + x + offset(0.1 * b + 3)", moved, **options).means("g", "latent")
    assert_allclose(other.table.set_index("g").loc[list("abc"), NUMBERS], one[NUMBERS], rtol=1e-4)


@pytest.mark.parametrize("is_continuous", [False, True])
def test_a_latent_mean_is_the_effect_less_the_mean_threshold(data, is_continuous):
    fit = ordfit("x ~ g" if is_continuous else "y ~ g", data[:200])
    n = len(fit.thresholds)
    weights = np.c_[np.full((3, n), -1 / n), np.eye(3)[:, 1:]]
    expected = np.c_[weights @ fit.params, np.sqrt(np.diag(weights @ fit.vcov.to_numpy() @ weights.T))]
    assert_allclose(fit.means("g", "latent").table[NUMBERS], expected)


def test_errors_of_latent_means_are_the_delta_method(fit_named, brute_errors):
    for fit in map(fit_named, ["scale", "nominal", "continuation", "power"]):
        brute = brute_errors(fit, lambda one: one.means("g", "latent").table.estimate)
        assert_allclose(fit.means("g", "latent").table.std_error, brute, rtol=5e-4)


@pytest.fixture
def towns(data):
    """Regions of two, three and two towns, numbered within the region and named across them."""
    number = data.index % np.where(data.g == "b", 3, 2)
    return data.assign(number=number, town=data.g + number.astype(str))


@pytest.mark.parametrize("terms", ["g/town", "g + town", "g/C(number)"])
def test_nested_means_average_the_towns_of_each_region(towns, terms):
    flat, fit = ordfit("y ~ x + b + town", towns), warned(f"y ~ x + b + {terms}", towns)
    cells = flat.means("town", "mean").table
    regions = cells.estimate.groupby(cells.town.str[0]).mean()
    assert_allclose(fit.means("g", "mean").table.estimate, regions)
    inner = "town" if "town" in terms else "number"
    assert_allclose(fit.means(["g", inner], "mean").table[NUMBERS], cells[NUMBERS], rtol=1e-5)
    by_b = flat.means(["b", "town"], "mean").table
    expected = by_b.estimate.groupby([by_b.b, by_b.town.str[0]]).mean().groupby(level=0).mean()
    assert_allclose(fit.means("b", "mean").table.estimate, expected)
    assert f"{inner} is nested in g" in str(fit.means("g"))

    observed = flat.means("town", "mean", "observed").table.set_index("town").estimate
    expected = towns.town.map(observed).groupby(towns.g).mean()
    assert_allclose(fit.means("g", "mean", "observed").table.estimate, expected)


def test_nested_pairs_are_a_contrast_of_the_towns(towns):
    pair = warned("y ~ g/town", towns).means({"g": ["a", "c"]}, "latent").pairs()
    test = ordfit("y ~ town", towns).wald("`town[T.c0]` + `town[T.c1]` - `town[T.a1]` = 0")
    assert pair.statistic[0] ** 2 == pytest.approx(test.statistic)


def test_a_town_outside_its_region_is_refused(towns):
    with pytest.raises(OrdformulaError, match="nested in g"):
        warned("y ~ g/town", towns).means({"g": ["a"], "town": ["a0", "b0"]})


def test_an_empty_cell_of_crossed_factors_is_not_nesting(towns):
    with pytest.warns(OrdformulaWarning, match="not estimable"):
        table = warned("y ~ g * C(number)", towns).means("g", "mean").table
    assert list(table.estimate.isna()) == [True, False, True]


@pytest.mark.parametrize("options", [{}, {"family": "probit"}, {"model": "multinomial"}])
@pytest.mark.parametrize("terms", ["x + b + state", "x + b * state"])
def test_an_absorbing_state_only_dilutes_an_effect(data, terms, options):
    living = data[:900].assign(state="alive")
    everyone = pd.concat([living, data[900:].assign(state="dead", y=4)])
    fit, plain = warned(f"y ~ {terms}", everyone, **options), ordfit("y ~ x + b", living, **options)
    assert_allclose(fit.effects(["x", "b"])[NUMBERS], 0.6 * plain.effects()[NUMBERS], rtol=1e-3)
    ours, theirs = (one.means("b", weights="observed").pairs()[NUMBERS] for one in (fit, plain))
    assert_allclose(ours, 0.6 * theirs, rtol=1e-3)
    assert fit.effects("state").std_error.isna().all()


def test_complete_separation_leaves_no_error(data):
    fit = warned("y ~ x + b", data[:60].assign(y=lambda rows: rows.x > 2))
    assert fit.effects().std_error.isna().all()


def test_an_infinite_threshold_leaves_no_latent_origin_but_cancels_in_pairs():
    fit = warned("rating ~ contact", datasets.load("wine"), nominal="~ temp")
    with pytest.warns(OrdformulaWarning, match="threshold has no finite"):
        means = fit.means("contact", "latent")
    assert means.table[NUMBERS].isna().all(axis=None)
    expected = [fit.params["contact[T.yes]"], fit.se["contact[T.yes]"]]
    assert_allclose(means.pairs()[NUMBERS].iloc[0], expected)
    assert_allclose(means.contrast([[-1, 1], [0.5, 0.5]])[NUMBERS], [expected, [np.nan, np.nan]])
