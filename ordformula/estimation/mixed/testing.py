"""What a summary says about the random terms, and the test that they are needed."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from ordformula.errors import OrdformulaError, listing
from ordformula.estimation.build import build
from ordformula.estimation.estimate import Estimate
from ordformula.estimation.mixed.structure import structure_of
from ordformula.estimation.optimum import maximize


def describe(estimate: Estimate) -> dict[str, str]:
    """The groups and the method of integration."""
    structure, points = structure_of(estimate.point), estimate.problem.objective.points
    counts = {term.source.group: len(term.source.cells) for term in structure.terms}
    method = f"adaptive Gauss-Hermite, {points} points" + " a dimension" * (structure.factors[0].width > 1)
    return {
        "Groups": ", ".join(f"{group} ({count:,})" for group, count in counts.items()),
        "Quadrature": "Laplace" if points == 1 else method,
    }


@np.errstate(all="ignore")
def variance_test(estimate: Estimate) -> tuple[float, int, float]:
    """The likelihood ratio against the model without random terms, its parameters, and its p-value.

    Under that model the variances lie on a boundary, so the statistic follows a mixture of chi-squares.
    """
    problem, structure = estimate.problem, structure_of(estimate.point)
    random, options = problem.layout.random, problem.options
    values, is_deviation = estimate.values[random], structure.in_latent_units
    free = estimate.optimum.estimated[random] & ~structure.idle
    if (held := is_deviation & ~free & (values != 0)).any() or not free.any():
        names = np.array(structure.names)[held if held.any() else is_deviation]
        raise OrdformulaError(
            f"fix= holds {listing(names)}, so there is no variance to test against 0. Fit without that."
        )
    fix = {name: value for name, value in dict(options.fix or {}).items() if name not in structure.names}
    plain = build(
        problem.dataset, replace(options, quadrature=None, fix=fix), replace(problem.spec, random=())
    )
    statistic, df = max(0.0, 2 * (estimate.optimum.value - maximize(plain).value)), int(free.sum())
    if not values[is_deviation].any() or statistic == 0:
        return 0.0, df, 1.0
    if (free & ~is_deviation).any():  # the weights depend on the design; these give the largest p-value
        weights = {df - 1: 0.5, df: 0.5}
    else:
        weights = {count: math.comb(df, count) / 2**df for count in range(df + 1)}
    return statistic, df, float(sum(w * chdtrc(count, statistic) for count, w in weights.items() if count))
