"""Comparing fits."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ordformula.data.frames import is_imputed
from ordformula.errors import OrdformulaError, unknown
from ordformula.estimation.options import Options
from ordformula.families import LatentFamily, get
from ordformula.fit.arguments import divided
from ordformula.fit.fit import Fit, caller_names
from ordformula.fitted.capabilities import Capability
from ordformula.formula import Request
from ordformula.inference.families import compare
from ordformula.inference.nested import compare_nested


def anova(*fits: Fit) -> pd.DataFrame:
    """Test nested fits by likelihood ratio.

    The table has the smallest fit first, and tests each against the one above. Its index is the fit's place
    among the arguments. Where a variance or a shape is tested at the end of its range, the p-value allows
    for that.

    Raises:
        OrdformulaError: If the fits are not nested, are not on the same rows, or have no true likelihood.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise OrdformulaError(
            "anova() takes two or more fits: anova(fit1, fit2). For the terms of one, use fit.anova()."
        )
    for fit in fits:
        fit._estimate.require(Capability.DATA, "anova()")
    return compare_nested([fit._estimate for fit in fits])


def compare_families(
    formula: str, data: Any, families: Sequence[str | LatentFamily] | None = None, **options: Any
) -> pd.DataFrame:
    """Fit one model under several latent distributions.

    Args:
        formula: As for `ordfit`.
        data: As for `ordfit`.
        families: Names or family objects. By default, every registered family.
        **options: Other arguments of `ordfit`. `shape=` holds the shape of the families that have one.

    Returns:
        A table indexed by family, best AIC first (for WLS, least residual chi-square), with `shape`,
        `loglik`, `aic`, `deviance`, `df`, `p_value` and `note`. Warnings and failures go in the note.
    """
    if is_imputed(data):
        raise OrdformulaError(
            "compare_families() has no rule for pooling over imputations. Call it on each table."
        )
    if "family" in options:
        raise unknown("argument", "family", ["families"])
    of_options, of_request = divided(options, "families")
    request = Request(formula, **of_request, context=caller_names())
    return compare(request, Options(get("logistic"), **of_options), data, families)
