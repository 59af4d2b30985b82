"""Firth's penalty: half the log determinant of the expected information, the log of Jeffreys's prior.

A row's expected information in its cuts is W = sum of p g g' over the levels, where a level has probability
p, gradient g and observed information M. With H the covariance of the row's cuts, the penalty's gradient in
those cuts is the sum of p (g g'Hg / 2 - M H g). So the model's own `level_terms` give all that is needed.

Under a canonical link M is W at every level. Then the observed information is the expected one, and the terms
in M cancel, because g has a mean of 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ordformula.design.chain import Terms, accumulate
from ordformula.design.point import Cuts, Point
from ordformula.design.rows import Chunk
from ordformula.design.source import Source, add
from ordformula.design.sums import Sums
from ordformula.estimators.likelihood import Likelihood
from ordformula.estimators.objective import Objective, Penalized
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Floats
from ordformula.numerics.bordered import Bordered
from ordformula.optimize.newton import Derivatives
from ordformula.optimize.settings import SETTINGS

_MANY_ROWS, _MANY_IN_ALL = 25, 500  # the first for each parameter
_NEARLY_SEPARATED = 10.0  # a variance of an inner parameter; a factor's level with one row has about 5
_FIRST_CURVATURE = 1e-3  # of the expected information; the observed has none at a stage that no row reaches
_OUTLYING = 30.0  # typical distances from a column's median
_AT_ONCE = 500_000  # numbers in one array


class Evaluation(NamedTuple):
    """The penalty at a point, with the expected information and a root of its inverse."""

    point: Point
    derivatives: Derivatives
    information: Bordered
    root: Floats


@dataclass(frozen=True, eq=False)
class Jeffreys:
    """The information is that of `directions`: a column of inner parameters for each estimated one.

    A refit that holds more parameters keeps them all, and so its fall is a penalized likelihood ratio
    (Heinze and Schemper 2002). The penalty's own curvature is left near 0, for secant updates to find.
    """

    source: Source
    model: LikelihoodModel
    directions: Floats
    _last: list[Evaluation] = field(default_factory=list, init=False)

    def evaluate(self, points: Sequence[Point]) -> list[Derivatives]:
        return [self.at(point) for point in points]

    def is_concave(self, point: Point) -> bool:
        """It is not. But its curvature is lost in that of many rows, but for separation and outliers."""
        if self.source.n_rows < min(_MANY_ROWS * self.directions.shape[1], _MANY_IN_ALL) or self._has_outlier:
            return False
        variances = np.square(self.near(point).root / point.distribution.spread).sum(axis=1)
        return bool((variances < _NEARLY_SEPARATED).all())

    @cached_property
    def _has_outlier(self) -> bool:
        return bool(self.source.total(_count_outlying))

    def near(self, point: Point) -> Evaluation:
        """The latest evaluation, if the point is only a large fit's negligible last step from it."""
        reach = SETTINGS.negligible_step * point.distribution.spread * (self.source.n_rows >= _MANY_IN_ALL)
        for last in tuple(self._last):
            if np.abs(last.point.inner - point.inner).max() <= reach:
                return last
        return self._evaluation(point, None)

    def value(self, point: Point) -> float:
        near = self.near(point)
        return near.derivatives.value + float(near.derivatives.gradient @ (point.inner - near.point.inner))

    def at(self, point: Point, observed: Bordered | None = None) -> Derivatives:
        """The `observed` information of the same rows may save a pass over them."""
        return self._evaluation(point, observed).derivatives

    def _evaluation(self, point: Point, observed: Bordered | None) -> Evaluation:
        directions, size = self.directions, len(self.directions)
        if not _is_canonical(self.model, point):
            information = self._total(_information, point, 0).information
        else:
            information = observed or Likelihood(self.source, self.model).evaluate([point])[0].information
        assert information is not None
        cholesky, failed = lapack.dpotrf(directions.T @ information.corner @ directions)
        if failed or not np.isfinite(cholesky).all():
            return Evaluation(point, Derivatives(-np.inf, np.zeros(size)), information, directions * np.nan)
        root = directions @ (lapack.dtrtri(cholesky)[0] if cholesky.size else cholesky)
        gradient = self._total(partial(_gradient, root), point, size).gradient
        share = 0 if _is_canonical(self.model, point) else _FIRST_CURVATURE
        curvature = Bordered.from_dense(share * information.corner)
        derivatives = Derivatives(float(np.log(cholesky.diagonal()).sum()), gradient, curvature)
        self._last[:] = [found := Evaluation(point, derivatives, information, root)]
        return found

    def _total(self, function: Callable[..., Sums], point: Point, n_loadings: int) -> Derivatives:
        model, n_cuts = self.model, self.model.n_cuts
        per_row = n_cuts * max(n_loadings, n_cuts * (1 if model.windowed else model.n_levels))
        size = max(_AT_ONCE // per_row, 16)
        in_parts = partial(_in_parts, partial(function, model, point), size)
        return self.source.total(in_parts).derivatives(point.layout)


@dataclass(frozen=True)
class WithJeffreys(Penalized):
    """The log-likelihood plus the penalty of the same rows."""

    penalty: Jeffreys

    def evaluate(self, points: Sequence[Point]) -> list[Derivatives]:
        pairs = zip(points, self.objective.evaluate(points), strict=True)
        return [own + self.penalty.at(at, own.information) if own.is_finite() else own for at, own in pairs]

    def over(self, source: Source) -> Objective | None:
        return Penalized(self.objective, self.penalty).over(source)


def _count_outlying(chunk: Chunk) -> int:
    columns = [block.dense for block in (chunk.location, chunk.nominal) if block]
    return sum(max(one.max(initial=0), -one.min(initial=0)) > _OUTLYING for one in columns)


def _is_canonical(model: LikelihoodModel, point: Point) -> bool:
    """Whether the cuts are log odds of one level against another."""
    are_pairs = model.n_levels == 2 or model.name in ("adjacent", "multinomial")
    return are_pairs and point.distribution.family.name == "logistic"


@np.errstate(all="ignore")
def _in_parts(function: Callable[[Chunk], Sums], size: int, chunk: Chunk) -> Sums:
    if len(chunk) <= size:
        return function(chunk)
    return reduce(add, (function(chunk.take(slice(at, at + size))) for at in range(0, len(chunk), size)))


def _every_level(model: LikelihoodModel, point: Point, z: Floats, information: bool) -> tuple[Any, ...]:
    """p, g and M, with axes for the slots, then the levels, then the rows."""
    shape = (model.n_levels, z.shape[1])
    if model.windowed:
        slots = np.concatenate([z[:1], z, z, z[-1:]]).reshape(2, -1)
    else:
        slots = np.tile(z, model.n_levels)
    levels = np.arange(model.n_levels, dtype=np.int8).repeat(shape[1])
    terms = model.level_terms(slots, levels, point.distribution, information)
    terms = terms._replace(information=np.asarray(terms.information)) if information else terms
    shares = np.exp(terms.value).reshape(shape)
    gradient, matrix = (None if one is None else one.reshape(*one.shape[:-1], *shape) for one in terms[1:])
    if not shares.min() > 0:  # a level that is out of reach adds nothing, whatever its derivatives
        shares = np.nan_to_num(shares)  # NaN where both of its cuts are past the end of the family's range
        gradient, matrix = (
            None if one is None else np.where(shares == 0, 0, one) for one in (gradient, matrix)
        )
    return shares, gradient, matrix


def _information(model: LikelihoodModel, point: Point, chunk: Chunk) -> Sums:
    cuts = point.cuts(chunk)
    shares, gradient, _ = _every_level(model, point, cuts.z, False)
    weighted = shares * gradient
    if model.windowed:  # a cut is in the upper slot of its own level, and in the lower slot of the next
        matrix, cut = np.zeros((model.n_cuts, *cuts.z.shape)), np.arange(model.n_cuts)
        matrix[cut, cut] = weighted[1, :-1] * gradient[1, :-1] + weighted[0, 1:] * gradient[0, 1:]
        matrix[cut[1:], cut[:-1]] = matrix[cut[:-1], cut[1:]] = weighted[0, 1:-1] * gradient[1, 1:-1]
    else:
        matrix = np.einsum("ckn,dkn->cdn", weighted, gradient)
    return accumulate(point.layout, cuts, Terms(shares[0], np.zeros(cuts.z.shape), matrix), chunk.weight)


def _gradient(root: Floats, model: LikelihoodModel, point: Point, chunk: Chunk) -> Sums:
    cuts = point.cuts(chunk)
    shares, gradient, matrix = _every_level(model, point, cuts.z, not _is_canonical(model, point))
    loadings = _loadings(point, cuts, root)
    if model.windowed:
        variances = np.einsum("cpn,cpn->cn", loadings, loadings)
        beside = np.einsum("cpn,cpn->cn", loadings[:-1], loadings[1:])
        moved = np.zeros(gradient.shape)
        np.multiply(variances, gradient[0, 1:], out=moved[0, 1:])
        np.multiply(variances, gradient[1, :-1], out=moved[1, :-1])
        moved[:, 1:-1] += beside * gradient[::-1, 1:-1]
    else:
        moved = np.einsum("cdn,dkn->ckn", np.einsum("cpn,dpn->cdn", loadings, loadings), gradient)
    slopes = gradient * (np.einsum("ckn,ckn->kn", gradient, moved) / 2)
    if matrix is not None:
        slopes -= np.einsum("cdkn,dkn->ckn", matrix, moved)
    slopes *= shares
    by_cut = slopes[1, :-1] + slopes[0, 1:] if model.windowed else slopes.sum(axis=1)
    return accumulate(point.layout, cuts, Terms(shares[0], by_cut, None), chunk.weight)


def _loadings(point: Point, cuts: Cuts, root: Floats) -> Floats:
    """How each cut of each row moves along each column of the covariance's root: (cuts, columns, rows)."""
    layout = point.layout
    by_cut = root[: layout.nominal.stop].reshape(-1, layout.n_thresholds, root.shape[1]).transpose(1, 2, 0)
    if layout.structure is not None:
        by_cut = np.tensordot(layout.structure, by_cut, 1)
    loadings = cuts.location.times(-root[layout.location].T)[None]
    loadings = np.add(loadings, by_cut[:, :, :1], out=loadings if layout.n_cuts == 1 else None)
    if cuts.nominal is not None:
        for own, effects in zip(loadings, by_cut[:, :, 1:], strict=True):
            own -= cuts.nominal.times(effects)
    return loadings
