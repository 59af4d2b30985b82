"""A model that would take hours is refused with its reason."""

import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaError, OrdformulaWarning, ordfit
from ordformula.estimators import separation


def interactions(n_rows, n_columns):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")
    return "y ~ " + "*".join(data), data.assign(y=rng.integers(3, size=n_rows))


@pytest.mark.parametrize("options", [{}, {"model": "multinomial"}, {"penalty": "firth"}])
def test_more_columns_than_rows_are_refused(options):
    with pytest.raises(OrdformulaError, match="2,047 columns for 500 observations"):
        ordfit(*interactions(500, 11), **options)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_penalty_takes_more_columns_than_rows(penalty):
    fit = ordfit(*interactions(60, 7), penalty=penalty, strength=0.1)
    assert fit.converged and len(fit.coef) == 127 and np.isfinite(fit.coef).all()


def test_aliased_columns_do_not_count():
    rows = np.arange(360)
    data = pd.DataFrame({"y": rows // 40 % 3, "school": rows % 20, "room": rows % 40, "pupil": rows % 320})
    with pytest.warns(OrdformulaWarning, match="Aliased"):
        assert ordfit("y ~ C(school):C(room)", data).coef.count() == 39
    with pytest.raises(OrdformulaError, match=r"3\d\d columns for 360 observations"):
        ordfit("y ~ C(pupil) + C(other)", data.assign(other=np.maximum(rows - 330, 0)))


def test_too_many_directions_of_separation_are_refused(monkeypatch):
    monkeypatch.setattr(separation, "_MOST_DIRECTIONS", 20)
    with pytest.raises(OrdformulaError, match="or nearly, in 33 directions"):
        ordfit(*interactions(34, 5))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ C(g)", {"model": "multinomial"}, "1,299 of its columns never meet"),
        ("y ~ 1", {"nominal": "~ C(g)"}, "1,299 of its columns never meet"),
        ("y ~ C(g)", {"scale": "~ C(g)"}, "scale= has 1,299 columns"),
    ],
)
def test_a_large_factor_that_cannot_be_eliminated_is_refused(formula, options, message):
    rows = np.arange(2600)
    with pytest.raises(OrdformulaError, match=message):
        ordfit(formula, {"y": rows % 3, "g": rows // 2}, **options)
