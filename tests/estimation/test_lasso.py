"""The lasso against its optimality conditions, and with every other option."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special

import ordformula
from ordformula import OrdformulaError, Survey, ordfit
from ordformula.estimators.penalized.lasso.folds import folds


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    x, z, g, h = (
        rng.normal(size=600),
        rng.normal(3, 10, 600),
        rng.integers(0, 4, 600),
        rng.integers(0, 3, 600),
    )
    y = np.searchsorted([-1, 0.3, 1.5], x * (1 + (h == 1)) + (g == 2) + rng.logistic(size=600))
    labels = np.array(list("abcd"))
    return pd.DataFrame(
        {"y": y, "x": x, "z": z, "g": labels[g], "h": labels[h], "w": rng.integers(1, 4, 600)}
    )


@pytest.fixture(scope="module")
def fit(data):
    return ordfit("y ~ x + z + g", data, penalty="lasso")


def assert_optimal(columns, y, path):
    """For a proportional-odds model, whose score in x'beta is P(Y < y) - P(Y > y)."""
    n_cuts, standard = y.max(), (columns - columns.mean(axis=0)) / columns.std(axis=0)
    for strength, values in zip(path.index, path.to_numpy(), strict=True):
        cuts, effects = np.r_[-np.inf, values[:n_cuts], np.inf], values[n_cuts:]
        scores = special.expit(cuts[[y, y + 1]] - columns @ effects).sum(axis=0) - 1
        slopes = scores @ standard / len(y) / strength
        assert np.abs(slopes).max() < 1 + 1e-3 and abs(scores.mean()) < 1e-6
        assert slopes[effects != 0] == pytest.approx(np.sign(effects[effects != 0]), abs=1e-3)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(200, 12), (40, 250)])
def test_the_optimality_conditions_hold_along_the_path(n_rows, n_columns):
    rng = np.random.default_rng(1)
    columns = (rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))) * rng.lognormal(
        size=n_columns
    )
    columns[:, 5] = columns[:, 0]
    y = np.digitize(
        columns[:, :2] / columns[:, :2].std(axis=0) @ [3, -2] + rng.logistic(size=n_rows), [-1, 1]
    )
    fit = ordfit("y ~ .", pd.DataFrame(columns).add_prefix("x").assign(y=y), penalty="lasso")
    path = fit.path
    assert fit.converged and fit.strength == path.pop("log_loss").idxmin()
    assert len(path) > 20 and not path.iloc[0, 2:].any() and path.iloc[1, 2:].any()
    assert_optimal(columns, y, path)
    assert_optimal(columns, y, fit.params.to_frame(fit.strength).T)
    assert fit.edf == 2 + np.linalg.matrix_rank(columns[:, fit.coef != 0]) < 2 + n_columns


@pytest.mark.parametrize("n_levels", [4, 40])
def test_a_factor_is_an_indicator_for_every_level(data, n_levels):
    data = data.assign(k=(data.x + data.z / 10).rank().astype(int) * n_levels // 601)
    indicators = pd.get_dummies(data.k, dtype=float).add_prefix("k").assign(y=data.y, z=data.z)
    one, other = (
        ordfit(*call, penalty="lasso", strength=0.02)
        for call in [("y ~ C(k) + z", data), ("y ~ .", indicators)]
    )
    assert one.predict().to_numpy() == pytest.approx(other.predict().to_numpy(), abs=1e-7)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ z + {g} * {x} + {g} * h", {}),
        ("y ~ {x}:h + {x}:{g}", {"strength": 0.01}),
        ("y ~ {x} + h", {"nominal": "~ {x} + {g}", "strength": 0.003, "model": "adjacent"}),
        ("y ~ {x} + {g}", {"model": "multinomial", "strength": 0.01}),
    ],
)
def test_units_and_references_change_nothing(data, formula, options):
    def fitted(x, g, **more):
        nominal = {"nominal": options["nominal"].format(x=x, g=g)} if "nominal" in options else {}
        return ordfit(formula.format(x=x, g=g), data, penalty="lasso", **options | nominal | more)

    first, more = fitted("x", "g"), {"reference": 2} if options.get("model") == "multinomial" else {}
    for coding in ("C(g, contr.treatment('c'))", "C(g, contr.sum)"):
        other = fitted("I(x * -1e5)", coding, **more)
        assert (other.strength, other.edf) == pytest.approx((first.strength, first.edf))
        assert other.predict().to_numpy() == pytest.approx(first.predict().to_numpy(), abs=1e-6)


def test_nominal_effects_shrink_to_a_common_one(data):
    strong, weak = (ordfit("y ~ 1", data, nominal="~ x", penalty="lasso", strength=one) for one in (1, 1e-9))
    assert strong.params.iloc[3:].tolist() == pytest.approx([ordfit("y ~ x", data).coef["x"]] * 3)
    assert weak.params.tolist() == pytest.approx(
        ordfit("y ~ 1", data, nominal="~ x").params.tolist(), abs=1e-5
    )
    both, parallel = (
        strong.update("y ~ x", strength=0.1),
        ordfit("y ~ x", data, penalty="lasso", strength=0.1),
    )
    assert both.params.iloc[3:].tolist() == pytest.approx([parallel.coef["x"]] * 3)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "cauchy"},
        {"family": "genlogistic", "shape": 3, "thresholds": "equidistant", "nominal": "~ h"},
        {"model": "continuation", "family": "cloglog", "weights": "w"},
        {"model": "multinomial", "sampling_weights": "w"},
        {"formula": "y ~ g + offset(x)"},
    ],
)
def test_it_tends_to_maximum_likelihood(data, options):
    call = {"formula": "y ~ x + g", "data": data, **options}
    plain = ordfit(**call)
    zero, weak = (ordfit(**call, penalty="lasso", strength=one) for one in (0, 1e-9))
    assert zero.params.equals(plain.params) and zero.se.equals(plain.se) and zero.strength == 0
    assert weak.params.tolist() == pytest.approx(plain.params.tolist(), abs=1e-5)
    assert (weak.loglik, weak.edf) == pytest.approx((plain.loglik, plain.edf))


