"""The random effects themselves: their spread, their conditional modes, and draws of them.

Shifts are in the point's inner latent units: the cuts are z - shift * precision.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ordformula.data import Table
from ordformula.data.table import group_rows
from ordformula.design.differences import OUTER_STEP
from ordformula.design.point import Point
from ordformula.errors import OrdformulaError
from ordformula.estimators.mixed.estimator import Mixed
from ordformula.estimators.mixed.hessian import Hessian
from ordformula.estimators.mixed.limits import MOST_CELLS
from ordformula.estimators.mixed.modes import find_mode
from ordformula.estimators.mixed.structure import Structure, loading_at, structure_of
from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.progress import progress

_STEP = 1e-5


@dataclass(frozen=True)
class _Posterior:
    """The modes of all the standard normal effects, and each batch's curvature there."""

    modes: Floats
    hessians: list[Hessian]

    @property
    def ends(self) -> Ints:
        """Of each batch's effects."""
        return np.cumsum([hessian.pattern.size for hessian in self.hessians])

    def covariances(self, index: Ints) -> Floats:
        """Among the effects in each column of the index."""
        result = np.empty((len(index), *index.shape))
        for hessian, (start, end) in zip(self.hessians, pairwise([0, *self.ends]), strict=True):
            rows = np.flatnonzero((index[0] >= start) & (index[0] < end))
            result[:, :, rows] = hessian.inverse_among(index[:, rows] - start)
        return result


# Prediction asks block by block. Kept here, the modes stay out of a fit's pickle.
_POSTERIORS: WeakKeyDictionary[Mixed, _Posterior] = WeakKeyDictionary()


def shift_sd(point: Point, table: Table, new_groups_only: bool = False) -> Floats:
    """The standard deviation of each row's total random effect, or of the part from groups not fitted."""
    loads = _loads(point, table)
    for factor in structure_of(point).factors if new_groups_only else ():
        loads[factor.rows] *= factor.source.codes(table) < 0
    return np.linalg.norm(loads, axis=0)


def conditional(optimum: Mixed) -> Callable[[Table], tuple[Floats, Floats]]:
    """The function that gives the mode and variance of each row's total effect, given the fitted responses.

    An unknown group adds nothing to the mode, and its whole variance to the variance. The function can be
    sent to a worker without the fitted data.
    """
    return partial(_shifts, optimum.point, _posterior(optimum))


def _shifts(point: Point, posterior: _Posterior, table: Table) -> tuple[Floats, Floats]:
    loads, (index, known) = _loads(point, table), _places(structure_of(point), table)
    unknown, loads = np.square(loads * ~known).sum(axis=0), loads * known
    variance = np.einsum("an,abn,bn->n", loads, posterior.covariances(index), loads)
    return np.einsum("an,an->n", loads, posterior.modes[index]), variance + unknown


def mode_slopes(optimum: Mixed, varied: Bools) -> Callable[[Table], Floats]:
    """The function that gives the derivatives of each row's mode, for `estimate.inner_covariance`.

    A large group's mode all but undoes a change in the thresholds, which a prediction's error must allow for.
    """
    point, parameters, layout = optimum.point, optimum.parameters, optimum.parameters.layout
    posterior = _posterior(optimum)
    modes, starts = posterior.modes, np.split(posterior.modes, posterior.ends[:-1])
    if len(modes) * layout.size > MOST_CELLS:
        raise OrdformulaError(
            f"Errors for known groups need {len(modes):,} effects times {layout.size:,} parameters; the "
            f'limit is {MOST_CELLS:,}. Leave out interval=, or use random="population".'
        )
    slopes = np.zeros((len(modes), layout.size))
    for position in progress(np.flatnonzero(varied).tolist(), "Errors"):
        if position < layout.n_inner:
            step = _STEP * (point.distribution.spread if parameters.in_latent_units[position] else 1)
            move = step * (np.arange(layout.n_inner) == position)
            above, below = (replace(point, inner=point.inner + one) for one in (move, -move))
        else:
            step, (above, below) = OUTER_STEP, parameters.neighbours(optimum.x, position)
        change = _column_effects(optimum, above, starts) - _column_effects(optimum, below, starts)
        slopes[:, position] = change / (2 * step)
    return partial(_row_slopes, structure_of(point), slopes)


