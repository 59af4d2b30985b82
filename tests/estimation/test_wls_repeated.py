from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special

from ordformula import OrdformulaError, OrdformulaWarning, datasets, ordfit


def lack_of_fit(estimate):
    return estimate.estimator.lack_of_fit(estimate.optimum)[:3]


def marginal(formula, data, **options):
    return ordfit(formula, data, method="wls", cluster="subject", **options)


def panel(n_groups, n_subjects, n_times, cuts=(0,), seed=0):
    rng = np.random.default_rng(seed)
    age, person, time = np.indices((n_groups, n_subjects, n_times)).reshape(3, -1)
    subject = age * n_subjects + person
    latent = 0.3 * age - 0.6 * time / n_times + rng.normal(size=subject.max() + 1)[subject]
    y = np.digitize(latent + rng.logistic(size=len(age)), cuts)
    return pd.DataFrame({"age": age, "time": time, "subject": subject, "y": y})


@pytest.mark.parametrize("model", ["probability", "multinomial"])
def test_three_ages_by_five_times_equal_the_computation_on_profiles(model):
    data, profiles = panel(3, 80, 5), np.array(list(product([0, 1], repeat=5)))
    functions, blocks = [], []
    for answers in data["y"].to_numpy().reshape(3, 80, 5):
        shares = (answers[:, None] == profiles).all(axis=2).mean(axis=0)
        slopes = (profiles == 0).T.astype(float)
        margins = slopes @ shares
        if model == "multinomial":
            margins, slopes = special.logit(margins), slopes / (margins * (1 - margins))[:, None]
        functions.append(margins)
        blocks.append(slopes @ (np.diag(shares) - np.outer(shares, shares)) @ slopes.T / 80)
    functions, covariance = np.concatenate(functions), linalg.block_diag(*blocks)
    ages, times = np.diff(np.eye(3), axis=0), np.diff(np.eye(5), axis=0)
    hypotheses = {
        "C(age)": np.kron(ages, np.ones((1, 5))),
        "C(time)": np.kron(np.ones((1, 3)), times),
        "C(age):C(time)": np.kron(ages, times),
    }
    table = marginal("y ~ C(age) * C(time)", data, model=model).anova(type=3)
    for term, contrast in hypotheses.items():
        value = contrast @ functions
        statistic = value @ np.linalg.solve(contrast @ covariance @ contrast.T, value)
        assert [table.loc[term, "statistic"], table.loc[term, "df"]] == pytest.approx([statistic, len(value)])


def test_missing_occasions_match_a_dense_computation():
    data = panel(2, 120, 3, cuts=(-0.7, 0.7)).sample(frac=0.8, random_state=0)
    population, below = (3 * data["age"] + data["time"]).to_numpy(), data[["y"]].to_numpy() <= [0, 1]
    sizes = np.bincount(population)
    shares = np.array([below[population == at].mean(axis=0) for at in range(6)])
    influence = np.zeros((240, 6, 2))
    influence[data["subject"], population] = below - shares[population]
    influence = (influence / (sizes[:, None] * shares * (1 - shares))).reshape(240, 12)
    precision, observed = np.linalg.inv(influence.T @ influence), special.logit(shares).ravel()
    design = np.column_stack([np.tile(np.eye(2), (6, 1)), -np.indices((2, 3, 2))[:2].reshape(2, -1).T])
    covariance = np.linalg.inv(design.T @ precision @ design)
    expected = covariance @ design.T @ precision @ observed
    residual = observed - design @ expected

    fit = marginal("y ~ age + time", data)
    np.testing.assert_allclose(fit.params, expected)
    np.testing.assert_allclose(fit.vcov, covariance)
    assert lack_of_fit(fit._estimate) == (pytest.approx(residual @ precision @ residual), 8, None)
    errors = fit.gof().functions["observed_std_error"]
    np.testing.assert_allclose(errors, np.linalg.norm(influence, axis=0))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ C(time)", {"model": "adjacent", "family": "normal", "nominal": "~ C(time)"}),
        ("y ~ 1", {"model": "continuation", "nominal": "~ C(time)"}),
        ("y ~ C(time)", {"model": "multinomial"}),
        ("y ~ time", {"scale": "~ time"}),
    ],
)
def test_a_saturated_model_has_the_sandwich_covariance(formula, options):
    data = panel(1, 150, 2, cuts=(-0.7, 0.7))
    ours, likeliest = marginal(formula, data, **options), ordfit(formula, data, cluster="subject", **options)
    pd.testing.assert_series_equal(ours.params, likeliest.params, atol=1e-6)
    pd.testing.assert_frame_equal(ours.vcov * 150 / 149, likeliest.vcov, atol=1e-6)


