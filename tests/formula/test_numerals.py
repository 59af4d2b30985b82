"""Numbers with a few values in words are not fitted as a factor unless the formula says so."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ordformula import OrdformulaError, ordfit

Y = np.random.default_rng(0).integers(1, 4, 600)


def test_a_top_coded_column_from_stata():
    file = io.BytesIO()
    table = pd.DataFrame({"y": Y, "hours": np.resize(np.arange(30, 50), 600)})
    table.to_stata(file, value_labels={"hours": {49: "49 or more"}}, write_index=False)
    data = pd.read_stata(io.BytesIO(file.getvalue()))
    text = data.hours.astype(str).to_list()
    for hours in (
        data.hours,
        pd.Categorical(text),
        pa.array(text).dictionary_encode(),
        pl.Series(text, dtype=pl.Enum(sorted(set(text)))),
    ):
        with pytest.raises(OrdformulaError, match=r"'49 or more'.*C\(hours\)"):
            ordfit("y ~ hours", {"y": Y, "hours": hours})
    assert len(ordfit("y ~ C(hours)", data).coef) == 19
    with pytest.raises(OrdformulaError, match="49 or more"):
        ordfit("y ~ hours", {"y": Y, "hours": pd.Categorical(text)}, na_values={"hours": ["49 or more"]})


@pytest.mark.parametrize("labels", [range(20), [0, 1, 2, "3 or more"], ["none", *range(1, 10), "worst"]])
def test_other_categoricals_are_factors(labels):
    x = pd.Categorical.from_codes(np.arange(600) % len(labels), labels)
    assert len(ordfit("y ~ x", {"y": Y, "x": x}).coef) == len(labels) - 1


@pytest.mark.parametrize("bound", ["<15", "> 200", "\u22640.5"])
@pytest.mark.parametrize(("formula", "remedy"), [("y ~ titre", "half a lower"), ("titre ~ y", "the order")])
def test_a_limit_of_detection_is_not_missing(bound, formula, remedy):
    data = {"y": Y, "titre": np.resize([bound, "20", "35.5", "80", "160"], 600)}
    with pytest.raises(OrdformulaError, match=f"{bound}.*not missing.*{remedy}"):
        ordfit(formula, data)


@pytest.mark.parametrize("formula", ["y ~ log(titre)", "y ~ titre", "titre ~ y"])
def test_a_limit_of_detection_among_few_numbers(formula):
    with pytest.raises(OrdformulaError, match=r"'<15'.*not missing"):
        ordfit(formula, {"y": Y, "titre": np.resize(["<15", "20", "40"], 600)})


@pytest.mark.parametrize("first_response", [1, None])
@pytest.mark.parametrize("n_rows", [600, 12_000])
def test_a_row_of_units_is_shown(first_response, n_rows):
    x = ["mg/dl", *(f"{value:,.1f}" for value in range(n_rows))]
    with pytest.raises(OrdformulaError, match="odd values are 'mg/dl'"):
        ordfit("y ~ x", {"y": [first_response, *np.resize(Y, n_rows)], "x": x})
