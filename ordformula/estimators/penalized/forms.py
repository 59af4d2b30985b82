"""The quadratic forms of a ridge and of smooth terms, and the columns that they act on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from ordformula.design.aliasing import SHARED_SPANS
from ordformula.design.basis import Basis
from ordformula.design.block import gram_with_intercept
from ordformula.design.layout import Layout
from ordformula.design.orthogonalization import BELOW_GRAM
from ordformula.design.rows import Chunk
from ordformula.design.source import Source
from ordformula.estimators.penalized.quadratic import Form
from ordformula.formula import Part, Spec
from ordformula.formula.chunks import DesignMatrix
from ordformula.formula.smooths import Curve, curves
from ordformula.numerics.arrays import Bools, Floats, Ints
from ordformula.numerics.rank import independent_in_gram

# Under complete separation the marginal likelihood rises for ever. This allows effects of 10 per deviation.
_LEAST_RIDGE = 0.01
_BLOCKS = ("nominal", "location", "scale")


def block_of(layout: Layout, curve: Curve) -> str:
    return "nominal" if layout.regression else curve.part


def rough_positions(spec: Spec, layout: Layout) -> list[int]:
    """The parameters of the smooths, less their lines. The penalty identifies them whatever the rows are."""
    return [at for one in curves(spec) for at in layout.positions(block_of(layout, one), one.columns[1:])]


def basis_for_penalty(design: DesignMatrix, basis: Basis, spec: Spec, layout: Layout) -> Basis:
    """The inner unit becomes the latent spread at the scale columns' means, which no coding changes."""
    for curve in curves(spec):  # such a column is near 0 in most rows, so its typical size is no unit
        block, columns = block_of(layout, curve), list(curve.columns[1:])
        own, spread = getattr(basis, block), getattr(basis, block).spread.copy()
        spread[columns] = np.maximum(spread, getattr(design.encoded, block).largest())[columns]
        basis = replace(basis, **{block: replace(own, spread=spread)})
    if not layout.scale_columns:
        return basis
    sums = design.sources(layout, basis)[0].total(_scale_sums)
    centre = basis.scale.centre + basis.scale.spread * sums[1:] / sums[0]
    return replace(basis, scale=replace(basis.scale, centre=centre))


def _scale_sums(chunk: Chunk) -> Floats:
    assert chunk.scale is not None
    return np.append(chunk.weights.sum(), chunk.scale.sums(chunk.weights))


def _gram(chunk: Chunk) -> Floats:
    return gram_with_intercept(len(chunk), *(getattr(chunk, one) for one in _BLOCKS), weights=chunk.weights)


