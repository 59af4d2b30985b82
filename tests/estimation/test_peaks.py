"""Likelihoods with several peaks or with kinks. The seeds are problems that the validation found."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize

from ordformula import OrdformulaWarning, datasets, ordfit
from tests.validation import mixed, wls
from tests.validation.convergence import examine
from tests.validation.problems import random_problem

quietly = pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")


def fitted(problem, **changes):
    return ordfit(problem.formula, problem.data, **problem.options | changes)


def summary(fit):
    return " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("seed", [115, 309, 353, 414, 475, 573, 617, 1543, 3041, 3245, 5103, 5969])
def test_no_random_start_does_better(seed):
    record = examine(seed)
    assert record["fault"] == "" and not record["outcome"].startswith("did not")


@pytest.mark.parametrize(
    ("seed", "nearest", "highest"), [(7261, -62.699, -54.961), (8142, -495.452, -410.391)]
)
def test_a_peak_beyond_a_valley_in_the_scale_effect(seed, nearest, highest):
    fit = fitted(random_problem(seed))
    observed = pd.get_dummies(random_problem(seed).data.y).to_numpy()
    assert fit.converged and np.log(fit.predict().to_numpy()[observed]).sum() == approx(highest, abs=1e-3)
    assert fit.loglik > nearest + 1


@quietly
def test_a_rise_that_needs_the_median_at_zero_is_not_overlooked():
    fit = fitted(random_problem(3631))
    assert fit.loglik > -117.6  # the highest ordinary peak is at -120.88


@quietly
@pytest.mark.parametrize("seed", [322, 709, 1555, 20336])
def test_least_squares_has_peaks_too(seed):
    assert wls.examine(seed)["fault"] == ""


def test_a_close_second_peak_stands_in_the_summary():
    assert "it is only 0.25 worse" in summary(fitted(random_problem(5103)))
    assert "peak" not in summary(ordfit("rating ~ temp + contact", datasets.load("wine"), scale="~ temp"))


def test_a_fit_with_very_many_peaks_does_not_claim_the_highest():
    problem = random_problem(8012)
    with pytest.warns(OrdformulaWarning, match="so many peaks"):
        assert not fitted(problem, scale="~ center(x2)").converged


def test_scale_effects_that_run_away_are_blamed():
    with pytest.warns(OrdformulaWarning, match="did not converge.*simplify scale="):
        assert not fitted(random_problem(10078)).converged


def uniform_loglik(x, y):
    """The maximum under a uniform latent response, as a smooth programme: the tails are variables too."""
    n, n_cuts = len(y), y.max()
    at = np.eye(n_cuts + 2)[:, 1:-1]
    above = np.hstack([at[y + 1], -x[:, None], -np.eye(n), np.zeros((n, n))])[y < n_cuts]
    below = np.hstack([-at[y], x[:, None], np.zeros((n, n)), np.eye(n)])[y > 0]
    cuts = np.linspace(0, 1, n_cuts + 2)
    result = optimize.minimize(
        lambda v: -np.log(np.maximum(v[-2 * n : -n] - v[-n:], 1e-12)).sum(),
        np.concatenate([cuts[1:-1], [0], cuts[y + 1], cuts[y]]),
        method="SLSQP",
        bounds=[(None, None)] * (n_cuts + 1) + [(0, 1)] * (2 * n),
        constraints=optimize.LinearConstraint(np.vstack([above, below]), 0),
        options={"ftol": 1e-11, "maxiter": 500},
    )
    return -result.fun


@pytest.mark.parametrize("seed", range(3))
def test_a_maximum_on_the_edge_of_a_bounded_family(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=24)
    data = {"x": x, "y": np.digitize(x + rng.uniform(-1.5, 1.5, 24), [-0.6, 0.6])}
    fit = ordfit("y ~ x", data, "aranda_ordaz_sym", shape=1)
    assert fit.converged and fit.loglik == approx(uniform_loglik(x, data["y"]), abs=1e-6)


@quietly
def test_a_shape_that_ends_at_the_uniform():
    fit = fitted(problem := random_problem(5581))
    assert fit.converged and fit.shape == 1
    assert fit.loglik == approx(fitted(problem, shape=1).loglik, abs=1e-6)
    assert fit.loglik > fitted(problem, shape=0.95).loglik


@quietly
def test_a_refit_needs_no_covariance():
    estimate = fitted(random_problem(10078))._estimate
    lacking = replace(
        estimate,
        working_covariance=replace(
            estimate.working_covariance, given=estimate.working_covariance.root * np.nan
        ),
    )
    assert np.isfinite(lacking.refit({6: 0.0}).value)


def test_large_counts_hide_no_peak():
    problem = random_problem(105)
    counted = ordfit(problem.formula, problem.data.assign(n=100), weights="n", **problem.options)
    assert counted.loglik == approx(100 * fitted(problem).loglik)


def test_the_error_of_a_large_shape_beside_a_scale_term():
    fit = fitted(problem := random_problem(1166))
    sides = [fitted(problem, shape=fit.shape * np.exp(step)).loglik for step in (-0.1, 0.1)]
    assert fit.converged
    assert fit.se["shape"] / fit.shape == approx(0.1 / np.sqrt(2 * fit.loglik - sum(sides)), rel=0.01)


def test_a_barrier_that_ends_a_hair_outside_goes_on():
    problem = mixed.random_problem(3085)
    with pytest.warns(OrdformulaWarning, match="cross for some rows"):
        assert ordfit("y ~ x0 + x1", problem.data, **problem.options).loglik == approx(-2366.4524, abs=1e-4)
