import pytest

from ordformula import OrdformulaError, OrdformulaWarning, datasets, ordfit, side_by_side


def test_parameters_share_rows(table_a):
    null, full = (ordfit(formula, table_a) for formula in ("y ~ 1", "y ~ g"))
    table = side_by_side(null, full).table
    assert list(table) == ["(1)", "(2)"]
    assert list(table.index[:4]) == ["g[T.b]", "low|mid", "mid|high", "Family"]
    assert table.loc["g[T.b]"].tolist() == ["", "1.386 (0.617)"]
    assert table.loc["Log-likelihood", "(2)"] == "-41.19"


def test_ratios_are_named_for_each_fit(table_a):
    fits = [ordfit("y ~ g", table_a, family) for family in ("logistic", "cloglog")]
    table = side_by_side(*fits, names=["PO", "PH"], exponentiate=True).table
    assert table.loc["g[T.b]", "PO"] == "4.000 (1.193, 13.416)"
    assert table.loc["Effects as"].tolist() == ["odds ratio", "hazard ratio"]
    assert "low|mid" not in table.index


def test_what_differs_is_said(table_b):
    fit = ordfit("y ~ x", table_b)
    with pytest.warns(OrdformulaWarning):
        aliased = fit.update(". ~ . + I(2*x)")
    report = side_by_side(fit.update(model="adjacent", fix={"x": 1}), aliased, fit.update(data=table_b[1:]))
    assert report.table.loc["Model"].tolist() == ["adjacent", "cumulative", "cumulative"]
    assert report.table.loc["x", "(1)"] == "1.000 (fixed)"
    assert "(2): Aliased" in str(report)
    assert "do not compare" in str(report)


def test_a_predictor_may_be_called_like_a_measure(table_b):
    fit = ordfit("y ~ AIC", table_b.rename(columns={"x": "AIC"}))
    assert side_by_side(fit).table.loc["AIC", "(1)"].tolist() == ["0.533 (0.231)", f"{fit.aic:.2f}"]


def test_names_stay_text(wine):
    report = side_by_side(wine, names=["<5% & $1"])
    assert r"\textless{}5\% \& \$1" in report.to_latex()
    assert "&lt;5% &amp; &#36;1" in report.to_markdown()


@pytest.mark.parametrize("names", [["a"], ["a", "a"], "ab", 3])
def test_bad_names_are_refused(wine, names):
    with pytest.raises(OrdformulaError, match="names="):
        side_by_side(wine, wine, names=names)


def test_only_fits_are_taken(wine):
    for arguments in ([], [[wine, wine]]):
        with pytest.raises(OrdformulaError, match="each as an argument"):
            side_by_side(*arguments)


def test_small_numbers_need_no_exponent():
    wine = datasets.load("wine").assign(heat=lambda data: 100.0 * (data["temp"] == "warm"))
    assert side_by_side(ordfit("rating ~ heat + contact", wine)).table.iloc[0, 0] == "0.025 (0.0053)"
