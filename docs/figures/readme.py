"""Draws readme.png."""

import matplotlib.pyplot as plt

from ordformula import datasets, ordfit

fit = ordfit("y ~ C(occ)", datasets.load("cancer"), family="rev_genlogistic")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), width_ratios=(3, 2), layout="constrained")
fit.plot("latent", at=["A", "G", "J"], ax=left)
fit.plot("profile", ax=right)
left.set_ylabel("Occupation")
left.get_legend().set_title("Severity")
for panel in (left, right):
    panel.spines[["top", "right"]].set_visible(False)
