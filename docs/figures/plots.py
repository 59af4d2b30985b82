"""Draws plots.png."""

import matplotlib.pyplot as plt

from ordformula import datasets, ordfit

health = ordfit("health ~ ses", datasets.load("mental_health"), family="normal")
housing = ordfit("Sat ~ Infl + Type + Cont", datasets.load("housing"))
cancer = ordfit("y ~ C(occ)", datasets.load("cancer"), family="rev_genlogistic")
wine = ordfit("rating ~ temp + contact", datasets.load("wine"))
trial = ordfit("improved ~ arm * sex + ns(age, 2)", datasets.load("arthritis"))
PANELS = [
    (health, "probabilities", {}),
    (trial, "probabilities", {"variable": "age", "by": "arm", "type": "mean"}),
    (trial, "bars", {"by": "sex"}),
    (trial, "effects", {"variables": ["arm", "sex"]}),
    (trial, "term", {}),
    (housing, "latent", {}),
    (housing, "forest", {"exponentiate": True}),
    (trial, "forest", {"by": "sex", "exponentiate": True}),
    (wine.update(". ~ . + (1 | judge)"), "ranef", {}),
    (housing, "observed", {}),
    (cancer, "profile", {}),
    (wine, "residuals", {}),
    (wine, "qq", {}),
    (cancer, "families", {}),
]

figure, axes = plt.subplots(7, 2, figsize=(12, 22), layout="constrained")
for panel, (fit, kind, options) in zip(axes.flat, PANELS, strict=True):
    fit.plot(kind, ax=panel, **options)
    panel.annotate(kind + ", by=" * ("by" in options), (0, 1.1), xycoords="axes fraction", fontweight="bold")
    panel.spines[["top", "right"]].set_visible(False)
