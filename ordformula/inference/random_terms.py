"""The test that the random terms are needed."""

from dataclasses import replace

import numpy as np

from ordformula.errors import OrdformulaError, listing
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.random.structure import structure_of
from ordformula.inference.ratio import ratio_p_value, ratio_statistic


@np.errstate(all="ignore")
def variance_test(fit: Estimate) -> tuple[float, int, float]:
    """The likelihood ratio against the model without random terms, its parameters, and its p-value.

    Under that model the variances lie on a boundary, so the statistic follows a mixture of chi-squares.
    """
    structure, random, options = structure_of(fit.point), fit.layout.random, fit.options
    values, is_deviation = fit.values[random], structure.in_latent_units
    free = fit.estimated[random] & ~structure.idle
    if (held := is_deviation & ~free & (values != 0)).any() or not free.any():
        names = np.array(structure.names)[held if held.any() else is_deviation]
        raise OrdformulaError(
            f"fix= holds {listing(names)}, so there is no variance to test against 0. Fit without that."
        )
    fix = {name: value for name, value in dict(options.fix or {}).items() if name not in structure.names}
    plain = fit.update(replace(fit.dataset, spec=replace(fit.spec, random=())), quadrature=None, fix=fix)
    statistic = ratio_statistic(fit.value, plain.value) if values[is_deviation].any() else 0.0
    df, n_variances = int(free.sum()), int((free & is_deviation).sum())
    return statistic, df, ratio_p_value(statistic, df, n_variances)
