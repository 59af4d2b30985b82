"""Fits that are hard for their size, beside a peer or beside the like fit that shows what they need."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from ordformula import OrdformulaWarning, datasets, ordfit
from tests.benchmarks.peers import best_time, time_peer
from tests.benchmarks.workloads import WORKLOADS, Workload


def seconds(function):
    with warnings.catch_warnings(action="ignore", category=OrdformulaWarning):
        return best_time(function, 1.0)[0]


def fitting(workload, data, **options):
    return seconds(lambda: ordfit(workload.formula, data, **workload.options | options).se)


def peer_time(peer, workload, data):
    return (time_peer(peer, workload, data) or [np.nan])[0]


def wine():
    data = datasets.load("wine")
    data = data.assign(y=data["rating"], x0=data["temp"], x1=data["contact"])
    for name, options in (("cauchit", {"family": "cauchit"}), ("scale", {"scale": "~ x0"})):
        workload = Workload(len(data), 2, 1, ("clm",), options)
        fit, one = partial(ordfit, workload.formula, data, **options), peer_time("clm", workload, data)
        yield f"Wine, {name}", fitting(workload, data), "clm", one
        profiled = peer_time("clm", replace(workload, profile=True), data)
        yield "The same, then `confint()`", seconds(lambda fit=fit: fit().confint()), "clm", profiled
        resampled = seconds(lambda fit=fit: fit().bootstrap(20, seed=0))
        yield "The same, then `bootstrap(20)`", resampled, "21 fits by clm", 21 * one


def cases(seed, size):
    """Each case's name and time, then what it is compared with, and the time of that."""
    yield from wine()

    workload = replace(WORKLOADS["small"], rows=20_000, options={"scale": "~ rare"})
    data = workload.data(seed, size)
    data["rare"] = np.where(data.index < 5, "yes", "no")
    name = "20,000 rows, a level of 5 rows in `scale=`"
    yield name, fitting(workload, data), "clm", peer_time("clm", workload, data)

    workload = replace(workload, options={"family": "cauchit"})
    data["weight"] = np.where(data.index < 20, 1e6, 1)
    name = "20,000 rows, cauchit, 20 weights of a million"
    yield name, fitting(workload, data, weights="weight"), "No weights", fitting(workload, data)

    few, many = (replace(WORKLOADS["many_levels"], n_numeric=3, choices=count) for count in (10, 100))
    times = [fitting(one, one.data(seed, size), model="adjacent") for one in (few, many)]
    yield "20,000 rows, adjacent categories, 100 levels", times[1], "Ten times 10 levels", 10 * times[0]

    workload = replace(WORKLOADS["mixed"], rows=2_000, group_size=40, factors={"f": (4, 0.5)})
    data, rng = workload.data(seed, size), np.random.default_rng(seed)
    cell = data.groupby(["g", "f"]).ngroup()
    data["y"] = (data["y"] + rng.normal(0, 0.7, cell.max() + 1)[cell]).round().clip(1, 5)
    fit = partial(ordfit, "y ~ x0 + f + (f | g)", data)
    name = "2,000 rows, a random slope by a 4-level factor"
    yield name, seconds(lambda: fit().se), "`quadrature=1`", seconds(lambda: fit(quadrature=1).se)

    workload = replace(WORKLOADS["mixed"], rows=100_000)
    data = workload.data(seed, size)
    grouped, plain = (ordfit(formula, data) for formula in (workload.formula, "y ~ x0 + x1 + x2"))
    times = [seconds(partial(one.predict, data[:1], interval=True)) for one in (grouped, plain)]
    yield "100,000 rows in groups: one row's interval", times[0], "No groups", times[1]


def hard(arguments):
    """The section of the benchmark."""
    for name, ours, other, time in cases(arguments.seed, arguments.size):
        yield {
            "case": name,
            "ours (s)": ours,
            "beside": other,
            "its time (s)": time,
            "multiple": ours / time,
        }
