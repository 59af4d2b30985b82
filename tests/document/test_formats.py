import html
import re
from dataclasses import dataclass
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from ordformula.document import Report, Section, format_number, format_p_value

LABEL = r"<b>$5 & a_b|c $9 [x] 100% #1 {y} \z ~^*"


@dataclass(repr=False)
class Fixed(Report):
    section: Section

    def sections(self):
        return [self.section]


@pytest.fixture
def labelled():
    table = pd.DataFrame({LABEL: [LABEL], "estimate": [1.5]}, pd.Index([LABEL], name=LABEL))
    return Fixed(Section(LABEL, {LABEL: LABEL}, table, [LABEL]))


def cells(table, **options):
    return [line.split() for line in str(Fixed(Section(table=table, **options))).splitlines()]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.23456, "1.2346"),
        (-0.0, "0.0000"),
        (1.234e-7, "1.23e-07"),
        (-2e12, "-2.00e+12"),
        (np.inf, "inf"),
        (np.nan, "NaN"),
    ],
)
def test_a_number_never_loses_its_size(value, text):
    assert format_number(value) == text


def test_a_p_value_is_never_zero():
    assert [format_p_value(p) for p in (0, 0.00009, 0.04321)] == ["<0.0001", "<0.0001", "0.0432"]


def test_columns_are_formatted_for_what_they_hold():
    table = pd.DataFrame(
        {"estimate": [2.0, np.nan], "statistic": [3.0, np.nan], "df": [4.0, np.nan], "p_value": [0, np.nan]},
        ["007", "1e5"],
    )
    header, _, *rows = cells(table, headings={"df": "DF"})
    assert header == ["estimate", "statistic", "DF", "p_value"]
    assert rows == [["007", "2.0000", "3.000", "4", "<0.0001"], ["1e5", "NaN"]]


def test_each_level_of_an_index_has_a_column():
    index = pd.MultiIndex.from_tuples([("a", 0.1 + 0.2)], names=["g", "x"])
    assert cells(pd.DataFrame({"n": [3]}, index))[::2] == [["g", "x", "n"], ["a", "0.3", "3"]]


def test_labels_stay_text_in_html(labelled):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(page := labelled.to_html())
    assert "b" not in tags
    assert html.unescape(re.sub("<[^>]*>", "", page)).count(LABEL) == 8
    assert page.count("$") == page.count("<span>$</span>")


def test_labels_stay_text_in_markdown(labelled):
    page = labelled.to_markdown()
    assert html.unescape(re.sub(r"\\(.)", r"\1", page)).count(LABEL) == 8
    assert not set("<$~") & set(page)
    rows = [line for line in page.splitlines() if line.startswith("|")]
    assert [len(re.findall(r"(?<!\\)\|", row)) for row in rows] == [4, 4, 4]


def test_labels_stay_text_in_latex(labelled):
    escaped = (
        r"\textless{}b\textgreater{}\$5 \& a\_b\textbar{}c \$9 {[}x{]} 100\% \#1 \{y\} \textbackslash{}z "
        r"\(\sim\)\textasciicircum{}{*}"
    )
    assert labelled.to_latex().count(escaped) == 8


def test_a_label_cannot_break_its_row():
    assert cells(pd.DataFrame({"n": [1]}, ["two\nlines"]))[2:] == [["two", "lines", "1"]]


def test_only_the_screen_shortens_a_table():
    report = Fixed(Section(table=pd.DataFrame({"n": range(500)}, [f"row{n}" for n in range(500)]), footer=1))
    for screen in (repr(report), report._repr_html_()):
        assert "row250" not in screen
        assert "row499" in screen
        assert "459 of 500 rows" in screen
    for export in (report.to_text, report.to_html, report.to_markdown, report.to_latex):
        assert "row250" in export()


def test_a_footer_stands_below_a_rule():
    report = Fixed(Section(table=pd.DataFrame({"n": [1, 2, 3]}, list("abc")), footer=2))
    assert "a & 1 \\\\\n\\midrule\nb & 2" in report.to_latex()
    assert re.search(r'border-top: 1px solid"><td>b', report.to_html())
    assert set(report.to_text().splitlines()[3]) == {" ", "-"}


def test_an_empty_table_is_left_out():
    assert str(Fixed(Section("Title", table=pd.DataFrame(columns=["n"])))) == "Title"


def test_a_long_table_breaks_across_pages():
    short, long = (Fixed(Section(table=pd.DataFrame({"n": range(n)}))).to_latex() for n in (40, 41))
    assert "longtable" not in short
    assert r"\begin{longtable}" in long


def test_huge_estimated_df_are_not_spelt_out():
    assert Fixed(Section(table=pd.DataFrame({"df": [7.5, 193458.36]}))).to_text().split()[2:] == [
        "7.5000",
        ">9999",
    ]
    assert "193458" in Fixed(Section(table=pd.DataFrame({"df": [7.0, 193458.0]}))).to_text()
