"""A continuous response with groups: the banded information against the dense one."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ordformula import load, ordfit
from ordformula.estimators.mixed import limits
from ordformula.numerics.bordered import BandInverse, Bordered
from ordformula.numerics.interleaved import Interleaved


def simulated(n_rows, sd=1.0):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=n_rows), np.arange(n_rows) // 10
    return pd.DataFrame(
        {"y": x + sd * rng.normal(size=n_rows)[g] + rng.logistic(size=n_rows), "x": x, "g": g}
    )


@pytest.mark.parametrize(
    ("sd", "options"), [(0, {}), (10, {}), (1, {"family": "normal", "scale": "~ x", "quadrature": 15})]
)
def test_the_band_gives_the_dense_fit(monkeypatch, sd, options):
    monkeypatch.setattr("ordformula.estimators.mixed.estimator._multistart", lambda optimum, _: optimum)
    data = simulated(320, sd)
    banded = ordfit("y ~ x + (1 | g)", data, **options)
    monkeypatch.setattr(limits, "_BAND_FROM", 1000)
    whole = ordfit("y ~ x + (1 | g)", data, **options)
    assert banded._estimate.covariance.band is not None
    assert whole._estimate.covariance.band is None
    np.testing.assert_allclose(banded.params, whole.params, atol=1e-6)
    np.testing.assert_allclose(banded.se, whole.se, rtol=1e-3)
    for result in (
        lambda fit: fit.confint(method="wald"),
        lambda fit: fit.predict(data[:2], interval=True)[["std_error", "conf_low"]],
        lambda fit: fit.wald(np.eye(len(fit.params))[[100, 150]]).statistic,
    ):
        np.testing.assert_allclose(result(banded), result(whole), rtol=3e-3, atol=1e-3)


def test_memory_grows_with_the_rows():
    data = simulated(5000)
    tracemalloc.start()
    str(ordfit("y ~ x + (1 | g)", data).summary())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(data) ** 2 / 4  # a quarter of one dense matrix


def test_a_saved_model_predicts_as_its_fit(tmp_path):
    data = simulated(320)
    fit = ordfit("y ~ x + (1 | g)", data)
    fit.save(tmp_path / "model.json")
    first, second = (one.predict(data[:2], interval=True) for one in (fit, load(tmp_path / "model.json")))
    pd.testing.assert_frame_equal(first, second, rtol=1e-9)


def test_moving_entries_to_the_border_keeps_the_matrix():
    rng, size = np.random.default_rng(0), 10
    matrix = Bordered(rng.random(8), np.append(rng.random(7), 0), rng.random((8, 2)), np.eye(2))
    moved, whole = Interleaved.of(matrix, np.arange(8) % 3 > 0), matrix @ np.eye(size)
    keep, factors = np.arange(size) % 4 != 2, rng.random(size)
    np.testing.assert_allclose((matrix + moved + matrix) @ np.eye(size), 3 * whole)
    np.testing.assert_allclose(moved.scaled(factors) @ np.eye(size), whole * np.outer(factors, factors))
    np.testing.assert_allclose(moved.restricted(keep) @ np.eye(keep.sum()), whole[keep][:, keep])


def test_sparse_rows_meet_the_inverse_of_a_broken_band():
    rng = np.random.default_rng(0)
    beside = rng.uniform(-0.9, 0.9, 30) * (np.arange(30) % 10 < 9)
    rows = rng.normal(size=(8, 30)) * (rng.random((8, 30)) < np.linspace(0, 1, 8)[:, None])
    inverse = np.linalg.inv(2 * np.eye(30) + np.diag(beside[:-1], 1) + np.diag(beside[:-1], -1))
    found = BandInverse.of(np.full(30, 2.0), beside).quadratic(sparse.csr_array(rows))
    np.testing.assert_allclose(found, np.diag(rows @ inverse @ rows.T))
