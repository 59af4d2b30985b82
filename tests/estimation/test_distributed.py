"""A fit to a Dask frame is the fit to the same rows in memory."""

import contextlib
import os
import pickle
from dataclasses import replace
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from ordformula import OrdformulaError, OrdformulaWarning, Survey, families, ordfit
from ordformula.backends.dask import digests, partitions, reading, scan
from ordformula.fitted.capabilities import Capability
from ordformula.formula import Request, read


@pytest.fixture(autouse=True)
def streamed(monkeypatch):
    """Small data takes the paths of large data."""
    monkeypatch.setattr(reading, "MOST_CELLS", 100)
    monkeypatch.setattr(reading, "_SAMPLE_ROWS", 200)
    monkeypatch.setattr(digests, "_BUCKETS", 32)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def data():
    """Sorted, so that no partition has every level of y or of g."""
    rng, n = np.random.default_rng(5), 1500
    table = pd.DataFrame({"x": rng.normal(size=n), "u": rng.gamma(2, size=n), "k": rng.integers(1, 5, n)})
    table["g"] = rng.choice(["c", "a", "b"], n)
    table.loc[:7, "g"] = "rare"
    latent = table.x + 0.5 * np.sqrt(table.u) + (table.g == "a") + rng.logistic(size=n)
    table["y"] = np.digitize(latent, [0, 1, 2.5])
    table["score"] = latent.round(2)
    table["word"] = np.array(["none", "low", "mid", "high"])[table.y]
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    table["w"], table["s"] = rng.integers(0, 4, n), rng.uniform(0.5, 3, n)
    table["id"] = [f"p{number}" for number in rng.integers(0, 90, n)]
    table[["n0", "n1", "n2"]] = rng.integers(0, 3, (n, 3))
    return table.sort_values(["y", "g"], ascending=[True, False], ignore_index=True)


@pytest.fixture
def passes(monkeypatch):
    made, total = [], partitions.Partitions.total
    monkeypatch.setattr(partitions.Partitions, "total", lambda *given: made.append(1) or total(*given))
    return made


def lazy(table, npartitions=5):
    return dd.from_pandas(table, npartitions=npartitions)


def assert_same(fit, expected):
    assert list(fit.params.index) == list(expected.params.index)
    assert (fit.nobs, fit.levels, fit.converged) == (expected.nobs, expected.levels, expected.converged)
    assert_allclose(fit.params, expected.params, rtol=1e-8, atol=1e-8)
    # The information is that at the solver's last point but one, which depends on its start.
    assert_allclose(fit.se, expected.se, rtol=1e-8, atol=1e-8)
    assert_allclose(fit._estimate.optimum.value, expected._estimate.optimum.value, rtol=1e-12, atol=1e-8)
    assert fit._estimate.notes == expected._estimate.notes
    assert fit._estimate.residual_df == expected._estimate.residual_df


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {}),
        ("y ~ x * C(k) + offset(0.1 * u)", {"model": "adjacent", "family": "probit"}),
        ("word ~ x", {"model": "continuation", "levels": ["none", "low", "mid", "high", "never"]}),
        ("word ~ x + u", {"model": "multinomial", "weights": "w"}),
        ("y ~ x + factor(g, labels=c('A', 'B', 'C', 'D'))", {}),
        ("ordered(y, labels=c('a', 'b', 'c', 'd')) ~ x + factor(g > 'c', labels=c('no', 'yes'))", {}),
        ("y ~ x", {"scale": "~ u", "nominal": "~ I(k > 2)"}),
        ("y ~ x + g", {"family": "aranda_ordaz"}),
        ("y ~ x + u", {"information": "expected", "thresholds": "equidistant", "fix": {"u": 0.2}}),
        ("y ~ x + u", {"sampling_weights": "s", "weights": "w"}),
        ("y ~ x + u", {"cluster": "id", "sampling_weights": "s"}),
        ("cbind(n0, n1, n2) ~ scale(x) + g", {"cluster": "id"}),
        ("score ~ x + id", {}),
        ("I((0.1 * y + k) - k) ~ x", {}),
        ("I(score > score.median()) ~ poly(x, 2)", {}),
    ],
)
def test_every_model_equals_the_fit_in_memory(data, formula, options):
    fit = ordfit(formula, lazy(data, 3), **options)
    assert not fit._estimate.can(Capability.ROWS)
    assert_same(fit, ordfit(formula, data, **options))


