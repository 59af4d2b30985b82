"""The conditional modes of a fit's random effects, found from its rows when they are first needed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ordformula.design.point import Point
from ordformula.errors import OrdformulaError
from ordformula.estimators.mixed.estimator import Mixed
from ordformula.estimators.mixed.limits import MOST_CELLS
from ordformula.estimators.mixed.modes import find_mode
from ordformula.fitted.random.effects import ConditionalModes
from ordformula.fitted.random.structure import loading_at, structure_of
from ordformula.numerics.arrays import Bools, Floats
from ordformula.progress import progress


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
        for batch in marginal.batches:
            conditional = marginal.conditional(batch, point)
            mode = find_mode(conditional)
            assert mode is not None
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
        derivatives = np.zeros(shape)
        for position in progress(np.flatnonzero(self.varied).tolist(), "Errors"):
            derivatives[:, position] = optimum.parameters.derivative(self._coefficients, optimum.x, position)
        return replace(self._modes, derivatives=derivatives)

    def _coefficients(self, point: Point) -> Floats:
        """The modes at another point, as coefficients of the random terms' columns."""
        marginal, loading = self.optimum.estimator.marginal, loading_at(point)
        starts = np.split(self._modes.modes, np.cumsum([one.pattern.size for one in marginal.batches])[:-1])
        modes = [
            mode.effects if (mode := find_mode(marginal.conditional(batch, point), start)) else start * np.nan
            for batch, start in zip(marginal.batches, starts, strict=True)
        ]
        rest, parts = np.concatenate(modes), []
        for factor in structure_of(point).factors:
            own, rest = np.split(rest, [factor.width * factor.n_groups])
            parts.append((own.reshape(-1, factor.width) @ loading[factor.rows, factor.rows].T).ravel())
        return np.concatenate(parts)
