import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ordformula import OrdformulaError, datasets, ordfit


@pytest.mark.parametrize("model", ["cumulative", "continuation"])
def test_residuals_follow_from_the_predictions(rows, model):
    rows = rows.set_axis(rows.index % 7).assign(x=np.where(np.arange(300) == 4, np.nan, rows["x"]))
    fit = ordfit("y ~ x + g", rows, model=model)
    shares, gaps = fit.predict().to_numpy(), rows["y"].to_numpy()[:, None] - np.arange(1, 5)
    np.testing.assert_allclose(fit.residuals(), (shares * np.sign(gaps)).sum(axis=1))
    mean = (shares * gaps).sum(axis=1)
    np.testing.assert_allclose(
        fit.residuals("pearson"), mean / np.sqrt((shares * gaps**2).sum(axis=1) - mean**2)
    )
    assert fit.residuals().index.equals(rows.index)
    assert np.flatnonzero(fit.residuals("surrogate").isna()).tolist() == [4]


def test_surrogates_lie_in_their_own_level_and_follow_the_family(rows):
    fit = ordfit("y ~ x", rows)
    drawn = fit.residuals("surrogate", seed=1)
    assert (np.searchsorted(fit.thresholds, drawn + fit.coef["x"] * rows["x"]) + 1 == rows["y"]).all()
    assert stats.kstest(drawn, "logistic").pvalue > 0.05
    assert drawn.equals(fit.residuals("surrogate", seed=1))


def test_continuous_response(continuous):
    fit = ordfit("y ~ x", continuous)
    cuts, rank = np.r_[-np.inf, fit.thresholds, np.inf], continuous["y"].rank().astype(int)
    below, upto = (stats.logistic.cdf(cuts[at] - fit.coef["x"] * continuous["x"]) for at in (rank - 1, rank))
    np.testing.assert_allclose(fit.residuals(), below + upto - 1, atol=1e-12)


def test_wide_table_has_a_residual_for_each_cell(wide):
    residuals = ordfit("cbind(low, mid, high) ~ x", wide).residuals()
    assert np.isnan(residuals.loc["r", "low"])
    # They are the logistic model's scores.
    assert (residuals * wide[["low", "mid", "high"]]).sum().sum() == pytest.approx(0, abs=1e-7)


def test_unordered_levels_have_only_pearson_residuals(rows):
    fit = ordfit("y ~ x", rows, model="multinomial")
    assert np.square(fit.residuals()).sum() == pytest.approx(fit.gof().pearson)
    with pytest.raises(OrdformulaError, match="ordered levels"):
        fit.residuals("surrogate")
    with pytest.raises(OrdformulaError, match="seed="):
        fit.residuals(seed=-1)


@pytest.mark.parametrize(
    ("family", "variance"),
    [("logistic", np.pi**2 / 3), ("normal", 1), ("loglog", np.pi**2 / 6), ("cauchy", np.nan)],
)
def test_pseudo_r2(rows, repeated, family, variance):
    fit, null = ordfit("y ~ x", rows, family, weights="count"), ordfit("y ~ 1", repeated).loglik
    cox_snell = 1 - np.exp(2 * (null - fit.loglik) / fit.nobs)
    explained = np.var(fit.coef["x"] * repeated["x"])
    expected = [1 - fit.loglik / null, cox_snell, cox_snell / (1 - np.exp(2 * null / fit.nobs))]
    np.testing.assert_allclose(fit.pseudo_r2(), [*expected, explained / (explained + variance)])


def test_latent_r2_counts_random_effects_as_unexplained(grouped):
    fit = ordfit("y ~ x + (1 | id)", grouped, "normal")
    explained = np.var(fit.coef["x"] * grouped["x"])
    expected = explained / (explained + fit.params["sd: id"] ** 2 + 1)
    assert fit.pseudo_r2()["McKelvey-Zavoina"] == pytest.approx(expected)


def test_measures_without_a_meaning():
    data = datasets.load("cancer")
    assert np.isnan(ordfit("y ~ C(occ)", data, model="adjacent").pseudo_r2()["McKelvey-Zavoina"])
    with pytest.raises(OrdformulaError, match="needs a likelihood"):
        ordfit("y ~ C(occ)", data, method="wls").pseudo_r2()


def test_classification_is_weighted(rows, repeated):
    fit = ordfit("y ~ x", rows, weights="count", levels=[0, 1, 2, 3, 4])
    predicted, result = fit.predict(repeated, type="class").to_numpy(int), fit.classification()
    expected = pd.crosstab(repeated["y"].to_numpy(), predicted).reindex(
        range(5), columns=range(5), fill_value=0
    )
    np.testing.assert_array_equal(result.table, expected)
    assert result.accuracy == pytest.approx(np.mean(predicted == repeated["y"]))
    assert ordfit("y ~ x", rows, sampling_weights="count").classification().accuracy == pytest.approx(
        result.accuracy
    )
    assert f"{result.accuracy:.1%}" in str(result)