def design(dataset, table):
    return np.array(dataset.spec.location.encode(dataset.spec.new_rows(table).table).dense)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "terms",
    [
        "scale(x) + center(log(u)) + poly(u, 6) + poly(k, 3) + poly(scale(x + 1e6), degree=2)",
        "bs(x, 6) + ns(u, 4) + ns(x, knots=c(0, 1)) + ns(x, 3, Boundary.knots=c(-1, 1)) + bs(u) + ns(k, 2)",
        "I((x - x.mean()) / x.std()) + I(u / sd(u)) + I(u / np.std(u))",
        "I(u / u.sum() / float(u.var(ddof=0))) + I(u / var(u)) + I(x - mean(x, na.rm=TRUE))",
        "I(x > median(x)) + I(u / max(u)) + I((day - day.min()).dt.days)",
        "ns(u, knots=quantile(u, c(.2, .7))) + cut(u, quantile(u), include.lowest=TRUE) + interaction(g, k)",
        "cut(x, c(-9, -2.9, 0, u.quantile(0.4), 9)) + C(round(x)) + C(x > x.mean())",
        "I(g == 'rare') + as.character(k)",
        "relevel(g, 'b') + C(day.dt.year) + C(k, contr.sum) + factor(k, labels=c('p', 'q', 'r', 's'))",
    ],
)
def test_levels_and_bases_are_those_of_all_the_rows(data, terms, weights):
    data = data.sort_values(["k", "x"], ignore_index=True)
    request = Request(f"y ~ {terms}", weights=weights)
    found, expected = reading.read_partitions(request, lazy(data), False), read(request, data)
    assert len(found.rows.y) < len(data) / 2 or "day" in terms
    assert found.spec.location.names == expected.spec.location.names
    used = data[data.w > 0]
    assert_allclose(design(found, used), design(expected, used), rtol=1e-9, atol=1e-9)


def standardised(values):
    return values - values.mean()


@pytest.mark.parametrize(
    "term",
    [
        "x.rank()",
        "standardised(x)",
        "I(x - x.skew())",
        "cr(x, df=3)",
        "pd.qcut(x, 3)",
        "cut(x, 3)",
        "scale(x.cumsum())",
        "I(x - x.rank().mean())",
        "I(x - x[k > 1].mean())",
        "I(x - x.groupby(g).transform('mean'))",
    ],
)
def test_what_cannot_be_learned_exactly_is_refused(data, term):
    with pytest.raises(OrdformulaError, match=r"needs all the rows at once.*as a column"):
        ordfit(f"y ~ {term}", lazy(data, 2))


def test_a_mean_by_subject_is_refused_though_the_sample_has_one_row_of_each(monkeypatch):
    monkeypatch.setattr(reading, "_SAMPLE_ROWS", 10)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.integers(0, 3, 9000), "x": rng.normal(size=9000)})
    table["subject"] = np.append(np.arange(8000), np.arange(1000, 2000))
    with pytest.raises(OrdformulaError, match="needs all the rows at once"):
        ordfit("y ~ x.groupby(subject).transform('mean')", lazy(table, 2))


def test_missing_rows_empty_partitions_and_unknown_categories(data):
    data.loc[:299, "x"], data.loc[1400:1410, "g"] = np.nan, None
    frame = lazy(data.sort_values("g", ascending=False, ignore_index=True).reset_index(), 10)
    frame = frame[~frame["index"].between(450, 899)].astype({"g": "category"})
    frame = frame.assign(u=frame.u.mask(frame["index"].between(900, 1049)))
    assert not frame.g.cat.known
    assert 0 in frame.map_partitions(len).compute().tolist()
    for formula in ("y ~ x + u + g", "y ~ x + scale(as.numeric(g))"):
        fit, expected = ordfit(formula, frame), ordfit(formula, frame.compute())
        assert_same(fit, expected)
        assert fit._estimate.dataset.n_dropped == expected._estimate.dataset.n_dropped > 100


def test_aliasing_and_separation_are_judged_on_all_the_rows(data):
    data["once"] = (data.index == 1499) * 1.0
    fits = []
    for table in (lazy(data, 2), data):
        with pytest.warns(OrdformulaWarning, match="Aliased|No finite estimate"):
            fits.append(ordfit("y ~ x + I(2 * x) + once", table))
    assert_same(*fits)
    assert fits[0].coef["once"] == np.inf


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ g + scale(k)", {"weights": "w"}),
        ("y ~ I(k - k.mean())", {"sampling_weights": "k"}),
        ("y ~ C(k)", {"method": "wls"}),
        ("y ~ k", {"method": "wls", "model": "mean", "cluster": "id"}),
        ("cbind(n0, n1, n2) ~ k", {"method": "wls", "populations": "k"}),
    ],
)
def test_few_cells_take_one_pass(data, passes, formula, options):
    assert_same(ordfit(formula, lazy(data), **options), ordfit(formula, data, **options))
    assert len(passes) == 1


