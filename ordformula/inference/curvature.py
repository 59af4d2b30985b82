"""The nonlinear part of a spline or polynomial: all that its basis adds to a straight line."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.formula.compiler import arguments
from ordformula.numerics.arrays import Floats

_MOST_ROWS = 5_000  # far more than it takes to tell whether a line is in the basis


def nonlinear_contrasts(fit: Estimate, term: tuple[str, str], positions: list[int]) -> Floats | None:
    """The combinations of a term's parameters that are 0 when it is linear in its argument.

    None unless the term is one basis that contains the line, and all its parameters are estimated.
    """
    part = getattr(fit.spec, term[0])
    factor, *others = (part.learned[at] for at in dict(part.products)[term[1]])
    width = len(factor.fields or ())
    if others or width < 2 or len(positions) % width or not fit.estimated[positions].all():
        return None
    try:
        source = arguments(factor.expression.source)[0][1]
        argument = replace(factor.expression, source=source, states={}, summaries={})
        line = argument.learn(fit.rows.table, None)[1].columns
    except (OrdformulaError, IndexError, SyntaxError):  # the term is no call on one variable
        return None
    x = np.asarray(line[0], float)
    rows = np.argsort(x)[:: 1 + len(x) // _MOST_ROWS]
    x, columns = x[rows] - x[rows].mean(), np.column_stack(factor.values(fit.rows.table))[rows]
    columns = columns - columns.mean(axis=0)
    sizes = np.linalg.norm(columns, axis=0)
    slope, _, rank, _ = np.linalg.lstsq(columns / sizes, x)
    if rank < width or np.linalg.norm(columns / sizes @ slope - x) > 1e-6 * np.linalg.norm(x):
        return None
    return np.kron(null_space(slope[None]).T * sizes, np.eye(len(positions) // width))
