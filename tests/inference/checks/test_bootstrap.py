import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaError, OrdformulaWarning, ordfit
from ordformula.estimation.estimate import Estimate


def test_errors_agree_with_theory_and_bases_are_kept(rows):
    fit = ordfit("y ~ poly(x, 2) + g", rows, weights="count")
    result = fit.bootstrap(399, seed=0)
    np.testing.assert_allclose(result.se, fit.se, rtol=0.15)
    ordered = np.sort(result.replicates, axis=0)
    np.testing.assert_array_equal(result.confint(), ordered[[9, 389]].T)
    assert fit.bootstrap(3, seed=0).replicates.equals(result.replicates[:3])
    assert "399, of observations" in str(result)


def test_wide_table_is_resampled_as_observations(wide):
    fit = ordfit("cbind(low, mid, high) ~ x", wide)
    result = fit.bootstrap(200, seed=1, statistic=lambda one: {"n": one.nobs, "x": one.coef["x"]})
    assert (result.replicates["n"] == 180).all()
    assert result.se["x"] == pytest.approx(fit.se["x"], rel=0.2)


def test_clusters_are_resampled_whole(rows):
    copies = pd.concat([rows.assign(id=rows.index)] * 4)
    result = ordfit("y ~ x", copies, cluster="id").bootstrap(200, seed=2)
    np.testing.assert_allclose(result.se, ordfit("y ~ x", rows).se, rtol=0.2)


def test_a_group_drawn_twice_counts_as_two(grouped):
    fit = ordfit("y ~ x + (1 | id)", grouped)
    result = fit.bootstrap(20, seed=3, statistic=lambda one: [len(one.ranef()), one.params["sd: id"]])
    assert (result.replicates[0] == 30).all()
    assert result.replicates[1].mean() == pytest.approx(fit.params["sd: id"], rel=0.15)


def test_continuous_response_keeps_every_threshold(continuous):
    fit = ordfit("y ~ x", continuous)
    result = fit.bootstrap(100, seed=4)
    assert result.confint().iloc[0, 0] == -np.inf
    assert "outermost thresholds" in str(result)
    assert result.n_failed == 0
    np.testing.assert_allclose(result.se.iloc[[100, 200, -1]], fit.se.iloc[[100, 200, -1]], rtol=0.25)


def test_separated_and_failed_resamples_are_counted():
    data = pd.DataFrame({"x": range(1, 13), "y": [1, 1, 2, 1, 2, 3, 1, 2, 3, 2, 3, 3]})
    with pytest.warns(OrdformulaWarning, match="failed.*absent from the resample.*not finite"):
        result = ordfit("y ~ x", data, model="adjacent").bootstrap(200, seed=5)
    assert result.n_failed == result.replicates.isna().all(axis=1).sum() > 0
    assert result.n_separated == np.isinf(result.replicates["x"]).sum() > 0
    assert np.isfinite(result.se).all()
    assert result.confint(0.99).loc["x", "conf_high"] == np.inf


@pytest.mark.parametrize(("rare", "fails"), [("0", True), ("z", False)])
def test_only_a_lost_reference_level_spoils_the_other_effects(rows, rare, fails):
    rows.loc[rows.index[rows["y"] == 2][0], "g"] = rare
    fit = ordfit("y ~ g", rows)
    with pytest.warns(OrdformulaWarning, match="reference level" if fails else "not finite"):
        result = fit.bootstrap(20, seed=6)
    assert result.replicates["g[T.b]"].isna().any() == fails


def test_statistics_are_checked(rows):
    fit = ordfit("y ~ x", rows)
    table = fit.bootstrap(3, seed=7, statistic=lambda one: one.predict({"x": [0, 1]}))
    assert table.replicates.shape == (3, 8)
    for statistic, reason in (
        ("x", "takes a function"),
        (str, "must return"),
        (lambda one: one.update(), "update"),
    ):
        with pytest.raises(OrdformulaError, match=reason):
            fit.bootstrap(3, statistic=statistic)


def test_an_interruption_is_not_a_failed_resample(rows):
    calls = []

    def interrupt(one):
        calls.append(one)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return one.loglik

    with pytest.raises(KeyboardInterrupt):
        ordfit("y ~ x", rows).bootstrap(50, statistic=interrupt)


