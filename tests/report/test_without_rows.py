"""What needs only the fitted model, with no rows and no estimator."""

import numpy as np
import pandas as pd
import pytest

from ordformula import ordfit, side_by_side
from ordformula.inference.intervals import confint
from ordformula.inference.wald import wald
from ordformula.report.brief import brief
from ordformula.report.parameters import tidy
from ordformula.report.side_by_side import compare


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"scale": "~ x"}),
        ("y ~ x", {"method": "wls"}),
        ("y ~ x", {"model": "multinomial", "cluster": "g"}),
        ("y ~ x + (1 | g)", {}),
    ],
)
def test_wald_inference_and_tables_need_no_rows(formula, options):
    rng = np.random.default_rng(0)
    x, g = rng.integers(3, size=400), np.arange(400) % 40
    y = np.digitize(x + rng.normal(size=40)[g] + rng.logistic(size=400), [0, 2])
    fit = ordfit(formula, pd.DataFrame({"y": y, "x": x, "g": g}), **options)
    bare = fit._estimate.standalone()
    hypothesis = f"{fit.coef.index[-1]} = 0"
    assert wald(bare, hypothesis, None) == fit.wald(hypothesis)
    assert tidy(bare, exponentiate=True).equals(fit.tidy(exponentiate=True))
    assert confint(bare, method="wald").equals(fit.confint(method="wald"))
    assert repr(brief(bare)) == repr(fit)
    assert repr(compare([bare], ["(1)"], False)) == repr(side_by_side(fit))
