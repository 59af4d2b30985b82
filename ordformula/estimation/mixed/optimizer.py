"""Newton's method for an approximate integral, which can be rough and whose cheap information can be poor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ordformula.estimation.crossing import Ordered
from ordformula.estimation.objective import Likelihood, Optimizer, differentiate
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Bordered
from ordformula.numerics.newton import INFEASIBLE, Derivatives, Result, newton

_FIRST_STEPS, _STEPS_A_ROUND, _MOST_ROUNDS = 15, 8, 8
_SPARE_TRIALS = 8  # in a round, for the steps that must be shortened
_FINEST = 1e-11  # a tolerance that leaves 3e-6 of a standard error, far less than the integral does
_STUCK = 1e-3  # a round's gain

Evaluate = Callable[[Floats], Derivatives]


class QuadratureOptimizer(Optimizer):
    """Climbs in short rounds while they gain. After the first, the exact information corrects the cheap."""

    def maximize(
        self, starts: Sequence[Floats], free: Bools, tolerance: float | None = None, iterations: int = 150
    ) -> Result | None:
        marginal: Any = self.objective.objective if isinstance(self.objective, Ordered) else self.objective
        if isinstance(marginal, Likelihood):  # the fixed part, climbed for a start
            return super().maximize(starts, free, tolerance, iterations)
        enough = tolerance or max(self.tolerance, _FINEST)
        cheap = partial(differentiate, self.objective, self.parameters, free)

        def one_round(evaluate: Evaluate, x: Floats, steps: int) -> Result | None:
            rationed = _Rationed(evaluate, steps + _SPARE_TRIALS)
            return newton(rationed, x, free, self.parameters.bounds, enough, steps)

        firsts = (one_round(cheap, x, min(iterations, _FIRST_STEPS)) for x in starts)
        result = next(filter(None, firsts), None)
        for _ in range(min(_MOST_ROUNDS, (iterations - _FIRST_STEPS) // _STEPS_A_ROUND)):
            if result is None or result.converged or marginal.runs_away(self.parameters.point(result.x)):
                break
            # Where points can still be added, they are the better remedy.
            evaluate = cheap if marginal.is_refinable else self._corrected(cheap, result.x, free)
            before, result = result, one_round(evaluate, result.x, _STEPS_A_ROUND) or result
            if result.value < before.value + _STUCK:
                break
        return result

    def _corrected(self, cheap: Evaluate, at: Floats, free: Bools) -> Evaluate:
        """With what the information lacks at one place added everywhere."""
        exact = differentiate(with_exact_information(self.objective), self.parameters, free, at).information
        rough = cheap(at).information
        if exact is None or rough is None:
            return cheap
        lack = Bordered.from_dense(exact.corner - rough.corner)

        def corrected(x: Floats) -> Derivatives:
            here = cheap(x)
            return replace(here, information=here.information and here.information + lack)

        return corrected


def with_exact_information(objective: Any) -> Any:
    if isinstance(objective, Ordered):
        return replace(objective, objective=with_exact_information(objective.objective))
    return replace(objective, exact=True)


@dataclass
class _Rationed:
    """Tries only so many places. At a jump in the approximation, every step would be shortened many times."""

    evaluate: Evaluate
    most: int
    tried: set[bytes] = field(default_factory=set)

    def __call__(self, x: Floats) -> Derivatives:
        if len(self.tried) < self.most:
            self.tried.add(x.tobytes())
        return self.evaluate(x) if x.tobytes() in self.tried else INFEASIBLE
