"""A fitted model with more columns, for score and likelihood-ratio tests of them.

The columns are added in the inner basis, so the fit's own point, padded with zeros, is the start.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ordformula.design.block import Block
from ordformula.design.chain import Terms, accumulate
from ordformula.design.parameters import OUTER_STEP, Parameters
from ordformula.design.rows import Chunk
from ordformula.design.source import InMemory
from ordformula.estimation.estimate import Estimate
from ordformula.estimation.objective import Likelihood, differentiate
from ordformula.estimation.optimum import Optimum, maximize
from ordformula.estimation.problem import Problem
from ordformula.estimation.sandwich import row_scores
from ordformula.inference.ratio import ratio_statistic
from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.numerics.bordered import Bordered, Factored

# Of an added parameter's information, the least share that the others may leave it.
_RANK_TOLERANCE = 1e-9


def chunks_of(problem: Problem) -> list[Chunk]:
    return problem.source.total(lambda chunk: [chunk])


def widened(block: Block | None, columns: Floats) -> Block:
    """With more dense columns, which come last among the parameters."""
    if block is None:
        return Block(columns)
    positions = block.positions
    if positions is not None:
        positions = np.insert(positions, len(block.dense), block.width + np.arange(len(columns)))
    return Block(np.vstack([block.dense, columns]), block.sparse, positions)


def outer_products(problem: Problem, scores: Callable[[Chunk], Floats]) -> Floats:
    """The sandwich covariance of a weighted sum of scores, which come as a row for each of a chunk's rows."""
    clusters = problem.rows.cluster
    total: Any = 0
    for chunk in chunks_of(problem):
        weighted = scores(chunk) if chunk.weight is None else scores(chunk) * chunk.weight[:, None]
        if clusters is None:
            total += weighted.T @ (
                weighted if chunk.frequency is None else weighted / chunk.frequency[:, None]
            )
        else:
            members = (np.ones(len(chunk)), (clusters[chunk.positions], np.arange(len(chunk))))
            total += sparse.csr_array(members, (int(clusters.max()) + 1, len(chunk))) @ weighted
    units = problem.nobs if clusters is None else len(np.unique(clusters))
    return (total if clusters is None else total.T @ total) * units / (units - 1)


@dataclass(frozen=True)
class Score:
    """The added parameters' score and information, once the fit's own parameters have had their say.

    Attributes:
        alone: Their information before that.
        variance: The score's: the information, or a sandwich.
    """

    value: Floats
    information: Floats
    alone: Floats
    variance: Floats

    def split(self, directions: Floats) -> tuple[Floats, Floats]:
        """Among some moves of the added parameters, those that change the model and those that do not."""
        size = np.sqrt(np.abs(np.einsum("ij,ij->j", directions, self.alone @ directions)))
        directions = directions / np.where(size > 0, size, 1)
        values, vectors = np.linalg.eigh(directions.T @ self.information @ directions)
        new = np.abs(values) > _RANK_TOLERANCE
        return directions @ vectors[:, new], directions @ vectors[:, ~new]


