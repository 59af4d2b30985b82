"""Each level's probability, for the rows of a table."""

import numpy as np

from ordformula.estimation.estimate import Estimate
from ordformula.formula import Table
from ordformula.numerics.arrays import Floats
from ordformula.prediction.delta import Faults
from ordformula.prediction.predictor import Predictor
from ordformula.prediction.ranking import each_level


@np.errstate(all="ignore")
def level_probabilities(estimate: Estimate, table: Table, random: str = "population") -> Floats:
    """A row for each level that occurs, and a column for each row of the table.

    A row for which the model gives no distribution is NaN, without a warning.
    """
    return each_level(Predictor.of(estimate, random), Faults()).by_row(table, None)[0]
