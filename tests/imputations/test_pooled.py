"""Fits to multiply imputed tables.

api_imputed.csv is the stratified sample of the Academic Performance Index 2000 (California Department of
Education), with grades, gaps and five imputations made for this project. Outside values are from R, with
ordinal's `clm`, mice 3.15.0 (`pool`, `pool.scalar`, `D1`) and mitml 0.4-4.
"""

import inspect
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import ordformula
from ordformula import Fit, OrdformulaError, OrdformulaWarning, Survey, ordfit
from ordformula.fit.refusals import POOLED
from ordformula.fitted.pooled.reference import barnard_rubin, d1_df
from tests.storage import kinds

LIMITS = ["conf_low", "conf_high"]
quiet = pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")


@pytest.fixture(scope="module")
def tables():
    data = pd.read_csv(Path(__file__).parent / "api_imputed.csv")
    return [one for _, one in data.groupby("imputation")]


@pytest.fixture(scope="module")
def fit(tables):
    return ordfit("grade ~ meals + ell + type", tables)


def rubin(estimates, errors):
    """The estimates, their errors and Rubin's df."""
    estimates, m = np.array(estimates, float), len(estimates)
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    total = np.square(np.array(errors, float)).mean(axis=0) + between
    return estimates.mean(axis=0), np.sqrt(total), (m - 1) * (total / between) ** 2


def assert_pooled(table, each):
    expected = rubin([one.estimate for one in each], [one.std_error for one in each])
    assert_allclose(table[["estimate", "std_error", "df"]].T, expected, rtol=1e-6)


def test_the_reference_case(tables):
    fit = ordfit("grade ~ meals + ell", tables)
    assert_allclose(fit.coef, [-6.051685455, -2.474372528], atol=1e-6)
    assert_allclose(fit.se[fit.coef.index], [0.94200902, 1.194940804], atol=1e-6)
    assert_allclose(fit.tidy().conf_high[fit.coef.index], [-4.180088388, -0.110241813], atol=1e-5)


def test_rubins_rules_are_mices(fit):
    expected = [
        [-9.8784205245, 1.08685160601, 54.065343194, 0.29751558316],
        [-3.5198175412, 2.35583320274, 29.256200288, 0.40883802259],
        [-1.5669505480, 0.18298155660, 190.471358038, 0.15375499575],
    ]
    table = fit.tidy().loc[["1|2", "ell", "type[T.M]"]].eval("variance = std_error**2")
    assert_allclose(table[["estimate", "variance", "df", "missing_information"]], expected, rtol=1e-6)
    assert_frame_equal(fit.confint(), fit.tidy()[LIMITS])
    assert_allclose(np.diag(fit.vcov), fit.se**2)
    assert fit.wald("ell = 0").p_value == pytest.approx(fit.tidy().p_value["ell"])


def test_d1_is_mices(fit, tables):
    test = fit.wald("meals = ell = 0")
    assert [test.statistic / 2, test.residual_df] == pytest.approx([38.43784505534, 27.88341386877])
    row = fit.anova().loc["type"]
    assert [row.statistic / 2, row.denominator_df] == pytest.approx([28.63193812040, 133.95888889465])
    test = fit.update(data=tables[:3]).wald("meals = ell = 0")
    assert [test.statistic / 2, test.residual_df] == pytest.approx([42.91694433378, 42.76288513808])
    test = fit.update("I(grade > 2) ~ .").wald("meals = ell = 0")
    assert test.statistic / 2 == pytest.approx(13.407968283, rel=1e-5)


def test_small_sample_df_are_mices():
    assert d1_df(0.51955861476, 2, 5, 30) == pytest.approx(10.80488143902)
    assert d1_df(0.15957529538, 2, 5, 30) == pytest.approx(21.51374907956)
    assert barnard_rubin(np.sqrt(4 / np.array([54.065343194])), 5, 30) == pytest.approx(14.872589738)
    assert all(0 < d1_df(2.0, 2, m, df) < df for m in (2, 5) for df in (2, 8, 30))


def test_predictions_effects_and_means_are_pooled_from_each_tables(fit, tables):
    each = [ordfit(fit.formula, table) for table in tables]
    new = tables[0].head(3)
    for compute in (
        lambda one: one.predict(interval=True),
        lambda one: one.predict(new, "mean", interval=True),
        lambda one: one.predict(type="latent", interval=True, given={"type": ["E", "H"]}),
        lambda one: one.effects(by="type"),
        lambda one: one.means("type").table,
        lambda one: one.means("type", "latent").pairs(),
        lambda one: one.means("type", "mean", "observed").pairs(),
    ):
        assert_pooled(compute(fit), list(map(compute, each)))


