"""Many levels in the models whose rows meet every cut."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ordformula import OrdformulaError, OrdformulaWarning, ordfit
from ordformula.design.chain import accumulate
from ordformula.estimators import likelihood
from ordformula.models.adjacent import Adjacent

FORMULA = "y ~ " + " + ".join("abcdefghij")


def choices(n_rows=3000, n_levels=20):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 10))
    y = (x @ rng.normal(0, 0.3, (10, n_levels)) + rng.gumbel(size=(n_rows, n_levels))).argmax(axis=1)
    return pd.DataFrame(x, columns=list("abcdefghij")).assign(y=y)


def blurred(n_rows, n_levels):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, n_rows))
    y, is_wide = pd.qcut(x + rng.logistic(size=n_rows), n_levels, labels=False), rng.random(n_rows) < 0.3
    low, high = np.clip([y - 2 * is_wide, y + rng.integers(4, size=n_rows) * is_wide], 0, n_levels - 1)
    return pd.DataFrame(
        {"x": x, "w": w, "y": y, "low": low, "high": high, "count": rng.integers(1, 4, n_rows)}
    )


@pytest.mark.parametrize("response", ["y", "interval(low, high)"])
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x", {"model": "multinomial", "reference": 7}),
        ("x + w", {"model": "multinomial"}),
        ("x", {"model": "adjacent", "scale": "~ w", "fix": {"scale: w": 0.1}}),
        ("x", {"model": "continuation", "nominal": "~ w"}),
    ],
)
def test_the_compact_information_gives_the_sums_of_the_full_one(response, terms, options):
    fit = ordfit(f"{response} ~ {terms}", blurred(500, 20), weights="count", **options)._estimate
    model, point = fit.model, fit.point

    def information(of):
        def total(chunk):
            cuts = point.cuts(chunk)
            return accumulate(point.layout, cuts, of(cuts.z, chunk.y, point.distribution, True), chunk.weight)

        return fit.estimator.problem.source.total(total).information

    assert_allclose(information(model.compact_terms), information(model.terms), atol=1e-8)


@pytest.mark.parametrize("model", ["multinomial", "adjacent", "continuation"])
def test_no_array_has_an_entry_for_each_row_and_pair_of_levels(model):
    data = blurred(2000, 100)
    tracemalloc.start()
    try:
        assert ordfit("y ~ x", data, model=model).converged
        assert tracemalloc.get_traced_memory()[1] < 25e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("model", "n_rows"), [("multinomial", 4000), ("cumulative", 20_000)])
def test_quasi_newton_steps_leave_newton_one_hessian_and_the_same_answer(model, n_rows, monkeypatch):
    data, rows, evaluate = choices(n_rows), [], likelihood.Likelihood.evaluate

    def counted(self, points):
        rows.append(self.source.n_rows)
        return evaluate(self, points)

    monkeypatch.setattr(likelihood.Likelihood, "evaluate", counted)
    fit = ordfit(FORMULA, data, model=model)
    assert rows.count(len(data)) == 1
    monkeypatch.setattr(likelihood, "near_maximum", lambda *_: [])
    monkeypatch.setattr(likelihood, "has_many_levels", lambda _: False)
    plain = ordfit(FORMULA, data, model=model)
    assert_allclose(fit.params, plain.params, atol=1e-9)
    assert_allclose(fit.se, plain.se, rtol=1e-6)


def test_quasi_newton_steps_hide_no_separation():
    data = choices(1500)
    data["a"] = ((data.a > 0) & (data.y != 3)) * 1.0
    with pytest.warns(OrdformulaWarning, match="separat"):
        fit = ordfit(FORMULA, data, model="multinomial")
    assert list(fit.params.index[~np.isfinite(fit.params)]) == ["3: a"]


@pytest.fixture
def calls(monkeypatch):
    """An item for each Hessian."""
    made, evaluate = [], likelihood.Likelihood.evaluate
    monkeypatch.setattr(likelihood.Likelihood, "evaluate", lambda *given: made.append(1) or evaluate(*given))
    return made


def test_far_starts_suit_the_number_of_adjacent_levels(calls, monkeypatch):
    data = blurred(400, 100)
    fit, few = ordfit("interval(low, high) ~ x + w", data, model="adjacent"), len(calls)
    monkeypatch.setattr(Adjacent, "effect_unit", 1.0)
    assert ordfit(fit.formula, data, model="adjacent").loglik == pytest.approx(fit.loglik)
    assert 1.3 * few < len(calls) - few


def test_a_search_among_many_levels_with_ranges_needs_few_hessians(calls, monkeypatch):
    data = blurred(2500, 43)
    formula = "interval(low, high) ~ x + w + I(x * w) + I(w**2) + count + I(2 * w)"

    def fitted():
        with pytest.warns(OrdformulaWarning, match="Aliased"):
            return ordfit(formula, data, model="multinomial", weights="count", reference=7, fix={"3: x": 0.2})

    fit, few = fitted(), len(calls)
    monkeypatch.setattr(likelihood, "has_many_levels", lambda _: False)
    assert_allclose(fit.params, fitted().params, atol=1e-6)
    assert 3 * few < len(calls) - few


def test_profiles_that_would_take_hours_are_refused_unless_named(monkeypatch):
    monkeypatch.setattr("ordformula.inference.intervals._MOST_WORK_UNNAMED", 10_000)
    fit = ordfit("y ~ a", choices(300, 4), model="multinomial")
    with pytest.raises(OrdformulaError, match=r"6 parameters on 300 rows.*wald"):
        fit.confint()
    assert_allclose(fit.confint("1: a"), fit.confint("1: a", method="wald"), atol=0.05)