@np.errstate(all="ignore")
def _column_effects(optimum: Mixed, point: Point, starts: list[Floats]) -> Floats:
    """The modes at another point, as coefficients of the random terms' columns."""
    marginal, factors, loading = optimum.estimator.marginal, structure_of(point).factors, loading_at(point)
    modes = [
        mode.effects if (mode := find_mode(marginal.conditional(batch, point), start)) else start * np.nan
        for batch, start in zip(marginal.batches, starts, strict=True)
    ]
    rest, parts = np.concatenate(modes), []
    for factor in factors:
        own, rest = np.split(rest, [factor.width * factor.n_groups])
        parts.append((own.reshape(-1, factor.width) @ loading[factor.rows, factor.rows].T).ravel())
    return np.concatenate(parts)


def _row_slopes(structure: Structure, slopes: Floats, table: Table) -> Floats:
    index, known = _places(structure, table)
    return np.einsum("an,anp->np", structure.columns(table) * known, slopes[index])


def _places(structure: Structure, table: Table) -> tuple[Ints, Bools]:
    """For each column and row, the position of its effect, and whether the fit has seen its group."""
    codes = [factor.source.codes(table) for factor in structure.factors]
    known = np.repeat(np.array(codes) >= 0, [factor.width for factor in structure.factors], axis=0)
    return structure.index([np.maximum(own, 0) for own in codes]), known


def draw_shifts(optimum: Mixed, table: Table, rng: np.random.Generator) -> Floats:
    """Each row's total effect with new effects for all groups. A row of no known group is its own group."""
    loads, shifts = _loads(optimum.point, table), np.zeros(table.n_rows)
    for factor in structure_of(optimum.point).factors:
        codes = factor.source.codes(table)
        groups, first = group_rows([np.where(codes < 0, -1 - np.arange(len(codes)), codes)], len(codes))
        draws = rng.standard_normal((factor.width, len(first)))
        shifts += np.einsum("an,an->n", loads[factor.rows], draws[:, groups])
    return shifts


@np.errstate(all="ignore")
def effects_table(optimum: Mixed) -> pd.DataFrame:
    """Each group's conditional modes and their errors, in natural units."""
    point = optimum.point
    structure, posterior = structure_of(point), _posterior(optimum)
    inner, growth = point.inner[point.layout.random], optimum.parameters.growth(point)
    tables = []
    for term, (covariance, place) in zip(structure.terms, structure.parts, strict=True):
        groups, rows = np.arange(len(term.source.cells)), structure.rows[term]
        index = structure.index(
            [groups * (one.source.group == term.source.group) for one in structure.factors]
        )
        loading = growth * covariance.natural_loading(inner[place])
        modes, among = posterior.modes[index[rows]], posterior.covariances(index)[rows, rows]
        errors = np.sqrt(np.einsum("ea,abg,eb->eg", loading, among, loading))
        labels = pd.Index(term.source.levels, tupleize_cols=False, name="level")
        for name, values, error in zip(term.effects, loading @ modes, errors, strict=True):
            columns = {"group": term.source.group, "effect": name, "estimate": values, "std_error": error}
            tables.append(pd.DataFrame(columns, labels))
    return pd.concat(tables)


def _loads(point: Point, table: Table) -> Floats:
    return loading_at(point).T @ structure_of(point).columns(table)


@np.errstate(all="ignore")
def _posterior(optimum: Mixed) -> _Posterior:
    if optimum not in _POSTERIORS:
        marginal, modes, hessians = optimum.estimator.marginal, [], []
        for batch in marginal.batches:
            mode = find_mode(marginal.conditional(batch, optimum.point))
            assert mode is not None
            modes.append(mode.effects)
            hessians.append(mode.hessian)
        _POSTERIORS[optimum] = _Posterior(np.concatenate(modes), hessians)
    return _POSTERIORS[optimum]
