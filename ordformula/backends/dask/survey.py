"""A survey's design and `subset=` on a Dask frame."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from ordformula.backends.dask.dataset import CHANGED
from ordformula.backends.dask.partitions import Partitions, stack
from ordformula.backends.dask.reductions import PartitionExpression
from ordformula.data.frames import Frame
from ordformula.data.survey import StratifiedDesign, count_clusters, read_psus
from ordformula.data.table import Column, Table
from ordformula.data.weights import Roles
from ordformula.errors import OrdformulaError
from ordformula.formula.expressions import Expression, Value
from ordformula.formula.subset import Subset

PSU_NUMBER = "(PSU number)"


@dataclass(frozen=True, eq=False)
class _RowWiseSubset(Subset):
    """A partition is all that the condition sees, so it must not summarise the rows."""

    def _columns(self, table: Table) -> tuple[Column, ...]:
        expression = PartitionExpression.of(self.source)
        if not isinstance(expression.attempt(table, None), Value):
            raise OrdformulaError(
                f"On a Dask frame, subset={self.source.name!r} must be computed from each row alone. "
                "Add it to the frame as a column, or put a number in place of the summary."
            )
        return expression.learn(table, None)[1].columns


def with_row_wise_subset(roles: Roles) -> Roles:
    if isinstance(subset := roles.subset, Subset) and isinstance(subset.source, Expression):
        return replace(roles, subset=_RowWiseSubset(subset.source, subset.variables))
    return roles


def read_design(frame: Any, roles: Roles) -> tuple[Any, StratifiedDesign]:
    """The frame with each row's `PSU_NUMBER`, and the design with a code for every PSU. It takes one pass."""
    survey = roles.survey
    assert survey is not None
    keys = {str(key): key for key in frame.columns}
    labels = [keys[name] for name in (survey.strata, survey.psu) if name is not None]
    columns = labels + ([] if survey.fpc is None else [keys[survey.fpc]])
    rows = _gathered(frame[columns or [keys[survey.weights]]], is_distinct=survey.psu is not None)
    psus, design = read_psus(survey, Frame(rows), roles.na_values)
    if survey.psu is None:
        ones = frame.assign(**{PSU_NUMBER: 1})
        return ones.assign(**{PSU_NUMBER: ones[PSU_NUMBER].cumsum() - 1}), design
    known = pd.MultiIndex.from_frame(rows[labels])
    is_first = ~known.duplicated()
    numbered = partial(_numbered, labels, known[is_first], psus[is_first])
    return frame.map_partitions(numbered, meta=frame._meta.assign(**{PSU_NUMBER: 0})), design


def count_all_clusters(frame: Any, roles: Roles) -> int:
    """It takes one pass."""
    column = [key for key in frame.columns if str(key) == roles.cluster]
    return count_clusters(Frame(_gathered(frame[column], is_distinct=True)), roles)


def _gathered(frame: Any, is_distinct: bool) -> pd.DataFrame:
    pieces = Partitions(frame).total(lambda rows: [rows.drop_duplicates() if is_distinct else rows])
    return stack(pieces) if pieces else frame._meta


def _numbered(labels: list[Any], known: pd.MultiIndex, psus: Any, partition: pd.DataFrame) -> pd.DataFrame:
    places = known.get_indexer(pd.MultiIndex.from_frame(partition[labels]))
    if places.min(initial=0) < 0:
        raise OrdformulaError(CHANGED)
    return partition.assign(**{PSU_NUMBER: psus[places]})
