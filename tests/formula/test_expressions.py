import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ordformula.errors import OrdformulaError
from ordformula.formula import Request, read


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(2*h^2)", lambda d: 2 * d.h**2),
        ("I(-x^2)", lambda d: -(d.x**2)),
        ("sqrt(x)", lambda d: d.x**0.5),
        ("log(x, 2)", lambda d: np.log2(d.x)),
        ("exp10(z)", lambda d: 10**d.z),
        ("I(b == TRUE)", lambda d: d.b),
        ("I(x > 2 & z < 0 | !b)", lambda d: (d.x > 2) & (d.z < 0) | ~d.b),
        ("I((x > 2) & ~b)", lambda d: (d.x > 2) & ~d.b),
        ("I((x > 2) + (z > 0) + b)", lambda d: 1 * (d.x > 2) + 1 * (d.z > 0) + d.b),
        ("exp(x > 2)", lambda d: np.where(d.x > 2, math.e, 1)),
        ("I(h %% 2 + h %/% 2)", lambda d: d.h % 2 + d.h // 2),
        ("I(g %in% c('a', 'c'))", lambda d: d.g != "b"),
        ("ifelse(g == 'a', x, 0)", lambda d: d.x * (d.g == "a")),
        ("pmin(x, h, 1.5)", lambda d: np.minimum(d.x, d.h).clip(upper=1.5)),
        ("g.map({'a': 1, 'b': 5, 'c': 7})", lambda d: d.g.map({"a": 1, "b": 5, "c": 7})),
        ("I(x - x.mean())", lambda d: d.x - d.x.mean()),
        ("I((x - mean(x)) / sd(x))", lambda d: (d.x - d.x.mean()) / d.x.std()),
        ("I(x - x[b].mean())", lambda d: d.x - d.x[d.b].mean()),
        ("I(x / max(x, 5))", lambda d: d.x / 5),
        ("I(x - g.map(x.groupby(g).mean()))", lambda d: d.x - d.x.groupby(d.g).transform("mean")),
        ("I(scale(x) * scale(x))", lambda d: ((d.x - d.x.mean()) / d.x.std()) ** 2),
        ("center(center(x)^2)", lambda d: (d.x - d.x.mean()) ** 2 - d.x.var(ddof=0)),
        ("x.apply(lambda v: v + 1)", lambda d: d.x + 1),
        ("I([math.log(v) for v in x])", lambda d: np.log(d.x)),
    ],
)
def test_new_rows_get_the_training_values(mixed, design, term, expected):
    values = np.asarray(expected(mixed), dtype=float)
    for rows in (slice(None), slice(5, 6), slice(9, 2, -1)):
        found = design(f"y ~ {term}", mixed, mixed[rows], context={"math": math})
        assert_allclose(found.to_numpy().ravel(), values[rows], atol=1e-12)


# From R 4.5: predict(ns(x, df=3), c(0, 4, 25)), and likewise, with x = c(1, 2, 2, 2, 3, 5, 8, 8, 13, 21).
R_BASES = {
    "ns(x, df=3)": [
        [0.122710696591, -0.302057099302, 0.179346402710],
        [-0.117717511870, 0.586353805969, -0.345954589838],
        [-0.552767052767, 0.437580437580, 1.115186615187],
    ],
    "bs(x, df=4)": [
        [-1.426759259259, 0.057222222222, -0.000833333333, 0],
        [0.7225, 0.255, 0.0225, 0],
        [-0.009411764706, 0.171072664360, -1.046659881946, 1.884998982292],
    ],
    "poly(x, 2)": [
        [-0.341396725435, 0.502847813906],
        [-0.131306432860, -0.091632642145],
        [0.971667603162, 1.419174235355],
    ],
}


@pytest.mark.parametrize("term", R_BASES)
def test_bases_are_rs_for_cells_as_for_rows(design, term):
    cells = pd.DataFrame({"x": [1, 2, 3, 5, 8, 13, 21, 99], "n": [1, 3, 1, 1, 2, 1, 1, 0], "y": [1, 2] * 4})
    rows, new = cells.loc[cells.index.repeat(cells.n)], {"x": [0, 4, 25]}
    assert_allclose(design(f"y ~ {term}", rows, new), R_BASES[term], atol=1e-10)
    assert_allclose(design(f"y ~ {term}", cells, new, weights="n"), R_BASES[term], atol=1e-10)


@pytest.mark.parametrize(
    "term",
    [
        "scale(x)",
        "center(x)",
        "I(x - x.median())",
        "cr(x, df=3, constraints='center')",
        "x.rank()",
        "pd.qcut(x, 3)",
    ],
)
def test_frequencies_act_as_repeated_rows(mixed, design, term):
    repeats = mixed.index.repeat(mixed.h)
    expected = design(f"y ~ {term}", mixed.loc[repeats])
    assert_allclose(design(f"y ~ {term}", mixed, weights="h").loc[repeats], expected, atol=1e-12)


def test_huge_frequencies_are_never_expanded(mixed, design):
    data = mixed.assign(n=mixed.h * 10**12)
    found = design("y ~ center(x) + ns(z, 3)", data, weights="n")
    assert_allclose(found["center(x)"], data.x - np.average(data.x, weights=data.h))
    with pytest.raises(OrdformulaError, match="center"):
        design("y ~ I(x - x.mean())", data, weights="n")
    with pytest.raises(OrdformulaError, match="differs between the repeats"):
        design("y ~ x.cumsum()", data, weights="h")


