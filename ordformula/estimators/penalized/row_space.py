"""A ridge with more columns than rows, in a form with as many columns as rows (Hastie and Tibshirani 2004).

The columns are rotated so that the penalty is a plain sum of squares, and so that all but the leading ones
are 0 in every row. The others' effects are 0 and have the prior's variance, so one stands for them all.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ordformula.design.basis import ColumnBasis
from ordformula.design.block import Block
from ordformula.design.parameters import Parameters
from ordformula.design.rows import Chunk
from ordformula.design.source import collect
from ordformula.estimators.penalized.quadratic import Form
from ordformula.estimators.problem import Problem
from ordformula.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class RowSpace:
    """The small `problem` and `form`. The original's effects at `positions` are `rotation` times theirs."""

    problem: Problem
    form: Form
    rotation: Floats
    positions: Ints
    size: int

    @classmethod
    def of(cls, problem: Problem, form: Form) -> "RowSpace | None":
        """None unless the form is definite, covers all the effects, and has more columns than rows."""
        layout, parameters, n_rows = problem.layout, problem.parameters, problem.source.n_rows
        block, each = ("nominal", layout.n_thresholds) if layout.regression else ("location", 1)
        place = getattr(layout, block)
        effects = place.start + np.flatnonzero(~parameters.aliased[place])
        is_whole = place.stop - place.start == layout.n_inner - layout.n_thresholds
        is_whole &= len(form.root) == len(effects) and np.array_equal(form.positions, effects)
        is_whole &= all(at >= layout.n_inner for at in parameters.held)
        if not (is_whole and problem.in_memory and len(effects) > each * (n_rows + 1)):
            return None

        def columns(chunk: Chunk) -> Floats:
            own = getattr(chunk, block)
            return (own.dense if own.sparse is None else own.times(np.eye(own.width)))[picked]

        picked = (effects[::each] - place.start) // each
        cholesky = linalg.cholesky(form.matrix[::each, ::each])
        rows = np.hstack(problem.source.total(lambda chunk: [columns(chunk)]))
        rotation = linalg.solve_triangular(
            cholesky, linalg.qr(linalg.solve_triangular(cholesky, rows, trans="T"))[0]
        )
        count = n_rows + 1

        def rotated(chunk: Chunk) -> Chunk:
            own = Block(rotation[:, :count].T @ columns(chunk))
            return replace(chunk, nominal=own) if layout.regression else replace(chunk, location=own)

        small = replace(layout, **{f"{block}_columns": tuple(map(str, range(count)))})  # type: ignore[arg-type]
        unit = ColumnBasis(np.zeros(count), np.ones(count), np.arange(count))
        basis = replace(problem.basis, aliased=(), **{block: unit})  # type: ignore[arg-type]
        held = {at - layout.n_inner + small.n_inner: value for at, value in parameters.held.items()}
        own = Parameters(small, basis, parameters.family, held, np.zeros(small.size, bool))
        across_cuts = linalg.cholesky(form.matrix[:each, :each] / form.matrix[0, 0])
        positions = np.arange(small.n_thresholds, small.n_inner)
        return cls(
            replace(problem, parameters=own, source=collect(problem.source, rotated), pilot=None),
            replace(form, positions=positions, root=np.kron(np.eye(count), across_cuts)),
            rotation, effects, layout.size,
        )  # fmt: skip

    def expand(self, small: Floats) -> Floats:
        """Columns with an entry for each of the original's parameters, from those of the small problem."""
        layout, count = self.problem.layout, self.problem.source.n_rows + 1
        full = np.zeros((self.size, small.shape[1]))
        full[layout.thresholds] = small[layout.thresholds]
        effects = self.rotation[:, :count] @ small[self.form.positions].reshape(count, -1)
        full[self.positions] = effects.reshape(len(self.positions), -1)
        return full

    def expand_root(self, small: Floats) -> Floats:
        """A root of the original's covariance."""
        count = self.problem.source.n_rows + 1
        last = small[self.form.positions.reshape(count, -1)[-1]]
        others = np.kron(self.rotation[:, count:], np.linalg.cholesky(last @ last.T))
        root = np.pad(self.expand(small), ((0, 0), (0, others.shape[1])))
        root[self.positions, small.shape[1] :] = others
        return root
