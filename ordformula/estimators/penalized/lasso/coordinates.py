"""The effects that the lasso shrinks. There are more of them than parameters, so that none is a reference.

A factor has one for each level, and an interaction one for each cell. A nominal column has one at each
threshold beside its common effect, and a multinomial model one for each level of the response.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ordformula.design.layout import Layout
from ordformula.design.rows import Chunk
from ordformula.estimators.problem import Problem
from ordformula.formula import Part, Spec
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import column_blocks

_ROUNDING = 1e-9
_CONSTANT = 1e-13  # a variance, as a share of the column's mean square


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The inner parameters are `matrix @ u`, and the penalty sums |u| where `is_shrunk`.

    Each shrunk coordinate multiplies a column whose standard deviation is 1.
    """

    matrix: sparse.csc_array
    is_shrunk: Bools

    @classmethod
    def of(cls, problem: Problem, spec: Spec) -> "Coordinates":
        layout, count = problem.layout, problem.layout.n_thresholds
        free, shrunk = [sparse.eye_array(layout.n_inner, count)], [sparse.csc_array((layout.n_inner, 0))]
        common = _placed(layout, "nominal", _each_column(len(layout.nominal_columns), np.ones((count, 1))))
        twins = [name in layout.location_columns for name in layout.nominal_columns]
        if layout.nominal_columns:
            effects = _standardized(problem, "nominal", spec.location if layout.regression else spec.nominal)
            if count > 1:
                shrunk.append(_placed(layout, "nominal", sparse.kron(effects, sparse.eye_array(count))))
            if layout.regression:  # the effect at the response's reference level
                shrunk.append(common @ effects)
            else:
                free.append(common[:, np.flatnonzero(np.logical_not(twins))])
        if layout.location_columns:
            # A column that is nominal too has no parameter of its own, and gives the common effect.
            places = _placed(layout, "location", sparse.eye_array(len(layout.location_columns))).tolil()
            for column in np.flatnonzero(twins):
                twin = layout.location_columns.index(layout.nominal_columns[column])
                unit = problem.basis.nominal.spread[column] / problem.basis.location.spread[twin]
                places[:, [twin]] = unit * common[:, [column]]
            shrunk.append(places.tocsc() @ _standardized(problem, "location", spec.location))
        matrix = sparse.csc_array(sparse.hstack([*free, *shrunk], "csc"))
        matrix.eliminate_zeros()
        return cls(matrix, np.arange(matrix.shape[1]) >= sum(part.shape[1] for part in free))


def _each_column(n_columns: int, pattern: Floats) -> Any:
    return sparse.kron(sparse.eye_array(n_columns), pattern)


def _placed(layout: Layout, block: str, matrix: Any) -> sparse.csc_array:
    """With a row for every inner parameter."""
    return sparse.csc_array(
        sparse.eye_array(layout.n_inner, matrix.shape[0], k=-getattr(layout, block).start) @ matrix
    )


def _standardized(problem: Problem, block: str, part: Any) -> sparse.csc_array:
    """A part's effects as coefficients of its inner columns. Those of constant columns are left out."""
    effects = sparse.csc_array(sparse.diags_array(getattr(problem.basis, block).spread) @ _effects(part))
    effects = effects @ sparse.diags_array(1 / np.maximum(abs(effects).sum(axis=0), 1e-300))
    means, squares = problem.source.total(partial(_moments, block, effects)) / problem.counts.sum()
    variances = squares - means**2
    varies = np.flatnonzero(variances > _CONSTANT * np.maximum(squares, _CONSTANT))
    return sparse.csc_array(effects[:, varies] @ sparse.diags_array(variances[varies] ** -0.5))


def _moments(block: str, effects: Any, chunk: Chunk) -> Floats:
    own, weights = getattr(chunk, block), chunk.weights
    columns = effects.T @ (own.dense if own.sparse is None else own.matrix(np.ones(len(chunk))).T)
    return np.array([columns @ weights, columns**2 @ weights])


def _effects(part: Part) -> sparse.csc_array:
    """A column for each effect: the coefficients of the user's columns that give it, up to a constant."""
    # For each product of numeric columns, the codings that multiply it. The intercept has no position.
    codings: dict[frozenset, list[tuple[tuple[int, ...], Any, tuple[int, ...]]]] = {
        frozenset(): [((), None, (-1,))]
    }
    terms: dict[tuple[str, frozenset], tuple[set[int], list[int]]] = {}
    for block in part.layout.blocks:
        for numeric, positions in block.products:
            codings.setdefault(frozenset(numeric), []).append((block.categorical, block.coding, positions))
            factors, own = terms.setdefault((block.term, frozenset(numeric)), (set(), []))
            factors.update(block.categorical)
            own += positions
    width, plain, found = len(part.names), [], []
    for (_, product), (factors, own) in terms.items():
        cells = next(_cell_effects(part, factors, codings[product]), None) if factors else None
        if cells is None:  # a number, or contrasts that leave out some differences between the levels
            plain += own
        else:  # the two levels of a lone factor have one effect, of opposite signs
            found.append(cells[:, [0]] if cells.shape[1] == 2 and not product else cells)
    return sparse.csc_array(sparse.hstack([sparse.eye_array(width, format="csc")[:, plain], *found], "csc"))


def _cell_effects(part: Part, factors: set[int], codings: list) -> Iterator[sparse.csc_array]:
    """The coefficients that give each cell's indicator, if the codings can.

    In x:g + x:h, those of h's levels need g's columns too, which alone span x.
    """
    for grid in (factors, *(factors.union(coding[0]) for coding in codings)):
        sizes = {at: len(part.learned[at].levels or ()) for at in sorted(grid)}
        within = [coding for coding in codings if grid.issuperset(coding[0])]
        design = sparse.hstack([_on_grid(sizes, own, coding) for own, coding, _ in within], "csc")
        cells = _on_grid(
            sizes, tuple(sorted(factors)), sparse.eye_array(math.prod(sizes[at] for at in factors))
        )
        try:
            solver = splu(sparse.csc_matrix(design.T @ design))
        except RuntimeError:  # contrasts that repeat one another
            return
        right = sparse.csc_array(design.T @ cells)
        solved = (solver.solve(right[:, some].toarray()) for some in column_blocks(*right.shape))
        shares = sparse.hstack([sparse.csc_array(one * (np.abs(one) > _ROUNDING)) for one in solved], "csr")
        if abs(design @ shares - cells).max() < 1e-6:
            positions = np.concatenate([coding[2] for coding in within])
            rows = np.flatnonzero(positions >= 0)
            places = sparse.csr_array(
                (np.ones(len(rows)), (positions[rows], rows)), (len(part.names), len(positions))
            )
            yield sparse.csc_array(places @ shares)


def _on_grid(sizes: dict[int, int], factors: tuple[int, ...], coding: Any) -> Any:
    """A coding of some factors' cells, with a row for each cell of a larger set of factors."""
    levels = dict(zip(sizes, np.indices(tuple(sizes.values())).reshape(len(sizes), -1), strict=True))
    if not factors:
        return sparse.csr_array(np.ones((math.prod(sizes.values()), 1)))
    cells = np.ravel_multi_index([levels[at] for at in factors], [sizes[at] for at in factors], order="F")
    return sparse.csr_array(coding)[cells]
