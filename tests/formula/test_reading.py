import io
import pickle
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ordformula.errors import OrdformulaError
from ordformula.formula import Request, read


def warnings_of(dataset):
    return [note.text for note in dataset.notes if note.is_warning]


def test_one_mask_serves_every_part(mixed):
    data = mixed.astype({"y": float, "h": float}).assign(w=1.0, o=0.5, u=1.0)
    for row, name in enumerate(["y", "x", "z", "g", "h", "k", "o"]):
        data.loc[2 * row, name] = None
    data.loc[0, "w"] = data.loc[1, "u"] = None
    data.index = np.arange(len(data)) % 6
    options = {"scale": "~ z", "nominal": "~ g", "cluster": "k", "weights": "w"}
    dataset = read(Request("y ~ x + offset(o) + (1 | h)", **options), data)
    assert_array_equal(dataset.rows.source, np.delete(np.arange(len(data)), np.arange(0, 14, 2)))
    assert (dataset.n_input, dataset.n_dropped) == (240, 7)
    assert dataset.notes[0].text.startswith("7 rows dropped")
    assert_array_equal(
        np.array(dataset.rows.cluster_labels)[dataset.rows.cluster], data.k.iloc[dataset.rows.source]
    )
    with pytest.raises(OrdformulaError, match="1 in 'x'"):
        read(Request("y ~ x", missing="raise"), data)


@pytest.mark.parametrize("term", ["scale(x)", "center(x)", "poly(x, 2)", "I(x > 3)", "C(x)", "ns(x, 2)"])
def test_a_missing_value_drops_its_row_alone(table_b, design, term):
    holed = table_b.assign(x=table_b.x.where(table_b.x != 2))
    pd.testing.assert_frame_equal(design(f"y ~ {term}", holed), design(f"y ~ {term}", table_b.drop(1)))


def test_infinity_is_named_with_its_term(table_b):
    with pytest.raises(OrdformulaError, match=re.escape("'scale(x)', is not finite")):
        read(Request("y ~ scale(x)"), table_b.replace(12.0, np.inf))


def test_small_integers_do_not_overflow(design):
    data = pd.DataFrame({"y": [1, 2], "x": [100, 120], "z": [3, 100]}, dtype="int8")
    assert_array_equal(design("y ~ I(x**2) + x:z", data), [[10_000, 300], [14_400, 12_000]])


def test_large_identifiers_stay_distinct():
    ids = 2**60 + np.arange(8) // 2
    dataset = read(
        Request("y ~ C(a) + (1 | b)", cluster="c"), {"y": [1, 2] * 4, "a": ids, "b": ids, "c": ids}
    )
    assert len(dataset.spec.location.names) == 3
    assert_array_equal(dataset.spec.random[0].codes(dataset.rows.table), ids - 2**60)
    assert_array_equal(dataset.rows.cluster, ids - 2**60)
    with pytest.raises(OrdformulaError, match="too large"):
        read(Request("y ~ 1", cluster=ids.astype(float)), {"y": [1, 2] * 4})


@pytest.mark.parametrize("term", ["g", "C(g)"])
def test_declared_level_order_is_kept_and_unused_levels_go(term):
    order, values = ["unused", "lone", "z", "a"], ["a", "z", "a", "z", "lone", None]
    y, x = [1, 2, 2, 1, 1, 1], [1, 2, 3, 4, np.nan, 5]
    dictionary = pa.DictionaryArray.from_arrays([3, 2, 3, 2, 1, None], order)
    arrow = pa.table({"y": y, "x": x, "g": dictionary})
    for data in (
        pd.DataFrame({"y": y, "x": x, "g": pd.Categorical(values, order)}),
        pl.DataFrame({"y": y, "x": np.array(x), "g": pl.Series(values, dtype=pl.Enum(order))}),
        {"y": y, "x": x, "g": pl.Series(values, dtype=pl.Enum(order))},
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
    ):
        dataset = read(Request(f"y ~ x + {term}"), data)
        assert dataset.spec.location.names == ("x", f"{term}[T.a]")
        assert dataset.n_dropped == 2


@pytest.mark.parametrize("odd", ["1,5", "12 ", "n/a", "\u00a07", "1 200", "oops"])
def test_numbers_as_text_are_refused(table_b, odd):
    data = table_b.assign(x=[odd, *map(str, range(11))])
    with pytest.raises(OrdformulaError, match=f"'x'.*{re.escape(repr(odd))}.*C\\(x\\)"):
        read(Request("y ~ x"), data)
    with pytest.raises(OrdformulaError, match=re.escape(repr(odd))):
        read(Request("y ~ log(x)"), data)
    assert len(read(Request("y ~ C(x)"), data).spec.location.names) == 11


def test_ranges_are_labels_and_decimals_are_numbers(table_b, design):
    assert len(design("y ~ x", table_b.assign(x=["<18", "18-64", "65+"] * 4)).columns) == 2
    assert_array_equal(design("y ~ x", table_b.assign(x=list(map(Decimal, table_b.x)))).x, table_b.x)


def test_doubtful_labels_warn_and_blank_ones_are_missing():
    text = "y,g\n1,aa\n2,AA\n1,aa \n2,N/A\n1,\n2,\u00a0\n"
    dataset = read(Request("y ~ g"), pd.read_csv(io.StringIO(text), keep_default_na=False))
    alike, absent = warnings_of(dataset)
    assert "'AA', 'aa', 'aa '" in alike
    assert "'N/A'" in absent
    assert (dataset.n_dropped, len(dataset.spec.location.names)) == (2, 3)


