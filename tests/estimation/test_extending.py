"""The abstractions can be extended from outside the library."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import optimize, special

from ordformula import ordfit
from ordformula.numerics.bordered import Bordered
from ordformula.optimize.newton import Derivatives


@dataclass
class Ridge:
    """Minus `strength` times half the sum of squares of the location effects."""

    strength: float

    def evaluate(self, points):
        return [self.at(point) for point in points]

    def at(self, point):
        weights = np.zeros(len(point.inner))
        weights[point.layout.location] = self.strength / point.basis.location.spread**2
        gradient = -weights * point.inner
        return Derivatives(gradient @ point.inner / 2, gradient, Bordered.from_dense(np.diag(weights)))

    def is_concave(self, point):
        return True


def with_ridge(fit, strength):
    optimum = replace(fit._estimate.estimator, penalty=Ridge(strength)).fit()
    return optimum.value, optimum.parameters.natural(optimum.x)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    x, z = rng.normal(size=(2, 120)) * [[1], [5]]
    y = np.digitize(x + rng.logistic(size=120), [-1, 1])
    return {"x": x, "z": z, "high": x > 0, "g": np.arange(120) % 12, "y": y}


@pytest.mark.parametrize("family", ["logistic", "cauchy"])
def test_a_ridge_penalty_matches_an_independent_optimizer(data, family):
    cdf = special.expit if family == "logistic" else lambda z: 0.5 + np.arctan(z) / np.pi

    def loss(values):
        cuts = np.array([-np.inf, *values[:2], np.inf])[[data["y"], data["y"] + 1]]
        low, high = cdf(cuts - values[2] * data["x"] - values[3] * data["z"])
        return 7 * values[2:] @ values[2:] / 2 - np.log(high - low).sum()

    expected = optimize.minimize(loss, [-1, 1, 0, 0], method="Nelder-Mead", tol=1e-10)
    value, values = with_ridge(ordfit("y ~ x + z", data, family), 7)
    assert value == pytest.approx(-expected.fun, abs=1e-8)
    assert values == pytest.approx(expected.x, abs=1e-5)


@pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (1 | g)", {}),
        ("y ~ x", {"nominal": "~ z"}),
        ("y ~ high", {"method": "wls"}),
    ],
)
def test_no_estimator_ignores_a_penalty(data, formula, options):
    fit = ordfit(formula, data, **options)
    value, values = with_ridge(fit, 7)
    effect = values[fit.params.index.get_loc(fit.coef.index[0])]
    held = fit.update(fix={fit.coef.index[0]: effect})
    assert 0 < effect < 0.9 * fit.coef.iloc[0]
    assert value == pytest.approx(held._estimate.value - 7 * effect**2 / 2, abs=1e-5)


def test_a_refit_with_new_weights_shares_the_design_matrix(data):
    estimate, weights = ordfit("y ~ x + z", data, "normal")._estimate, np.arange(120) % 3 + 1.0
    refit = estimate.refit(weights=weights)
    assert refit.value == pytest.approx(ordfit("y ~ x + z", data, "normal", weights=weights).loglik)
    assert refit.estimator.problem.source.chunks[0].location is estimate.source.chunks[0].location
    assert estimate.refit(weights=weights - 1).value == pytest.approx(
        ordfit("y ~ x + z", data, "normal", weights=weights - 1).loglik
    )