@pytest.mark.parametrize("formula", ["y ~ x", "I(y > 1) ~ 1"], ids=["streamed", "merged"])
def test_counts_of_subjects_are_noticed_across_partitions(data, formula):
    data["id"] = data.index % 40
    data["w"] = 1 + data.id % 3
    with pytest.warns(OrdformulaWarning, match="count whole subjects"):
        ordfit(formula, lazy(data, 3), weights="w", cluster="id")
    data.loc[1000:, "w"] += 1
    assert not ordfit(formula, lazy(data, 3), weights="w", cluster="id")._estimate.notes


@pytest.mark.filterwarnings("ignore:.*clusters:ordformula.OrdformulaWarning")
@pytest.mark.parametrize("dtype", ["boolean", object])
def test_boolean_clusters_with_a_gap_in_one_partition(data, dtype):
    data["side"] = (data.k > 2).astype(dtype).mask(data.index == 3)
    with dask.config.set({"dataframe.convert-string": False}):
        fit = ordfit("y ~ x", lazy(data, 4), cluster="side")
    assert_allclose(fit.se, ordfit("y ~ x", data, cluster="side").se, rtol=1e-6)


def test_clusters_of_different_types_are_refused(data):
    parts = [data[:700], data[700:].astype({"k": str})]
    frame = dd.from_map(lambda at: parts[at], [0, 1], meta=data[:0], enforce_metadata=False)
    with pytest.raises(OrdformulaError, match="numbers in some partitions and text in others"):
        ordfit("y ~ x", frame, cluster="k")


def test_passes_are_few_and_read_only_the_columns_in_use(data, passes):
    asked = set()

    def load(start, columns=None):
        asked.update(columns or data.columns)
        return data[start : start + 500][columns or data.columns]

    ordfit("y ~ scale(x) + poly(u, 3)", dd.from_map(load, [0, 500, 1000], meta=data[:0]))
    assert asked == {"y", "x", "u"}
    assert len(passes) <= 7


@pytest.mark.parametrize(
    ("column", "value", "formula", "options"),
    [
        ("x", np.inf, "y ~ x", {}),
        ("u", 0, "y ~ log(u)", {}),
        ("u", -1, "y ~ power(u)", {}),
        ("u", 99, "y ~ cut(u, c(0, 2, 50))", {}),
        ("w", -1, "y ~ x", {"weights": "w"}),
        ("n1", -1, "cbind(n0, n1) ~ x", {}),
        ("x", np.nan, "y ~ x + u", {"missing": "raise"}),
        ("word", "unsure", "word ~ x", {"levels": ["none", "low", "mid"]}),
        ("word", "unsure", "word ~ x", {}),
        ("x", 0, "y ~ x + poly(k, 4)", {}),
        ("x", 0, "y ~ C(x)", {}),
        ("x", 0, "y ~ xx", {}),
        ("x", 0, "y ~ x", {"weights": "ww"}),
        ("x", 0, "I(y > 9) ~ x", {}),
    ],
)
def test_bad_data_in_the_last_partition_gives_the_same_error(data, column, value, formula, options):
    data.loc[1490:1492, column] = value
    with pytest.raises(OrdformulaError) as expected:
        ordfit(formula, data, **options)
    with pytest.raises(OrdformulaError) as found:
        ordfit(formula, lazy(data), **options)
    assert str(found.value) == str(expected.value)


def test_refusals(data, monkeypatch):
    monkeypatch.setattr(reading, "MOST_WLS_CELLS", 400)
    monkeypatch.setattr(scan, "MOST_LABELS", 400)
    frame = lazy(data)
    for message, formula, table, options in [
        (r"random term \(1 \| id\)", "y ~ x + (1 | id)", frame, {}),
        ("more than 400 different rows", "y ~ x", frame, {"method": "wls"}),
        ("more than 400 different values", "u ~ x", frame, {}),
        ("takes a column's name", "y ~ x", frame, {"weights": frame.w}),
        ("not a Dask Series", "y ~ x", frame.y, {}),
        ("the data is empty", "y ~ x", frame[frame.x > 99], {}),
        ("every row has a missing value", "y ~ scale(x)", frame.assign(x=np.nan), {}),
        ("every weight or count is 0", "y ~ scale(x)", frame.assign(w=0), {"weights": "w"}),
    ]:
        with pytest.raises(OrdformulaError, match=message):
            ordfit(formula, table, **options)


def test_a_frame_that_changes_between_passes_is_refused(data):
    lengths = iter(range(1500, 0, -1))
    frame = dd.from_map(lambda _: data[: next(lengths)], [0], meta=data[:0])
    with pytest.raises(OrdformulaError, match="other rows than on the first pass"):
        ordfit("y ~ x", frame)


