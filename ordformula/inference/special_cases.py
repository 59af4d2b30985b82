"""Tests of the named families that a shaped family contains."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ordformula.estimation.estimate import Estimate
from ordformula.estimators.shape_search import same_model
from ordformula.families.shape import Shape
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.inference.ratio import ratio_p_value, ratio_statistic, restricted
from ordformula.progress import progress


def named_values(shape: Shape) -> dict[float, str]:
    """The values inside the domain, then the ends, at which the family is another."""
    limits = {end: name for end, name in zip(shape.domain, shape.limits, strict=True) if name}
    return {**shape.special, **limits}


def reaches_limit(
    fit: FittedModel, position: int, end: float, also_held: Mapping[int, float] | None = None
) -> bool:
    """Whether the model tends to the limiting family's. Scale terms, offsets and fix= can prevent it."""
    near = replace(fit.parameters, held={**fit.held, **(also_held or {})})
    side, x = near.outer[position].domain.index(end), fit.x.copy()
    x[position] = near.outer[position].to_working(near.outer[position].bounds[side])
    return same_model(near, replace(near, held={**near.held, position: end}), x)


@np.errstate(all="ignore")
def special_cases(fit: Estimate) -> pd.DataFrame | None:
    """A likelihood-ratio test of each case, by name; None without an estimated shape or a likelihood."""
    if not fit.can(Capability.LIKELIHOOD_RATIO):
        return None
    cases = [
        (position, value, name, value in shape.domain)
        for position, shape in fit.parameters.outer.items()
        for value, name in named_values(shape).items()
        if fit.estimated[position] and (value not in shape.domain or reaches_limit(fit, position, value))
    ]
    rows = []
    for position, value, name, on_boundary in progress(cases, "Special cases"):
        statistic = ratio_statistic(fit.value, restricted(fit, {position: value}).value)
        hypothesis = f"{fit.layout.names[position]} = {value:g}"
        rows.append((name, hypothesis, statistic, 1, ratio_p_value(statistic, 1, on_boundary), on_boundary))
    columns = ["family", "hypothesis", "statistic", "df", "p_value", "boundary"]
    return pd.DataFrame(rows, columns=columns).set_index("family") if rows else None
