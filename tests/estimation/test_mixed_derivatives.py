"""The analytic derivatives of the integrals, against differences of their values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ordformula import ordfit
from ordformula.estimators.mixed import hessian, limits
from tests.estimation.test_mixed import FEW

DATA = FEW.assign(n=np.arange(len(FEW)) % 3 + 1, score=FEW.y * 12 + np.arange(len(FEW)) % 12)
OPTIONS = [
    {"family": "normal", "scale": "~ x + t", "weights": "n"},
    {"model": "adjacent", "nominal": "~ t", "scale": "~ x"},
    {"model": "continuation", "family": "cloglog", "thresholds": "equidistant"},
]


@np.errstate(all="ignore")
def check(fit, tolerance):
    marginal, point = fit._estimate.estimator.marginal, fit._estimate.point
    rng = np.random.default_rng(0)
    inner = point.inner + np.where(np.arange(len(point.inner)) < point.layout.location.start, 0.05, 0.15)

    def at(change):
        return marginal.evaluate([replace(point, inner=inner + change)])[0]

    here = at(0)
    for direction in rng.normal(size=(2, len(inner))):
        above, below = at(1e-5 * direction), at(-1e-5 * direction)
        assert here.gradient @ direction == pytest.approx((above.value - below.value) / 2e-5, rel=1e-5)
        expected = (below.gradient - above.gradient) / 2e-5
        found = (here.information @ direction[:, None])[:, 0]
        np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize(
    ("terms", "points"), [("(t | subject)", 1), ("(t | subject) + (1 | item)", 1), ("(t | subject)", 41)]
)
def test_derivatives(monkeypatch, terms, points, options):
    monkeypatch.setattr("ordformula.estimators.mixed.estimator._multistart", lambda optimum, _: optimum)
    check(ordfit(f"y ~ x + {terms}", DATA, quadrature=points, **options), 2e-5)


@pytest.mark.parametrize("points", [1, 15])
def test_derivatives_with_many_levels(points):
    check(ordfit("score ~ x + (1 | subject)", DATA, scale="~ t", quadrature=points), 2e-5)


def test_probes_and_conjugate_gradients_give_nearly_the_same_fit(monkeypatch):
    rng = np.random.default_rng(0)
    groups = rng.integers([300, 220, 5], size=(3000, 3)).T
    latent = rng.normal(size=(3, 300))[[[0], [1], [2]], groups].sum(axis=0) + rng.logistic(size=3000)
    data = pd.DataFrame(dict(zip("abc", groups, strict=True))).assign(y=np.digitize(latent, [-1, 1]))
    formula = "y ~ (1 | a) + (1 | b) + (1 | c)"
    monkeypatch.setattr(limits, "_PROBES", ((8, 0), (64, 0)))
    probed = ordfit(formula, data)
    monkeypatch.setattr(limits, "_PROBES", ((220, 0), (220, 0)))
    monkeypatch.setattr(hessian, "_ITERATIVE_FROM", 1000)
    exact = ordfit(formula, data)
    np.testing.assert_allclose(probed.params, exact.params, atol=1e-6)
    np.testing.assert_allclose(probed.se, exact.se, rtol=1e-3)
