"""The power that Whitehead's formula plans, in each design's name, beside the power of the fitted test."""

import math
from functools import partial

import numpy as np
from scipy import optimize, special

from ordformula import ordfit, power_analysis
from tests.validation.rates import Design


def p_values(cuts, shift, arm, rng, effect):
    y = np.searchsorted(cuts, effect * shift * arm + rng.logistic(size=len(arm)))
    fit = ordfit("y ~ arm", {"y": y, "arm": arm})
    return {"Wald": 2 * special.ndtr(-abs(fit.coef["arm"] / fit.se["arm"]))}


def design(shares, odds_ratio, fraction=0.5, **given):
    plan, shift = power_analysis(shares, odds_ratio, fraction=fraction, **given), math.log(odds_ratio)

    def excess(cut, below):
        return (1 - fraction) * special.expit(cut) + fraction * special.expit(cut - shift) - below

    cuts = [optimize.brentq(excess, -30, 30, (below,)) for below in np.cumsum(shares)[:-1]]
    arm = (np.arange(round(plan.n)) < fraction * plan.n).astype(float)
    name = f"{shares}, odds ratio {odds_ratio}, {arm.sum():.0f} of {len(arm)}: planned {plan.power:.1%}"
    return Design(name, partial(p_values, cuts, shift, arm), 1000, 1000)


DESIGNS = [
    design([0.15, 0.15, 0.2, 0.3, 0.2], 2, n=200),
    design([0.15, 0.15, 0.2, 0.3, 0.2], 2, power=0.9),
    design([0.7, 0.2, 0.1], 1.8, 1 / 3, power=0.8),
    design([0.25, 0.25, 0.25, 0.25], 4, power=0.8),
]
