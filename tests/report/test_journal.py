"""Tables that a journal takes as they are."""

import docx
import pandas as pd
import pytest

from ordformula import OrdformulaError, datasets, ordfit, side_by_side

ODD = "a^2^ @b <i>_c_</i> & $5 {x} 100%"


def printed(report):
    """The rows above the measures, with a dot before an indented label."""
    section = report.sections()[0]
    labels = ["." * flag + text for text, flag in zip(section.table.index, section.indented, strict=True)]
    return section.table.set_axis(labels)[: -section.footer]


def test_levels_stand_beneath_their_variable(table_a):
    labels = {"g": "Group", ("g", "a"): "Placebo", "b": "Drug", ("y", "low"): "Poor", "Observations": "N"}
    report = side_by_side(ordfit("y ~ C(g)", table_a), labels=labels, digits=2, stars=True)
    rows = printed(report)["(1)"]
    assert list(rows.index) == ["Group", ".Placebo", ".Drug", "Thresholds", ".Poor|mid", ".mid|high"]
    assert list(rows[:3]) == ["", "Reference", "1.39* (0.62)"]
    assert "*" not in rows.iloc[-1]
    assert report.table.loc["C(g)[T.b]", "(1)"] == "1.39* (0.62)"
    assert "\n    Drug " in report.to_text() and "\n  N " in report.to_text()
    assert r"\quad{}Drug &" in report.to_latex()


@pytest.mark.parametrize(
    ("terms", "options", "expected"),
    [
        ("g * x", {}, ["g", ".a", ".b", ".c", "Dose", "g \xd7 Dose", ".b", ".c"]),
        ("C(g, contr.treatment('b'))", {}, ["g", ".a", ".b", ".c"]),
        ("C(g, contr.sum) + x", {}, ["g", ".a vs the mean", ".b vs the mean", "Dose"]),
        ("C(g, contr.poly)", {}, ["g", ".linear", ".quadratic"]),
        ("poly(x, 2)", {}, ["Dose (polynomial)", ".basis 1", ".basis 2"]),
        ("exp(x) + I(x > 0)", {}, ["exp(Dose)", "Dose > 0"]),
        ("x", {"scale": "~ g"}, ["Dose", "g (scale)", ".a", ".b", ".c"]),
    ],
)
def test_no_name_is_coded(ratings, terms, options, expected):
    labels = {"x": "Dose"} if "x" in terms else None
    rows = list(printed(side_by_side(ordfit(f"y ~ {terms}", ratings, **options), labels=labels)).index)
    assert rows[: rows.index("Thresholds")] == expected


def test_each_fit_has_its_own_reference(table_a):
    turned = table_a.assign(g=pd.Categorical(table_a["g"], ["b", "a"]))
    rows = printed(side_by_side(ordfit("y ~ g", table_a), ordfit("y ~ g", turned), ordfit("y ~ 1", table_a)))
    assert rows.loc[".a"].tolist() == ["Reference", "-1.386 (0.617)", ""]
    assert rows.loc[".b"].tolist() == ["1.386 (0.617)", "Reference", ""]


@pytest.mark.parametrize(
    "options", [{"model": "multinomial"}, {"nominal": "~ g"}, {"model": "mean", "method": "wls"}]
)
def test_every_cell_is_printed_once(table_a, options):
    report = side_by_side(ordfit("y ~ g", table_a, **options))
    cells = [cell for cell in report.sections()[0].table["(1)"] if cell not in ("", "Reference")]
    assert sorted(cells) == sorted(report.table["(1)"])
    assert "[T." not in report.to_text()


def test_groups_are_counted(wine):
    report = side_by_side(wine, wine.update(". ~ . + (1 | judge)"), labels={"judge": "Judge"})
    measures = list(report.table.index)
    assert measures[measures.index("Observations") + 1] == "Groups: Judge"
    assert report.table.loc["Groups: Judge"].tolist() == ["", "9"]
    assert ".Judge: SD" in printed(report).index


