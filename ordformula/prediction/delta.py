"""The delta method: a quantity with its errors for each row, or summed over rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from ordformula.data import Table
from ordformula.errors import OrdformulaError, warn
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.covariance import Covariance
from ordformula.prediction.linearization import Linearization
from ordformula.prediction.predictor import Predictor
from ordformula.prediction.quantities import Quantity
from ordformula.progress import progress

_MOST_EVALUATIONS = 2_000_000_000
_CELLS = 120_000  # in a block: few enough to stay in the processor's cache
_JACOBIAN_ENTRIES = 1_000_000
_WIDE = 150  # parameters
# An average has no error when rows at an infinite limit carry more than this share of it.
_TOLERATED_SHARE = 0.05

_INESTIMABLE = (
    "they are not estimable: they depend on an aliased parameter, since the data has no such combination "
    "of predictors. Remove the aliased term to predict there"
)


@dataclass
class Faults:
    """Why some results are NaN, gathered so that each reason is warned of once."""

    reasons: dict[str, None] = field(default_factory=dict)

    def screen(self, local: Linearization) -> Bools:
        """The rows that have no prediction."""
        predictor = local.predictor
        inestimable = predictor.inestimable(local.rows)
        improper = predictor.model.improper(predictor.point, local.rows) & ~inestimable
        if improper.any():
            self.reasons[predictor.model.why_improper] = None
        return improper | self.note_inestimable(inestimable)

    def note_inestimable(self, rows: Bools) -> Bools:
        if rows.any():
            self.reasons[_INESTIMABLE] = None
        return rows

    def warn(self) -> None:
        for reason in self.reasons:
            warn(f"Some predictions are NaN, because {reason}.")


class Total(NamedTuple):
    """A weighted sum over rows, by output. The last axis of `gradient` runs over the parameters.

    `undetermined` is the weight of the rows that depend on an infinite parameter, as a share.
    """

    value: Floats
    gradient: Floats
    undetermined: Floats

    def minus(self, other: "Total") -> "Total":
        undetermined = np.maximum(self.undetermined, other.undetermined)
        return Total(self.value - other.value, self.gradient - other.gradient, undetermined)

    def combined(self, shares: sparse.csr_array | None) -> "Total":
        """Weighted averages along the first axis, one for each row of `shares`, if there are any."""
        if shares is None:
            return self
        return Total(*((shares @ part.reshape(len(part), -1)).reshape(-1, *part.shape[1:]) for part in self))

    @property
    def has_error(self) -> Bools:
        return (self.undetermined <= _TOLERATED_SHARE) & np.isfinite(self.value)

    def errors(self, covariance: Covariance) -> Floats:
        variances = covariance.variances(self.gradient.reshape(self.value.size, -1))
        return np.where(self.has_error, np.sqrt(variances).reshape(self.value.shape), np.nan)


class Measure(Protocol):
    """Something that each row has, and that can be averaged."""

    @property
    def predictor(self) -> Predictor: ...

    @property
    def covariance(self) -> Covariance: ...

    @property
    def cost(self) -> int: ...

    def total(self, table: Table, weights: Floats) -> Total: ...

    def limits(self, value: Floats, error: Floats, critical: float) -> tuple[Floats, Floats]: ...


@dataclass(frozen=True, eq=False)
class Expected:
    """The measure that a quantity is."""

    predictor: Predictor
    quantity: Quantity
    faults: Faults

    @property
    def covariance(self) -> Covariance:
        return self.predictor.covariance

    @property
    def cost(self) -> int:
        return self.quantity.cost

    def block_size(self, with_jacobian: bool) -> int:
        layout, quantity = self.predictor.point.layout, self.quantity
        size = _CELLS // max(quantity.cost, layout.n_cuts if layout.nominal_columns else 1)
        if with_jacobian:
            width = self.covariance.root.shape[1] + len(quantity.slots)
            size = min(size, _JACOBIAN_ENTRIES // (width * quantity.n_outputs))
        return max(
            1, min(size, 16 * _JACOBIAN_ENTRIES // (1 + len(self.predictor.point.basis.location.dense) * 8))
        )

    def by_row(self, table: Table, critical: float | None) -> Floats:
        """Estimates as (1, output, row). With a critical value: estimates, errors, lower and upper limits."""
        quantity = self.quantity
        result = np.empty((1 if critical is None else 4, quantity.n_outputs, table.n_rows))
        matrix = self._whole_covariance(table) if critical is not None else None
        for block in blocks(table.n_rows, self.block_size(critical is not None and matrix is None)):
            local, out = Linearization(self.predictor, quantity, table.take(block)), result[:, :, block]
            out[0] = self._scaled(local.value)
            if critical is not None:
                jacobian = local.jacobian()
                variances = (
                    self.covariance.variances(jacobian) if matrix is None else _gather(jacobian, matrix)
                )
                error = np.sqrt(np.maximum(variances.reshape(local.value.shape) + local.group_variance(), 0))
                error = np.where(local.undetermined, np.nan, error)
                out[1], out[2:] = error * quantity.span, self._band(local.value, local.rest, error, critical)
            out[:, :, self.faults.screen(local)] = np.nan
        return result

    def total(self, table: Table, weights: Floats) -> Total:
        quantity, sizes = self.quantity, np.abs(weights)
        value, undetermined = np.zeros((2, quantity.n_outputs))
        gradient = np.zeros((quantity.n_outputs, len(self.covariance.root)))
        for block in blocks(table.n_rows, self.block_size(False)):
            local = Linearization(self.predictor, quantity, table.take(block))
            value += np.nan if self.faults.screen(local).any() else local.value @ weights[block]
            gradient += local.gradient(weights[block])
            undetermined += local.undetermined @ sizes[block]
        value = quantity.origin * weights.sum() + quantity.span * value
        return Total(value, quantity.span * gradient, undetermined / sizes.sum())

    def limits(self, value: Floats, error: Floats, critical: float) -> tuple[Floats, Floats]:
        share = np.clip((value - self.quantity.origin) / self.quantity.span, 0, 1)
        return self._band(share, 1 - share, error / self.quantity.span, critical)

    def _whole_covariance(self, table: Table) -> Floats | None:
        """The matrix itself, where many rows each use only a few of very many parameters."""
        root, layout = self.covariance.root, self.predictor.point.layout
        if layout.banded or root.shape[1] < _WIDE or table.n_rows * self.quantity.n_outputs < 10 * len(root):
            return None
        jacobian = Linearization(self.predictor, self.quantity, table.take(slice(1))).jacobian()
        return root @ root.T if sparse.issparse(jacobian) and jacobian.nnz < 20 * jacobian.shape[0] else None

    def _band(self, share: Floats, rest: Floats, error: Floats, critical: float) -> tuple[Floats, Floats]:
        """On the logit scale; but a mean model's is linear, like its parameters', as is one around 0 or 1."""
        linear = (share <= 0) | (rest <= 0) | (not self.quantity.model.has_probabilities)
        growth = np.exp(critical * error / (share * rest))
        low = np.where(linear, share - critical * error, share / (share + rest * growth))
        high = np.where(linear, share + critical * error, share / (share + rest / growth))
        return self._scaled(low), self._scaled(high)

    def _scaled(self, share: Floats) -> Floats:
        return self.quantity.origin + self.quantity.span * np.clip(share, 0, 1)


def _gather(rows: sparse.csr_array, matrix: Floats) -> Floats:
    """r' matrix r for each sparse row r, from only the entries that it touches."""
    lengths = np.diff(rows.indptr)
    used = np.arange(lengths.max()) < lengths[:, None]
    values, places = np.zeros(used.shape), np.zeros(used.shape, np.intp)
    values[used], places[used] = rows.data, rows.indices
    result = np.zeros(len(lengths))
    for value, place in zip(values.T, places.T, strict=True):
        result += value * np.einsum("ij,ij->i", values, matrix[place[:, None], places])
    return result


def blocks(n_rows: int, size: int) -> Iterator[slice]:
    """Slices that cover the rows, with a progress bar if there are many."""
    starts = range(0, n_rows, size)
    for start in progress(starts, "Predicting") if len(starts) > 100 else starts:
        yield slice(start, start + size)


def check_work(evaluations: int, remedy: str) -> None:
    """Refuse what would take many minutes."""
    if evaluations > _MOST_EVALUATIONS:
        raise OrdformulaError(
            f"This takes {evaluations:,} evaluations of the model, and the limit is {_MOST_EVALUATIONS:,}. "
            f"{remedy}."
        )
