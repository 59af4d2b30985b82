"""The one error, the one warning, and the wording that they share."""

import difflib
import importlib
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType, ModuleType


class OrdformulaError(ValueError):
    """A request that ordformula refuses. The message names the cause and the remedy."""


class UnavailableAttribute(OrdformulaError, AttributeError):
    """A refusal from a property. `hasattr` and `getattr` with a default expect an AttributeError."""


class OrdformulaWarning(UserWarning):
    """A result that needs the user's attention."""


@dataclass(frozen=True)
class Note:
    """A remark that stands in the summary; a warning is also raised as one."""

    text: str
    is_warning: bool = False


_COLLECTED: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Give the block's `warn` messages as a list instead of raising them.

    This holds for the calling thread alone, whereas `warnings.catch_warnings` changes the whole process.
    """
    messages: list[str] = []
    token = _COLLECTED.set(messages)
    try:
        yield messages
    finally:
        _COLLECTED.reset(token)


@contextmanager
def refusing_as_attribute() -> Iterator[None]:
    """Decorates the getter of a property that may be refused."""
    try:
        yield
    except OrdformulaError as refusal:
        raise UnavailableAttribute(str(refusal)) from None


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    if (messages := _COLLECTED.get()) is not None:
        messages.append(message)
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    inside = ("ordformula", "functools", "contextlib", "numpy")  # the others wrap our functions
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in inside:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, OrdformulaWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote items for a message, cut short when there are many."""
    items = list(items)
    shown = ", ".join(repr(item.tolist() if hasattr(item, "tolist") else item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known names, or else lists them."""
    known = list(known)
    by_spelling = {str(item).casefold(): item for item in known[:10_000]}
    nearest = difflib.get_close_matches(str(name).casefold(), by_spelling, n=3)
    if nearest:
        return f"Did you mean {' or '.join(listing([by_spelling[match]]) for match in nearest)}?"
    return f"Choose from {listing(known)}." if known else "There is none to choose from."


def unknown(kind: str, name: object, known: Iterable[object]) -> OrdformulaError:
    """The error for a name that is not among the known ones."""
    return OrdformulaError(f"Unknown {kind} {listing([name])}. {suggestion(name, known)}")


def choose(kind: str, value: object, options: Collection[str]) -> str:
    """Return the value if it is one of the options."""
    if not isinstance(value, str) or value not in options:
        raise unknown(kind, value, options)
    return value


def require_flag(argument: str, value: object, hint: str = "") -> None:
    """Refuse anything but True or False: a number in that place was meant for another argument."""
    if type(value).__name__ not in ("bool", "bool_"):  # NumPy's too
        raise OrdformulaError(f"{argument}= takes True or False, not {value!r}. {hint}".strip())


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra supplies it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise OrdformulaError(
            f"This needs {module.partition('.')[0]}. Install the extra 'ordformula[{extra}]': "
            f'in a clone, run pip install ".[{extra}]".'
        ) from error
