"""Predictions for the rows of a Dask frame, partition by partition."""

from collections.abc import Callable
from typing import Any

from ordformula.data.frames import Frame, library_of
from ordformula.formula import Spec


def empty_frame(data: Any) -> Frame | None:
    """A Dask frame's columns with no rows; None for any other table."""
    return Frame(data._meta) if library_of(data) in ("dask", "dask_expr") else None


def map_frames(function: Callable[[Frame], Any], data: Any, spec: Spec) -> Any:
    """Apply a function lazily to the columns that a prediction needs."""
    empty = Frame(data._meta)
    grouping = [name for term in spec.random for name in term.variables if name in empty.names]
    for name in spec.required:
        empty.column(name)  # refuses a missing column now, not when the result is computed
    needed = [empty.names[name] for name in dict.fromkeys([*spec.required, *grouping])]
    chosen = data[needed] if needed else data
    return chosen.map_partitions(lambda partition: function(Frame(partition)), meta=function(empty))
