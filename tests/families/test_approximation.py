"""Families that supply few methods, against the built-in ones that they imitate."""

import pickle

import cloudpickle
import numpy as np
import pytest
from scipy import special, stats

from ordformula import families
from ordformula.errors import OrdformulaError
from ordformula.families import LatentFamily, Shape

# Each is written the obvious way, with the overflow or cancellation that comes with it.
CDFS = {
    "logistic": lambda z: np.exp(z) / (1 + np.exp(z)),
    "normal": lambda z: (1 + special.erf(z / np.sqrt(2))) / 2,
    "cloglog": lambda z: 1 - np.exp(-np.exp(z)),
    "loglog": lambda z: np.exp(-np.exp(-z)),
    "cauchy": lambda z: 0.5 + np.arctan(z) / np.pi,
}


def made_of(**methods):
    return type(
        "Mine", (LatentFamily,), {"name": "mine"} | {k: staticmethod(m) for k, m in methods.items()}
    )()


def both_sides(name, tails, *shapes):
    family, tails = families.get(name), np.array(tails)
    with np.errstate(all="ignore"):
        return np.concatenate(
            [family.invert(*pair, *shapes) for pair in [(tails, 1 - tails), (1 - tails, tails)]]
        )


@pytest.mark.parametrize("name", CDFS)
@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e4])
def test_a_cdf_alone_gives_the_derivatives_in_any_unit(name, unit):
    z = both_sides(name, [1e-5, 1e-3, 0.1, 0.3])
    found = made_of(cdf=lambda z: CDFS[name](z / unit)).at().tails(z * unit)
    expected = families.get(name).at().tails(z)
    np.testing.assert_allclose([*found[:2], found.density * unit], expected[:3], rtol=1e-7)
    np.testing.assert_allclose(found.slope * unit, expected.slope, rtol=1e-5)


@pytest.mark.parametrize("name", ["logistic", "cauchy"])
def test_exponential_and_power_tails_are_continued_past_rounding(name):
    z = both_sides(name, [1e-9, 1e-12, 1e-20, 1e-100])
    np.testing.assert_allclose(
        made_of(cdf=CDFS[name]).at().tails(z), families.get(name).at().tails(z), rtol=1e-3
    )


@pytest.mark.parametrize("name", CDFS)
def test_far_tails_stay_monotone_and_consistent_with_their_density(name):
    distribution = made_of(cdf=CDFS[name]).at()
    right = np.geomspace(1e-2, 1e300, 4000)
    logs = distribution.log_tails(np.concatenate([-right[::-1], right]))
    assert np.isfinite(logs).all()
    assert (np.diff(logs.lower) >= 0).all() and (np.diff(logs.upper) <= 0).all()
    z = both_sides(name, [1e-15, 1e-40])[2:]
    here, ahead = distribution.log_tails(z), distribution.log_tails(z * (1 + 1e-7))
    np.testing.assert_allclose(
        (here.upper - ahead.upper) / (z * 1e-7), np.exp(here.density - here.upper), 1e-4
    )


def test_a_skewed_family_with_features_far_finer_than_its_spread():
    family = made_of(cdf=lambda z, nu: np.exp(nu * special.log_expit(z)))
    family.shapes = (Shape("nu"),)
    z = np.array([-900.0, -60.0, -4.0, -1.0, 0.0, 2.0, 5.0])
    np.testing.assert_allclose(family.at(0.01).tails(z), families.get("genlogistic").at(0.01).tails(z), 1e-5)


def test_a_bounded_support():
    tails = made_of(cdf=lambda z: np.clip(z, 0, 1)).at().tails([-1, 1e-6, 0.3, 1 - 1e-6, 2])
    np.testing.assert_allclose(tails.lower, [0, 1e-6, 0.3, 1 - 1e-6, 1], atol=1e-14)
    np.testing.assert_allclose(tails.density, [0, 1, 1, 1, 0], atol=1e-4)


@pytest.mark.parametrize(
    ("methods", "reach"),
    [(["cdf", "sf"], 30), (["cdf", "sf", "pdf"], 30), (["tails"], 30), (["logcdf", "logsf", "logpdf"], 1e4)],
    ids=str,
)
def test_optional_methods_give_the_accuracy_of_a_built_in(methods, reach):
    normal = families.get("normal")
    family = made_of(**{method: getattr(normal, method) for method in methods})
    z = reach * np.array([-1, -0.3, -0.01, 0.02, 0.4, 1])
    np.testing.assert_allclose(family.at().log_tails(z), normal.at().log_tails(z), rtol=1e-7)
    assert family.ppf(0.975) == pytest.approx(1.959963984540054, rel=1e-14)


def test_transforms_apply_to_a_cdf_alone():
    family = families.transforms.Minimum(made_of(cdf=CDFS["logistic"]))
    z = np.linspace(-8, 8, 9)
    np.testing.assert_allclose(family.at(0.4).tails(z), families.get("min_logistic").at(0.4).tails(z), 1e-5)


def test_a_notebook_class_can_be_sent_to_a_worker_after_use():
    family = made_of(cdf=CDFS["logistic"])
    density = family.pdf(0.5)
    assert pickle.loads(cloudpickle.dumps(family)).pdf(0.5) == density


def test_from_scipy_estimates_the_shapes_that_are_left_open():
    z = np.array([-1e6, -3.0, 0.2, 40.0])
    student = families.from_scipy(stats.t, "student")
    assert [(shape.name, shape.domain) for shape in student.shapes] == [("df", (0, np.inf))]
    cauchy = families.get("cauchy").at().tails(z)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(student)).at(1).tails(z), cauchy, rtol=1e-7)
    np.testing.assert_allclose(families.from_scipy(stats.t(1), "frozen").at().tails(z), cauchy, rtol=1e-7)


def test_from_scipy_reads_each_kind_of_range():
    assert families.from_scipy(stats.skewcauchy, "skewed").shapes[0].domain == (-1, 1)
    johnson = families.from_scipy(stats.johnsonsu, "johnson")
    assert [shape.domain for shape in johnson.shapes] == [(-np.inf, np.inf), (0, np.inf)]


@pytest.mark.parametrize(
    ("distribution", "shapes", "message"),
    [
        (stats.gamma, None, "whole line"),
        (stats.poisson, None, "continuous"),
        (stats.poisson(2), None, "continuous"),
        ("t", None, "continuous"),
        (stats.t, [], "one Shape for each of"),
    ],
)
def test_from_scipy_refusals(distribution, shapes, message):
    with pytest.raises(OrdformulaError, match=message):
        families.from_scipy(distribution, "mine", shapes)
