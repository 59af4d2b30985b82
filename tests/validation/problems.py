"""Seeded random problems of the awkward kind that users bring."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

PLAIN = ["logistic", "normal", "loglog", "cloglog", "cauchy"]
SHAPED = [
    "genlogistic", "rev_genlogistic", "loggamma", "rev_loggamma",
    "aranda_ordaz", "aranda_ordaz_sym", "max_normal", "min_normal",
]  # fmt: skip
DERIVED = ["rev_aranda_ordaz", "max_cloglog", "min_loglog", "max_cauchy", "min_cauchy", "min_logistic"]


@dataclass(frozen=True)
class Problem:
    seed: int
    formula: str
    data: pd.DataFrame
    options: dict

    @property
    def levels(self):
        """Given to the fit, because a gap before a level such as 9 would pass for a missing-value code."""
        return sorted(self.data.y.unique().tolist())

    def __str__(self):
        size = f"{len(self.data)} rows, {self.data.y.nunique()} levels"
        return f"seed {self.seed}: {self.formula}, {size}, {self.options}"


def random_table(rng, n_rows, n_levels, awkward=True):
    """Correlated predictors, rare levels, and noise from a family that is seldom the fitted one."""
    n_numeric = rng.integers(1, 5)
    correlation = rng.choice([0, 0.5, 0.95])
    x = np.sqrt(1 - correlation) * rng.normal(size=(n_rows, n_numeric))
    x += np.sqrt(correlation) * rng.normal(size=(n_rows, 1))
    n_groups = rng.integers(2, 5)
    group = rng.choice(n_groups, n_rows, p=rng.dirichlet(np.full(n_groups, 2.0)))
    group[:2] = 0, 1
    latent = x @ rng.normal(0, rng.choice([0.3, 1, 2]), n_numeric) + rng.normal(size=n_groups)[group]
    noise = rng.choice(["logistic", "normal", "gumbel", "exponential", "standard_cauchy"])
    latent += getattr(rng, noise)(size=n_rows)
    shares = rng.dirichlet(np.full(n_levels, rng.choice([0.7, 5])))
    y = np.quantile(latent, shares.cumsum()[:-1]).searchsorted(latent) + 1
    if awkward:
        if rng.random() < 0.2:
            x[rng.integers(n_rows), 0] *= 10 ** rng.uniform(0.5, 3)
        if rng.random() < 0.4:
            x = (x + rng.choice([0, 2000], n_numeric)) * 10.0 ** rng.integers(-6, 7, n_numeric)
    frame = pd.DataFrame(x).add_prefix("x")
    return frame.assign(g=np.array(list("abcd"))[group], y=y)


def add_latent_options(rng, options, terms, scale, nominal):
    """Scale and nominal terms with these chances, and at times structured thresholds."""
    if rng.random() < scale:
        options["scale"] = f"~ {rng.choice(terms)}"
    if rng.random() < nominal and len(terms) > 1:
        options["nominal"] = f"~ {terms.pop()}"
    if rng.random() < 0.1:
        options["thresholds"] = str(rng.choice(["equidistant", "symmetric"]))


def random_problem(seed):
    rng = np.random.default_rng(seed)
    data = random_table(rng, round(20 * 250 ** (rng.random() ** 1.5)), rng.integers(2, 13))
    terms = [name for name in data if name[0] == "x" or (name == "g" and rng.random() < 0.6)]
    options = {"model": str(rng.choice(["cumulative"] * 4 + ["adjacent", "continuation", "multinomial"]))}
    if options["model"] != "multinomial":
        options["family"] = str(rng.choice(PLAIN if rng.random() < 0.6 else SHAPED))
        add_latent_options(rng, options, terms, scale=0.15, nominal=0.15)
    extra = rng.choice(["none", "derived", "power", "sampling_weights", "cluster"], p=[0.88] + [0.03] * 4)
    if extra == "derived" and "family" in options:
        options["family"] = str(rng.choice(DERIVED))
    elif extra == "power" and "family" in options and terms[0] == "x0":
        terms[0], data["dose"] = "power(dose)", data.x0.rank() ** rng.choice([0.5, 1, 3])
    elif extra == "sampling_weights":
        options["sampling_weights"], data["w"] = "w", rng.lognormal(size=len(data))
    elif extra == "cluster":
        options["cluster"], data["id"] = "id", rng.integers(rng.integers(5, 60), size=len(data))
    elif rng.random() < 0.03:
        options["weights"], data["n"] = "n", rng.integers(1, rng.choice([5, 500]), len(data))
    elif rng.random() < 0.03 and "family" in options:
        terms, data["o"] = [*terms, "offset(o)"], rng.normal(size=len(data))
    return Problem(seed, "y ~ " + " + ".join(terms), data, options)
