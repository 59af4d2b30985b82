"""The same random problems, fitted here and by R's clm."""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from ordformula import OrdformulaError, families, ordfit
from tests.validation.problems import Problem, random_table


class Standardised(families.LatentFamily):
    """R's log-gamma is ours with another origin and unit, which is another model if there are scale terms."""

    shapes = (families.Shape("nu", limits=(None, "normal")),)

    def __init__(self, name, sign):
        self.name, self.base, self.sign = f"standardised_{name}", families.get(name), sign

    def log_tails(self, z, nu):
        lower, upper, density, slope = self.base.log_tails(z / np.sqrt(nu) + self.sign * np.log(nu), nu)
        return families.Tails(lower, upper, density - np.log(nu) / 2, slope / np.sqrt(nu))


# R's log-gamma link has a signed shape, and so covers two of our families.
LINKS = {
    "logit": ["logistic"],
    "probit": ["normal"],
    "loglog": ["loglog"],
    "cloglog": ["cloglog"],
    "Aranda-Ordaz": ["aranda_ordaz"],
    "log-gamma": ["loggamma", "rev_loggamma"],
}


def r_problem(seed):
    rng = np.random.default_rng([seed, 2])
    data = random_table(rng, round(40 * 25 ** rng.random()), rng.integers(3, 8), awkward=False)
    terms, options = [name for name in data if name != "y"], {"link": str(rng.choice(list(LINKS)))}
    if rng.random() < 0.3:
        options["scale"] = f"~ {rng.choice(terms)}"
    if rng.random() < 0.25:
        options["nominal"] = f"~ {terms.pop()}"
    return Problem(seed, "y ~ " + " + ".join(terms), data, options)


def ours(problem):
    options, best = dict(problem.options), {"loglik": np.nan, "warned": False}
    candidates = LINKS[options.pop("link")]
    if "loggamma" in candidates and "scale" in options:
        candidates = [Standardised("loggamma", 1), Standardised("rev_loggamma", -1)]
    for family in candidates:
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            try:
                loglik = ordfit(problem.formula, problem.data, family, **options).loglik
            except OrdformulaError:
                continue
        if not loglik <= best["loglik"]:
            best = {"loglik": loglik, "warned": bool(said)}
    return best


def compare(seeds):
    problems = [r_problem(seed) for seed in seeds]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        calls = [
            {"seed": p.seed, "formula": p.formula, "scale": "", "nominal": ""} | p.options for p in problems
        ]
        pd.DataFrame(calls).to_csv(folder / "calls.csv", index=False)
        for problem in problems:
            problem.data.to_csv(folder / f"{problem.seed}.csv", index=False)
        subprocess.run(
            ["Rscript", Path(__file__).with_name("against_r.R"), folder], check=True, capture_output=True
        )
        theirs = pd.read_csv(folder / "results.csv", index_col=0).add_prefix("r_").to_dict("records")
    return [
        {"problem": str(problem), **problem.options, **ours(problem), **r}
        for problem, r in zip(problems, theirs, strict=True)
    ]


def report(results):
    table = pd.DataFrame(results)
    lead = table.loglik - table.r_loglik
    lower = (lead < -1e-4) & table.r_valid
    counts = {
        "problems": True,
        "ours higher": lead > 1e-4,
        "ours lower": lower,
        "R has negative probabilities": table.r_loglik.notna() & ~table.r_valid,
        "R overstates its log-likelihood": table.r_claimed > table.r_loglik + 1e-4,
        "we refuse": table.loglik.isna(),
        "R fails": table.r_claimed.isna(),
        "we warn": table.warned,
        "R warns": table.r_warned,
    }
    print(
        pd.DataFrame(counts).groupby(table.link).sum().T.assign(all=lambda t: t.sum(axis=1)).to_markdown(),
        "\n",
    )
    for row in table[lower].itertuples():
        print(f"{row.problem}: ours {row.loglik:.5f}, R's {row.r_loglik:.5f} at shape {row.r_shape:.3g}")
    return not lower.any()
