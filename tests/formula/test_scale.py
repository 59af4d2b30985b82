"""Ambiguous scales are refused, and ordinary ones are not."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ordformula import OrdformulaError, OrdformulaWarning, ordfit
from ordformula.formula import Request, read

AGREE = ["Disagree", "Neutral", "Agree"]
LIBRARIES = {
    "pandas": lambda data: data,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dask": lambda data: dd.from_pandas(data, npartitions=3),
}


def table(y):
    return pd.DataFrame({"y": y, "x": np.random.default_rng(0).normal(size=len(y))})


def ordered(labels):
    return pd.Categorical(list(labels) * 20, labels, ordered=True)


def levels_of(y, formula="y ~ 1", **options):
    return list(read(Request(formula, **options), {"y": y}).spec.response.levels)


NON_ANSWERS = (
    "Don't know|Don\u2019t Know|DK|8. DK|DK/NA|-9 Refused|(-8) do not know|Not applicable|N/A|NA|iap|.i IAP"
    "|Prefer not to say|I'd rather not say|No answer|Can't choose|dont_know|DontKnow|Missing|Unknown"
    "|-1. Inapplicable|Refusal|Not sure|No opinion|skipped on web|Not asked|Declined to answer|."
    "|No response|Decline to answer|Respondent refused|(VOL) Don't know|[VOL] Refused|Not sure/Refused"
    "|(DO NOT READ) Don't know|Unsure/Don't know|Unknown/Not reported|Not done|Not determined|Unsure (vol.)"
)


@pytest.mark.parametrize("label", NON_ANSWERS.split("|"))
def test_a_non_answer_label_is_refused_at_either_end(label):
    for labels in ([*AGREE, label], [label, *AGREE]):
        for y in (ordered(labels), labels):
            with pytest.raises(OrdformulaError, match="na_values") as refusal:
                levels_of(y)
            assert f"na_values=[{label!r}]" in str(refusal.value)
        assert levels_of(labels, levels=labels) == labels
        assert len(levels_of(labels, ordered=False)) == 4


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (range(1, 6), [8, 9]),
        (range(1, 6), [7]),
        (range(1, 4), [6]),
        (range(1, 6), [90]),
        (range(1, 6), [90, 98, 99]),
        (range(1, 6), [85, 94, 97, 98]),
        (range(1, 6), [7, 8, 9]),
        (range(1, 5), [6, 7, 8, 9]),
        (range(1, 8), [9]),
        (range(4), [7, 9]),
        (range(1, 3), [9]),
        (range(11), [77, 88, 99]),
        (range(10), [97, 98]),
        (range(31), [77, 88]),
        (range(0, 101, 5), [998, 999]),
        (range(0, 101, 5), [-9, -8]),
        (range(0, 101, 5), [-99]),
        (range(1, 6), [-1]),
        (range(1, 3), [-1]),
        (range(1, 8), [-9, -8, -7, -2, -1]),
        (range(37), [-9, -8, -1]),
        (range(11), [-1]),
        (range(-2, 3), [-9]),
        (range(-3, 4), [99]),
        (range(1, 5), [-9, 8, 99]),
        ([0.5, 1.5, 2.25], [-999]),
    ],
)
def test_codes_beside_a_scale_are_refused(scale, codes):
    y = np.array([*scale] * 40 + codes * 6)
    for column in (y, y.astype(float), pd.Categorical(y, ordered=True)):
        with pytest.raises(OrdformulaError) as refusal:
            levels_of(column)
        assert f"na_values={codes}" in str(refusal.value).replace(".0", "")
    assert levels_of(y, levels=sorted({*y})) == sorted({*y})


@pytest.mark.parametrize(
    "scale",
    [
        *(range(1, 10), range(11), range(100), range(-1, 2), range(-1, 4), range(-9, 10), range(-5, 0)),
        *([-2, -1, 1, 2], [-3, -1, 1, 3], [-9, -3, 0, 3, 9], [-5, -2, 0, 1, 3], [-2, -1, 1, 2, 3], [-1, 1]),
        *([1, 2, 4, 8], [1, 2, 3, 5, 8], [1, 3, 5, 7, 9], [0, 1, 3, 9], [4, 5, 6, 8], [0, 33, 66, 99]),
        *([-6, -2, 0, 1, 2], [1, 2, 3, 4, 6], [0, 50, 99], [0, 9], [-7, 0, 14, 28], [-99, -50, 0, 50, 100]),
    ],
)
def test_ordinary_scores_are_accepted(scale):
    assert levels_of([*scale] * 50) == [*scale]


def test_the_thin_tail_of_a_count_is_accepted():
    assert levels_of(np.repeat([0, 1, 2, 3, 4, 5, 8, 9], [90, 60, 30, 9, 4, 2, 1, 1]))[-2:] == [8, 9]


@pytest.mark.parametrize(
    "labels",
    [
        *("A|B|C|D|F", "I|II|III|IV", "Stage 0|Stage IA|Stage IB|Stage II", "T1a|T1b|T2", "G1|G2|G3"),
        *("mild|moderate|severe", "absent|mild|moderate|severe|very severe", "bad|fair|good", "+|++|+++"),
        *("1. Yes|2. Maybe|3. No", "a) never|b) at times|c) daily", "0-4|5-9|>9", "1|2|3 or more", "-|+|++"),
        *("Not too happy|Pretty happy|Very happy", "primary|secondary|tertiary", "low|medium|very high"),
        *("No|Don't know|Yes", "Oppose|Undecided|Favour", "Not sure|Fairly sure|Sure", "Nie|Manchmal|Immer"),
        *("Improved|Stable|Declined", "Sound|Filled|Missing tooth", "high|low|none at all|absent", "yes|no"),
    ],
)
def test_ordinary_labels_are_accepted(labels):
    assert levels_of(ordered(labels.split("|"))) == labels.split("|")


@pytest.mark.parametrize(
    "labels",
    [
        "Never|Rarely|Sometimes|Often|Always",
        "Strongly disagree|Disagree|Neither agree nor disagree|Agree|Strongly agree",
        "poor|fair|good|very good|excellent",
        "none|mild|moderate|severe",
        "small|medium|large",
        "0 - none|1|2|9|10 - worst",
        "<5|5-9|10-19|20+",
        "I|V|IX",
        "low|high",
    ],
)
def test_a_wrong_alphabetical_order_is_refused_with_the_right_one(labels):
    labels = labels.split("|")
    y = pd.Categorical(labels, ordered=True)
    for column in (y, y.as_unordered(), labels, pl.Series(labels, dtype=pl.Enum(sorted(labels)))):
        with pytest.raises(OrdformulaError) as refusal:
            levels_of(column)
        assert f"levels={labels}" in str(refusal.value)
        assert "Categorical" not in str(refusal.value)
    assert levels_of(y, levels=sorted(labels)) == sorted(labels)


@pytest.mark.parametrize("labels", ["Immer|Manchmal|Nie", "H|L|M", "1 month|2 weeks|3 days", "A|A+|A-|B"])
def test_an_alphabetical_order_that_nothing_confirms_is_refused(labels):
    with pytest.raises(OrdformulaError, match=r"alphabetical.*levels="):
        levels_of(ordered(labels.split("|")))


@pytest.mark.parametrize(
    "pair", ["no|yes", "No|Yes", "N|Y", "False|True", "absent|present", "fail|pass", "alive|dead", "F|M"]
)
def test_two_labels_in_a_plain_order_are_accepted(pair):
    assert levels_of(pair.split("|")[::-1]) == pair.split("|")


@pytest.mark.parametrize(
    "pair",
    [
        "Lo|Hi",
        "poor|good",
        "Disagree|Agree",
        "no|Yes",
        "not cured|cured",
        "unhappy|happy",
        "control|case",
        "5 mg|10 mg",
    ],
)
def test_two_labels_that_sort_against_their_meaning_are_refused(pair):
    with pytest.raises(OrdformulaError) as refusal:
        levels_of(pair.split("|"))
    assert f"levels={pair.split('|')}" in str(refusal.value)


def test_levels_listed_in_the_formula_are_believed():
    assert levels_of(["high", "low"], "factor(y, levels=c('high', 'low')) ~ 1") == ["high", "low"]
    assert levels_of([1, 2, 3, 99], "factor(y, c(1, 2, 3, 99)) ~ 1") == [1, 2, 3, 99]
    assert levels_of([1, 2, 3], "cut(y, c(0, 1, 2, 3), labels=c('ant', 'bee', 'cow')) ~ 1") == [
        "ant",
        "bee",
        "cow",
    ]


def test_an_unused_non_answer_category_is_harmless():
    assert len(levels_of(pd.Categorical(AGREE, [*AGREE, "Refused"], ordered=True))) == 4


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2, 3, 4, 5] * 30 + [8, 9] * 5, r"na_values=\[8, 9\]"),
        (["1", "2", "3", "-9"] * 30, r"na_values=\['-9'\]"),
        (ordered([*AGREE, "Refused"]), r"na_values=\['Refused'\]"),
        (ordered(sorted(AGREE)), "levels="),
        (["high", "low"] * 30, r"levels=\['low', 'high'\]"),
    ],
)
def test_every_library_is_refused_alike(library, y, message):
    with pytest.raises(OrdformulaError, match=message):
        ordfit("y ~ x", LIBRARIES[library](table(y)))


def test_listed_levels_hold_in_refits():
    data = table([1, 2, 3, 99] * 30)
    fit = ordfit("y ~ x", data, levels=[1, 2, 3, 99])
    assert list(fit.update(data=data.assign(y=fit.simulate(1, seed=0).iloc[:, 0])).levels) == [1, 2, 3, 99]
    assert fit.bootstrap(3, seed=0).replicates.notna().all(axis=None)


def survey(name):
    rng = np.random.default_rng(0)
    data = table(rng.integers(1, 5, 300))
    return data.assign(g=rng.choice(["a", "b"], 300), **{name: rng.integers(500, 9000, 300)})


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ g"])
def test_whole_survey_weights_are_warned_of(formula):
    data = survey("perwt")
    for weights in ("perwt", data.perwt.to_numpy()):
        with pytest.warns(OrdformulaWarning, match="sampling_weights="):
            ordfit(formula, data, weights=weights)


def test_large_counts_are_not_taken_for_survey_weights():
    cells = pd.DataFrame({"g": np.arange(200) // 4, "y": np.arange(200) % 4, "w": 100 + np.arange(200)})
    assert not read(Request("y ~ g", weights="w"), cells).notes
    assert not read(Request("y ~ g", weights="Freq"), survey("Freq")).notes


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_table_of_counts_is_judged_as_its_rows_are(library):
    long = LIBRARIES[library](pd.DataFrame({"y": [1, 2, 3, 4, 9], "count": [30, 50, 40, 30, 8]}))
    with pytest.raises(OrdformulaError, match=r"na_values=\[9\]"):
        ordfit("y ~ 1", long, weights="count")
    wide = LIBRARIES[library](pd.DataFrame({"low": [5, 9], "high": [7, 4], "dont_know": [2, 3]}))
    formula = "cbind(low, high, dont_know) ~ 1"
    with pytest.raises(OrdformulaError, match=r"'dont_know'.*out of cbind"):
        ordfit(formula, wide)
    assert len(ordfit(formula, wide, levels=["low", "dont_know", "high"]).levels) == 3
    assert len(ordfit(formula, wide, model="multinomial").levels) == 3


def test_an_update_keeps_a_scale_that_was_accepted():
    data = table([*range(1, 10)] * 30)
    fit = ordfit("y ~ x", data)
    assert list(fit.update(data=data[~data.y.isin([6, 7])]).update(". ~ 1").levels) == [1, 2, 3, 4, 5, 8, 9]
    coded = data.assign(y=data.y.replace(9, 99))
    with pytest.raises(OrdformulaError, match="99"):
        fit.update(data=coded)
    with pytest.raises(OrdformulaError, match="99"):
        ordfit("y ~ x", coded, model="multinomial").update(model="cumulative")


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ g"])
def test_whole_survey_weights_in_a_dask_frame_are_warned_of(formula):
    with pytest.warns(OrdformulaWarning, match="300 rows.*sampling_weights="):
        ordfit(formula, LIBRARIES["dask"](survey("perwt")), weights="perwt")


@pytest.mark.parametrize(
    "labels",
    [
        *("No response|Partial response|Complete response", "Not done|Partly done|Done"),
        *("Unsure|Fairly certain|Certain", "Not available|Sometimes available|Always available"),
        "Oppose|Lean against|Neither/Don't know|Lean towards|Favour|Strongly favour",
    ],
)
def test_a_phrase_that_belongs_to_the_scale_is_accepted(labels):
    assert levels_of(ordered(labels.split("|"))) == labels.split("|")


def test_an_unknown_label_does_not_make_a_midpoint_of_dont_know():
    with pytest.raises(OrdformulaError, match="Don't know"):
        levels_of(ordered([*AGREE, "Don't know", "Left the room"]))


@pytest.mark.parametrize("code", [9, 77, 98])
@pytest.mark.parametrize(
    "left", ["I(-y)", "I(y - 1)", "I(6 - y)", "log(y)", "I(y > 3)", "cut(y, c(0, 2, 4, 100))"]
)
def test_an_expression_does_not_hide_a_code(left, code):
    y = [1, 2, 3, 4, 5] * 30 + [code] * 12
    with pytest.raises(OrdformulaError, match=rf"na_values=\[{code}\]"):
        levels_of(y, f"{left} ~ 1")
    assert levels_of(y, f"{left} ~ 1", na_values=[code]) == levels_of(y[:150], f"{left} ~ 1")


def test_as_numeric_does_not_hide_labels():
    with pytest.raises(OrdformulaError, match=r"na_values=\['Refused'\]"):
        levels_of(ordered([*AGREE, "Refused"]), "as.numeric(y) ~ 1")
    with pytest.raises(OrdformulaError, match="alphabetical"):
        levels_of(ordered(sorted(AGREE)), "as.numeric(y) ~ 1")
    assert levels_of(ordered(AGREE), "as.numeric(y) ~ 1") == [1, 2, 3]


def test_a_code_that_the_expression_allows_for_is_accepted():
    y = [1, 2, 3, 4, 5, 98] * 20
    assert len(levels_of(y, "I(y == 98) ~ 1")) == 2
    assert len(levels_of(y, "ifelse(y > 90, 3, y) ~ 1")) == 5
    assert len(levels_of(y, "I(y - 1) ~ 1", levels=[0, 1, 2, 3, 4, 97])) == 6
    assert len(levels_of(ordered([*AGREE, "Refused"]), "I(y == 'Refused') ~ 1")) == 2


@pytest.mark.parametrize("unused", ["Missing", "Daily"])
def test_an_unused_category_does_not_hide_an_alphabetical_order(unused):
    with pytest.raises(OrdformulaError, match=r"levels=\['Never', 'Often', 'Always'\]"):
        levels_of(ordered(["Always", "Never", "Often"]).add_categories(unused))
    assert len(levels_of(pd.Categorical(["High", "Low"], ["High", "Low", "Absent"], ordered=True))) == 3


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_rating_labelled_at_its_ends_is_offered_its_order(is_ordered):
    order = ["Very bad", 2.0, 3.0, 4.0, "Very good"]
    y = pd.Categorical(order, [2.0, 3.0, 4.0, "Very bad", "Very good"], is_ordered)
    with pytest.raises(OrdformulaError) as refusal:
        levels_of(y)
    assert f"levels={order}" in str(refusal.value) and "na_values" not in str(refusal.value)
    assert levels_of(y, levels=order) == levels_of(ordered(order)) == order


def test_na_values_match_either_apostrophe():
    for held, given in (("Don\u2019t know", "Don't know"), ("Don't know", "Don\u2019t know")):
        assert levels_of(ordered([*AGREE, held]), na_values=[given]) == AGREE
