"""Draws plots.png. Run it with: python docs/figures/plots.py"""

from pathlib import Path

import matplotlib.pyplot as plt

from ordformula import datasets, ordfit

health = ordfit("health ~ ses", datasets.load("mental_health"), family="normal")
housing = ordfit("Sat ~ Infl + Type + Cont", datasets.load("housing"))
cancer = ordfit("y ~ C(occ)", datasets.load("cancer"), family="rev_genlogistic")
wine = ordfit("rating ~ temp + contact", datasets.load("wine"))
PANELS = [
    (health, "probabilities", {}),
    (housing, "latent", {}),
    (housing, "observed", {}),
    (cancer, "profile", {}),
    (housing, "forest", {"exponentiate": True}),
    (wine, "residuals", {}),
    (wine, "qq", {}),
    (cancer, "families", {}),
]

figure, axes = plt.subplots(4, 2, figsize=(12, 14), layout="constrained")
for panel, (fit, kind, options) in zip(axes.flat, PANELS, strict=True):
    fit.plot(kind, ax=panel, **options)
    panel.annotate(kind, (0, 1.1), xycoords="axes fraction", fontweight="bold")
    panel.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)
