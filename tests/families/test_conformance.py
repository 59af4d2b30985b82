"""The conformance suite passes sound families and names the fault in broken ones."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, log_expit

from ordformula import families
from ordformula.errors import OrdformulaError
from ordformula.families import LatentFamily, Shape, Tails, builtin


class Sound(LatentFamily):
    name = "sound"

    def cdf(self, z):
        return expit(z)


class Power(LatentFamily):
    name = "power"
    shapes = (Shape("nu", bounds=(0.05, 100)),)

    def cdf(self, z, nu):
        return np.exp(nu * log_expit(z))


def logistic_tails(z):
    return Tails(expit(z), expit(-z), expit(z) * expit(-z), -np.tanh(z / 2))


def in_place(z):
    return expit(z, out=z)


BROKEN = [
    (Sound, {"cdf": lambda z: 0.9 * expit(z)}, "limits: the cdf does not rise to 1"),
    (Sound, {"cdf": lambda z: expit(z + 2 * np.sin(z))}, "monotonicity: the cdf falls"),
    (Sound, {"cdf": lambda z: 1.1 * expit(z)}, "not a probability"),
    (Sound, {"cdf": lambda z: expit(np.round(z))}, "quantiles: .* jumps"),
    (Sound, {"cdf": lambda z: expit(float(z))}, "raised TypeError"),
    (Sound, {"cdf": in_place}, "changes the array"),
    (Sound, {"cdf": lambda z: expit(z - 0.01 * z.mean())}, "depends on the other points"),
    (Sound, {"pdf": stats.norm.pdf}, "density is not the derivative"),
    (Sound, {"ppf": stats.norm.ppf}, "ppf is wrong"),
    (Sound, {"sf": expit}, "upper tail is not 1 - cdf"),
    (Sound, {"logcdf": log_expit, "cdf": lambda z: expit(1.001 * z)}, "tails: "),
    (Sound, {"tails": lambda z: logistic_tails(z)._replace(slope=np.tanh(z / 2))}, "slope is not the deriv"),
    (Sound, {"tails": lambda z: logistic_tails(z)._replace(density=np.exp(z) / (1 + np.exp(z)) ** 2)}, "NaN"),
    (Sound, {"tails": lambda z: logistic_tails(z)._replace(upper=1 - expit(z))}, "avoid subtraction"),
    (Sound, {"extra": lambda: None}, "cannot be pickled"),
    (Power, {"cdf": lambda z, nu: expit(z) ** round(nu, 5)}, "not a smooth function of nu"),
    (Power, {"cdf": lambda z, nu: expit(z * nu)}, "recovery: .* not identified"),
    (Power, {"shapes": (Shape("nu", bounds=(0.05, 100), limits=(None, "normal")),)}, "should be normal"),
    (Power, {"shapes": (Shape("nu", bounds=(0.05, 100), special={2: "logistic"}),)}, "should be logistic"),
]


@pytest.mark.parametrize(
    "family",
    [*builtin.ordformula_families(), "max_normal", "min_cauchy", "rev_aranda_ordaz", Sound, Power],
    ids=str,
)
def test_sound_families_pass(family):
    assert {"limits", "derivatives", "tails", "pickling", "recovery"} <= set(families.check(family))


@pytest.mark.parametrize("distribution", [stats.t, stats.laplace, stats.johnsonsu], ids=lambda d: d.name)
def test_scipy_families_pass(distribution):
    assert "recovery" in families.check(families.from_scipy(distribution, "wrapped"))


@pytest.mark.parametrize(("base", "changes", "message"), BROKEN, ids=[case[2] for case in BROKEN])
def test_a_fault_is_named(base, changes, message):
    family = base()
    vars(family).update(changes)
    with pytest.raises(OrdformulaError, match=message):
        families.check(family)


@pytest.mark.parametrize("name", ["max_loglog", "min_cloglog"])
def test_an_extreme_of_its_own_limit_is_not_identified(name):
    with pytest.raises(OrdformulaError, match="nu is not identified"):
        families.check(name)
