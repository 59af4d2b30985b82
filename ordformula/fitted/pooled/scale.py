"""The scale on which parameters are pooled: they are near normal there, and mean the same in every fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import exprel

from ordformula.design.parameters import Parameters
from ordformula.families.base import Distribution
from ordformula.fitted.model import FittedModel
from ordformula.numerics.arrays import Bools, Floats, Ints

_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class PoolingScale:
    """Logarithms of standard deviations, Fisher's z of correlations, and working powers and shapes.

    The units of effects change with an estimated shape or power. They are then pooled in spreads of the
    latent distribution, with each power(x) taken relative to a typical x. An effect of 0 stays 0.

    Attributes:
        parameters: Any fit's: only what they all share is used.
        transformed: The random effects' parameters, powers and shapes that have an error in every fit.
            The others are held or at a limit, where their transforms are infinite.
        is_standardized: Whether a shape or power is estimated.
        location_centre: The columns' typical values, as is `scale_centre`.
    """

    parameters: Parameters
    transformed: Bools
    is_standardized: bool
    location_centre: Floats
    scale_centre: Floats
    offset: float

    @classmethod
    def of(cls, fits: Sequence[FittedModel]) -> Self:
        parameters, layout = fits[0].parameters, fits[0].layout
        transformed = np.all([fit.has_error for fit in fits], axis=0)
        transformed[: layout.random.start] = False
        return cls(
            parameters,
            transformed,
            any(fit.estimated[layout.n_inner :].any() for fit in fits),
            np.mean([fit.basis.location.centre for fit in fits], axis=0),
            np.mean([fit.basis.scale.centre for fit in fits], axis=0),
            float(np.mean([fit.basis.offset or 0 for fit in fits])),
        )

    def distribution(self, natural: Floats) -> Distribution:
        return self.parameters.family.at(*natural[self.parameters.layout.shapes])

    def units(self, natural: Floats) -> Floats:
        """For each parameter, the natural units in a pooled one."""
        layout, units = self.parameters.layout, np.ones(len(natural))
        if self.is_standardized:
            spread = self.distribution(natural).spread * self._growth(natural)
            units[np.flatnonzero(self.parameters.in_latent_units)] = spread
            for power, columns in self._powered(natural):
                units[layout.location.start + columns] *= np.exp(-power * self.location_centre[columns])
        return units

    def to_pooled(self, natural: Floats) -> Floats:
        values = natural.copy()
        values[self.parameters.layout.thresholds] -= self._origin(natural)
        values /= self.units(natural)
        for at in np.flatnonzero(self.transformed).tolist():
            values[at] = self._transforms(at)[0](values[at])
        return values

    def to_natural(self, pooled: Floats) -> Floats:
        values = pooled.copy()
        for at in np.flatnonzero(self.transformed).tolist():
            values[at] = self._transforms(at)[1](values[at])
        values *= self.units(values)
        values[self.parameters.layout.thresholds] += self._origin(values)
        return values

    def jacobian(self, pooled: Floats) -> sparse.csc_array:
        """Of `to_natural`. It is diagonal, but for the columns of the few `nonlinear` parameters."""
        diagonal, positions = self.units(self.to_natural(pooled)), self.nonlinear
        diagonal[positions] = 0
        columns = np.zeros((len(pooled), len(positions)))
        for column, at in zip(columns.T, positions, strict=True):
            step = _STEP * (np.arange(len(pooled)) == at)
            if at < self.parameters.layout.random.start:
                step *= abs(pooled[at]) or 1  # a coefficient is in its column's units
            with np.errstate(invalid="ignore"):  # a shape at its limit
                change = self.to_natural(pooled + step) - self.to_natural(pooled - step)
            column[:] = np.nan_to_num(change) / (2 * step[at])
        placed = sparse.csc_array(columns) @ sparse.eye_array(len(pooled), format="csr")[positions]
        return sparse.csc_array(sparse.diags_array(diagonal) + placed)

    @cached_property
    def nonlinear(self) -> Ints:
        """The parameters that are transformed, or that set the units or origins of others."""
        layout, found = self.parameters.layout, self.transformed.copy()
        if self.is_standardized:
            found[layout.scale] = True
            for columns in self.parameters.basis.power_columns:
                found[layout.positions("location", columns)] = True
        return np.flatnonzero(found)

    def _transforms(self, at: int) -> tuple[Callable[[float], float], Callable[[float], float]]:
        if shape := self.parameters.outer.get(at):
            return shape.to_working, shape.from_working
        return (np.log, np.exp) if self.parameters.in_latent_units[at] else (np.arctanh, np.tanh)

    def _powered(self, natural: Floats) -> list[tuple[float, Ints]]:
        pairs = zip(natural[self.parameters.layout.powers], self.parameters.basis.power_columns, strict=True)
        return [(power, np.array(columns, int)) for power, columns in pairs]

    def _growth(self, natural: Floats) -> float:
        return float(np.exp(self.scale_centre @ natural[self.parameters.layout.scale]))

    def _origin(self, natural: Floats) -> float:
        """The part of every threshold that only makes up for the shape, the powers and the offset."""
        if not self.is_standardized:
            return 0.0
        origin = self.offset + self.distribution(natural).centre * self._growth(natural)
        for power, columns in self._powered(natural):
            centre = self.location_centre[columns]
            origin += natural[self.parameters.layout.location][columns] @ (centre * exprel(power * centre))
        return float(origin)
