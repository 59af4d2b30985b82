"""Reads a table for a model: learns the levels and bases, and gives the rows to fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ordformula.data.batch import Batch, describe_gaps
from ordformula.data.frames import Frame
from ordformula.data.labels import as_number, label_warnings
from ordformula.data.limits import MAX_COLUMNS, too_many_columns
from ordformula.data.numerals import refuse_bounds
from ordformula.data.response import Response, code_against, find_levels, make_response
from ordformula.data.schema import TIMES, Schema, as_identifier
from ordformula.data.table import Coded, Column, Table
from ordformula.errors import Note, OrdformulaError
from ordformula.formula.counts import forgotten_counts
from ordformula.formula.dataset import Dataset
from ordformula.formula.factors import Factor, check_level_count, learn_factor
from ordformula.formula.outcome import Outcome, count_levels
from ordformula.formula.parts import Part, RandomTerm, make_part
from ordformula.formula.request import Plan, Request, make_plan
from ordformula.formula.spec import Spec
from ordformula.formula.terms import Bar, spell
from ordformula.numerics.arrays import Ints


def read(request: Request, data: Any) -> Dataset:
    """Read a pandas, Polars or Arrow table, or a dict of columns. Warnings come back as notes."""
    frame = Frame(data)
    plan = make_plan(request, frame)
    frame = frame.snapshot(plan.columns_used)
    batch = plan.gather(frame)
    dataset = learn(plan, batch, frame.native, frame.n_rows, frame.n_rows - batch.table.n_rows)
    forgotten = forgotten_counts(dataset.spec, dataset.rows, frame, plan.parts["location"].has_dot)
    return replace(dataset, notes=(*dataset.notes, *forgotten)) if forgotten else dataset


def learn(
    plan: Plan, batch: Batch, data: Any, n_input: int, n_dropped: int, n_observations: float | None = None
) -> Dataset:
    """Learn the spec from complete rows. If they are only a sample, `n_observations` counts the whole."""
    notes = []
    if n_dropped:
        rows_word = "row" if n_dropped == 1 else "rows"
        notes.append(
            Note(f"{n_dropped:,} {rows_word} dropped for missing values ({describe_gaps(batch.gaps)}).")
        )
    if batch.table.n_rows == 0:
        cause = (
            f"every row has a missing value ({describe_gaps(batch.gaps)})"
            if n_dropped
            else "the data is empty"
        )
        raise OrdformulaError(f"There are no rows to fit: {cause}.")
    outcome, response, batch, y = _read_response(plan, batch, notes)
    schema, columns = learn_schema(plan, batch.table)
    for name in plan.bare:
        refuse_bounds(name, columns[name], is_response=False)
    total = n_observations or (len(y) if batch.frequency is None else batch.frequency.sum())
    factors, table = _learn_factors(plan, schema, Table(columns, len(y)), batch, total, notes)
    parts = _make_parts(plan, factors)
    random = tuple(_random_term(bar, plan, table, factors, notes) for bar in plan.parts["location"].bars)
    location, nominal, scale = parts["location"], parts.get("nominal"), parts.get("scale")
    spec = Spec(plan.formula, response, location, nominal, scale, random, schema, outcome, plan.roles)
    rows = batch.observations(table, y)
    if isinstance(batch.cluster, Coded):
        notes += label_warnings(
            plan.request.cluster if isinstance(plan.request.cluster, str) else "cluster", rows.cluster_labels
        )
    request = plan.request
    if request.ordered and request.levels is None:
        request = replace(request, accepted=response)
    return Dataset(spec, rows, tuple(dict.fromkeys(notes)), n_input, n_dropped, data, request)


def _read_response(plan: Plan, batch: Batch, notes: list[Note]) -> tuple[Outcome, Response, Batch, Ints]:
    """The response, with the rows of positive weight and their codes."""
    outcome, values = plan.outcome.learn(batch.table, batch.frequency)
    levels = plan.levels
    earlier = plan.request.accepted
    accepted = earlier.levels if earlier is not None and earlier.name == outcome.name else ()
    if outcome.is_counts:
        levels = count_levels(outcome, levels)
        rows, codes, counts = outcome.cells(values, levels)
        batch = batch.lengthened(rows, counts)
        if plan.request.ordered and plan.request.levels is None:
            outcome.check_cells(codes, counts, accepted)
    elif levels is not None:
        codes = code_against(outcome.name, values[0], levels, batch.counted(), batch.frequency)
    else:
        if plan.request.ordered:
            refuse_bounds(outcome.name, values[0], is_response=True)
        codes, levels, warnings = find_levels(
            outcome.name, values[0], plan.request.ordered, batch.frequency, accepted
        )
        notes += warnings
    batch, codes = batch.positive(codes)
    if len(codes) == 0:
        raise OrdformulaError("There are no rows to fit: every weight or count is 0.")
    response, absent = make_response(outcome.name, levels, codes)
    notes += absent
    return outcome, response, batch, response.occurring(codes)


def learn_schema(plan: Plan, table: Table) -> tuple[Schema, dict[str, Column]]:
    """The columns in normal form, with only the levels that occur."""
    bare = set(plan.bare)
    labelled = {bound.program.labelled for bound in plan.atoms.values() if bound.program}
    columns: dict[str, Column] = {}
    empty: dict[str, Column] = {}
    open_ended = set()
    for name in plan.variables:
        column = table[name]
        if name not in plan.predictors or (name in labelled and name not in bare and _is_inexact(column)):
            column = as_identifier(name, column)
        elif isinstance(column, Coded):
            if name in bare or name in labelled:
                check_level_count(name, column)
            column = column.compact()
            if name not in bare and name not in labelled and _measures(column):
                open_ended.add(name)
        columns[name] = column if isinstance(column, Coded) else column.astype(np.float64, copy=False)
        empty[name] = column[[]]
    return Schema(empty, frozenset(open_ended)), columns


def _is_inexact(column: Column) -> bool:
    """Whether some integers would become equal as floats."""
    return (
        not isinstance(column, Coded)
        and column.dtype.kind in "iu"
        and max(-int(column.min()), int(column.max())) > 2**53
    )


def _measures(column: Coded) -> bool:
    """Whether labels are dates or numerals, of which new rows may well have others."""
    is_plain = column.declared is None
    return is_plain and all(
        isinstance(level, TIMES) or as_number(level) is not None for level in column.levels[:100]
    )


def _learn_factors(
    plan: Plan, schema: Schema, table: Table, batch: Batch, total: float, notes: list[Note]
) -> tuple[dict[str, Factor], Table]:
    """Each factor by its source, and the table with the values that must be stored."""
    booleans = {
        name for name, like in schema.columns.items() if not isinstance(like, Coded) and like.dtype == bool
    }
    factors, stored = {}, {}
    for source, bound in plan.atoms.items():
        factors[source], values, warnings = learn_factor(
            bound, plan.scope, table, batch.frequency, booleans, total
        )
        notes += warnings
        if values is not None:
            stored[source] = values
    return factors, Table(table.columns, table.n_rows, stored)


def _make_parts(plan: Plan, factors: Mapping[str, Factor]) -> dict[str, Part]:
    parts, n_columns = {}, 0
    for key, parsed in plan.parts.items():
        parts[key] = part = make_part(
            f"~ {parsed.spell(with_bars=False)}", parsed.terms, parsed.offsets, factors
        )
        if (n_columns := n_columns + len(part.names)) > MAX_COLUMNS:
            raise too_many_columns(max(part.terms, key=lambda term: len(part.terms[term])), n_columns)
    return parts


def _random_term(
    bar: Bar, plan: Plan, table: Table, factors: Mapping[str, Factor], notes: list[Note]
) -> RandomTerm:
    names = list(dict.fromkeys(plan.groups[atom] for atom in bar.group))
    coded = {name: as_identifier(name, table[name]) for name in names}
    first = Table(coded, table.n_rows).distinct()[1]
    if len(first) < 2:
        raise OrdformulaError(
            f"The random term {bar.source} has only one group in the rows used. Leave it out."
        )
    for name, column in coded.items():
        notes += label_warnings(name, column.levels)
    formula = f"~ {' + '.join(map(spell, bar.slopes)) or 1}"
    slopes = make_part(formula, bar.slopes, (), factors, spans_intercept=bar.has_intercept)
    cells = np.column_stack([column.codes[first] for column in coded.values()])
    levels = {name: column.levels for name, column in coded.items()}
    return RandomTerm(":".join(names), bar.has_intercept, slopes, levels, cells)
