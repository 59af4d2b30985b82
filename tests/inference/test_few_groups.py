"""The tests' reference under random terms, against the analysis of variance and dense matrices."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ordformula import OrdformulaError, ordfit
from ordformula.estimators.mixed import limits, reml
from ordformula.fitted.random.reference import GroupsReference, RemlStep
from tests.validation.designs.groups import draw

pytestmark = pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")


def sample(seed=1, **design):
    return draw(np.random.default_rng(seed), 0, **design)


def corrected(fit):
    """Each parameter's variance for tests over its own, and their df."""
    model = fit._estimate
    variances, df = model.reference.marginal(model.covariance.root, model.errors**2)
    return pd.DataFrame({"ratio": variances / model.errors**2, "df": df}, model.index)


def binary_groups(successes, n=100_000):
    """So large that each group's logit is known, and the model is a regression of those."""
    counts = np.round(n * np.column_stack([1 - successes, successes])).ravel()
    g = np.arange(len(successes)).repeat(2)
    return pd.DataFrame({"g": g, "kind": g % 3, "y": [0, 1] * len(successes), "n": counts})


def test_large_groups_give_the_analysis_of_variance():
    logits = np.random.default_rng(0).normal(size=12) / 2 + np.arange(12) % 3 / 3
    fit = ordfit("y ~ C(kind) + (1 | g)", binary_groups(stats.logistic.cdf(logits)), weights="n")
    test, exact = (
        fit.wald(["`C(kind)[T.1]` = 0", "`C(kind)[T.2]` = 0"]),
        stats.f_oneway(*logits.reshape(4, 3).T),
    )
    assert (test.p_value, test.residual_df) == pytest.approx((exact.pvalue, 9), rel=2e-3)
    means, error = (
        logits.reshape(4, 3).mean(axis=0),
        np.sqrt(logits.reshape(4, 3).var(axis=0, ddof=1).mean() / 2),
    )
    row = fit.tidy().loc["C(kind)[T.1]"]
    assert row.conf_high == pytest.approx(means[1] - means[0] + stats.t.isf(0.025, 9) * error, rel=2e-3)
    assert row.std_error == fit.se["C(kind)[T.1]"] == pytest.approx(error * np.sqrt(9 / 12), rel=2e-3)


def test_a_variance_of_zero_gives_the_ratio_of_mean_squares():
    shares = 0.5 + np.array([-4, 3, 0, 4, -3, 1, 3, -4, -5, -3, 4, 4]) / 100
    fit = ordfit("y ~ C(kind) + (1 | g)", binary_groups(shares, 100), weights="n")
    mean_square = shares.reshape(4, 3).var(axis=0, ddof=1).mean() / (0.25 / 100)
    assert fit.params["sd: g"] == 0 and mean_square < 0.8
    assert corrected(fit).loc["C(kind)[T.1]"].tolist() == pytest.approx([mean_square, 9], rel=2e-3)


def test_groups_that_are_identical_keep_a_positive_variance():
    fit = ordfit("y ~ C(kind) + (1 | g)", binary_groups(np.full(12, 0.4), 100), weights="n")
    assert corrected(fit).ratio["C(kind)[T.1]"] == pytest.approx(stats.chi2.ppf(0.05, 9) / 9, rel=1e-3)


