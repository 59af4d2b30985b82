"""Fits seeded rows from Parquet with two workers of 1 GB each: python -m tests.benchmarks.parquet."""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from ordformula import ordfit
from ordformula.backends.dask.partitions import Partitions

ROWS_PER_FILE = 500_000
SLOPES = {f"x{number}": slope for number, slope in enumerate(np.linspace(-0.5, 0.5, 10))}


def write(folder, n_rows):
    for number, start in enumerate(range(0, n_rows, ROWS_PER_FILE)):
        rng, size = np.random.default_rng(number), min(ROWS_PER_FILE, n_rows - start)
        rows = pd.DataFrame({name: rng.standard_normal(size, np.float32) for name in SLOPES})
        latent = rows @ pd.Series(SLOPES) + rng.logistic(size=size)
        rows["y"] = np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]).astype(np.int8)
        rows.to_parquet(folder / f"part.{number}.parquet", use_dictionary=["y"])


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 976.5625
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    n_rows = parser.parse_args().rows
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit="1GB", host="127.0.0.1", dashboard_address=None
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster) as client:
        write(Path(folder), n_rows)
        workers = set(client.run(peak_megabytes))
        with mock.patch.object(Partitions, "total", autospec=True, side_effect=Partitions.total) as total:
            start = time.perf_counter()
            fit = ordfit(f"y ~ {' + '.join(SLOPES)}", dd.read_parquet(folder))
            seconds = time.perf_counter() - start
        peaks = client.run(peak_megabytes)
    distance = ((fit.coef - pd.Series(SLOPES)) / fit.se).abs().max()
    print(f"{fit.nobs:,} rows: {seconds:.1f} s, {total.call_count} passes")
    print(f"Peak memory of a worker: {max(peaks.values()):.0f} MB")
    print(f"Largest error of a slope: {distance:.1f} standard errors")
    if set(peaks) != workers or not (fit.converged and fit.nobs == n_rows and distance < 5):
        sys.exit("A worker was restarted, or the fit is wrong.")


if __name__ == "__main__":
    main()