def test_weights_are_repeated_rows(data, fit):
    weighted = fit.update(weights="w", strength=0.03)
    repeated = fit.update(data=data.loc[data.index.repeat(data.w)], strength=0.03)
    assert weighted.params.tolist() == pytest.approx(repeated.params.tolist())


def test_the_loss_is_that_of_fits_without_each_fold(data):
    """Columns of 1 and -1 have nearly the same standard deviation in every fold."""
    data = data.assign(x=np.sign(data.x), z=np.sign(data.z - 3), id=np.arange(600))[:400]
    fit, total = ordfit("y ~ x + z", data, penalty="lasso", cluster="id"), 0
    for out in folds(fit._estimate.rows) == 1:
        shares = fit.update(data=data[~out], strength=fit.path.index[3]).predict(data[out]).to_numpy()
        total -= np.log(shares[np.arange(out.sum()), data.y[out]]).sum()
    assert fit.path.log_loss.iloc[3] == pytest.approx(total / 400, abs=1e-3)


def test_folds_keep_clusters_whole_split_cells_and_spare_rare_levels(data):
    data = data.assign(id=np.arange(600) // 20, y=np.where(np.arange(600) < 2, 4, data.y), n=1000)
    rows = ordfit("y ~ x", data, cluster="id", penalty="lasso")._estimate.rows
    by_cluster = pd.DataFrame(folds(rows).T).groupby(rows.cluster)
    assert (by_cluster.nunique() == 1).all(axis=None)
    assert by_cluster.first().sum(axis=1).tolist() == [0] + [1] * 29
    shares = folds(ordfit("y ~ x", data, weights="n")._estimate.rows)
    assert shares.sum(axis=0) == pytest.approx(1) and shares.std() == pytest.approx(
        0.09**0.5 / 1000**0.5, rel=0.1
    )


def test_it_gives_no_errors_and_says_why(data, fit, tmp_path):
    fit.save(tmp_path / "model.json")
    saved = ordformula.load(tmp_path / "model.json")
    assert (saved.strength, saved.edf, saved.aic) == (fit.strength, fit.edf, fit.aic)
    assert "the same data chose the effects" in str(fit.summary()) and fit.se.isna().all()
    for table in (
        fit.tidy(True),
        saved.tidy(),
        fit.effects(),
        fit.means("g").table,
        saved.means("g").pairs(),
    ):
        assert table.estimate.notna().all()
        assert table.filter(["std_error", "p_value", "conf_low", "conf_high"]).isna().all(axis=None)
    calls = [fit.confint, fit.anova, fit.gof, fit.test_parallel, fit.vif, fit.bootstrap, lambda: fit.vcov]
    calls += [lambda: fit.groups("g"), lambda: fit.profile("x"), lambda: ordformula.anova(fit, fit)]
    for call in [*calls, lambda: saved.wald("x = 0"), lambda: saved.predict(data, interval=True)]:
        with pytest.raises(OrdformulaError, match="lasso fit: the same data"):
            call()


def test_the_path_is_drawn(data, fit):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert fit.plot("path", axes).lines[0].get_ydata() == pytest.approx(fit.path["x"].to_numpy())
    assert "no intervals" in fit.plot("probabilities", axes).get_title("left").lower()
    with pytest.raises(OrdformulaError, match="has a path"):
        ordfit("y ~ x", data).plot("path", axes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "genlogistic"}, "shape=1"),
        ({"scale": "~ x"}, "scale="),
        ({"fix": {"x": 1}}, "fix="),
        ({"survey": Survey("w")}, "survey="),
        ({"formula": "y ~ 1"}, "no effect"),
        ({"formula": "y ~ x + (1 | g)"}, "random term"),
        ({"formula": "interval(y, ifelse(w == 1, 3, y)) ~ x"}, "ranges"),
        ({"formula": "x ~ g"}, "40 levels"),
        ({"formula": "y ~ x", "cluster": np.arange(600) % 2}, "too few"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(OrdformulaError, match=message):
        ordfit(**{"formula": "y ~ x", "data": data, "penalty": "lasso", **options})


def test_imputations_and_streams_are_refused(data, monkeypatch):
    frames = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("ordformula.backends.dask.reading.MOST_CELLS", 100)
    with pytest.raises(OrdformulaError, match="Rubin"):
        ordfit("y ~ x", [data, data.assign(x=data.x + data.w)], penalty="lasso", strength=0.1)
    with pytest.raises(OrdformulaError, match="Dask"):
        ordfit("y ~ x", frames.from_pandas(data, 2), penalty="lasso")


@pytest.mark.parametrize("strength", [0.15, 10])
def test_a_long_summary_leaves_out_the_effects_of_zero(strength):
    x = np.random.default_rng(0).normal(size=(50, 70))
    data = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] > 0)
    fit = ordfit("y ~ .", data, penalty="lasso", strength=strength)
    text = str(fit.summary())
    assert f"{(fit.coef == 0).sum()} effects of 0 are left out." in text
    assert set(re.findall(r"^  (x\d+)  ", text, re.MULTILINE)) == set(fit.coef.index[fit.coef != 0])
