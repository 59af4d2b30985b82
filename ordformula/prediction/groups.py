"""The fitted groups: their predicted effects, and whether new rows name them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ordformula.data import Table
from ordformula.data.frames import Frame
from ordformula.data.labels import as_text, match, spelling_key
from ordformula.data.missing import read_without
from ordformula.data.table import as_coded, group_rows
from ordformula.errors import OrdformulaError, listing, suggestion
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.fitted.pooled.reference import between_root
from ordformula.fitted.random.ranks import rank_columns
from ordformula.fitted.random.structure import structure_of
from ordformula.formula import NewRows, RandomTerm, Spec
from ordformula.numerics.arrays import Bools, Floats
from ordformula.prediction.pooled import check_latent


def check_groups(spec: Spec, frame: Frame, rows: NewRows, must_know: bool) -> None:
    """Refuse a group that the fit lacks: any if `must_know`, else one that differs only in letter case."""
    for term in spec.random:
        is_new = term.codes(rows.table) < 0
        if not (is_new.any() and term.variables.keys() <= frame.names.keys()):
            continue
        places = np.flatnonzero(rows.complete)[is_new]
        columns = [
            as_coded(read_without(frame, name, spec.roles.na_values)[places]) for name in term.variables
        ]
        labels = [
            ":".join(as_text(column.levels[column.codes[row]]) for column in columns)
            for row in group_rows(columns, len(places))[1]
            if all(column.codes[row] >= 0 for column in columns)
        ]
        if not must_know:
            near = match(labels, term.levels, lambda label: spelling_key(f"group {label}"))
            labels = [label for label, at in zip(labels, near, strict=True) if at >= 0]
        if labels:
            remedy = "leave out random=" if must_know else "give them labels that differ in more than case"
            raise OrdformulaError(
                f"{term.group!r} has no group {listing(labels)} in the fit. "
                f"{suggestion(labels[0], term.levels)} To average new groups over the population, {remedy}."
            )


def undrawn(terms: Sequence[RandomTerm], original_terms: Sequence[RandomTerm], table: Table) -> Bools:
    """The rows of groups that the original fit has and a bootstrap's refit lacks."""
    lost = np.zeros(table.n_rows, bool)
    for term, original in zip(terms, original_terms, strict=False):
        lost |= (term.codes(table) < 0) & (original.codes(table) >= 0)
    return lost


class _Effect(NamedTuple):
    """One effect of a random term, in each of its groups."""

    group: str
    name: str
    labels: pd.Index
    values: Floats
    errors: Floats
    covariance: Callable[[], Floats]


@np.errstate(all="ignore")
def effects_table(fitted: FittedModel, level: float = 0.95) -> pd.DataFrame:
    """Each group's conditional modes and their errors, in natural units, and its ranks."""
    tables = []
    for each in zip(*map(_effects, fitted.imputations or [fitted]), strict=True):
        check_latent(fitted, "latent", "ranef()")
        group, name, labels, values, errors, covariance = _pooled(each) if fitted.imputations else each[0]
        columns = {"group": group, "effect": name, "estimate": values, "std_error": errors}
        tables.append(pd.DataFrame(columns | rank_columns(values, errors, covariance, level), labels))
    return pd.concat(tables)


def _pooled(each: Sequence[_Effect]) -> _Effect:
    """By Rubin's rules."""
    if not all(one.labels.equals(each[0].labels) for one in each):
        raise OrdformulaError(
            f"The imputations have different groups of {each[0].group!r}. Call ranef() on each of "
            "fit.imputations."
        )
    values = np.array([one.values for one in each])
    between = between_root(values)
    return each[0]._replace(
        values=values.mean(axis=0),
        errors=np.sqrt(np.mean([one.errors**2 for one in each], axis=0) + np.square(between).sum(axis=1)),
        covariance=lambda: np.mean([one.covariance() for one in each], axis=0) + between @ between.T,
    )


def _effects(fitted: FittedModel) -> Iterator[_Effect]:
    point, structure = fitted.point, structure_of(fitted.basis)
    fitted.require(Capability.GROUPS, "ranef()")
    assert fitted.group_effects is not None
    conditional = fitted.group_effects.conditional(with_derivatives=False)
    inner, growth = point.inner[point.layout.random], fitted.parameters.growth(point)
    for term, (covariance, place) in zip(structure.terms, structure.parts, strict=True):
        groups, rows = np.arange(len(term.source.cells)), structure.rows[term]
        index = structure.index(
            [groups * (one.source.group == term.source.group) for one in structure.factors]
        )
        loading = growth * covariance.natural_loading(inner[place])
        modes, among = conditional.modes[index[rows]], conditional.covariances(index)[rows, rows]
        errors = np.sqrt(np.einsum("ea,abg,eb->eg", loading, among, loading))
        labels = pd.Index(term.source.levels, tupleize_cols=False, name="level")
        picks = sparse.eye_array(len(conditional.modes), format="csr")[index[rows].ravel()]
        for name, row, error in zip(term.effects, loading, errors, strict=True):
            weights = sparse.kron(row[None], sparse.eye_array(len(groups)), "csr") @ picks
            whole = partial(conditional.covariance_of, weights)
            yield _Effect(term.source.group, name, labels, row @ modes, error, whole)
