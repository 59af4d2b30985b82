"""A fitted model with more columns, for score and likelihood-ratio tests of them.

The columns are added in the inner basis, so the fit's own point, padded with zeros, is the start.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordformula.design.block import Block
from ordformula.design.parameters import Parameters
from ordformula.design.rows import Chunk
from ordformula.design.source import collect
from ordformula.estimation.estimate import Estimate
from ordformula.estimators.base import Optimum
from ordformula.estimators.likelihood import MaximumLikelihood
from ordformula.estimators.problem import Problem
from ordformula.inference.ratio import ratio_statistic
from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.numerics.bordered import Factored

# Of an added parameter's information, the least share that the others may leave it.
_RANK_TOLERANCE = 1e-9


def chunks_of(fit: Estimate) -> list[Chunk]:
    return fit.source.total(lambda chunk: [chunk])


def widened(block: Block | None, columns: Floats) -> Block:
    """With more dense columns, which come last among the parameters."""
    if block is None:
        return Block(columns)
    positions = block.positions
    if positions is not None:
        positions = np.insert(positions, len(block.dense), block.width + np.arange(len(columns)))
    return Block(np.vstack([block.dense, columns]), block.sparse, positions)


@dataclass(frozen=True)
class Score:
    """The added parameters' efficient score and information, with the fit's own as nuisance parameters.

    Attributes:
        alone: Their information before that adjustment.
        variance: The score's: the information, or a sandwich.
    """

    value: Floats
    information: Floats
    alone: Floats
    variance: Floats

    def split(self, directions: Floats) -> tuple[Floats, Floats]:
        """Among directions in the added parameters, those that change the model and those that do not."""
        size = np.sqrt(np.abs(np.einsum("ij,ij->j", directions, self.alone @ directions)))
        directions = directions / np.where(size > 0, size, 1)
        values, vectors = np.linalg.eigh(directions.T @ self.information @ directions)
        new = np.abs(values) > _RANK_TOLERANCE
        return directions @ vectors[:, new], directions @ vectors[:, ~new]


@dataclass(frozen=True, eq=False)
class AugmentedModel:
    """`added` gives the new parameters' positions, and `regular` marks the fit's own that vary with them."""

    fit: Estimate
    problem: Problem
    x: Floats
    added: Ints
    regular: Bools

    @classmethod
    def of(cls, fit: Estimate, part: str, columns: Callable[[Chunk], Floats], count: int) -> "AugmentedModel":
        """Add `count` columns to the "location" or "nominal" part."""
        names = (*getattr(fit.layout, f"{part}_columns"), *(f"added {at}" for at in range(count)))
        changes: Any = {f"{part}_columns": names}
        layout = replace(fit.layout, **changes)
        added = np.arange(getattr(fit.layout, part).stop, getattr(layout, part).stop)
        kept = np.delete(np.arange(layout.size), added)

        def padded(values: Any) -> Any:
            return np.insert(values, added[0], np.zeros(len(added), values.dtype))

        def with_columns(chunk: Chunk) -> Chunk:
            blocks: Any = {part: widened(getattr(chunk, part), columns(chunk))}
            return replace(chunk, **blocks)

        bases: Any = {part: getattr(fit.basis, part).widened(count)}
        held = {int(kept[at]): value for at, value in fit.parameters.held.items()}
        parameters = Parameters(
            layout, replace(fit.basis, **bases), fit.parameters.family, held, padded(fit.aliased)
        )
        problem = Problem(
            fit.model, parameters, collect(fit.source, with_columns), fit.rows, fit.counts, fit.nobs
        )
        return cls(fit, problem, padded(fit.x), added, padded(fit.diagnosis.regular))

    def without(self, redundant: Ints) -> "AugmentedModel":
        """With some of the added parameters, counted among themselves, kept at 0."""
        aliased = self.problem.parameters.aliased.copy()
        aliased[self.added[redundant]] = True
        problem = replace(self.problem, parameters=replace(self.problem.parameters, aliased=aliased))
        return replace(self, problem=problem, added=np.delete(self.added, redundant))

    def score(self, expected: bool) -> Score:
        regular, added, x = self.regular, self.added, self.x
        likelihood, parameters = MaximumLikelihood(self.problem).criterion, self.problem.parameters
        derivatives = parameters.derivatives(likelihood.evaluate, regular, x)
        information = derivatives.information
        if expected:
            information = likelihood.expected_information(parameters, x, regular)
        assert information is not None
        directions = np.zeros((len(x), len(added)))
        directions[added, np.arange(len(added))] = 1
        columns = information @ directions
        directions[regular] = -Factored(information.restricted(regular)).solve(columns[regular])
        efficient, scores = columns.T @ directions, likelihood.scores(parameters, x, regular)
        inner = parameters.inner_directions(parameters.point(x), directions)
        along = np.vstack([inner, directions[len(inner) :]])
        variance = self.fit.covariance_estimator.of_scores(
            self.problem, lambda chunk: scores(chunk) @ along, efficient
        )
        return Score(derivatives.gradient @ directions, efficient, columns[added], variance)

    def refit(self) -> tuple[float, Optimum]:
        """The likelihood-ratio statistic, and the maximum that gave it."""
        start = self.problem.parameters.point(self.x), self.x
        optimum = MaximumLikelihood(self.problem).fit(starts=[start], search=False)
        return ratio_statistic(optimum.value, self.fit.value), optimum
