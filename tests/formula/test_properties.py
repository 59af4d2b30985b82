import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ordformula import OrdformulaError, OrdformulaWarning, ordfit
from ordformula.formula import Request, read

FORMULA = "y ~ g * poly(x, 2) + C(h) + k + C(b) + I(z - z.mean()):b + ns(z, 3) + cr(x, df=3)"

FORMS = {
    "repeated index": lambda d: d.set_axis(np.arange(len(d)) % 7),
    "two-level index": lambda d: d.set_index(["g", "k"], drop=False),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow types": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "categoricals": lambda d: d.astype(dict.fromkeys("yghk", "category")),
    "floats": lambda d: d.astype({"y": "float32", "h": "float32"}),
    "small integers": lambda d: d.astype({"y": "uint8", "h": "Int8"}),
    "junk columns": lambda d: d.assign(junk=[[1]] * len(d)).join(pd.DataFrame({0: 1j}, index=d.index)),
    "polars": pl.from_pandas,
    "polars categoricals": lambda d: pl.from_pandas(d).cast({"g": pl.Categorical}),
    "arrow": pa.table,
    "arrow batch": pa.RecordBatch.from_pandas,
    "lists": lambda d: d.to_dict("list"),
    "records": lambda d: d.to_records(),
}


@pytest.fixture
def holed(mixed):
    mixed.loc[3, "x"], mixed.loc[5, "g"] = np.nan, None
    return mixed.assign(h=mixed.h.where(mixed.index != 9))


@pytest.mark.parametrize("form", FORMS)
def test_index_types_and_library_do_not_matter(holed, design, form):
    expected, data = design(FORMULA, holed), FORMS[form](holed)
    pd.testing.assert_frame_equal(design(FORMULA, data), expected)
    pd.testing.assert_frame_equal(design(FORMULA, holed, data), expected)
    pd.testing.assert_frame_equal(design(FORMULA, data, holed), expected)
    assert_array_equal(read(Request(FORMULA), data).rows.y, holed.dropna().y - 1)


@pytest.mark.parametrize("seed", range(3))
def test_row_order_and_subsets_do_not_matter(mixed, design, seed):
    expected, order = design(FORMULA, mixed), np.random.default_rng(seed).permutation(len(mixed))
    assert_allclose(design(FORMULA, mixed.iloc[order]), expected.iloc[order], atol=1e-12)
    subset = order[: 5**seed]
    assert_allclose(design(FORMULA, mixed, mixed.iloc[subset]), expected.iloc[subset], atol=1e-12)


def test_the_callers_frame_is_untouched(holed, design):
    before = holed.copy(deep=True)
    design(FORMULA, holed, holed, weights="y", cluster="k")
    pd.testing.assert_frame_equal(holed, before)


def awkward_frame(rng):
    n = rng.choice([0, 1, 2, 12, 40, 40, 40, 40, 40, 40])
    pools = [
        [1, 2, 3],
        [0.5, 1.5, 2.5, 7.0, 9.0],
        [0, 1, 2, np.nan],
        [1.0, 2.0, np.inf, -1e300],
        [True, False, None],
        ["a", "b", "c"],
        ["a", "A ", "", None, "n/a"],
        ["1", "2", "1,5"],
        [1, "a", 2.5, b"b"],
        [7],
        [None],
        [2**62, 2**62 + 1],
        [pd.Timestamp("2020-01-01"), pd.Timestamp("2021-01-01"), pd.NaT],
        [(1, 2), (3, 4)],
    ]
    columns = {}
    for name, usual in {"y": 0, "x": 1, "z": 1, "g": 5, "h": 0, "a b": 2}.items():
        pool = pools[usual if rng.random() < 0.75 else rng.integers(len(pools))]
        column = pd.Series([pool[pick] for pick in rng.integers(len(pool), size=n)])
        if pool is not pools[8] and rng.random() < 0.3:
            kinds = [object, "category", pd.CategoricalDtype(ordered=True)]
            column = column.astype(kinds[rng.integers(3)])
        columns[name] = column
    return pd.DataFrame(columns).set_axis(rng.integers(5, size=n))


