"""Problems that once went wrong, stored so that no change to a generator or to NumPy can alter them.

`cases.json` gives each case's formula, options and highest known log-likelihood (for WLS, minus half the
least chi-square; null where none is known). `NAME.npz` holds the columns that it uses, exact to the bit.
tests/estimation/test_local_maxima.py fits every case that has a height. To add a problem of the validation:

    python -m tests.hard_cases NAME PART SEED [--highest VALUE]

`add` stores any other data.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ordformula import ordfit

FOLDER = Path(__file__).parent
INDEX = FOLDER / "cases.json"


@dataclass(frozen=True)
class Case:
    formula: str
    data: pd.DataFrame
    options: dict
    highest: float | None

    def fit(self, **changes):
        return ordfit(self.formula, self.data, **self.options | changes)

    def height(self, fit):
        """What `highest` is compared with."""
        return -fit.gof().statistic / 2 if self.options.get("method") == "wls" else fit.loglik


def index():
    return json.loads(INDEX.read_text())


def load(name):
    with np.load(FOLDER / f"{name}.npz") as columns:
        return Case(data=pd.DataFrame(dict(columns)), **index()[name])


def add(name, formula, data, options, highest):
    """Store a case, or replace the one of that name."""
    words = re.findall(r"\w+", f"{formula} {list(options.values())}")
    columns = {column: np.array(data[column].tolist()) for column in data if column in words}
    np.savez_compressed(FOLDER / f"{name}.npz", **columns)
    cases = index() | {name: {"formula": formula, "options": options, "highest": highest}}
    lines = [f"{json.dumps(key)}: {json.dumps(cases[key])}" for key in sorted(cases)]
    INDEX.write_text("{\n" + ",\n".join(lines) + "\n}\n")
