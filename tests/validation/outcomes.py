"""How the fit of a random problem ended, and the tally of many."""

import time
import warnings

import numpy as np
import pandas as pd

from ordformula import OrdformulaError, OrdformulaWarning, ordfit

KINDS = ("crash", "NaN without a reason", "beaten", "wrong separation verdict", "wrong")
LEAST_CONVERGED = 0.7


def attempt(problem):
    """The record of a fit, and the fit if there is one. A fault reads "kind: detail"."""
    record, start = {"problem": str(problem), "fault": ""}, time.process_time()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("error")
        warnings.simplefilter("always", OrdformulaWarning)
        try:
            fit = ordfit(problem.formula, problem.data, levels=problem.levels, **problem.options)
            complete = np.isfinite(fit.params).all() and np.isfinite(fit.se).all()
        except OrdformulaError as error:
            return record | {"outcome": "refused, with the reason", "detail": str(error)}, None
        except Exception as error:
            return record | {"outcome": "crashed", "fault": f"crash: {error!r}"}, None
    record |= {"outcome": outcome(fit._estimate), "seconds": time.process_time() - start}
    if not (complete and fit.converged and np.isfinite(fit._estimate.optimum.value)) and not said:
        record["fault"] = "NaN without a reason"
    return record, fit


def outcome(estimate):
    optimum, verdict = estimate.optimum, estimate.diagnosis
    if verdict.converged:
        return "converged, at a limit or bound" if verdict.on_bound.any() else "converged"
    if optimum.maxima.are_too_many and optimum.result.converged and not verdict.limits.any():
        return "too many local maxima, and said so"
    if optimum.separation:
        return "separated, and named"
    if optimum.touching is not None:
        return "thresholds touch, and named"
    return "no finite estimate, and named" if verdict.limits.any() else "did not converge, and said so"


def report(results):
    table = pd.DataFrame(results)
    faults = table[table.fault != ""]
    kinds = faults.fault.str.partition(":")[0] if len(faults) else pd.Series()
    print(table.outcome.value_counts().rename("problems").to_markdown(), end="\n\n")
    for kind in KINDS:
        print(f"{kind}: {(kinds == kind).sum()}")
    for check, count in table.filter(like=" checked").count().items():
        print(f"{check}: {count}")
    print(f"median fit: {table.seconds.median():.3f} s; slowest: {table.seconds.max():.1f} s\n")
    for row in faults.itertuples():
        print(f"{row.problem}: {row.fault}")
    # A library that gave up on everything would have no faults either.
    return len(faults) == 0 and table.outcome.str.startswith("converged").mean() > LEAST_CONVERGED
