"""Rows in batches that share no random effect, and their likelihood at given effects."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ordformula import families
from ordformula.design.block import Block
from ordformula.design.chain import Terms
from ordformula.design.layout import Layout
from ordformula.design.point import Cuts, Point
from ordformula.design.rows import Chunk
from ordformula.estimators.problem import Problem
from ordformula.families.base import Distribution
from ordformula.fitted.encoding import encode
from ordformula.fitted.random.structure import Structure
from ordformula.formula import Spec
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.elimination import Pattern


@dataclass(frozen=True, eq=False)
class GroupBatch:
    """Whole groups. `columns` are the random terms', and `pattern` says which effects they multiply."""

    chunk: Chunk
    columns: Floats
    pattern: Pattern


def make_batches(problem: Problem, spec: Spec, structure: Structure, size: int) -> list[GroupBatch]:
    """Consecutive groups with about `size` rows. Several factors tie all the rows into one batch."""
    rows, first = problem.rows, structure.factors[0]
    encoded, columns = encode(spec, problem.model, rows.table), structure.columns(rows.table)
    codes = [factor.source.codes(rows.table) for factor in structure.factors]
    n_effects = sum(factor.width * factor.n_groups for factor in structure.factors)
    before = np.concatenate([[0], np.bincount(codes[0]).cumsum()])
    count = -(-len(rows.y) // size) if len(codes) == 1 else 1
    bounds = np.unique(before.searchsorted(np.linspace(0, len(rows.y), count + 1))).tolist()
    order, batches = np.argsort(codes[0], kind="stable"), []
    for start, stop in pairwise(bounds):
        positions = order[before[start] : before[stop]]
        positions = positions[np.argsort(rows.y[positions], kind="stable")]
        index = structure.index([own[positions] - start for own in codes])
        size = n_effects - first.width * (first.n_groups - (stop - start))
        chunk = encoded.chunk(problem.basis, positions, rows.y, rows.frequency)
        batches.append(
            GroupBatch(chunk, columns[:, positions], Pattern(index, first.width, stop - start, size))
        )
    return batches


@dataclass(frozen=True, eq=False)
class Conditional:
    """A batch's likelihood at one point, as a function of its standard normal effects.

    Given the effects, each entry of the loading matrix is the coefficient of an ordinary location column.
    `layout` has them as such, after the fixed ones, and derivatives are in its parameters.
    """

    batch: GroupBatch
    model: LikelihoodModel
    point: Point
    loading: Floats
    entries: tuple[Ints, ...]
    layout: Layout

    @cached_property
    def cuts(self) -> Cuts:
        """With no random effects."""
        return self.model.cuts(self.point, self.batch.chunk)

    @cached_property
    def loads(self) -> Floats:
        """What multiplies each of a row's standard normal effects in its location."""
        return self.loading.T @ self.batch.columns

    @property
    def weight(self) -> Floats | float:
        return 1.0 if self.batch.chunk.weight is None else self.batch.chunk.weight

    def in_location(self, effects: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's weighted log-likelihood, with its score and its information in the location."""
        return self._in_location(self._shifted(effects), self.point.distribution)

    def in_logistic_location(self, effects: Floats) -> tuple[Floats, Floats, Floats]:
        """The same under a logistic distribution with the same median and half the spread."""
        centre, unit = self.point.distribution.centre, self.point.distribution.spread / 2
        z = (self._shifted(effects) - centre) / unit
        value, score, curvature = self._in_location(z, families.get("logistic").at())
        return value, score / unit, curvature / unit**2

    def _shifted(self, effects: Floats) -> Floats:
        cuts, shift = self.cuts, self.batch.pattern.gather(self.loads, effects)
        return cuts.z - (shift if cuts.precision is None else shift * cuts.precision)

    def _in_location(self, z: Floats, distribution: Distribution) -> tuple[Floats, Floats, Floats]:
        value, gradient, information = self.model.terms(z, self.batch.chunk.y, distribution, True)
        assert information is not None
        score, curvature = location_score(self.cuts, gradient), information.sum(axis=(0, 1))
        if self.cuts.precision is not None:
            curvature *= np.square(self.cuts.precision)
        if (weight := self.batch.chunk.weight) is None:
            return value, score, curvature
        return value * weight, score * weight, curvature * weight

    def at_nodes(self, effects: Floats, information: bool, extra: Floats | None = None) -> tuple[Cuts, Terms]:
        """Each row repeated for some nodes, which vary fastest.

        `effects` is by column, row and node. `extra`, by row and node, is added to the location.
        """
        cuts, count = self.cuts, effects.shape[2]
        shift = np.einsum("an,ank->nk", self.loads, effects)
        shift = (shift if extra is None else shift + extra).ravel()
        precision = None if cuts.precision is None else cuts.precision.repeat(count)
        z = cuts.z.repeat(count, axis=1)
        z -= shift if precision is None else shift * precision
        y = self.batch.chunk.y.repeat(count)
        nominal, scale = (block and _repeated(block, count) for block in (cuts.nominal, cuts.scale))
        location = self._with_entries(effects)
        window = cuts.window and replace(cuts.window, y=y)  # only its runs are read
        terms = self.model.terms(z, y, self.point.distribution, information)
        return Cuts(z, precision, location, nominal, scale, window), terms

    def _with_entries(self, effects: Floats) -> Block:
        fixed, (_, n_rows, count) = self.cuts.location, effects.shape
        split, n_entries = len(fixed.dense), len(self.entries[0])
        dense = np.empty((split + n_entries, n_rows, count))
        dense[:split] = fixed.dense[:, :, None]
        for out, row, column in zip(dense[split:], *self.entries, strict=True):
            np.multiply(self.batch.columns[row, :, None], effects[column], out=out)
        block = Block(dense.reshape(len(dense), -1))
        if fixed.sparse is None or fixed.positions is None:
            return block
        positions = np.insert(fixed.positions, split, fixed.width + np.arange(n_entries))
        return Block(block.dense, fixed.sparse[np.arange(n_rows).repeat(count)], positions)


def location_score(cuts: Cuts, gradient: Floats) -> Floats:
    score = -gradient.sum(axis=0)
    return score if cuts.precision is None else score * cuts.precision


def _repeated(block: Block, count: int) -> Block:
    return block.take(np.arange(block.dense.shape[1]).repeat(count))
