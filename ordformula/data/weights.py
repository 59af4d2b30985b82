"""Weights and clusters: arguments that name a column or give a value for each row."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data.frames import Frame, library_of, read_column
from ordformula.data.table import Coded, Column, spelt_numbers
from ordformula.errors import OrdformulaError, listing
from ordformula.numerics.arrays import Floats


def column_name(argument: Any) -> str | None:
    """The column that an argument names, if it names one."""
    return argument if isinstance(argument, str) else None


def source_column(argument: Any, frame: Frame) -> str | None:
    """The column that an argument is, as in weights=data["count"]."""
    name = str(getattr(argument, "name", ""))
    if name not in frame.names or not hasattr(argument, "equals"):
        return None
    column = frame.native[frame.names[name]]
    return name if type(argument) is type(column) and argument.equals(column) else None


def snapshot_argument(argument: Any, keyword: str, frame: Frame) -> Any:
    """A column's name, or a copy of an array with one value for each row."""
    if argument is None or isinstance(argument, str):
        return argument
    if (
        isinstance(argument, list | tuple)
        and len(argument) == 1 != frame.n_rows
        and isinstance(argument[0], str)
    ):
        return argument[0]
    is_array = library_of(argument) == "pyarrow" or pd.api.types.is_list_like(argument, allow_sets=False)
    is_array &= hasattr(argument, "__len__") and not isinstance(argument, dict)
    if not is_array or len(getattr(argument, "shape", " ")) != 1 or len(argument) != frame.n_rows:
        raise OrdformulaError(
            f"{keyword}= takes one column's name, or a value for each of the {frame.n_rows:,} rows."
        )
    if isinstance(argument, pd.Series):
        if (
            frame.is_pandas
            and not argument.index.equals(frame.index)
            and argument.index.isin(frame.index).all()
        ):
            raise OrdformulaError(
                f"{keyword}= has the data's index in another order. Put it in the data and give its name, "
                "or pass .to_numpy() to match by position."
            )
        return argument.reset_index(drop=True).array.copy()
    return (
        pd.Series(argument).array.copy()
        if isinstance(argument, list | tuple | range | np.ndarray)
        else copy.copy(argument)
    )


def read_argument(argument: Any, keyword: str, frame: Frame) -> Column | None:
    """The values of an argument from `snapshot_argument`."""
    if argument is None:
        return None
    if isinstance(argument, str):
        return frame.column(argument)
    if len(argument) != frame.n_rows:
        raise OrdformulaError(f"{keyword}= was an array for other rows. Give a column's name instead.")
    return read_column(pd.Series(argument) if library_of(argument) == "pandas" else argument, keyword)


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
