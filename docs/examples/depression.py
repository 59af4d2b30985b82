"""A trial of two treatments for depression (Koch et al. 1977), analysed in three ways.

Each of 340 patients was rated normal or abnormal at three times. The levels are put with normal last, so that
a positive effect means recovery.
"""

import pandas as pd

from ordformula import datasets, ordfit

pd.set_option("display.max_columns", None, "display.width", 160)

trial = datasets.load("depression")
formula, levels = "y ~ diagnosis + treatment * time", ["a", "n"]

fits = {
    "marginal WLS": ordfit(formula, trial, levels=levels, method="wls", cluster="subject"),
    "sandwich": ordfit(formula, trial, levels=levels, cluster="subject"),
    "random intercept": ordfit(f"{formula} + (1 | subject)", trial, levels=levels),
}
for fit in fits.values():
    print(fit.summary())
print(pd.concat({name: fit.tidy()[["estimate", "std_error"]] for name, fit in fits.items()}, axis=1).round(3))

# A logit averaged over normal random effects is close to a logit with its effects divided by this.
sd = fits["random intercept"].params["sd: subject"]
ratio = (1 + 0.346 * sd**2) ** 0.5

print(f"""
How to read the difference

The first two fits are marginal: they say how the share of normal patients changes. They estimate the same
effects. Weighted least squares uses the correlation between times as weights, and tests the model's fit
(p = {fits["marginal WLS"].gof().p_value:.2f}). The sandwich uses the correlation only to correct the errors.

The third fit says how one patient's odds change. Its effects exceed the marginal ones by a factor that grows
with the spread between patients. Here that spread is {sd:.2f} and the factor is {ratio:.3f}: a patient's
ratings are nearly independent, so the three fits agree. With a spread of 2 the factor would be 1.5, and both
sets of effects would still be right, as answers to different questions.

All three find that recovery is faster under the new treatment (treatment[T.new]:time).""")
