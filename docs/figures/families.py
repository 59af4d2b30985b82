"""Draws families.png."""

import matplotlib.pyplot as plt
import numpy as np

from ordformula import families

PANELS = {
    "Symmetric": [("normal",), ("logistic",), ("cauchy",)],
    "Extreme value": [("cloglog",), ("loglog",)],
    "aranda_ordaz_sym": [("aranda_ordaz_sym", value) for value in (0.1, 0.6, 1)],
    "genlogistic": [("genlogistic", value) for value in (0.1, 1, 10)],
    "rev_genlogistic": [("rev_genlogistic", value) for value in (0.1, 1, 10)],
    "loggamma": [("loggamma", value) for value in (0.1, 1, 10)],
}
STYLES = [("#0072b2", "-"), ("#333333", "--"), ("#d55e00", "-.")]

points = np.linspace(-7, 7, 701)
figure, axes = plt.subplots(2, 3, figsize=(10, 5.2), sharex=True, sharey=True, layout="constrained")
for panel, (title, curves) in zip(axes.flat, PANELS.items(), strict=True):
    for (name, *shapes), (colour, dashes) in zip(curves, STYLES, strict=False):
        family = families.get(name)
        latent = family.at(*shapes)
        density = latent.spread * latent.tails(latent.centre + latent.spread * points).density
        label = f"{family.shapes[0].name} = {shapes[0]:g}" if shapes else name
        panel.plot(points, density, dashes, color=colour, label=label)
    panel.set_title(title)
    panel.set_ylim(0, 0.42)
    panel.legend(frameon=False, fontsize="small", loc="upper left")
    panel.spines[["top", "right"]].set_visible(False)
figure.supxlabel(
    "Latent response, with the median and interquartile range of the logistic", fontsize="medium"
)
figure.supylabel("Density", fontsize="medium")
