"""The pooled model: Rubin's rules for the parameters, and the fits from which all else is pooled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy.sparse.linalg import splu

from ordformula.errors import OrdformulaError, listing
from ordformula.families.base import Distribution
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.data_summary import DataSummary
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.model import FittedModel
from ordformula.fitted.pooled.notes import pooled_notes
from ordformula.fitted.pooled.reference import RubinReference, between_root
from ordformula.fitted.pooled.scale import PoolingScale
from ordformula.numerics.arrays import Floats
from ordformula.numerics.bordered import BandInverse
from ordformula.numerics.covariance import Covariance

MOST_LOADINGS = 100_000_000
_OF_ONE_FIT = (Capability.ONE_TABLE, Capability.LIKELIHOOD, Capability.LIKELIHOOD_RATIO)
_NOT_POOLED = (
    "has no rule for pooling over imputations. Use wald() or fit.anova() for tests, and fit.imputations for "
    "each table's own fit."
)


@dataclass(frozen=True, eq=False)
class PooledModel(FittedModel):
    """`x` and `working_covariance` are on the pooling scale. They give no point: predictions use `fits`."""

    reference: RubinReference
    fits: tuple[FittedModel, ...]
    scale: PoolingScale

    @property
    def imputations(self) -> tuple[FittedModel, ...]:
        return self.fits

    @property
    def point(self) -> NoReturn:
        raise OrdformulaError(f"This {_NOT_POOLED}")

    @property
    def distribution(self) -> Distribution:
        return self.scale.distribution(self.values)

    @cached_property
    @np.errstate(all="ignore")
    def values(self) -> Floats:
        limits = self.diagnosis.limits
        values = np.where(limits == 0, self.scale.to_natural(self.x), limits)
        values[list(self.held)] = list(self.held.values())
        values[self.aliased] = np.nan
        return values

    @cached_property
    @np.errstate(all="ignore")
    def covariance(self) -> Covariance:
        jacobian = self.scale.jacobian(self.x)
        root = np.where(self.has_error[:, None], jacobian @ self.working_covariance.root, 0)
        return replace(self.working_covariance, given=root, gain=float(jacobian[0, 0]))

    @cached_property
    def standardized(self) -> "PooledModel":
        """With its parameters left on the pooling scale, where an effect's test of 0 is free of the shape."""
        plain = replace(self.scale, transformed=np.zeros(self.layout.size, bool), is_standardized=False)
        return replace(self, scale=plain) if self.scale.is_standardized else self

    @cached_property
    def data_summary(self) -> DataSummary:
        """A covariate's typical value is the mean of the tables', and a factor's the commonest of theirs."""
        summaries, predictors = [fit.data_summary for fit in self.fits], {}
        for name in summaries[0].predictors:
            each = [summary.predictors[name] for summary in summaries]
            keys: list[Any] = [getattr(one.typical, "codes", one.typical)[0] for one in each]
            if all(one.levels is not None for one in each):
                predictors[name] = each[max(range(len(keys)), key=lambda at: keys.count(keys[at]))]
                continue
            values: Any = [one.values for one in each]
            values = None if any(one is None for one in values) else np.unique(np.concatenate(values))
            predictors[name] = replace(each[0], values=values, levels=None, typical=np.array([np.mean(keys)]))
        return replace(summaries[0], predictors=predictors)


@dataclass(frozen=True, eq=False)
class _BandSum:
    """A weighted sum of the inverses of bands, with the members that a `Covariance` uses."""

    terms: tuple[tuple[float, BandInverse], ...]

    def variances(self) -> Any:
        return sum(weight * band.variances() for weight, band in self.terms)

    def quadratic(self, rows: Any) -> Any:
        return sum(weight * band.quadratic(rows) for weight, band in self.terms)

    def solve(self, right: Floats) -> Any:
        return sum(weight * band.solve(right) for weight, band in self.terms)


def check_size(fit: FittedModel, m: int) -> None:
    """Refuse, from one fit, a number of imputations whose covariance would not fit in memory."""
    rows, columns = fit.working_covariance.given.shape
    if (size := m * rows * (columns + len(fit.layout.eliminated))) > MOST_LOADINGS:
        raise OrdformulaError(
            f"Pooling {m:,} imputations of {fit.layout.size:,} parameters takes {size:,} numbers, and the "
            f"limit is {MOST_LOADINGS:,}. Merge levels, or use fewer imputations."
        )


