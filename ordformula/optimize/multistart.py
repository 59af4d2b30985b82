"""Multistart: local maximization from many starts, for longer the more local maxima it meets."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from ordformula.numerics.arrays import Bools, Floats
from ordformula.optimize.batch import End
from ordformula.optimize.newton import Result
from ordformula.optimize.optimizer import Optimizer
from ordformula.optimize.outer import maximize_jointly
from ordformula.optimize.settings import SETTINGS


class LocalMaxima(NamedTuple):
    """What a multistart found.

    Attributes:
        lead: By how much the best maximum exceeds the second best.
        are_too_many: Whether there were too many to be confident that none is higher.
        is_alone: Whether every run ended at the best maximum, or far below it.
    """

    lead: float = np.inf
    are_too_many: bool = False
    is_alone: bool = False


@dataclass
class Multistart:
    """Each run keeps its start's outer coordinates. They are freed from a new maximum that is promising.

    Attributes:
        distinct: The converged runs that found a new maximum.
    """

    optimizer: Optimizer
    free: Bools
    best: Result
    iterations: int = SETTINGS.iterations_per_start
    distinct: list[Floats] = field(default_factory=list, init=False)
    # For each value of the outer coordinates, where each run ended, or NaN if it did not converge.
    _ends: dict[bytes, list[float]] = field(default_factory=lambda: defaultdict(list), init=False)
    _runners_up: list[float] = field(default_factory=list, init=False)

    def run(self, starts: Sequence[Floats]) -> None:
        """Maximize from each start."""
        optimizer, inner = self.optimizer, self.free & self.optimizer.is_inner
        found = optimizer.maximize_each(starts, inner, self.iterations, with_fallbacks=True, known=self.best)
        ends = sorted(filter(None, found), key=lambda end: -end.value)
        for end in ends:
            if end.converged:
                self.count(end)
        ends = [end for end in ends if not end.converged]
        promising = [end.x for end in ends if self._gap(end.value) < SETTINGS.promising]
        continued = filter(None, optimizer.maximize_each(promising, inner, 2 * self.iterations))
        for end in sorted([*continued, *ends[len(promising) :]], key=lambda end: -end.value):
            self.count(end)

    def count(self, found: End) -> None:
        """Take note of where a run ended, and finish it if it is new and promising."""
        optimizer = self.optimizer
        ends, gap = self._ends[found.x[~optimizer.is_inner].tobytes()], self._gap(found.value)
        if found.value in ends or not optimizer.accepts(found):
            return
        is_new = not any(abs(self._gap(end) - gap) < SETTINGS.same_maximum for end in ends)
        ends.append(found.value if found.converged or gap > SETTINGS.irrelevant else np.nan)
        if is_new and found.converged:
            self.distinct.append(found.x)
        is_promising = gap < (SETTINGS.promising if found.converged else 0)
        if is_new and is_promising and (abs(gap) > SETTINGS.same_maximum / 4 or self._is_better(found)):
            # Far out, a slight change of shape can leave the function infinite.
            joint = maximize_jointly(optimizer, [found.x], self.free)
            self._record(joint or optimizer.maximize([found.x], self.free & optimizer.is_inner))

    def explore(self, starts: Iterable[Floats], fewest: float, most: int, effort: float = 1.0) -> None:
        """Run starts until a higher maximum is unlikely. `effort` scales the number for each maximum seen."""
        starts, count, wanted = iter(starts), 0, fewest
        while True:
            limit = most if self.best.converged else min(most, SETTINGS.starts_if_unconverged)
            more = max(math.ceil(min(wanted, limit)) - count, 0)
            # One at a time, unless they run together, since any of them may end the search.
            if not (
                batch := list(islice(starts, more if self.optimizer.batch(self.best.x) else min(more, 1)))
            ):
                return
            self.run(batch)
            count, n_maxima = count + len(batch), self.n_maxima()
            wanted = fewest if n_maxima == 1 else max(fewest, effort * SETTINGS.starts_per_maximum * n_maxima)

    def recombine(self, count: int) -> None:
        """Run from the best with some coordinates of other maxima, `count` at a time, while that gains.

        Maxima are very many when several coordinates have a few each. Chance seldom gets all of them right.
        """
        rng, inner, before = np.random.default_rng(0), self.optimizer.is_inner, None
        while before is None or self._gap(before) > SETTINGS.same_maximum:
            before, others = self.best.value, rng.choice(self.distinct, count)
            is_taken = inner & (rng.random(others.shape) < SETTINGS.share_recombined)
            self.run(list(np.where(is_taken, others, self.best.x)))

    def n_maxima(self) -> int:
        """The most at any one value of the outer coordinates. Unconverged runs count as one more."""
        counts = [1]
        for ends in self._ends.values():
            gaps = np.sort(list(map(self._gap, ends)))
            steps = np.diff(gaps[gaps < SETTINGS.irrelevant], prepend=-np.inf)
            counts.append(np.count_nonzero(steps > SETTINGS.same_maximum) + np.isnan(gaps).any())
        return int(max(counts))

    def has_second_within(self, gap: float) -> bool:
        """Whether a run converged this near the best, but elsewhere."""
        ends = (end for ends in self._ends.values() for end in ends)
        return any(SETTINGS.same_maximum < self._gap(end) < gap for end in ends)

    def summary(self) -> LocalMaxima:
        others = [value for value in self._runners_up if self._gap(value) > 10 * SETTINGS.same_maximum]
        lead, count = self.best.value - max(others, default=-np.inf), self.n_maxima()
        are_too_many = count > SETTINGS.most_starts / SETTINGS.starts_per_maximum
        return LocalMaxima(lead, are_too_many, is_alone=count == 1 and not others)

    def _gap(self, value: float) -> float:
        """The distance below the best, in units that grow with the function, as its valleys do."""
        return (self.best.value - value) / max(abs(self.best.value) / SETTINGS.gap_unit, 1)

    def _is_better(self, result: Result | End) -> bool:
        return self.optimizer.merit(result) > self.optimizer.merit(self.best) + SETTINGS.same_maximum / 2

    def _record(self, result: Result | None) -> None:
        if result is None or not self.optimizer.accepts(result):
            return
        if self._is_better(result):
            self.best, result = result, self.best
        if result.is_regular:
            self._runners_up.append(result.value)
