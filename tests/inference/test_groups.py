import numpy as np
import pytest

from ordformula import OrdformulaError, datasets, ordfit

PUBLISHED = [list("ABCFGI"), list("DEHJ")]


def test_the_occupations_of_the_cancer_table():
    found = ordfit("y ~ C(occ)", datasets.load("cancer"), "rev_genlogistic").groups("occ")
    assert found.groups == PUBLISHED
    assert list(found.path.loc[2, ["statistic", "df"]]) == pytest.approx([8.86654 - 5.24810, 8], abs=1e-4)
    assert "optimistic" in repr(found)


@pytest.mark.parametrize("options", [{"model": "multinomial"}, {"scale": "~ occ"}, {"nominal": "~ occ"}])
def test_several_effects_a_level(options):
    cancer = datasets.load("cancer")
    fit = ordfit("y ~ occ", cancer, **options)
    found = fit.groups("occ")
    assert found.groups == PUBLISHED
    merged = fit.update(data=cancer.assign(occ=cancer.occ.isin(PUBLISHED[0])))
    assert list(found.path.loc[2, ["statistic", "df"]]) == pytest.approx(
        [2 * (fit.loglik - merged.loglik), 16]
    )


def test_wls_uses_wald_tests():
    fit = ordfit("y ~ occ", datasets.load("cancer"), "loglog", method="wls")
    found = fit.groups("occ")
    test = fit.wald(
        [" = ".join([*(f"occ[T.{x}]" for x in "BCFGI"), "0"]), " = ".join(f"occ[T.{x}]" for x in "DEHJ")]
    )
    assert found.groups == PUBLISHED
    assert list(found.path.loc[2, ["statistic", "df"]]) == pytest.approx([test.statistic, test.df])


@pytest.mark.filterwarnings("ignore:No finite:ordformula.OrdformulaWarning")
def test_separated_levels_of_a_numeric_column():
    cells = {"g": [1, 1, 1, 2, 2, 2, 3, 4], "y": [1, 2, 3, 1, 2, 3, 3, 3], "n": [10, 6, 4, 9, 7, 4, 15, 12]}
    assert ordfit("y ~ C(g)", cells, weights="n").groups("g").groups == [[1, 2], [3, 4]]


def test_refusals():
    wine = datasets.load("wine")
    fit = ordfit("rating ~ temp * contact + x", wine.assign(x=np.arange(len(wine))))
    for variable, message in (("temp", "main effect"), ("x", "not a factor"), ("tmp", "Did you mean 'temp'")):
        with pytest.raises(OrdformulaError, match=message):
            fit.groups(variable)
