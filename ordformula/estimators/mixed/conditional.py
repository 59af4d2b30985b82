"""A batch's likelihood given its effects, and the chain rule from its rows to the parameters.

A row depends on the parameters only through its cuts without random effects, z, and its loads a: at
standard normal effects v, its cuts are z - a'v. The integrals give derivatives in z and a.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ordformula import families
from ordformula.design.chain import Terms, accumulate, row_gradients
from ordformula.design.layout import Layout
from ordformula.design.point import Cuts, Point
from ordformula.estimators.mixed.batches import GroupBatch
from ordformula.families.base import Distribution
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.matrices import dense, side_by_side
from ordformula.optimize.newton import Derivatives


class RowGradient(NamedTuple):
    """Each row's derivatives in its cuts (slots, rows) and in its loads (columns, rows)."""

    cuts: Floats
    loads: Floats


class RowInformation(NamedTuple):
    """Minus each row's second derivatives: cuts by cuts, loads by cuts, and loads by loads."""

    cuts: Floats
    cross: Floats
    loads: Floats


@dataclass(frozen=True, eq=False)
class Conditional:
    """Derivatives are in the fixed parameters, and then in the `entries` of the loading matrix."""

    batch: GroupBatch
    model: LikelihoodModel
    point: Point
    loading: Floats
    entries: tuple[Ints, ...]

    @cached_property
    def layout(self) -> Layout:
        return replace(self.point.layout, random_names=("",) * len(self.entries[0]))

    @cached_property
    def cuts(self) -> Cuts:
        """With no random effects."""
        return self.model.cuts(self.point, self.batch.chunk)

    @cached_property
    def columns(self) -> Floats:
        """The random terms' columns, over each row's spread."""
        precision = self.cuts.precision
        return self.batch.columns if precision is None else self.batch.columns * precision

    @cached_property
    def loads(self) -> Floats:
        return np.dot(self.loading.T, self.columns)

    @cached_property
    def design(self) -> Any:
        """The loads as a sparse matrix A, with a column for each effect."""
        return self.batch.pattern.matrix(self.loads)

    @property
    def weight(self) -> Floats | float:
        return 1.0 if self.batch.chunk.weight is None else self.batch.chunk.weight

    def shifted(self, effects: Floats) -> Floats:
        """The cuts at these effects."""
        return self.cuts.z - self.batch.pattern.gather(self.loads, effects)

    def terms(self, z: Floats, distribution: Distribution | None = None) -> Terms:
        """The rows' weighted terms at these cuts."""
        terms = self.model.terms(z, self.batch.chunk.y, distribution or self.point.distribution, True)
        if (weight := self.batch.chunk.weight) is not None:
            for array in terms:
                array *= weight
        return terms

    def logistic_terms(self, z: Floats) -> Terms:
        """The same under a logistic distribution with the same median and half the spread."""
        centre, unit = self.point.distribution.centre, self.point.distribution.spread / 2
        value, gradient, information = self.terms((z - centre) / unit, families.get("logistic").at())
        return Terms(value, gradient / unit, information / unit**2)

    def by_row(self, by_cut: Floats, by_load: Floats | None = None, by_scale: Any = 0.0) -> Any:
        """Each row's gradient in the parameters. `by_scale` is added to that in its log spread.

        Without `by_load` the entries are left out. The matrix is sparse where it would be mostly zeros.
        """
        cuts = self.cuts
        fixed = row_gradients(self._sparse_layout, replace(cuts, scale=None), by_cut)
        parts = [fixed]
        if cuts.scale is not None:
            by_scale = by_scale - np.einsum("cn,cn->n", by_cut, cuts.z)
            by_scale = by_scale if by_load is None else by_scale - np.einsum("an,an->n", by_load, self.loads)
            parts.append(cuts.scale.matrix(by_scale))
        if by_load is not None:
            parts.append((self.columns[self.entries[0]] * by_load[self.entries[1]]).T)
        return side_by_side(parts) if len(parts) > 1 else fixed

    def derivatives(
        self, value: float, gradient: RowGradient, information: RowInformation | None
    ) -> Derivatives:
        """Summed over the rows. The arguments are overwritten."""
        layout, scale = self.layout, self.cuts.scale
        terms = Terms(np.zeros(len(self.batch.chunk)), gradient.cuts, information and information.cuts)
        total = accumulate(layout, self.cuts, terms, None).derivatives(layout)
        total.gradient[layout.random] += (self.columns @ gradient.loads.T)[self.entries]
        if scale is not None:
            total.gradient[layout.scale] -= scale.sums(np.einsum("an,an->n", gradient.loads, self.loads))
        if information is not None and total.information is not None:
            half, band = self._through_loads(gradient.loads, information), len(total.information.edge)
            total.information.edge[:, -len(half) :] += half[:, :band].T
            total.information.corner[-len(half) :] += half[:, band:]
            total.information.corner[:, -len(half) :] += half[:, band:].T
        return replace(total, value=value)

    def _through_loads(self, by_load: Floats, information: RowInformation) -> Floats:
        """Rows for the scale effects and the entries. With its transpose, this is what the loads add."""
        layout, scale, (rows, columns) = self.layout, self.cuts.scale, self.entries
        half = np.zeros((layout.n_inner - layout.scale.start, layout.n_inner))
        of_scale, of_entries = np.split(half, [len(layout.scale_columns)])
        for column, load in enumerate(self.loads):
            changes = self.by_row(information.cross[column], information.loads[column] / 2)
            of_entries[columns == column] = self.columns[rows[columns == column]] @ changes
            if scale is not None:
                of_scale -= dense(scale.matrix(load).T @ changes)
        if scale is not None:  # the loads' own second derivatives
            of_scale[:, layout.scale] -= scale.cross(np.einsum("an,an->n", by_load, self.loads) / 2, scale)
            of_scale[:, layout.random] += scale.sums(self.columns[rows] * by_load[columns]).T
        return half

    @cached_property
    def _sparse_layout(self) -> Layout:
        return replace(self.layout, scale_columns=(), random_names=(), tridiagonal=self.model.windowed)
