"""The case studies are current, and their numbers are R's. against_r.py makes r.json."""

import json
from pathlib import Path

import numpy as np
from pytest import approx

from ordformula import power_analysis
from tests.docs.refresh import ROOT, Page

R = json.loads(Path(__file__).with_name("r.json").read_text())


def study(name):
    page = Page(ROOT / f"docs/studies/{name}.md").run()
    assert not page.stale, f"Run: python -m tests.docs.refresh {page.path}"
    return page.names, R[name]


def test_latent():
    page, r = study("latent")
    fit = page["fit"]
    assert {family: fit.update(family=family).loglik for family in r["loglik"]} == approx(
        r["loglik"], abs=1e-5
    )
    assert (fit.loglik, fit.shape) == approx((r["shaped_loglik"], r["shape"]), abs=1e-3)
    assert page["pooled"].means("jobs").table.estimate.tolist() == approx(r["shares"], abs=1e-4)


def test_survey():
    page, r = study("survey")
    for name, fit in [("complete", page["complete"]), ("pooled", page["fit"])]:
        assert fit.coef.tolist() == approx(r[name], abs=1e-5)
        assert fit.se[fit.coef.index].tolist() == approx(r[f"{name}_se"], rel=1e-3)
    risks, ratio = page["risks"].table, page["ratio"].iloc[0]
    assert [*risks.estimate, np.log(ratio.estimate)] == approx(r["risks"], abs=1e-4)
    assert [*risks.std_error, ratio.std_error / ratio.estimate] == approx(r["risks_se"], rel=1e-3)


def test_trial():
    page, r = study("trial")
    fit = page["fit"]
    assert power_analysis([0.15, 0.10, 0.15, 0.10, 0.20, 0.30], 3, power=0.9).n == approx(r["n"])
    assert fit.coef.tolist() == approx(r["coef"], abs=1e-5)
    assert fit.se[fit.coef.index].tolist() == approx(r["se"], abs=1e-5)
    assert (page["wins"].estimate[0], page["wins"].std_error[0]) == approx((r["win"], r["win_se"]))
    assert page["free"].means("arm").pairs(compare="win_probability").estimate[0] == approx(r["mann_whitney"])


def test_prediction():
    """mgcv places its knots and estimates its thresholds differently, so the agreement is not exact."""
    page, r = study("prediction")
    assert page["fit"].predict(page["others"])[4].tolist() == approx(r["cirrhosis"], abs=0.02)
    assert page["measures"].others["c_index"] == approx(r["c_index"], abs=0.005)


def test_raters():
    page, r = study("raters")
    assert page["crossed"].params.filter(like="sd: ").tolist() == approx(r["sd"], abs=1e-3)
    assert page["leanings"].estimate.tolist() == approx(r["leanings"], abs=1e-3)
    graded = page["graded"]
    assert (page["shifted"].loglik, graded.loglik) == approx(
        (r["shifted_loglik"], r["graded_loglik"]), abs=0.002
    )
    assert page["discrimination"].tolist() == approx(r["discrimination"], rel=0.01)
    assert (page["slides"].estimate / graded.params["sd: slide"]).tolist() == approx(r["slides"], abs=0.005)
