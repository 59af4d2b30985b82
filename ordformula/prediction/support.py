"""Which rows the fit cannot speak for: those that depend on an aliased or an infinite parameter."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordformula.design.aliasing import SHARED_SPANS, blocks_of, generic_powers, gram_of
from ordformula.design.basis import Basis
from ordformula.design.block import with_intercept
from ordformula.design.point import Point
from ordformula.design.rows import Rows
from ordformula.estimation.estimate import Estimate
from ordformula.numerics.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Support:
    """What the training rows left open.

    Attributes:
        relations: For some groups of formulas, weights under which every training row's columns sum to 0.
        powers: Those at which the relations hold.
        open_move: A general move of the parameters that separation leaves undetermined.
        is_flat: Whether the likelihood is flat in some other way, so that no error can be trusted.
    """

    relations: dict[tuple[str, ...], Floats]
    basis: Basis
    powers: tuple[float, ...]
    open_move: Point | None
    is_flat: bool

    @classmethod
    def of(cls, estimate: Estimate) -> "Support":
        separation, point = estimate.optimum.separation, estimate.point
        unexplained, move = estimate.diagnosis.limits != 0, None
        if separation is not None:
            unexplained &= separation.limits == 0
            moves = estimate.parameters.inner_directions(point, separation.directions)
            move = replace(point, inner=_general(moves / np.abs(moves).max(axis=0)))
        powers = generic_powers(point.layout, estimate.held)
        is_flat = bool(unexplained[: point.layout.random.start].any())
        return cls(_relations(estimate, powers), point.basis, powers, move, is_flat)

    def inestimable(self, rows: Rows) -> Bools:
        """The rows whose prediction would change with the choice of which aliased column to drop."""
        found = np.zeros(len(rows), bool)
        for parts, relation in self.relations.items():
            columns = with_intercept(len(rows), *blocks_of(parts, self.basis, self.powers, rows))
            found |= np.abs(columns @ relation) > 1e-5 * (1 + abs(columns) @ np.abs(relation))
        return found


def _general(columns: Floats) -> Floats:
    """A combination that is orthogonal only to what all the columns are orthogonal to."""
    return columns @ np.random.default_rng(0).uniform(1, 2, columns.shape[1])


def _relations(estimate: Estimate, powers: tuple[float, ...]) -> dict[tuple[str, ...], Floats]:
    problem = estimate
    relations: dict[tuple[str, ...], Floats] = {}
    layout, estimated = problem.layout, estimate.estimated

    def by_column(mask: Bools, parts: tuple[str, ...], intercept: bool) -> Bools:
        each = (mask[getattr(layout, p)][:: layout.n_thresholds if p == "nominal" else 1] for p in parts)
        return np.concatenate([[intercept], *each])

    for parts in SHARED_SPANS:
        aliased = by_column(problem.aliased & ~problem.hidden, parts, False)
        if aliased.any():
            kept = by_column(estimated, parts, "scale" in parts or bool(estimated[layout.thresholds].all()))
            gram = problem.source.total(partial(gram_of, parts, problem.basis, powers))
            relation = np.zeros(len(kept))
            relation[aliased] = _general(np.eye(aliased.sum()))
            relation[kept] = -np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept] @ relation)
            relations[parts] = relation
    return relations