def test_groups_keep_their_labels(grouped):
    fit = ordfit("y ~ x + (1 | id)", grouped)
    modes = fit.ranef()["estimate"]
    new = pd.DataFrame({"x": 0, "id": [*modes.index, 999]})

    def by_label(one):
        own = one.ranef()["estimate"]
        expected = [*own.reindex(modes.index), 0]  # NaN if not drawn; 0 for a group that is new to both
        np.testing.assert_allclose(one.predict(new, "latent"), expected, atol=1e-9)
        return own

    with pytest.warns(OrdformulaWarning, match="not finite"):
        result = fit.bootstrap(12, seed=0, statistic=by_label)
    assert result.replicates.mean().corr(modes) > 0.99


@pytest.mark.parametrize("form", ["rows", "repeats", "clusters", "groups"])
def test_a_refit_speaks_of_its_own_rows(grouped, form):
    data = pd.concat([grouped.assign(x=grouped.x.round())] * 4) if form == "repeats" else grouped
    data = data.set_axis([f"row {number}" for number in range(len(data))])
    formula = "y ~ x + (1 | id)" if form == "groups" else "y ~ x"
    fit = ordfit(formula, data, cluster="id" if form == "clusters" else None)

    def distinct_rows(one):
        shares = one.predict(**{"random": "population"} if form == "groups" else {})
        drawn = data.loc[shares.index]
        assert len(drawn) == one.nobs
        assert one.residuals().index.equals(drawn.index)
        assert one.simulate(seed=0).index.equals(drawn.index)
        np.testing.assert_allclose(shares, one.predict(drawn[["x"]]))
        if form != "groups":
            np.testing.assert_allclose(one.params, ordfit(formula, drawn).params, atol=1e-6)
        return drawn.index.nunique() / len(data)

    shares = fit.bootstrap(3, seed=0, statistic=distinct_rows).replicates[0]
    assert shares.between(0.4, 0.85).all()
    with pytest.raises(OrdformulaError, match="pass them to predict"):
        fit.bootstrap(2, seed=0, statistic=lambda one: one.predict(type="mean"))


@pytest.mark.parametrize("options", [{}, {"method": "wls", "add": 0.5}, {"cluster": "id"}])
def test_a_wide_resample_has_a_row_for_each_drawn_row(wide, options):
    wide = pd.concat([wide] * 12, ignore_index=True).reset_index(names="id")
    wide["mid"] += wide.id % 5
    wide["high"] += wide.id % 7
    fit = ordfit("cbind(low, mid, high) ~ x", wide, **options)

    def total(one):
        shares = one.predict()
        np.testing.assert_allclose(shares, one.predict(wide.loc[shares.index]))
        assert one.residuals().shape == (len(wide), 3)
        return one.simulate(seed=0).to_numpy().sum() - one.nobs

    result = fit.bootstrap(5, seed=0, statistic=total)
    assert (result.replicates[0] == 0).all()


def test_a_resample_of_dask_cells_has_no_single_rows(table_a):
    frame = pytest.importorskip("dask.dataframe").from_pandas(table_a, npartitions=2)
    fit = ordfit("y ~ g", frame)
    assert fit.bootstrap(3, seed=0, statistic=lambda one: one.predict({"g": ["a"]})).se.gt(0).all()
    with pytest.raises(OrdformulaError, match="no single rows"):
        fit.bootstrap(3, seed=0, statistic=lambda one: one.predict().compute())


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "count"},
        {"cluster": "id", "sampling_weights": "w"},
        {"model": "multinomial", "sampling_weights": "w"},
        {"family": "cloglog", "thresholds": "equidistant", "fix": {"x": 0.5}},
    ],
)
def test_new_weights_give_what_new_rows_give(rows, options, monkeypatch):
    number = np.arange(len(rows))
    fit = ordfit("y ~ x + g", rows.assign(id=number % 50, w=1.5 + number % 3), **options)
    from_rows = fit.bootstrap(5, seed=0, statistic=lambda one: one.params)
    monkeypatch.delattr(Estimate, "update")
    np.testing.assert_allclose(fit.bootstrap(5, seed=0).replicates, from_rows.replicates, atol=1e-6)
