"""Firth's intervals in small trials, with two arms and a normal covariate. Many of them are separated.

An interval covers the truth if the penalized likelihood ratio does not reject it, which takes one refit.
"""

from functools import partial

import numpy as np
import pandas as pd

from ordformula import ordfit
from ordformula.fitted.reference import p_value
from ordformula.inference.restrictions import fall
from tests.validation.rates import Design


def trial(rng, effect, n, cuts, arm_effect, family="logistic"):
    arm, y = np.arange(n) % 2, np.zeros(n)
    while np.ptp(y) == 0:
        x = rng.normal(size=n)
        y = np.searchsorted(cuts, (arm_effect + 2 * effect) * arm + x + getattr(rng, family)(size=n))
    fit = ordfit("y ~ arm + x", pd.DataFrame({"y": y, "arm": arm, "x": x}), family, penalty="firth")._estimate
    found = fall(fit, {fit.layout.position("arm"): arm_effect})
    return {"interval of the arm's effect" if arm_effect else "test of the arm": p_value(found.statistic, 1)}


DESIGNS = [
    Design("Firth: 20 rows, 2 levels, effect 2", partial(trial, n=20, cuts=[1], arm_effect=2), 500, 0),
    Design("Firth: 20 rows, 4 levels", partial(trial, n=20, cuts=[-1, 0, 1.5], arm_effect=0), 500, 60),
    Design(
        "Firth: 30 rows, 3 levels, probit, effect 1",
        partial(trial, n=30, cuts=[-0.5, 1], arm_effect=1, family="normal"),
        500,
        0,
    ),
    Design("Firth: 50 rows, rare events, effect 1.5", partial(trial, n=50, cuts=[3], arm_effect=1.5), 500, 0),
]
