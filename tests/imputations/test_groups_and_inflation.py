"""`ranef()`, `icc()` and `vif()` of a pooled fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from ordformula import OrdformulaError, load, ordfit
from tests.imputations.test_pooled import rubin

FORMULA = "y ~ x + z + (1 | site)"


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(5)
    site, x, is_gap = np.arange(240) % 16, rng.normal(size=240), rng.random(240) < 0.3
    y = np.digitize(x + rng.normal(size=16)[site] + rng.logistic(size=240), [-1, 1])
    data = pd.DataFrame({"site": site, "z": x + rng.normal(size=240), "y": y})
    return [data.assign(x=x + is_gap * rng.normal(size=240)) for _ in range(3)]


@pytest.fixture(scope="module")
def fit(tables):
    return ordfit(FORMULA, tables)


@pytest.mark.parametrize("member", ["ranef", "icc"])
def test_rubins_rules(fit, member):
    each = [getattr(one, member)() for one in fit.imputations]
    expected = rubin([one.estimate for one in each], [one.std_error for one in each])
    assert_allclose(getattr(fit, member)()[["estimate", "std_error"]].T, expected[:2])


def test_ranks_follow_the_pooled_effects(fit):
    table = fit.ranef()
    assert_allclose(table["rank"], table.estimate.rank(ascending=False))


def test_vif_is_the_tables_geometric_mean(fit):
    assert_allclose(fit.vif().gvif ** 3, np.prod([one.vif().gvif for one in fit.imputations], axis=0))


def test_identical_tables_give_the_single_fit(tables):
    pooled, single = ordfit(FORMULA, [tables[0]] * 2), ordfit(FORMULA, tables[0])
    assert_frame_equal(pooled.ranef(), single.ranef())
    assert_frame_equal(pooled.vif(), single.vif())
    assert_frame_equal(pooled.icc(), single.icc(), atol=1e-3)  # quantiles interpolate between draws


def test_disagreement_widens_the_interval_of_a_share(tables):
    other = tables[0].assign(y=np.clip(tables[0].y + tables[0].site % 3 - 1, 0, 2))
    pooled = ordfit(FORMULA, [tables[0], other])
    each = pd.concat([one.icc() for one in pooled.imputations])
    low, high = pooled.icc().iloc[0][["conf_low", "conf_high"]]
    assert high - low > (each.conf_high - each.conf_low).max()


def test_a_saved_fit_has_them(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    for member in ("ranef", "icc", "vif"):
        assert_frame_equal(getattr(load(tmp_path / "model.json"), member)(), getattr(fit, member)())


def test_groups_that_differ_are_refused(tables):
    ward = np.arange(240) // 16 % 2
    moved = [tables[0].assign(ward=np.where(tables[0].site == at, 0, ward)) for at in (0, 1)]
    with pytest.raises(OrdformulaError, match="different groups"):
        ordfit("y ~ x + (1 | site:ward)", moved).ranef()
