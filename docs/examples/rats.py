"""A factorial experiment, three ages by five doses, by maximum likelihood and by weighted least squares."""

import warnings

import pandas as pd

from ordformula import OrdformulaWarning, anova, datasets, ordfit

pd.set_option("display.max_columns", None, "display.width", 160)

rats = datasets.load("rats", counts=True)
main_effects = "C(age, contr.sum) + C(dose, contr.sum)"
factorial = "C(age, contr.sum) * C(dose, contr.sum)"

print("Binary logit: a positive reaction against the rest")
rats["positive"] = rats["reaction"] == "pos"
binary = ordfit(f"positive ~ {main_effects}", rats, weights="count")
print(binary.summary())
print(binary.anova())
# With the interaction the model is saturated, so G tests the interaction.
print(binary.gof())

print("Multinomial logit by maximum likelihood, with 'neutral' as the baseline")
both = ordfit(f"reaction ~ {main_effects}", rats, weights="count", model="multinomial")
print(both.summary())
print(anova(both.update(". ~ C(dose, contr.sum)"), both))
print(both.gof())

print("The same by weighted least squares")
# Empty cells make logits infinite, hence add=. Ten rats a population are few for this method; the summary
# repeats the warning that says so.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*too small", OrdformulaWarning)
    options = {"weights": "count", "method": "wls", "add": 0.5}
    squares = ordfit(f"reaction ~ {main_effects}", rats, model="multinomial", **options)
    saturated = ordfit(f"reaction ~ {factorial}", rats, model="multinomial", **options)
    binary_squares = ordfit(f"positive ~ {factorial}", rats, **options)
print(squares.summary())
# The interaction's Wald statistic is the residual chi-square of the main effects.
print(saturated.anova(type=3))
print(binary_squares.anova(type=3))

print("Adding a half to such small counts pulls the effects toward zero")
print(both.params.to_frame("ml").assign(wls=squares.params))
