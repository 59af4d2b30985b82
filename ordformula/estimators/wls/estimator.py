"""The weighted least squares estimator (Grizzle, Starmer and Koch 1969)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ordformula.errors import Note
from ordformula.estimators.base import Estimator, Optimum
from ordformula.estimators.lack_of_fit import LackOfFit
from ordformula.estimators.problem import Problem
from ordformula.estimators.shape_search import not_identified
from ordformula.estimators.wls import weights
from ordformula.estimators.wls.cautions import range_notes, size_notes
from ordformula.estimators.wls.criterion import LeastSquares, cut_jacobian
from ordformula.estimators.wls.populations import Populations, ratios_and_influence, refuse_empty_cells
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.encoding import design_rows
from ordformula.formula import Dataset
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Bordered, Factored
from ordformula.numerics.covariance import Covariance

_EXACT_FIT = 1e-9
_ILL_CONDITIONED = 1e8  # a variance times its own information
_NO_LIKELIHOOD = "needs a likelihood, and weighted least squares has none."


@dataclass(frozen=True, eq=False)
class WeightedLeastSquares(Estimator):
    squares: LeastSquares
    add: float
    notes: tuple[Note, ...]

    name = "weighted least squares"
    lacks = dict.fromkeys(
        (Capability.LIKELIHOOD, Capability.LIKELIHOOD_RATIO, Capability.INDEPENDENT_ROWS), _NO_LIKELIHOOD
    )

    @classmethod
    def of(cls, problem: Problem, dataset: Dataset, add: float, scores: Floats) -> Self:
        """Tabulate the rows, or refuse a table that has no finite functions or no inverse covariance."""
        model, rows, response = problem.model, dataset.rows, dataset.spec.response
        populations = Populations.of(dataset, model)
        refuse_empty_cells(populations, model, add, scores[response.occurs], response.labels)
        family, counts = problem.parameters.family, populations.counts + add
        distribution = family.at(*(one.start for one in family.shapes))
        ratios, influence = ratios_and_influence(model, counts, distribution)
        if rows.cluster is None:
            inverse = weights.independent(influence, counts)
        else:
            inverse = weights.repeated(influence, populations, rows, add, model)
        example = np.empty(len(populations), np.intp)
        example[populations.codes] = np.arange(len(rows.y))
        design = design_rows(dataset.spec, model, problem.basis, rows.table.take(example))
        squares = LeastSquares(populations, design, ratios, inverse, not isinstance(model, LikelihoodModel))
        return cls(problem, squares, add, dataset.cluster_notes)

    @property
    def criterion(self) -> LeastSquares:
        return self.squares

    def residual_df(self, optimum: Optimum[Self]) -> int:
        return max(self.squares.ratios.size - int(optimum.estimated.sum()), 0)

    def lack_of_fit(self, optimum: Optimum[Self]) -> LackOfFit:
        squares, point, keys = self.squares, optimum.point, self.squares.populations.keys
        shares = -2 * squares.terms(point.cuts(squares.rows), point.distribution, False)[0].value
        parts = None
        if squares.weights.between is None:
            parts = pd.Series(shares, keys.set_index(list(keys.columns)).index, name="statistic")
        return LackOfFit(max(float(shares.sum()), 0.0), self.residual_df(optimum), parts, squares.table)

    def describe_information(self, design: str) -> str:
        text = "the multinomial covariance of the observed proportions"
        text += f", with repeated measures in {design}" if design else ""
        return text + (f", after adding {self.add:g} to every cell" if self.add else "")

    def review(self, optimum: Optimum[Self], diagnosis: Diagnosis) -> Diagnosis:
        squares, model, layout = self.squares, self.problem.model, self.problem.layout
        fitted = optimum.point.cuts(squares.rows).z
        for position in np.flatnonzero(optimum.estimated[layout.shapes]) + layout.shapes.start:
            self._require_identified(optimum, fitted, position)
        sizes = size_notes(squares.populations, squares.weights.blocks, model, self.residual_df(optimum))
        return diagnosis.noting(*sizes, *range_notes(squares.populations, model, fitted), *self.notes)

    def inverse(self, optimum: Optimum[Self], information: Factored, regular: Bools) -> Covariance:
        """With one step of refinement, since X'WX loses the small weights beside very large ones.

        For a root R of the first inverse, (XR)'W(XR) is near the identity and loses nothing.
        """
        first = super().inverse(optimum, information, regular)
        layout, point = self.problem.layout, optimum.point
        inflation = first.diagonal()[regular] * information.complement.diagonal()
        if regular[layout.scale.start :].any() or not (inflation > _ILL_CONDITIONED).any():
            return first
        squares, axes = self.squares, optimum.parameters.inner_directions(point, first.root)
        cuts, (_, density) = point.cuts(squares.rows), squares.functions(point.distribution)
        by_axis = (cut_jacobian(layout, cuts, density) @ axes).T.reshape(-1, *density.shape)
        matrix = np.tensordot(by_axis, [squares.weights.times(one) for one in by_axis], ((1, 2), (1, 2)))
        return Covariance(first.root @ Factored(Bordered.from_dense(matrix)).root())

    def _require_identified(self, optimum: Optimum[Self], fitted: Floats, position: int) -> None:
        """Refuse a shape if another value of it gives the same fitted probabilities.

        The chi-square need not be flat then: populations that share a row of the design are weighted by
        the density, which changes with the shape.
        """
        parameters, x = self.problem.parameters, optimum.x.copy()
        start = parameters.origin[position]
        trials = np.clip([start - 1, start, start + 1], *(bound[position] for bound in parameters.bounds))
        x[position] = trials[np.abs(trials - x[position]).argmax()]
        ratios = optimum.point.distribution.tails(fitted).lower
        exact = replace(self, squares=replace(self.squares, ratios=ratios))
        optimizer, others = (
            exact.optimizer(self.problem, self.problem.tolerance),
            np.arange(len(x)) != position,
        )
        result = optimizer.maximize([optimizer.default_start(x)], optimum.estimated & others)
        if result is not None and result.value > -_EXACT_FIT:
            raise not_identified(parameters, position)
