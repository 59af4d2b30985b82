"""A test for each term of one fit."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from ordformula.document.frame import noted
from ordformula.errors import OrdformulaError, choose, listing
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.fitted.reference import p_value
from ordformula.inference.ratio import (
    ratio_statistic,
    restricted,
)
from ordformula.inference.spans import column_spreads, idle_moves
from ordformula.inference.sum_coding import sum_coded
from ordformula.inference.wald import contrast_root
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.rank import independent_columns
from ordformula.progress import progress

Term = tuple[str, str]  # the part, and the term's name in it


class _Reduction(NamedTuple):
    """The test of dropping some terms. `extra` names the powers and shapes that go with them."""

    statistic: float
    df: int
    extra: frozenset[str] = frozenset()


@np.errstate(all="ignore")
def term_tests(fit: Estimate, type: Any, test: str | None) -> pd.DataFrame:
    """Type 2 tests a term without those that contain it; type 3, with them, under sum-to-zero coding."""
    type = {"II": 2, "III": 3}.get(type) if isinstance(type, str) else type
    if not isinstance(type, Integral) or type not in (2, 3):
        raise OrdformulaError("type= takes 2 or 3. To compare fits, call ordformula.anova(fit1, fit2).")
    if test is None:
        test = "lr" if fit.can(Capability.LIKELIHOOD_RATIO) else "wald"
    if choose("test", test, ("lr", "wald")) == "lr":
        fit.require(Capability.LIKELIHOOD_RATIO, "A likelihood-ratio test", 'Use test="wald".')
    fit = _recoded(fit, test) if type == 3 else fit
    submodels, rows = _Submodels(fit, test), {}
    shown = [term for term, at in submodels.terms.items() if not (at and fit.hidden[at].all())]
    for term in progress(shown, "Testing terms"):
        others = _containing(fit, term) if type == 2 else []
        after, before = submodels.without([term, *others]), submodels.without(others)
        df = after.df - before.df
        statistic = float(np.maximum(after.statistic - before.statistic, 0)) if df > 0 else np.nan
        note = ""
        if df <= 0:
            note = "held, or aliased with other terms"
        elif np.isnan(statistic):
            note = "no Wald test: an infinite estimate or a singular covariance"
        elif extra := sorted(after.extra - before.extra):
            note = f"df counts {listing(extra)}, unidentified without the term"
        label = term[1] if term[0] == "location" else ": ".join(term)
        rows[label] = (statistic, max(df, 0), p_value(statistic, df, fit.residual_df), note)
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="term"), ["statistic", "df", "p_value", "note"])
    return noted(table)


def _containing(fit: FittedModel, term: Term) -> list[Term]:
    """The interactions that contain a term. A nominal effect includes a location effect."""
    factors = getattr(fit.spec, term[0]).factors[term[1]]
    parts = ("scale",) if term[0] == "scale" else ("location", "nominal")
    present = {part: found.factors for part in parts if (found := getattr(fit.spec, part)) is not None}
    return [(part, name) for part in present for name, others in present[part].items() if factors < others]


def _recoded(fit: Estimate, test: str) -> Estimate:
    """The same model with factors that sum to zero; itself where the coding changes no test."""
    terms = fit.terms()
    marginal = [term for term in terms if _containing(fit, term)]
    parts = {other[0] for term in marginal for other in _containing(fit, term)}
    parts |= {"nominal"} & {part for part, _ in marginal}  # to match the location effects that it replaces
    anchored = fit.parameters.anchored
    if test == "wald" and fit.spec.scale and not anchored:
        parts.add("scale")  # its coding sets the unit of the other effects
    changes = sum_coded(fit.spec, parts, fit.rows.table)
    if not changes:
        return fit
    recoded = {*range(fit.layout.n_thresholds), *(at for term in marginal for at in terms[term])}
    for (part, name), positions in terms.items():
        if part in changes:
            old, new = getattr(fit.spec, part), changes[part]
            if [old.names[at] for at in old.terms[name]] != [new.names[at] for at in new.terms[name]]:
                recoded.update(positions)
    if recoded & fit.held.keys() or (anchored and "scale" in changes):
        raise OrdformulaError(
            "Type 3 recodes the factors, which would change what fix= or an offset means here. Use type=2, "
            "or write the factors as C(g, contr.sum)."
        )
    return fit.update(replace(fit.dataset, spec=replace(fit.spec, **changes)))


class _Submodels:
    """Drops sets of terms by holding their columns at zero, each set once.

    An aliased column of a remaining term takes over what it can from the dropped ones, as it would in a
    new fit. A term that is wholly aliased is no part of the model, and stays out.
    """

    def __init__(self, fit: Estimate, test: str) -> None:
        self.fit, self.test, self.terms = fit, test, fit.terms()
        self.reductions = {frozenset[int](): _Reduction(0.0, 0)}
        self.absent = {at for term in self.terms.values() if fit.aliased[term].all() for at in term}
        partly = set(np.flatnonzero(fit.aliased).tolist()) - self.absent
        self.directions = {at: one for at, one in idle_moves(fit).items() if at in partly} if partly else {}

    def without(self, terms: Iterable[Term]) -> _Reduction:
        dropped = frozenset(at for term in terms for at in self.terms[term])
        dropped -= self.absent | self.fit.held.keys()
        if dropped not in self.reductions:
            positions = np.array(sorted(dropped))
            order = sorted(self.directions, key=lambda at: at not in dropped)
            directions = (
                np.array([self.directions[at][positions] for at in order]).reshape(-1, len(positions)).T
            )
            acting = independent_columns(directions, np.full(len(order), 1e-6))
            freed = [at for at, acts in zip(order, acting, strict=True) if acts and at not in dropped]
            if self.test == "lr":
                self.reductions[dropped] = self._by_ratio(positions, freed)
            else:
                self.reductions[dropped] = self._by_wald(positions, directions[:, acting] if freed else None)
        return self.reductions[dropped]

    def _by_ratio(self, positions: Ints, freed: list[int]) -> _Reduction:
        fit = self.fit
        held = dict.fromkeys(positions[~fit.aliased[positions]].tolist(), 0.0)
        if freed:
            smaller = restricted(
                fit, dict.fromkeys([*positions.tolist(), *self.absent - fit.held.keys()], 0.0), fit.dataset
            )
        else:
            smaller = restricted(fit, held)
        lost = [at for at in smaller.parameters.outer if fit.estimated[at] > smaller.estimated[at]]
        statistic = ratio_statistic(fit.value, smaller.value)
        return _Reduction(statistic, len(held) - len(freed) + len(lost), frozenset(fit.index[lost]))

    def _by_wald(self, positions: Ints, directions: Floats | None) -> _Reduction:
        fit = self.fit
        kept = ~fit.aliased[positions]
        matrix = (
            None
            if directions is None
            else (null_space(directions.T).T * column_spreads(fit)[positions])[:, kept]
        )
        positions, powers = positions[kept], self._powers_within(positions)
        df = len(positions if matrix is None else matrix)
        if df == 0 or not fit.has_error[positions].all():
            return _Reduction(np.nan if df else 0.0, df)
        root, values = contrast_root(fit, positions, matrix), fit.values[positions]
        # The unit of a power's coefficient depends on the power, so it is judged at the estimated one.
        known = np.linalg.qr(fit.covariance.root[[at for at in powers if fit.has_error[at]]].T)[0]
        root = root - root @ known @ known.T
        statistic = fit.reference.joint(values if matrix is None else matrix @ values, root).statistic
        return _Reduction(statistic, df + len(powers), frozenset(fit.index[powers]))

    def _powers_within(self, positions: Ints) -> list[int]:
        """The estimated powers all of whose columns are among the positions."""
        fit, layout = self.fit, self.fit.layout
        return [
            position
            for position, columns in enumerate(fit.basis.power_columns, layout.powers.start)
            if position not in fit.held and {*layout.positions("location", columns)} <= {*positions}
        ]
