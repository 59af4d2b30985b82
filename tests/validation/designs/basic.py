"""Kind designs, under the null only: do 95% intervals miss, and 5% tests reject, 5% of the time?"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

from ordformula import ordfit
from tests.validation.rates import Design

CUTS = np.array([-1.0, 0.2, 1.4])
SLOPE = 0.7


def answers(rng, location, noise=None):
    return CUTS.searchsorted(location + (rng.logistic(size=len(location)) if noise is None else noise)) + 1


def covers(row, truth):
    return float(row["conf_low"] <= truth <= row["conf_high"])


def interval_covers(fit, name, truth, method=None):
    return covers(fit.confint([name], method=method).iloc[0], truth)


def predictors(rng, n_rows):
    x, g, idle = rng.normal(size=n_rows), rng.integers(2, size=n_rows), rng.normal(size=n_rows)
    return pd.DataFrame({"x": x, "g": g, "idle": idle}), SLOPE * x + 0.5 * g


def plain(rng, effect):
    data, location = predictors(rng, 200)
    fit = ordfit("y ~ x + g + idle", data.assign(y=answers(rng, location)))
    second = fit.predict(pd.DataFrame({"x": [1], "g": [0], "idle": [0]}), interval=True).iloc[1]
    lowest = expit(CUTS[0] - location)
    grouped = fit.gof().grouped["p_value"]
    return {
        "Wald interval": interval_covers(fit, "x", SLOPE, "wald"),
        "Profile interval": interval_covers(fit, "x", SLOPE),
        "Likelihood-ratio test": fit.anova().loc["idle", "p_value"],
        "Predicted probability": covers(second, np.diff(expit(CUTS - SLOPE))[0]),
        "Marginal effect": covers(fit.effects("x").iloc[0], -SLOPE * np.mean(lowest * (1 - lowest))),
        **{f"{name} test": p for name, p in grouped.items()},
        **{
            f"Parallel lines, {method}": fit.test_parallel(method).loc["overall", "p_value"]
            for method in ("score", "lr")
        },
    }


def shape(rng, effect):
    x = rng.normal(0, 2, 1000)
    noise = np.log(np.expm1(rng.exponential(size=1000) / 0.7))
    fit = ordfit("y ~ x", {"x": x, "y": answers(rng, SLOPE * x, noise)}, "rev_genlogistic")
    first = fit.predict({"x": [1]}, interval=True).iloc[0]
    return {
        "Shape, profile interval": interval_covers(fit, "shape", 0.7),
        "Effect, profile interval": interval_covers(fit, "x", SLOPE),
        "Effect, Wald interval": interval_covers(fit, "x", SLOPE, "wald"),
        "Predicted probability": covers(first, 1 - (1 + np.exp(CUTS[0] - SLOPE)) ** -0.7),
    }


def table(rng, effect):
    x = np.repeat(np.linspace(-1, 1, 6), 150)
    data = {"x": x, "y": answers(rng, SLOPE * x)}
    wls = ordfit("y ~ x", data, method="wls")
    return {
        "G": ordfit("y ~ x", data).gof().p_value,
        "WLS interval": interval_covers(wls, "x", SLOPE),
        "WLS residual chi-square": wls.gof().p_value,
    }


def correlated(rng, subjects, occasions):
    """Logistic margins, joined within a subject by a Gaussian copula."""
    subject = np.repeat(np.arange(subjects), occasions)
    noise = logit(ndtr((rng.normal(size=subjects)[subject] + rng.normal(size=len(subject))) / np.sqrt(2)))
    data = pd.DataFrame(
        {"subject": subject, "g": subject % 2, "time": np.tile(np.arange(occasions), subjects)}
    )
    return data.assign(y=answers(rng, SLOPE * data.g.to_numpy(), noise))


def marginal(rng, effect):
    fit = ordfit("y ~ g + time", correlated(rng, 300, 3), method="wls", cluster="subject")
    return {
        "Marginal WLS interval": interval_covers(fit, "g", SLOPE),
        "Marginal WLS test": fit.wald("time = 0").p_value,
    }


def clusters(rng, effect):
    fit = ordfit("y ~ g + time", correlated(rng, 50, 6), cluster="subject")
    return {
        "Cluster interval": interval_covers(fit, "g", SLOPE),
        "Cluster test": fit.wald("time = 0").p_value,
    }


def survey(rng, effect):
    x = rng.normal(size=1000)
    data = pd.DataFrame({"x": x, "y": answers(rng, SLOPE * x)})
    chance = np.array([0.9, 0.6, 0.3, 0.2])[data.y - 1]
    sample = data.assign(w=1 / chance)[rng.random(1000) < chance]
    return {"Survey interval": interval_covers(ordfit("y ~ x", sample, sampling_weights="w"), "x", SLOPE)}


def mixed(rng, effect):
    group, x = np.repeat(np.arange(60), 6), rng.normal(size=360)
    y = answers(rng, SLOPE * x + rng.normal(size=60)[group])
    fit = ordfit("y ~ x + (1 | g)", {"x": x, "g": group, "y": y})
    return {
        "Random effects, Wald interval": interval_covers(fit, "x", SLOPE, "wald"),
        "Standard deviation, profile interval": interval_covers(fit, "sd: g", 1),
    }


def brant(rng, effect):
    data, location = predictors(rng, 500)
    fit = ordfit("y ~ x + g + idle", data.assign(y=answers(rng, location)))
    return {"Parallel lines, brant": fit.test_parallel("brant").loc["overall", "p_value"]}


DESIGNS = [
    Design("200 rows", plain, n_alternative=0),
    Design("1,000 rows, `rev_genlogistic`", shape, n_alternative=0),
    Design("6 populations of 150", table, n_alternative=0),
    Design("300 subjects, 3 occasions", marginal, n_alternative=0),
    Design("50 clusters of 6", clusters, n_alternative=0),
    Design("500 rows, sampled by response", survey, n_alternative=0),
    Design("60 groups of 6", mixed, n_alternative=0),
    Design("500 rows", brant, n_alternative=0),
]
