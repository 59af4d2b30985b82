"""Each level's probability, for the rows of a table."""

import numpy as np

from ordformula.estimation.estimate import Estimate
from ordformula.formula import Table
from ordformula.numerics.arrays import Floats


@np.errstate(all="ignore")
def level_probabilities(estimate: Estimate, table: Table, random: str = "population") -> Floats:
    """A row for each level that occurs, and a column for each row of the table."""
    problem, point = estimate.problem, estimate.point
    return problem.model.probabilities(point.cuts(problem.design(table)).z, point.distribution)
