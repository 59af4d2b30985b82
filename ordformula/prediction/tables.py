"""The columns that effects, means and their contrasts have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordformula.document.frame import ResultFrame
from ordformula.numerics.arrays import Floats
from ordformula.prediction.grid import product_positions


def joined(parts: Sequence[Mapping[str, Floats]]) -> dict[str, Floats]:
    """The columns of several sets of estimates, end to end."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def labelled(
    keys: list[pd.DataFrame], outputs: pd.Index | None, columns: Mapping[str, Floats]
) -> pd.DataFrame:
    """A row for each combination of the keys' rows and the outputs, which go in the column "level".

    A predictor that is called like another column is quoted, as in the parameters' names.
    """
    keys = keys if outputs is None else [*keys, pd.DataFrame({"level": outputs})]
    own = {*columns, *(() if outputs is None else ["level"])}
    labels: dict[str, Any] = {}
    for key, positions in zip(keys, product_positions(list(map(len, keys))), strict=True):
        is_outputs = outputs is not None and key is keys[-1]
        for name in key:
            taken = not is_outputs and (name in own or name in labels)
            labels[f"`{name}`" if taken else name] = key[name].array.take(positions)
    return ResultFrame({**labels, **{name: values.ravel() for name, values in columns.items()}})