def test_large_groups_with_random_slopes_give_hotellings_test():
    logits = np.random.default_rng(2).normal(size=(9, 3)) / 2
    cells = binary_groups(stats.logistic.cdf(logits.ravel()))
    fit = ordfit("y ~ C(kind) + (C(kind) | g)", cells.assign(g=cells.g // 3), weights="n")
    differences = logits[:, 1:] - logits[:, :1]
    square = 9 * differences.mean(axis=0) @ np.linalg.solve(np.cov(differences.T), differences.mean(axis=0))
    test = fit.wald(["`C(kind)[T.1]` = 0", "`C(kind)[T.2]` = 0"])
    assert (test.statistic, test.residual_df) == pytest.approx((square * 7 / 8, 7), rel=5e-3)


def test_large_crossed_cells_give_the_split_plot_df():
    rng = np.random.default_rng(3)
    logits = rng.normal(size=(8, 1)) / 2 + rng.normal(size=6) / 2
    cells = binary_groups(stats.logistic.cdf(logits.ravel()))
    cells = cells.assign(a=cells.g // 6, b=cells.g % 6, u=cells.g // 24, v=cells.g % 2)
    table = corrected(ordfit("y ~ u + v + (1 | a) + (1 | b)", cells, weights="n"))
    assert table.df[["u", "v"]].tolist() == pytest.approx([6, 4], rel=5e-3)


@pytest.mark.parametrize(
    "options",
    [{"family": "loggamma"}, {"scale": "~ x"}, {"nominal": "~ x"}, {"model": "adjacent"}, {"quadrature": 1}],
)
def test_each_effect_has_its_own_df(options):
    table = corrected(ordfit("y ~ arm + x + (1 | g)", sample(size=60, levels=4), **options))
    assert table.df["arm"] == pytest.approx(8, rel=0.2) and table.ratio["arm"] == pytest.approx(
        1.25, rel=0.03
    )
    assert not (table.df.filter(regex="x$") < 300).any()


def test_a_poorly_determined_shape_leaves_the_groups_their_df():
    model = ordfit("y ~ arm + x + (1 | g)", draw(np.random.default_rng(4), 0.6), family="loggamma")._estimate
    loadings = model.working_covariance.root[[model.index.get_loc("arm")]]
    assert model.reference.joint(np.ones(1), loadings).residual_df == pytest.approx(8, rel=0.2)


def test_many_groups_are_left_as_they_are():
    table = corrected(ordfit("y ~ arm + x + (1 | g)", sample(groups=500, size=4)))
    assert table.ratio.between(1, 1.005).all() and table.df.min() > 400


def test_a_held_variance_is_known():
    table = corrected(ordfit("y ~ arm + x + (1 | g)", sample(), fix={"sd: g": 1})).dropna()
    assert len(table) == 6 and (table.ratio == 1).all() and np.isinf(table.df).all()
    held = corrected(ordfit("y ~ arm + x + (1 + x | g)", sample(), fix={"sd: g: x": 0}))
    plain = corrected(ordfit("y ~ arm + x + (1 | g)", sample()))
    assert held.loc["arm"].tolist() == pytest.approx(plain.loc["arm"].tolist(), rel=1e-3)


def test_with_no_group_to_spare_the_tests_are_withheld():
    fit = ordfit("y ~ C(g) + x + (1 | g)", sample(groups=4))
    table = fit.tidy()
    assert table.loc["C(g)[T.1]", ["p_value", "conf_low"]].isna().all() and table.p_value["x"] < 0.5
    assert "withheld" in str(fit.summary())
    with pytest.raises(OrdformulaError, match="few"):
        fit.wald("`C(g)[T.1]` = 0")


def test_weights_batches_and_probes_change_nothing(monkeypatch):
    data = sample(groups=60, size=8, term="nested", spread=0.4).assign(x=lambda rows: rows.x > 0)
    formulas = "y ~ arm + x + (1 | g)", "y ~ arm + x + (1 | g/h)"
    single, nested = (corrected(ordfit(formula, data)).iloc[:6] for formula in formulas)
    cells = data.groupby(["y", "arm", "x", "g"]).size().reset_index(name="n")
    monkeypatch.setattr(limits, "cells_at_once", lambda problem: 1000)
    monkeypatch.setattr(reml, "_EXACT_UP_TO", 50)
    np.testing.assert_allclose(corrected(ordfit(formulas[0], cells, weights="n"))[:6], single, rtol=1e-3)
    np.testing.assert_allclose(corrected(ordfit(formulas[1], data))[:6], nested, rtol=0.05)


def test_the_step_waits_for_a_test():
    fit = ordfit("y ~ arm + (1 | g)", sample())
    source = fit._estimate.reference.source
    assert fit.se["arm"] > 0 and "_step" not in vars(source)
    pd.testing.assert_frame_equal(fit.tidy(), pickle.loads(pickle.dumps(fit)).tidy())
    assert "_step" in vars(source)


def test_one_restriction_is_the_t_test():
    derivatives = np.array([[[0.4, 0.1], [0.1, 0.2]], [[0.1, 0], [0, 0.3]]])
    reference = GroupsReference(source=RemlStep(np.array([0.5, 0.2]), derivatives, *[None] * 4))
    loadings = np.array([[1.0, 2.0]])
    variance, df = reference.marginal(loadings, np.array([5.0]))
    assert reference.joint(np.array([3.0]), loadings) == pytest.approx((9 / variance[0], 1, df[0]))


def test_a_joint_test_with_too_many_restrictions_for_its_groups_is_withheld():
    reference = GroupsReference(
        source=RemlStep(np.zeros(1), np.eye(8)[None] * np.sqrt(2 / 3), *[np.empty(0)] * 4)
    )
    assert reference.joint(np.ones(5), np.eye(8)[:5]) == pytest.approx((5, 5, 3))
    assert np.isnan(reference.joint(np.ones(7), np.eye(8)[:7]).p_value)