CALLS = (
    "C(@) factor(@) ordered(@) C(@,contr.sum) C(@,contr.poly) C(@,Treatment(#)) relevel(@,#) "
    "I(@^2) I(@*@) I(@>#) log(@) scale(@) center(@) poly(@,#) ns(@,#) bs(@,4) cr(@,3) offset(@) power(@) "
    "I(@-@.mean()) I(@.rank()) cut(@,#) as.numeric(@) {@+#} I(@%in%c(#,#)) "
    "C(@,levels=[#,#]) cbind(@,@) nope(@) C(@,#) I(@[#])"
)


def random_atom(rng, depth=0):
    if depth > 1 or rng.random() < 0.5 + 0.35 * depth:
        return rng.choice(["x", "z", "g", "h", "`a b`"])
    fill = {"@": lambda: random_atom(rng, depth + 1), "#": lambda: rng.choice(["1", "2", "3", "'a'", "-0.5"])}
    return "".join(fill[letter]() if letter in fill else letter for letter in rng.choice(CALLS.split()))


def random_terms(rng):
    pieces = [random_atom(rng)]
    for _ in range(rng.integers(3)):
        extras = ["1", "0", ".", "(1|g)", "(x|g/h)", "(x+z||h)", "(x+g)^2"]
        pieces += [rng.choice(["+", "+", "+", "*", ":", "-", "/", "%in%"])]
        pieces += [random_atom(rng) if rng.random() < 0.8 else rng.choice(extras)]
    return " ".join(pieces)


def random_request(rng):
    left = "y" if rng.random() < 0.8 else rng.choice(["cbind(y, h)", random_atom(rng), "factor(y)", ""])
    formula = f"{left} ~ {random_terms(rng)}"
    for _ in range(rng.choice([0, 0, 0, 0, 1, 3])):
        place = rng.integers(len(formula) + 1)
        formula = (
            formula[:place]
            + rng.choice([*"()[]{}~|+-*:^`'\",.%\\ 0é\0", ""])
            + formula[place + rng.integers(2) :]
        )
    options = {name: random_atom(rng, 2).strip("`") for name in ("weights", "cluster", "populations")}
    options |= {
        "scale": f"~ {random_terms(rng)}",
        "nominal": "~ g",
        "levels": [1, 2, 3],
        "sampling_weights": "x",
    }
    return {"formula": formula, **{name: value for name, value in options.items() if rng.random() < 0.08}}


def use_fully(options, data, new, matrix):
    dataset = pickle.loads(pickle.dumps(read(Request(**options), data)))
    spec = dataset.spec
    for table in (dataset.rows.table, dataset.inputs().table):
        assert np.isfinite(matrix(spec.location, table)).all()
    dataset.populations()
    matrix(spec.with_sum_contrasts().location, spec.observe(data).table)
    table = spec.new_rows(new).table
    assert np.isfinite(matrix(spec.location, table)).all()
    assert all(len(term.codes(table)) == table.n_rows for term in spec.random)


@pytest.mark.parametrize("seed", range(4))
def test_random_formulas_over_awkward_frames_work_or_are_refused(matrix, seed):
    rng, n_worked = np.random.default_rng(seed), 0
    for _ in range(200):
        options, data = random_request(rng), awkward_frame(rng)
        try:
            use_fully(options, data, data if rng.random() < 0.5 else awkward_frame(rng), matrix)
            n_worked += 1
        except OrdformulaError:
            pass
        except Exception as error:
            error.add_note(f"{options}\n{data.dtypes}\n{data.head()}")
            raise
    assert n_worked >= 10


@pytest.mark.parametrize("seed", range(4, 6))
def test_random_formulas_end_in_a_fit_or_a_refusal(seed):
    rng, n_fitted = np.random.default_rng(seed), 0
    for _ in range(100):
        options, data = random_request(rng), awkward_frame(rng)
        try:
            with warnings.catch_warnings(action="ignore", category=OrdformulaWarning):
                fit = ordfit(data=data, **options)
                assert "Thresholds" in str(fit.summary())
                assert len(fit.predict()) == len(data)
            n_fitted += 1
        except OrdformulaError:
            pass
        except Exception as error:
            error.add_note(f"{options}\n{data.dtypes}\n{data.head()}")
            raise
    assert n_fitted >= 5
