"""Tests and intervals under stratified designs, replicate weights and small subpopulations."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.linalg import hadamard

from ordformula import Survey, datasets, ordfit
from tests.validation.designs.clusters import joint, responses
from tests.validation.rates import Design

_SLOPE = 0.4


@cache
def _nhanes():
    return datasets.load("nhanes").eval("unit = 10 * stratum + psu")


def nhanes(survey, rng, effect):
    """Its rows, weights and PSUs, with a new response."""
    data = _nhanes()
    units = pd.factorize(data.unit)[0]
    data = data.assign(y=responses(rng, 0.25 * effect * (data.race == 2).to_numpy(), units, 0.03, 4))
    fit = ordfit("y ~ C(race) + sex", data, "probit", survey=survey)
    names = list(fit.coef.index)
    return {"one race": fit.tidy().loc[names[0], "p_value"], "race, 3 df": joint(fit, names[:3])}


def stratified(kind, rng, effect):
    """15 strata of 2 unequal PSUs, whose predictors and weights differ."""
    psu = np.arange(30).repeat(1 + rng.lognormal(3, 0.5, 30).astype(int))
    stratum, n = psu // 2, len(psu)
    x = rng.normal(size=n) + 0.5 * rng.normal(size=30)[psu] + 0.5 * rng.normal(size=15)[stratum]
    g, w = rng.integers(3, size=n), rng.lognormal(0, 0.4, n) * rng.lognormal(0, 0.4, 15)[stratum]
    y = responses(rng, _SLOPE * x + 0.6 * effect * (g == 1), psu, 0.1, 4)
    data = pd.DataFrame({"y": y, "x": x, "g": g, "w": w, "psu": psu, "stratum": stratum})
    survey, subset = Survey("w", psu="psu", strata="stratum"), None
    if kind == "Fay":
        factors = 1 + 0.5 * hadamard(16)[1 + stratum] * np.where(psu % 2, 1, -1)[:, None]
        replicates = pd.DataFrame(factors * w[:, None]).add_prefix("r")
        data, survey = data.join(replicates), Survey("w", replicates=list(replicates), method="brr", fay=0.5)
    elif kind == "subpopulation":
        subset = rng.random(n) < rng.beta(0.7, 3, 30)[psu]
    fit = ordfit("y ~ x + C(g)", data, "probit", survey=survey, subset=subset)
    low, high = fit.tidy().loc["x", ["conf_low", "conf_high"]]
    covered = {} if effect else {"interval of a slope": float(low < _SLOPE < high)}
    return covered | {"a factor, 2 df": joint(fit, fit.coef.index[1:])}


DESIGNS = [
    Design(
        "NHANES, 31 PSUs in 15 strata",
        partial(nhanes, Survey("weight", psu="psu", strata="stratum")),
        1000,
        100,
    ),
    Design("NHANES, 31 clusters", partial(nhanes, Survey("weight", psu="unit")), 1000, 100),
    Design("15 strata of 2 PSUs", partial(stratified, "linearised"), 1000, 100),
    Design("The same by 16 Fay replicates", partial(stratified, "Fay"), 1000, 100),
    Design("A subpopulation of about 130 rows", partial(stratified, "subpopulation"), 1000, 100),
]