def test_levels_are_ranked_by_the_pooled_probabilities(fit):
    assert_allclose(fit.predict(), np.mean([one.predict() for one in fit.imputations], axis=0))
    assert list(fit.predict(type="class")) == list(fit.predict().idxmax(axis=1))
    band = fit.predict(type="cumulative", interval=True)
    quantile = fit.predict(type="quantile", q=0.3, interval=True)
    for own, edge in (("estimate", "estimate"), ("conf_low", "conf_high"), ("conf_high", "conf_low")):
        assert list(quantile[own]) == list(1 + (band[edge].to_numpy().reshape(200, -1) < 0.3).sum(axis=1))


SINGLE = {
    "plain": ("y ~ x * g + ns(z, 2)", {}),
    "multinomial": ("three ~ x + g", {"model": "multinomial"}),
    "scale and nominal": ("three ~ x + g", {"scale": "~ z", "nominal": "~ b"}),
    "held": ("y ~ x + g + offset(z)", {"fix": {"x": 1}, "thresholds": "equidistant"}),
    "aliased": ("y ~ x + g / town", {}),
    "separated": ("y ~ x + g + top", {}),
    "continuous": ("amount ~ x + g", {}),
    "clusters": ("y ~ x * g", {"cluster": "site"}),
    "survey": ("y ~ x + g", {"survey": Survey("w", psu="site", strata="b")}),
    "random": ("y ~ x + g + (1 | site)", {"quadrature": 1}),
    "wls": ("three ~ g", {"method": "wls"}),
    "shape": ("y ~ x + g", {"family": "loggamma", "scale": "~ b"}),
    "shape at a limit": ("skewed ~ x + g", {"family": "rev_loggamma"}),
    "power": ("y ~ x + g + power(z)", {}),
}


@quiet
@pytest.mark.parametrize("name", SINGLE)
def test_identical_imputations_equal_the_single_fit(name, tmp_path):
    (formula, options), data = SINGLE[name], kinds.sample()
    single, pooled = ordfit(formula, data, **options), ordfit(formula, [data] * 2, **options)
    assert_frame_equal(pooled.vcov, single.vcov, rtol=1e-5, atol=1e-9)
    assert_allclose(pooled.params, single.params, rtol=1e-9)
    assert_allclose(pooled.thresholds, single.thresholds, rtol=1e-9)
    computations = [
        lambda one: one.confint(method="wald"),
        lambda one: one.predict(type="mean", interval=True),
    ]
    if "family" not in options and name != "power":  # else the single fit's tests come from refits
        computations += [Fit.tidy, lambda one: one.anova(2, "wald"), lambda one: one.anova(3, "wald")]
        computations += [
            lambda one: one.effects("g", type="mean"),
            lambda one: one.means("g", "mean").pairs(),
        ]
    for compute in computations:
        expected = compute(single).select_dtypes("number")
        assert_frame_equal(
            compute(pooled)[expected.columns], expected, check_dtype=False, rtol=1e-5, atol=1e-8
        )
    assert pooled.tidy().missing_information.max() == 0
    assert "in each of 2 imputations" in str(pooled.summary()) and "Left out" not in str(pooled.summary())
    pooled.save(tmp_path / "model.json")
    assert_frame_equal(ordformula.load(tmp_path / "model.json").tidy(), pooled.tidy(), rtol=1e-6)


def jittered(data, name, spread=0.5, m=4):
    rng, gaps = np.random.default_rng(1), np.arange(len(data)) % 4 == 0
    return [data.assign(**{name: data[name] + gaps * rng.normal(0, spread, len(data))}) for _ in range(m)]


def test_a_continuous_response_is_pooled_without_its_whole_covariance():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=1050)}).eval("y = x + @rng.logistic(size=1050)")
    fit = ordfit("y ~ x", jittered(data, "x"))
    assert fit._estimate.covariance.root.shape[1] < 20
    assert_pooled(fit.tidy(), [one.tidy() for one in fit.imputations])
    each = [one.predict(type="mean", interval=True) for one in fit.imputations]
    assert_pooled(fit.predict(type="mean", interval=True), each)


