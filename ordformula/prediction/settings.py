"""Rows to predict for, with some predictors set by `given=`."""

import numpy as np
import pandas as pd

from ordformula.data import Coded, Table
from ordformula.data.frames import Frame
from ordformula.formula import NewRows
from ordformula.prediction.grid import replace_columns
from ordformula.prediction.sample import Sample


def with_given(sample: Sample, frame: Frame, settings: Table) -> Frame:
    """The columns that a prediction reads, at the first setting: the frame need not have those itself."""
    spec = sample.fitted.spec
    grouping = [name for term in spec.random for name in term.variables if name in frame.names]
    own = {name: frame.column(name) for name in (*spec.required, *grouping) if name not in settings}
    columns = {name: one.to_categorical() if isinstance(one, Coded) else one for name, one in own.items()}
    first = sample.frame(settings.take(np.zeros(frame.n_rows, np.intp)))
    return Frame(first.assign(**columns).set_axis(frame.index))


def at_settings(sample: Sample, rows: NewRows, settings: Table, is_labelled: bool) -> NewRows:
    """All the rows at each setting in turn. If `is_labelled`, the settings lead the index."""
    setting, row = np.indices((settings.n_rows, rows.table.n_rows)).reshape(2, -1)
    table, index = replace_columns(rows.table.take(row), settings.take(setting)), rows.index
    if is_labelled:
        setting, row = np.indices((settings.n_rows, len(index))).reshape(2, -1)
        labels, own = sample.frame(settings.take(setting)), index.take(row)
        levels = [*(labels[name] for name in labels), *map(own.get_level_values, range(own.nlevels))]
        index = pd.MultiIndex.from_arrays(levels)
    return NewRows(table, np.tile(rows.complete, settings.n_rows), index)
