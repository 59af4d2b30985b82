"""Firth's intervals for the effect of the arm in small trials, many of which are separated.

An interval covers the truth if the penalized likelihood ratio does not reject it, which takes one refit.
"""

from functools import cache, partial

import numpy as np
import pandas as pd

from ordformula import ordfit
from ordformula.fitted.reference import p_value
from ordformula.inference.restrictions import fall
from tests.validation.rates import Design


@cache  # without a covariate, the same few tables recur
def tested(y, x, arm_effect, family):
    data = pd.DataFrame({"y": y, "arm": np.arange(len(y)) >= len(y) / 2, "x": x}, dtype=float)
    fit = ordfit("y ~ arm + x" if any(x) else "y ~ arm", data, family, penalty="firth")._estimate
    return p_value(fall(fit, {fit.layout.position("arm"): arm_effect}).statistic, 1)


def trial(rng, effect, n, cuts, arm_effect, slope=0, family="logistic"):
    arm, y = np.arange(n) >= n / 2, np.zeros(n)
    while np.ptp(y) == 0:
        x = slope * rng.normal(size=n)
        y = np.searchsorted(cuts, arm_effect * arm + x + getattr(rng, family)(size=n))
    order = np.lexsort((y, arm))
    return {"interval": tested(tuple(y[order]), tuple(x[order]), arm_effect, family)}


def design(name, count, **how):
    return Design(f"Firth: {name}", partial(trial, **how), count, 0)


DESIGNS = [
    design("20 rows, 2 levels, effect 2", 2000, n=20, cuts=[1], arm_effect=2),
    design("20 rows, 4 levels, a covariate, effect 2", 300, n=20, cuts=[0, 1, 2.5], arm_effect=2, slope=1),
    design(
        "40 rows, 3 levels, probit, a covariate, effect 1",
        300,
        n=40,
        cuts=[-0.5, 1],
        arm_effect=1,
        slope=1,
        family="normal",
    ),
    # With about six events the tables are so few that the intervals cover more than they claim.
    design("50 rows, rare events, effect 1.5", 2000, n=50, cuts=[3], arm_effect=1.5),
]
