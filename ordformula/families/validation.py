"""The quick inspection that a family passes before it is registered or fitted."""

import re

import numpy as np

from ordformula.errors import OrdformulaError
from ordformula.families.base import LatentFamily
from ordformula.families.shape import Shape

_NAME = re.compile(r"\w[\w.-]*")
_PROBABILITIES = np.array([0.002, 0.1, 0.3, 0.6, 0.9, 0.998])


def well_formed(candidate: object) -> LatentFamily:
    """The family, made from its class if need be, once its attributes are of the right kinds."""
    if isinstance(candidate, type) and issubclass(candidate, LatentFamily):
        try:
            candidate = candidate()
        except TypeError as error:
            raise OrdformulaError(f"Cannot make the family ({error}). Pass an instance of it.") from None
    if not isinstance(candidate, LatentFamily):
        raise OrdformulaError(
            f"An object of type {type(candidate).__name__} is not a family. Give a name such as 'logistic', "
            "a subclass of LatentFamily, or families.from_scipy(distribution, name)."
        )
    label = type(candidate).__name__
    if not isinstance(candidate.aliases, tuple | list):
        raise OrdformulaError(f"The aliases of {label} must be a tuple of names, such as ('other',).")
    for name in (getattr(candidate, "name", None), *candidate.aliases):
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise OrdformulaError(
                f"{label} has the name {name!r}. Set name to letters, digits and underscores."
            )
    shapes = candidate.shapes
    if not isinstance(shapes, tuple | list) or not all(isinstance(shape, Shape) for shape in shapes):
        raise OrdformulaError(f"The shapes of {label} must be a tuple such as (Shape('nu'),).")
    if len({shape.name for shape in shapes}) < len(shapes):
        raise OrdformulaError(f"Two shapes of {label} have the same name. Rename one.")
    return candidate


def usable(candidate: object) -> LatentFamily:
    """A well-formed family whose methods describe one distribution at its starting shapes."""
    family = well_formed(candidate)
    try:
        problem = _probe(family)
    except OrdformulaError:
        raise
    except Exception as error:
        problem = (
            f"it raised {type(error).__name__}: {error}. "
            "Its methods must take a NumPy array, then one number for each entry of shapes"
        )
    if problem:
        raise OrdformulaError(
            f"Family {family.name!r} cannot be used: {problem}. families.check(family) tells more."
        )
    return family


@np.errstate(all="ignore")
def _probe(family: LatentFamily) -> str | None:
    starts = [shape.start for shape in family.shapes]
    distribution = family.at(*starts)
    z = distribution.quantile(_PROBABILITIES)
    if not (np.isfinite(z).all() and np.allclose(family.cdf(z, *starts), _PROBABILITIES, atol=1e-4)):
        return "its cdf does not rise continuously from 0 to 1 through its quantiles"
    outside = family.cdf(z[[0, -1]] + (z[-1] - z[0]) * np.array([-1, 1]), *starts)
    if (np.abs(outside - 0.5) > 0.5 + 1e-9).any():
        return "its cdf gives values outside 0 to 1"
    lower, upper, density, _ = distribution.tails(z)
    if not np.allclose([lower, 1 - upper], _PROBABILITIES, atol=1e-4):
        return "its two tails disagree with its cdf"
    step = 1e-5 * distribution.spread
    rise = family.cdf(z + step, *starts) - family.cdf(z - step, *starts)
    if not np.allclose(density * 2 * step, rise, rtol=1e-2, atol=0):
        return "its density is not the derivative of its cdf"
    return None
