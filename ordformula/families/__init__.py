"""Latent distributions: the built-in ones, and what is needed to add another."""

from ordformula.families.base import Distribution, LatentFamily
from ordformula.families.conformance import check
from ordformula.families.hooks import hookimpl
from ordformula.families.registry import available, get, register
from ordformula.families.scipy_adapter import from_scipy
from ordformula.families.shape import Shape
from ordformula.families.tails import Tails

__all__ = [
    "Distribution",
    "LatentFamily",
    "Shape",
    "Tails",
    "available",
    "check",
    "from_scipy",
    "get",
    "hookimpl",
    "register",
]
