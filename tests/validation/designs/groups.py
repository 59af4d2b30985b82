"""Tests of fixed effects in models with random terms and few groups."""

from functools import partial

import numpy as np
import pandas as pd

from ordformula import OrdformulaError, ordfit
from tests.validation.rates import Design


def draw(rng, effect, groups=10, size=20, spread=0.0, sd=1.0, levels=5, rare=False, effects=1, term="1"):
    """`arm` and each z are constant in a group, and x is not. Sizes are lognormal with `spread`."""
    sizes = np.maximum(2, np.round(size * np.exp(spread * rng.standard_normal(groups)))).astype(int)
    g = np.arange(groups).repeat(sizes)
    within = np.concatenate([np.arange(one) for one in sizes])
    data = pd.DataFrame({"g": g, "arm": g % 2, "kind": g % 3, "x": rng.standard_normal(len(g))})
    for at in range(1, effects):
        data[f"z{at}"] = rng.standard_normal(groups)[g]
    latent = sd * rng.standard_normal(groups)[g] + rng.logistic(size=len(g))
    if term == "slope":
        latent += (0.5 * rng.standard_normal(groups)[g] + 0.7 * effect) * data["x"]
    else:
        latent += 0.5 * data["x"]
    if term in ("nested", "crossed"):
        data["h"] = within % (4 if term == "nested" else size)
        cells = data["h"] + size * g * (term == "nested")
        latent += 0.7 * rng.standard_normal(cells.max() + 1)[cells]
    latent += 2 * effect * (data["kind"] == 1 if term == "factor" else data["arm"] - 0.5)
    shares = np.linspace(0.02, 0.98, levels - 1) if rare else np.arange(1, levels) / levels
    return data.assign(y=np.searchsorted(np.log(shares / (1 - shares)) * np.sqrt(1 + sd**2 / 3), latent))


def fitted(data, term, effects):
    random = {"slope": "(1 + x | g)", "nested": "(1 | g/h)", "crossed": "(1 | g) + (1 | h)"}
    fixed = ["C(kind)" if term == "factor" else "arm", "x", *(f"z{at}" for at in range(1, effects))]
    return ordfit(f"y ~ {' + '.join(fixed)} + {random.get(term, '(1 | g)')}", data)


def default_tests(rng, effect, term="1", effects=1, **design):
    fit = fitted(draw(rng, effect, term=term, effects=effects, **design), term, effects)
    name = {"slope": "x", "factor": "C(kind)[T.1]"}.get(term, "arm")
    found = {"tidy()": fit.tidy().loc[name, "p_value"]}
    if len(names := [one for one in fit.coef.index if one != "x"]) > 1:
        try:
            found["joint wald()"] = fit.wald([f"`{one}` = 0" for one in names]).p_value
        except OrdformulaError:
            found["joint wald()"] = np.nan
    if not effect and design.get("sd", 1.0):
        variances = {"slope": [0.25], "nested": [0.49], "crossed": [0.49]}.get(term, [])
        variances = [design.get("sd", 1.0) ** 2, *variances]
        share = sum(variances[: 1 + (term == "slope")]) / (sum(variances) + np.pi**2 / 3)
        row = fit.icc().iloc[0]
        found["icc() interval"] = float(row["conf_low"] <= share <= row["conf_high"])
    return found


def design(name, count, p_values=default_tests, **settings):
    return Design(name, partial(p_values, **settings), count, count // 10)


DESIGNS = [
    design("10 groups of 20", 1200),
    design("12 unequal groups, a 3-level factor", 1200, groups=12, spread=0.8, term="factor"),
    design("10 groups of 20 that do not differ", 1200, sd=0.0),
]

SWEEP = [
    design("10 very unequal groups, sd 0.4, 3 levels", 500, spread=1.2, sd=0.4, levels=3),
    design("10 groups, 5 effects, 11 levels", 500, effects=5, levels=11, spread=0.4),
    design("15 unequal groups, 10 effects, rare ends", 500, groups=15, effects=10, spread=0.8, rare=True),
    design("20 groups of 4, 3 levels, sd 1.5", 500, groups=20, size=4, levels=3, sd=1.5, effects=2),
    design("30 unequal groups, 3 levels, rare ends", 500, groups=30, spread=0.8, levels=3, rare=True),
    design(
        "100 groups of 5, 10 effects, 7 levels", 500, groups=100, size=5, effects=10, levels=7, spread=0.5
    ),
    design("a random slope, 10 unequal groups", 500, term="slope", spread=0.5),
    design("10 groups with 4 nested in each", 500, term="nested", spread=0.5),
    design("10 groups crossed with 15", 500, term="crossed", size=15),
]
