"""Likelihood-ratio tests between fits, once they are known to be nested and on the same rows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from ordformula.data import Observations, Table
from ordformula.document.frame import noted
from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.families import LatentFamily, get
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.data_summary import frequencies
from ordformula.fitted.model import FittedModel
from ordformula.formula import RandomTerm
from ordformula.inference.containment import contains
from ordformula.inference.criteria import aic
from ordformula.inference.nested_groups import corrected_test
from ordformula.inference.ranges import random_positions, sd_positions
from ordformula.inference.ratio import ratio_p_value, ratio_statistic
from ordformula.inference.special_cases import named_values, reaches_limit

_SHORTFALL = 1e-2  # in log-likelihood: more than quadrature or a bound of the search explains

# Each shape's value, or None if it is estimated, by its position in the fit.
Shapes = dict[int, float | None]


@np.errstate(all="ignore")
def compare_nested(fits: Sequence[Estimate]) -> pd.DataFrame:
    """A row for each fit, the smallest first, tested against the one above. The index counts from 1."""
    for fit in fits:
        fit.require(
            Capability.LIKELIHOOD_RATIO,
            "A likelihood-ratio test of two fits",
            "Use wald() on the larger fit.",
        )
        fit.require(Capability.OTHER_MODELS, "A test of two fits", "Use the larger fit's own anova().")
    ordered = sorted(enumerate(fits, 1), key=lambda pair: pair[1].n_estimated)
    tests = [(np.nan, np.nan, np.nan, "")]
    for (one, small), (other, large) in pairwise(ordered):
        tests.append(_test(small, large, f"Fits {one} and {other}"))
    rows = [
        (_describe(fit), fit.n_estimated, fit.value, aic(fit), *test)
        for (_, fit), test in zip(ordered, tests, strict=True)
    ]
    columns = ["model", "parameters", "loglik", "aic", "statistic", "df", "p_value", "note"]
    return noted(pd.DataFrame(rows, pd.Index([number for number, _ in ordered], name="fit"), columns))


def _describe(fit: Estimate) -> str:
    options, request = fit.options, fit.dataset.request
    defaults = {"model": "cumulative", "thresholds": "flexible", "shape": None, "fix": None}
    parts = [fit.spec.formula, *([] if fit.model.regression else [options.family.name])]
    parts += [f"{name} {getattr(request, name)}" for name in ("scale", "nominal") if getattr(request, name)]
    chosen = {name: str(getattr(options, name)) for name in defaults}
    parts += [f"{name} {text}" for name, text in chosen.items() if text != str(defaults[name])]
    return "; ".join(parts)


def _test(small: Estimate, large: Estimate, pair: str) -> tuple[float, float, float, str]:
    tables = _common_rows(large, small, pair)
    limits = _family_limits(large, small)
    same_link = limits is not None and large.model == small.model
    variances = _added_variances(large, small)
    if variances is None or not contains(large, small, tables, same_link):
        raise OrdformulaError(
            f"{pair} are not nested: neither is the other with restrictions on its terms, thresholds, family "
            "or random effects. Compare their aic, or fit a model that contains both."
        )
    notes = []
    if small.estimator.quadrature and (points := _quadrature(large)) != _quadrature(small):
        small = small.update(quadrature=points)
        notes.append("the smaller model was refitted with this fit's quadrature")
    if large.value < small.value - _SHORTFALL:
        raise OrdformulaError(
            f"{pair} are nested, but the larger has the lower likelihood, so it did not reach its maximum. "
            "See its summary(), and simplify it or hold its shape."
        )
    df = large.n_estimated - small.n_estimated
    on_boundary = max(variances, 0) + (limits if limits and same_link else 0)
    if on_boundary:
        notes.append("p allows for the boundary")
    statistic = ratio_statistic(large.value, small.value)
    chance = ratio_p_value(statistic, df, on_boundary)
    if large.spec.random and (corrected := corrected_test(large, small, tables, statistic, on_boundary)):
        chance = corrected[0]
        notes.append(corrected[1])
    return statistic, df, chance, "; ".join(notes)


def _quadrature(fit: Estimate) -> int | None:
    """The number of points, or None if it was raised until the integral was accurate."""
    return 1 if fit.estimator.quadrature == 1 else fit.options.quadrature


def _common_rows(large: Estimate, small: Estimate, pair: str) -> tuple[Table, Table]:
    """The same observations as a table for each model."""
    one, other, remedy = large.dataset.rows, small.dataset.rows, "Fit both to the same complete rows."
    if large.nobs != small.nobs:
        raise OrdformulaError(
            f"{pair} are not on the same rows: they have {small.nobs:,.0f} and {large.nobs:,.0f} "
            f"observations. {remedy} Use data.dropna() on the columns of the larger model."
        )
    if not np.array_equal(large.counts, small.counts):
        raise OrdformulaError(
            f"{pair} do not have the same response, with levels in the same order. {remedy}"
        )
    is_lazy = large.dataset.is_lazy or small.dataset.is_lazy
    aligned = all(np.array_equal(getattr(one, key), getattr(other, key)) for key in ("y", "source"))
    if aligned and not is_lazy and np.array_equal(frequencies(one), frequencies(other)):
        return one.table, other.table
    # In another order or layout, the larger model's table serves both if it has the same cells.
    names = [*small.spec.variables, *(name for term in small.spec.random for name in term.variables)]
    sampled = not (large.can(Capability.ROWS) and small.can(Capability.ROWS))
    if {*names} <= one.table.keys() and (sampled or _cells(one, names) == _cells(other, names)):
        return one.table, one.table
    raise OrdformulaError(
        f"{pair} are not on the same rows, or are not nested: the smaller's data is not among the larger's. "
        f"{remedy}"
    )


def _cells(rows: Observations, names: list[str]) -> dict:
    frame = rows.table.to_frame()
    keys = [rows.y, *(frame[name] for name in dict.fromkeys(names))]
    return pd.Series(frequencies(rows)).groupby(keys, observed=True).sum().to_dict()


def _forms(family: LatentFamily, shapes: Shapes, may_hold: bool) -> Iterator[tuple[str, Shapes, Shapes]]:
    """The family and each named one within it: its name, its shapes, and the limits taken to get there."""
    yield family.name, shapes, {}
    for shape, (position, given) in zip(family.shapes, shapes.items(), strict=True):
        for value, name in named_values(shape).items():
            if given == value or (given is None and may_hold):
                taken = {position: value} if given is None and value in shape.domain else {}
                others = {at: other for at, other in shapes.items() if at != position}
                for found, left, limits in _forms(get(name), others, may_hold):
                    yield found, left, {**taken, **limits}


def _family_limits(large: FittedModel, small: FittedModel) -> int | None:
    """How many shapes must go to a limit for the larger family to be the smaller; None if it cannot be."""

    def forms(fit: FittedModel, may_hold: bool) -> Iterator[tuple[str, Shapes, Shapes]]:
        positions = range(fit.layout.shapes.start, fit.layout.size)
        return _forms(fit.parameters.family, {at: fit.held.get(at) for at in positions}, may_hold)

    # A limit may shift or stretch the latent scale, which only some models can take up.
    parameters, layout = small.parameters, small.layout
    adapts = parameters.free[layout.thresholds].all() and not (parameters.anchored or layout.scale_columns)
    # The last of the smaller family's forms is the plainest, and so shows a shape that is held at a limit.
    for wanted, values, _ in reversed(list(forms(small, False))):
        for name, shapes, limits in forms(large, True):
            pairs = zip(shapes.values(), values.values(), strict=True)
            if name != wanted or any(given not in (None, value) for given, value in pairs):
                continue
            if adapts or all(reaches_limit(large, at, end or 0.0) for at, end in limits.items()):
                return len(limits)
    return None


def _added_variances(large: FittedModel, small: FittedModel) -> int | None:
    """How many more variances the larger fit fits; None if it lacks some of the smaller's."""

    def effects(term: RandomTerm) -> set[tuple[frozenset[str], str]]:
        names = [*term.slopes.names, *[""] * term.has_intercept]
        return {(frozenset(term.variables), name) for name in names}

    def held(fit: FittedModel) -> dict[str, float]:
        random = random_positions(fit)
        return {fit.layout.names[at]: value for at, value in fit.held.items() if at in random}

    def count(fit: FittedModel) -> int:
        return sum(fit.held.get(at) != 0 for at in sd_positions(fit))

    if not all(any(effects(a) <= effects(b) for b in large.spec.random) for a in small.spec.random):
        return None
    values = {name: held(small).get(name) for name in small.layout.random_names}
    if any(values.get(name, 0.0) != value for name, value in held(large).items()):
        return None
    return count(large) - count(small)
