"""The method of successive intervals: scale values for stimuli that were rated in ordered categories.

Each stimulus evokes a normal sensation, which fixed boundaries cut into categories. That is the cumulative
probit model: its effects are the scale values, its thresholds are the boundaries, and its goodness of fit is
the check of internal consistency. The ratings here are simulated, so the true values are known.
"""

import numpy as np
import pandas as pd

from ordformula import anova, ordfit

pd.set_option("display.max_columns", None, "display.width", 160)

truth = pd.Series([0, 0.4, 0.7, 1.3, 1.5, 2.2], index=list("ABCDEF"))
boundaries = [-0.6, 0.3, 0.8, 1.6, 2.6]
stimuli = truth.repeat(200)
sensations = np.random.default_rng(1).normal(stimuli)
ratings = pd.DataFrame({"stimulus": stimuli.index, "rating": 1 + np.digitize(sensations, boundaries)})

fit = ordfit("rating ~ stimulus", ratings, family="normal")
classical = fit.update(method="wls", add=0.5)  # least squares on the normal deviates of the proportions

print("Scale values, with stimulus A as the origin and the sensations' spread as the unit")
values = fit.coef.to_frame().join(fit.confint(list(fit.coef.index)))
print(values.assign(wls=classical.coef, truth=truth.iloc[1:].to_numpy()).round(3))

print("Category boundaries")
print(fit.thresholds.to_frame().assign(truth=boundaries).round(3))

print("Internal consistency: do the scale values and boundaries reproduce the table?")
check = fit.gof()
print(f"G = {check.statistic:.2f} on {check.df} df, p = {check.p_value:.3f}. Each stimulus's share:")
print(check.components)

print("Do the stimuli differ in spread?")
print(anova(fit, fit.update(scale="~ stimulus")))

print("Would equal intervals do? They would not, so the category numbers are no interval scale.")
print(anova(fit.update(thresholds="equidistant"), fit))
