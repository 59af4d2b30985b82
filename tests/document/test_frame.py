import pickle

import pandas as pd

from ordformula import anova, datasets, ordfit
from ordformula.document.formats import as_latex
from ordformula.document.section import Section


def test_a_comparison_prints_every_number_and_each_model_in_full():
    fit = ordfit("rating ~ temp + contact", datasets.load("wine"))
    table = anova(fit, fit.update(". ~ temp * contact", scale="~ temp"))
    with pd.option_context("display.max_columns", 4, "display.max_colwidth", 10):
        text = repr(pickle.loads(pickle.dumps(table)))
        assert table.loc[2, "model"] in table._repr_html_()
    assert "..." not in text
    assert all(model in text for model in table["model"])
    assert f"{table.loc[2, 'p_value']:.4f}" in text


def test_signs_of_ranges_need_no_unicode_in_latex():
    assert as_latex([Section(remarks=["age \u2265 65, dose \u2264 5"])]).isascii()
