"""Reference cases that are written as Python calls."""

import json
from contextlib import nullcontext
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaWarning, Survey, ordfit

HERE = Path(__file__).parent
CASES = {
    f"{path.stem}: {case['name']}": case
    for path in sorted(HERE.glob("calls/*.json"))
    for case in json.loads(path.read_text())
}


def table(name):
    own = HERE / "tables" / f"{name}.csv"
    return pd.read_csv(own if own.exists() else files("ordformula.datasets") / "tables" / own.name)


def jackknife(data, psu, strata=None):
    """The arguments of a fit with a replicate for each PSU, which it leaves out."""
    stratum = data[strata] if strata else pd.Series(0, data.index)
    columns, scales = {}, []
    for (own, unit), _ in data.groupby([stratum, psu]):
        n = data[psu][stratum == own].nunique()
        columns[f"{own}, {unit}"] = data.weight * np.where(
            stratum == own, (data[psu] != unit) * n / (n - 1), 1
        )
        scales.append((n - 1) / n)
    options = {"scale": scales} if strata else {"method": "jk1"}
    return {"data": data.assign(**columns), "survey": Survey("weight", replicates=list(columns), **options)}


@pytest.mark.filterwarnings("ignore:.*(few|small).*:ordformula.OrdformulaWarning")
@pytest.mark.parametrize("name", CASES)
def test_reference_call(name):
    case = CASES[name]
    names = {"data": table(case["data"]), "ordfit": ordfit, "Survey": Survey, "jackknife": jackknife}
    uses_fays_weights = name in ("survey: brr", "survey: bootstrap")  # to check only the methods' scales
    with pytest.warns(OrdformulaWarning, match="do not suit") if uses_fays_weights else nullcontext():
        names["fit"] = eval(case["fit"], names)
    for expression, expected in case["values"].items():
        ours, tolerance = np.ravel(eval(expression, names)), case["tolerance"]
        assert ours == pytest.approx(np.ravel(expected), rel=tolerance, abs=tolerance), expression


@pytest.mark.filterwarnings("ignore:.*(few|small).*:ordformula.OrdformulaWarning")
@pytest.mark.parametrize("subset", [None, "stratum > 76"])
@pytest.mark.parametrize("options", [{}, {"scale": "~ sex"}, {"model": "multinomial"}])
def test_one_stratum_is_sampling_weights_with_clusters(options, subset):
    data = table("nhanes").eval("unit = 10 * stratum + psu")
    common = {"formula": "age_group ~ C(race) + sex", "data": data, "subset": subset, **options}
    fit = ordfit(**common, survey=Survey("weight", psu="unit"))
    clustered = ordfit(**common, sampling_weights="weight", cluster="unit")
    pd.testing.assert_frame_equal(fit.tidy(), clustered.tidy(), rtol=1e-9)
