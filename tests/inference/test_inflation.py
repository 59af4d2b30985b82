import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaError, ordfit

pytestmark = pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 2000))
    y = np.digitize(x / 3 + rng.logistic(size=2000), [-1, 0, 1])
    return pd.DataFrame(
        {"y": y, "x": x, "z": z, "f": np.digitize(x + noise, [-1, 1]), "g": np.arange(2000) % 3}
    )


@pytest.mark.parametrize("options", [{}, {"model": "multinomial"}, {"nominal": "~ z"}, {"cluster": "c"}])
def test_the_determinant_formula(data, options):
    fit = ordfit("y ~ x + C(f) + z", data.assign(c=data.index // 20), **options)
    covariance, table = fit.vcov.iloc[3:, 3:], fit.vif()
    for label, pattern in zip(table.index, ("x$", r"C\(f\)", "z$"), strict=True):
        own = covariance.index.str.contains(pattern)
        blocks = [np.linalg.det(covariance.loc[mask, mask]) for mask in (own, ~own)]
        value = np.prod(blocks) / np.linalg.det(covariance)
        assert table.loc[label].tolist() == pytest.approx([value, own.sum(), value ** (0.5 / own.sum())])


def test_it_is_close_to_that_of_the_predictors_in_any_coding(data):
    table = ordfit("y ~ x + C(f)", data).vif()
    explained = data.groupby("f").x.transform("mean").var() / data.x.var()
    assert table.gvif.tolist() == pytest.approx([1 / (1 - explained)] * 2, rel=0.03)
    np.testing.assert_allclose(ordfit("y ~ I(1e6 * x) + C(f, contr.sum)", data).vif(), table)


def test_an_estimated_shape_is_no_collinearity(data):
    latent = 2 * (data.x + data.z) + np.random.default_rng(1).logistic(size=2000)
    fit = ordfit("y ~ x + z", data.assign(y=np.digitize(latent, [-2, 0, 2])), family="genlogistic")
    np.testing.assert_allclose(fit.vif(), fit.update(shape=fit.params["shape"]).vif(), rtol=1e-3)


def test_terms_without_errors_and_refusals(data):
    table = ordfit("y ~ x + z + I(2 * x)", data, fix={"z": 0}, scale="~ z").vif()
    np.testing.assert_allclose(table.gvif, [1, np.nan, np.inf, 1])
    with pytest.raises(OrdformulaError, match="needs predictors"):
        ordfit("y ~ 1", data).vif()
    with pytest.raises(OrdformulaError, match="singular"):
        ordfit("y ~ x + C(f) + z", data, cluster="g").vif()
