"""Confidence ratings at six signal intensities, with equal and with unequal spread.

With the normal family, an intensity's location effect is its d' against noise (intensity 0), the thresholds
are the observer's criteria, and exp(scale effect) is its standard deviation over that of noise.
"""

import numpy as np
import pandas as pd

from ordformula import anova, datasets, ordfit

pd.set_option("display.max_columns", None, "display.width", 160)

ratings = datasets.load("signal", counts=True)

print("The cumulative logit")
print(ordfit("confidence ~ C(intensity)", ratings, weights="count").summary())

print("Equal and unequal spread")
equal = ordfit("confidence ~ C(intensity)", ratings, family="normal", weights="count")
unequal = equal.update(scale="~ C(intensity)")
print(unequal.summary())
print(anova(equal, unequal))
for name, fit in {"equal": equal, "unequal": unequal}.items():
    check = fit.gof()
    print(f"{name} spread: G = {check.statistic:.2f} on {check.df} df, p = {check.p_value:.3f}")

location = unequal.coef
spread = np.exp(unequal.params["scale: " + location.index].to_numpy())
sensitivity = {
    "d' (equal spread)": equal.coef,
    "location": location,
    "spread": spread,
    "ROC slope on z axes": 1 / spread,
    "d_a": location * np.sqrt(2 / (1 + spread**2)),
}
print(pd.DataFrame(sensitivity).round(3))

print("ROC points: the chance of a rating above each level. The first row is the false-alarm rate.")
print(1 - unequal.predict({"intensity": list(range(6))}, type="cumulative").iloc[:, :-1])
