import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaError, ordfit

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"g": np.arange(1800) % 6, "h": RNG.integers(5, size=1800), "x": RNG.normal(1, 1, 1800)})
NOISE = RNG.logistic(size=1800)
DATA["y"] = np.digitize(DATA.x + (DATA.g - 2.5) * 0.8 + (DATA.h - 2) * 0.6 + NOISE, [0, 2])
NEW = DATA.head(6)


@pytest.mark.parametrize(
    ("random", "fixed", "options"),
    [
        ("(1 | g)", "C(g)", {}),
        ("(1 | g)", "C(g)", {"scale": "~ x"}),
        ("(1 | g)", "C(g)", {"family": "genlogistic"}),
        ("(1 | g) + (1 | h)", "C(g) + C(h)", {}),
    ],
)
def test_large_groups_have_the_errors_of_fixed_effects(random, fixed, options):
    ours, theirs = (
        ordfit(f"y ~ x + {terms}", DATA, **options).predict(NEW, interval=True) for terms in (random, fixed)
    )
    np.testing.assert_allclose(ours.std_error, theirs.std_error, rtol=0.06)


@pytest.mark.parametrize("scale", [None, "~ x"])
def test_the_latent_mean_of_a_large_group_is_as_uncertain_as_the_mean_of_all(scale):
    fit = ordfit("y ~ x + (1 | g)", DATA, scale=scale)
    errors = fit.predict(NEW.assign(x=0), "latent", interval=True).std_error
    np.testing.assert_allclose(errors, fit.params["sd: g"] / np.sqrt(6), rtol=0.08)


def test_a_group_asked_for_must_exist():
    data = DATA[:300].assign(site=lambda rows: "Site " + rows.h.astype(str))
    fit = ordfit("y ~ x + (1 | site/g)", data[(data.h != 0) | (data.g != 0)])
    row = {"x": [1], "site": ["Site 1"], "g": [0]}
    assert fit.predict(row, random="group").equals(fit.predict(row))
    for change, label in (({"site": ["Site 9"]}, "'Site 9'"), ({"site": ["Site 0"]}, "'Site 0:0'")):
        with pytest.raises(OrdformulaError, match=f"no group {label}"):
            fit.predict(row | change, random="group")
    with pytest.raises(OrdformulaError, match="Did you mean 'Site 1'"):
        fit.predict(row | {"site": ["SITE 1"]})
    for new in ("Site 9", None):
        np.testing.assert_allclose(fit.predict(row | {"site": [new]}), fit.predict({"x": [1]}))


def test_a_row_without_its_group_has_no_prediction_for_it():
    data = DATA[:300].assign(g=lambda rows: rows.g.where(rows.index != 1))
    fit = ordfit("y ~ x + (1 | g)", data)
    for rows in (None, data):
        found = fit.predict(rows, "mean", random="group")
        assert list(found.index[found.isna()]) == [1]
        np.testing.assert_allclose(found.drop(1), fit.predict(rows, "mean").drop(1))