@dataclass(frozen=True, eq=False)
class Enlargement:
    """`added` gives the new parameters' positions, and `regular` marks the fit's own that move with them."""

    problem: Problem
    parameters: Parameters
    x: Floats
    added: Ints
    regular: Bools
    baseline: float

    @classmethod
    def of(
        cls, estimate: Estimate, part: str, columns: Callable[[Chunk], Floats], count: int
    ) -> "Enlargement":
        """Add `count` columns to the "location" or "nominal" part."""
        old, optimum = estimate.problem, estimate.optimum
        names = (*getattr(old.layout, f"{part}_columns"), *(f"added {at}" for at in range(count)))
        changes: Any = {f"{part}_columns": names}
        layout = replace(old.layout, **changes)
        added = np.arange(getattr(old.layout, part).stop, getattr(layout, part).stop)
        kept = np.delete(np.arange(layout.size), added)

        def padded(values: Any) -> Any:
            return np.insert(values, added[0], np.zeros(len(added), values.dtype))

        def with_columns(chunk: Chunk) -> Chunk:
            blocks: Any = {part: widened(getattr(chunk, part), columns(chunk))}
            return replace(chunk, **blocks)

        bases: Any = {part: getattr(old.basis, part).widened(count)}
        problem = replace(
            old,
            layout=layout,
            basis=replace(old.basis, **bases),
            source=InMemory(list(map(with_columns, chunks_of(old))), old.source.n_rows),
            pilot=None,
            held={int(kept[at]): value for at, value in optimum.parameters.held.items()},
            aliased=padded(old.aliased),
            hidden=padded(old.hidden),
        )
        parameters = Parameters(layout, problem.basis, old.options.family, problem.held)
        return cls(
            problem, parameters, padded(optimum.x), added, padded(estimate.diagnosis.regular), optimum.value
        )

    def without(self, idle: Ints) -> "Enlargement":
        """With some of the added parameters, counted among themselves, kept at 0."""
        aliased = self.problem.aliased.copy()
        aliased[self.added[idle]] = True
        return replace(
            self, problem=replace(self.problem, aliased=aliased), added=np.delete(self.added, idle)
        )

    def score(self, expected: bool) -> Score:
        problem, regular, added = self.problem, self.regular, self.added
        derivatives = differentiate(problem.objective, self.parameters, regular, self.x)
        information = self._expected_information() if expected else derivatives.information
        assert information is not None
        moves = np.zeros((len(self.x), len(added)))
        moves[added, np.arange(len(added))] = 1
        columns = information @ moves
        moves[regular] = -Factored(information.restricted(regular)).solve(columns[regular])
        efficient = columns.T @ moves
        variance = (
            outer_products(problem, lambda rows: self._row_scores(rows, moves))
            if problem.is_robust
            else efficient
        )
        return Score(derivatives.gradient @ moves, efficient, columns[added], variance)

    def refit(self) -> tuple[float, Optimum]:
        """The likelihood-ratio statistic, and the maximum that gave it."""
        optimum = maximize(self.problem, near=[(self.parameters.point(self.x), self.x)], search=False)
        return ratio_statistic(optimum.value, self.baseline), optimum

    def _expected_information(self) -> Bordered:
        """Made from first differences in powers and shapes: second ones would blur the rank."""
        problem, parameters = self.problem, self.parameters
        model, point = problem.objective.model, parameters.point(self.x)
        (inner,) = Likelihood(problem.source, model, expected=True).evaluate([point])
        assert inner.information is not None
        information = parameters.chain_rule_matrix(point, inner.information)
        varied = np.flatnonzero(self.regular[problem.layout.n_inner :]).tolist()
        count = len(parameters.outer)
        cross, corner = np.zeros((problem.layout.n_inner, count)), np.zeros((count, count))
        for chunk in chunks_of(problem) if varied else ():
            cuts, slopes = point.cuts(chunk), []
            for outer in varied:
                pair = parameters.neighbours(self.x, problem.layout.n_inner + outer)
                above, below = (model.probabilities(one.cuts(chunk).z, one.distribution) for one in pair)
                slopes.append((above - below) / (2 * OUTER_STEP))
            shares = model.probabilities(cuts.z, point.distribution)
            scores = np.where(shares > 1e-30, slopes / shares, 0) * (
                1 if chunk.weight is None else chunk.weight
            )
            corner[np.ix_(varied, varied)] += np.einsum("ajn,bjn->ab", scores, slopes)
            for outer, score in zip(varied, scores, strict=True):
                terms = Terms(shares[0], model.probability_gradient(cuts.z, point.distribution, score), None)
                sums = accumulate(problem.layout, cuts, terms, None)
                cross[:, outer] += parameters.chain_rule(point, sums.derivatives(problem.layout)).gradient
        return information.extended(cross, corner)

    def _row_scores(self, chunk: Chunk, moves: Floats) -> Floats:
        """The slope of each row's log-likelihood along each move of x."""
        parameters, point = self.parameters, self.parameters.point(self.x)
        neighbours = {at: parameters.neighbours(self.x, at) for at in parameters.outer if self.regular[at]}
        scores = row_scores(self.problem.objective.model, point, neighbours, chunk)
        return scores @ np.vstack([parameters.inner_directions(point, moves), moves[point.layout.n_inner :]])
