"""Seeded data for the benchmark, and the call that fits each."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ordformula import Survey

NOISE = {
    "logistic": lambda rng, n: rng.logistic(size=n),
    "normal": lambda rng, n: rng.normal(size=n),
    "rev_genlogistic": lambda rng, n: np.log(np.expm1(2 * rng.exponential(size=n))),
    "loggamma": lambda rng, n: np.log(rng.gamma(2.0, size=n)),
}


@dataclass(frozen=True)
class Workload:
    """`target` is the speed to reach, as a multiple of the fastest peer's."""

    rows: int
    n_numeric: int
    target: float
    peers: tuple[str, ...]
    options: dict = field(default_factory=dict)
    factors: dict = field(default_factory=dict)  # name: (levels, spread of their effects)
    group_size: int = 0
    slopes: bool = False  # a random slope for each number, besides the intercept
    crossed: dict = field(default_factory=dict)  # name: (rows for each group, spread of their effects)
    choices: int = 0  # unordered levels of the response
    continuous: bool = False
    profile: bool = False
    binary: bool = False  # and only the first ten columns have effects
    smooth: bool = False
    validate: bool = False

    @property
    def predictors(self):
        return [f"x{column}" for column in range(self.n_numeric)] + list(self.factors)

    @property
    def formula(self):
        terms = [f"s({name})" for name in self.predictors] if self.smooth else self.predictors
        varying = " + ".join(["1", *(terms if self.slopes else ())])
        return "y ~ " + " + ".join(terms + [f"({varying} | {name})" for name in self.groups])

    @property
    def groups(self):
        return {"g": (self.group_size, 0.9)} if self.group_size else self.crossed

    def data(self, seed=0, size=1.0):
        rng, n = np.random.default_rng(seed), int(self.rows * size)
        x = rng.normal(size=(n, self.n_numeric))
        x[:, 1:] += 0.4 * x[:, :-1]
        latent = x @ rng.normal(0, max(self.n_numeric, 1) ** -0.5, self.n_numeric)
        if self.smooth:
            latent = np.sin(2 * x[:, 0]) + 0.3 * x[:, 1] ** 2 + 0.5 * x[:, 2]
        if self.binary:
            latent = x[:, :10] @ rng.normal(0, 0.4, min(self.n_numeric, 10))
        frame = pd.DataFrame(x, columns=self.predictors[: self.n_numeric])
        if self.choices:
            effects = rng.normal(0, 0.3, (self.n_numeric, self.choices))
            return frame.assign(y=1 + (x @ effects + rng.gumbel(size=(n, self.choices))).argmax(axis=1))
        groups = {name: (max(n // rows, 2), spread) for name, (rows, spread) in self.groups.items()}
        for name, (levels, spread) in (self.factors | groups).items():
            codes = rng.integers(levels, size=n)
            frame[name] = np.array([f"{name}{level:04d}" for level in range(levels)])[codes]
            latent += rng.normal(0, spread, levels)[codes]
            if self.slopes:
                latent += (x * rng.normal(0, 0.5, (levels, self.n_numeric))[codes]).sum(axis=1)
        latent += NOISE.get(self.options.get("family"), NOISE["logistic"])(rng, n)
        if self.binary:
            return frame.assign(y=(latent > 0).astype(int))
        if survey := self.options.get("survey"):  # Fay's replicates of 160 PSUs
            weight = rng.lognormal(0, 0.5, (n, 1))
            factors = rng.choice([0.5, 1.5], (160, len(survey.replicates)))[rng.integers(160, size=n)]
            frame = frame.join(pd.DataFrame(np.hstack([weight, weight * factors]), columns=survey.columns))
        if self.continuous:
            return frame.assign(y=np.exp(latent / 3))
        return frame.assign(y=1 + np.quantile(latent, [0.15, 0.4, 0.65, 0.88]).searchsorted(latent))


SURVEY = {"sex": (2, 0.4), "edu": (4, 0.4), "age": (5, 0.4), "region": (8, 0.4)}
FAY = Survey("weight", replicates=[f"rep{i}" for i in range(80)], method="brr", fay=0.5)

WORKLOADS = {
    "small": Workload(200, 3, 2, ("clm", "statsmodels")),
    "small_scale": Workload(150, 3, 1, ("clm",), {"scale": "~ x0"}),
    "small_cauchit": Workload(150, 3, 1, ("clm",), {"family": "cauchit"}),
    "mid": Workload(100_000, 10, 5, ("edi-kernels", "clm", "statsmodels")),
    "probit": Workload(100_000, 10, 4, ("edi-kernels", "clm"), {"family": "normal"}),
    "tall": Workload(1_000_000, 10, 8, ("edi-kernels", "clm")),
    "wide": Workload(50_000, 200, 8, ("edi-kernels", "clm")),
    "factor": Workload(100_000, 3, 150, ("edi-kernels", "clm"), factors={"g": (300, 0.5)}),
    "survey": Workload(1_000_000, 0, 30, ("edi-kernels", "clm"), factors=SURVEY),
    "continuous": Workload(100_000, 10, 15, ("orm",), continuous=True),
    "shape": Workload(20_000, 5, 100, ("clm",), {"family": "rev_genlogistic"}),
    "loggamma": Workload(20_000, 5, 200, ("clm",), {"family": "loggamma"}),
    "scale": Workload(100_000, 10, 15, ("clm",), {"scale": "~ x0 + x1"}),
    "multinomial": Workload(100_000, 10, 6, ("statsmodels",), {"model": "multinomial"}),
    "many_levels": Workload(20_000, 10, 1, ("sklearn",), {"model": "multinomial"}, choices=50),
    "mixed": Workload(10_000, 3, 20, ("edi-kernels", "clmm"), group_size=20),
    "slopes": Workload(1_000, 3, 5, ("clmm, Laplace",), group_size=25, slopes=True),
    "crossed": Workload(
        70_000, 3, 20, ("glmmTMB",), crossed={"rater": (25, 0.6), "item": (60, 0.8)}, binary=True
    ),
    "smooth": Workload(20_000, 3, 5, ("bam",), smooth=True),
    "firth": Workload(20_000, 10, 1, ("firthmodels", "brglm2"), {"penalty": "firth"}, binary=True),
    "lasso": Workload(10_000, 100, 2, ("glmnet",), {"penalty": "lasso"}, binary=True),
    "profile": Workload(100_000, 10, 50, ("clm",), profile=True),
    "scale_profile": Workload(2_000, 3, 10, ("clm",), {"scale": "~ x0"}, profile=True),
    "replicates": Workload(20_000, 10, 100, ("svyolr",), {"survey": FAY}),
    "validate": Workload(2_000, 10, 10, ("rms::validate",), validate=True),
}
