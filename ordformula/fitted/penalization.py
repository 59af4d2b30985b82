"""What a penalized fit adds to a fitted model."""

from dataclasses import dataclass
from typing import NamedTuple


class ChiSquare(NamedTuple):
    statistic: float
    df: float


class Smooth(NamedTuple):
    """One curve of an s() term: its parameters, and the tests that it is flat and that it is a line."""

    name: str
    positions: tuple[int, ...]
    edf: float
    whole: ChiSquare
    nonlinear: ChiSquare


@dataclass(frozen=True, eq=False)
class Penalization:
    """The fitted model's own `value` is the penalized objective.

    Attributes:
        name: The value of `penalty=`, or without one "smooth terms".
        loglik: The plain log-likelihood at the estimate.
        edf: The effective degrees of freedom of the whole model, thresholds included.
        strength: None for a penalty that has none.
        chosen_by: How the strength came from the data, as "the marginal likelihood"; empty if it was given.
    """

    name: str
    loglik: float
    edf: float
    strength: float | None = None
    chosen_by: str = ""
    smooths: tuple[Smooth, ...] = ()

    def describe(self) -> str:
        if self.strength is None:
            return self.name
        origin = f"chosen by {self.chosen_by}" if self.chosen_by else "given"
        return f"{self.name}, strength {self.strength:.4g} ({origin})"
