from functools import cache

import numpy as np
import pandas as pd
import pytest

from ordformula import ordfit

MODELS = {
    "plain": {"formula": "y ~ x * g + b"},
    "scale": {"formula": "y ~ x + g + log(w)", "scale": "~ x + b"},
    "shaped": {"formula": "y ~ x + g", "family": "genlogistic"},
    "multinomial": {"formula": "y ~ x + g", "model": "multinomial"},
    "nominal": {"formula": "y ~ x + g", "nominal": "~ b", "thresholds": "equidistant"},
    "adjacent": {"formula": "y ~ x + g + offset(0.1 * w)", "model": "adjacent", "family": "probit"},
    "continuation": {"formula": "y ~ x + g", "model": "continuation", "nominal": "~ b", "scale": "~ x"},
    "power": {"formula": "y ~ x + g + power(w)"},
}


@cache
def simulate(n=1500):
    rng = np.random.default_rng(3)
    x, w = rng.normal(2, 1, n), rng.lognormal(0, 0.8, n)
    g, b = rng.integers(3, size=n), rng.integers(2, size=n)
    latent = 1.5 * (x - 2) + 0.7 * g + np.log(w) + rng.logistic(size=n)
    y = np.digitize(latent, [-1, 0.7, 2.5]) + 1
    return pd.DataFrame({"y": y, "x": x, "w": w, "g": np.array(list("abc"))[g], "b": b})


@cache
def fitted(name):
    return ordfit(data=simulate(), **MODELS[name])


@pytest.fixture
def data():
    return simulate().copy()


@pytest.fixture(params=MODELS)
def fit(request):
    return fitted(request.param)


@pytest.fixture
def fit_named():
    return fitted


@pytest.fixture
def brute_errors():
    """The delta method by differences: each parameter is moved by holding all of them with fix=."""

    def errors(fit, quantity):
        params, slopes = fit.params, []
        for name in params.index:
            step = 1e-4 * fit.se[name] * (params.index == name)
            above, below = (np.ravel(quantity(fit.update(fix=dict(params + one)))) for one in (step, -step))
            slopes.append((above - below) / (2 * step.sum()))
        return np.sqrt(np.einsum("ik,ij,jk->k", slopes, fit.vcov.to_numpy(), slopes))

    return errors
