"""What differs between the columns of pandas, Polars and Arrow: their types, and how they share memory."""

import graphlib
import itertools
from typing import Any

import numpy as np
import pandas as pd


def library_of(value: object) -> str:
    """The package that a value's type comes from, found without importing any."""
    return type(value).__module__.partition(".")[0]


def for_pandas(values: Any) -> Any:
    """A Polars or Arrow column as pandas would hold it; anything else as it is."""
    if isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
        if str(values.dtype).startswith(("dictionary", "string_view")):
            return _from_arrow(pd.array(values).__arrow_array__())
    elif library_of(values) == "pyarrow":
        return _from_arrow(values)
    elif library_of(values) == "polars":
        return _from_polars(values)
    return values


def own_copy(values: Any) -> Any:
    """A column in memory of its own. Polars and Arrow wrap NumPy arrays, which their owner can change."""
    if library_of(values) == "polars":
        return values.gather(np.arange(len(values)))
    if library_of(values) == "pyarrow":
        import pyarrow as pa

        # Chunk by chunk, as joining them would merge their dictionaries.
        return pa.chunked_array([pa.concat_arrays([chunk]) for chunk in _chunks(values)], values.type)
    if isinstance(values.dtype, pd.ArrowDtype):
        return pd.arrays.ArrowExtensionArray(own_copy(pd.array(values).__arrow_array__()))
    return values.copy()


def _chunks(values: Any) -> list[Any]:
    return getattr(values, "chunks", [values])


def _from_arrow(values: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_dictionary(values.type) and _chunks(values):
        return _from_dictionaries(_chunks(values), values.type.ordered)
    return values.to_pandas().array


def _from_dictionaries(chunks: list[Any], ordered: bool) -> pd.Categorical:
    """Each chunk has a dictionary of its own, which may hold nulls and repeats."""
    dictionaries = [pd.Index(chunk.dictionary.to_pandas()) for chunk in chunks]
    orders = list(dict.fromkeys(tuple(labels.dropna().unique()) for labels in dictionaries))
    common = _common_order(orders)
    categories = pd.Index(sorted(set().union(*orders)) if common is None else common)
    codes = [
        np.append(categories.get_indexer(labels), -1)[chunk.indices.cast("int64").fill_null(-1).to_numpy()]
        for chunk, labels in zip(chunks, dictionaries, strict=True)
    ]
    return pd.Categorical.from_codes(np.concatenate(codes), categories, ordered and common is not None)


def _common_order(orders: list[tuple[Any, ...]]) -> tuple[Any, ...] | None:
    """The order of all the labels that agrees with each of the given ones, if there is exactly one."""
    if len(orders) == 1:
        return orders[0]
    steps = {step for order in orders for step in itertools.pairwise(order)}
    sorter: Any = graphlib.TopologicalSorter({label: () for order in orders for label in order})
    for lower, higher in steps:
        sorter.add(higher, lower)
    try:
        common = tuple(sorter.static_order())
    except graphlib.CycleError:
        return None
    return common if steps.issuperset(itertools.pairwise(common)) else None


def factorize_polars(values: Any) -> tuple[Any, list[str]]:
    """The codes and labels of text, with no Python string made for each row."""
    import polars as pl

    text = values.cast(pl.String)
    labels = text.drop_nulls().unique()
    return _enum_codes(text.cast(pl.Enum(labels))), labels.to_list()


def _enum_codes(values: Any) -> Any:
    return values.to_physical().cast(int).fill_null(-1).to_numpy()


def _from_polars(values: Any) -> Any:
    import polars as pl

    if values.dtype == pl.Enum:
        return pd.Categorical.from_codes(_enum_codes(values), values.dtype.categories.to_list(), ordered=True)
    if values.dtype == pl.Categorical:
        values = values.cast(pl.String)
    if zone := getattr(values.dtype, "time_zone", None):  # NumPy's times are in UTC
        return pd.DatetimeIndex(values.to_numpy(), tz="UTC").tz_convert(zone).array
    if values.dtype == pl.Date:
        return values.to_numpy().astype(object)
    if str(values.dtype) in ("Int128", "UInt128"):  # NumPy has no such integers
        narrow = values.cast(pl.Int64, strict=False)
        if narrow.null_count() > values.null_count():
            return np.array(values.to_list(), dtype=object)
        values = narrow
    return values.to_list() if values.dtype.is_nested() else values.to_numpy()
