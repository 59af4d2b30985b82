"""`ordfit` as a scikit-learn classifier. It needs the extra `sklearn`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ordformula.api import ordfit
from ordformula.data.frames import read_column
from ordformula.data.labels import as_number
from ordformula.data.libraries import library_of
from ordformula.data.response import code_against
from ordformula.errors import OrdformulaError, collected_warnings, import_extra, listing, warn
from ordformula.fit import Fit
from ordformula.numerics.arrays import Floats
from ordformula.prediction.predict import predict

try:
    import_extra("sklearn", "sklearn")
except OrdformulaError as error:
    raise ImportError(str(error)) from error

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

__all__ = ["OrdinalClassifier"]

# With any of these changed, the user means an ordinal model.
_ORDINAL = {"family": "logistic", "model": "cumulative", "thresholds": "flexible"}
_ORDINAL_ONLY = ("shape", "scale", "nominal", "fix", "quadrature")
_MOST_CELLS = 200_000_000


class OrdinalClassifier(ClassifierMixin, BaseEstimator):
    """A classifier for ordered classes. Its other parameters are those of `ordfit`.

    Args:
        formula: One-sided, in the columns of X. An array's are called `x0`, `x1` and so on.
        family: The latent distribution.
        levels: The classes, lowest first. Text needs them, unless y is an ordered Categorical: without an
            order it gets a multinomial model, and a warning.

    Attributes:
        classes_: The classes in sorted order, which the columns of `predict_proba` follow.
        fit_: The `Fit`, whose levels are in their own order.
    """

    def __init__(
        self,
        formula: str = "~ .",
        family: Any = "logistic",
        levels: Any = None,
        *,
        model: str = "cumulative",
        method: str = "ml",
        shape: Any = None,
        scale: str | None = None,
        nominal: str | None = None,
        thresholds: str = "flexible",
        fix: Any = None,
        penalty: str | None = None,
        strength: float | None = None,
        cluster: str | None = None,
        survey: Any = None,
        subset: str | None = None,
        quadrature: int | None = None,
        information: str = "observed",
        reference: Any = None,
        scores: Any = None,
        populations: Any = None,
        add: float = 0,
        missing: str = "raise",
        na_values: Any = None,
    ) -> None:
        self.formula, self.family, self.levels = formula, family, levels
        self.model, self.method, self.thresholds = model, method, thresholds
        self.shape, self.scale, self.nominal, self.fix = shape, scale, nominal, fix
        self.penalty, self.strength = penalty, strength
        self.quadrature, self.information = quadrature, information
        self.cluster, self.survey, self.subset = cluster, survey, subset
        self.reference, self.scores, self.populations, self.add = reference, scores, populations, add
        self.missing, self.na_values = missing, na_values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # the classes of scikit-learn's test of accuracy have no order
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. Whole `sample_weight`s are frequencies, and any others are sampling weights."""
        if not (isinstance(self.formula, str) and self.formula.lstrip().startswith("~")):
            raise OrdformulaError(f"formula= is one-sided, such as '~ age + arm', not {self.formula!r}.")
        validate_data(self, X, y, skip_check_array=True)
        table, labels = self._table(X), column_or_1d(y, warn=True)
        if labels.dtype.kind == "f":
            check_array(labels, ensure_2d=False, input_name="y")
        if pd.isna(labels).any():
            raise OrdformulaError("y has missing values. Drop those rows.")
        check_classification_targets(labels)
        check_consistent_length(table, labels)
        classes, options = np.unique(labels), self.get_params(deep=False) | _weights(sample_weight, labels)
        counted = classes if sample_weight is None else np.unique(labels[np.asarray(sample_weight) != 0])
        if len(counted) < 2:
            raise OrdformulaError(f"y has only one class with any weight, {listing(counted)}. It needs two.")
        is_ordered = getattr(getattr(y, "dtype", None), "ordered", False)
        if self.levels is None and not is_ordered:
            options |= _without_order(classes, options)
        name = "y"
        while name in table.columns:
            name += "_"
        options["formula"] = f"{name} {self.formula}"
        fit = _ordfit(table.assign(**{name: pd.Categorical(y) if is_ordered else labels}), options)
        own = read_column(pd.Series(classes), name)
        columns = code_against(name, own, fit._estimate.spec.response.levels, None, None)
        if len(set(columns)) < len(columns):
            raise OrdformulaError(f"Some classes of y are one level, spelt in two ways: {listing(classes)}.")
        self.classes_, self.fit_, self._columns = classes, fit, columns
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each of `classes_`."""
        check_is_fitted(self, "fit_")
        table, fitted = self._table(X), self.fit_._estimate
        validate_data(self, X, reset=False, skip_check_array=True)
        with collected_warnings() as reasons:
            shares = self.fit_.predict(table).to_numpy()
        if reasons and fitted.aliased.any():
            # A classifier must answer for every row.
            anywhere = replace(fitted.estimability, null_vectors={})
            warn("Some rows have no like among the fitted ones. Their aliased effects are taken as 0.")
            with collected_warnings() as reasons:
                shares = predict(replace(fitted.standalone(), estimability=anywhere), table).to_numpy()
        if np.isnan(shares).any():
            raise OrdformulaError(reasons[0] if reasons else "X has missing values (NaN). Impute them first.")
        return shares[:, self._columns]

    def predict(self, X: Any) -> Any:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _table(self, X: Any) -> pd.DataFrame:
        """A frame keeps its names and types, so that text and categories are factors."""
        if library_of(X) in ("polars", "pyarrow") and hasattr(X, "columns"):
            X = X.to_pandas()
        if not isinstance(X, pd.DataFrame):
            X = check_array(X, accept_sparse="csr", estimator=self, input_name="X")
            if sparse.issparse(X) and X.shape[0] * X.shape[1] > _MOST_CELLS:
                raise OrdformulaError(
                    f"A sparse X is made dense, and the limit is {_MOST_CELLS:,} numbers. Pass a frame with "
                    "the factors as they are, without one-hot encoding."
                )
            X = pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
        is_named = all(isinstance(name, str) for name in X)
        return X if is_named else X.set_axis([f"x{at}" for at in range(X.shape[1])], axis=1)


def _ordfit(table: pd.DataFrame, options: dict[str, Any]) -> Fit:
    """A formula sees its caller's variables, so this has hardly any."""
    try:
        return ordfit(data=table, **options)
    except OrdformulaError as error:
        if "sampling_weights=" in str(error):
            raise OrdformulaError(
                f"{error} A sample_weight that is not whole counts as such weights."
            ) from None
        raise


def _weights(sample_weight: Any, labels: Any) -> dict[str, Floats]:
    if sample_weight is None:
        return {}
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != labels.shape or not weights.any():
        raise OrdformulaError("sample_weight takes one weight for each row, and they cannot all be zero.")
    return {"weights" if (weights == weights.round()).all() else "sampling_weights": weights}


def _without_order(classes: Any, options: dict[str, Any]) -> dict[str, Any]:
    """scikit-learn requires that any text can be fitted, and the alphabet's order would be a wrong one."""
    if all(as_number(label) is not None for label in classes.tolist()):
        return {}
    if len(classes) == 2:
        return {"levels": classes.tolist()}
    is_default = all(options[key] == value for key, value in _ORDINAL.items())
    if not is_default or any(options[key] is not None for key in _ORDINAL_ONLY):
        return {}
    warn(f"{listing(classes)} have no order, so the model is multinomial. Give levels=, lowest first.")
    return {"model": "multinomial"}
