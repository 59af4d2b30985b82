"""Builds a Problem from a dataset and the options."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ordformula.design import aliasing
from ordformula.design.basis import NO_COLUMNS, Basis, ColumnBasis, Variation
from ordformula.design.parameters import Layout
from ordformula.design.rows import Encoded
from ordformula.design.source import InMemory, Source, chunk_rows
from ordformula.errors import Note, listing
from ordformula.estimation.choices import choose_model, choose_scores, held_values, lay_out
from ordformula.estimation.options import Options, check_combination
from ordformula.estimation.problem import Problem, encode
from ordformula.formula import Dataset, Observations, Spec
from ordformula.models.base import Model
from ordformula.numerics.arrays import Bools, Floats

_PILOT_STRIDE = 17  # prime, so that it falls in step with no design
_FEW_LEVELS = 12


class Supply(Protocol):
    """The rows to fit. `rows` and `encoded` may be only a sample, if it has every response level."""

    rows: Observations
    encoded: Encoded
    counts: Floats
    nobs: float

    def sources(self, layout: Layout, basis: Basis) -> tuple[Source, Source | None]:
        """All the rows in this basis, and a pilot sample of them where that pays."""
        ...


@dataclass
class LocalSupply:
    rows: Observations
    encoded: Encoded
    counts: Floats
    nobs: float
    weight: Floats | None

    @classmethod
    def of(cls, dataset: Dataset, spec: Spec, model: Model) -> "LocalSupply":
        rows = dataset.rows.collapsed()
        weight, nobs = rows.frequency, len(rows.y) if rows.frequency is None else rows.frequency.sum()
        if rows.sampling is not None:
            weight = rows.sampling if weight is None else weight * rows.sampling
            weight = weight * (nobs / weight.sum())  # so that their scale changes nothing
        counts = np.bincount(rows.y, weight, model.n_levels).astype(float)
        return cls(rows, encode(spec, model, rows.table), counts, float(nobs), weight)

    def sources(self, layout: Layout, basis: Basis) -> tuple[Source, Source | None]:
        y, size = self.rows.y, chunk_rows(layout)
        # Neighbouring rows are quickest to gather; with many levels, a chunk should meet few thresholds.
        order = np.argsort(y) if len(self.counts) > _FEW_LEVELS else np.arange(len(y))
        rows = self.rows
        robust = rows.cluster is not None or rows.sampling is not None
        extras = {"cluster": rows.cluster, "frequency": rows.frequency} if robust else {}
        source = InMemory.build(self.encoded, basis, order, y, self.weight, size, **extras)
        if layout.banded or len(y) < _PILOT_STRIDE * max(500, 8 * layout.size):
            return source, None
        sample = order[::_PILOT_STRIDE]
        if np.bincount(y[sample], minlength=len(self.counts)).min() < 2:
            return source, None
        return source, InMemory.build(self.encoded, basis, sample, y, self.weight, size)


def build(
    dataset: Dataset,
    options: Options,
    spec: Spec | None = None,
) -> Problem:
    """`spec` may recode the dataset's own formulas."""
    spec = spec or dataset.spec
    check_combination(options, dataset.request, spec)
    scores = choose_scores(options, spec.response)
    model = choose_model(options, spec, scores)
    variation, make_objective = _estimator(dataset, spec, options)
    layout = lay_out(options, spec, model, variation)
    held, given = held_values(options, layout)

    supply: Supply = (
        dataset.supply(spec, model) if hasattr(dataset, "supply") else LocalSupply.of(dataset, spec, model)
    )
    basis = _learn_basis(supply.encoded, spec, variation)
    source, pilot = supply.sources(layout, basis)
    aliased, hidden, notes = np.zeros(layout.size, bool), np.zeros(layout.size, bool), dataset.notes
    if not any(aliasing.is_comfortable(rows, basis) for rows in (pilot, source) if rows):
        first_basis, (basis, known) = basis, aliasing.parted(source, basis)
        if basis is not first_basis:
            del source, pilot
            source, pilot = supply.sources(layout, basis)
        aliased = _aliased(source, layout, held, known)
        basis = replace(basis, aliased=tuple(np.flatnonzero(aliased[layout.location]).tolist()))
        hidden, remarks = _explain_aliased(layout, aliased)
        notes += remarks
    hidden[given] = True
    return Problem(
        dataset, spec, options, model, layout, basis, supply.rows, source, pilot,
        supply.counts, supply.nobs, scores, held, aliased, hidden, notes, make_objective,
    )  # fmt: skip


def _estimator(dataset: Dataset, spec: Spec, options: Options) -> tuple[Variation | None, Any]:
    """These are imported late: most fits need neither."""
    if spec.random:
        from ordformula.estimation import mixed

        return mixed.variation(dataset, spec), mixed.objective
    if options.method == "wls":
        from ordformula.estimation import wls

        return None, wls.objective
    return None, None


def _learn_basis(encoded: Encoded, spec: Spec, variation: Variation | None) -> Basis:
    location, nominal, scale = (
        NO_COLUMNS if columns is None else ColumnBasis.learn(columns)
        for columns in (encoded.location, encoded.nominal, encoded.scale)
    )
    offset = None if encoded.location.offset is None else float(encoded.location.offset.mean())
    basis = Basis(location, nominal, scale, offset, spec.location.power_columns, variation)
    if not spec.powers:
        return basis
    # In an interaction, the thresholds cannot take up the change of dividing x by its typical value.
    part, powered = spec.location, set().union(*basis.power_columns)
    crossed = [at for term, columns in part.terms.items() if len(part.factors[term]) > 1 for at in columns]
    return replace(basis, location=location.uncentred([at for at in crossed if at in powered]))


def _aliased(source: Source, layout: Layout, held: dict[int, float], known: dict[str, Bools]) -> Bools:
    """A held parameter is not aliased, and its column no longer stands in for another."""
    free = np.ones(layout.size, bool)
    free[list(held)] = False
    is_free = {
        "nominal": free[layout.nominal].reshape(-1, layout.n_thresholds).all(axis=1),
        "location": free[layout.location],
        "scale": free[layout.scale],
    }
    intercept = bool(free[layout.thresholds].all())
    known = {part: known[part] & is_free[part].all() & intercept for part in known}
    found = aliasing.aliased_columns(
        source, {part: is_free[part] & ~known[part] for part in known}, intercept
    )
    aliased = np.zeros(layout.size, bool)
    for part in aliasing.PARTS:
        aliased[layout.positions(part, np.flatnonzero(found[part] | known[part]).tolist())] = True
    return aliased


def _explain_aliased(layout: Layout, aliased: Bools) -> tuple[Bools, tuple[Note, ...]]:
    """Which aliased parameters to hide, being nominal too, and what to tell the user."""
    replaced = np.zeros(layout.size, bool)
    replaced[layout.location] = [name in layout.nominal_columns for name in layout.location_columns]
    replaced &= aliased
    notes = []
    if replaced.any():
        names = listing(layout.names[at] for at in np.flatnonzero(replaced))
        notes.append(Note(f"{names} is in both the formula and nominal=, so it has only nominal effects."))
    if (aliased & ~replaced).any():
        names = listing(layout.names[at] for at in np.flatnonzero(aliased & ~replaced))
        text = (
            f"Aliased with the intercept or earlier columns, so left out and shown as NaN: {names}. "
            "Remove the redundant terms to silence this."
        )
        notes.append(Note(text, is_warning=True))
    return replaced, tuple(notes)
