"""What one pass learns about the rows: their counts, a sample with every level, and digests for the bases."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ordformula.backends.dask.cells import Cells
from ordformula.backends.dask.partitions import stack
from ordformula.backends.dask.questions import AskingExpression, Question
from ordformula.data.batch import Batch
from ordformula.data.frames import Frame
from ordformula.data.schema import as_identifier, check_finite
from ordformula.data.table import Coded, Table, as_coded
from ordformula.errors import OrdformulaError
from ordformula.estimators.subject_counts import frequency_spans, joined_spans
from ordformula.formula.expressions import Value
from ordformula.formula.factors import check_defined, check_level_count
from ordformula.formula.reading import learn_schema
from ordformula.formula.request import Plan
from ordformula.numerics.arrays import Floats, Ints

MOST_LABELS = 1_000_000
_MOST_OPEN = 1000  # dates or numerals with more values than this are measurements, and need no witnesses

# What a label or a question belongs to: its role, and a column's name or an expression's source.
Key = tuple[str, str]


@dataclass
class PartitionScan:
    """The findings on some partitions. They add up.

    Attributes:
        n_rows: The rows of positive weight; of a wide table, the non-empty cells.
        sample: Complete rows, drawn at random or for being extreme.
        witnesses: For the response and each factor, one row for every label, which is its index.
        tally: The total frequency and weight of each response label.
        frequency_spans: By cluster label, where there are both clusters and frequencies.
        uneven: The columns whose categories differ between partitions.
    """

    n_input: int
    n_complete: int
    gaps: Counter[str]
    sample: pd.DataFrame
    cells: Cells | None
    n_rows: int = 0
    witnesses: dict[Key, pd.DataFrame] = field(default_factory=dict)
    tally: pd.DataFrame | None = None
    clusters: pd.Index | None = None
    frequency_spans: pd.DataFrame | None = None
    questions: dict[Key, Question] = field(default_factory=dict)
    uneven: set[str] = field(default_factory=set)

    def __iadd__(self, other: "PartitionScan") -> "PartitionScan":
        self.n_input += other.n_input
        self.n_complete += other.n_complete
        self.n_rows += other.n_rows
        self.gaps += other.gaps
        ours, theirs = categories_of(self.sample), categories_of(other.sample)
        self.uneven |= other.uneven | {str(key) for key in ours if not ours[key].equals(theirs.get(key))}
        self.sample = stack([self.sample, other.sample])
        self.cells = self.cells and other.cells and self.cells.joined(other.cells)
        for key, rows in other.witnesses.items():
            if key in self.witnesses:
                rows = stack([self.witnesses[key], rows[~rows.index.isin(self.witnesses[key].index)]])
            _check_label_count(key[1], len(rows))
            self.witnesses[key] = rows
        if other.tally is not None:
            self.tally = pd.concat([self.tally, other.tally]).groupby(level=0, sort=False).sum()
        if other.clusters is not None:
            self.clusters = _joined_clusters(self.clusters, other.clusters)
        if other.frequency_spans is not None:
            self.frequency_spans = joined_spans([self.frequency_spans, other.frequency_spans])
        for key, question in other.questions.items():
            earlier = self.questions[key].digests if key in self.questions else []
            self.questions[key] = replace(question, digests=earlier + question.digests)
        return self

    def examples(self) -> pd.DataFrame:
        """The sample and the witnesses, whose index is still the labels."""
        return stack([rows.reset_index(drop=True) for rows in (self.sample, *self.witnesses.values())])


def categories_of(rows: pd.DataFrame) -> dict[Any, pd.Index]:
    return {
        key: kind.categories for key, kind in rows.dtypes.items() if isinstance(kind, pd.CategoricalDtype)
    }


def _joined_clusters(ours: pd.Index | None, theirs: pd.Index) -> pd.Index:
    if ours is None:
        return theirs
    if pd.api.types.is_numeric_dtype(ours) != pd.api.types.is_numeric_dtype(theirs):
        raise OrdformulaError(
            "The cluster= column holds numbers in some partitions and text in others. Give it one type for "
            "all, as with .astype(str)."
        )
    return ours.append(theirs).unique()


def _check_label_count(name: str, count: int) -> None:
    if count > MOST_LABELS:
        raise OrdformulaError(
            f"{name!r} has more than {MOST_LABELS:,} different values, the limit for a Dask frame. "
            "Round or group them."
        )


@dataclass(frozen=True, eq=False)
class Scanner:
    """Surveys one partition.

    Attributes:
        quota: How many rows to draw.
        most_cells: How many different rows to keep, before giving that up.
        categories: Those of the whole frame, once they are known.
    """

    plan: Plan
    expressions: Mapping[Key, AskingExpression]
    quota: int
    most_cells: int
    categories: Mapping[Any, pd.Index] = field(default_factory=dict)

    def __call__(self, partition: pd.DataFrame) -> PartitionScan:
        partition = partition.reset_index(drop=True)
        for key, categories in self.categories.items():
            partition[key] = partition[key].cat.set_categories(categories)
        batch = self.plan.gather(Frame(partition))
        n_rows = batch.table.n_rows
        cells = self._cells(partition, batch) if self.most_cells else None
        scan = PartitionScan(
            len(partition), n_rows, Counter(batch.gaps), partition.take(batch.source[:1]), cells
        )
        if n_rows and (counted := self._response(scan, partition, batch)) is not None:
            self._predictors(scan, partition, counted)
        return scan

    def _cells(self, partition: pd.DataFrame, batch: Batch) -> Cells | None:
        roles = replace(self.plan.roles, weights=None)
        # The rows of a wide table are its populations.
        keys = None if self.plan.outcome.is_counts else tuple(dict.fromkeys([*batch.table, *roles.columns]))
        rows = partition.take(batch.source) if batch.gaps else partition
        counts = np.ones(len(rows)) if batch.frequency is None else batch.frequency
        return Cells(rows, counts, keys, self.most_cells).merged()

    def _value(self, scan: PartitionScan, key: Key, table: Table, frequency: Floats | None) -> Value | None:
        found = self.expressions[key].attempt(table, frequency)
        if isinstance(found, Value):
            return found
        scan.questions[key] = found
        return None

    def _response(self, scan: PartitionScan, partition: pd.DataFrame, batch: Batch) -> Batch | None:
        """Tally the response, and give the rows that count, if there are any and it asked no question."""
        outcome, columns = self.plan.outcome, []
        for label, source in outcome.sources.items():
            if isinstance(source, str):
                columns.append(batch.table[source])
            elif value := self._value(scan, ("response", label), batch.table, batch.frequency):
                columns.append(value.columns[0])
        if scan.questions:
            return None
        if outcome.is_counts:
            rows, codes, counts = outcome.cells(columns, tuple(outcome.sources))
            batch, response = batch.lengthened(rows, counts), Coded(codes, tuple(outcome.sources))
        else:
            response = as_coded(columns[0])
            if response.codes.min() < 0:
                raise OrdformulaError(
                    f"The response {outcome.name!r} has no value in some rows. Drop those rows."
                )
            if batch.counted() is not None:  # a label of weight 0 is still a level
                scan.witnesses["declared", outcome.name] = _witnesses(partition, batch.source, response)
        batch, codes = batch.positive(response.codes)
        if not len(codes):
            return None
        _check_label_count(outcome.name, len(response.levels))
        scan.n_rows = len(codes)
        scan.witnesses["response", outcome.name] = _witnesses(
            partition, batch.source, response.with_codes(codes)
        )
        frequency = np.ones(len(codes)) if batch.frequency is None else batch.frequency
        weight = frequency if batch.sampling is None else frequency * batch.sampling
        totals = {"frequency": np.bincount(codes, frequency), "weight": np.bincount(codes, weight)}
        tally = pd.DataFrame(totals, _index(response.levels)[: len(totals["weight"])])
        scan.tally = tally[tally.frequency > 0]
        return batch

    def _predictors(self, scan: PartitionScan, partition: pd.DataFrame, batch: Batch) -> None:
        schema, columns = learn_schema(self.plan, batch.table)
        table = Table(columns, batch.table.n_rows)
        labelled: dict[Key, Coded] = {
            ("column", name): column
            for name, column in columns.items()
            if isinstance(column, Coded)
            and not (name in schema.open_ended and len(column.levels) > _MOST_OPEN)
        }
        for source, bound in self.plan.atoms.items():
            value = bound.program and self._value(scan, ("term", source), table, batch.frequency)
            if value and (value.mark is not None or isinstance(value.columns[0], Coded)):
                labelled["term", source] = coded = as_coded(value.columns[0])
                check_defined(bound.atom, coded)
                check_level_count(bound.atom.name, coded)
            elif value:
                for numbers in value.columns:
                    check_finite(bound.atom.name, numbers)  # type: ignore[arg-type]
        for key, coded in labelled.items():
            scan.witnesses[key] = _witnesses(partition, batch.source, coded)
        if batch.cluster is not None:
            clusters = as_identifier("cluster=", batch.cluster)
            scan.clusters = cluster_index(clusters.levels)
            if batch.frequency is not None and self.plan.request.weights is not None:
                spans = frequency_spans(clusters.codes, batch.frequency)
                scan.frequency_spans = spans.set_axis(scan.clusters)
        scan.sample = partition.take(np.unique(batch.source[self._sampled(table)]))

    def _sampled(self, table: Table) -> Ints:
        """Random rows, and those with each numeric column's extremes."""
        drawn = np.random.default_rng(0).choice(table.n_rows, min(self.quota, table.n_rows), replace=False)
        numeric = [column for column in table.columns.values() if not isinstance(column, Coded)]
        extremes = [row for column in numeric for row in (column.argmin(), column.argmax())]
        return np.append(drawn, extremes).astype(np.intp)


def cluster_index(labels: tuple[Any, ...]) -> pd.Index:
    """Booleans count as numbers, which a partition with a missing value has already made of them."""
    index = pd.Index(labels, tupleize_cols=False)
    return index.astype(int) if index.dtype == bool else index


def _index(labels: tuple[Any, ...]) -> pd.Index:
    return pd.Index(labels, dtype=object, tupleize_cols=False)


def _witnesses(partition: pd.DataFrame, source: Ints, coded: Coded) -> pd.DataFrame:
    rows = np.full(len(coded.levels), -1)
    rows[coded.codes] = source
    return partition.take(rows[rows >= 0]).set_axis(_index(coded.levels)[rows >= 0])
