"""New families from old: the mirror image, and the least or greatest of nu draws."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ordformula.families.base import LatentFamily
from ordformula.families.shape import Shape
from ordformula.families.tails import Tails, mirror
from ordformula.numerics.arrays import Floats
from ordformula.numerics.logspace import LOG_NEGLIGIBLE, log_complement
from ordformula.numerics.roots import invert_increasing

_MIRROR_NAMES = {"loglog": "cloglog", "cloglog": "loglog"} | {
    name: name for name in ("normal", "logistic", "cauchy", "aranda_ordaz_sym")
}


class Reversed(LatentFamily):
    """1 - F(-z): the distribution of -Z."""

    def __init__(
        self, base: LatentFamily, name: str = "", formula: str = "", aliases: tuple[str, ...] = ()
    ) -> None:
        self.base = base
        self.name = name or f"rev_{base.name}"
        self.aliases = aliases
        self.formula = formula or _wrap_formula("1 - {}(-z)", base)
        self.shapes = tuple(_rename_relatives(shape, _mirror_name) for shape in base.shapes)

    def tails(self, z: Floats, *shapes: float) -> Tails:
        return mirror(self.base.tails(-z, *shapes))

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        return mirror(self.base.log_tails(-z, *shapes))

    def invert(self, lower: Floats, upper: Floats, *shapes: float) -> Floats:
        return -self.base.invert(upper, lower, *shapes)


class Minimum(LatentFamily):
    """1 - (1 - F(z))^nu. Its shapes are those of the base, then nu."""

    def __init__(self, base: LatentFamily) -> None:
        self.base = base
        self.name = f"min_{base.name}"
        self.shapes = _extreme_shapes(base, "min_", _least_power(base), "cloglog")
        self.formula = _wrap_formula(f"1 - (1 - {{}}(z))^{self.shapes[-1].name}", base)

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        return log_tails_of_minimum(self.base.log_tails(z, *shapes[:-1]), shapes[-1])


class Maximum(LatentFamily):
    """F(z)^nu. Its shapes are those of the base, then nu."""

    def __init__(self, base: LatentFamily) -> None:
        self.base = base
        self.name = f"max_{base.name}"
        self.shapes = _extreme_shapes(base, "max_", _least_power(Reversed(base)), "loglog")
        self.formula = _wrap_formula(f"{{}}(z)^{self.shapes[-1].name}", base)

    def log_tails(self, z: Floats, *shapes: float) -> Tails:
        return mirror(log_tails_of_minimum(mirror(self.base.log_tails(z, *shapes[:-1])), shapes[-1]))


TRANSFORMS: dict[str, Callable[[LatentFamily], LatentFamily]] = {
    "rev_": Reversed,
    "max_": Maximum,
    "min_": Minimum,
}


def log_tails_of_minimum(base: Tails, nu: float) -> Tails:
    """The log tails of the least of nu draws, from those of one."""
    log_nu = math.log(nu)
    upper = nu * base.upper
    lower = np.where(base.lower + max(log_nu, 0) < LOG_NEGLIGIBLE, base.lower + log_nu, log_complement(upper))
    # Far out the difference of the logarithms cancels, but there the hazard is minus the slope.
    log_hazard = np.where(base.upper < -1e8, np.log(np.abs(base.slope)), base.density - base.upper)
    slope = np.nan_to_num(base.slope + (1 - nu) * np.exp(log_hazard))
    return Tails(lower, upper, log_nu + upper + log_hazard, slope)


def _extreme_shapes(
    base: LatentFamily, prefix: str, least: float, limit_of_logistic: str
) -> tuple[Shape, ...]:
    taken = {shape.name for shape in base.shapes}
    names = ("nu", *(f"nu{number}" for number in range(2, len(taken) + 2)))
    # Other bases near their extreme-value limits far too slowly for the end of the search to show them.
    limit = limit_of_logistic if base.name == "logistic" else None
    name = next(name for name in names if name not in taken)
    power = Shape(name, bounds=(least, 1e5), limits=(None, limit), special={1.0: base.name})
    return (*(_rename_relatives(shape, lambda name: prefix + name) for shape in base.shapes), power)


def _least_power(base: LatentFamily) -> float:
    """The least nu at which floats can still tell the quantiles of the minimum apart.

    A small nu moves the mass far into the base's upper tail: out of range if that tail is heavy,
    and onto a single point if it ends.
    """
    distribution = base.at(*(shape.start for shape in base.shapes))
    powers = np.array([1e-3, 1e-2, 0.03, 0.1, 0.3])
    depths = 14 / powers
    z = invert_increasing(lambda z: -distribution.log_tails(z).upper, depths)
    is_resolved = (np.abs(z) < 1e100) & np.isclose(-distribution.log_tails(z).upper, depths, rtol=1e-9)
    return float(powers[is_resolved].min(initial=0.5))


def _rename_relatives(shape: Shape, rename: Callable[[str], str]) -> Shape:
    low, high = (name and rename(name) for name in shape.limits)
    return replace(shape, limits=(low, high), special={at: rename(n) for at, n in shape.special.items()})


def _mirror_name(name: str) -> str:
    return name.removeprefix("rev_") if name.startswith("rev_") else _MIRROR_NAMES.get(name, f"rev_{name}")


def _wrap_formula(template: str, base: LatentFamily) -> str:
    """A formula in terms of the base's, under a letter that the base's does not use."""
    letter = next((c for c in "GHJKLM" if not re.search(rf"\b{c}\(", base.formula)), "W")
    definition = f"{letter}(z) = {base.formula}" if base.formula else f"{letter} is the CDF of {base.name}"
    return f"{template.format(letter)}, where {definition}"
