"""Refuses random terms whose variances the design cannot determine."""

from itertools import combinations_with_replacement

import numpy as np

from ordformula.data.table import group_rows
from ordformula.errors import OrdformulaError, listing
from ordformula.estimators.problem import Problem
from ordformula.fitted.random.structure import Structure
from ordformula.fitted.random.terms import Term, user_columns
from ordformula.numerics.arrays import Floats, Ints


def check_identified(problem: Problem, structure: Structure) -> None:
    """A term with a held parameter is the user's own responsibility."""
    rows, first = problem.rows, problem.layout.random.start
    held = {at - first for at in problem.parameters.held}
    terms = [
        term
        for term, (_, place) in zip(structure.terms, structure.parts, strict=True)
        if held.isdisjoint(range(place.start, place.stop))
    ]
    codes = {term: term.source.codes(rows.table) for term in terms}
    with_intercept = {term.source.group for term in structure.terms if term.source.has_intercept}
    for term in terms:
        group = term.source.group
        if term.source.has_intercept and _is_constant(rows.y, codes[term]):
            alone = problem.nobs <= len(term.source.cells)
            cause = "has one observation" if alone else "gives one response throughout"
            raise OrdformulaError(
                f"Every group of {group!r} {cause}, so the variance between groups is not identified: it "
                "cannot be told from that within them. Leave the term out, or use coarser groups."
            )
        if group in with_intercept and term.source.slopes.names:
            slopes = list(zip(term.effects, user_columns(term.source, rows.table), strict=True))
            for name, column in slopes[term.source.has_intercept :]:
                if _is_constant(column, codes[term]):
                    raise OrdformulaError(
                        f"{name!r} is constant within every group of {group!r}, so its random slope is not "
                        "identified. Keep it as a fixed effect only."
                    )
    if len(terms) > 1 or any(term.source.slopes.names for term in terms):
        _check_distinct(problem, codes)


def _is_constant(values: Floats | Ints, groups: Ints) -> bool:
    some = np.empty(groups.max() + 1, values.dtype)
    some[groups] = values
    return bool(np.allclose(values, some[groups], rtol=1e-14, atol=0))


def _check_distinct(problem: Problem, codes: dict[Term, Ints]) -> None:
    """Each parameter must add a pattern of its own to the covariance of the rows' latent responses.

    The patterns' inner products need only sums over the groups. The last pattern is the rows' own noise.
    """
    table, frequency = problem.rows.table, problem.rows.frequency
    columns = {term: term.columns(table) for term in codes}
    weighted = {term: own if frequency is None else own * frequency for term, own in columns.items()}
    owners = [term for term in codes for _ in term.names]
    places = {term: np.flatnonzero([owner is term for owner in owners]) for term in codes}
    products = np.full((len(owners) + 1,) * 2, problem.nobs)
    for one, other in combinations_with_replacement(codes, 2):
        cells = group_rows([codes[one], codes[other]], table.n_rows)[0]
        sums = np.array([[np.bincount(cells, a * b) for b in columns[other]] for a in weighted[one]])
        (a, b), (c, d) = one.covariance.cells[:, :, None], other.covariance.cells
        pairs = np.tensordot(sums, sums, (2, 2))
        block = (pairs[a, c, b, d] + pairs[a, d, b, c]) / 2
        products[np.ix_(places[one], places[other])] = block
        products[np.ix_(places[other], places[one])] = block.T
        if one is other:
            products[-1, places[one]] = products[places[one], -1] = sums.sum(axis=2)[c, d]
    sizes = np.sqrt(products.diagonal())
    values, vectors = np.linalg.eigh(products / np.maximum(np.outer(sizes, sizes), 1e-300))
    if values[0] < 1e-13:
        involved = {
            owner: None for owner, part in zip(owners, vectors[:, 0], strict=False) if abs(part) > 1e-4
        }
        raise OrdformulaError(
            f"{listing(name for term in involved for name in term.names)} are not identified: the groups "
            "coincide, or have too few different rows for so many effects. Leave out a term or a slope, "
            "or drop the correlations with ||."
        )
