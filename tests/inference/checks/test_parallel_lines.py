import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaError, OrdformulaWarning, datasets, ordfit

METHODS = ["brant", "score", "smooth", "lr"]


@pytest.mark.parametrize(("method", "expected"), [("brant", 3.1664), ("lr", 3.4522)])
def test_known_values(table_x, method, expected):
    table = ordfit("y ~ x", table_x, weights="count").test_parallel(method)
    assert table.index.tolist() == ["x", "overall"]
    np.testing.assert_allclose(table["statistic"], expected, atol=5e-5)
    assert table["df"].tolist() == [1, 1]


@pytest.mark.parametrize("options", [{}, {"model": "adjacent"}, {"family": "rev_genlogistic"}])
def test_against_a_saturated_model_the_tests_are_pearsons_and_g(options):
    fit = ordfit("y ~ C(occ)", datasets.load("cancer"), **options)
    gof = fit.gof()
    for method, expected in (("score", gof.pearson), ("lr", gof.statistic)):
        row = fit.test_parallel(method).loc["overall"]
        assert (row["statistic"], row["df"]) == (pytest.approx(expected, rel=1e-4), gof.df)


@pytest.mark.parametrize(
    "options",
    [{}, {"model": "continuation", "family": "cloglog"}, {"scale": "~ x"}, {"thresholds": "equidistant"}],
)
def test_likelihood_ratio_is_that_of_nominal_effects(rows, options):
    fit = ordfit("y ~ x + g", rows, **options)
    table = fit.test_parallel("lr")
    for term, nominal in (("g", "~ g"), ("overall", "~ x + g")):
        larger = fit.update(nominal=nominal)
        assert table.loc[term, "statistic"] == pytest.approx(2 * (larger.loglik - fit.loglik), abs=1e-5)
        assert table.loc[term, "df"] == len(larger.params) - len(fit.params)


def test_brant_follows_its_definition_with_a_family_and_an_offset(rows):
    rows = rows.assign(o=np.sin(np.arange(300)))
    design = np.column_stack([np.ones(300), -rows["x"]])
    fits = [ordfit("y ~ x + offset(o)", rows.assign(y=rows["y"] > cut), "cloglog") for cut in (1, 2, 3)]
    below = [fit.predict().iloc[:, 0].to_numpy() for fit in fits]
    rate = [-np.log1p(-p) / p for p in below]  # density / (p (1 - p))

    def cross(j, k):
        return design.T * (rate[j] * rate[k] * below[min(j, k)] * (1 - below[max(j, k)])) @ design

    inverse = [np.linalg.inv(cross(j, j))[1] for j in range(3)]
    covariance = np.array([[inverse[j] @ cross(j, k) @ inverse[k] for k in range(3)] for j in range(3)])
    contrast = np.array([[1, -1, 0], [1, 0, -1]])
    gaps = contrast @ [fit.coef["x"] for fit in fits]
    table = ordfit("y ~ x + offset(o)", rows, "cloglog").test_parallel("brant")
    assert table.loc["x", "statistic"] == pytest.approx(
        gaps @ np.linalg.solve(contrast @ covariance @ contrast.T, gaps)
    )


@pytest.mark.parametrize("method", METHODS)
def test_equivalent_fits_give_the_same_table(rows, repeated, method):
    def same(first, second):
        np.testing.assert_allclose(first.test_parallel(method), second.test_parallel(method), rtol=1e-5)

    same(ordfit("y ~ x + g", rows, weights="count"), ordfit("y ~ x + g", repeated))
    same(ordfit("y ~ x + g", rows, fix={"x": 0.5}), ordfit("y ~ offset(x / 2) + g", rows))
    same(ordfit("y ~ x + g", rows), ordfit("y ~ x + g", rows, "genlogistic", shape=1))
    same(ordfit("y ~ x + g", rows, nominal="~ g"), ordfit("y ~ x", rows, nominal="~ g"))
    with pytest.warns(OrdformulaWarning, match="Aliased"):
        aliased = ordfit("y ~ x + I(2 * x) + g", rows)
    same(aliased, ordfit("y ~ x + g", rows))


@pytest.mark.parametrize("method", ["brant", "score"])
def test_nearly_collinear_columns(rows, method):
    tables = [
        ordfit("y ~ x + I(x**2)", rows.assign(x=rows["x"] + by)).test_parallel(method) for by in (0, 2000)
    ]
    np.testing.assert_allclose(tables[0].loc["overall"], tables[1].loc["overall"], rtol=1e-5)


@pytest.mark.parametrize("method", ["brant", "score"])
def test_sandwich_is_not_fooled_by_copies(rows, method):
    rows = rows.assign(id=rows.index)
    once = ordfit("y ~ x + g", rows, cluster="id").test_parallel(method)
    copied = ordfit("y ~ x + g", pd.concat([rows] * 4), cluster="id").test_parallel(method)
    surveyed = ordfit("y ~ x + g", rows, sampling_weights=np.full(300, 7.5)).test_parallel(method)
    np.testing.assert_allclose(copied["statistic"], once["statistic"], rtol=1e-5)
    unweighted = ordfit("y ~ x + g", rows, sampling_weights=np.ones(300)).test_parallel(method)
    np.testing.assert_allclose(surveyed["statistic"], unweighted["statistic"], rtol=1e-5)


def test_a_few_large_clusters_leave_few_degrees_of_freedom(rows):
    def per_restriction(sizes):
        table = ordfit("y ~ x + g", rows, cluster=np.repeat(np.arange(30), sizes)).test_parallel("score")
        return table["denominator_df"]["overall"] / table["df"]["overall"]

    assert per_restriction([1] * 25 + [55] * 5) < 15 < per_restriction(10) <= 29


