"""A model without its rows predicts as its fit does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from ordformula import OrdformulaError, ordfit
from ordformula.prediction.effects import effects
from ordformula.prediction.groups import effects_table
from ordformula.prediction.means import means
from ordformula.prediction.predict import predict
from ordformula.prediction.sample import Sample

MIXED = ["(1 + x | a)", "(1 | a/b)", "(1 + x | a) + (1 | b)"]


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(3), 400
    a, b, town, x = (
        rng.integers(12, size=n),
        rng.integers(6, size=n),
        rng.integers(5, size=n),
        rng.normal(size=n),
    )
    latent = x * rng.normal(1, 0.7, 12)[a] + rng.normal(size=12)[a] + rng.normal(size=6)[b]
    y = np.digitize(latent + rng.logistic(size=n), [-1, 0, 1])
    frame = pd.DataFrame({"y": y, "x": x, "a": a, "b": b})
    return frame.assign(town=np.array(list("pqrst"))[town], region=np.where(town < 2, "north", "south"))


@pytest.mark.parametrize("terms", MIXED)
def test_known_and_new_groups(rows, terms):
    fit = ordfit(f"y ~ x + {terms}", rows)
    new = pd.DataFrame({"x": [0.5, -1, 2, 0], "a": [3, 99, 5, 99], "b": [1, 2, 99, 99]})
    model = pickle.loads(pickle.dumps(fit._estimate.standalone()))
    for kind in ("prob", "latent"):
        assert_frame_equal(predict(model, new, kind, True), fit.predict(new, kind, True), atol=1e-10, rtol=0)
    assert_frame_equal(effects_table(model), fit.ranef())


@pytest.mark.parametrize("terms", MIXED)
def test_conditional_covariances_invert_the_precision(rows, terms):
    model = ordfit(f"y ~ x + {terms}", rows)._estimate.standalone()
    structure, known, rng = model.basis.random_covariance, model.group_effects, np.random.default_rng(0)
    index = structure.index([rng.integers(factor.n_groups, size=50) for factor in structure.factors])
    inverse = np.linalg.inv(known.precision.toarray())
    np.testing.assert_allclose(known.covariances(index), inverse[index[:, None], index], atol=1e-12)


def test_without_groups_every_group_is_new(rows):
    fit = ordfit("y ~ x + (1 | a)", rows)
    model = fit._estimate.standalone(groups=False)
    assert_frame_equal(predict(model, rows), fit.predict(rows, random="population"))
    for refused in (lambda: predict(model, rows, random="group"), lambda: effects_table(model)):
        with pytest.raises(OrdformulaError, match="groups=False"):
            refused()


def test_modes_stay_out_of_a_pickle(rows):
    fit = ordfit("y ~ x + (1 | a)", rows)
    fit.predict(interval=True)
    assert b"ConditionalModes" not in pickle.dumps(fit)


@pytest.mark.filterwarnings("ignore:.*aliased")
def test_means_need_no_rows_and_the_rest_says_so(rows):
    fit = ordfit("y ~ x + region/town", rows)
    model = fit._estimate.standalone()
    sample = Sample(model)
    assert_frame_equal(means(sample, "region", None, "equal", 0.95, None).table, fit.means("region").table)
    for refused in (
        lambda: predict(model),
        lambda: effects(sample, None, None, None, 0.95, None),
        lambda: means(sample, "region", None, "observed", 0.95, None),
    ):
        with pytest.raises(OrdformulaError, match="needs the fitted rows"):
            refused()


@pytest.mark.filterwarnings("ignore:.*aliased")
@pytest.mark.parametrize("terms", ["x + a + total", "x + a + constant + region/town"])
def test_fitted_rows_are_estimable_with_a_held_threshold(rows, terms):
    data = rows.assign(total=rows.x + rows.a, constant=5.0)
    fit = ordfit(f"y ~ {terms}", data, fix={"0|1": -1})
    own = fit.predict().to_numpy()[np.arange(len(data)), data.y]
    assert np.log(own).sum() == pytest.approx(fit.loglik)
