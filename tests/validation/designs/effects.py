"""The coverage of marginal effects, ratios and the win probability, and the level of their tests.

The latent variable is slope * x + gap * b + noise, and z has no effect. The truth is that of the sample's own
predictors. A row for several levels takes one of them at random in each data set.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from ordformula import ordfit
from tests.validation.rates import Design


def draw(rng, n, cuts, slope, gap, z=0.0, shape=1.0, extra=0):
    """The noise has the distribution function expit(t) ** shape."""
    data = pd.DataFrame({"x": rng.normal(size=n), "b": rng.integers(2, size=n), "z": rng.normal(size=n)})
    noise = special.logit(rng.random(n) ** (1 / shape))
    y = np.digitize(slope * data.x + gap * data.b + z * data.z + noise, cuts)
    return data.assign(y=y, **{f"w{at}": rng.normal(size=n) for at in range(extra)})


def covers(row, truth):
    return np.nan if np.isnan(row.conf_low) else float(row.conf_low <= truth <= row.conf_high)


def effects(rng, effect, n, cuts, slope=1.0, gap=0.8, shape=None, extra=0, with_ratios=False):
    data = draw(rng, n, cuts, slope, gap, 0.7 * effect, shape or 1.0, extra)
    if data.y.nunique() <= len(cuts):
        return {}
    fit = ordfit("y ~ .", data, family="genlogistic" if shape else "logistic")
    table = fit.effects(["z"] if effect else ["x", "b", "z"]).set_index(["variable", "level"])
    end, middle = rng.choice([0, len(cuts)]), rng.integers(1, len(cuts))
    found = {
        "Test, end level": table.p_value["z", end],
        "Test, mean score": fit.effects("z", type="mean").p_value[0],
    }
    if effect:
        return found
    found["Test, middle level"] = table.p_value["z", middle]

    def shares(x, b):
        below = special.expit(np.array(cuts)[:, None] - np.asarray(slope * x + gap * b)) ** (shape or 1.0)
        return np.diff(np.r_[0, below.mean(axis=1), 1])

    control, treated = shares(data.x, 0), shares(data.x, 1)
    slopes = (shares(data.x + 1e-5, data.b) - shares(data.x - 1e-5, data.b)) / 2e-5
    for name, level in (("end", end), ("middle", middle)):
        found[f"Slope, {name} level"] = covers(table.loc["x", level], slopes[level])
        found[f"Difference, {name} level"] = covers(table.loc["b", level], (treated - control)[level])
    if with_ratios:
        means = fit.means("b", weights="observed")
        win = treated @ (np.tri(len(treated)) - np.eye(len(treated)) / 2) @ control
        odds = np.exp(special.logit(treated) - special.logit(control))
        found["Ratio, end level"] = covers(means.pairs(compare="ratio").iloc[end], (treated / control)[end])
        found["Odds ratio, end level"] = covers(means.pairs(compare="odds_ratio").iloc[end], odds[end])
        found["Win probability"] = covers(means.pairs(compare="win_probability").iloc[0], win)
    return found


def design(name, count, n_alternative, **options):
    return Design(name, partial(effects, **options), count, n_alternative)


FOUR = (-1, 0.4, 1.8)
DESIGNS = [
    design("100 rows, 4 levels", 2000, 100, n=100, cuts=FOUR, with_ratios=True),
    design("200 rows, estimated shape", 2000, 50, n=200, cuts=(-2, -0.4, 1.2), shape=0.5),
]
SWEEP = [
    design("60 rows, 3 levels", 400, 30, n=60, cuts=(-1.2, 0.3), with_ratios=True),
    design("100 rows, a large gap", 400, 30, n=100, cuts=(-2, 0, 1.2), slope=0.4, gap=1.5, with_ratios=True),
    design("150 rows, rare end levels", 400, 30, n=150, cuts=(-3.2, -1, 0.5, 4), with_ratios=True),
    design("150 rows, 10 effects", 400, 30, n=150, cuts=FOUR, extra=7, with_ratios=True),
    design("200 rows, 11 levels", 400, 30, n=200, cuts=tuple(np.linspace(-2.2, 3, 10)), with_ratios=True),
]
