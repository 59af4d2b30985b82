"""Notices frequencies that were meant to count whole subjects, as in a table of response profiles."""

import numpy as np
import pandas as pd

from ordformula.errors import Note
from ordformula.formula import Dataset
from ordformula.numerics.arrays import Floats, Ints


def frequency_spans(clusters: Ints, frequency: Floats) -> pd.DataFrame:
    """For each cluster's code: its lowest and highest frequency, and its number of rows."""
    n_rows = np.bincount(clusters)
    lowest, highest = np.full(len(n_rows), np.inf), np.zeros(len(n_rows))
    np.minimum.at(lowest, clusters, frequency)
    np.maximum.at(highest, clusters, frequency)
    return pd.DataFrame({"lowest": lowest, "highest": highest, "n_rows": n_rows})


def joined_spans(parts: list[pd.DataFrame | None]) -> pd.DataFrame:
    """The spans of several batches of rows, matched by their index."""
    by_cluster = pd.concat(parts).groupby(level=0, sort=False)
    return by_cluster.agg({"lowest": "min", "highest": "max", "n_rows": "sum"})


def subject_count_notes(dataset: Dataset) -> list[Note]:
    """Warn of frequencies that differ between clusters and never within one."""
    rows = dataset.rows
    if dataset.request.weights is None or rows.cluster is None or rows.frequency is None:
        return []
    spans = getattr(dataset, "frequency_spans", None)  # a Dask frame's, whose `rows` are merged or sampled
    spans = frequency_spans(rows.cluster, rows.frequency) if spans is None else spans
    lowest, highest, n_rows = spans.to_numpy()[spans["n_rows"] > 0].T
    if (lowest != highest).any() or not np.ptp(lowest) or n_rows.max() < 2:
        return []
    text = (
        "weights= is the same in all of a cluster's rows, so it may count whole subjects. It was taken to "
        "repeat rows within one subject, which gives other standard errors. If it counts subjects, give each "
        "its own rows, as profiles_to_long() does; if it is a survey weight, use sampling_weights=."
    )
    return [Note(text, is_warning=True)]
