import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaError, OrdformulaWarning, Survey, compare_families, datasets, load, ordfit
from tests.storage import kinds


def test_a_surveys_aic_counts_the_design_effects():
    design = Survey("weight", psu="psu", strata="stratum")
    formula, nhanes = "high_chol ~ C(sex) + C(race)", datasets.load("nhanes").dropna()
    fit = ordfit(formula, nhanes, survey=design)
    # R's svyglm: deviance(m), and the trace of solve(m$naive.cov, vcov(m)).
    assert fit.aic == pytest.approx(5479.10672 + 2 * 8.905396, abs=1e-3)
    assert compare_families(formula, nhanes, ["logistic"], survey=design).aic.item() == pytest.approx(fit.aic)
    with pytest.raises(OrdformulaError, match="Use aic"):
        _ = fit.bic


def test_repeating_each_row_in_its_cluster_changes_no_choice_by_aic():
    rows = datasets.load("arthritis").assign(id=np.arange(84))
    once, thrice = (
        ordfit("improved ~ arm + age", pd.concat([rows] * copies), cluster="id") for copies in (1, 3)
    )
    assert thrice.aic == pytest.approx(3 * once.aic)


def test_a_saved_model_keeps_its_aic(tmp_path):
    fit = ordfit("y ~ diagnosis + time", datasets.load("depression"), cluster="subject")
    fit.save(tmp_path / "fit.json")
    assert load(tmp_path / "fit.json").aic == pytest.approx(fit.aic, abs=1e-9)


def test_a_file_without_the_design_effect_keeps_the_plain_criteria():
    model = load(kinds.FILES / "sandwich.json")
    with pytest.warns(OrdformulaWarning, match="Fit and save the model again"):
        penalties = np.array([model.aic, model.bic]) + 2 * model.loglik
    assert penalties == pytest.approx(len(model.params) * np.array([2, np.log(model.nobs)]))
