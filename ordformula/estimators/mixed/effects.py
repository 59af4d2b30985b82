"""The conditional modes of a fit's random effects, found from its rows when they are first needed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ordformula.design.point import Point
from ordformula.errors import OrdformulaError
from ordformula.estimators.mixed.estimator import Mixed
from ordformula.estimators.mixed.laplace import mode_changes
from ordformula.estimators.mixed.limits import MOST_CELLS
from ordformula.estimators.mixed.modes import find_mode
from ordformula.fitted.random.effects import ConditionalModes
from ordformula.fitted.random.structure import loading_at, structure_of
from ordformula.numerics.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class LazyGroupEffects:
    """`varied` marks the parameters that have a variance."""

    optimum: Mixed
    varied: Bools

    def __getstate__(self) -> dict[str, Any]:
        return {"optimum": self.optimum, "varied": self.varied}  # the results would swell a fit's pickle

    @np.errstate(all="ignore")
    def conditional(self, with_derivatives: bool) -> ConditionalModes:
        return self._with_derivatives if with_derivatives else self._modes

    @cached_property
    def _modes(self) -> ConditionalModes:
        marginal, point, modes, blocks = self.optimum.estimator.marginal, self.optimum.point, [], []
        for conditional, mode in marginal.modes(point):
            design = conditional.design
            modes.append(mode.effects)
            blocks.append(design.T @ design.multiply(mode.curvature[:, None]))
        precision = sparse.block_diag(blocks, "csr") + sparse.eye_array(sum(map(len, modes)))
        first = structure_of(point).factors[0]
        return ConditionalModes(np.concatenate(modes), precision.tocsr(), first.width, first.n_groups)

    @cached_property
    def _with_derivatives(self) -> ConditionalModes:
        """A large group's mode nearly offsets a change in the thresholds, so errors must allow for it."""
        optimum, shape = self.optimum, (len(self._modes.modes), len(self.varied))
        if shape[0] * shape[1] > MOST_CELLS:
            raise OrdformulaError(
                f"Errors for known groups need {shape[0]:,} effects times {shape[1]:,} parameters; the "
                f'limit is {MOST_CELLS:,}. Leave out interval=, use random="population", or save with '
                "groups=False."
            )
        point, marginal, random = optimum.point, optimum.estimator.marginal, optimum.point.layout.random
        structure, derivatives = structure_of(point), np.zeros(shape)
        jacobian, start = structure.jacobian(point.inner[random]), 0
        for conditional, mode in marginal.modes(point):
            changes, own = mode_changes(conditional, mode), derivatives[start : start + len(mode.effects)]
            own[:, : random.start], start = changes[:, : random.start], start + len(own)
            own[:, random] = changes[:, random.start :] @ jacobian.T
        derivatives = structure.each_group(loading_at(point), derivatives)
        for position, entries in enumerate(jacobian, random.start):
            change = np.zeros(loading_at(point).shape)
            change[structure.entries] = entries
            derivatives[:, position] += structure.each_group(change, self._modes.modes)
        for position, column in (
            optimum.parameters.differences(optimum.x, self.varied).derivatives(self._coefficients).items()
        ):
            derivatives[:, position] = column
        derivatives[:, ~self.varied] = 0
        return replace(self._modes, derivatives=derivatives)

    def _coefficients(self, point: Point) -> Floats:
        """The modes at another point, as coefficients of the random terms' columns."""
        marginal, loading = self.optimum.estimator.marginal, loading_at(point)
        starts = np.split(self._modes.modes, np.cumsum([one.pattern.size for one in marginal.batches])[:-1])
        modes = [
            mode.effects if (mode := find_mode(marginal.conditional(batch, point), start)) else start * np.nan
            for batch, start in zip(marginal.batches, starts, strict=True)
        ]
        return structure_of(point).each_group(loading, np.concatenate(modes))
