"""The part of a fitted model that prediction needs, and the cuts that it gives new rows."""

from dataclasses import dataclass, replace

import numpy as np

from ordformula.data import Table
from ordformula.design.differences import Differences
from ordformula.design.point import Cuts, Point
from ordformula.design.rows import Rows
from ordformula.fitted.encoding import design_rows
from ordformula.fitted.estimability import Estimability
from ordformula.fitted.model import FittedModel
from ordformula.fitted.random.effects import ConditionalModes
from ordformula.formula import Spec
from ordformula.models.base import Model
from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.numerics.covariance import Covariance
from ordformula.prediction.marginalization import Marginalization
from ordformula.prediction.quantities import thresholds_of


@dataclass(frozen=True, eq=False)
class Predictor:
    """It holds no training rows, so that it is cheap to send to a worker.

    Attributes:
        scores: Those of the levels that occur.
        differences: For derivatives in the powers and shapes that have a variance.
        separation: The direction of separation, as a point.
        covariance: Of the inner parameters, then the powers and shapes.
        added_shift: An amount that every row's location gets on top of its own.
    """

    spec: Spec
    model: Model
    scores: Floats
    point: Point
    differences: Differences[Point]
    covariance: Covariance
    estimability: Estimability
    separation: Point | None
    random: Marginalization | None
    added_shift: float = 0.0

    @classmethod
    def of(cls, fitted: FittedModel, random: str = "population", with_errors: bool = False) -> "Predictor":
        point, direction = fitted.point, fitted.estimability.separation
        return cls(
            fitted.spec, fitted.model, fitted.scores[fitted.spec.response.occurs], point, fitted.differences,
            fitted.inner_covariance, fitted.estimability,
            None if direction is None else replace(point, inner=direction),
            Marginalization.of(fitted, random, with_errors),
        )  # fmt: skip

    @property
    def known_groups(self) -> ConditionalModes | None:
        return self.random.known if self.random else None

    def inestimable(self, rows: Rows) -> Bools:
        return self.estimability.inestimable(self.point.basis, rows)

    def design(self, table: Table) -> Rows:
        rows = design_rows(self.spec, self.model, self.point.basis, table)
        if not self.added_shift:
            return rows
        return replace(
            rows, offset=self.added_shift + (np.zeros(len(rows)) if rows.offset is None else rows.offset)
        )

    def undetermined(self, rows: Rows, slots: Ints) -> Bools:
        """The outputs, as (output, row), with a cut that has no finite estimate."""
        if self.separation is None or self.estimability.is_flat:
            return np.full((1, len(rows)), self.estimability.is_flat)
        changes = cuts_in(self.separation, replace(rows, offset=None, scale=None), slots).z
        return np.abs(changes).max(axis=0) > 1e-7


def cuts_in(point: Point, rows: Rows, slots: Ints) -> Cuts:
    """The cuts in these slots, with z as (slot, output, row)."""
    if rows.nominal is not None:
        cuts = point.cuts(rows)
        return replace(cuts, z=np.take_along_axis(cuts.z[:, None], slots, axis=0))
    cuts = point.cuts(rows, slice(0))  # only for the columns and the precision
    z = thresholds_of(point)[slots] - point.shift(rows, cuts.location)
    return replace(cuts, z=z if cuts.precision is None else z * cuts.precision)
