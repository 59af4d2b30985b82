"""The marginal likelihood, as an objective."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordformula.design.layout import Layout
from ordformula.design.point import Point
from ordformula.design.source import Source
from ordformula.estimators.likelihood import is_concave
from ordformula.estimators.mixed import integral, limits
from ordformula.estimators.mixed.batches import Conditional, GroupBatch, make_batches
from ordformula.estimators.mixed.modes import Mode, find_mode
from ordformula.estimators.problem import Problem
from ordformula.fitted.random.structure import Structure, loading_at, structure_of
from ordformula.formula import Spec
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import Bordered
from ordformula.optimize.newton import INFEASIBLE, Derivatives
from ordformula.progress import progress

_STEP, _CENTRAL_STEP = 1e-5, 5e-5
_HUGE = 25.0  # a standard deviation, where the logistic distribution's is 1.8
_NEARLY_SURE = -0.3  # a mean log probability, given the effects


@dataclass(frozen=True, eq=False)
class Marginal:
    """Evaluation keeps nothing from one call to the next.

    Attributes:
        points: The quadrature points in each dimension; 1 is Laplace's method.
        cells: The pairs of a row and a node to work on at once.
        exact: Whether the information comes wholly from differences of the gradient.
    """

    model: LikelihoodModel
    batches: list[GroupBatch]
    points: int
    cells: int
    exact: bool = False

    is_likelihood = True

    @classmethod
    def of(cls, problem: Problem, spec: Spec, points: int) -> "Marginal":
        structure, model = structure_of(problem.basis), problem.model
        assert isinstance(model, LikelihoodModel)
        cells, width = limits.cells_at_once(problem), structure.factors[0].width
        batches = make_batches(problem, spec, structure, max(1, cells // max(3, points**width)))
        if points < limits.FEWEST_FOR_INFORMATION:
            limits.check_sizes(problem, structure, batches)
        return cls(model, batches, points, cells)

    def is_concave(self, point: Point) -> bool:
        """In the fixed parameters: integrating keeps a likelihood log-concave (Prekopa 1973)."""
        return is_concave(self.model, point)

    def over(self, source: Source) -> None:
        return None

    def evaluate(self, points: Sequence[Point], information: bool = True) -> list[Derivatives]:
        totals = None
        for batch in self.batches:
            results = self._integrate_all(batch, points, information)
            if results is None:
                return [INFEASIBLE] * len(points)
            totals = results if totals is None else list(map(operator.add, totals, results))
        assert totals is not None
        return list(map(_in_parameters, points, totals))

    @property
    def work(self) -> int:
        """The cuts of all the rows at all the nodes."""
        rows = sum(len(batch.chunk) for batch in self.batches)
        nodes = self.points ** self.batches[0].pattern.width
        return rows * nodes * (2 if self.model.windowed else self.model.n_cuts)

    def conditional(self, batch: GroupBatch, point: Point) -> Conditional:
        entries = structure_of(point).entries
        layout = _with_entries(point.layout, len(entries[0]))
        return Conditional(batch, self.model, point, loading_at(point), entries, layout)

    def value_with(self, point: Point, loading: Floats) -> float:
        """The log-likelihood with another loading matrix in place of the point's."""
        conditionals = (replace(self.conditional(batch, point), loading=loading) for batch in self.batches)
        return sum(
            self._integrate(one, mode, False).value if (mode := find_mode(one)) else np.nan
            for one in conditionals
        )

    def diverges(self, point: Point) -> bool:
        """Whether the effects are so large that they all but determine the responses."""
        conditionals = [self.conditional(batch, point) for batch in self.batches]
        variances = np.sort(np.concatenate([np.square(one.loads).sum(axis=0) for one in conditionals]))
        usual = variances[: int(0.98 * len(variances))]  # an outlier in a slope's variable proves nothing
        if not usual.mean() > (_HUGE * point.distribution.spread) ** 2:
            return False
        surplus = 0.0
        for one in conditionals:
            if mode := find_mode(one):
                surplus += (one.in_location(mode.effects)[0] - _NEARLY_SURE * one.weight).sum()
        return surplus > 0

    def _integrate_all(
        self, batch: GroupBatch, points: Sequence[Point], information: bool
    ) -> list[Derivatives] | None:
        first = self.conditional(batch, points[0])
        if (mode := find_mode(first)) is None:
            return None
        analytic = self.points >= limits.FEWEST_FOR_INFORMATION and not self.exact
        here = self._integrate(first, mode, information and analytic)
        if information and not analytic:
            here = replace(here, information=Bordered.from_dense(self._differenced(first, mode, here)))
        results = [here, *(self._near(self.conditional(batch, point), mode) for point in points[1:])]
        return results if all(result.is_finite() for result in results) else None

    def _integrate(self, conditional: Conditional, mode: Mode, information: bool) -> Derivatives:
        if self.points == 1:
            return integral.laplace(conditional, mode)
        return integral.quadrature(conditional, mode, self.points, self.cells, information)

    def _near(self, conditional: Conditional, start: Mode) -> Derivatives:
        if (mode := find_mode(conditional, start.effects)) is None:
            return Derivatives(-np.inf, np.full(conditional.layout.n_inner, np.nan))
        return self._integrate(conditional, mode, False)

    def _differenced(self, conditional: Conditional, mode: Mode, here: Derivatives) -> Floats:
        """Information whose columns for the loadings, or all if `exact`, are differences of the gradient."""
        point, layout = conditional.point, conditional.layout
        fixed, entries = _places(point.layout, len(conditional.entries[0]))
        units = np.where(np.arange(layout.n_inner) < layout.location.stop, point.distribution.spread, 1)

        def difference(position: int, step: float) -> Floats:
            change = step * units * (np.arange(layout.n_inner) == position)
            inner, loading = point.inner.copy(), conditional.loading.copy()
            inner[: len(fixed)] += change[fixed]
            loading[conditional.entries] += change[entries]
            moved = replace(conditional, point=replace(point, inner=inner), loading=loading)
            return (here.gradient - self._near(moved, mode).gradient) / change[position]

        if self.exact:
            positions = progress(range(layout.n_inner), "Standard errors")
            matrix = (
                np.array([difference(at, _CENTRAL_STEP) + difference(at, -_CENTRAL_STEP) for at in positions])
                / 2
            )
        else:
            matrix = integral.joint_information(conditional, mode)
            matrix[entries] = [difference(at, _STEP) for at in entries]
            matrix[:, entries] = matrix[entries].T
        return (matrix + matrix.T) / 2