@quiet
def test_clusters_limit_the_df():
    fit = ordfit("y ~ x + g", jittered(kinds.sample(), "x"), cluster="site")
    each = [one.tidy() for one in fit.imputations]
    assert_allclose(fit.se, rubin([one.estimate for one in each], [one.std_error for one in each])[1])
    assert (fit.tidy().df < np.max([one.df for one in each], axis=0)).all()
    assert fit.anova().denominator_df["g"] < 11


def test_random_effects_are_pooled_as_logarithms_and_fishers_z():
    fit = ordfit("y ~ x + (1 + x | site)", jittered(kinds.sample(), "x", 0.2, 2), quadrature=1)
    values, errors = (
        np.array([getattr(one, key)[-3:] for one in fit.imputations]) for key in ("params", "se")
    )
    log, error, _ = rubin(np.log(values[:, :2]), errors[:, :2] / values[:, :2])
    assert_allclose([fit.params[-3:-1], fit.se[-3:-1]], np.exp(log) * [[1, 1], error], rtol=1e-6)
    z, error, _ = rubin(np.arctanh(values[:, 2]), errors[:, 2] / (1 - values[:, 2] ** 2))
    assert_allclose([fit.params.iloc[-1], fit.se.iloc[-1]], [np.tanh(z), error / np.cosh(z) ** 2], rtol=1e-6)
    assert fit.n_groups == {"site": 12}


@quiet
def test_an_estimated_shape_does_not_hide_an_effect():
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x": rng.normal(size=400), "z": rng.normal(size=400)})
    data["y"] = np.digitize(2 * data.x + 2 * data.z + np.log(rng.gamma(0.4, size=400)), [-5, -3, -1, 1])
    tables = jittered(data, "z")
    fit = ordfit("y ~ x + z", tables, "loggamma")
    shapes = np.array([one.shape for one in fit.imputations])
    assert fit.shape == pytest.approx(np.exp(np.log(shapes).mean()))
    row = fit.tidy().loc["x"]
    assert row.statistic > 2 * row.estimate / row.std_error and 0 < row.conf_low < 2 < row.conf_high
    assert fit.anova().statistic["x"] == pytest.approx(row.statistic**2)
    touching = fit.update(". ~ . + w", data=[one.assign(w=np.sin(np.arange(400))) for one in tables])
    limits = touching.confint("w", 1 - touching.tidy().p_value["w"])
    assert np.abs(limits.to_numpy()).min() < 1e-3
    assert_frame_equal(fit.update(data=tables[::-1]).tidy(), fit.tidy(), rtol=1e-6)
    for call in (lambda: fit.predict(type="latent"), lambda: fit.means({"x": [0, 1]}, "latent")):
        with pytest.raises(OrdformulaError, match="its own latent unit"):
            call()


def test_all_tables_share_their_bases(tables):
    fit = ordfit("grade ~ center(meals) + bs(ell, 4)", tables)
    centre = pd.concat(tables).meals.mean()
    for one in fit.imputations:
        latent = one.predict({"meals": centre, "ell": pd.concat(tables).ell.min()}, "latent")
        assert latent.item() == pytest.approx(0, abs=1e-9)
    assert_allclose(fit.update(data=tables[::-1]).params, fit.params, rtol=1e-6)


def test_tables_may_be_of_any_library_and_have_their_columns_in_any_order(fit, tables):
    plain = [table.drop(columns="imputation") for table in tables]
    mixed = [
        pl.DataFrame(plain[0].to_dict("list")),
        plain[1],
        plain[2].iloc[:, ::-1],
        plain[3].to_dict("list"),
    ]
    mixed.append(plain[4])
    assert_allclose(ordfit("grade ~ .", tuple(mixed)).params, fit.params)
    assert ordfit("grade ~ meals", plain[0].to_dict("records")).nobs == 200


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.iloc[1:], "1 and 3 differ in their rows: 200 against 199"),
        (lambda t: t.iloc[::-1], "1 and 3 differ in their rows' labels"),
        (lambda t: t.drop(columns="ell"), "1 and 3 differ in their columns: only one has 'ell'"),
        (lambda t: t.assign(meals=t.meals.mask(t.index == 7)), "rows that are fitted, at positions 7"),
        (lambda t: t.assign(grade=t.grade.clip(2)), "levels of 'grade': only one has 1"),
        (lambda t: t.assign(type=t.type.replace("H", "M")), "levels of 'type': only one has 'H'"),
        (lambda t: t.assign(type=pd.Categorical(t.type, list("MHE"))), "order of the levels of 'type'"),
        (lambda t: t.assign(type=t.type.factorize()[0]), "the type of 'type'"),
        (lambda t: t.assign(ell=t.meals), "only one can estimate 'ell'"),
        (lambda t: t.assign(ell=math.inf), "In imputation 3: The column 'ell' is not finite"),
        (lambda t: 5, "In imputation 3: The data must be"),
    ],
)
@quiet
def test_tables_that_differ_are_refused(tables, change, message):
    tables = [table.reset_index(drop=True) for table in tables]
    with pytest.raises(OrdformulaError, match=message):
        ordfit("grade ~ meals + ell + type", [*tables[:2], change(tables[2])])


