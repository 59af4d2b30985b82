"""A progress bar for work that turns out to be slow."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_DELAY_SECONDS = 2.0


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items. After two seconds a bar appears in a terminal or notebook; a pipe gets nothing."""
    if not ("ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())):
        yield from items
        return
    from tqdm import tqdm

    with tqdm(items, description, total, leave=False, delay=_DELAY_SECONDS) as bar:
        yield from bar
