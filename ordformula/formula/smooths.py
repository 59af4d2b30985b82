"""The curves that a formula's s() terms stand for."""

from typing import NamedTuple

import numpy as np

from ordformula.errors import OrdformulaError
from ordformula.formula.bases import SMOOTH_KNOTS, cardinal_splines
from ordformula.formula.compiler import arguments
from ordformula.formula.factors import Factor
from ordformula.formula.parts import Part
from ordformula.formula.spec import Spec
from ordformula.numerics.arrays import Floats


class Curve(NamedTuple):
    """A smooth, or with `by=` its curve for one level. The first of its `columns` is the line."""

    name: str
    part: str
    term: str
    columns: tuple[int, ...]
    knots: Floats

    def roughness(self) -> Floats:
        """R, for which |R b|^2 integrates the squared second derivative of the other columns times b.

        That derivative is linear between knots, so the integral is that of a tridiagonal form in its values.
        """
        unit = (self.knots - self.knots[0]) / np.ptp(self.knots)
        gaps = np.diff(unit)
        form = np.diag(gaps[:-1] + gaps[1:]) / 3 + (np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6
        return np.linalg.cholesky(form).T @ cardinal_splines(self.knots)(unit[1:-1], nu=2)


def _knots(factor: Factor) -> Floats | None:
    states = factor.expression.states.values() if factor.expression else ()
    return next((state[SMOOTH_KNOTS] for state in states if SMOOTH_KNOTS in state), None)


def has_smooths(spec: Spec) -> bool:
    return any(_knots(factor) is not None for factor in spec.all_factors())


def curves(spec: Spec) -> list[Curve]:
    """All of them. A use of s() that has no penalty of its own is refused."""
    for factor in spec.all_factors():
        if _knots(factor) is not None and not (factor.atom.calls("s") and arguments(factor.atom.source)):
            raise OrdformulaError(f"In {factor.atom.name!r}, s() is inside an expression. Write s(log(x)).")
    if spec.nominal and _of_part("nominal", spec.nominal):
        raise OrdformulaError("s() cannot stand in nominal=. Use rcs() or ns() there.")
    return _of_part("location", spec.location) + (_of_part("scale", spec.scale) if spec.scale else [])


def _of_part(name: str, part: Part) -> list[Curve]:
    found, prefix = [], "" if name == "location" else f"{name}: "
    for term, positions in part.products:
        factors = sorted((part.learned[at] for at in positions), key=lambda one: _knots(one) is None)
        smooth, *others = factors
        if (knots := _knots(smooth)) is None:
            continue
        if len(others) > 1 or any(one.fields for one in others):
            raise OrdformulaError(
                f"In the term {term!r}, s() can be crossed with only one factor or number, as in s(x, by=g). "
                "Join factors with interaction(), or use rcs() or ns()."
            )
        by = others[0] if others else None
        has_own = smooth.atom.name in part.terms
        if by and by.levels is None and by.atom.column in by.discrete and not has_own:
            raise OrdformulaError(
                f"The term {term!r} has no curve where {by.atom.name!r} is false. For one at each value, "
                f"write by=C({by.atom.source})."
            )
        labels = [f"[{level}]" for level in by.levels] if by and by.levels else [""]
        if len(part.terms[term]) != len(labels) * (len(knots) - 1):
            raise OrdformulaError(
                f"The term {term!r} gives each level its own curve, so {smooth.atom.name} cannot be in "
                f"another term too. Keep only one, written as s(x, by=g)."
            )
        (block,) = (block for block in part.layout.blocks if block.term == term)
        title = prefix + ":".join(one.atom.name for one in factors)
        by_level = zip(*(columns for _, columns in block.products), strict=True)
        found += [
            Curve(title + label, name, term, own, knots) for label, own in zip(labels, by_level, strict=True)
        ]
    return found
