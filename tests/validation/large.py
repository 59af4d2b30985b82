"""Large problems that are not concave: is the maximum the same in every row order, and the highest?

Only public names are used, so the rivals owe nothing to the library's own search.
"""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from ordformula import OrdformulaError, OrdformulaWarning
from tests.validation.outcomes import attempt
from tests.validation.problems import Problem, random_table

FEWEST_ROWS, MOST_ROWS = 9_000, 100_000
KINDS = ["power", "shape", "scale", "cauchy", "adjacent"]
POWERS, SHAPES = (-3, -1.5, -0.5, 0.5, 1.5, 3), (0.05, 0.3, 3, 20)
EFFECTS = (-1, 0, 0.5, 2)  # multiples of the estimate
SCALE_EFFECTS = (-2, -0.5, 0.5, 2)  # for each standard deviation


def random_problem(seed):
    rng = np.random.default_rng([seed, 3])
    n_rows = round(FEWEST_ROWS * (MOST_ROWS / FEWEST_ROWS) ** (rng.random() ** 2))
    # Copies of a small table keep its several maxima. The jitter keeps equal rows from being merged.
    is_tiled = rng.random() < 0.35
    data = random_table(rng, rng.integers(30, 200) if is_tiled else n_rows, rng.integers(3, 9), awkward=False)
    kind, terms, options = KINDS[seed % len(KINDS)], [name for name in data if name[0] == "x"], {}
    if kind == "power":  # a weak, bent effect gives a maximum on each side of 0
        terms[0], data["dose"] = "power(dose)", rng.lognormal(size=len(data))
        bent = np.polyval([*rng.normal(0, rng.choice([0.02, 0.3]), 2), 0], np.log(data.dose))
        data["y"] = pd.qcut(data.y + bent + rng.logistic(size=len(data)), 5, labels=False) + 1
    elif kind == "shape":
        options["family"] = str(rng.choice(["genlogistic", "rev_genlogistic", "loggamma", "aranda_ordaz"]))
    elif kind == "scale":
        options |= {"scale": "~ x0", "family": str(rng.choice(["logistic", "normal", "cauchy"]))}
    elif kind == "cauchy":
        options |= {"family": "cauchy", "model": str(rng.choice(["cumulative", "continuation"]))}
    else:
        options |= {"family": str(rng.choice(["normal", "cloglog", "cauchy"])), "model": "adjacent"}
    if rng.random() < 0.4:
        data.loc[rng.choice(len(data), rng.integers(1, 4), replace=False), "x0"] *= 10 ** rng.uniform(0.5, 2)
    if is_tiled:
        data = data.iloc[np.arange(n_rows) % len(data)].reset_index(drop=True)
        jittered = "dose" if kind == "power" else "x0"
        data[jittered] *= rng.lognormal(0, rng.choice([1e-6, 1e-2]), n_rows)
    if rng.random() < 0.5:
        argument, weights = str(rng.choice(["weights", "sampling_weights"])), rng.lognormal(0, 2, n_rows)
        options[argument], data["w"] = "w", np.ceil(weights) if argument == "weights" else weights
    return Problem(seed, "y ~ " + " + ".join(terms), data, options)


def examine(seed):
    """One problem's outcome, and its faults."""
    problem = random_problem(seed)
    result, fit = attempt(problem)
    if fit is None or not fit.converged:
        return result
    result["row orders checked"] = True
    heights = {"as generated": fit.loglik}
    for order, data in reorderings(problem).items():
        record, other = attempt(replace(problem, data=data))
        if record["fault"] or other is None or not other.converged:
            return result | {"fault": record["fault"] or f"wrong: {order}, the fit {record['outcome']}"}
        heights[order] = other.loglik
    slack, lowest = 1e-4 + 1e-10 * abs(fit.loglik), min(heights, key=heights.get)
    if (gap := max(heights.values()) - heights[lowest]) > slack:
        return result | {"fault": f"wrong: {lowest}, the fit is {gap:.2g} below that of another row order"}
    gain, held = best_held(problem, fit)
    return result | {"fault": f"beaten: by {gain:.2g} with {held}"} if gain > slack else result


def reorderings(problem):
    data = problem.data
    return {
        "shuffled": data.sample(frac=1, random_state=problem.seed),
        "sorted by the response": data.sort_values("y", kind="stable"),
        "sorted by a predictor": data.sort_values("dose" if "dose" in data else "x0", kind="stable"),
    }


def grid(problem, fit):
    """Options that hold the parameter in which other maxima are most likely."""
    if "dose" in problem.data:
        return [{"fix": {"power: dose": power}} for power in POWERS]
    if fit.shape is not None:
        return [{"shape": shape} for shape in SHAPES]
    if "scale" in problem.options:
        return [{"fix": {"scale: x0": float(size / problem.data.x0.std())}} for size in SCALE_EFFECTS]
    return [{"fix": {"x0": float(size * fit.params["x0"])}} for size in EFFECTS]


def best_held(problem, fit):
    """The most that a fit with a held parameter gains on the free one, and its options."""
    best = -np.inf, None
    for held in grid(problem, fit):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", OrdformulaWarning)
            try:
                gain = fit.update(**held).loglik - fit.loglik
            except OrdformulaError:  # some row has no probability at this value
                continue
        if gain > best[0]:
            best = gain, held
    return best
