"""What a printable result is made of."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class Section:
    """Printed in this order: the title, the facts (label: text), the table with its index, the remarks."""

    title: str = ""
    facts: Mapping[str, str] | None = None
    table: pd.DataFrame | None = None
    remarks: Sequence[str] = ()


class Report(ABC):
    """Prints as text in a terminal and as HTML in a notebook. A dataclass needs `repr=False`."""

    @abstractmethod
    def sections(self) -> Sequence[Section]:
        """The content, as plain text and numbers."""
