import numpy as np
import pandas as pd
import pytest
from scipy import special

from ordformula import OrdformulaError, OrdformulaWarning, datasets, ordfit
from ordformula.covariance import sandwich


def survey(n_clusters=60, size=8, seed=0):
    rng = np.random.default_rng(seed)
    n, cluster = n_clusters * size, np.arange(n_clusters).repeat(size)
    x, g = rng.uniform(0.3, 4, n), rng.integers(0, 2, n_clusters)[cluster]
    latent = 2 * np.log(x) + 0.5 * g + rng.normal(0, 0.7, n_clusters)[cluster] + rng.logistic(size=n)
    y, w = np.digitize(latent, [-0.5, 1, 2, 3.5]), rng.uniform(0.5, 3, n)
    return pd.DataFrame({"y": y, "latent": latent, "x": x, "g": g, "id": cluster, "w": w})


def numerical(row_loglik, values, weights, clusters):
    """The sandwich from differences of the rows' log-likelihoods."""

    def slopes(function, at, step=1e-4):
        return np.array([function(at + move) - function(at - move) for move in step * np.eye(len(at))]) / (
            2 * step
        )

    bread = np.linalg.inv(slopes(lambda at: slopes(row_loglik, at) @ weights, values))
    sums = pd.DataFrame((slopes(row_loglik, values) * weights).T).groupby(clusters).sum().to_numpy()
    return bread @ sums.T @ sums @ bread * len(sums) / (len(sums) - 1)


def cumulative_loglik(data, cuts, cdf):
    below = np.column_stack([np.zeros(len(data)), cdf(cuts), np.ones(len(data))])
    return np.log(np.diff(below)[np.arange(len(data)), data["y"]])


@pytest.mark.parametrize("cluster", ["id", None])
@pytest.mark.parametrize("fix", [{}, {"0|1": -1.0}, {"g": 0.3}])
def test_shape_power_scale_and_held_values_against_numerical_scores(cluster, fix):
    data = survey(100)
    fit = ordfit(
        "y ~ power(x) + g", data, "genlogistic", scale="~ g", cluster=cluster, sampling_weights="w", fix=fix
    )
    free, (x, g) = ~fit.params.index.isin(list(fix)), data[["x", "g"]].to_numpy().T[:, :, None]

    def row_loglik(values):
        full = fit.params.to_numpy().copy()
        full[free] = values
        *thresholds, slope, effect, spread, power, shape = full
        cuts = (thresholds - slope * special.boxcox(x, power) - effect * g) / np.exp(spread * g)
        return cumulative_loglik(data, cuts, lambda z: special.expit(z) ** shape)

    groups = data["id"].to_numpy() if cluster else np.arange(len(data))
    expected = numerical(row_loglik, fit.params.to_numpy()[free], data["w"].to_numpy(), groups)
    np.testing.assert_allclose(fit.vcov.loc[free, free], expected, rtol=1e-3, atol=1e-6)
    assert fit._estimate.residual_df == (99 if cluster else 799)


