"""A pandas table with columns of long text, which pandas would cut short."""

import pandas as pd

from ordformula.document.cells import one_line
from ordformula.document.formats import wrap

_LONG_TEXTS = ("model", "note")


class NotedFrame(pd.DataFrame):
    """Prints every number, and then its `model` and `note` columns in full. Otherwise a plain DataFrame."""

    def __repr__(self) -> str:
        names = [name for name in _LONG_TEXTS if name in self]
        lines = [self.drop(columns=names).to_string()]
        for name in names:
            texts = self[name].dropna().items()
            found = [wrap(one_line(text), f"  {one_line(row)}: ") for row, text in texts if text]
            lines += [f"{name.capitalize()}s", *found] if found else []
        return "\n".join(lines)

    def _repr_html_(self) -> str | None:
        with pd.option_context("display.max_colwidth", None):
            return pd.DataFrame(self)._repr_html_()


def noted(table: pd.DataFrame) -> pd.DataFrame:
    """Without its `note` column, if that says nothing."""
    return NotedFrame(table if table["note"].any() else table.drop(columns="note"))
