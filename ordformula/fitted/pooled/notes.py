"""What to tell the user about the fits that were pooled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordformula.errors import Note, listing
from ordformula.fitted.model import FittedModel


def which(numbers: Sequence[int]) -> str:
    return f"imputation{'s' * (len(numbers) > 1)} {listing(numbers)}"


def pooled_notes(fits: Sequence[FittedModel]) -> tuple[Note, ...]:
    """Each fit's notes, once and with the tables in which they arose; then what those mean for the pool."""
    found: dict[Note, list[int]] = {}
    for number, fit in enumerate(fits, 1):
        for note in dict.fromkeys(fit.notes):
            found.setdefault(note, []).append(number)
    notes = [
        note if len(numbers) == len(fits) else replace(note, text=f"In {which(numbers)}: {note.text}")
        for note, numbers in found.items()
    ]
    index, layout = fits[0].index, fits[0].layout
    unbounded = np.array([fit.diagnosis.limits != 0 for fit in fits])
    if _in_only_some(unbounded):
        text = f"{_where(index, unbounded, 'has no finite estimate')}, and so no pooled one."
        notes.append(Note(text, is_warning=True))
    if _in_only_some(at_limit := np.array([fit.diagnosis.on_bound for fit in fits])):
        text = f"{_where(index, at_limit, 'is at a limit')}, and so has no pooled error."
        if at_limit[:, layout.n_inner :].any():
            text += (
                " It is the middle one of the tables' estimates, and sets the units of the effects. Their "
                "intervals take those units as known."
            )
        notes.append(Note(text, is_warning=True))
    return tuple(notes)


def _in_only_some(marks: np.ndarray) -> bool:
    return bool((marks.any(axis=0) != marks.all(axis=0)).any())


def _where(index: Sequence[str], marks: np.ndarray, state: str) -> str:
    names = [index[at] for at in np.flatnonzero(marks.any(axis=0)).tolist()]
    numbers = (np.flatnonzero(marks.any(axis=1)) + 1).tolist()
    return f"{listing(names)} {state} in {which(numbers)} of {len(marks)}"