def test_multinomial_against_numerical_scores():
    data = survey()
    fit = ordfit("y ~ x", data, model="multinomial", cluster="id")

    def row_loglik(values):
        logits = np.column_stack([values[:4] + data[["x"]].to_numpy() * values[4:], np.zeros(len(data))])
        return special.log_softmax(logits, axis=1)[np.arange(len(data)), data["y"]]

    expected = numerical(row_loglik, fit.params.to_numpy(), np.ones(len(data)), data["id"].to_numpy())
    np.testing.assert_allclose(fit.vcov, expected, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("cluster", ["id", None])
@pytest.mark.parametrize("n_clusters", [30, 60])
def test_a_continuous_response_against_numerical_scores(cluster, n_clusters):
    data = survey(n_clusters, 6)
    data["y"] = pd.qcut(data["latent"], 45, labels=False)
    fit = ordfit("y ~ x", data, cluster=cluster, sampling_weights="w")
    assert fit._estimate.layout.banded
    x, y = data["x"].to_numpy(), data["y"].to_numpy()

    def row_loglik(values):
        cuts = np.r_[-np.inf, values[:-1], np.inf]
        return np.log(special.expit(cuts[y + 1] - values[-1] * x) - special.expit(cuts[y] - values[-1] * x))

    groups = data["id"].to_numpy() if cluster else np.arange(len(data))
    expected = numerical(row_loglik, fit.params.to_numpy(), data["w"].to_numpy(), groups)
    np.testing.assert_allclose(fit.vcov, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("model", ["cumulative", "adjacent", "continuation", "multinomial"])
@pytest.mark.parametrize("cluster", ["id", None])
def test_rescaling_survey_weights_changes_nothing(model, cluster):
    data = survey()
    one, other = (
        ordfit("y ~ x + g", data, model=model, cluster=cluster, sampling_weights=data["w"] * factor)
        for factor in (1, 1e6)
    )
    pd.testing.assert_series_equal(one.params, other.params)
    pd.testing.assert_frame_equal(one.vcov, other.vcov)


@pytest.mark.parametrize("cluster", ["id", None])
def test_a_frequency_is_that_many_rows(cluster):
    data = survey().assign(count=np.random.default_rng(1).integers(0, 9, 480))
    rows = data.loc[data.index.repeat(data["count"])]
    options = {"cluster": cluster, "sampling_weights": "w", "nominal": "~ g", "thresholds": "symmetric"}
    weighted, merged = ordfit("y ~ x", data, weights="count", **options), ordfit("y ~ x", rows, **options)
    distinct = ordfit("y ~ x", rows.assign(x=rows["x"] + 1e-13 * np.arange(len(rows))), **options)
    for fit in (weighted, merged):
        pd.testing.assert_frame_equal(fit.vcov, distinct.vcov)
        assert fit._estimate.residual_df == distinct._estimate.residual_df


def test_clusters_add_up_across_chunks():
    data = survey(100)
    copies = pd.concat([data] * 90).assign(x=lambda table: table["x"] + 1e-14 * np.arange(len(table)))
    large, small = ordfit("y ~ x + g", copies, cluster="id"), ordfit("y ~ x + g", data, cluster="id")
    assert len(large._estimate.source.chunks) > 1
    pd.testing.assert_frame_equal(large.vcov, small.vcov, rtol=1e-4)


def test_a_wide_factor_equals_its_dummies():
    data = survey(400, 12).assign(level=np.arange(4800) % 121, one=1.0)
    dummies = pd.get_dummies(data["level"], prefix="d", drop_first=True, dtype=float)
    for options in ({"cluster": "id"}, {"sampling_weights": "w"}):
        ours = ordfit("y ~ x + C(level)", data, **options)
        dense = ordfit(f"y ~ x + {' + '.join(dummies)}", data.join(dummies), **options)
        np.testing.assert_allclose(ours.se, dense.se, rtol=1e-5)


def test_an_aliased_column_leaves_the_other_errors():
    with pytest.warns(OrdformulaWarning, match="Aliased"):
        fit = ordfit("y ~ x + I(2 * x)", survey(), cluster="id")
    pd.testing.assert_series_equal(fit.se.dropna(), ordfit("y ~ x", survey(), cluster="id").se)


def test_a_separated_level_leaves_the_other_errors():
    data = survey().assign(top=0)
    with pytest.warns(OrdformulaWarning, match="No finite estimate"):
        fit = ordfit("y ~ x + top", pd.concat([data, data[::50].assign(top=1, y=4)]), cluster="id")
    pd.testing.assert_series_equal(fit.se.dropna(), ordfit("y ~ x", data, cluster="id").se, rtol=1e-4)


def test_few_clusters_get_a_warning():
    with pytest.warns(OrdformulaWarning, match=r"few clusters \(9"):
        ordfit("rating ~ temp + contact", datasets.load("wine"), cluster="judge")


def test_no_joint_test_outruns_the_clusters():
    data = survey(4, 100).assign(level=np.arange(400) % 7)
    with pytest.warns(OrdformulaWarning, match="few") as caught:
        fit = ordfit("y ~ C(level)", data, cluster="id")
    assert "no more than 3 restrictions" in str(caught[-1].message)
    assert np.linalg.matrix_rank(fit.vcov) == 3
    with pytest.raises(OrdformulaError, match="cluster"):
        fit.wald(np.eye(10)[4:])


def test_a_level_of_one_cluster_gets_a_warning():
    with pytest.warns(OrdformulaWarning, match="only one of them has"):
        ordfit("y ~ x + I(id == 3)", survey(), cluster="id")


def test_one_cluster_is_refused():
    with pytest.raises(OrdformulaError, match="one cluster"):
        ordfit("y ~ x", survey(1, 100), cluster="id")


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr(sandwich, "MOST_BANDED_ENTRIES", 100_000)
    assert ordfit("latent ~ x", survey(), cluster="id").se.notna().all()
    with pytest.raises(OrdformulaError, match="Round 'latent'"):
        ordfit("latent ~ x", survey(), sampling_weights="w")


def test_intervals_cover_an_effect_between_clusters():
    rng, cluster, covered = np.random.default_rng(2), np.arange(60).repeat(10), []
    for _ in range(300):
        latent = (rng.normal(size=60)[cluster] + rng.normal(size=600)) / np.sqrt(2) + 0.5 * (cluster % 2)
        data = {"y": np.digitize(latent, [-0.3, 0.8]), "g": cluster % 2, "id": cluster}
        fit = ordfit("y ~ g", data, "normal", cluster="id")
        covered.append(abs(fit.params["g"] - 0.5) < special.stdtrit(59, 0.975) * fit.se["g"])
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)
