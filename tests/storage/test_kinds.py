"""Every kind of model predicts from its file as its fit did, and the files of earlier releases still load."""

import dataclasses
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ordformula
from ordformula import Fit, OrdformulaError
from ordformula.fit.saved import WITHOUT_ROWS
from ordformula.fitted.model import StandaloneModel
from tests.storage import kinds

pytestmark = pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, fits = tmp_path_factory.mktemp("models"), {name: kinds.fitted(name) for name in kinds.KINDS}
    for name, fit in fits.items():
        fit.save(folder / f"{name}.json")
    environment = os.environ | {"PYTHONPATH": str(Path(ordformula.__file__).parents[1])}
    result = subprocess.run(
        [sys.executable, kinds.__file__, folder], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return folder, fits, json.loads(result.stdout)


def assert_same(found, expected, tolerance):
    for key, numbers in expected.items():
        one, other = np.array(found[key], float), np.array(numbers, float)
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance, err_msg=key)


@pytest.mark.parametrize("name", kinds.KINDS)
def test_another_process_gives_the_fits_results(saved, name):
    _, fits, found = saved
    assert_same(found[name], kinds.results(fits[name]), 1e-10)


@pytest.mark.parametrize("name", kinds.KINDS)
def test_a_loaded_model_is_its_fit_and_saves_the_same_file(saved, name, tmp_path):
    path, fit = saved[0] / f"{name}.json", saved[1][name]
    model = kinds.load(path)
    for member in ("params", "se", "coef", "thresholds"):
        pd.testing.assert_series_equal(getattr(model, member), getattr(fit, member), rtol=1e-10)
    assert hasattr(model, "vcov") == hasattr(fit, "vcov") == (name != "lasso")
    if name != "lasso":
        pd.testing.assert_frame_equal(model.vcov, fit.vcov, rtol=1e-10)
    pd.testing.assert_frame_equal(model.tidy(), fit.tidy(), rtol=1e-10)
    for member in ("shape", "loglik", "aic", "bic", "nobs", "levels", "converged", "family", "formula"):
        assert getattr(model, member, None) == getattr(fit, member, None)
    for type in ("class", "latent", "mean", "quantile"):
        try:
            expected = fit.predict(kinds.new_rows(), type)
        except OrdformulaError:
            with pytest.raises(OrdformulaError):
                model.predict(kinds.new_rows(), type)
        else:
            pd.testing.assert_series_equal(model.predict(kinds.new_rows(), type), expected, rtol=1e-10)
    assert (
        repr(fit).splitlines()[:3] == repr(model).splitlines()[:3] and "summary()" not in model._repr_html_()
    )
    pickle.loads(pickle.dumps(model)).save(tmp_path / "again.json")
    again, first = (json.loads(one.read_text()) for one in (tmp_path / "again.json", path))
    for data in (again, first):  # these are computed anew, and may be rounded otherwise
        del data["checksum"]
        for one in data.get("imputations", [data]):
            del one["parameters"]["std_errors"]
    assert again == first


@pytest.mark.parametrize("name", sorted({*kinds.KINDS, *(path.stem for path in kinds.FILES.glob("*.json"))}))
def test_the_stored_files_load(name):
    """Never write these files again: they stand for those that users have."""
    expected = json.loads((kinds.FILES / f"{name}.expected").read_text())
    assert_same(kinds.results(kinds.load(kinds.FILES / f"{name}.json")), expected, 1e-7)


def test_the_hard_kinds_are_what_they_are_called(saved):
    fits = saved[1]
    assert np.isinf(fits["separation"].params).any() and fits["aliased"].params.isna().any()
    assert np.isnan(fits["shape_at_limit"].se["shape"])
    assert fits["continuous"]._estimate.working_covariance.band is not None
    assert fits["collinear"]._estimate.basis.is_orthogonalized


def test_a_loaded_model_predicts_for_a_dask_frame():
    model, data = kinds.load(kinds.FILES / "random_slope.json"), kinds.sample()
    lazy = model.predict(kinds.partitioned(data), "mean").compute()
    np.testing.assert_allclose(lazy, model.predict(data, "mean"), rtol=1e-10)


def test_wald_and_group_effects(saved):
    fit, model = saved[1]["random_crossed"], kinds.load(saved[0] / "random_crossed.json")
    assert model.wald("x = 1").p_value == pytest.approx(fit.wald("x = 1").p_value, rel=1e-10)
    pd.testing.assert_frame_equal(model.ranef(), fit.ranef(), rtol=1e-10)


@pytest.mark.parametrize("name", [name for name in dir(Fit) if name[0] != "_" and name not in WITHOUT_ROWS])
def test_every_other_member_says_that_it_needs_the_rows(name):
    with pytest.raises(OrdformulaError, match=f"{name}.* needs the fitted rows"):
        getattr(kinds.load(kinds.FILES / "cumulative.json"), name)()


def test_other_uses_of_the_rows_are_refused():
    model, dates = (kinds.load(kinds.FILES / f"{name}.json") for name in ("cumulative", "dates"))
    assert WITHOUT_ROWS.issubset(dir(Fit))
    for use in (
        model.predict,
        lambda: model.means("g", weights="observed"),
        lambda: dates.means("g"),
        lambda: ordformula.anova(model, model),
    ):
        with pytest.raises(OrdformulaError, match="needs the fitted rows"):
            use()
    assert "g[T.b]" in ordformula.side_by_side(model, dates).table.index


def test_every_field_of_a_fitted_model_is_read_from_the_file():
    """A field with a default would be lost in silence, unless the reader names it."""
    folder = Path(ordformula.__file__).parent / "fitted" / "storage"
    source = "".join(path.read_text("utf-8") for path in folder.glob("*.py"))
    for field in dataclasses.fields(StandaloneModel):
        assert f"{field.name}=" in source or f'"{field.name}":' in source
