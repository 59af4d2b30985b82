"""Effects and subpopulations for which a survey's design shows no variance."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard

from ordformula import OrdformulaError, Survey, ordfit

FAY = Survey("w", replicates=[f"r{at}" for at in range(16)], method="brr", fay=0.5)


@pytest.fixture(scope="module")
def data():
    rng, unit = np.random.default_rng(0), np.arange(480) % 24
    x, w = rng.normal(size=480), rng.uniform(1, 3, 480)
    factors = 1 + 0.5 * hadamard(16)[:, 1 + unit // 2] * (2 * (unit % 2) - 1)
    columns = {"y": (x + rng.logistic(size=480) > 0) * 1, "x": x, "w": w, "unit": unit, "stratum": unit // 2}
    return pd.DataFrame(columns | {f"r{at}": w * one for at, one in enumerate(factors)})


def test_replicates_withhold_the_test_of_a_level_in_one_psu(data):
    table = ordfit("y ~ x + rare", data.assign(rare=data.unit == 8), survey=FAY).tidy()
    assert np.isnan(table.p_value["rare"])
    assert table.statistic["x"] == pytest.approx(table.estimate["x"] / table.std_error["x"], rel=0.02)


@pytest.mark.parametrize(
    ("survey", "subset"),
    [(FAY, "unit == 8"), (Survey("w", psu="unit", strata="stratum", fpc="n"), "unit < 2")],
)
def test_a_subpopulation_with_no_variance_is_refused(data, survey, subset):
    with pytest.raises(OrdformulaError, match="no sampling variation"):
        ordfit("y ~ x", data.assign(n=np.where(data.stratum == 0, 2, 10)), survey=survey, subset=subset)
