import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordformula import datasets, families, ordfit
from ordformula.data import response
from ordformula.design import layout as layout_module
from ordformula.design import source
from ordformula.design.chain import row_gradients
from ordformula.estimation.build import build
from ordformula.estimation.options import Options
from ordformula.estimators.likelihood import Likelihood
from ordformula.estimators.optimizer import margins_start
from ordformula.formula import Request, read
from ordformula.numerics import bordered

FAMILIES = [
    *families.available()["name"],
    "max_normal",
    "min_cauchy",
    "rev_aranda_ordaz",
    "max_rev_genlogistic",
]


def somewhere(data, formula, family="logistic", scale=None, nominal=None, **options):
    """A problem, and a valid point that is not its maximum."""
    dataset = read(Request(formula, scale, nominal), data)
    estimator = build(dataset, Options(families.get(family), **options)).estimator
    problem, parameters = estimator.problem, estimator.problem.parameters
    x = margins_start(problem, parameters.origin)
    return problem, parameters, x + np.random.default_rng(0).normal(0, 0.02, len(x))


def derivatives(problem, x):
    parameters = problem.parameters
    return parameters.derivatives(Likelihood(problem.source, problem.model).evaluate, parameters.free, x)


@np.errstate(all="ignore")
def check_against_differences(problem, parameters, x):
    free = parameters.free
    here = derivatives(problem, x)
    information = here.information @ np.eye(len(x))
    for position in np.flatnonzero(free):
        step = 1e-4 * (np.arange(len(x)) == position)
        up, down = (derivatives(problem, x + sign * step) for sign in (1, -1))
        assert here.gradient[position] == pytest.approx((up.value - down.value) / 2e-4, rel=1e-5, abs=1e-4)
        expected = (down.gradient - up.gradient) / 2e-4
        assert information[position, free] == pytest.approx(expected[free], rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("model", ["cumulative", "adjacent", "continuation"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_model_and_family_with_scale_nominal_and_shape(ratings, model, family):
    check_against_differences(*somewhere(ratings, "y ~ x + g", family, "~ x + g", "~ w", model=model))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {"model": "multinomial", "reference": 2}),
        ("y ~ x + power(dose) * g", {"family": "genlogistic"}),
        ("y ~ x + offset(w / 4)", {"scale": "~ x", "family": "loggamma"}),
        ("y ~ x", {"thresholds": "equidistant", "nominal": "~ w + g", "scale": "~ w"}),
        ("y ~ x + power(dose)", {"fix": {"2|3": 0.5}, "family": "genlogistic", "nominal": "~ w"}),
        ("y ~ C(round(dose)) + x", {"scale": "~ w + C(round(dose))"}),
        ("y ~ x + C(round(dose))", {"model": "multinomial"}),
    ],
)
def test_other_structures(ratings, formula, options):
    check_against_differences(*somewhere(ratings, formula, **options))


@pytest.fixture
def many_levels(ratings):
    rng = np.random.default_rng(1)
    return ratings.assign(y=pd.qcut(ratings.y + rng.normal(size=len(ratings)), 50, labels=False))


@pytest.mark.parametrize(
    "options",
    [{}, {"family": "genlogistic", "scale": "~ w"}, {"fix": {"20|21": 2.0}}, {"information": "expected"}],
)
def test_the_band_gives_the_dense_answer(many_levels, options, monkeypatch):
    banded = ordfit("y ~ x + g + C(dose // 1.5)", many_levels, **options)
    monkeypatch.setattr(layout_module, "_BAND_FROM", 1000)
    dense = ordfit("y ~ x + g + C(dose // 1.5)", many_levels, **options)
    assert banded._estimate.layout.banded and not dense._estimate.layout.banded
    pd.testing.assert_series_equal(banded.params, dense.params, rtol=1e-6)
    pd.testing.assert_series_equal(banded.se, dense.se, rtol=1e-5)
    pd.testing.assert_frame_equal(banded.vcov, dense.vcov, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("rows", [7, 100])
@pytest.mark.parametrize(
    "options", [{"scale": "~ w", "nominal": "~ g"}, {"model": "adjacent"}, {"model": "multinomial"}]
)
def test_chunk_size_changes_nothing(ratings, rows, options, monkeypatch):
    problem, _, x = somewhere(ratings, "y ~ x + w", **options)
    monkeypatch.setattr(source, "CHUNK_ROWS", rows)
    chunked = somewhere(ratings, "y ~ x + w", **options)[0]
    assert len(chunked.source.chunks) > len(problem.source.chunks)
    whole, pieces = (derivatives(one, x) for one in (problem, chunked))
    assert_allclose([pieces.value, *pieces.gradient], [whole.value, *whole.gradient], rtol=1e-10)
    assert_allclose(pieces.information.corner, whole.information.corner, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("model", ["cumulative", "continuation"])
def test_row_gradients_sum_to_the_gradient(ratings, model):
    options = {"scale": "~ g", "nominal": "~ w + g", "thresholds": "equidistant", "model": model}
    problem, parameters, x = somewhere(ratings, "y ~ x + C(round(dose))", **options)
    point, (chunk,) = parameters.point(x), problem.source.chunks
    cuts = problem.model.cuts(point, chunk)
    terms = problem.model.terms(cuts.z, chunk.y, point.distribution, False)
    rows = row_gradients(problem.layout, cuts, terms.gradient)
    assert rows.sum(axis=0) == pytest.approx(
        Likelihood(problem.source, problem.model).evaluate([point])[0].gradient
    )


def test_a_very_long_band_is_worked_in_blocks_to_the_same_answer(ratings, monkeypatch):
    data = ratings.assign(y=ratings.y + np.random.default_rng(2).normal(size=len(ratings)))
    data = pd.concat([data.assign(y=data.y + shift) for shift in (0, 0.1, 0.2)])
    whole = ordfit("y ~ x + g", data)
    expected = whole.se, whole.vcov
    monkeypatch.setattr(bordered, "_MOST_AT_ONCE", 1)
    monkeypatch.setattr(response, "_LABELS_AT_ONCE", 7)
    monkeypatch.setattr(source, "CHUNK_ROWS", 100)
    blocks = ordfit("y ~ x + g", data)
    pd.testing.assert_series_equal(blocks.se, expected[0])
    pd.testing.assert_frame_equal(blocks.vcov, expected[1])
    assert list(blocks.se.index) == blocks._estimate.layout.names


@pytest.mark.parametrize("method", ["ml", "wls"])
def test_an_offset_that_an_effect_cancels_leaves_the_shape_alone(method):
    cells = datasets.load("mental_health", counts=True)
    options = {"family": "genlogistic", "weights": "count", "method": method}
    plain, shifted = (ordfit(f"health ~ ses{more}", cells, **options) for more in ("", " + offset(100*ses)"))
    shifted_back = shifted.params + 100 * (shifted.params.index == "ses")
    assert_allclose(shifted_back, plain.params, rtol=1e-5)
    assert_allclose(shifted.se, plain.se, rtol=1e-4)
