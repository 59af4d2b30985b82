import math

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from ordformula import datasets, families, ordfit

Z = np.array([-900.0, -30.0, -2.0, 0.0, 0.7, 25.0, 900.0])


def test_it_is_installed_and_conforms():
    assert families.available().set_index("name").loc["genf", "package"] == "ordformula-genf"
    assert "recovery" in families.check("genf")


def test_it_is_the_logarithm_of_an_f_variate():
    z = np.linspace(-4, 4, 9)
    np.testing.assert_allclose(families.get("genf").cdf(z, 2, 5), stats.f.cdf(np.exp(z) * 5 / 2, 4, 10))


@pytest.mark.parametrize("shapes", [(0.01, 0.01), (0.01, 300), (2.5, 0.4), (40, 60), (700, 3)], ids=str)
def test_both_log_tails_against_mpmath(shapes):
    m1, m2 = shapes
    logs = families.get("genf").at(m1, m2).log_tails(Z)
    with mp.workdps(450):
        lower = [mp.log(mp.betainc(m1, m2, 0, 1 / (1 + mp.exp(-z)), regularized=True)) for z in Z]
        upper = [mp.log(mp.betainc(m2, m1, 0, 1 / (1 + mp.exp(z)), regularized=True)) for z in Z]
    np.testing.assert_allclose(logs[:2], np.array([lower, upper], dtype=float), rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize("nu", [0.01, 0.6, 1e4])
def test_it_contains_both_generalised_logistics(nu):
    for shapes, name in (((nu, 1), "genlogistic"), ((1, nu), "rev_genlogistic")):
        found, expected = families.get("genf").at(*shapes), families.get(name).at(nu)
        np.testing.assert_allclose(found.log_tails(Z), expected.log_tails(Z), rtol=1e-9, atol=1e-300)


def test_its_limits():
    at = families.get("genf").at
    assert (at(2, math.inf).family.name, at(2, math.inf).shapes) == ("loggamma", (2,))
    assert (at(math.inf, 3).family.name, at(math.inf, 3).shapes) == ("rev_loggamma", (3,))
    assert at(math.inf, math.inf).family.name == "normal"


def test_both_shapes_are_recovered():
    rng = np.random.default_rng(2)
    x = rng.integers(-2, 3, size=200_000)
    latent = 2 * x + np.log(rng.gamma(2, size=x.size) / rng.gamma(0.5, size=x.size))
    fit = ordfit("y ~ x", {"y": np.digitize(latent, [-3, -1, 1, 3, 5, 7]), "x": x}, family="genf")
    assert fit.converged
    for name, truth in (("shape: m1", 2), ("shape: m2", 0.5), ("x", 2)):
        assert abs(fit.params[name] - truth) < 3 * fit.se[name] < truth / 2


@pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")  # some shapes run to their limits
@pytest.mark.parametrize(("name", "formula"), [("cancer", "y ~ C(occ)"), ("mental_health", "health ~ p1")])
def test_one_fit_is_at_least_as_good_as_each_family_that_it_contains(name, formula):
    cells = datasets.load(name, counts=True)
    contained = ["genlogistic", "rev_genlogistic", "loggamma", "rev_loggamma", "normal"]
    best = max(ordfit(formula, cells, family=family, weights="count").loglik for family in contained)
    assert ordfit(formula, cells, family="genf", weights="count").loglik > best - 1e-4
