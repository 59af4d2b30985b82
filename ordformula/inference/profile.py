"""The profile likelihood of one parameter, and the limits at which it has fallen by a given amount."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ordformula.document import Report, Section
from ordformula.errors import OrdformulaError
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.reference import critical_value
from ordformula.inference.hypotheses import shown_position
from ordformula.inference.profile_path import ProfilePath
from ordformula.progress import progress

_TABLE_ROOT = 3.0  # the table runs to a deviance of its square, past any 99% limit
_POINTS_A_SIDE = 10


@dataclass(frozen=True, eq=False, repr=False)
class ProfileTable(Report):
    """The profile likelihood of a parameter.

    Attributes:
        name: The parameter.
        estimate: Its estimate.
        table: `value`, rising, and `deviance`: twice the fall in log-likelihood at that value.
        conf_low: The lower 95% limit.
        conf_high: The upper 95% limit.
    """

    name: str
    estimate: float
    table: pd.DataFrame
    conf_low: float
    conf_high: float

    def sections(self) -> Sequence[Section]:
        facts = {
            "Parameter": self.name,
            "Estimate": f"{self.estimate:.4g}",
            "95% interval": f"{self.conf_low:.4g} to {self.conf_high:.4g}",
        }
        return [Section("Profile likelihood", facts, self.table)]


@np.errstate(all="ignore")
def profile(fit: Estimate, name: str) -> ProfileTable:
    fit.require(Capability.LIKELIHOOD_RATIO, "A profile", 'Use confint(method="wald").')
    position = shown_position(fit, name)
    value = float(fit.values[position])
    if not fit.estimated[position] or math.isnan(value):
        raise OrdformulaError(
            f"{name!r} is held, aliased or undetermined, so it has no profile. Choose an estimated parameter."
        )
    path = ProfilePath(fit, position)
    low, high = path.limits(critical_value(0.95, np.inf))
    ends = [path.crossing(side, _TABLE_ROOT)[0] for side in (-1, 1)]
    grid = np.unique([np.linspace(path.origin, end, _POINTS_A_SIDE + 1) for end in ends])
    rows = [(path.natural(at), path.root(at) ** 2) for at in progress(grid.tolist(), "Profiling")]
    table = pd.DataFrame(rows, columns=["value", "deviance"])
    return ProfileTable(name, value, table[np.isfinite(table["deviance"])].reset_index(drop=True), low, high)
