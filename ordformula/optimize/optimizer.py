"""The one entry to local maximization."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ordformula.numerics.arrays import Bools, Floats
from ordformula.optimize.batch import End, EvaluateBatch, is_far_below, newton_batch
from ordformula.optimize.bundle import bundle_method
from ordformula.optimize.newton import Derivatives, Evaluate, Result, newton
from ordformula.optimize.settings import SETTINGS


@dataclass(frozen=True, eq=False, kw_only=True)
class Optimizer(ABC):
    """A function of a vector x, and the local method that maximizes it.

    The inner coordinates have analytic derivatives. The few outer ones can be profiled.

    Attributes:
        tolerance: For the Newton decrement.
        barrier: The weight of the log barrier that `derivatives` adds, to keep x feasible.
    """

    tolerance: float
    barrier: float = 0.0

    @property
    @abstractmethod
    def bounds(self) -> tuple[Floats, Floats]: ...

    @property
    @abstractmethod
    def is_inner(self) -> Bools: ...

    @abstractmethod
    def derivatives(self, free: Bools, x: Floats) -> Derivatives:
        """The entries of outer coordinates that are not free may be left at 0."""

    @abstractmethod
    def default_start(self, x: Floats) -> Floats:
        """A point at which the function is finite, with the outer coordinates of x."""

    def function(self, free: Bools) -> Evaluate:
        """What one run evaluates."""
        return partial(self.derivatives, free)

    def batch(self, x: Floats) -> EvaluateBatch | None:
        """The function at many points with the outer coordinates of x, if that is quicker than one by one."""
        return None

    def has_kinks(self, x: Floats) -> bool:
        """Whether the gradient can jump, at the outer coordinates of x."""
        return False

    def accepts(self, result: Result | End) -> bool:
        """Whether a run ended where the function's value counts."""
        return True

    def merit(self, result: Result | End) -> float:
        """The order of preference among runs: of two that tie, the one that converged."""
        return result.value + SETTINGS.tie * result.converged

    def maximize(
        self,
        starts: Iterable[Floats],
        free: Bools,
        tolerance: float | None = None,
        iterations: int = SETTINGS.iterations,
    ) -> Result | None:
        """Maximize from the first start at which the function is finite; None if there is none."""
        tolerance = tolerance or self.tolerance
        for x in starts:
            evaluate, has_kinks = self.function(free), self.has_kinks(x)
            most = min(iterations, SETTINGS.iterations_before_bundle) if has_kinks else iterations
            if result := newton(evaluate, x, free, self.bounds, tolerance, most):
                if has_kinks and not result.converged and not (free & ~self.is_inner).any():
                    return bundle_method(evaluate, result, tolerance, 3 * (iterations - most))
                return result
        return None

    def maximize_each(
        self,
        starts: Sequence[Floats],
        inner: Bools,
        iterations: int,
        *,
        with_fallbacks: bool = False,
        known: Result | None = None,
        tolerance: float = SETTINGS.rough_tolerance,
        floor: float = -np.inf,
    ) -> list[End | None]:
        """A rough run from each start, in `inner` coordinates.

        `known` is a maximum that many will reach. An end below the `floor` is of no use.
        """
        ends: dict[int, End | None] = {}
        outer = [x[~self.is_inner].tobytes() for x in starts]
        for key in dict.fromkeys(outer):
            runs = [run for run, own in enumerate(outer) if own == key]
            if not (evaluate := self.batch(first := starts[runs[0]])):
                for run in runs:
                    tried = self.with_fallbacks(starts[run]) if with_fallbacks else [starts[run]]
                    ends[run] = self._rough_run(tried, inner, tolerance, iterations, floor)
                continue
            is_known = (
                known
                and known.is_regular
                and np.array_equal(known.moving, inner)
                and known.x[~self.is_inner].tobytes() == key
            )
            batch = newton_batch(
                evaluate, np.array([starts[run] for run in runs]), inner, tolerance, iterations,
                self.default_start(first) if with_fallbacks else None, known if is_known else None, floor,
            )  # fmt: skip
            ends.update(zip(runs, batch, strict=True))
        return [ends[run] for run in range(len(starts))]

    def _rough_run(
        self, starts: Iterable[Floats], free: Bools, tolerance: float, iterations: int, floor: float
    ) -> End | None:
        first = SETTINGS.iterations_before_floor if floor > -np.inf else iterations
        found = self.maximize(starts, free, tolerance, first)
        if found and not found.converged and first < iterations:
            is_low = found.factored.definite and is_far_below(floor, found.value, found.decrement)
            found = found if is_low else self.maximize([found.x], free, tolerance, iterations - first)
        return End.of(found) if found else None

    def with_fallbacks(self, x: Floats) -> Iterator[Floats]:
        """x, then points ever nearer to the default start, in case the function is not finite at x."""
        yield x
        default = self.default_start(x)
        yield from (default + share * (x - default) for share in (0.8, 0.4, 0.1, 0))

    def maximize_with_barrier(self, start: Floats, free: Bools) -> tuple[Self, Result | None]:
        """The interior-point method: follow the central path until the barrier has no effect on the value."""
        optimizer, starts, result = self, [start], None
        for barrier in SETTINGS.barriers:
            optimizer = replace(self, barrier=barrier)
            if (result := optimizer.maximize(starts, free, max(1e-3 * barrier, 1e-10))) is None:
                break
            starts.insert(0, result.x)  # Newton's last step is not checked, and may end just outside
        return optimizer, result
