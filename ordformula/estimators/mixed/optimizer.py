"""Newton's method for an approximate integral, which may not be smooth and whose Hessian can be poor."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from ordformula.design.point import Point
from ordformula.estimators.objective import Objective
from ordformula.estimators.optimizer import ModelOptimizer
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Bordered
from ordformula.optimize.batch import End
from ordformula.optimize.newton import INFEASIBLE, Derivatives, Evaluate, Result, newton
from ordformula.optimize.settings import SETTINGS

_FIRST_STEPS, _STEPS_A_ROUND, _MOST_ROUNDS = 15, 8, 8
_SPARE_TRIALS = 8  # in a round, for the line search
_FINEST = 1e-11  # a tolerance that leaves 3e-6 of a standard error, far less than the integral does
_LEAST_GAIN = 1e-3  # of a round that is worth another


@dataclass(frozen=True, eq=False, kw_only=True)
class QuadratureOptimizer(ModelOptimizer):
    """Short rounds of Newton's method, while they gain.

    Attributes:
        exact: The objective with an exact Hessian, which corrects the cheap one after the first round. None
            where more quadrature points are the better remedy.
        diverges: Whether the variances are running to infinity.
        is_provisional: Whether a finer rule is sure to follow, so that a rough maximum will do.
    """

    exact: Objective | None
    diverges: Callable[[Point], bool]
    is_provisional: bool

    def accepts(self, result: Result | End) -> bool:
        """A run that did not converge may be at a pole of the approximation, so its value means little."""
        return result.converged and super().accepts(result)

    def merit(self, result: Result | End) -> float:
        return result.value + result.converged

    def maximize(
        self,
        starts: Iterable[Floats],
        free: Bools,
        tolerance: float | None = None,
        iterations: int = SETTINGS.iterations,
    ) -> Result | None:
        finest = SETTINGS.rough_tolerance if self.is_provisional else _FINEST
        enough, cheap = tolerance or max(self.tolerance, finest), partial(self.derivatives, free)

        def one_round(evaluate: Evaluate, x: Floats, steps: int) -> Result | None:
            return newton(_Budgeted(evaluate, steps + _SPARE_TRIALS), x, free, self.bounds, enough, steps)

        result = next(
            filter(None, (one_round(cheap, x, min(iterations, _FIRST_STEPS)) for x in starts)), None
        )
        for _ in range(min(_MOST_ROUNDS, (iterations - _FIRST_STEPS) // _STEPS_A_ROUND)):
            if result is None or result.converged or self.diverges(self.parameters.point(result.x)):
                break
            before, result = (
                result,
                one_round(self._corrected(result.x, free), result.x, _STEPS_A_ROUND) or result,
            )
            if result.value < before.value + _LEAST_GAIN:
                break
        return result

    def _corrected(self, at: Floats, free: Bools) -> Evaluate:
        """With the cheap Hessian's error at one point subtracted everywhere."""
        cheap = partial(self.derivatives, free)
        if self.exact is None:
            return cheap
        exact = replace(self, objective=self.exact).derivatives(free, at).information
        if exact is None or (rough := cheap(at).information) is None:
            return cheap
        error = Bordered.from_dense(exact.corner - rough.corner)

        def corrected(x: Floats) -> Derivatives:
            here = cheap(x)
            return replace(here, information=here.information and here.information + error)

        return corrected


@dataclass
class _Budgeted:
    """Evaluates only so many points. At a jump in the approximation, every line search would be long."""

    evaluate: Evaluate
    most: int
    tried: set[bytes] = field(default_factory=set)

    def __call__(self, x: Floats) -> Derivatives:
        if len(self.tried) < self.most:
            self.tried.add(x.tobytes())
        return self.evaluate(x) if x.tobytes() in self.tried else INFEASIBLE