def _with_entries(layout: Layout, n_entries: int) -> Layout:
    return replace(layout, location_columns=layout.location_columns + ("",) * n_entries, random_names=())


def _places(layout: Layout, n_entries: int) -> tuple[Ints, Ints]:
    """Those of the fixed parameters and of the loading's entries, in the layout that has the entries."""
    entries = layout.location.stop + np.arange(n_entries)
    return np.delete(np.arange(layout.random.start + n_entries), entries), entries


def _in_parameters(point: Point, derivatives: Derivatives) -> Derivatives:
    """The chain rule from the loading's entries to the random parameters."""
    structure, random = structure_of(point), point.layout.random
    inner, idle = point.inner[random], structure.idle
    fixed, entries = _places(point.layout, len(structure.entries[0]))
    jacobian, by_entry = _jacobian(structure, inner), derivatives.gradient[entries]
    # A parameter without effect is penalized towards 0, so that the maximum is unique.
    value = derivatives.value - 0.5 * float(inner[idle] @ inner[idle])
    gradient = np.concatenate([derivatives.gradient[fixed], jacobian @ by_entry - idle * inner])
    if derivatives.information is None:
        return Derivatives(value, gradient)
    matrix = derivatives.information.corner
    matrix = np.vstack([matrix[fixed], jacobian @ matrix[entries]])
    matrix = np.hstack([matrix[:, fixed], matrix[:, entries] @ jacobian.T])
    steps = _STEP * np.eye(len(inner))
    second = [_jacobian(structure, inner + step) - _jacobian(structure, inner - step) for step in steps]
    matrix[random, random] += np.diag(idle) - np.array(second) @ by_entry / (2 * _STEP)
    return Derivatives(value, gradient, Bordered.from_dense(matrix))


def _jacobian(structure: Structure, inner: Floats) -> Floats:
    """A row for each parameter, by a complex step, which has no rounding error."""
    steps = 1e-30j * np.eye(len(inner))
    return np.array([structure.loading(inner + step)[structure.entries].imag for step in steps]) * 1e30
