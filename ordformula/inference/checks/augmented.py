"""A fitted model with more columns, for score and likelihood-ratio tests of them.

The columns are added in the inner basis, so the fit's own point, padded with zeros, is the start.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ordformula.covariance.base import ScoreTests
from ordformula.design.block import Block
from ordformula.design.parameters import Parameters
from ordformula.design.rows import Chunk
from ordformula.design.source import Source, collect
from ordformula.estimation.estimate import Estimate
from ordformula.estimators.base import Optimum
from ordformula.estimators.likelihood import MaximumLikelihood
from ordformula.estimators.problem import Problem
from ordformula.inference.ratio import ratio_statistic
from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.numerics.bordered import Factored

T = TypeVar("T")

# Of an added parameter's information, the least share that the others may leave it.
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class _Remade:
    """A source whose chunks are made anew in each pass, from another's."""

    source: Source
    make: Callable[[Chunk], Chunk]

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    def total(self, function: Callable[[Chunk], T]) -> T:
        make = self.make
        return self.source.total(lambda chunk: function(make(chunk)))


def remade(problem: Problem, make: Callable[[Chunk], Chunk]) -> Source:
    """The problem's rows, changed. Those of a stream are not kept."""
    return collect(problem.source, make) if problem.in_memory else _Remade(problem.source, make)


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
        tests: Of the score, under the fit's sampling design.
    """

    value: Floats
    information: Floats
    alone: Floats
    tests: ScoreTests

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
    def of(cls, fit: Estimate) -> "AugmentedModel":
        """With nothing added yet."""
        return cls(fit, replace(fit.estimator.problem, parameters=fit.parameters, pilot=None), fit.x,
                   np.empty(0, int), fit.diagnosis.regular)  # fmt: skip

    def pooled(self, band: Ints) -> "AugmentedModel":
        """A cumulative model for the response merged into bands, which only leaves out thresholds.

        The point is no longer a maximum, which an efficient score allows for (Neyman's C(alpha) test).
        """
        problem, old = self.problem, self.problem.parameters
        cuts = np.flatnonzero(np.diff(band))
        kept = np.append(cuts, np.arange(old.layout.n_cuts, old.layout.size))
        layout = replace(old.layout, n_cuts=len(cuts), cut_labels=partial(list, cuts.astype(str)))
        held = {new: old.held[at] for new, at in enumerate(kept.tolist()) if at in old.held}
        parameters = Parameters(layout, old.basis, old.family, held, old.aliased[kept])
        point = old.point(self.x)
        x = parameters.locate(
            replace(point, layout=layout, inner=point.inner[kept[: layout.n_inner]]), self.x[kept]
        )
        problem = replace(
            problem,
            model=replace(problem.model, n_levels=len(cuts) + 1),
            parameters=parameters,
            source=remade(problem, lambda chunk: replace(chunk, y=band[chunk.y])),
            counts=np.bincount(band, problem.counts),
        )
        return replace(self, problem=problem, x=x, regular=self.regular[kept])

    def adding(self, part: str, columns: Callable[[Chunk], Floats], count: int) -> "AugmentedModel":
        """With `count` more columns in the "location" or "nominal" part."""
        old = self.problem.parameters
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
        held = {int(kept[at]): value for at, value in old.held.items()}
        parameters = Parameters(layout, replace(old.basis, **bases), old.family, held, padded(old.aliased))
        problem = replace(self.problem, parameters=parameters, source=remade(self.problem, with_columns))
        return AugmentedModel(self.fit, problem, padded(self.x), added, padded(self.regular))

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
        tests = self.fit.covariance_estimator.score_tests(
            self.problem, lambda chunk: scores(chunk) @ along, efficient
        )
        return Score(derivatives.gradient @ directions, efficient, columns[added], tests)

    def refit(self) -> tuple[float, Optimum]:
        """The likelihood-ratio statistic, and the maximum that gave it."""
        start = self.problem.parameters.point(self.x), self.x
        optimum = MaximumLikelihood(self.problem).fit(starts=[start], search=False)
        return ratio_statistic(optimum.value, self.fit.value), optimum
