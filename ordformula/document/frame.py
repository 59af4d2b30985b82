"""A pandas table with columns of long text, which pandas would cut short."""

import pandas as pd

from ordformula.document.formats import as_html, as_text
from ordformula.document.section import Section

_LONG_TEXTS = ("model", "note")


class NotedFrame(pd.DataFrame):
    """Prints every number, and then its `model` and `note` columns in full. Otherwise a plain DataFrame."""

    # pandas' own to_string and to_html set a display option of the whole process while they run.
    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        return as_html(self._sections())

    def _sections(self) -> list[Section]:
        names = [name for name in _LONG_TEXTS if name in self]
        sections = [Section(table=self.drop(columns=names))]
        for name in names:
            if texts := [f"{row}: {text}" for row, text in self[name].dropna().items() if text]:
                sections.append(Section(f"{name.capitalize()}s", remarks=texts))
        return sections


def noted(table: pd.DataFrame) -> pd.DataFrame:
    """Without its `note` column, if that says nothing."""
    return NotedFrame(table if table["note"].any() else table.drop(columns="note"))