@np.errstate(all="ignore")
def pool(fits: Sequence[FittedModel]) -> PooledModel:
    first, m, scale = fits[0], len(fits), PoolingScale.of(fits)
    _check_alike(fits)
    each = np.array([scale.to_pooled(fit.parameters.natural(fit.x)) for fit in fits])
    x = each.mean(axis=0)
    # A limit may be infinite, so such a shape takes the middle one of its estimates.
    stuck = np.flatnonzero(~scale.transformed & ~first.parameters.is_inner)
    x[stuck] = np.sort(each[:, stuck], axis=0)[(m - 1) // 2]
    between = between_root(each)
    between[stuck] = 0
    within = [_on_pooling_scale(fit, scale, own) for fit, own in zip(fits, each, strict=True)]
    root = np.hstack([*(one.root / math.sqrt(m) for one in within), between])
    bands = tuple((one.gain**2 / m, one.band) for one in within if one.band is not None)
    diagnosis = Diagnosis(
        all(fit.diagnosis.converged for fit in fits),
        np.all([fit.diagnosis.regular for fit in fits], axis=0),
        np.sum([fit.diagnosis.limits for fit in fits], axis=0),
        np.any([fit.diagnosis.on_bound for fit in fits], axis=0),
        (),
    )
    reference = RubinReference(
        min(fit.reference.df for fit in fits),
        each=tuple(fit.reference for fit in fits),
        widths=tuple(one.root.shape[1] for one in within),
    )
    # A saved model's reason for having no rows stands.
    lacks = {Capability.ROWS: _NOT_POOLED, Capability.DATA: _NOT_POOLED, **first.lacks}
    lacks |= dict.fromkeys(_OF_ONE_FIT, _NOT_POOLED)
    own: dict[str, Any] = {
        "x": x,
        "value": math.nan,
        "counts": np.mean([fit.counts for fit in fits], axis=0),
        "estimated": np.any([fit.estimated for fit in fits], axis=0),
        "diagnosis": diagnosis,
        "working_covariance": Covariance(root, _BandSum(bands) if bands else None, within[0].band_rows),  # type: ignore[arg-type]
        "reference": reference,
        "notes": pooled_notes(fits),
        "lacks": lacks,
        "covariance_type": f"{first.covariance_type}, pooled over {m} imputations",
    }
    shared = {one.name: getattr(first, one.name) for one in fields(FittedModel)}
    return PooledModel(**(shared | own), fits=tuple(fits), scale=scale)


def _check_alike(fits: Sequence[FittedModel]) -> None:
    first = fits[0]
    for number, fit in enumerate(fits, 1):
        if odd := first.index.symmetric_difference(fit.index).tolist():
            cause = f"only one has {listing(odd)}"
        elif (is_odd := first.aliased != fit.aliased).any():
            cause = f"only one can estimate {listing(first.index[is_odd])}, which is aliased in the other"
        elif first.layout.banded and not np.array_equal(first.covariance.band_rows, fit.covariance.band_rows):
            cause = "only one has a finite estimate of every threshold"
        else:
            continue
        raise OrdformulaError(
            f"Imputations 1 and {number} differ in their parameters: {cause}. Merge rare levels, or simplify "
            "the model."
        )


def _on_pooling_scale(fit: FittedModel, scale: PoolingScale, pooled: Floats) -> Covariance:
    """The fit's covariance. Its shape's error still acts on its units, if that is at a limit elsewhere."""
    covariance = fit.covariance
    own = replace(scale, transformed=scale.transformed | (fit.has_error & ~fit.parameters.is_inner))
    if (own.transformed != scale.transformed).any():
        pooled = own.to_pooled(scale.to_natural(pooled))
    jacobian = own.jacobian(pooled)
    root = splu(jacobian).solve(np.where(fit.has_error[:, None], covariance.root, 0))
    root[own.transformed != scale.transformed] = 0
    return replace(covariance, given=root, gain=covariance.gain / jacobian[0, 0], own=None)
