"""Random problems with random effects: is the integral right, and is the fit its maximum?"""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from ordformula.estimators.optimizer import ModelOptimizer
from ordformula.fitted.encoding import design_rows
from tests.validation.outcomes import attempt
from tests.validation.problems import PLAIN, SHAPED, Problem, add_latent_options, random_table

STARTS = 3
TERMS = {
    "(1 | a)": 0.5, "(1 + x0 | a)": 0.15, "(1 + x0 || a)": 0.07, "(0 + x0 | a)": 0.05,
    "(1 + x0 + t | a)": 0.03, "(1 | a/b)": 0.08, "(1 | a) + (1 | b)": 0.09, "(1 + x0 | a) + (1 | b)": 0.03,
}  # fmt: skip
NODES = {1: 801, 2: 101}  # in each dimension of the brute-force grid
MOST_CELLS, MOST_SEARCHED = 2e7, 2e5  # rows times levels times nodes: of that grid, and of all the starts


def examine(seed):
    """One problem's outcome, and its faults."""
    problem = random_problem(seed)
    result, fit = attempt(problem)
    if fit is None or not fit.converged:
        return result
    estimate = fit._estimate
    if is_explained(fit):
        result["fault"] = ""
    if (gain := best_of_many_starts(estimate, seed) - fit.loglik) > 1e-4:
        result["fault"] = f"beaten: by {gain:.2g}"
    if "quadrature" not in problem.options and (exact := brute_force(problem, fit)) is not None:
        result["integral checked"] = True
        if abs(fit.loglik - exact) > 0.01:
            result["fault"] = f"wrong: the log-likelihood is off by {fit.loglik - exact:.2g}"
    return result


def is_explained(fit):
    """Whether only held values, and deviations that a note calls 0 and their correlations, lack errors."""
    notes = " ".join(note.text for note in fit._estimate.notes)
    lacking = fit.se.index[~np.isfinite(fit.se)].difference(list(fit._estimate.options.fix or []))
    return all(
        "is 0, on the boundary" in notes and (name.startswith("cor: ") or fit.params[name] == 0)
        for name in lacking
    )


def random_problem(seed):
    rng = np.random.default_rng([seed, 2])
    random = str(rng.choice(list(TERMS), p=list(TERMS.values())))
    most_rows = 300 if "t |" in random else 1500 if "+ x0" in random else 5000
    n_rows, n_levels = round(20 * (most_rows / 20) ** (rng.random() ** 2)), rng.integers(2, 13)
    # So many levels that they stand for the latent response, to which the groups' effects are added.
    data = random_table(rng, n_rows, 200).assign(t=rng.normal(size=n_rows))
    latent = np.log((ranks := data.y.rank()) / (n_rows + 1 - ranks))
    slope = (data.x0 - data.x0.median()) / (data.x0.quantile(0.84) - data.x0.median())
    for name, column in (("a", 1), ("a", slope), ("a", data.t), ("b", 1)):
        if name not in data:
            data[name] = random_groups(rng, n_rows)
        sd = rng.choice([0, 0.3, 1, 2, 5]) * (1 if column is not data.t else 0.5)
        is_fitted = name in random and (np.ndim(column) == 0 or column.name in random)
        latent += sd * is_fitted * column * rng.normal(size=n_rows)[data[name]]
    shares = rng.dirichlet(np.full(n_levels, rng.choice([0.7, 5])))
    data["y"] = np.quantile(latent, shares.cumsum()[:-1]).searchsorted(latent) + 1

    terms = [name for name in data if name[0] == "x" or (name == "g" and rng.random() < 0.4)]
    options = {"model": str(rng.choice(["cumulative"] * 3 + ["adjacent", "continuation"]))}
    options["family"] = str(rng.choice(PLAIN if rng.random() < 0.85 else SHAPED))
    add_latent_options(rng, options, terms, scale=0.1, nominal=0.1)
    if rng.random() < 0.2:
        options["quadrature"] = 1
    if random == "(1 + x0 | a)" and rng.random() < 0.2:
        options["fix"] = {"cor: a: Intercept, x0": round(rng.uniform(-0.9, 0.9), 1)}
    return Problem(seed, "y ~ " + " + ".join([*terms, random]), data, options)


