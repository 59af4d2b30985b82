import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaError, Survey, ordfit
from ordformula.estimation.options import FEATURES, LATENT, METHODS, MODELS

USES = {
    "The model": {},
    "family=": {"family": "probit"},
    "shape=": {"family": "genlogistic", "shape": 2},
    "scale=": {"scale": "~ x"},
    "nominal=": {"nominal": "~ g"},
    "thresholds=": {"thresholds": "equidistant"},
    "offset()": {"formula": "y ~ x + offset(x / 5)"},
    "power()": {"formula": "y ~ power(x)"},
    "fix=": {},
    "reference=": {"reference": 1},
    "add=": {"add": 0.5},
    'information="expected"': {"information": "expected"},
    "cluster=": {"cluster": "subject"},
    "sampling_weights=": {"sampling_weights": "share"},
    "survey=": {"survey": Survey("share")},
    "interval()": {"formula": "interval(y, ifelse(subject % 5 == 0, np.nan, y)) ~ x"},
    "s()": {"formula": "y ~ s(x)"},
    "A random term": {"formula": "y ~ x + (1 | subject)"},
    'penalty="firth"': {"penalty": "firth"},
    'penalty="ridge"': {"penalty": "ridge"},
    'penalty="lasso"': {"penalty": "lasso"},
}


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(3)
    subject, x = np.repeat(np.arange(500), 4), np.tile([1, 2, 3, 4], 500)
    latent = np.sqrt(x) + rng.normal(size=500)[subject] + rng.logistic(size=2000)
    columns = {"subject": subject, "x": x, "g": subject % 2, "share": rng.uniform(1, 2, 500)[subject]}
    return pd.DataFrame(columns).assign(y=np.digitize(latent, [0.3, 1.5, 2.7]) + 1)


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.name)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", MODELS)
def test_every_combination_works_or_is_refused_by_name(panel, model, method, feature):
    call = {"formula": "y ~ x", "data": panel, "model": model, "method": method} | USES[feature.name]
    if model not in getattr(feature, method):
        with pytest.raises(OrdformulaError, match=f'model="{model}"'):
            ordfit(**call)
        return
    fit = ordfit(**call)
    if feature.name == "fix=":
        fit = fit.update(fix={fit.params.index[-1]: 0.01})
    assert fit.converged and np.isfinite(fit.params).all()
    n_errors = 0 if call.get("penalty") == "lasso" else len(fit.se) - (feature.name == "fix=")
    assert (fit.se > 0).sum() == n_errors
    assert "converged" in str(fit.summary()).lower()


def test_the_manual_prints_the_table_that_drives_the_refusals():
    lines = [
        f"| | {' | '.join(MODELS)} | with a random term | with ranges |",
        "|---" * (len(MODELS) + 3) + "|",
    ]
    for feature in FEATURES:
        cells = [", ".join(m.upper() for m in METHODS if model in getattr(feature, m)) for model in MODELS]
        cells.append("yes" if feature.with_random and set(feature.ml) & set(LATENT) else "")
        cells.append("yes" if feature.with_ranges and feature.ml else "")
        name = feature.name if " " in feature.name else f"`{feature.name}`"
        lines.append(f"| {name} | {' | '.join(cell or 'no' for cell in cells)} |")
    assert "\n".join(lines) in (Path(__file__).parents[2] / "docs" / "limits.md").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "cumulativ"}, "Did you mean 'cumulative'"),
        ({"family": "logistik"}, "'logistic'"),
        ({"method": "WLS"}, "Did you mean 'wls'"),
        ({"link": "probit"}, "called family="),
        ({"weight": "x"}, "Did you mean 'weights'"),
        ({"fix": {"xx": 0}}, "Did you mean 'x'"),
        ({"fix": {"x": "a"}}, "Give a number"),
        ({"fix": ["x"]}, "takes a dict"),
        ({"fix": {"1|2": 1, "2|3": 0}}, "in order"),
        ({"shape": 2}, "has no shape"),
        ({"family": "genlogistic", "shape": -1}, "cannot be -1"),
        ({"quadrature": 5}, "needs a random term"),
        ({"model": "multinomial", "reference": 7}, "Unknown reference level"),
        ({"scores": [1, 2]}, "takes 4 numbers"),
        ({"add": -1}, "not negative"),
        ({"penalty": "Ridge"}, "Did you mean 'ridge'"),
        ({"strength": 1}, "strength= needs"),
        ({"penalty": "firth", "strength": 1}, "strength= needs"),
        ({"penalty": "ridge", "strength": -1}, "not negative"),
    ],
)
def test_bad_options_name_the_remedy(panel, options, message):
    with pytest.raises(OrdformulaError, match=re.escape(message)):
        ordfit("y ~ x", panel, **options)


@pytest.mark.parametrize("options", [{"model": "multinomial"}, {"model": "adjacent"}, {"nominal": "~ g"}])
def test_a_continuous_response_is_refused_where_it_cannot_fit(panel, options):
    with pytest.raises(OrdformulaError, match="'y' has 2,000 levels"):
        ordfit("y ~ x", panel.assign(y=np.arange(2000.0)), **options)


def test_a_series_is_read_by_its_labels():
    table = {"y": ["low", "mid", "high"] * 2, "g": list("aaabbb"), "n": [10, 6, 4, 4, 6, 10]}
    common = {"levels": ["low", "mid", "high"], "weights": "n"}
    scores = pd.Series({"high": 10, "low": 0, "mid": 1})
    mean = ordfit("y ~ g", table, model="mean", method="wls", scores=scores, **common)
    assert mean.params["Intercept"] == pytest.approx(46 / 20)
    fix = pd.Series({"g[T.b]": 1.0, "low|mid": 0.0})
    held = ordfit("y ~ g", table, fix=fix, **common)
    fix[:] = 0
    assert held.update().params["g[T.b]"] == 1


@pytest.mark.parametrize("weight", [1e308, 1e-320])
def test_survey_weights_may_have_any_scale(weight):
    data = {"x": range(12), "y": [1, 1, 2, 1, 2, 3, 1, 2, 3, 2, 3, 3]}
    assert ordfit("y ~ x", data, sampling_weights=[weight] * 12).params["x"] == pytest.approx(0.533458)


@pytest.mark.parametrize(
    ("family", "shape"),
    [("genlogistic", 1e-300), ("loggamma", 1e40), ("aranda_ordaz", 1e300), ("min_cauchy", 1e-6)],
)
def test_a_shape_that_floats_cannot_follow_is_refused(panel, family, shape):
    with pytest.raises(OrdformulaError, match="too narrow or too wide"):
        ordfit("y ~ x", panel, family, shape=shape)


@pytest.mark.parametrize("shape", [1e100, 10**400], ids=["float", "integer"])
def test_a_shape_can_be_held_far_beyond_its_search(panel, shape):
    fit = ordfit("y ~ x", panel, "genlogistic", shape=shape)
    assert fit.loglik == pytest.approx(ordfit("y ~ x", panel, "loglog").loglik)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fix": {"x": 10**400}}, "cannot be held at inf"),
        ({"scores": [1, 2, 3, 10**400]}, "scores= takes"),
        ({"add": 10**400}, "add= takes"),
        ({"weights": "huge"}, "weights are infinite"),
        ({"scale": "~ huge"}, "'huge' is not finite"),
    ],
)
def test_an_integer_too_large_for_a_float_is_refused(panel, options, message):
    with pytest.raises(OrdformulaError, match=message):
        ordfit("y ~ x", panel.assign(huge=panel.x.astype(object) * 10**400), **options)
