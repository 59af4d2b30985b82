import re

import pytest

from ordformula.errors import OrdformulaError
from ordformula.formula import Request, read, update_formula


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("1", []),
        ("0 + g", ["g"]),
        ("-1 + g", ["g"]),
        ("g - 1", ["g"]),
        ("x + z + -x", ["z"]),
        ("x:z + g", ["g", "x:z"]),
        ("(x + z + g)^2", ["x", "z", "g", "x:z", "x:g", "z:g"]),
        ("(x + z)^99", ["x", "z", "x:z"]),
        ("x %in% g", ["g:x"]),
        ("g + x %in% g", ["g", "g:x"]),
        ("g/x", ["g", "g:x"]),
        ("x*z - z:x", ["x", "z"]),
        (". - k - h", ["x", "z", "g", "b"]),
        ("(. - k - h - g - b)^2", ["x", "z", "x:z"]),
        ("I((x+z)^2) + I(x+z^2)", ["I((x + z) ^ 2)", "I(x + z ^ 2)"]),
        ("log (x) +\n as.factor(h)", ["log(x)", "as.factor(h)"]),
        ('I(g=="1) a") + np.log(x).clip(0.5)', ["I(g == '1) a')", "np.log(x).clip(0.5)"]),
    ],
)
def test_terms(mixed, right, terms):
    assert list(read(Request(f"y ~ {right}"), mixed).spec.location.terms) == terms


@pytest.mark.parametrize(
    ("formula", "marked"),
    [
        ("y ~ x + * z", "* z"),
        ("y ~ x +", ""),
        ("y ~ (x + z", "(x + z"),
        ("y ~ x + z)", ")"),
        ("y ~ log(x", "(x"),
        ("y ~ x ~ z", "~ z"),
        ("y ~ z + income $", "$"),
        ("y ~ z + I(x +)", "I(x +)"),
        ("y ~ 2*x", "2*x"),
        ("y ~ x + 1 | g", "| g"),
        ("y + z ~ x", "+ z ~ x"),
        ("y ~ g + x z", "x z"),
    ],
)
def test_a_syntax_error_points_at_the_place(mixed, formula, marked):
    with pytest.raises(OrdformulaError) as caught:
        read(Request(formula), mixed)
    *_, shown, caret = str(caught.value).split("\n")
    assert shown[caret.index("^") :] == marked


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "~ x"}, "no response"),
        ({"formula": None}, "is text"),
        ({"formula": "y ~ y + x"}, "also among the predictors"),
        ({"formula": "y ~ x + x^2"}, "I(x^2)"),
        ({"formula": "y ~ . - zz"}, "Did you mean 'z'"),
        ({"formula": "y ~ x - offset(z)"}, "offset(-x)"),
        ({"formula": "y ~ g:offset(z)"}, "interaction"),
        ({"formula": "y ~ I(offset(z))"}, "term of its own"),
        ({"formula": "y ~ power(x, 2)"}, "I(x^2)"),
        ({"formula": "y ~ power(z)"}, "positive"),
        ({"formula": "y ~ power(x):k"}, "too many levels"),
        ({"formula": "y ~ sqr(x)"}, "Did you mean 'sqrt'"),
        ({"formula": "y ~ I(2)"}, "no column"),
        ({"formula": "y ~ (0 | g)"}, "(1 | g)"),
        ({"formula": "y ~ (1 | log(x))"}, "must be a column"),
        ({"formula": "y ~ x", "scale": "~ offset(z)"}, "main formula"),
        ({"formula": "y ~ x", "nominal": "~ power(x)"}, "main formula"),
        ({"formula": "y ~ x", "scale": "y ~ z"}, "one-sided"),
        ({"formula": "y ~ x", "nominal": "~ (1 | g)"}, "random term"),
        ({"formula": "y ~ x", "missing": "dorp"}, "Did you mean 'drop'"),
    ],
)
def test_refusals(mixed, options, message):
    with pytest.raises(OrdformulaError, match=re.escape(message)):
        read(Request(**options), mixed)


def test_dot_leaves_out_the_response_weights_and_cluster(mixed):
    data = mixed.rename(columns={"z": "my z"})
    assert read(Request("y ~ .", weights="h", cluster="k"), data).spec.formula == "y ~ x + `my z` + g + b"


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("(1 | g)", [("g", True, ())]),
        ("(x | g)", [("g", True, ("x",))]),
        ("(1 + x | factor(h))", [("h", True, ("x",))]),
        ("(0 + x | g)", [("g", False, ("x",))]),
        ("(x - 1 | g)", [("g", False, ("x",))]),
        ("(0 + g | k)", [("k", False, ("g[a]", "g[b]", "g[c]"))]),
        ("(1 + x || g)", [("g", True, ()), ("g", False, ("x",))]),
        ("(1 | g/h)", [("g", True, ()), ("g:h", True, ())]),
        ("(1 | g:h) + (1 | k)", [("g:h", True, ()), ("k", True, ())]),
    ],
)
def test_random_terms(mixed, term, expected):
    spec = read(Request(f"y ~ z + {term}"), mixed).spec
    assert [(one.group, one.has_intercept, one.slopes.names) for one in spec.random] == expected
    assert spec.location.names == spec.variables == ("z",)


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ x + z", ". ~ . - x", "y ~ z"),
        ("y ~ x", "~ . + z", "y ~ x + z"),
        ("y ~ x", ". ~ . - x", "y ~ 1"),
        ("y ~ 1", ". ~ . + x", "y ~ x"),
        ("y ~ x + z", "w ~ .^2", "w ~ x + z + x:z"),
        ("y ~ a*b", ". ~ . - b:a", "y ~ a + b"),
        ("y ~ x", "y ~ z", "y ~ z"),
        ("~ x + `a b`", "~ . - x", "~ `a b`"),
        ("y ~ x + offset(z) + (1|g)", ". ~ . - offset(z)", "y ~ x + (1 | g)"),
        ("y ~ x + (t|g) + (1|a/b)", ". ~ . - (1 + t | g) - (1|a:b)", "y ~ x + (1 | a)"),
        (
            "cbind(a,b) ~ I((x+z)^2) + C(g,contr.sum)",
            ". ~ . - C(g, contr.sum)",
            "cbind(a, b) ~ I((x + z) ^ 2)",
        ),
        ("~ . - a", "~ . - b", "~ (. - a) - b"),
    ],
)
def test_update(old, change, new):
    assert update_formula(old, change) == new


def test_update_refuses_to_remove_what_is_not_there():
    with pytest.raises(OrdformulaError, match=re.escape("Did you mean 'C(occ)'")):
        update_formula("y ~ C(occ)", ". ~ . - occ")
