import numpy as np
import pandas as pd
import pytest
from scipy import special

from ordformula import ordfit

pytestmark = pytest.mark.filterwarnings("ignore:.*boundary:ordformula.OrdformulaWarning")


def simulated(seed, groups, size, sd, cuts=(-1, 1), slope_sd=0):
    rng = np.random.default_rng(seed)
    g, (x, t) = np.arange(groups * size) // size, rng.normal(size=(2, groups * size))
    intercepts, slopes, others = rng.normal(size=(3, groups))[:, g]
    latent = x + sd * intercepts + slope_sd * (slopes * x + others * t) + rng.logistic(size=len(g))
    return pd.DataFrame({"y": np.digitize(latent, cuts), "x": x, "t": t, "g": g})


def test_a_huge_variance_of_small_groups_is_integrated_accurately():
    data = simulated(0, 100, 3, 12, cuts=[0])
    fit = ordfit("y ~ x + (1 | g)", data)
    (cut, effect, sd), grid = fit.params, np.linspace(-7, 7, 1401)
    z = (cut - effect * data.x.to_numpy()[:, None] - sd * grid) * np.where(data.y, -1, 1)[:, None]
    weights = special.softmax(-(grid**2) / 2)
    exact = np.log(special.expit(z).reshape(100, 3, -1).prod(axis=1) @ weights).sum()
    assert sd > 8
    assert fit.loglik == pytest.approx(exact, abs=3e-3)
    assert fit._estimate.estimator.marginal.points <= 111


def test_a_huge_variance_that_leaves_the_responses_uncertain_is_an_estimate():
    fit = ordfit("y ~ x + (1 | g)", simulated(1, 12, 15, 35, cuts=np.arange(-60, 60, 2)))
    assert fit.converged
    assert 25 < fit.params["sd: g"] < 60


def test_an_outlier_in_a_slope_is_no_runaway():
    data = simulated(2, 20, 10, 1, slope_sd=1)
    data.loc[0, ["x", "y"]] = 1000, 2
    fit = ordfit("y ~ x + (0 + x | g)", data, quadrature=1)
    assert fit.converged
    assert 0.3 < fit.params["sd: g: x"] < 2


def test_a_correlation_between_slopes_can_be_held():
    data, name = simulated(3, 20, 12, 1, slope_sd=1), "cor: g: x, t"
    fit = ordfit("y ~ x + (1 + x + t | g)", data, quadrature=1)
    same = fit.update(fix={name: fit.params[name]})
    np.testing.assert_allclose(same.params, fit.params, atol=1e-4)
    # With t first in its term, the same correlation needs no other order of the effects.
    first = ordfit(
        "y ~ x + (0 + t + x + one | g)", data.assign(one=1.0), quadrature=1, fix={"cor: g: t, x": 0.6}
    )
    assert fit._estimate.refit({len(fit.params) - 1: 0.6}).value == pytest.approx(first.loglik, abs=1e-6)


def test_laplace_converges_where_its_cheap_information_is_poor():
    data = simulated(1, 15, 2, 3, cuts=[-3, -1, 1, 3])
    assert ordfit("y ~ x + (1 | g)", data, "cloglog", model="continuation", quadrature=1).converged
