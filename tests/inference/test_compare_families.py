import numpy as np
import pytest
from scipy import special

from ordformula import OrdformulaError, compare_families, datasets, families, ordfit


def test_the_cancer_table():
    table = compare_families("y ~ C(occ)", datasets.load("cancer"))
    assert set(table.index) == set(families.available().name)
    assert table.index[0] == "rev_genlogistic"
    assert table.aic.dropna().round(6).is_monotonic_increasing
    published = {"normal": 33.065, "logistic": 29.819, "loglog": 9.616, "rev_genlogistic": 5.248}
    assert dict(table.deviance[list(published)]) == pytest.approx(published, abs=1e-3)
    assert table["shape"]["genlogistic"] == np.inf
    assert "loglog" in table.note["genlogistic"]
    assert table.note["logistic"] == ""


def test_a_failure_does_not_stop_the_others():
    class Broken(families.LatentFamily):
        name = "broken"
        shapes = (families.Shape("nu"),)

        def cdf(self, z, nu):
            if nu > 2:
                raise RuntimeError("out of order")
            return special.expit(z) ** nu

    table = compare_families("y ~ C(occ)", datasets.load("cancer"), ["max_loglog", Broken(), "probit"])
    assert list(table.index) == ["normal", "max_loglog", "broken"]
    assert "not identified" in table.note["max_loglog"]
    assert "out of order" in table.note["broken"]


def test_options_and_the_callers_names():
    def doubled(x):
        return 2 * x

    data, options = datasets.load("mental_health", counts=True), {"weights": "count", "method": "wls"}
    data["ses"] = data.ses.astype(float)
    table = compare_families("health ~ doubled(ses)", data, ["logistic", "normal"], **options)
    assert list(table.index) == ["normal", "logistic"]
    assert table.deviance["normal"] == pytest.approx(
        ordfit("health ~ ses", data, "normal", **options).gof().statistic
    )
    assert table.aic.isna().all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ oc", {}, "occ"),
        ("y ~ occ", {"family": "normal"}, "families"),
        ("y ~ occ", {"families": ["norml"]}, "normal"),
        ("y ~ occ", {"families": []}, "empty"),
        ("y ~ occ", {"model": "multinomial"}, "no latent family"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(OrdformulaError, match=message):
        compare_families(formula, datasets.load("cancer"), **options)
