import numpy as np
import pytest
from scipy import stats

from ordformula import datasets, families, ordfit


def test_it_is_installed_and_conforms():
    assert families.available().set_index("name").loc["robit", "package"] == "ordformula-robit"
    assert "recovery" in families.check("robit")


def test_the_density_that_is_supplied_for_it_is_students():
    z = np.array([-1e4, -3.0, 0.0, 0.5, 20.0])
    np.testing.assert_allclose(families.get("robit").pdf(z, 3.5), stats.t.pdf(z, 3.5), rtol=1e-8)


def test_one_degree_of_freedom_gives_the_cauchy_fit():
    wine = datasets.load("wine")
    robit = ordfit("rating ~ temp + contact", wine, family="robit", shape=1)
    cauchy = ordfit("rating ~ temp + contact", wine, family="cauchy")
    assert robit.loglik == pytest.approx(cauchy.loglik, abs=1e-8)
    np.testing.assert_allclose(robit.se[cauchy.se.index], cauchy.se, rtol=1e-5)


def test_the_degrees_of_freedom_are_recovered():
    rng = np.random.default_rng(1)
    x = rng.normal(size=5000)
    y = np.digitize(2 * x + rng.standard_t(3, size=x.size), [-3, -1, 0, 1, 3])
    fit = ordfit("y ~ x", {"y": y, "x": x}, family="robit")
    assert fit.converged
    assert fit.se["shape"] < 0.5
    assert abs(fit.shape - 3) < 3 * fit.se["shape"]
    assert abs(fit.coef["x"] - 2) < 3 * fit.se["x"]
