"""The design matrix of any table."""

import numpy as np

from ordformula.data import Table
from ordformula.design.basis import Basis
from ordformula.design.rows import Encoded, Rows
from ordformula.formula import Spec
from ordformula.models.base import Model


def encode(spec: Spec, model: Model, table: Table) -> Encoded:
    """A table's columns. In a regression each cut has its own effects, so the formula's are nominal."""
    columns = spec.location.encode(table)
    if model.regression:
        return Encoded(type(columns)(table.n_rows), columns if columns.positions else None)
    nominal, scale = (
        part.encode(table) if part and part.names else None for part in (spec.nominal, spec.scale)
    )
    return Encoded(columns, nominal, scale)


def design_rows(spec: Spec, model: Model, basis: Basis, table: Table) -> Rows:
    """A table's rows in the inner basis, in their own order."""
    return encode(spec, model, table).rows(basis, np.arange(table.n_rows))
