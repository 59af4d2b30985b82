"""An argument of a fit's method acts or is refused."""

import pytest

from ordformula import OrdformulaError, ordfit, side_by_side


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.effects({"x": 1}), "two or more"),
        (lambda fit: fit.effects({"g": ["a", "a"]}), "different"),
        (lambda fit: fit.effects("x", by={"g": ["a"]}), "one value or a list"),
        (lambda fit: fit.effects("g", at={2: 40}), "given="),
        (lambda fit: fit.means("g", at={"x": 40}), "given="),
        (lambda fit: fit.predict(type="quantile", q={0.5: "median"}), "one value or a list"),
        (lambda fit: fit.confint({"x": 0.9}), "one value or a list"),
        (lambda fit: fit.residuals(seed=1), "seed="),
        (lambda fit: fit.tidy(0.9), "True or False"),
        (lambda fit: side_by_side(fit, exponentiate="no"), "True or False"),
        (lambda fit: fit.plot("residuals", type="pearson", seed=1), "seed="),
        (lambda fit: fit.plot("forest", names={"x": "Age"}), "one value or a list"),
        (lambda fit: fit.plot("probabilities", variable="g", at={"a": 1}), "one value or a list"),
    ],
)
def test_refusals(ratings, call, message):
    with pytest.raises(OrdformulaError, match=message):
        call(ordfit("y ~ x + g", ratings))


def test_what_a_fit_lacks_is_no_attribute(table_a):
    wls = ordfit("y ~ g", table_a, method="wls")
    assert [getattr(wls, name, None) for name in ("loglik", "aic", "bic")] == [None] * 3
    assert not hasattr(wls.gof(), "grouped")
    assert not hasattr(ordfit("y ~ g", table_a).gof(), "functions")
    with pytest.raises(OrdformulaError, match="no likelihood"):
        _ = wls.aic
