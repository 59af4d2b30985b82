"""The test of a linear restriction by the fall in the objective, which no choice of units can change.

The estimator supplies the fall: a likelihood ratio, or a difference of residual chi-squares. Where the fit's
covariance or reference is not the model's own, the fall is divided by the design effect, the ratio of the
two variances, and takes the reference's degrees of freedom (Rao and Scott 1984).
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import special

from ordformula.covariance.base import ModelBased
from ordformula.estimation.estimate import Estimate
from ordformula.estimators.base import Optimum
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.fitted.random.reference import GroupsReference
from ordformula.fitted.reference import JointTest, Reference, chi_square
from ordformula.inference.combinations import with_combinations
from ordformula.inference.ratio import ratio_statistic, restricted
from ordformula.numerics.arrays import Floats, Ints

T = TypeVar("T")


def estimated_outer(fit: FittedModel) -> list[int]:
    """The estimated powers and shapes. With any, Wald statistics mislead and are not the default."""
    return [at for at in fit.parameters.outer if fit.estimated[at]]


def has_signed_roots(fit: FittedModel) -> bool:
    """Whether its table of parameters has tests and intervals from refits, in place of Wald's."""
    is_asked = not fit.can(Capability.WALD_BY_DEFAULT) and fit.can(Capability.ONE_TABLE)
    return is_asked or bool(estimated_outer(fit))


def is_corrected(fit: FittedModel) -> bool:
    """Whether the fall in the objective needs scaling before it is a chi-square."""
    reference = fit.reference
    return fit.covariance_type != ModelBased.name or not reference.is_uniform or np.isfinite(reference.df)


def name_of_test(fit: FittedModel) -> str:
    if fit.covariance_type != ModelBased.name:
        return "Rao-Scott"
    name = "likelihood ratio" if fit.can(Capability.LIKELIHOOD) else "chi-square difference"
    name = name if fit.can(Capability.OTHER_MODELS) else f"penalized {name}"
    return f"scaled {name}" if is_corrected(fit) else name


def cached(fit: FittedModel, key: Hashable, compute: Callable[[], T]) -> T:
    """Kept on the fit, as its cached properties are."""
    cache = vars(fit).setdefault("_inference", {})
    if key not in cache:
        cache[key] = compute()
    return cache[key]


def model_based(fit: Estimate) -> Estimate:
    """The fit with the covariance that the curvature of its objective implies."""
    if fit.covariance_type == ModelBased.name:
        return fit

    def compute() -> Estimate:
        covariance = ModelBased().variance(fit.optimum, fit.diagnosis).covariance
        return replace(
            fit,
            working_covariance=covariance,
            reference=Reference(),
            covariance_estimator=ModelBased(),
            covariance_type=ModelBased.name,
        )

    return cached(fit, "model based", compute)


class Fall(NamedTuple):
    """Twice the fall in the objective, and the powers and shapes that the restriction leaves unidentified."""

    statistic: float
    lost: tuple[int, ...] = ()

    @classmethod
    def between(cls, fit: Estimate, smaller: Optimum) -> "Fall":
        layout, left = fit.layout, smaller.estimated.copy()
        has_effects = left[layout.location.start : layout.n_inner].any() or smaller.parameters.anchored
        if not (has_effects or layout.structure is not None or fit.can(Capability.LIKELIHOOD)):
            left[layout.shapes] = False  # they change no probability, though they move the weights a little
        lost = tuple(at for at in estimated_outer(fit) if not left[at])
        return cls(ratio_statistic(fit.value, smaller.value), lost)


def fall(fit: Estimate, held: Mapping[int, float]) -> Fall:
    found = Fall.between(fit, restricted(model_based(fit), held))
    return found._replace(lost=tuple(at for at in found.lost if at not in held))