@pytest.mark.parametrize("model", ["cumulative", "probability", "mean"])
@pytest.mark.parametrize("add", [0, 0.5])
def test_subjects_with_one_answer_are_independent(model, add):
    data = panel(2, 60, 3, cuts=(-0.7, 0.7)).assign(subject=range(360))
    ours = marginal("y ~ age + time", data, model=model, add=add)
    plain = ordfit("y ~ age + time", data, method="wls", model=model, add=add)
    pd.testing.assert_frame_equal(ours.vcov, plain.vcov)
    pd.testing.assert_series_equal(lack_of_fit(ours._estimate)[2], lack_of_fit(plain._estimate)[2])


def test_twenty_occasions_need_no_profiles():
    data = panel(1, 400, 20)
    fit = marginal("y ~ 1", data, model="mean", populations="time")
    answers = data["y"].to_numpy().reshape(400, 20)
    weights = np.linalg.solve(np.cov(answers.T, bias=True) / 400, np.ones(20))
    assert fit.params["Intercept"] == pytest.approx(weights @ answers.mean(axis=0) / weights.sum())
    assert fit.se["Intercept"] == pytest.approx(weights.sum() ** -0.5)


def test_groups_with_different_occasions_are_separate_blocks():
    data = panel(3, 90, 4).query("time <= age + 1")
    together = marginal("y ~ 0 + C(age) + C(age):time", data, model="mean")
    apart = [marginal("y ~ time", part, model="mean") for _, part in data.groupby("age")]
    np.testing.assert_allclose(together.se.iloc[-3:], [fit.se["time"] for fit in apart])


def test_frequencies_repeat_rows():
    data = panel(2, 80, 3).assign(count=np.random.default_rng(1).integers(0, 4, 480))
    weighted = marginal("y ~ age + time", data, weights="count")
    repeated = marginal("y ~ age + time", data.loc[data.index.repeat(data["count"])])
    pd.testing.assert_series_equal(weighted.params, repeated.params)
    pd.testing.assert_frame_equal(weighted.vcov, repeated.vcov)


@pytest.mark.parametrize("method", ["ml", "wls"])
def test_frequencies_that_look_like_counts_of_subjects_get_a_warning(method):
    data = panel(2, 80, 3).eval("count = 1 + subject % 3")
    with pytest.warns(OrdformulaWarning, match="profiles_to_long"):
        ordfit("y ~ age + time", data, method=method, cluster="subject", weights="count")


def test_a_singular_covariance_is_refused():
    with pytest.raises(OrdformulaError, match="12 subjects are too few for 12 response functions"):
        marginal("y ~ time", panel(1, 12, 12))
    drugs = datasets.load("drugs")
    copied = pd.concat([drugs, drugs[drugs["drug"] == "A"].assign(drug="D")])
    with pytest.raises(OrdformulaError, match=r"singular for drug=A.*follow exactly.*add=0.5"):
        marginal("y ~ drug", copied)
    assert marginal("y ~ drug", copied, add=0.5).params["drug[T.D]"] == pytest.approx(0, abs=1e-9)


def test_subjects_whose_answers_cancel_are_refused():
    data = {"subject": np.arange(40) // 2, "y": np.arange(40) % 2}
    with pytest.raises(OrdformulaError, match="singular"):
        marginal("y ~ 1", data)


def test_few_subjects_get_a_warning():
    with pytest.warns(OrdformulaWarning, match="25 subjects are few"):
        marginal("y ~ time", panel(1, 25, 10))


def test_too_many_linked_functions_are_refused():
    with pytest.raises(OrdformulaError, match="limit is 2,000"):
        marginal("y ~ time", panel(1, 3, 2001), add=0.5)
