import pandas as pd
import pytest

from ordformula import datasets
from ordformula.errors import OrdformulaError

OBSERVATIONS = {
    "arthritis": 84,
    "cancer": 11908,
    "cervix": 118 * 7,
    "depression": 340 * 3,
    "drugs": 46 * 3,
    "dumping": 417,
    "guthrie": 45 * 4,
    "housing": 1681,
    "liver": 399,
    "mental_health": 1660,
    "nhanes": 8591,
    "rats": 150,
    "school": 338,
    "signal": 605,
    "streptomycin": 107,
    "wine": 72,
}


def test_every_table_is_listed():
    assert datasets.available()["name"].tolist() == list(OBSERVATIONS)


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_rows_and_counts_are_the_same_table(name):
    rows, cells = datasets.load(name), datasets.load(name, counts=True)
    assert len(rows) == cells["count"].sum() == OBSERVATIONS[name]
    assert rows.isna().sum().sum() == (745 if name == "nhanes" else 0)
    assert rows.index.equals(pd.RangeIndex(len(rows)))
    rows, cells = rows.dropna(), cells.dropna()
    counted = rows.groupby(list(rows), observed=True).size()
    assert counted.to_dict() == cells[cells["count"] > 0].set_index(list(rows))["count"].to_dict()


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("name", OBSERVATIONS)
def test_responses_are_ordered_unless_nominal_and_tables_keep_their_credit(name, counts):
    about, data = datasets.available().set_index("name").loc[name], datasets.load(name, counts=counts)
    assert data[about["response"]].cat.ordered == (name not in ("rats", "school"))
    assert data.attrs["credit"] == about["credit"] != ""


def test_levels_run_from_low_to_high():
    assert list(datasets.load("signal")["confidence"].cat.categories[:3]) == ["very low", "low", "medium"]
    assert list(datasets.load("housing")["Infl"].cat.categories) == ["Low", "Medium", "High"]


def test_the_cancer_table_has_the_two_corrected_counts():
    cells = datasets.load("cancer", counts=True).set_index(["occ", "y"])["count"]
    assert (cells["F", "moderate"], cells["H", "moderate"]) == (293, 874)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(OrdformulaError, match="Did you mean 'cancer'"):
        datasets.load("cancr")