@pytest.mark.parametrize(
    ("formula", "options", "method", "reason"),
    [
        ("I(y > 2) ~ x", {}, "brant", "two levels"),
        ("y ~ 1", {}, "score", "no estimated effect"),
        ("y ~ x", {"model": "multinomial"}, "lr", "assumes no parallel"),
        ("y ~ x", {"model": "adjacent"}, "brant", "for the cumulative model"),
        ("y ~ x", {"scale": "~ g"}, "brant", "scale="),
        ("y ~ x", {"cluster": "id"}, "lr", "likelihood ratio is not valid"),
        ("y ~ g", {"method": "wls"}, "score", "needs a likelihood"),
        ("y ~ x", {}, "wald", "Unknown method"),
        ("x ~ g", {}, "score", "too many"),
    ],
)
def test_refusals_give_the_reason(rows, formula, options, method, reason):
    with pytest.raises(OrdformulaError, match=reason):
        ordfit(formula, rows, **options).test_parallel(method)


def test_separation_stops_only_brant():
    fit = ordfit("rating ~ temp + contact", datasets.load("wine"))
    with pytest.raises(OrdformulaError, match=r"binary fit at '1\|2' is separated"):
        fit.test_parallel("brant")
    assert fit.test_parallel()["p_value"].between(0.05, 1).all()
    # From nominal_test() in R's ordinal package.
    np.testing.assert_allclose(fit.test_parallel("lr")["statistic"][:2], [3.1750, 0.5667], atol=1e-4)


def test_crossing_is_reported(table_x):
    fit = ordfit("y ~ x", table_x.assign(count=[2, 6, 2, 4, 0, 4]), weights="count")
    with pytest.warns(OrdformulaWarning, match="would cross"):
        assert fit.test_parallel("lr").loc["x", "statistic"] == pytest.approx(fit.gof().statistic, abs=1e-4)


def test_a_scale_can_leave_nothing_to_test(table_x):
    with pytest.raises(OrdformulaError, match="nothing to test"):
        ordfit("y ~ x", table_x, weights="count", scale="~ x").test_parallel("score")


@pytest.mark.parametrize("method", ["score", "lr"])
def test_an_interaction_is_freed_with_its_margins(method):
    housing = datasets.load("housing")
    one, other = (
        ordfit(f"Sat ~ {kind} * Cont + Infl", housing).test_parallel(method)
        for kind in ("Type", "C(Type, contr.sum)")
    )
    assert one.loc["Type:Cont", "df"] == 7
    np.testing.assert_allclose(one, other, rtol=1e-5)


@pytest.mark.parametrize(
    ("copies", "options", "method"),
    [
        (1, {}, "score"),
        (4, {}, "brant"),
        (4, {"cluster": "id"}, "score"),
        (4, {"scale": "~ x"}, "score"),
        (4, {"model": "adjacent"}, "score"),
    ],
)
def test_the_default_names_a_method_that_applies(rows, copies, options, method):
    fit = ordfit("y ~ x + g", pd.concat([rows] * copies), **options)
    table = fit.test_parallel()
    assert table.attrs["method"] == method
    assert method in str(table).lower()
    assert ("denominator_df" in table) == ("cluster" in options)
    pd.testing.assert_frame_equal(table, fit.test_parallel(method))


def test_two_smooth_departures_are_all_that_four_levels_have(rows):
    fit = ordfit("y ~ x + g", rows)
    np.testing.assert_allclose(fit.test_parallel("smooth"), fit.test_parallel("score"))


@pytest.mark.parametrize("options", [{}, {"family": "genlogistic"}, {"cluster": "id"}, {"scale": "~ x"}])
def test_a_continuous_response_shows_a_fivefold_spread(continuous, options):
    data = continuous.assign(g=np.arange(400) % 2, id=np.arange(400) // 8)
    assert ordfit("y ~ x + g", data, **options).test_parallel()["p_value"].min() > 0.05
    data["y"] = data["x"] + (data["y"] - data["x"]) * 5 ** data["g"]
    assert ordfit("y ~ x + g", data, **options).test_parallel().loc["g", "p_value"] < 1e-6


def test_pooling_is_close_to_merging_the_levels(continuous):
    merged = continuous.assign(y=pd.qcut(continuous["y"], 10, labels=False))
    tables = [ordfit("y ~ x", data).test_parallel() for data in (continuous, merged)]
    np.testing.assert_allclose(*tables, rtol=0.05)


def test_a_mass_at_zero_leaves_thresholds_to_compare(continuous):
    data = continuous.assign(y=np.maximum(continuous["y"], continuous["y"].quantile(0.92)))
    assert 0.05 < ordfit("y ~ x", data).test_parallel().loc["x", "p_value"] < 1


@pytest.mark.parametrize(
    ("method", "options"), [*((method, {}) for method in METHODS), (None, {"cluster": "id"})]
)
def test_a_streamed_fit_gives_the_same_table(method, options):
    dd = pytest.importorskip("dask.dataframe")
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=52_000), "id": np.arange(52_000) // 100})
    latent = data["x"] + rng.logistic(size=52_000)
    data["y"] = np.searchsorted(np.linspace(-1, 1, 50 if method == "smooth" else 2), latent)
    streamed = ordfit("y ~ x", dd.from_pandas(data, 2), **options)
    assert not streamed._estimate.estimator.problem.in_memory
    expected = ordfit("y ~ x", data, **options).test_parallel(method)
    np.testing.assert_allclose(streamed.test_parallel(method), expected, rtol=1e-3)