def null_loadings(fit: FittedModel, positions: Ints, matrix: Floats | None, gaps: Floats) -> Floats:
    """The loadings of parameters, or of combinations on the latent scale, whose hypotheses are `gaps` away.

    The latent unit's uncertainty counts in proportion to the hypothesis, not to the estimate. So a test of 0
    has the design effect of the effect itself, and not that of the shape.
    """
    layout, parameters, root = fit.layout, fit.parameters, fit.working_covariance.root
    unit = parameters.log_growth(fit.point, parameters.inner_directions(fit.point, root))
    for at, slope in fit.differences.derivatives(lambda near: np.log(near.distribution.spread)).items():
        unit = unit + slope * root[at]
    units = np.outer(np.append(parameters.in_latent_units, [False] * len(parameters.outer))[positions], unit)
    for at, columns in enumerate(fit.basis.power_columns, layout.powers.start):
        for column in columns:
            units[positions == layout.location.start + column] -= (
                fit.basis.location.centre[column] * fit.covariance.root[at]
            )
    root = fit.covariance.root[positions]
    loadings = root if matrix is None else matrix @ root
    return loadings - gaps[:, None] * (units if matrix is None else unit)


def scales(fit: Estimate, positions: Ints, matrix: Floats | None, gaps: Floats) -> tuple[Floats, Floats]:
    """For each single restriction: what its fall is divided by, and the degrees of freedom of its t."""
    if not is_corrected(fit):
        return np.ones(len(gaps)), np.full(len(gaps), np.inf)
    own, model = (null_loadings(one, positions, matrix, gaps) for one in (fit, model_based(fit)))
    variances, df = fit.reference.marginal(own, np.square(own).sum(axis=1) + _banded(fit, positions, matrix))
    expected = np.square(model).sum(axis=1) + _banded(model_based(fit), positions, matrix)
    return variances / expected, np.full(len(gaps), df, float)


def as_squared_t(fit: FittedModel, scaled: Any, df: Any) -> Any:
    """A scaled fall as the statistic that is referred to t or F.

    The groups' variance is estimated anew under the restriction, and takes up some of it. So as in a normal
    linear model, the fall is df log(1 + t^2 / df).
    """
    return scaled * special.exprel(scaled / df) if isinstance(fit.reference, GroupsReference) else scaled


def as_scaled_fall(fit: FittedModel, squared_t: Any, df: Any) -> Any:
    """The inverse of `as_squared_t`."""
    if not isinstance(fit.reference, GroupsReference):
        return squared_t
    return squared_t / special.exprel(np.log1p(squared_t / df))


def _banded(fit: FittedModel, positions: Ints, matrix: Floats | None) -> Any:
    """The variances that many thresholds have beyond their loadings."""
    if fit.covariance.band is None:
        return 0.0
    rest = replace(fit.covariance, given=np.empty((fit.layout.size, 0)))
    if matrix is None:
        return rest.diagonal()[positions]
    whole = np.zeros((len(matrix), fit.layout.size))
    whole[:, positions] = matrix
    return rest.variances(whole)


def fall_of_combinations(fit: Estimate, matrix: Floats) -> Fall:
    """With a matrix times all the parameters held at 0."""
    combined, pivots = with_combinations(model_based(fit), matrix)
    return fall(combined, dict.fromkeys(pivots.tolist(), 0.0))


def combination_test(fit: Estimate, matrix: Floats) -> JointTest:
    """The test that a matrix of independent rows, times all the parameters, is 0."""
    if not len(matrix):
        return JointTest(0.0, 0, np.inf)
    found, used = fall_of_combinations(fit, matrix), np.flatnonzero(matrix.any(axis=0))
    test = joint_test(fit, found.statistic, used, matrix[:, used])
    return test._replace(df=test.df + len(found.lost))


def joint_test(fit: Estimate, statistic: float, positions: Ints, matrix: Floats) -> JointTest:
    """The test that the matrix times some parameters is 0, from the fall that this causes."""
    if not is_corrected(fit):
        return JointTest(statistic, len(matrix), np.inf)
    if not fit.has_error[positions].all():
        return JointTest(np.nan, len(matrix), fit.residual_df)
    values: Any = fit.values[positions]
    own, model = (matrix @ null_loadings(one, positions, None, values) for one in (fit, model_based(fit)))
    if fit.covariance_type != ModelBased.name:
        return fit.reference.rao_scott(statistic, own, model @ model.T)
    test = fit.reference.joint(matrix @ values, own)  # the two Wald statistics show the correction's size
    ratio = test.statistic / np.float64(chi_square(matrix @ values, model)) if test.statistic else 0.0
    return test._replace(statistic=float(as_squared_t(fit, statistic * ratio, test.residual_df)))
