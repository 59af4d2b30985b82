"""The fitted model: all that estimation leaves, without the rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordformula.data import Table
from ordformula.design.basis import Basis
from ordformula.design.differences import Differences
from ordformula.design.layout import Layout
from ordformula.design.parameters import Parameters
from ordformula.design.point import Point
from ordformula.design.rows import Rows
from ordformula.errors import Note, OrdformulaError
from ordformula.families.base import Distribution
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.data_summary import DataSummary
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.encoding import design_rows
from ordformula.fitted.estimability import Estimability
from ordformula.fitted.penalization import Penalization, Smooth
from ordformula.fitted.random.effects import ConditionalModes, GroupEffects
from ordformula.fitted.reference import Reference
from ordformula.fitted.signed_roots import SignedRoots
from ordformula.formula import Spec
from ordformula.models.base import Model
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.covariance import Covariance
from ordformula.numerics.matrices import side_by_side

_TEXT = pd.Index([""]).dtype  # pandas takes longer to infer it than to store a few names


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Arrays have an entry for every parameter of the layout, hidden ones too.

    Three more attributes cost a pass over the rows. An `Estimate` computes them when they are first read,
    and a `StandaloneModel` stores them: `estimability`, `data_summary` and `group_effects`. So it is with
    `total_design_effect`, which AIC counts under clusters or survey weights, and which is otherwise None.

    Attributes:
        scores: A number for each declared level of the response.
        x: The solution, in the working coordinates of `parameters`.
        value: The objective there: the log-likelihood with any penalty, or for WLS minus half the chi-square.
        counts: The total weight of each response level that occurs.
        estimated: The parameters that count as degrees of freedom, even if they ended at a limit.
        hidden: The parameters that users do not see: a given shape, and effects that nominal ones replace.
        working_covariance: The covariance of x.
        reference: The distribution of Wald statistics.
        method: The estimator's name, as `covariance_type` is the covariance estimator's.
        n_input: The rows that were given, of which `n_dropped` had missing values.
        lacks: What this fit cannot do, each with the reason.
    """

    spec: Spec
    model: Model
    scores: Floats
    parameters: Parameters
    x: Floats
    value: float
    nobs: float
    counts: Floats
    estimated: Bools
    hidden: Bools
    diagnosis: Diagnosis
    working_covariance: Covariance
    reference: Reference
    notes: tuple[Note, ...]
    lacks: Mapping[Capability, str]
    method: str
    covariance_type: str
    n_input: int
    n_dropped: int
    penalization: Penalization | None = field(default=None, kw_only=True)

    if TYPE_CHECKING:

        @property
        def estimability(self) -> Estimability: ...
        @property
        def data_summary(self) -> DataSummary: ...
        @property
        def group_effects(self) -> GroupEffects | None: ...
        @property
        def total_design_effect(self) -> float | None: ...

    def standalone(self, groups: bool = True) -> "StandaloneModel":
        """The model without the rows; and unless `groups`, without the effects of the fitted groups."""
        reason = "needs the fitted rows, and a saved model has none. Fit the model again."
        lacks = {**self.lacks, Capability.ROWS: reason, Capability.DATA: reason}
        effects = self.group_effects if groups else None
        if self.spec.random and effects is None:
            lacks[Capability.GROUPS] = (
                "needs the groups' effects, and this model was saved with groups=False."
            )
        shared: dict[str, Any] = {one.name: getattr(self, one.name) for one in fields(FittedModel)}
        shared["lacks"] = lacks
        return StandaloneModel(
            **shared,
            estimability=self.estimability,
            data_summary=self.data_summary,
            total_design_effect=self.total_design_effect,
            group_effects=effects.conditional(with_derivatives=True) if effects else None,
        )

    def can(self, capability: Capability) -> bool:
        return capability not in self.lacks

    def require(self, capability: Capability, feature: str, remedy: str = "") -> None:
        """Refuse a feature by name, with the reason that this fit lacks what it needs."""
        if capability in self.lacks:
            raise OrdformulaError(f"{feature} {self.lacks[capability]} {remedy}".rstrip())

    @property
    def residual_df(self) -> float:
        """The denominator degrees of freedom before any correction; inf for normal theory."""
        return self.reference.df

    @property
    def layout(self) -> Layout:
        return self.parameters.layout

    @property
    def basis(self) -> Basis:
        return self.parameters.basis

    @property
    def aliased(self) -> Bools:
        return self.parameters.aliased

    @cached_property
    def held(self) -> dict[int, float]:
        """Natural values from `fix=` and `shape=`, by position."""
        return {at: value for at, value in self.parameters.held.items() if not self.estimated[at]}

    @property
    def n_groups(self) -> dict[str, int]:
        """By grouping factor. A model that was saved without its groups has none."""
        return {term.group: len(term.cells) for term in self.spec.random if len(term.cells)}

    @property
    def n_estimated(self) -> int:
        return int(self.estimated.sum())

    @property
    def edf(self) -> float:
        """The effective degrees of freedom: the estimated parameters, less what a penalty takes."""
        return self.penalization.edf if self.penalization else self.n_estimated

    @property
    def smooths(self) -> tuple[Smooth, ...]:
        return self.penalization.smooths if self.penalization else ()

    @cached_property
    def in_smooth(self) -> Bools:
        """The basis coefficients of s() terms, which are neither shown as effects nor tested singly."""
        found = np.zeros(self.layout.size, bool)
        found[[at for smooth in self.smooths for at in smooth.positions]] = True
        return found

    @property
    def loglik(self) -> float:
        """The objective without any penalty."""
        return self.penalization.loglik if self.penalization else self.value

    @cached_property
    def point(self) -> Point:
        return self.parameters.point(self.x)

    @property
    def distribution(self) -> Distribution:
        """The latent distribution, at the fitted shape."""
        return self.point.distribution

    @property
    def imputations(self) -> tuple["FittedModel", ...]:
        """The fits that a pooled model pools; none for any other."""
        return ()

    @cached_property
    def differences(self) -> Differences[Point]:
        """For derivatives in the powers and shapes that have a variance."""
        return self.parameters.differences(self.x, self.diagnosis.regular)

    @cached_property
    def index(self) -> pd.Index:
        """The parameters' names."""
        layout = self.layout
        if not layout.banded or any("|" in name for name in layout.location_columns):
            return pd.Index(pd.array(layout.names, _TEXT), _TEXT, copy=False)
        cuts = [pd.Index(self.model.cut_labels(block)) for block in self.spec.response.label_blocks()]
        others = replace(layout, cut_labels=list).names
        return cuts[0].append([*cuts[1:], pd.Index(others, dtype=cuts[0].dtype)])

    @cached_property
    @np.errstate(all="ignore")
    def values(self) -> Floats:
        """The natural parameters: infinite under separation, NaN where aliased or undetermined."""
        limits = self.diagnosis.limits
        values = np.where(limits == 0, self.parameters.natural(self.x, self.point), limits)
        values[self.aliased] = np.nan
        return values

    @cached_property
    def has_error(self) -> Bools:
        """The parameters whose rows of `covariance` mean something."""
        return self.estimated & np.isfinite(self.values) & ~self.diagnosis.on_bound

    @cached_property
    @np.errstate(all="ignore")
    def covariance(self) -> Covariance:
        """Of the natural parameters."""
        gain = self.point.distribution.spread * self.parameters.growth(self.point)
        jacobian = partial(self.parameters.natural_directions, self.x, self.point)
        return self.working_covariance.mapped(jacobian, gain)

    @cached_property
    @np.errstate(all="ignore")
    def errors(self) -> Floats:
        return np.where(self.has_error, np.sqrt(self.covariance.diagonal()), np.nan)

    @cached_property
    def inner_covariance(self) -> Covariance:
        """Of the inner parameters and the working powers and shapes: what `jacobian` multiplies."""
        working, spread = self.working_covariance, self.point.distribution.spread
        root = working.shared
        root = np.vstack([self.parameters.inner_directions(self.point, root), root[self.layout.n_inner :]])
        own = None if working.own is None else spread * working.own
        return replace(working, given=root, gain=spread, own=own)

    def jacobian(self, quantity: Callable[[Point], Floats], inner: Any) -> Any:
        """Complete a quantity's Jacobian in the inner parameters with its derivatives in powers and shapes.

        The delta method is then `inner_covariance.variances(jacobian)` or `inner_covariance.of(jacobian)`.
        """
        outer = np.zeros((inner.shape[0], len(self.parameters.outer)))
        for position, derivative in self.differences.derivatives(quantity).items():
            outer[:, position - self.layout.n_inner] = derivative.ravel()
        return side_by_side([inner, outer])

    def design_rows(self, table: Table) -> Rows:
        return design_rows(self.spec, self.model, self.basis, table)

    def terms(self) -> dict[tuple[str, str], list[int]]:
        """The parameters of each term, by part ("location", "nominal", "scale") and name."""
        found: dict[tuple[str, str], list[int]] = {}
        for name in ("location", "nominal", "scale"):
            block = "nominal" if self.model.regression else name
            if (part := getattr(self.spec, name)) is not None:
                found |= {(name, term): self.layout.positions(block, at) for term, at in part.terms.items()}
        return found


@dataclass(frozen=True, eq=False)
class StandaloneModel(FittedModel):
    """A fitted model with nothing left to compute from the rows, as a saved file holds it."""

    estimability: Estimability
    data_summary: DataSummary
    group_effects: ConditionalModes | None
    total_design_effect: float | None
    signed_roots: SignedRoots | None = None  # the default tests, where a shape or power is estimated
