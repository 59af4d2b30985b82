import pandas as pd
import pytest

from ordformula import OrdformulaError, datasets, ordfit, profiles_to_long

TABLE = {"arm": ["a", "a", "b"], "pre": ["no", "no", "yes"], "post": ["yes", "no", None], "count": [2, 0, 1]}


def test_each_counted_subject_gets_a_row_for_each_answer():
    long = profiles_to_long(TABLE, ["pre", "post"])
    assert long.to_dict("list") == {
        "arm": ["a", "a", "a", "a", "b"],
        "subject": [1, 1, 2, 2, 3],
        "occasion": ["pre", "post", "pre", "post", "pre"],
        "y": ["no", "yes", "no", "yes", "yes"],
    }
    assert list(long["occasion"].cat.categories) == ["pre", "post"]


def test_a_dict_gives_numeric_occasions():
    long = profiles_to_long(TABLE, {"pre": 0, "post": 4}, occasion="week")
    assert long["week"].dtype.kind == "i"
    assert list(long["week"]) == [0, 4, 0, 4, 0]


def test_polars_gives_the_same():
    table = pytest.importorskip("polars").DataFrame(TABLE)
    pd.testing.assert_frame_equal(
        profiles_to_long(table, ["pre", "post"]), profiles_to_long(TABLE, ["pre", "post"])
    )


def test_profiles_give_the_fit_of_their_subjects_and_stay_unchanged():
    drugs = datasets.load("drugs")
    table = drugs.pivot(index="subject", columns="drug", values="y").value_counts().reset_index()
    before = table.copy()
    long = profiles_to_long(table, ["A", "B", "C"], occasion="drug")
    pd.testing.assert_frame_equal(table, before)
    assert long["y"].dtype == drugs["y"].dtype
    ours, original = (ordfit("y ~ drug", data, method="wls", cluster="subject") for data in (long, drugs))
    pd.testing.assert_frame_equal(ours.vcov, original.vcov)


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({}, {"occasions": "pre"}, "occasions= takes"),
        ({}, {"occasions": ["pre", "pre"]}, "each once"),
        ({}, {"occasions": ["pre", "pots"]}, "Did you mean 'post'"),
        ({}, {"count": "n"}, "Unknown column 'n'"),
        ({}, {"response": "arm"}, "'arm' is taken"),
        ({"count": [1, -1, 1]}, {}, "negative"),
        ({"count": [1, 0.5, 1]}, {}, "whole numbers"),
        ({"count": [1, 10**12, 1]}, {}, "limit"),
    ],
)
def test_refusals(changes, arguments, message):
    with pytest.raises(OrdformulaError, match=message):
        profiles_to_long(TABLE | changes, **{"occasions": ["pre", "post"], **arguments})
