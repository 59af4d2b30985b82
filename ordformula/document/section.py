"""What a printable result is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class Section:
    """Printed in this order: the title, the facts (label: text), the table with its index, the remarks.

    Attributes:
        headings: What to print above a column, if not its name.
        footer: How many of the table's last rows stand below a rule.
        indented: For each row of the table, whether its label stands beneath another's.
    """

    title: str = ""
    facts: Mapping[str, str] | None = None
    table: pd.DataFrame | None = None
    remarks: Sequence[str] = ()
    headings: Mapping[str, str] | None = None
    footer: int = 0
    indented: Sequence[bool] = ()