def standardise(values):
    return (values - values.mean()) / values.std()


def winsorise(values):
    return values.clip(upper=values.quantile(0.99))


@pytest.mark.parametrize(
    "term", ["h.rank()", "h.cumsum()", "pd.qcut(x, 3)", "cut(x, 3)", "standardise(h)", "winsorise(x)"]
)
def test_a_term_that_needs_all_rows_fits_but_is_refused_on_new_ones(mixed, matrix, term):
    data = pd.concat([mixed] * 10)
    data.iloc[0, data.columns.get_loc("x")] = 9.0
    context = {"standardise": standardise, "winsorise": winsorise}
    dataset = read(Request(f"y ~ {term}", context=context), data)
    part, cells = dataset.spec.location, dataset.rows.collapsed()
    full = matrix(part, dataset.rows.table)
    assert_array_equal(matrix(part, dataset.inputs().table), full)
    assert_array_equal(matrix(part, cells.table), full[cells.source])
    assert_allclose(np.average(matrix(part, cells.table), 0, cells.frequency), full.mean(0), atol=1e-12)
    for table in (dataset.spec.new_rows(mixed).table, dataset.rows.table.assign(part.variables[0], 2)):
        with pytest.raises(OrdformulaError, match="all the rows together"):
            part.encode(table)


def test_poly_of_an_ordered_factor_uses_its_codes(mixed, design):
    ses = pd.Categorical.from_codes(mixed.h - 1, ["poor", "low", "mid", "high"], ordered=True)
    data = mixed.assign(ses=ses)
    new = {"ses": ["high", "low"], "h": [4, 2]}
    assert_allclose(design("y ~ poly(ses, 2)", data, new), design("y ~ poly(h, 2)", data, new))
    assert_array_equal(design("y ~ I(ses >= 'mid')", data, new).iloc[:, 0], [1, 0])
    with pytest.raises(OrdformulaError, match="at most 3"):
        design("y ~ poly(ses, 4)", data)


@pytest.mark.parametrize(
    "term", ["log(x - 1)", "log(x - 2)", "I(1 / (x - 1))", "offset(log(x - 1))", "I(x * 1e200):I(x * 1e201)"]
)
def test_a_term_that_is_not_finite_is_named(table_b, design, term):
    with pytest.raises(OrdformulaError, match=re.escape(term[:5]) + ".* is not finite"):
        design(f"y ~ {term}", table_b)


def test_columns_neither_shadow_functions_nor_share_state(mixed, design):
    names = [
        "C",
        "I",
        "scale",
        "Intercept",
        "a.b",
        "a_b",
        "income $",
        "income %",
        "class",
        "np",
        "x.1",
        "\u00b5g",
    ]
    data = mixed.assign(**{name: mixed.x ** (1 + position / 10) for position, name in enumerate(names)})
    spelt = [f"`{name}`" if " " in name else name for name in names]
    assert_allclose(design(f"y ~ {' + '.join(spelt)} + C(g)", data).iloc[:, :-2], data[names])
    scaled = design(
        "y ~ " + " + ".join(f"I(scale(np.log({name}) + {name}))" for name in spelt), data, data[:3]
    )
    assert_allclose(scaled, standardise(np.log(data[names]) + data[names])[:3])
    assert_allclose(design("y ~ Q('income $')", data).iloc[:, 0], data["income $"])


@pytest.mark.parametrize("right", ["xx", "log(xx)", "I(x * xx)", "offset(xx)", "C(xx)"])
@pytest.mark.parametrize("kind", [np.array, list, pd.Series])
def test_columns_come_from_the_data_alone(table_b, right, kind):
    with pytest.raises(OrdformulaError, match=r"no column 'xx'\. Did you mean 'x'"):
        read(Request(f"y ~ {right}", context={"xx": kind(range(1, 13))}), table_b)


def test_the_callers_functions_and_constants_are_kept(table_b, matrix):
    shift, knots = [1.0], [4, 8]
    context = {
        "bump": lambda v: v + shift[0],
        "knots": knots,
        "scale": 2,
        "log": math.log,
        "m": np,
        "big": table_b,
    }
    request = Request(
        "y ~ bump(x) + I(scale(log(x)) * scale) + m.sin(x) + ns(x, knots=knots)", context=context
    )
    dataset = read(request, table_b)
    expected = matrix(dataset.spec.location, dataset.rows.table)
    assert_allclose(expected[:, :2].T, [table_b.x + 1, 2 * standardise(np.log(table_b.x))])
    assert set(dataset.request.context) == {"bump", "knots", "scale", "m"}
    shift[0], knots[0] = 100, 2
    for kept in (dataset, pickle.loads(pickle.dumps(dataset))):
        again = read(kept.request, kept.data)
        assert_allclose(matrix(kept.spec.location, kept.spec.new_rows(table_b).table), expected)
        assert_allclose(matrix(again.spec.location, again.rows.table), expected)


def test_a_function_cannot_write_to_the_data(table_b, design):
    def double(values):
        values *= 2
        return values

    found = design("y ~ double(x) + x", table_b, context={"double": double})
    assert_array_equal(found.T, [2 * np.arange(1, 13), np.arange(1, 13)])