def test_adding_results_leaves_them_fit_for_a_retry():
    results = (np.ones(2), [1]), None, (np.ones(2), [2])
    for _ in range(2):
        total, joined = partitions._combine(*results)
        assert (total.tolist(), joined) == ([2, 2], [1, 2])


def test_update_pickle_and_rebuilding_use_all_the_rows(data):
    frame = lazy(data, 2).map_partitions(lambda part: part)
    fit, expected = ordfit("y ~ x + g", frame), ordfit("y ~ x + g", data)
    assert_same(fit.update(". ~ . + u"), expected.update(". ~ . + u"))
    assert_same(pickle.loads(pickle.dumps(fit)).update(". ~ . - g"), expected.update(". ~ . - g"))
    problem = fit._estimate
    recoded = problem.update(replace(problem.dataset, spec=problem.spec.with_sum_contrasts()))
    assert_allclose(recoded.optimum.value, expected.loglik, rtol=1e-12)


def test_a_cluster_survives_a_restart_with_a_plugin_family(data, tmp_path):
    parent = os.getpid()

    class Secant(families.LatentFamily):
        name = "secant"

        def cdf(self, z):
            # The first worker to get here ends in the middle of a pass, and its nanny restarts it.
            if os.getpid() != parent:
                with contextlib.suppress(FileExistsError):
                    (tmp_path / "ended").touch(exist_ok=False)
                    os._exit(1)
            return 2 / np.pi * np.arctan(np.exp(np.minimum(z, 700)))

    lazy(data, 6).to_parquet(tmp_path / "rows")
    fit = partial(ordfit, "y ~ ns(x, 2) + g", family=Secant, cluster="id")
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, dask.config.set(scheduler="distributed"):
        before = set(client.run(os.getpid).values())
        found = fit(dd.read_parquet(tmp_path / "rows"))
        client.wait_for_workers(2, timeout=60)
        assert len(set(client.run(os.getpid).values()) - before) == 1
    assert_same(found, fit(data))


@pytest.mark.parametrize(
    ("formula", "options", "asked"),
    [
        ("y ~ x * g + np.log(u)", {"weights": "w"}, {}),
        ("y ~ bs(x, df=4) + g + k", {"sampling_weights": "s", "subset": "u > 0.5"}, {"by": ["g", "k"]}),
        ("y ~ x + g", {"model": "multinomial"}, {"variables": {"x": [0, 1, 2]}, "given": {"g": ["a", "b"]}}),
        ("y ~ x + g", {"survey": Survey("s", psu="id", strata="k")}, {}),
        ("score ~ x + g", {"scale": "~ u"}, {"type": "mean", "variables": ["x", "g"]}),
    ],
)
def test_effects_take_one_pass(data, passes, formula, options, asked, monkeypatch):
    fit, expected = ordfit(formula, lazy(data), **options), ordfit(formula, data, **options).effects(**asked)
    assert not fit._estimate.can(Capability.ROWS)
    fit.means("g", type="mean")  # the first such call takes a pass for the covariates' means
    passes.clear()
    pd.testing.assert_frame_equal(fit.effects(**asked), expected, rtol=1e-4, atol=1e-8)
    monkeypatch.setattr("ordformula.prediction.effects.MOST_EVALUATIONS", 0)  # too many rows to gather
    found = fit.effects(**asked)
    assert len(passes) == 2
    columns = list(expected.columns[: expected.columns.get_loc("std_error") + 1])
    pd.testing.assert_frame_equal(found[columns], expected[columns], rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("kind", ["prob", "mean", "latent"])
def test_means_average_over_all_the_partitions(data, kind):
    fits = (
        ordfit("y ~ x * g + k", rows, sampling_weights="s", subset="u > 0.5") for rows in (lazy(data), data)
    )
    found, expected = (fit.means("g", type=kind, weights="observed", given={"k": 1}) for fit in fits)
    pd.testing.assert_frame_equal(found.table, expected.table, rtol=1e-5)
    pd.testing.assert_frame_equal(found.vcov, expected.vcov, rtol=1e-5, atol=1e-12)


def test_steps_that_no_one_partition_shows_have_no_slope(data, monkeypatch):
    monkeypatch.setattr("ordformula.prediction.effects.MOST_EVALUATIONS", 0)
    parts = [part for _, part in data.groupby(np.floor(data.k / 2))]
    fit = ordfit("y ~ x + np.floor(k / 2 + 0.1)", dd.from_map(pd.DataFrame, parts))
    with pytest.warns(OrdformulaWarning, match="jumps"):
        assert fit.effects("k").estimate.isna().all()
