"""Intraclass correlations, ranks of groups, and their number."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ordformula import OrdformulaError, datasets, load, ordfit
from ordformula.fitted.random import ranks
from tests.inference.test_few_groups import binary_groups, sample

LOGISTIC = np.pi**2 / 3
LIMITS, RANKS = ["conf_low", "conf_high"], ["rank_low", "rank_high"]


def test_large_groups_give_the_chi_square_interval():
    logits = np.random.default_rng(0).normal(size=12)
    fit = ordfit("y ~ C(kind) + (1 | g)", binary_groups(stats.logistic.cdf(logits)), weights="n")
    variances = 12 * logits.reshape(4, 3).var(axis=0).mean() / stats.chi2.ppf([0.95, 0.05], 9)
    assert fit.icc(0.9).loc["g", LIMITS].tolist() == pytest.approx(
        variances / (variances + LOGISTIC), rel=3e-3
    )


@pytest.mark.parametrize(
    ("family", "variance"), [("logistic", LOGISTIC), ("probit", 1), ("cloglog", np.pi**2 / 6)]
)
def test_the_share_and_its_error(family, variance):
    fit = ordfit("rating ~ temp + (1 | judge)", datasets.load("wine"), family=family)
    sd, row = fit.params["sd: judge"], fit.icc().loc["judge"]
    assert row.estimate == pytest.approx(sd**2 / (sd**2 + variance))
    assert row.std_error == pytest.approx(fit.se["sd: judge"] * 2 * sd * variance / (sd**2 + variance) ** 2)


def test_slopes_have_their_mean_variance_over_the_observations():
    data = sample(groups=30, term="slope").assign(
        x=lambda rows: rows.x + 1, n=lambda rows: 1 + 2 * (rows.x > 1)
    )
    fit = ordfit("y ~ x + (1 + x | g)", data, weights="n")
    first, slope, correlation = fit.params.iloc[-3:]
    mean = np.average(
        first**2 + 2 * correlation * first * slope * data.x + (slope * data.x) ** 2, weights=data.n
    )
    assert fit.icc().estimate["g"] == pytest.approx(mean / (mean + LOGISTIC))


def test_zero_held_and_undetermined_variances():
    data = binary_groups(np.full(12, 0.4), 10)
    zero = ordfit("y ~ 1 + (1 | g)", data, weights="n")
    row = zero.icc().loc["g"]
    assert row.estimate == row.conf_low == 0 < row.conf_high < 0.3 and np.isnan(row.std_error)
    assert zero.ranef()["rank"].isna().all() and (zero.ranef()[RANKS] == [1, 12]).all(axis=None)
    assert zero.update(fix={"sd: g": 1}).icc().loc["g", LIMITS].tolist() == pytest.approx(
        [1 / (1 + LOGISTIC)] * 2
    )
    assert zero.update(". ~ . + C(g)").icc().loc["g", LIMITS].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "cauchit"}, "no finite variance"),
        ({"scale": "~ x"}, "differs"),
        ({"model": "adjacent"}, "latent"),
    ],
)
def test_what_has_no_icc(options, message):
    with pytest.raises(OrdformulaError, match=message):
        ordfit("y ~ x + (1 | g)", sample(), **options).icc()


def test_two_groups_swap_ranks_as_often_as_their_difference_says():
    fit = ordfit("y ~ 1 + (1 | g)", binary_groups(np.array([0.45, 0.55]), 100), weights="n", fix={"sd: g": 1})
    table = fit.ranef()
    swap = stats.norm.sf(np.ptp(table.estimate) / np.hypot(*table.std_error))
    assert table["rank"].tolist() == [2, 1]
    assert fit.ranef(1 - 2.6 * swap)[RANKS].to_numpy().tolist() == [[2, 2], [1, 1]]
    assert fit.ranef(1 - 1.4 * swap)[RANKS].to_numpy().tolist() == [[1, 2], [1, 2]]


def test_the_intervals_for_many_groups_are_the_simulated_ones(monkeypatch):
    fit = ordfit("y ~ x + (1 | g)", sample(groups=300, size=10))
    simulated = fit.ranef()
    monkeypatch.setattr(ranks, "_MOST_SIMULATED", 10)
    assert (fit.ranef()[RANKS] - simulated[RANKS]).abs().mean().max() < 3
    assert simulated["rank"].tolist() == simulated.estimate.rank(ascending=False).tolist()


def test_a_shift_that_crossed_groups_share_does_not_blur_their_ranks():
    logits = np.add.outer([-1, 0, 1.5], np.arange(6) / 10)
    cells = binary_groups(stats.logistic.cdf(logits.ravel()))
    table = ordfit(
        "y ~ 1 + (1 | a) + (1 | b)", cells.assign(a=cells.g // 6, b=cells.g % 6), weights="n"
    ).ranef()
    assert table.std_error.min() > 0.05 and table.rank_low.tolist() == table.rank_high.tolist() == [
        3,
        2,
        1,
        *range(6, 0, -1),
    ]


def test_several_terms_and_a_saved_model(tmp_path):
    fit = ordfit("y ~ arm + x + (1 | g/h)", sample(term="nested", size=40))
    table, variances = fit.icc(), fit.params.iloc[-2:] ** 2
    assert table.index.tolist() == ["g", "g:h", "(total)"] and fit.n_groups == {"g": 10, "g:h": 40}
    assert table.estimate.tolist() == pytest.approx(
        np.append(variances, variances.sum()) / (variances.sum() + LOGISTIC)
    )
    for groups in (False, True):
        fit.save(tmp_path / "model.json", groups=groups)
        model = load(tmp_path / "model.json")
        for member in ("icc", "vif", "tidy", *["ranef"] * groups):
            pd.testing.assert_frame_equal(getattr(model, member)(), getattr(fit, member)())
        assert model.n_groups == (fit.n_groups if groups else {})
    for member in (fit.icc, fit.ranef):
        with pytest.raises(OrdformulaError, match="level="):
            member(95)
