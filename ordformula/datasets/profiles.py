"""Tables of response profiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data.frames import Frame
from ordformula.data.weights import check_weights
from ordformula.errors import OrdformulaError, listing, unknown

_MOST_ROWS = 100_000_000


def profiles_to_long(
    data: Any,
    occasions: Sequence[Any] | Mapping[Any, Any],
    count: str = "count",
    *,
    response: str = "y",
    occasion: str = "occasion",
    subject: str = "subject",
) -> pd.DataFrame:
    """Turn a table of response profiles and their counts into a row for each subject and occasion.

    Args:
        data: Any table that `ordfit` takes in memory, with a row for each profile in each group.
        occasions: The columns that hold the answers, in order. A dict also gives each occasion's value,
            as in `{"week0": 0, "week4": 4}`.
        count: The column with the number of subjects that have each profile.
        response: The name of the new column of answers.
        occasion: The name of the new column of occasions: a Categorical, unless a dict gave numbers.
        subject: The name of the new column of subjects, which are numbered from 1.

    Returns:
        A new frame, for `ordfit(..., cluster=subject)`. Other columns are copied to each of a subject's
        rows, and a missing answer gives no row.
    """
    frame = Frame(data)
    table = frame.native if frame.is_pandas else frame.native.to_pandas()
    columns = list(occasions) if pd.api.types.is_list_like(occasions) else []
    if not columns or len({*columns, count}) <= len(columns):
        raise OrdformulaError(
            "occasions= takes the columns that hold the answers, each once and without the counts, such as "
            "['t1', 't2', 't3']."
        )
    if absent := [name for name in [*columns, count] if name not in table.columns]:
        raise unknown("column", absent[0], table.columns)
    kept, new = table.drop(columns=[*columns, count]), [subject, occasion, response]
    if taken := [name for name in new if name in kept.columns or new.count(name) > 1]:
        raise OrdformulaError(
            f"The column name {listing(taken[:1])} is taken. Choose another with subject=, occasion= or "
            "response=."
        )
    counts = check_weights(frame.column(count), f"The counts in {count!r}")
    if counts.sum() * len(columns) > _MOST_ROWS:
        raise OrdformulaError(
            f"The counts in {count!r} would give {counts.sum() * len(columns):,.0f} rows, and the limit is "
            f"{_MOST_ROWS:,}. Check that count= names the right column."
        )

    profile = np.arange(len(table)).repeat(counts.astype(np.intp))
    who, when = np.nonzero(table[columns].notna().to_numpy()[profile])
    answers = pd.concat([table[name] for name in columns], ignore_index=True)
    times = pd.Series(list(occasions.values()) if isinstance(occasions, Mapping) else columns)
    if not (isinstance(occasions, Mapping) and pd.api.types.is_numeric_dtype(times)):
        times = times.astype(pd.CategoricalDtype(times.unique()))
    long = kept.iloc[profile[who]].reset_index(drop=True)
    long[subject], long[occasion] = who + 1, times.array[when]
    long[response] = answers.array[when * len(table) + profile[who]]
    return long
