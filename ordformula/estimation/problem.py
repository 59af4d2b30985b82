"""Everything about a fit that is settled before the solver starts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordformula.design.basis import Basis
from ordformula.design.layout import Layout
from ordformula.design.rows import Encoded, Rows
from ordformula.design.source import InMemory, Source
from ordformula.errors import Note, OrdformulaError
from ordformula.estimation.objective import Likelihood, Objective
from ordformula.estimation.options import Options
from ordformula.formula import Dataset, Observations, Spec, Table
from ordformula.models.base import LikelihoodModel, Model
from ordformula.numerics.arrays import Bools, Floats

_TEXT = pd.Index([""]).dtype  # pandas takes longer to infer it than to store a few names


def encode(spec: Spec, model: Model, table: Table) -> Encoded:
    """A table's columns. In a regression each cut has its own effects, so the formula's are nominal."""
    columns = spec.location.encode(table)
    if model.regression:
        return Encoded(type(columns)(table.n_rows), columns if columns.positions else None)
    nominal, scale = (
        part.encode(table) if part and part.names else None for part in (spec.nominal, spec.scale)
    )
    return Encoded(columns, nominal, scale)


@dataclass(frozen=True, eq=False)
class Problem:
    """A model, its rows and its parameters.

    Attributes:
        rows: The observations, equal ones merged, that the chunks' `positions` refer to.
        pilot: A sample of the rows, on which a large fit finds its start.
        counts: The total weight of each response level.
        nobs: The sum of the frequencies.
        held: Natural values from `fix=` and `shape=`, by position.
        aliased: The parameters that others determine. They stay at 0.
        hidden: The parameters that users do not see: a given shape, and effects that nominal ones replace.
        make_objective: Builds what is maximised, where that is not the likelihood of independent rows.
    """

    dataset: Dataset
    spec: Spec
    options: Options
    model: Model
    layout: Layout
    basis: Basis
    rows: Observations
    source: Source
    pilot: Source | None
    counts: Floats
    nobs: float
    scores: Floats
    held: dict[int, float]
    aliased: Bools
    hidden: Bools
    notes: tuple[Note, ...]
    make_objective: Callable[["Problem"], Objective] | None = None

    @property
    def is_distributed(self) -> bool:
        """If so, `rows` and the dataset's rows are only a sample."""
        return not isinstance(self.source, InMemory)

    def require_rows(self, feature: str) -> None:
        if self.is_distributed:
            raise OrdformulaError(
                f"{feature} needs the rows in memory. Fit on data.compute(), or on a sample."
            )

    @cached_property
    def likelihood(self) -> Likelihood | None:
        """That of the rows as independent, without random effects. WLS has none."""
        if self.options.method == "wls" or not isinstance(self.model, LikelihoodModel):
            return None
        return Likelihood(self.source, self.model)

    @cached_property
    def objective(self) -> Any:
        return self.likelihood if self.make_objective is None else self.make_objective(self)

    @cached_property
    def index(self) -> pd.Index:
        """The parameters' names."""
        layout = self.layout
        if not layout.banded or any("|" in name for name in layout.location_columns):
            return pd.Index(pd.array(layout.names, _TEXT), _TEXT, copy=False)
        cuts = [pd.Index(self.model.cut_labels(block)) for block in self.spec.response.label_blocks()]
        others = replace(layout, cut_labels=list).names
        return cuts[0].append([*cuts[1:], pd.Index(others, dtype=cuts[0].dtype)])

    @property
    def is_robust(self) -> bool:
        """Whether clusters or survey weights make the likelihood only a working one."""
        request = self.dataset.request
        given = request.cluster is not None or request.sampling_weights is not None
        return self.options.method == "ml" and given

    @property
    def tolerance(self) -> float:
        """Newton's decrement grows with the rows; this leaves steps of about 1e-8 to 1e-6."""
        return min(max(1e-19 * math.pow(self.source.n_rows, 2), 1e-15), 1e-6)

    def design(self, table: Table) -> Rows:
        """Any table's rows in the inner basis, in their own order."""
        return encode(self.spec, self.model, table).rows(self.basis, np.arange(table.n_rows))

    def terms(self) -> dict[tuple[str, str], list[int]]:
        """The parameters of each term, by part ("location", "nominal", "scale") and name."""
        found: dict[tuple[str, str], list[int]] = {}
        for name in ("location", "nominal", "scale"):
            block = "nominal" if self.model.regression else name
            if (part := getattr(self.spec, name)) is not None:
                found |= {(name, term): self.layout.positions(block, at) for term, at in part.terms.items()}
        return found