def test_other_refusals(fit, tables):
    for call, message in (
        (lambda: fit.update(data=tables[:1]), "two or more"),
        (lambda: fit.update(subset="meals > 0.5"), "subset= use only complete columns"),
        (lambda: fit.update(". ~ C(imputation * (meals > 0.5))"), "levels of 'C.imputation"),
        (lambda: ordformula.anova(fit, fit.update(". ~ meals")), "anova.. has no rule for pooling"),
        (lambda: ordformula.compare_families(fit.formula, tables), "no rule for pooling"),
        (lambda: fit.update(penalty="ridge", strength=0.1), "ridge"),
        (lambda: fit.anova(test="lr"), "likelihood-ratio test has no rule"),
        (lambda: fit.confint(method="profile"), "profile interval has no rule"),
        (lambda: fit.plot("residuals"), "residuals'. has no rule"),
    ):
        with pytest.raises(OrdformulaError, match=message):
            call()


@pytest.mark.parametrize("name", [name for name in dir(Fit) if name[0] != "_" and name not in POOLED])
def test_every_other_member_is_refused_by_name(fit, name, tmp_path):
    fit.save(tmp_path / "model.json")
    for one in (fit, ordformula.load(tmp_path / "model.json")):
        with pytest.raises(OrdformulaError, match=rf"^{name}(\(\))? has no rule for pooling"):
            member = getattr(one, name)
            assert inspect.ismethod(member)
            member()


def test_separation_in_one_table_is_reported(tables):
    rare = np.arange(200) < 4
    tables = [
        table.assign(rare=rare, grade=np.r_[4, 4, 4, last, table.grade[4:]])
        for table, last in zip(tables, [2, 4, 1, 3, 2], strict=True)
    ]
    with pytest.warns(OrdformulaWarning) as caught:
        fit = ordfit("grade ~ meals + rare", tables)
    first, last = (str(caught[at].message) for at in (0, -1))
    assert first.startswith("In imputation 2: ") and "no finite estimate in imputation 2 of 5" in last
    assert not fit.converged and fit.params.iloc[-1] == np.inf and np.isnan(fit.se.iloc[-1])
    assert np.isfinite(fit.tidy().loc["meals", LIMITS].astype(float)).all()


def test_a_limit_in_some_tables_is_reported(fit):
    with pytest.warns(OrdformulaWarning) as caught:
        shaped = fit.update(family="genlogistic")
    assert "'shape' is at a limit in imputations 1, 2 of 5" in str(caught[-1].message)
    assert shaped.shape == np.median([one.shape for one in shaped.imputations])
    assert np.isnan(shaped.se["shape"]) and shaped.tidy().p_value["meals"] < 1e-6


def test_reports_plots_and_pickles(fit, tables):
    cells = ordformula.side_by_side(fit, ordfit(fit.formula, tables[0])).table
    assert (
        cells.loc["ell"].iloc[0] == "-3.520 (1.535)"
        and "5 imputations" in cells.loc["Standard errors"].iloc[0]
    )
    assert_allclose(fit.confint("ell", exponentiate=True)[LIMITS], np.exp(fit.confint("ell")))
    curve = fit.plot("probabilities", variable="meals").lines[0]
    rows = pd.DataFrame({"meals": curve.get_xdata(), "ell": pd.concat(tables).ell.mean(), "type": "E"})
    assert_allclose(curve.get_ydata(), fit.predict(rows)[1])
    assert_allclose(fit.plot("forest").lines[-1].get_xdata(), fit.coef)
    again = pickle.loads(pickle.dumps(fit))
    assert_frame_equal(again.effects(), fit.effects())
    assert_frame_equal(again.update(". ~ . - ell").tidy(), ordfit("grade ~ meals + type", tables).tidy())
