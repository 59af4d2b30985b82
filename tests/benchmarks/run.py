"""The benchmark: python -m tests.benchmarks.run [SECTION] [--only WORKLOAD ...]

Run it on an otherwise idle machine. It exits with 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow

from ordformula import OrdformulaWarning, compare_families, ordfit, side_by_side
from tests.benchmarks.hard import hard
from tests.benchmarks.peers import best_time, time_peer
from tests.benchmarks.workloads import WORKLOADS

MEGABYTE = 1e6


def fit_and_errors(workload, data):
    fit = ordfit(workload.formula, data, **workload.options)
    if workload.validate:
        fit.validate(200, seed=0)
    return fit, fit.params, fit.se, fit.confint(method="profile") if workload.profile else None


def measure(workload, data):
    """Our time, log-likelihood and peak memory, with the limit of 3 times the input plus 100 MB."""
    seconds, (fit, *_) = best_time(partial(fit_and_errors, workload, data))
    loglik, in_arrow = getattr(fit, "loglik", float("nan")), pyarrow.total_allocated_bytes()
    tracemalloc.start()
    kept = fit_and_errors(workload, data)
    at_end, peak = tracemalloc.get_traced_memory()
    # pandas keeps the parameters' names in Arrow's memory, which tracemalloc does not see.
    peak = max(peak, at_end + pyarrow.total_allocated_bytes() - in_arrow) / MEGABYTE
    del kept
    tracemalloc.stop()
    return seconds, loglik, peak, 3 * data.memory_usage(deep=True).sum() / MEGABYTE + 100


def peers(arguments):
    """Every workload beside its peers."""
    for name in arguments.only or WORKLOADS:
        workload = WORKLOADS[name]
        data = workload.data(arguments.seed, arguments.size)
        seconds, loglik, peak, limit = measure(workload, data)
        chosen = workload.peers[:1] if arguments.fastest_only else workload.peers
        results = {peer: result for peer in chosen if (result := time_peer(peer, workload, data))}
        times = pd.Series({peer: result[0] for peer, result in results.items()}, dtype=float)
        logliks = pd.Series({peer: result[1] for peer, result in results.items()}, dtype=float)
        # For a mixed model, only an integral of the same accuracy can be compared.
        alike = logliks.get("clmm", logliks.get("glmmTMB", float("nan")))
        if "clmm, Laplace" in logliks:
            loglik, alike = ordfit(workload.formula, data, quadrature=1).loglik, logliks["clmm, Laplace"]
        lead = loglik - (alike if workload.groups else logliks.max())
        agrees = not (abs(lead) > 0.01 if workload.groups else lead < -0.001)
        ratio = times.min() / seconds
        yield {
            "workload": name,
            "ours (s)": seconds,
            "peers (s)": ", ".join(f"{peer} {value:.3g}" for peer, value in times.items()),
            "ratio": ratio,
            "target": workload.target,
            "loglik lead": round(lead, 4) + 0.0,
            "peak MB": round(peak),
            "limit MB": round(limit),
            "met": not ratio < workload.target and agrees and peak <= limit,
        }


def scaling(arguments):
    """Ten times the rows may cost twelve times the time."""
    for name in arguments.only or ("tall", "factor", "continuous"):
        workload = WORKLOADS[name]
        size = arguments.size * 100_000 / workload.rows
        small, large = (measure(workload, workload.data(arguments.seed, size * k)) for k in (1, 10))
        yield {
            "workload": name,
            "100,000 rows (s)": small[0],
            "1,000,000 rows (s)": large[0],
            "ratio": large[0] / small[0],
            "peak MB": round(large[2]),
            "limit MB": round(large[3]),
            "met": large[0] <= 12 * small[0] and large[2] <= large[3],
        }


def large(arguments):
    """Sizes that no peer reaches here, and the cost of importing."""
    cases = {
        "1,000,000 rows, a 5,000-level factor": replace(
            WORKLOADS["factor"], rows=10**6, factors={"g": (5000, 0.5)}
        ),
        "1,000,000 rows, a 50,000-level factor": replace(
            WORKLOADS["factor"], rows=10**6, factors={"g": (50_000, 0.5)}
        ),
        "9,000 rows and response levels, in 900 groups": replace(
            WORKLOADS["mixed"], rows=9_000, group_size=10, continuous=True
        ),
        "1,000,000 rows in 50,000 groups": replace(WORKLOADS["mixed"], rows=10**6),
        "100,000 levels, estimated shape": replace(
            WORKLOADS["continuous"], options={"family": "rev_genlogistic"}
        ),
    }
    for name, workload in cases.items():
        seconds, _, peak, _ = measure(workload, workload.data(arguments.seed, arguments.size))
        yield {"case": name, "seconds": seconds, "peak MB": round(peak), "met": seconds < 60}
    code = (
        "import time, pandas, scipy.special, formulaic; start = time.perf_counter(); import ordformula; "
        "print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as folder:  # with compiled files, as an installed package has
        settings = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        runs = (subprocess.check_output([sys.executable, "-c", code], env=settings) for _ in range(5))
        seconds = min(map(float, runs))
    yield {
        "case": "import, after pandas, scipy.special and formulaic",
        "seconds": seconds,
        "met": seconds < 0.1,
    }


def observed_means(fit):
    return fit.means("g", weights="observed")


def write_word(report):
    with tempfile.TemporaryDirectory() as folder:
        report.to_docx(os.path.join(folder, "table.docx"))


def plotting(kind, **options):
    def call(fit, data):
        from matplotlib import pyplot

        pyplot.close(fit.plot(kind, **options).figure)

    return call


CALLS = {
    "ordfit": lambda fit, data: fit.update().se,
    "summary()": lambda fit, data: str(fit.summary()),
    "tidy(exponentiate=True)": lambda fit, data: fit.tidy(exponentiate=True),
    "confint()": lambda fit, data: fit.confint(),
    "profile('x0')": lambda fit, data: fit.profile("x0"),
    "anova()": lambda fit, data: fit.anova(),
    "wald()": lambda fit, data: fit.wald("x0 = x1 = 0"),
    "gof()": lambda fit, data: str(fit.gof()),
    "test_parallel('brant')": lambda fit, data: fit.test_parallel("brant"),
    "test_parallel('score')": lambda fit, data: fit.test_parallel("score"),
    "test_parallel('lr')": lambda fit, data: fit.test_parallel("lr"),
    "residuals('surrogate')": lambda fit, data: fit.residuals("surrogate", seed=0),
    "pseudo_r2()": lambda fit, data: fit.pseudo_r2(),
    "classification()": lambda fit, data: fit.classification(),
    "simulate(10)": lambda fit, data: fit.simulate(10, seed=0),
    "bootstrap(20)": lambda fit, data: fit.bootstrap(20, seed=0),
    "performance()": lambda fit, data: fit.performance(data),
    "validate(20)": lambda fit, data: fit.validate(20, seed=0),
    "predict()": lambda fit, data: fit.predict(),
    "predict(interval=True)": lambda fit, data: fit.predict(interval=True),
    "effects()": lambda fit, data: fit.effects(),
    "means('g').pairs()": lambda fit, data: fit.means("g").pairs(),
    "groups('g')": lambda fit, data: fit.groups("g"),
    "compare_families()": lambda fit, data: compare_families(fit.formula, data),
    "effects(given=)": lambda fit, data: fit.effects("g", given={"x0": [-1, 1]}),
    "effects({'x0': [a, b]})": lambda fit, data: fit.effects({"x0": [-1, 1]}),
    "pairs(compare='ratio')": lambda fit, data: observed_means(fit).pairs(compare="ratio"),
    "pairs(compare='win_probability')": lambda fit, data: observed_means(fit).pairs(
        compare="win_probability"
    ),
    "pairs(compare='odds_ratio')": lambda fit, data: fit.means("g", "latent").pairs(compare="odds_ratio"),
    "means('g').contrast()": lambda fit, data: fit.means("g").contrast([1, -2, 1]),
    "wald().table": lambda fit, data: fit.wald("x0 = x1").table,
    "confint('g', exponentiate=True)": lambda fit, data: fit.confint("g", exponentiate=True),
    "vif()": lambda fit, data: fit.vif(),
    "simulate(10, newdata=)": lambda fit, data: fit.simulate(10, seed=0, newdata=data),
    "side_by_side().to_latex()": lambda fit, data: side_by_side(fit, fit, stars=True).to_latex(),
    "side_by_side().to_docx()": lambda fit, data: write_word(side_by_side(fit, fit)),
    "plot('probabilities')": plotting("probabilities"),
    "plot('probabilities', by=)": plotting("probabilities", by="g"),
    "plot('bars')": plotting("bars"),
    "plot('effects')": plotting("effects"),
    "plot('term')": plotting("term"),
}
# These need a random term, or an interaction.
MIXED_CALLS = {
    "ordfit, x0 * g + (1 | id)": lambda fit, data: fit.update().se,
    "icc()": lambda fit, data: fit.icc(),
    "ranef(), with ranks": lambda fit, data: fit.ranef(),
    "plot('ranef')": plotting("ranef"),
    "plot('forest', by=)": plotting("forest", variable="x0", at=[0, 1], by="g"),
}


def calls(arguments):
    """What users do with a fit, on three numbers and a three-level factor."""
    plain, mixed = {}, {}
    for rows in (200, 100_000):
        workload = replace(WORKLOADS["small"], rows=rows, factors={"g": (3, 0.3)})
        data, label = workload.data(arguments.seed, arguments.size), f"{rows:,} rows (ms)"
        plain[label] = ordfit(workload.formula, data), data
        # Groups of 20 rows, by a noisy copy of the response, so that they differ.
        rng = np.random.default_rng(arguments.seed)
        noisy = data["y"].rank(pct=True) + rng.normal(0, 0.6, len(data))
        data = data.assign(id=noisy.rank(method="first").sub(1) // 20)
        mixed[label] = ordfit(f"{workload.formula} + x0:g + (1 | id)", data), data
    for name, call in (CALLS | MIXED_CALLS).items():
        if arguments.calls and not any(text in name for text in arguments.calls):
            continue
        fits = plain if name in CALLS else mixed
        with warnings.catch_warnings(action="ignore", category=OrdformulaWarning):
            call(*next(iter(fits.values())))  # late imports
            times = {label: 1000 * best_time(partial(call, *pair), 0.2)[0] for label, pair in fits.items()}
        yield {"call": f"`{name}`", **times}


def main():
    sections = {section.__name__: section for section in (peers, hard, scaling, large, calls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", nargs="?", choices=sections)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS)
    parser.add_argument("--calls", nargs="+", help="text in the names of the calls to time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=float, default=1.0, help="multiplies the number of rows")
    parser.add_argument("--fastest-only", action="store_true", help="time only each workload's fastest peer")
    arguments = parser.parse_args()
    met = True
    for name in [arguments.section] if arguments.section else sections:
        rows = list(sections[name](arguments))
        print(pd.DataFrame(rows).to_markdown(index=False, floatfmt=".3g"), end="\n\n", flush=True)
        met &= all(row.get("met", True) for row in rows)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