@dataclass(frozen=True, eq=False)
class Forms:
    """`covariance` is that of the inner nominal, location and scale columns, with the divisor n."""

    spec: Spec
    layout: Layout
    basis: Basis
    covariance: Floats

    @classmethod
    def of(cls, spec: Spec, layout: Layout, basis: Basis, source: Source) -> "Forms":
        moments = source.total(_gram)
        moments /= moments[0, 0]
        covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
        is_constant = covariance.diagonal() <= BELOW_GRAM * moments.diagonal()[1:]
        covariance[is_constant] = covariance[:, is_constant] = 0
        return cls(spec, layout, basis, covariance)

    @cached_property
    def _columns(self) -> dict[str, Ints]:
        """Each block's places in `covariance`."""
        ends = np.cumsum([len(getattr(self.layout, f"{block}_columns")) for block in _BLOCKS])
        return dict(zip(_BLOCKS, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))

    @cached_property
    def _across_cuts(self) -> Floats:
        """The sum of squares of a column's effects about their mean. A reference level's 0 is one of them."""
        layout = self.layout
        effects = np.eye(layout.n_cuts + layout.regression, layout.n_cuts)
        effects = effects if layout.structure is None else layout.structure
        return effects.T @ (effects - effects.mean(axis=0))

    def smooth(self, curve: Curve) -> Form:
        block, columns = block_of(self.layout, curve), list(curve.columns[1:])
        root, own = (
            curve.roughness() / getattr(self.basis, block).spread[columns],
            self._columns[block][columns],
        )
        prior = np.linalg.inv(root)
        root *= np.sqrt(np.sum(prior * (self.covariance[np.ix_(own, own)] @ prior)) or 1)
        if self.layout.regression:
            root = np.kron(root, linalg.cholesky(self._across_cuts))
        return Form(np.array(self.layout.positions(block, columns)), root)

    def ridge(self, aliased: Bools, weight: float | None) -> Form:
        layout, n_nominal = self.layout, len(self._columns["nominal"])
        mean = np.ones((1, layout.n_cuts if n_nominal else 0)) / layout.n_cuts
        mean = mean if layout.structure is None else mean @ layout.structure if n_nominal else mean
        common = sparse.block_diag(
            [np.kron(np.eye(n_nominal), mean), sparse.eye_array(len(self.covariance) - n_nominal)], "csr"
        )
        matrix = common.T @ self._of_common_effects @ common
        if n_nominal:
            size = n_nominal * layout.n_thresholds
            matrix[:size, :size] += np.kron(self._of_block("nominal"), self._across_cuts)
        used = np.flatnonzero((matrix.diagonal() > 0) & ~aliased[layout.n_thresholds : layout.scale.stop])
        return Form(layout.n_thresholds + used, _root(matrix[np.ix_(used, used)]), weight, _LEAST_RIDGE)

    def aliased_under_ridge(self) -> Bools:
        """The parameters that neither the rows nor the penalty determine."""
        layout, aliased = self.layout, np.zeros(self.layout.size, bool)
        total = self.covariance + self._of_common_effects
        if layout.regression:
            total += self._of_block("nominal")
        for curve in curves(self.spec):
            rough = self._columns[block_of(layout, curve)][list(curve.columns[1:])]
            total[rough, rough] += 1
        for blocks in SHARED_SPANS:
            own = np.concatenate([self._columns[block] for block in blocks])
            places = [layout.positions(one, [at]) for one in blocks for at in range(len(self._columns[one]))]
            for column in np.flatnonzero(~independent_in_gram(total[np.ix_(own, own)], BELOW_GRAM)):
                aliased[places[column]] = True
        return aliased

    @cached_property
    def _of_common_effects(self) -> Floats:
        """A nominal column's mean effect is shrunk only if the column is in the main formula too."""
        layout, nominal, location = self.layout, self._columns["nominal"], self._columns["location"]
        matrix = linalg.block_diag(
            np.zeros((len(nominal),) * 2), self._of_block("location"), self._of_block("scale")
        )
        twins = dict(zip(layout.location_columns, location, strict=True))
        order = np.arange(len(matrix))
        order[nominal] = [twins.get(name, at) for at, name in enumerate(layout.nominal_columns)]
        return matrix[np.ix_(order, order)]

    def _of_block(self, block: str) -> Floats:
        if not len(own := self._columns[block]):
            return np.empty((0, 0))
        name = "location" if self.layout.regression else block
        smooths = {curve.term for curve in curves(self.spec) if curve.part == name}
        return term_variances(getattr(self.spec, name), self.covariance[np.ix_(own, own)], smooths)


def term_variances(part: Part, covariance: Floats, exempt: set[str]) -> Floats:
    """The form that sums the variance that each term, or each numeric column, adds to the linear predictor.

    For a number that is (coefficient times standard deviation) squared. A factor's term is taken whole, and
    the part of it that its marginal terms can express counts as theirs, so no coding changes the sum.
    """
    within, effects = np.zeros(covariance.shape), sparse.eye_array(len(covariance), format="csr")
    for term, factors in sorted(part.products, key=lambda pair: -len(pair[1])):
        own = np.array(part.terms[term], int)
        if term in exempt:
            continue
        if all(part.learned[at].levels is None for at in factors):
            within[own, own] = covariance[own, own]
            continue
        marginal = [name for name in part.terms if part.factors[name] < part.factors[term]]
        lower = np.array([at for name in marginal for at in part.terms[name]], int)
        lower = lower[independent_in_gram(covariance[np.ix_(lower, lower)], BELOW_GRAM)]
        across, left = covariance[np.ix_(lower, own)], covariance[np.ix_(own, own)]
        if len(lower):
            slopes = np.linalg.solve(covariance[np.ix_(lower, lower)], across)
            left -= across.T @ slopes
            is_spent = left.diagonal() <= BELOW_GRAM * covariance[own, own]
            left[is_spent] = left[:, is_spent] = 0
            places = lower.repeat(len(own)), np.tile(own, len(lower))
            effects += sparse.csr_array((slopes.ravel(), places), covariance.shape) @ effects
        within[np.ix_(own, own)] = left
    return effects.T @ within @ effects


def _root(matrix: Floats) -> Floats:
    """Cholesky's factor, pivoted, with a row for each dimension that the matrix has."""
    if not matrix.size:
        return matrix
    unit = np.sqrt(matrix.diagonal())
    factor, pivots, rank, _ = linalg.lapack.dpstrf(matrix / unit / unit[:, None], tol=BELOW_GRAM)
    return np.triu(factor[:rank])[:, np.argsort(pivots)] * unit
