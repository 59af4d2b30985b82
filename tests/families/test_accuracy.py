"""The built-in families against their definitions in many-digit arithmetic."""

import mpmath as mp
import numpy as np
import pytest

from ordformula import families

NUS = [1e-3, 0.1, 1.0, 7.5, 300.0, 1e5]
PROBABILITIES = [1e-250, 1e-40, 1e-9, 1e-3, 0.2, 0.5]


def from_hazard(hazard, rate):
    """Lower tail, upper tail and density, from the cumulative hazard and its derivative."""
    return -mp.expm1(-hazard), mp.exp(-hazard), rate * mp.exp(-hazard)


def reverse(definition):
    def reversed_definition(z, *shapes):
        upper, lower, density = definition(-z, *shapes)
        return lower, upper, density

    return reversed_definition


def minimum(definition):
    def least(z, *shapes):
        lower, upper, density = definition(z, *shapes[:-1])
        hazard = -mp.log1p(-lower) if lower < upper else -mp.log(upper)
        return from_hazard(shapes[-1] * hazard, shapes[-1] * density / upper)

    return least


def normal(z):
    return mp.ncdf(z), mp.ncdf(-z), mp.npdf(z)


def logistic(z):
    return 1 / (1 + mp.exp(-z)), 1 / (1 + mp.exp(z)), 1 / (4 * mp.cosh(z / 2) ** 2)


def cloglog(z):
    return from_hazard(mp.exp(z), mp.exp(z))


def cauchy(z):
    return mp.atan2(1, -z) / mp.pi, mp.atan2(1, z) / mp.pi, 1 / (mp.pi * (1 + z * z))


def loggamma(z, nu):
    x = mp.exp(z)
    density = mp.exp(nu * z - x - mp.loggamma(nu))
    if x > nu + 5 * mp.sqrt(nu) + 100:
        term, total, count = 1 / x, 0, 1
        while abs(term) > total * mp.eps:
            total, term, count = total + term, term * (nu - count) / x, count + 1
        return 1 - density * total, density * total, density
    with mp.extradps(70 if x > nu else 0):
        lower = mp.exp(nu * z - mp.exp(z) - mp.loggamma(nu + 1))
        lower *= mp.hyp1f1(1, nu + 1, mp.exp(z), maxterms=10**6)
        return lower, 1 - lower, density


def aranda_ordaz(z, lam):
    return from_hazard(mp.log1p(lam * mp.exp(z)) / lam, 1 / (lam + mp.exp(-z)))


def aranda_ordaz_sym(z, lam):
    up, down = (1 + lam * z / 2) ** (1 / lam), (1 - lam * z / 2) ** (1 / lam)
    return up / (up + down), down / (up + down), up * down / (up + down) ** 2 / (1 - (lam * z / 2) ** 2)


DEFINITIONS = {
    "normal": normal,
    "logistic": logistic,
    "cloglog": cloglog,
    "loglog": reverse(cloglog),
    "cauchy": cauchy,
    "rev_genlogistic": minimum(logistic),
    "genlogistic": reverse(minimum(logistic)),
    "loggamma": loggamma,
    "rev_loggamma": reverse(loggamma),
    "aranda_ordaz": aranda_ordaz,
    "aranda_ordaz_sym": aranda_ordaz_sym,
    "min_normal": minimum(normal),
    "max_normal": reverse(minimum(normal)),
    "max_cloglog": reverse(minimum(reverse(cloglog))),
    "min_genlogistic": minimum(reverse(minimum(logistic))),
}
SHAPED = ["rev_genlogistic", "genlogistic", "loggamma", "min_normal", "max_normal", "max_cloglog"]
CASES = [
    *((name, ()) for name in ["normal", "logistic", "cloglog", "loglog", "cauchy"]),
    *((name, (nu,)) for name in SHAPED for nu in NUS),
    *(("aranda_ordaz", (1 / nu,)) for nu in NUS),
    ("loggamma", (1e-6,)),
    ("loggamma", (5e5,)),
    ("rev_loggamma", (0.5,)),
    ("min_genlogistic", (0.3, 4.0)),
]


def compare(name, shapes, z):
    # An extreme's hazard is a difference of the base's logarithms, which reach 6e5 at nu = 0.001.
    # The slope magnifies that rounding by 1 / nu.
    tolerance = 1e-9 if name.startswith(("min_", "max_")) else 1e-10
    distribution = families.get(name).at(*shapes)
    tails, logs = np.array(distribution.tails(z)).T, np.array(distribution.log_tails(z)).T
    with mp.workdps(40):
        exact_shapes = [mp.mpf(shape) for shape in shapes]
        for point, plain, log in zip(map(mp.mpf, z), tails, logs, strict=True):
            lower, upper, density = DEFINITIONS[name](point, *exact_shapes)
            exact = [lower, upper, density]
            np.testing.assert_allclose(plain[:3], [float(v) for v in exact], rtol=tolerance, atol=1e-300)
            exact_logs = [mp.log1p(-upper) if upper < 0.5 else mp.log(lower)]
            exact_logs += [mp.log1p(-lower) if lower < 0.5 else mp.log(upper)]
            np.testing.assert_allclose(log[:2], [float(v) for v in exact_logs], rtol=tolerance, atol=1e-300)
            assert log[2] == pytest.approx(float(mp.log(density)), rel=tolerance, abs=tolerance)
            step = mp.mpf("1e-20") * (1 + abs(point))
            slope = float(mp.log(DEFINITIONS[name](point + step, *exact_shapes)[2] / density) / step)
            assert [plain[3], log[3]] == pytest.approx([slope, slope], rel=1e3 * tolerance, abs=1e-10)


@pytest.mark.parametrize(("name", "shapes"), CASES, ids=str)
def test_both_tails_keep_their_digits_down_to_underflow(name, shapes):
    family, small = families.get(name), np.array(PROBABILITIES)
    with np.errstate(all="ignore"):
        left, right = family.invert(small, 1 - small, *shapes), family.invert(1 - small, small, *shapes)
    np.testing.assert_allclose(family.cdf(left, *shapes), small, rtol=1e-8)
    np.testing.assert_allclose(family.sf(right, *shapes), small, rtol=1e-8)
    compare(name, shapes, np.concatenate([left, right]))


@pytest.mark.parametrize(("name", "shapes"), CASES, ids=str)
def test_logarithms_are_right_past_underflow(name, shapes):
    doubly_exponential = any(part in name for part in ("loglog", "gamma"))
    z = [-600.0, -45.0, 45.0, 600.0] if doubly_exponential else [-1e7, -800.0, -45.0, 45.0, 800.0, 1e7]
    compare(name, shapes, np.array(z))


@pytest.mark.parametrize("lam", [1e-3, 0.3, 1.0, 2.5])
def test_symmetric_aranda_ordaz_inside_and_outside_its_support(lam):
    compare("aranda_ordaz_sym", (lam,), 2 / lam * np.array([-0.999, -0.5, -1e-3, 0.01, 0.7, 0.999]))
    outside = families.get("aranda_ordaz_sym").at(lam).tails(np.array([-2.001, 2.001]) / lam)
    np.testing.assert_array_equal(outside, [[0, 1], [1, 0], [0, 0], [0, 0]])


def test_a_small_shape_has_mass_where_exp_underflows():
    assert families.get("genlogistic").cdf(-800, 1e-3) == pytest.approx(np.exp(-0.8), rel=1e-14)
    compare("loggamma", (1e-3,), np.array([-1e6, -800.0, -40.001, -39.999]))
