"""The quadrature rules in three and four dimensions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from ordformula import ordfit
from ordformula.estimators.mixed.rules import Rule


@pytest.mark.parametrize("width", [3, 4])
@pytest.mark.parametrize(("points", "degree"), [(5, 7), (7, 11)])
def test_spherical_rules_give_the_normal_moments(width, points, degree):
    rule, moments = Rule.cheapest(points, width), np.array([norm.moment(at) for at in range(degree + 1)])
    nodes = rule.basis[1:]
    weights = np.exp(rule.log_weights - np.square(nodes).sum(axis=0) / 2)
    powers = np.array([one for one in product(range(degree + 1), repeat=width) if sum(one) <= degree])
    found = (nodes ** powers[:, :, None]).prod(axis=1) @ weights
    np.testing.assert_allclose(found, moments[powers].prod(axis=1), atol=1e-9)
    assert rule.size < points**width / 2


@pytest.mark.parametrize("n_levels", [3, 4])
def test_the_default_is_as_accurate_as_a_fine_product_rule(monkeypatch, n_levels):
    monkeypatch.setattr("ordformula.estimators.mixed.estimator._multistart", lambda optimum, _: optimum)
    rng = np.random.default_rng(1)
    g, f = np.arange(720) // 24, np.arange(720) % n_levels
    latent = 1.3 * rng.normal(size=(30, n_levels))[g, f] + rng.logistic(size=720)
    data = pd.DataFrame({"y": np.digitize(latent, [-2, -1, 0, 1, 2]), "g": g, "f": f})
    default, fine = (ordfit("y ~ (C(f) | g)", data, quadrature=points) for points in (None, 7))
    assert "spherical-radial" in default._estimate.estimator.describe()["Quadrature"]
    assert default.loglik == pytest.approx(fine.loglik, abs=2e-3)
    assert (np.abs(default.params - fine.params) < 2e-3 * fine.se).all()
    np.testing.assert_allclose(default.se, fine.se, rtol=2e-3)
