"""One pass over a Dask frame: a function of each partition, added up in a fixed order."""

import contextlib
import copy
import pickle
from collections.abc import Callable, Collection
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ordformula.design.source import add
from ordformula.errors import OrdformulaError
from ordformula.formula.scope import dumps

T = TypeVar("T")

_FAN_IN = 4


class Partitions:
    """Some columns of a Dask frame. Every pass computes them anew, so no worker keeps any rows."""

    def __init__(self, frame: Any, identifiers: Collection[str] = (), n_rows: int | None = None) -> None:
        self.frame = frame
        self.identifiers = identifiers  # columns such as the cluster, whose unused categories are not pickled
        self.n_rows = n_rows  # known after the first pass

    def __reduce__(self) -> tuple[Any, ...]:
        """A recipe for reading files is short. One with a byte for each row holds the whole source table."""
        recipe = dumps(self.frame)  # its graph may hold lambdas
        if self.n_rows is not None and len(recipe) >= self.n_rows:
            with contextlib.suppress(OSError):  # the recipe of a few rows whose files have gone
                # Dask may join small files into fewer pieces than the frame has partitions.
                divisions = self.frame.divisions if len(self) == self.frame.npartitions else None
                return _from_pieces, (self._own_rows(), divisions, self.n_rows)
        return _restore, (recipe,)

    def _own_rows(self) -> list[pd.DataFrame]:
        import dask

        pieces = [piece.copy() for piece in dask.compute(*self._pieces)]
        for key in pieces[0].select_dtypes("category"):
            if str(key) in self.identifiers:
                used = set().union(*(piece[key].unique() for piece in pieces))
                for piece in pieces:
                    labels = piece[key].cat.categories
                    piece[key] = piece[key].cat.set_categories(labels[labels.isin(used)])
        return pieces

    def __len__(self) -> int:
        return len(self._pieces)

    @cached_property
    def _pieces(self) -> list[Any]:
        return self.frame.to_delayed()

    def total(self, function: Callable[[pd.DataFrame], T | None]) -> T | None:
        """Add the results that are not None. Of several refusals, the first partition's is raised."""
        from dask import delayed

        shared = delayed([function], traverse=False)  # sent once, and not searched for Dask objects
        results = [delayed(_apply)(shared, piece, number) for number, piece in enumerate(self._pieces)]
        while len(results) > 1:
            groups = (results[start : start + _FAN_IN] for start in range(0, len(results), _FAN_IN))
            results = [delayed(_combine)(*group) for group in groups]
        result = results[0].compute()
        if isinstance(result, OrdformulaError):
            raise result
        return result


def _restore(pickled: bytes) -> Partitions:
    return Partitions(pickle.loads(pickled))


def _from_pieces(pieces: list[pd.DataFrame], divisions: Any, n_rows: int) -> Partitions:
    import dask.dataframe as dd

    frame = dd.from_map(
        pd.DataFrame, pieces, meta=pieces[0].iloc[:0], divisions=divisions, enforce_metadata=False
    )
    return Partitions(frame, n_rows=n_rows)


def _apply(shared: list[Callable[[pd.DataFrame], Any]], partition: pd.DataFrame, number: int) -> Any:
    """A refusal is returned: Dask would log a raised one as a failure, and pick among several by chance."""
    try:
        with np.errstate(all="ignore"):
            return shared[0](partition) if len(partition) else None
    except OrdformulaError as error:
        refusal = OrdformulaError(*error.args)
        refusal.add_note(f"Found in data.partitions[{number}]; any count of rows is that partition's.")
        return refusal


def _combine(*results: Any) -> Any:
    found = [result for result in results if result is not None]
    refusals = [result for result in found if isinstance(result, OrdformulaError)]
    if refusals or len(found) < 2:
        return next(iter(refusals or found), None)
    try:
        with np.errstate(all="ignore"):
            # `add` overwrites the first, which Dask keeps in case this task must run again.
            return reduce(add, found[1:], copy.deepcopy(found[0]))
    except OrdformulaError as error:
        return OrdformulaError(*error.args)


def stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join rows as `compute()` would, so that categories come in the same order."""
    from dask.dataframe.dispatch import concat

    try:
        return concat(frames, uniform=True)
    except TypeError as error:
        raise OrdformulaError(
            f"The partitions disagree about a categorical column ({error}). Give it one type for all, "
            "as with .astype(pd.CategoricalDtype([...], ordered=True))."
        ) from None
