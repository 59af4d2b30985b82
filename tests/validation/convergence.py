"""Random problems: does each end in a true maximum, or say why not?"""

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from ordformula.estimators.optimizer import ModelOptimizer
from tests.validation import reported
from tests.validation.outcomes import attempt
from tests.validation.problems import random_problem

STARTS = 10


def examine(seed):
    """One problem's outcome, and its faults."""
    problem = random_problem(seed)
    result, fit = attempt(problem)
    if fit is None:
        return result
    estimate = fit._estimate
    if fit.converged and (gain := best_of_many_starts(estimate, seed) - estimate.optimum.value) > 1e-4:
        result["fault"] = f"beaten: by {gain:.2g}"
    recomputed = reported.loglik(problem, fit) if fit.converged else None
    if recomputed is not None:
        result["parameters checked"] = True
        if not abs(recomputed - fit.loglik) < 1e-4 + 1e-8 * abs(recomputed):
            result["fault"] = f"wrong: the reported parameters are off by {recomputed - fit.loglik:.2g}"
    if (exact := is_separated(problem, estimate)) is not None:
        result["separation checked"] = True
        if exact != bool(estimate.optimum.separation and estimate.optimum.separation.is_real):
            result["fault"] = f"wrong separation verdict: the truth is {exact}"
    return result


@np.errstate(all="ignore")
def best_of_many_starts(estimate, seed, finite=False):
    """Random starts in every parameter, shapes included, each run to its own valid maximum.

    With `finite`, a run counts only if it converges: Firth's penalty can rise without end.
    """
    problem, rng, best = estimate.estimator.problem, np.random.default_rng([seed, 1]), -np.inf
    layout, optimizer = problem.layout, ModelOptimizer(estimate.estimator.objective, problem, tolerance=1e-7)
    for _ in range(STARTS):
        x = optimizer.default_start(rng.uniform(*np.clip(optimizer.bounds, -7, 7)))
        x[layout.thresholds] = x[layout.thresholds] * np.exp(rng.normal(0, 0.5)) + rng.normal()
        x[layout.location] = rng.normal(0, rng.choice([0.5, 2]), len(layout.location_columns))
        x[layout.scale] = rng.normal(0, 0.3, len(layout.scale_columns))
        result = optimizer.maximize([x], estimate.optimum.estimated, iterations=60)
        if (
            result
            and result.value > best
            and (result.converged or not finite)
            and not optimizer.crosses(result.x)
        ):
            best = result.value
    return best


def is_separated(problem, estimate):
    """By one linear programme on all the rows, built from the data alone. None where it does not apply."""
    options, data = problem.options, problem.data
    model, n_cuts = options["model"], data.y.nunique() - 1
    if "nominal" in options or "thresholds" in options or "power" in problem.formula:
        return None
    x = pd.get_dummies(
        data[problem.formula[4:].removesuffix(" + offset(o)").split(" + ")], drop_first=True
    ).to_numpy(float)
    x = x - np.median(x, axis=0)
    x, y = x / np.abs(x).mean(axis=0), pd.factorize(data.y, sort=True)[0]
    ones = np.ones((len(y), 1))
    if model == "multinomial":
        scores = [np.kron(level[:-1], np.hstack([ones, x])) for level in np.eye(n_cuts + 1)]
    else:
        cuts = [np.hstack([ones * cut, -x]) for cut in np.eye(n_cuts)]
        scores = [sum(cuts[level:], 0 * cuts[0]) for level in range(n_cuts + 1)]
    if model in ("multinomial", "adjacent"):
        own = np.array(scores)[y, np.arange(len(y))]
        rows = np.vstack([(own - score)[y != level] for level, score in enumerate(scores)])
    else:
        passed = [y == cut + 1 if model == "cumulative" else y > cut for cut in range(n_cuts)]
        rows = np.vstack([part for c in range(n_cuts) for part in (cuts[c][y == c], -cuts[c][passed[c]])])
    return -linprog(-rows.sum(axis=0), -rows, np.zeros(len(rows)), bounds=(-1, 1)).fun > 1e-6
