"""The one entry to local maximization."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from ordformula.numerics.arrays import Bools, Floats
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

    def has_kinks(self, x: Floats) -> bool:
        """Whether the gradient can jump, at the outer coordinates of x."""
        return False

    def accepts(self, result: Result) -> bool:
        """Whether a run ended where the function's value counts."""
        return True

    def merit(self, result: Result) -> float:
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
