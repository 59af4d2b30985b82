"""Coverage of 95% intervals when responses are known only as a range."""

import numpy as np
import pandas as pd
from scipy import special

from ordformula import ordfit
from tests.validation.rates import Design

SLOPE, CUTS = 0.8, np.array([-1.5, -0.4, 0.6, 1.7])


def covers(low, high, x, probability=None, **options):
    """`probability` is a level with its true P(Y <= level) at x = 1."""
    fit = ordfit("interval(low, high) ~ x", pd.DataFrame({"low": low, "high": high, "x": x}), **options)
    found = {"effect": abs(fit.coef["x"] - SLOPE) < special.ndtri(0.975) * fit.se["x"]}
    if probability:
        level, truth = probability
        row = fit.predict({"x": [1.0]}, type="cumulative", at=[level], interval=True).iloc[0]
        found["cumulative probability"] = row.conf_low < truth < row.conf_high
    return {name: float(value) for name, value in found.items()}


def coarsened(rng, y):
    """Half the rows answer on a scale of three parts, drawn without regard to the response."""
    first, second = np.sort(rng.random((4, len(y))).argsort(axis=0)[:2], axis=0)
    low = np.select([y > second, y > first], [second + 1, first + 1], 0)
    high = np.select([y <= first, y <= second], [first, second], 4)
    is_exact = rng.random(len(y)) < 0.5
    return np.where(is_exact, y, low), np.where(is_exact, y, high)


def ratings(rng, effect):
    x = rng.normal(size=200)
    y = np.digitize(SLOPE * x + rng.logistic(size=200), CUTS)
    return covers(*coarsened(rng, y), x, (1, special.expit(CUTS[1] - SLOPE)))


def stages(rng, effect):
    x = rng.normal(size=200)
    y = (SLOPE * x + rng.logistic(size=(4, 200)) > -1).cumprod(axis=0).sum(axis=0)
    last = rng.integers(1, 7, 200)
    return covers(np.minimum(y, last), np.where(y < last, y, np.nan), x, model="continuation")


def times(rng, effect):
    x = rng.normal(size=200)
    time, end = np.exp(SLOPE * x) * rng.exponential(size=200), rng.exponential(2, size=200)
    truth = -np.expm1(-np.exp(-SLOPE))
    return covers(np.minimum(time, end), np.where(time < end, time, np.nan), x, (1, truth), family="cloglog")


def detection(rng, effect):
    x = rng.normal(size=200)
    value, limit = SLOPE * x + rng.normal(size=200), rng.choice([-1.0, -0.3, 0.2], 200)
    return covers(np.where(value < limit, np.nan, value), np.maximum(value, limit), x, family="probit")


DESIGNS = [
    Design("5 levels, half the 200 rows in ranges", ratings, 2000, 0),
    Design("continuation ratio, 5 stages, 200 rows with drop-out", stages, 600, 0),
    Design("200 times, 35% right-censored, cloglog", times, 2000, 0),
    Design("200 values, 40% under one of 3 detection limits, probit", detection, 2000, 0),
]
