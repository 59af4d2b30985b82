"""Pickles the caller's functions by value, without the unused columns of the tables that they read."""

import contextlib
import copy
import inspect
import io
from collections.abc import Iterator
from types import CodeType
from typing import Any

import cloudpickle
import pandas as pd

from ordformula.data.frames import Frame, is_table, own_labels


class NarrowingPickler(cloudpickle.Pickler):
    """Keeps of a table only the columns that are named in the functions that lead to it.

    A function may use columns that it does not name, so the result must be checked if `has_narrowed`.
    """

    def __init__(self) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self._names: set[str] = set()
        self._narrow: list[Any] = []
        self.has_narrowed = False

    def dumps(self, value: object) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if inspect.isfunction(value) and "-packages" not in value.__code__.co_filename:  # the caller's own
            self._names.update(_names_in(value))
        elif self._names and is_table(value) and not any(value is table for table in self._narrow):
            frame = Frame(value)
            keys = [key for name, key in frame.names.items() if name in self._names]
            if isinstance(value, pd.DataFrame):
                self._narrow.append(value[keys].set_axis(own_labels(value.index)))
            else:
                self._narrow.append(value.select(keys))
            self.has_narrowed |= len(keys) < len(frame.names)
            return copy.copy, (self._narrow[-1],)
        return super().reducer_override(value)


def _names_in(function: Any) -> Iterator[str]:
    """The attributes in a function's code, and the text in its constants, defaults and outer variables."""
    pending = [function.__code__, function.__defaults__, function.__kwdefaults__]
    with contextlib.suppress(ValueError):  # an outer variable has no value yet
        outer = inspect.getclosurevars(function)
        pending += [outer.nonlocals, outer.globals]
    seen = set()
    while pending:
        value = pending.pop()
        if isinstance(value, str | int):
            yield str(value)
        elif isinstance(value, CodeType):
            pending += [*value.co_names, *value.co_consts]
        elif isinstance(value, tuple | list | dict) and id(value) not in seen:
            seen.add(id(value))
            pending += value.values() if isinstance(value, dict) else value
