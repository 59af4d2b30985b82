"""Profiles: the maximum over the other coordinates, as a function of one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from ordformula.optimize.settings import SETTINGS


class Solved(Protocol):
    @property
    def value(self) -> float: ...

    @property
    def converged(self) -> bool: ...


T = TypeVar("T", bound=Solved)


@dataclass
class Profile(Generic[T]):
    """Each place is solved once, starting from the nearest that is known.

    Attributes:
        solve: From a place and a nearby solution to the solution there; None if it is infeasible.
        solutions: Those known so far, by place.
    """

    solve: Callable[[float, T], T | None]
    solutions: dict[float, T | None]

    @property
    def feasible(self) -> dict[float, T]:
        """The solutions in order of their places."""
        return {place: found for place in sorted(self.solutions) if (found := self.solutions[place])}

    def at(self, place: float) -> T | None:
        if place not in self.solutions:
            known = self.feasible
            self.solutions[place] = self.solve(place, known[min(known, key=lambda at: abs(at - place))])
        return self.solutions[place]

    def best(self) -> T:
        return max(self.feasible.values(), key=lambda one: one.value + SETTINGS.tie * one.converged)

    def scan(self, origin: float, bounds: tuple[float, float], drop: float) -> None:
        """Solve a grid outwards on each side, until the profile is falling and `drop` below its best."""
        for distance in SETTINGS.grid:
            for side in (-1, 1):
                values = [one.value for at, one in self.feasible.items() if side * (at - origin) >= 0][::side]
                if len(values) < 2 or values[-1] >= min(values[-2], self.best().value - drop):
                    self.at(float(np.clip(origin + side * distance, *bounds)))

    def maximize(self, bounds: tuple[float, float]) -> T:
        """By Brent's method, which needs no derivatives."""
        from scipy.optimize import minimize_scalar

        def loss(place: float) -> float:
            found = self.at(place)
            return -found.value if found else 1e3 - self.best().value

        minimize_scalar(loss, bounds=bounds, options={"xatol": 2e-4, "maxiter": 25})
        return self.best()
