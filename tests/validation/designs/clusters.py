"""Tests under a sandwich, with few or unequal clusters and unequal weights."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ordformula import OrdformulaError, ordfit
from tests.validation.rates import Design


class Clusters(NamedTuple):
    """Sizes and weights are log-normal, with these standard deviations of their logarithms.

    The predictors vary in turn between clusters, within them, and both; every third is 0 or 1.
    """

    count: int
    size: int = 20
    size_sd: float = 0.6
    weight_sd: float = 0.5
    correlation: float = 0.1
    effects: int = 3
    levels: int = 4
    end_share: float | None = None
    between: tuple[float, ...] = (1, 0, 0.3)

    def __str__(self):
        ends = f", ends of {self.end_share:.0%}" if self.end_share else ""
        return (
            f"{self.count} clusters of {self.size} (sd {self.size_sd}), weights sd {self.weight_sd}, "
            f"correlation {self.correlation}, {self.effects} effects, {self.levels or 'many'} levels{ends}"
        )


def responses(rng, mean, cluster, correlation, levels, end_share=None):
    """The cumulative probit model holds for single rows, whatever the correlation within clusters."""
    shared = rng.normal(size=cluster.max() + 1)[cluster]
    latent = mean + np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=len(cluster))
    if not levels:
        return latent
    end = end_share or 1 / levels
    return ndtri(np.linspace(end, 1 - end, levels - 1)).searchsorted(latent)


def joint(fit, names):
    try:
        return fit.wald([f"{name} = 0" for name in names]).p_value
    except OrdformulaError:
        return np.nan


def clustered(spec, rng, effect):
    sizes = spec.size * rng.lognormal(-(spec.size_sd**2) / 2, spec.size_sd, spec.count)
    cluster = np.arange(spec.count).repeat(np.maximum(sizes.round(), 1).astype(int))
    between, shape = np.resize(spec.between, spec.effects), (len(cluster), spec.effects)
    x = np.sqrt(between) * rng.normal(size=(spec.count, spec.effects))[cluster]
    x += np.sqrt(1 - between) * rng.normal(size=shape)
    x[:, 1::3] = x[:, 1::3] > 0.5
    logs = 0.8 * rng.normal(size=len(cluster)) + 0.6 * rng.normal(size=spec.count)[cluster]
    mean = effect * x[:, :3] @ np.array([0.6, 0.8, 0.4])[: spec.effects]
    y = responses(rng, mean, cluster, spec.correlation, spec.levels, spec.end_share)
    data = pd.DataFrame(x).add_prefix("x")
    names, data = list(data), data.assign(y=y, g=cluster, w=np.exp(spec.weight_sd * logs))
    fit = ordfit(f"y ~ {' + '.join(names)}", data, "probit", cluster="g", sampling_weights="w")
    found = dict(fit.tidy()["p_value"][names[:3]])
    return found | ({f"all {len(names)} together": joint(fit, names)} if len(names) > 1 else {})


def _designs(specs, count):
    return [Design(str(spec), partial(clustered, spec), count, 100) for spec in specs]


COUNTS = (10, 15, 25, 40, 65, 100)  # of clusters, in a series that no correction was tuned on
_MOSTLY_WITHIN = (0, 0.3, 0, 1)
DESIGNS = _designs(
    [
        Clusters(10, size_sd=0.8),
        Clusters(31, effects=15, levels=5, between=_MOSTLY_WITHIN),
        Clusters(100, 4, 0.8, 1, 0.2, 10, 7, 0.03),
    ],
    2000,
)
SWEEP = _designs(
    [
        Clusters(10, 30, 0, 0, 0.05, 1, 3),
        Clusters(12, 25, 0.5, 0.3, 0.15, 4, 11, 0.02),
        Clusters(15, 10, 0.4, 0.7, 0.2, 2, 5, 0.03),
        Clusters(20, 20, 0.8, 0.5, 0.3, 6, 5, 0.03),
        Clusters(20, 15, 0.6, 0.3, 0.1, 3, 0),
        Clusters(25, 12, 0.3, 0.4, 0.1, 10, 3, 0.05),
        Clusters(40, 10, 1, 0, 0.1, 5, 9, 0.01),
        Clusters(60, 5, 0.5, 0.9, 0.4, 8, 6),
        Clusters(100, 3, 0.3, 0.6, 0.5, 1, 11, 0.02),
        Clusters(80, 6, 1.2, 0, 0.15, 10, 3),
        Clusters(70, 6, 0.4, 1.1, 0.1, 7, 3, 0.15),
        *(Clusters(count, 12, 0.6, 0.7, 0.2, 4, 5, 0.05) for count in COUNTS),
    ],
    1000,
)
