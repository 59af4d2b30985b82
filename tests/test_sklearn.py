"""The scikit-learn classifier."""

import importlib
import inspect
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ordformula import OrdformulaError, OrdformulaWarning, ordfit
from ordformula.sklearn import OrdinalClassifier

LEVELS = ["none", "mild", "bad", "awful"]
QUIET = pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")


@pytest.fixture
def xy(ratings):
    return ratings.drop(columns="y"), np.array(LEVELS)[ratings.y - 1]


@QUIET
@parametrize_with_checks([OrdinalClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_takes_the_options_of_ordfit():
    own = {"data", "weights", "sampling_weights", "others"}
    assert OrdinalClassifier().get_params().keys() == inspect.signature(ordfit).parameters.keys() - own


@pytest.mark.parametrize("kind", ["levels", "categorical", "polars", "absent"])
def test_columns_follow_the_sorted_classes(ratings, xy, kind):
    X, y = xy
    levels = {"categorical": None, "absent": ["never", *LEVELS]}.get(kind, LEVELS)
    model = OrdinalClassifier(levels=levels).fit(
        pl.from_pandas(X) if kind == "polars" else X,
        pd.Series(pd.Categorical(y, LEVELS, ordered=True), X.index[::-1]) if levels is None else y,
    )
    fit = ordfit("y ~ .", ratings)
    assert list(model.classes_) == sorted(LEVELS)
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(-fit.loglik / len(y))
    assert model.score(X, y) == pytest.approx(fit.classification().accuracy)


def test_text_without_an_order_is_not_taken_alphabetically(ratings, xy):
    with pytest.warns(OrdformulaWarning, match="multinomial. Give levels="):
        model = OrdinalClassifier().fit(*xy)
    assert model.fit_.loglik == pytest.approx(ordfit("y ~ .", ratings, model="multinomial").loglik)
    with pytest.raises(OrdformulaError, match="levels="):
        OrdinalClassifier(family="probit").fit(*xy)


@pytest.mark.parametrize(("keyword", "factor"), [("weights", 1), ("sampling_weights", 0.3)])
def test_weights_arrays_and_a_column_called_y(ratings, keyword, factor):
    weights = (np.arange(400) % 3) * factor
    expected = ordfit("y ~ x + w", ratings, **{keyword: weights}).se.to_numpy()
    for X in (ratings[["x", "w"]].to_numpy(), ratings[["x", "w"]].rename(columns={"w": "y"})):
        assert OrdinalClassifier().fit(X, ratings.y, weights).fit_.se.to_numpy() == pytest.approx(expected)


@QUIET
def test_pipeline_in_a_parallel_search(xy):
    columns = make_column_transformer((OneHotEncoder(), ["g"]), remainder=StandardScaler())
    grid = {"ordinalclassifier__family": ["logistic", "cauchit"]}
    pipeline = make_pipeline(columns, OrdinalClassifier(levels=LEVELS))
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, n_jobs=2, error_score="raise")
    with joblib.parallel_config("threading"):  # processes are slow to start, and the checks cover pickling
        search.fit(*xy)
    direct = cross_val_score(OrdinalClassifier(levels=LEVELS), *xy, scoring="neg_log_loss", cv=3)
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(direct.mean())


def test_refusals(xy):
    X, y = xy
    with pytest.raises(OrdformulaError, match="one-sided"):
        OrdinalClassifier("y ~ x").fit(X, y)
    with pytest.raises(OrdformulaError, match="missing values"):
        OrdinalClassifier(levels=LEVELS).fit(X, y).predict(X.assign(x=X.x.shift()))


def test_without_scikit_learn_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "ordformula.sklearn")
    with pytest.raises(ImportError, match=r"ordformula\[sklearn\]"):
        importlib.import_module("ordformula.sklearn")


def test_a_sparse_matrix_gives_what_its_array_does(xy):
    X, y = OneHotEncoder().fit_transform(xy[0][["g"]]), xy[1]
    one, other = (OrdinalClassifier(levels=LEVELS, penalty="ridge").fit(own, y) for own in (X, X.toarray()))
    np.testing.assert_allclose(one.predict_proba(X), other.predict_proba(X.toarray()))
    with pytest.raises(OrdformulaError, match="sample_weight that is not whole"):
        one.fit(X, y, np.linspace(1, 2, len(y)))
