"""The set of estimates behind every table: corrected references, invariant tests and pooling."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ordformula.fitted.reference import Reference
from ordformula.numerics.covariance import Covariance
from ordformula.prediction.estimates import Estimates, Source
from ordformula.prediction.means import means
from ordformula.prediction.sample import Sample


class Inflated(Reference):
    is_uniform = False

    def marginal(self, loadings, variances):
        assert_allclose((loadings**2).sum(axis=1), variances)
        return 4 * variances, np.full(len(variances), 7.0)


def test_every_table_asks_the_reference(fit_named, data):
    plain = fit_named("plain")
    fit = type(plain)(replace(plain._estimate, reference=Inflated()))
    linear = [fit.predict(data[:3], "latent", True), fit.means("g", "latent").table]
    tested = [fit.means(["g", "b"]).pairs("none"), fit.means("b").pairs("none")]
    for table in (*linear, *tested, fit.effects(), fit.predict(data[:3], "mean", True), fit.means("g").table):
        assert (table.df == 7).all()
    for table in linear:
        assert_allclose(table.conf_high - table.estimate, 2 * stats.t.ppf(0.975, 7) * table.std_error)
    for table in tested:
        assert_allclose(table.p_value, 2 * stats.t.sf(table.statistic.abs(), 7))
    assert "df" not in plain.effects()


def test_invariant_tests_get_the_jacobian_in_the_natural_parameters(fit_named):
    fit = fit_named("shaped")

    class Doubled:
        def statistics(self, jacobian, value):
            assert_allclose(jacobian @ fit.params, value)
            return np.full(len(value), 2.0)

        def limits(self, jacobian, value, critical):
            return value - critical, value + 2 * critical

    found = means(
        Sample(fit._estimate, None, Doubled()), {"g": None, "x": [0, 1]}, "latent", "equal", 0.95, None
    )
    pairs = found.pairs("bonferroni")
    assert_allclose(pairs.p_value, 15 * 2 * stats.norm.sf(2))
    assert_allclose(pairs.conf_high - pairs.estimate, 2 * stats.norm.isf(0.025 / 15))
    assert_allclose(found.table.estimate - found.table.conf_low, stats.norm.isf(0.025))


@pytest.mark.parametrize("n_contrasts", [2, 5])
def test_pooling_follows_rubins_rules_and_commutes_with_contrasts(n_contrasts):
    rng = np.random.default_rng(0)
    values, roots, weights = (
        rng.normal(size=(4, 3)),
        rng.normal(size=(4, 3, 3)),
        rng.normal(size=(n_contrasts, 3)),
    )
    sets = [
        Estimates(value, (root**2).sum(axis=1), (Source(np.eye(3), Covariance(root)),), Reference())
        for value, root in zip(values, roots, strict=True)
    ]
    pooled = Estimates.pooled(sets, Reference())
    expected = (roots @ roots.swapaxes(1, 2)).mean(axis=0) + 1.25 * np.cov(values.T)
    assert_allclose(pooled.covariance(), expected)
    assert_allclose(pooled.variance, expected.diagonal())
    for one in (pooled.combined(weights), Estimates.pooled([s.combined(weights) for s in sets], Reference())):
        assert_allclose(one.value, weights @ values.mean(axis=0))
        assert_allclose(one.variance, np.diag(weights @ expected @ weights.T))


@pytest.mark.parametrize(
    ("name", "n_columns"), [("plain", 6), ("scale", 4), ("multinomial", 3), ("continuation", 4)]
)
def test_intervals_of_effects_remove_the_curvature(fit_named, data, name, n_columns):
    """Against the second derivative along the least certain direction, from refits with fix=."""
    fit = fit_named(name)
    fit = fit.update(data=data[:150])
    row, x = fit.effects({"x": [1, 3]}, at=2).iloc[0], data[:150]

    def effect(change):
        moved = fit.update(fix=dict(fit.params + change))
        return (moved.predict(x.assign(x=3), at=2) - moved.predict(x.assign(x=1), at=2)).mean(axis=None)

    # The shorter side is quadratic: z = d + |bend| d**2 / 2 at a distance of d standard errors.
    below, above = (
        (row.estimate - row.conf_low) / row.std_error,
        (row.conf_high - row.estimate) / row.std_error,
    )
    short = min(below, above)
    critical = stats.norm.ppf(0.975) * np.sqrt(150 / (150 - n_columns + 1))
    bend = np.sign(above - below) * 2 * (critical - short) / short**2
    at_p = fit.effects({"x": [1, 3]}, at=2, level=1 - row.p_value).iloc[0]
    assert min(abs(at_p.conf_low), abs(at_p.conf_high)) == pytest.approx(0, abs=1e-6)
    if not fit._estimate.layout.scale_columns:  # else the working parameters are not linear in the natural
        gradient = np.array(
            [(effect(step) - effect(-step)) / 2e-5 for step in 1e-5 * np.eye(len(fit.params))]
        )
        step = 0.05 * fit.vcov @ gradient / row.std_error
        expected = (effect(step) + effect(-step) - 2 * row.estimate) / 0.05**2 / row.std_error
        assert bend == pytest.approx(expected, rel=0.01)
