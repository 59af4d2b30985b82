"""A structured quasi-Newton method, for a function whose Hessian is known only in part.

See Nocedal and Wright, Numerical Optimization, sections 6.1 and 10.3.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Bordered
from ordformula.optimize.newton import Derivatives, Evaluate

_MEMORY = 8  # steps; older ones describe another place


def with_secant_updates(evaluate: Evaluate, free: Bools) -> Evaluate:
    """For one run: the given dense information, corrected by BFGS updates to fit the latest gradients."""
    steps: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    best: list[tuple[Floats, Derivatives]] = []

    def corrected(x: Floats) -> Derivatives:
        here = evaluate(x)
        if here.information is None or not here.is_finite():
            return here
        # A trial point that loses is one from which the line search will retreat.
        if not best or here.value >= best[0][1].value - 1e-13 * abs(here.value):
            if best:
                steps.append((x - best[0][0], (best[0][1].gradient - here.gradient) * free))
            best[:] = [(x, here)]
        matrix = here.information.corner.copy()
        for step, change in steps:
            expected = matrix @ step * free
            curvature, found = step @ expected, step @ change
            if curvature > 0 and found > 1e-3 * curvature:
                matrix += np.outer(change, change / found) - np.outer(expected, expected / curvature)
        return replace(here, information=Bordered.from_dense(matrix))

    return corrected
