"""Numbers, matrices, labels and constants in strict JSON."""

import datetime
import math
import zoneinfo
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from ordformula.errors import OrdformulaError
from ordformula.numerics.arrays import Bools, Floats, Ints

Json: TypeAlias = dict[str, Any]


def expect(condition: Any, what: str) -> None:
    """Stop reading a file whose parts do not fit together. `file.load` words the error."""
    if not condition:
        raise ValueError(what)


def write_numbers(values: Any) -> Any:
    """A number or nested lists of them, with the texts "Infinity", "-Infinity" and "NaN"."""
    array = np.asarray(values, dtype=np.float64)
    if np.isfinite(array).all():
        return array.tolist()
    spelt = array.astype(object)
    spelt[np.isnan(array)], spelt[array == np.inf], spelt[array == -np.inf] = "NaN", "Infinity", "-Infinity"
    return spelt.tolist()


def read_numbers(data: Any, *shape: int | None) -> Floats:
    """An array of this shape, in which None stands for any length."""
    array = np.array(data, dtype=np.float64)
    if array.shape == (0,) and len(shape) > 1:
        array = array.reshape(0, *(length or 0 for length in shape[1:]))
    fits = array.ndim == len(shape) and all(b in (None, a) for a, b in zip(array.shape, shape, strict=True))
    expect(fits, f"an array has the shape {array.shape}, not {shape}")
    return array


def write_positions(mask: Bools) -> list[int]:
    return np.flatnonzero(mask).tolist()


def read_positions(data: Any, size: int) -> Ints:
    expect(all(type(at) is int and 0 <= at < size for at in data), "a position is out of range")
    return np.array(data, dtype=np.intp)


def read_mask(data: Any, size: int) -> Bools:
    return np.isin(np.arange(size), read_positions(data, size))


def write_sparse(matrix: Any) -> Json | None:
    if matrix is None:
        return None
    entries = sparse.coo_array(matrix)
    rows, columns = entries.row.tolist(), entries.col.tolist()
    return {"rows": rows, "columns": columns, "values": write_numbers(entries.data)}


def read_sparse(data: Json | None, n_rows: int, n_columns: int) -> Any:
    if data is None:
        return None
    places = read_positions(data["rows"], n_rows), read_positions(data["columns"], n_columns)
    return sparse.csr_array((read_numbers(data["values"], None), places), (n_rows, n_columns))


def write_labels(labels: Iterable[Any]) -> list[Any]:
    return list(map(write_value, labels))


def read_labels(data: list[Any]) -> tuple[Any, ...]:
    expect(isinstance(data, list), "labels are not a list")
    return tuple(map(read_value, data))


def write_value(value: Any) -> Any:
    """A label or a constant. What JSON has no type for is an object that names its own."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Index([value])[0]
    elif isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, list):
        return write_labels(value)
    for name, (kind, write, _) in _TYPES.items():
        if isinstance(value, kind):
            return {"type": name, "value": write(value)}
    raise OrdformulaError(
        f"A value of the type {type(value).__name__} cannot be saved. Use numbers, text or dates, or lists, "
        "dicts or arrays of them."
    )


def read_value(data: Any) -> Any:
    if isinstance(data, dict):
        return _TYPES[data["type"]][2](data["value"])
    return list(read_labels(data)) if isinstance(data, list) else data


def _write_time(value: datetime.datetime) -> list[Any]:
    zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)  # zoneinfo's, or pytz's
    return [value.isoformat(), zone]


def _read_time(data: list[Any]) -> pd.Timestamp:
    time = pd.Timestamp(data[0])
    return time if data[1] is None else time.tz_convert(zoneinfo.ZoneInfo(data[1]))


def _write_pairs(value: Any) -> list[Any]:
    return [write_labels(pair) for pair in value.items()]


def _read_series(data: list[Any]) -> pd.Series:
    pairs = list(map(read_labels, data))
    return pd.Series([value for _, value in pairs], [key for key, _ in pairs])


def _write_array(value: Any) -> Any:
    return [_write_array(row) for row in value] if np.ndim(value) > 1 else write_labels(np.atleast_1d(value))


def _read_array(data: list[Any]) -> Any:
    array = np.array(read_value(data))
    return array if array.dtype.kind in "biuf" else np.array(read_value(data), dtype=object)


# By its name in a file: the class, and how to write and read the value. A subclass stands before its base.
_TYPES: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, write_numbers, float),
    "decimal": (Decimal, str, Decimal),
    "timestamp": (datetime.datetime, _write_time, _read_time),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda value: pd.Timedelta(value).isoformat(), pd.Timedelta),
    "period": (pd.Period, lambda value: [str(value), value.freqstr], lambda data: pd.Period(*data[:2])),
    "interval": (
        pd.Interval,
        lambda value: write_labels([value.left, value.right, value.closed]),
        lambda data: pd.Interval(*read_labels(data)),
    ),
    "tuple": (tuple, write_labels, read_labels),
    "set": (
        set | frozenset,
        lambda value: write_labels(sorted(value, key=repr)),
        lambda data: set(read_labels(data)),
    ),
    "range": (range, lambda value: [value.start, value.stop, value.step], lambda data: range(*data)),
    "mapping": (dict, _write_pairs, lambda data: dict(map(read_labels, data))),
    "series": (pd.Series, _write_pairs, _read_series),
    "array": (np.ndarray | pd.Index, _write_array, _read_array),
}