def random_groups(rng, n_rows):
    """From two groups to one for every second row; of one size, or so unequal that many have one row."""
    n_groups = round(2 * (n_rows / 4) ** rng.random())
    if rng.random() < 0.4:
        return rng.permutation(n_rows) % n_groups
    return rng.choice(n_groups, n_rows, p=rng.dirichlet(np.full(n_groups, rng.choice([0.7, 5]))))


@np.errstate(all="ignore")
def best_of_many_starts(estimate, seed):
    """Random starts in every parameter, each run to its own valid maximum under the fit's rule."""
    problem, rng, best = estimate.estimator.problem, np.random.default_rng([seed, 1]), -np.inf
    layout, optimizer = problem.layout, ModelOptimizer(estimate.estimator.objective, problem, tolerance=1e-6)
    cells = problem.source.n_rows * layout.n_cuts * estimate.estimator.marginal.rule.size
    for _ in range(int(np.clip(MOST_SEARCHED // cells, cells < 5 * MOST_SEARCHED, STARTS))):
        x = optimizer.default_start(rng.uniform(*np.clip(optimizer.bounds, -4, 4)))
        x[layout.thresholds] = x[layout.thresholds] * np.exp(rng.normal(0, 0.5)) + rng.normal()
        x[layout.location] = rng.normal(0, rng.choice([0.5, 2]), len(layout.location_columns))
        x[layout.scale] = rng.normal(0, 0.3, len(layout.scale_columns))
        x[layout.random] *= np.exp(rng.normal(size=len(layout.random_names)))
        x[layout.random] += rng.normal(0, 0.5, len(layout.random_names))
        result = optimizer.maximize([x], estimate.optimum.estimated, iterations=25)
        if result and result.converged and result.value > best and not optimizer.crosses(result.x):
            best = result.value
    return best


@np.errstate(all="ignore")
def brute_force(problem, fit):
    """The log-likelihood on an even grid, from the reported deviations and correlation.

    None where that is too costly, or where every second node alone gives another answer.
    """
    estimate, data = fit._estimate, problem.data
    deviations = fit.params.filter(like="sd: ") / estimate.optimum.parameters.growth(estimate.point)
    width, n_levels = len(deviations), data.y.nunique()
    if "b)" in problem.formula or width > 2 or not np.isfinite(deviations).all():
        return None
    if len(data) * n_levels * NODES[width] ** width > MOST_CELLS:
        return None
    columns = [data.x0 if name.endswith("x0") else np.ones(len(data)) for name in deviations.index]
    loads = np.column_stack(columns) * deviations.to_numpy()
    if cor := fit.params.filter(like="cor: ").sum():
        loads = loads @ [[1, 0], [cor, np.sqrt(1 - cor**2)]]
    places = np.indices([NODES[width]] * width).reshape(width, -1)
    nodes = np.linspace(-7, 7, NODES[width])[places]
    table = estimate.spec.new_rows(data).table
    cuts = estimate.point.cuts(design_rows(estimate.spec, estimate.model, estimate.basis, table))
    loads = loads if cuts.precision is None else loads * cuts.precision[:, None]
    logs = np.zeros((data.a.max() + 1, nodes.shape[1]))
    for row, (group, level) in enumerate(zip(data.a, pd.factorize(data.y, sort=True)[0], strict=True)):
        z = cuts.z[:, [row]] - loads[row] @ nodes
        logs[group] += np.log(estimate.model.probabilities(z, estimate.point.distribution)[level])
    prior = -np.square(nodes).sum(axis=0) / 2
    fine, coarse = (
        (logsumexp((logs + prior)[:, kept], axis=1) - logsumexp(prior[kept])).sum()
        for kept in (slice(None), (places % 2 == 0).all(axis=0))
    )
    return fine if abs(fine - coarse) < 2e-3 else None
