import warnings
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from ordformula import OrdformulaWarning, ordfit
from ordformula.errors import collected_warnings, warn


def test_a_bootstrap_silences_its_own_thread_alone(ratings):
    fit, steps = ordfit("y ~ x", ratings), ordfit("y ~ I(x > 3)", ratings)
    calls = []

    def statistic(one):
        calls.append(one)
        if len(calls) == 2:  # the first resample
            warn("in a resample")
            with ThreadPoolExecutor(1) as pool:
                pool.submit(steps.effects).result()
        return one.loglik

    with pytest.warns(OrdformulaWarning, match="jumps") as caught:
        fit.bootstrap(2, seed=0, statistic=statistic)
    assert len(caught) == 1


def test_reports_set_no_warning_filter_or_display_option(ratings, monkeypatch):
    fit = ordfit("y ~ x + g", ratings, "genlogistic")
    table = fit.anova()
    with monkeypatch.context() as patch:
        patch.setattr(pd, "option_context", None)
        patch.setattr(pd.DataFrame, "to_string", None)
        patch.setattr("ordformula.report.summary.special_cases", lambda _: warn(str(len(warnings.filters))))
        n_filters = len(warnings.filters)
        assert str(n_filters) in [text for part in fit.summary().sections() for text in part.remarks]
        assert "statistic" in repr(table)
        assert "statistic" in table._repr_html_()


def test_warnings_return_after_an_error():
    with pytest.raises(KeyError), collected_warnings():
        raise KeyError
    with pytest.warns(OrdformulaWarning):
        warn("heard")
