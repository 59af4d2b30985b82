"""An MkDocs hook that reads an escaped pipe in a table's code as a pipe, as GitHub does."""

import re


def on_page_content(content, **_):
    return re.sub(r"<td>.*?</td>", lambda cell: cell[0].replace("\\|", "|"), content)
