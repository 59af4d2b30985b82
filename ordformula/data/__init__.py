"""Tables in, one normal form out: columns, missing values, the response and weights."""

from ordformula.data.observations import Observations
from ordformula.data.response import Response
from ordformula.data.table import Coded, Table

__all__ = ["Coded", "Observations", "Response", "Table"]