def test_dates_need_a_meaning(table_b, design):
    data = table_b.assign(day=pd.date_range("2020-01-01", periods=12, freq="YS"))
    with pytest.raises(OrdformulaError, match="dates"):
        design("y ~ day", data)
    assert design("y ~ I(day.dt.year)", data, {"day": pd.to_datetime(["2050-06-01"])}).iloc[0, 0] == 2050


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("file.csv", "not str"),
        (pl.LazyFrame({"y": [1]}), "collect"),
        ({"y": [1, 2], "x": [1]}, "equally long"),
        ({"y": [1, 2], "x": [[1], [2]]}, "one value a row"),
        ({"y": [1, 2], "x": [1j, 2]}, "complex"),
        ({"y": [1, 2], "x": ["a", "a"]}, "only one level"),
        (pd.DataFrame([[1, 2, 3]], columns=["y", "x", "x"]), "more than one column"),
    ],
)
def test_unusable_tables(data, message):
    with pytest.raises(OrdformulaError, match=message):
        read(Request("y ~ x"), data)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "negative"),
        ([1, None, 1], "missing"),
        ([1, np.inf, 1], "infinite"),
        ([1, 0.5, 1], "sampling_weights="),
        (["1", "x", "1"], "'x'"),
        ([1, 1], "each of the 3 rows"),
        (2, "each of the 3 rows"),
        ("cuont", "Did you mean 'count'"),
        (pd.Series([1, 2, 3], index=[2, 1, 0]), "another order"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(OrdformulaError, match=message):
        read(Request("y ~ 1", weights=weights), pd.DataFrame({"y": [1, 2, 1], "count": 1}))


def test_forgotten_counts_are_noticed(table_a):
    cells = table_a.value_counts().rename("patients").reset_index()
    assert "weights='patients'" in warnings_of(read(Request("y ~ g"), cells))[0]
    assert not warnings_of(read(Request("y ~ g", weights="patients"), cells))
    assert not warnings_of(read(Request("y ~ g"), table_a.assign(count=1)))
    finer = pd.concat([cells.assign(sex="f"), cells.assign(sex="m")]).rename(columns={"patients": "Freq"})
    assert "weights='Freq'" in warnings_of(read(Request("y ~ g"), finer))[0]


def test_populations(mixed):
    codes, labels = read(Request("y ~ g", scale="~ h"), mixed).populations()
    assert_array_equal(codes, mixed.groupby(["g", "h"]).ngroup())
    assert labels.iloc[codes].to_numpy().tolist() == mixed[["g", "h"]].to_numpy().tolist()
    assert len(read(Request("y ~ g", populations=["g", "b"]), mixed).populations()[1]) == 6
    assert read(Request("y ~ 1"), mixed).populations()[1].shape == (1, 0)
    with pytest.raises(OrdformulaError, match="'x' varies within a population"):
        read(Request("y ~ x", populations="g"), mixed).populations()


def test_equal_rows_collapse(mixed):
    data = mixed.sample(5000, replace=True, random_state=0).sort_values("g")
    rows = read(Request("y ~ g", weights="h", cluster="b", sampling_weights=data.y % 2 + 0.5), data).rows
    cells = rows.collapsed()
    expected = data.groupby(["g", "b", "y"]).h.sum()
    assert cells.frequency.sum() == data.h.sum()
    keys = zip(cells.table.to_frame().g, cells.cluster.astype(bool), cells.y + 1, strict=True)
    assert dict(zip(keys, cells.frequency, strict=True)) == expected.to_dict()
    continuous = read(Request("y ~ g + x"), data.assign(x=np.arange(5000.0))).rows
    assert continuous.collapsed() is continuous


def test_many_columns_group_without_overflow():
    values = np.random.default_rng(0).integers(0, 3, (50, 90))
    data = pd.DataFrame(np.vstack([values, values])).add_prefix("x").assign(y=np.arange(100) % 3)
    groups, first = read(Request("y ~ ."), data).rows.table.distinct()
    _, expected_first, expected = np.unique(
        data.drop(columns="y"), return_index=True, return_inverse=True, axis=0
    )
    assert_array_equal(groups, expected.ravel())
    assert_array_equal(first, expected_first)


def test_later_changes_do_not_reach_the_snapshot(table_b):
    for data in (table_b.copy(), {name: table_b[name].to_numpy().copy() for name in table_b}):
        weights = np.ones(12)
        dataset = read(Request("y ~ x", weights=weights), data)
        weights[:] = 7
        if isinstance(data, dict):
            data["x"][:] = 0
        else:
            data.loc[:, "x"] = 0.0
        for rows in (dataset.rows, read(dataset.request, dataset.data).rows):
            assert_allclose([rows.table["x"], rows.frequency], [table_b.x, np.ones(12)])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_pickle_keeps_only_the_columns_used(mixed, matrix, convert):
    dataset = read(Request("y ~ C(g, contr.SAS) + ns(x, 2)", weights="h"), convert(mixed.to_dict("list")))
    restored = pickle.loads(pickle.dumps(dataset))
    assert restored.data.shape == (240, 4)
    expected = matrix(dataset.spec.location, dataset.rows.table)
    assert_array_equal(matrix(restored.spec.location, restored.spec.new_rows(restored.data).table), expected)
