import json
from functools import cache
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest

from ordformula import ordfit

CASES = {
    f"{path.stem}{number}": case
    for path in sorted(Path(__file__).parent.glob("*.json"))
    for number, case in enumerate(json.loads(path.read_text()))
}


@cache
def fitted(name):
    case = CASES[name]
    data = pd.read_csv(files("ordformula.datasets") / "tables" / f"{case['data']}.csv")
    return ordfit(case["formula"], data, **case["call"])


def anova_rows(table, expected):
    return {term: [table.loc[term, "statistic"], table.loc[term, "df"]] for term in expected}


def prediction(fit, expected):
    table = fit.predict(pd.DataFrame(expected["newdata"]), interval=True)
    return {column: list(table[column]) for column in expected if column != "newdata"}


def interval_rows(fit, expected):
    table = fit.confint(list(expected), method="profile")
    return {name: list(table.loc[name, ["conf_low", "conf_high"]]) for name in expected}


OURS = {
    "params": lambda fit, expected: fit.params,
    "se": lambda fit, expected: fit.se,
    "anova_lr": lambda fit, expected: anova_rows(fit.anova(type=2, test="lr"), expected),
    "anova_wald": lambda fit, expected: anova_rows(fit.anova(type=3, test="wald"), expected),
    "confint": interval_rows,
    "predict": prediction,
}


@pytest.mark.filterwarnings("ignore:.*(few|small).*:ordformula.OrdformulaWarning")
@pytest.mark.parametrize(
    ("name", "key"), [(name, key) for name, case in CASES.items() for key in case["expect"]]
)
def test_reference_value(name, key):
    fit, expected, tolerance = fitted(name), CASES[name]["expect"][key], CASES[name]["tolerance"]
    assert fit.converged
    if key == "loglik":
        assert fit.loglik == pytest.approx(expected, abs=max(1e-4, tolerance), rel=0)
    elif key == "gof":
        assert [fit.gof().statistic, fit.gof().df] == pytest.approx(expected, rel=tolerance, abs=tolerance)
    else:
        ours = OURS[key](fit, expected)
        for item in expected.keys() - {"newdata"}:
            assert ours[item] == pytest.approx(expected[item], rel=tolerance, abs=tolerance), item
