"""The level and power of default tests: python -m tests.validation.rates [MODULE ...] [--sweep] [--count N]

Everything is seeded. It exits with 1 if a design's rate under the null lies outside 3.5% to 6.5%; in the
sweep, which has fewer replications, outside that range by more than two Monte Carlo errors.
"""

import argparse
import importlib
import pkgutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tests.validation import designs


@dataclass(frozen=True)
class Design:
    """`p_values(rng, effect)` draws one data set and gives each test's p-value by name, NaN if withheld.

    The effect is 0 under the null and 1 under a plain alternative. For an interval, give 0 if it misses the
    truth and 1 if it covers it, and set `n_alternative` to 0.
    """

    name: str
    p_values: Callable
    n_null: int = 2000
    n_alternative: int = 200


def draws(design, effect, count, first):
    with warnings.catch_warnings(action="ignore"):
        seeds = range(first, first + count)
        return pd.DataFrame(
            [design.p_values(np.random.default_rng([seed, effect]), effect) for seed in seeds]
        )


def rates(design, count=None, first=0):
    null = draws(design, 0, count or design.n_null, first)
    alternative = draws(design, 1, min(count or np.inf, design.n_alternative), first)
    columns = {
        "design": design.name,
        "data sets": len(null),
        "withheld (%)": 100 * null.isna().mean(),
        "rejects or misses (%)": 100 * (null < 0.05).sum() / null.count(),
        "power (%)": 100 * (alternative < 0.05).mean(),
    }
    return pd.DataFrame(columns).rename_axis("test").reset_index().set_index("design")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "modules", nargs="*", default=[one.name for one in pkgutil.iter_modules(designs.__path__)]
    )
    parser.add_argument("--sweep", action="store_true")
    parser.add_argument("--only", default="", help="text in the names of the designs to run")
    parser.add_argument("--count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments, passed = parser.parse_args(argv), True
    for name in arguments.modules:
        module = importlib.import_module(f"{designs.__name__}.{name}")
        chosen = getattr(module, "SWEEP", []) if arguments.sweep else module.DESIGNS
        tables = [
            rates(one, arguments.count, arguments.first) for one in chosen if arguments.only in one.name
        ]
        if tables:
            table = pd.concat(tables)
            print(f"## {name}\n\n{table.to_markdown(floatfmt='.1f')}\n", flush=True)
            error = 100 * np.sqrt(0.05 * 0.95 / table["data sets"]) * arguments.sweep
            passed &= not ((table["rejects or misses (%)"] - 5).abs() > 1.5 + 2 * error).any()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
