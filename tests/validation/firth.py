"""Firth's estimates must be finite on the random problems whose maximum likelihood estimates are not."""

from dataclasses import replace

import numpy as np

from ordformula import families
from tests.validation.convergence import best_of_many_starts
from tests.validation.outcomes import attempt
from tests.validation.problems import random_problem

REFUSED = ("scale", "cluster", "sampling_weights")


def without_refusals(problem):
    """With any shape given, and without the options that Firth's penalty does not take."""
    options = {name: value for name, value in problem.options.items() if name not in REFUSED}
    formula = problem.formula.replace("power(dose)", "dose")
    if options["model"] == "cumulative" and "nominal" in options:
        formula += " + " + options.pop("nominal").removeprefix("~ ")
    if shapes := families.get(options.get("family", "logistic")).shapes:
        options["shape"] = shapes[0].start
    return replace(problem, formula=formula, options=options)


def examine_separated(seeds):
    results = []
    for seed in seeds:
        problem = without_refusals(random_problem(seed))
        logistic = {name: value for name, value in problem.options.items() if name not in ("family", "shape")}
        if attempt(replace(problem, options=logistic))[0]["outcome"] != "separated, and named":
            continue
        result, fit = attempt(replace(problem, options=problem.options | {"penalty": "firth"}))
        if fit is not None:
            estimate = fit._estimate
            if not (estimate.optimum.converged and np.isfinite(estimate.errors[estimate.estimated]).all()):
                result["fault"] = "wrong: no finite estimate"
            elif (
                fit.converged and (gain := best_of_many_starts(estimate, seed, True) - estimate.value) > 1e-4
            ):
                result["fault"] = f"beaten: by {gain:.2g}"
        results.append(result)
    return results
