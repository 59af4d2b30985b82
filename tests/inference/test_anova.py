import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaError, datasets, ordfit

pytestmark = pytest.mark.filterwarnings("ignore:Aliased:ordformula.OrdformulaWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(2), 600
    data = pd.DataFrame({"a": rng.choice(list("pqr"), n), "b": rng.choice(list("uv"), n, p=[0.3, 0.7])})
    data["x"], data["dose"] = rng.normal(size=n), rng.uniform(0.2, 9, n)
    data["town"] = data.a + rng.choice(list("12"), n)
    latent = 0.5 * data.x + (data.a == "q") * (data.b == "v") + np.log(data.dose) + rng.logistic(size=n)
    return data.assign(y=np.digitize(latent, [0, 1.5, 3]))


def ratio(large, small):
    return 2 * (large.loglik - small.loglik)


def row(table, term):
    return list(table.loc[term, ["statistic", "df"]])


@pytest.mark.parametrize(("model", "each"), [("cumulative", 1), ("continuation", 1), ("multinomial", 3)])
def test_type_2_respects_marginality(data, model, each):
    full, main, only_b = (ordfit(f"y ~ {terms}", data, model=model) for terms in ("a * b", "a + b", "b"))
    assert list(full.anova().index) == ["a", "b", "a:b"]
    assert row(full.anova(), "a") == pytest.approx([ratio(main, only_b), 2 * each])
    assert row(full.anova(), "a:b") == pytest.approx([ratio(full, main), 2 * each])
    assert list(full.anova(test="wald").statistic) == pytest.approx(list(full.anova().statistic), rel=0.15)


@pytest.mark.parametrize("test", ["lr", "wald"])
def test_type_3_is_the_sum_coded_answer(data, test):
    coded = ordfit("y ~ C(a, contr.sum) * C(b, contr.sum)", data)
    names = list(coded.coef.index[:2])
    held = coded.update(fix=dict.fromkeys(names, 0))
    expected = ratio(coded, held) if test == "lr" else coded.wald(names).statistic
    assert row(ordfit("y ~ a * b", data).anova(3, test), "a") == pytest.approx([expected, 2])


def test_type_3_refuses_to_change_what_fix_means(data):
    with pytest.raises(OrdformulaError, match="fix="):
        ordfit("y ~ a * b", data, fix={"a[T.q]": 0}).anova(3)
    fit = ordfit("y ~ a * b + x", data, fix={"x": 0})
    assert row(fit.anova(3), "a") == pytest.approx(row(ordfit("y ~ a * b", data).anova(3), "a"))


def test_nominal_and_scale_terms(data):
    fit = ordfit("y ~ x + b", data, nominal="~ b", scale="~ a")
    table = fit.anova()
    assert list(table.index) == ["x", "nominal: b", "scale: a"]
    assert row(table, "nominal: b") == pytest.approx([ratio(fit, ordfit("y ~ x", data, scale="~ a")), 3])
    assert row(table, "scale: a") == pytest.approx([ratio(fit, ordfit("y ~ x", data, nominal="~ b")), 2])


@pytest.mark.parametrize("model", ["cumulative", "multinomial"])
@pytest.mark.parametrize("test", ["lr", "wald"])
def test_aliased_columns_take_over(data, model, test):
    """Towns lie within the levels of a, so dropping a changes nothing."""
    table = ordfit("y ~ a + town", data, model=model).anova(test=test)
    assert table.df["a"] == 0
    assert np.isnan(table.p_value["a"])
    within = ordfit("y ~ a + a:second", data.assign(second=data.town.str[1] == "2"), model=model)
    assert row(table, "town") == pytest.approx(row(within.anova(test=test), "a:second"))


@pytest.mark.parametrize("test", ["lr", "wald"])
def test_a_term_that_another_partly_covers(data, test):
    data = data.assign(c=np.where(data.a == "p", "p", data.b), is_q=data.a == "q")
    table = ordfit("y ~ a + c", data).anova(test=test)
    assert row(table, "a") == pytest.approx(row(ordfit("y ~ is_q + c", data).anova(test=test), "is_q"))


def test_wholly_aliased_and_held_columns_are_not_counted(data):
    table = ordfit("y ~ x + I(2*x) + a", data, fix={"a[T.r]": 0.2}).anova()
    assert list(table.df) == [1, 0, 1]
    assert row(table, "x") == pytest.approx(row(ordfit("y ~ x + a", data, fix={"a[T.r]": 0.2}).anova(), "x"))


def test_a_power_goes_with_its_term(data):
    fit = ordfit("y ~ x + power(dose)", data)
    expected = ratio(fit, ordfit("y ~ x", data))
    assert row(fit.anova(), "power(dose)") == pytest.approx([expected, 2])
    assert row(fit.anova(), "x") == pytest.approx([ratio(fit, ordfit("y ~ power(dose)", data)), 1])
    assert row(fit.anova(test="wald"), "power(dose)") == pytest.approx([expected, 2], rel=0.15)
    assert ordfit("y ~ power(dose)", data, fix={"power: dose": 0}).anova().df.iloc[0] == 1


def test_the_shape_is_estimated_again():
    housing = datasets.load("housing")
    fit = ordfit("Sat ~ Infl + Type + Cont", housing, "aranda_ordaz")
    assert row(fit.anova(), "Cont") == pytest.approx([ratio(fit, fit.update(". ~ . - Cont")), 1])


def test_a_shape_that_the_last_term_identifies():
    cancer = datasets.load("cancer")
    fit = ordfit("y ~ C(occ)", cancer, "rev_genlogistic")
    assert row(fit.anova(), "C(occ)") == pytest.approx([ratio(fit, ordfit("y ~ 1", cancer)), 10])
    assert "shape" in fit.anova().note.iloc[0]


@pytest.mark.filterwarnings("ignore:No finite:ordformula.OrdformulaWarning")
def test_separation():
    fit = ordfit("y ~ x", {"x": np.arange(9.0), "y": np.repeat([1, 2, 3], 3)})
    assert row(fit.anova(), "x") == pytest.approx([18 * np.log(3), 1])
    assert np.isnan(fit.anova(test="wald").statistic["x"])


def test_fits_without_a_likelihood(data):
    for fit in (ordfit("y ~ a", data, method="wls"), ordfit("y ~ a", data, sampling_weights="dose")):
        assert fit.anova().p_value["a"] == pytest.approx(fit.wald(list(fit.coef.index)).p_value)
        with pytest.raises(OrdformulaError, match='test="wald"'):
            fit.anova(test="lr")


def test_no_terms_and_bad_arguments(data):
    fit = ordfit("y ~ 1", data)
    assert list(fit.anova()) == ["statistic", "df", "p_value"]
    for arguments in ({"type": 1}, {"type": fit}, {"test": "score"}):
        with pytest.raises(OrdformulaError):
            fit.anova(**arguments)


@pytest.mark.parametrize("test", ["lr", "wald"])
@pytest.mark.parametrize("flag", ["flag", "I(b == 'v')"])
def test_type_3_treats_a_boolean_as_the_factor_that_it_is(data, flag, test):
    data = data.assign(flag=data.b == "v")
    expected = ordfit("y ~ a * b + x", data, scale="~ b").anova(3, test)
    table = ordfit(f"y ~ a * {flag} + x", data, scale=f"~ {flag}").anova(3, test)
    np.testing.assert_allclose(table, expected, rtol=1e-5, atol=1e-8)


def test_type_3_keeps_the_model_when_a_boolean_lacks_its_margins(data):
    data = data.assign(flag=data.b == "v")
    fit = ordfit("y ~ flag + flag:x", data)
    assert fit.anova(3).loc["flag:x", "statistic"] == pytest.approx(ratio(fit, ordfit("y ~ flag", data)))


@pytest.mark.parametrize("type", [2, 3])
def test_a_nominal_term_within_an_interaction_is_free_of_the_coding(data, type):
    one, other = (ordfit(f"y ~ {a} * b", data, nominal="~ b").anova(type) for a in ("a", "relevel(a, 'q')"))
    assert list(one.index) == ["a", "a:b", "nominal: b"]
    np.testing.assert_allclose(one, other, rtol=1e-5)