def test_word_file(wine, tmp_path):
    report = side_by_side(wine, labels={"temp": ODD})
    report.to_docx(tmp_path / "table.docx", caption="Table 1. Bitterness")
    document = docx.Document(str(tmp_path / "table.docx"))
    rows = document.tables[0].rows
    assert document.paragraphs[0].text == "Table 1. Bitterness"
    assert [[cell.text for cell in row.cells] for row in rows[1:4]] == [
        [ODD, ""], ["cold", "Reference"], ["warm", "2.503 (0.529)"],
    ]  # fmt: skip
    assert rows[2].cells[0].paragraphs[0].paragraph_format.left_indent > 0
    for other in (
        wine.summary(),
        wine.means("temp"),
        wine.means("temp").pairs(),
        wine.wald("temp[T.warm] = 0").table,
    ):
        other.to_docx(tmp_path / "other.docx")
        assert docx.Document(str(tmp_path / "other.docx")).tables


def test_captions(wine):
    latex = side_by_side(wine).to_latex(caption="50% & more", label="tab:my_fit")
    assert latex.startswith("\\begin{table}[htbp]\n\\centering\n\\caption{50\\% \\& more}\\label{tab:my_fit}")
    summary = wine.summary().to_latex(caption="All")
    assert summary.count(r"\caption{All}") == summary.count(r"\begin{longtable}") == 1
    assert side_by_side(wine).to_markdown(caption="A <b>").startswith("### A &lt;b&gt;")


def test_markdown_keeps_labels_as_text(wine):
    markdown = side_by_side(wine, labels={"temp": ODD}).to_markdown()
    assert r"a&#94;2&#94; &#64;b &lt;i&gt;\_c\_&lt;/i&gt; &amp; &#36;5 \{x\} 100%" in markdown


def test_a_table_of_results_exports_for_a_journal():
    fit = ordfit("improved ~ arm + age", datasets.load("arthritis"))
    table = fit.effects("arm", type="mean", given={"age": [40, 65]})
    chosen = table.loc[table["age"] > 50, ["variable", "age", "estimate", "p_value"]]
    latex = chosen.to_latex(caption="Effects", labels={"arm": "Arm", "age": "Age"}, digits=2)
    assert r"Variable & Age & Estimate & p-value \\" in latex
    assert rf"Arm & 65 & {table['estimate'][1]:.2f} & \textless{{}}0.001 \\" in latex
    assert table.to_html(index=False) == pd.DataFrame(table).to_html(index=False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: side_by_side(fit, labels={"tmp": "Heat"}), "Did you mean 'temp'"),
        (lambda fit: side_by_side(fit, labels=["Heat"]), "labels= takes a dict"),
        (lambda fit: side_by_side(fit, digits=-1), "digits="),
        (lambda fit: side_by_side(fit, stars=0.05), "True or False"),
        (lambda fit: side_by_side(fit).to_latex(label="tab:a"), "needs a caption"),
        (lambda fit: side_by_side(fit).to_latex(caption="A", label="a}b"), "key of letters"),
        (lambda fit: side_by_side(fit).to_html(caption=1), "takes text"),
        (lambda fit: side_by_side(fit).to_docx(None), "path"),
        (lambda fit: fit.anova().to_html(index=False, digits=2), "do not combine"),
    ],
)
def test_refusals(wine, call, message):
    with pytest.raises(OrdformulaError, match=message):
        call(wine)


def test_maketables_interface(wine, table_a):
    table = wine.__maketables_coef_table__
    assert list(table) == ["b", "se", "t", "p", "ci95l", "ci95u"]
    assert table.loc["temp[T.warm]", ["b", "se"]].tolist() == pytest.approx([2.5031, 0.5287], abs=1e-4)
    assert wine.__maketables_depvar__ == "rating"
    assert wine.__maketables_default_stat_keys__ == ["N", "ll", "aic", "bic"]
    assert [wine.__maketables_stat__(key) for key in ("N", "aic", "r2")] == [72, wine.aic, None]
    assert ordfit("y ~ g", table_a, method="wls").__maketables_stat__("ll") is None
