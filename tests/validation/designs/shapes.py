"""Fits with an estimated shape or power: the default tests of a row, a term and a pair of latent means."""

from functools import partial

import numpy as np
import pandas as pd

from ordformula import OrdformulaError, datasets, families, ordfit
from ordformula.inference.anova import _Submodels
from ordformula.inference.invariant import _Refitted, _refitted, _Sliced, _slices
from tests.validation.designs.groups import draw
from tests.validation.rates import Design

CANCER = ordfit("y ~ C(occ)", datasets.load("cancer"), family="rev_genlogistic")


def row_test(fit, name):
    """The p-value of a row of tidy(), by its own refits and by the approximation, without the intervals."""
    estimate = fit._estimate
    positions = np.array([estimate.layout.position(name)])
    if np.isnan(fit.params[name]):  # tidy() withholds the test of what is undetermined
        return {}
    with np.errstate(all="ignore"):
        exact = _refitted(estimate, int(positions[0])).tests()[2][0]
        approximate = _Sliced(estimate, _slices(estimate, positions), positions).tests()[2][0]
    return {"row": exact, "row, approximate": approximate}


def term_test(fit, term):
    """The p-value of one row of anova()."""
    submodels = _Submodels(fit._estimate, "lr", True)
    with np.errstate(all="ignore"):
        return submodels.compare(submodels.without([("location", term)]), submodels.without([]))[3]


def cancer(rng, effect, term=False, **options):
    """The table's own fit and sizes, with no effect of occupation J; for the term, of any occupation."""
    sizes = datasets.load("cancer", counts=True).groupby("occ", observed=True)["count"].sum()
    shares = CANCER.predict(pd.DataFrame({"occ": sizes.index})).to_numpy(copy=True)
    if not effect:
        shares[slice(None) if term else -1] = shares[0]
    counts = np.ravel([rng.multinomial(size, share) for size, share in zip(sizes, shares, strict=True)])
    data = pd.DataFrame({"occ": np.repeat(sizes.index, 3), "y": np.tile([0, 1, 2], len(sizes)), "n": counts})
    if options.pop("survey", False):  # each cell's members have two weights, at random
        heavy = rng.binomial(counts, 0.3)
        data = pd.concat([data.assign(n=counts - heavy, w=1.0), data.assign(n=heavy, w=4.0)])
        options["sampling_weights"] = "w"
    try:
        fit = ordfit("y ~ C(occ)", data, weights="n", family="rev_genlogistic", **options)
    except OrdformulaError:
        return {}
    return {"term": fit.anova().p_value.item()} if term else row_test(fit, "C(occ)[T.J]")


def clusters(rng, effect, n_clusters, size, levels, width, family="genlogistic", rare=False, weighted=False):
    """A factor of `width` effects that varies between unequal clusters, beside a strong covariate."""
    sizes = np.maximum(2, rng.poisson(size * rng.gamma(4, 1 / 4, n_clusters)))
    site = np.repeat(np.arange(n_clusters), sizes)
    data = pd.DataFrame({"site": site, "x": rng.integers(-1, 2, len(site)), "g": site % (width + 1)})
    shared = np.sqrt(0.1) * rng.normal(size=n_clusters)[site] + np.sqrt(0.9) * rng.normal(size=len(site))
    noise = families.get(family).ppf(families.get("normal").cdf(shared), 0.7)
    cuts = np.linspace(*families.get(family).ppf([0.01 if rare else 0.15, 0.85], 0.7), levels - 1)
    data["y"] = np.digitize(1.5 * data.x + 1.2 * effect * (data.g == 1) + noise, cuts)
    data["w"] = rng.choice([1.0, 4.0], len(site))
    fit = ordfit(
        "y ~ x + C(g)", data, family=family, cluster="site", sampling_weights="w" if weighted else None
    )
    return row_test(fit, "C(g)[T.1]") | {"term": term_test(fit, "C(g)")}


def power(rng, effect):
    """Under the null the power has no meaning."""
    data = pd.DataFrame({"x": rng.integers(0, 2, 300), "z": rng.choice([0.5, 1, 2, 3, 5, 8], 300)})
    data["y"] = np.digitize(data.x + 0.5 * effect * np.log(data.z) + rng.logistic(size=300), [-1, 0.5, 2])
    return {"term": term_test(ordfit("y ~ x + power(z)", data), "power(z)")}


def few_groups(rng, effect):
    """An effect that is constant within each of 10 groups."""
    estimate = ordfit("y ~ arm + x + (1 | g)", draw(rng, effect), family="genlogistic")._estimate
    positions = np.array([estimate.layout.position("arm")])
    with np.errstate(all="ignore"):
        return {"row": _Refitted(estimate, int(positions[0])).tests()[2][0]}


DESIGNS = [
    Design("cancer table, maximum likelihood", cancer, 600, 30),
    Design("cancer table, WLS", partial(cancer, method="wls"), 600, 30),
    Design("cancer table, survey weights", partial(cancer, survey=True), 600, 30),
    Design("cancer table with no effects, WLS", partial(cancer, term=True, method="wls"), 400, 20),
    Design("cancer table with no effects, survey weights", partial(cancer, term=True, survey=True), 400, 20),
]

SWEEP = [
    Design(
        "12 clusters, 3 levels, 1 effect",
        partial(clusters, n_clusters=12, size=30, levels=3, width=1),
        200,
        20,
    ),
    Design(
        "30 clusters, weights, 6 levels, a rare end, 3 effects",
        partial(clusters, n_clusters=30, size=15, levels=6, width=3, rare=True, weighted=True),
        200,
        20,
    ),
    Design(
        "100 clusters, 11 levels, 9 effects",
        partial(clusters, n_clusters=100, size=6, levels=11, width=9),
        200,
        20,
    ),
    Design("10 groups of 20", few_groups, 200, 20),
    Design("a power, 300 rows", power, 200, 20),
]
