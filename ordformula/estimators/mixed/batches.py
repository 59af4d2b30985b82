"""Rows in batches that share no random effect."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ordformula.design.rows import Chunk
from ordformula.estimators.problem import Problem
from ordformula.fitted.encoding import encode
from ordformula.fitted.random.structure import Structure
from ordformula.formula import Spec
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.elimination import Pattern


@dataclass(frozen=True, eq=False)
class GroupBatch:
    """Whole groups. `columns` are the random terms', and `pattern` says which effects they multiply.

    Attributes:
        factors: Each effect's grouping factor.
    """

    chunk: Chunk
    columns: Floats
    pattern: Pattern
    factors: Ints

    @cached_property
    def by_group(self) -> Any:
        """The matrix that sums the rows, with their weights, in each group of the first factor."""
        ends = np.arange(len(self.chunk) + 1)
        return sparse.csc_array((self.chunk.weights, self.pattern.blocks, ends))

    @cached_property
    def ranks(self) -> Ints:
        """A number from 0 that differs among the effects of one factor that elimination connects."""
        pattern = self.pattern
        ranks = np.arange(pattern.size) % pattern.width
        if not pattern.is_block_diagonal:
            keys = (self.factors * pattern.size + pattern.components)[pattern.n_leading :]
            order = np.argsort(keys, kind="stable")
            ranks[pattern.n_leading + order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
        return ranks

    def probes(self, most: int) -> tuple[Floats, Floats]:
        """Random signs for Hutchinson's method, with at most so many columns a factor, and their weights.

        By symmetry, a factor's probes count the earlier factors twice and the later ones not at all.
        """
        places, owners = np.unique(self.factors * most + self.ranks % most, return_inverse=True)
        probes = np.zeros((len(owners), len(places)))
        probes[np.arange(len(owners)), owners] = np.random.default_rng(0).choice([-1.0, 1.0], len(owners))
        return probes, 1.0 + np.sign(places // most - self.factors[:, None])


def make_batches(problem: Problem, spec: Spec, structure: Structure, size: int) -> list[GroupBatch]:
    """Consecutive groups with about `size` rows. Several factors tie all the rows into one batch."""
    rows, first = problem.rows, structure.factors[0]
    encoded, columns = encode(spec, problem.model, rows.table), structure.columns(rows.table)
    codes = [factor.source.codes(rows.table) for factor in structure.factors]
    sizes = [factor.width * factor.n_groups for factor in structure.factors]
    before = np.concatenate([[0], np.bincount(codes[0]).cumsum()])
    count = -(-len(rows.y) // size) if len(codes) == 1 else 1
    bounds = np.unique(before.searchsorted(np.linspace(0, len(rows.y), count + 1))).tolist()
    order, batches = np.argsort(codes[0], kind="stable"), []
    for start, stop in pairwise(bounds):
        positions = order[before[start] : before[stop]]
        positions = positions[np.argsort(rows.y[positions], kind="stable")]
        index = structure.index([own[positions] - start for own in codes])
        factors = np.arange(len(sizes)).repeat([first.width * (stop - start), *sizes[1:]])
        chunk = encoded.chunk(problem.basis, positions, rows.y, rows.frequency)
        pattern = Pattern(index, first.width, stop - start, len(factors))
        batches.append(GroupBatch(chunk, columns[:, positions], pattern, factors))
    return batches
