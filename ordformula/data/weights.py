"""Weights and clusters: arguments that name a column or give a value for each row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ordformula.data.frames import Frame, own_labels, read_column
from ordformula.data.libraries import for_pandas, library_of, own_copy
from ordformula.data.missing import Values, read_without
from ordformula.data.survey_columns import Survey
from ordformula.data.table import Coded, Column, spelt_numbers
from ordformula.errors import OrdformulaError, listing
from ordformula.numerics.arrays import Floats

ROW_ARGUMENTS = ("weights", "sampling_weights", "cluster")


class Condition(Protocol):
    """What `subset=` becomes once its names are resolved."""

    @property
    def variables(self) -> tuple[str, ...]: ...

    def evaluate(self, frame: Frame, na_values: Mapping[str, Values]) -> Floats:
        """For each row 1 or 0, or NaN where it is undefined."""
        ...


@dataclass(frozen=True, eq=False)
class Roles:
    """The `ROW_ARGUMENTS`, each a column's name or an array, and which rows to fit.

    With a `survey`, `sampling_weights` are its weights, and `cluster` numbers its PSUs once they are read.
    """

    weights: Any
    sampling_weights: Any
    cluster: Any
    missing: str
    na_values: Mapping[str, Values]
    survey: Survey | None = None
    subset: Condition | None = None

    @property
    def columns(self) -> list[str]:
        """The columns that they name."""
        names = [name for keyword in ROW_ARGUMENTS if isinstance(name := getattr(self, keyword), str)]
        return [
            *names,
            *(self.survey.columns if self.survey else ()),
            *(self.subset.variables if self.subset else ()),
        ]

    def read(self, keyword: str, frame: Frame) -> Column | None:
        """The values of one of the arguments."""
        if (argument := getattr(self, keyword)) is None:
            return None
        if isinstance(argument, str):
            return read_without(frame, argument, self.na_values)
        if len(argument) != frame.n_rows:
            raise OrdformulaError(f"{keyword}= was an array for other rows. Give a column's name instead.")
        return read_column(pd.Series(argument, copy=False), keyword)


def source_column(argument: Any, frame: Frame) -> str | None:
    """The column that an argument is, as in weights=data["count"]."""
    name = str(getattr(argument, "name", ""))
    if name not in frame.names or not hasattr(argument, "equals"):
        return None
    column = frame.native[frame.names[name]]
    return name if type(argument) is type(column) and argument.equals(column) else None


def snapshot_argument(argument: Any, keyword: str, frame: Frame) -> Any:
    """A column's name, or an array that shares no memory or labels with the caller's table."""
    if argument is None or isinstance(argument, str):
        return argument
    is_single = isinstance(argument, list | tuple) and len(argument) == 1 != frame.n_rows
    if is_single and isinstance(argument[0], str):
        return argument[0]
    is_array = library_of(argument) == "pyarrow" or pd.api.types.is_list_like(argument, allow_sets=False)
    is_array &= hasattr(argument, "__len__") and not isinstance(argument, dict)
    if not is_array or len(getattr(argument, "shape", " ")) != 1 or len(argument) != frame.n_rows:
        raise OrdformulaError(
            f"{keyword}= takes one column's name, or a value for each of the {frame.n_rows:,} rows."
        )
    index = argument.index if isinstance(argument, pd.Series) and frame.is_pandas else frame.index
    if not index.equals(frame.index) and index.isin(frame.index).all():
        raise OrdformulaError(
            f"{keyword}= has the data's index in another order. Put it in the data and give its name, "
            "or pass .to_numpy() to match by position."
        )
    return own_copy(own_labels(pd.Series(for_pandas(argument), copy=False).array))


def check_weights(column: Column, what: str, must_be_whole: bool = True) -> Floats:
    """Counts or weights as floats, or an error that begins with `what`."""
    if isinstance(column, Coded):
        column, odd = spelt_numbers(column)
        if odd:
            raise OrdformulaError(
                f"{what} must be numbers, but include {listing(odd)}. Convert them with pd.to_numeric."
            )
    values = column.astype(np.float64, copy=False)
    faults = {"missing": np.isnan(values), "infinite": np.isinf(values), "negative": values < 0}
    for fault, rows in faults.items():
        if rows.any():
            raise OrdformulaError(
                f"{what} are {fault} in {rows.sum():,} of the rows. Correct or drop those rows."
            )
    if not must_be_whole:
        return values
    whole = np.rint(values)
    # A count computed as a share times a total may be off in its last digits.
    if (fractional := np.abs(values - whole) > 1e-12 * whole).any():
        raise OrdformulaError(
            f"{what} are frequencies, so they must be whole numbers, not {values[fractional][0]:.10g}. "
            "For survey weights use sampling_weights=."
        )
    if whole.max(initial=0) > 2**53:
        raise OrdformulaError(f"{what} exceed 2^53, the largest count that is stored exactly.")
    return whole
