"""The coding of type 3 tests: factors, and booleans too, sum to zero."""

from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ordformula.data import Table
from ordformula.estimation.choices import FEWEST_ELIMINATED
from ordformula.fitted.data_summary import is_binary
from ordformula.formula import Spec
from ordformula.formula.factors import Factor
from ordformula.formula.parts import Part
from ordformula.numerics.arrays import Floats


class _Centred(Factor):
    """A boolean as -1/2 and 1/2."""

    def values(self, table: Table) -> tuple[Floats, ...]:
        return (np.subtract(super().values(table)[0], 0.5, dtype=float),)


def sum_coded(spec: Spec, parts: Iterable[str], table: Table) -> dict[str, Any]:
    """Those of the named parts whose columns change. Each keeps its terms and its column space."""
    summed = spec.with_sum_contrasts(_left_alone(spec))
    found = {name: _changed(getattr(spec, name), getattr(summed, name), table) for name in parts}
    return {name: part for name, part in found.items() if part is not None}


def _left_alone(spec: Spec) -> set[str]:
    """Large factors in no interaction. Their coding changes no test, and indicators can be eliminated."""
    terms = [
        term for part in (spec.location, spec.nominal, spec.scale) if part for term in part.factors.values()
    ]
    large = (one.atom.name for one in spec.location.learned if len(one.levels or ()) > FEWEST_ELIMINATED)
    return {name for name in large if [term for term in terms if name in term] == [{name}]}


def _changed(part: Part, summed: Part, table: Table) -> Part | None:
    centred = {
        at: _Centred(**{field.name: getattr(one, field.name) for field in fields(one)})
        for at, one in enumerate(summed.learned)
        if _is_boolean(one, table) and _has_margins(part, one.atom.name)
    }
    if summed.names == part.names and not centred:
        return None
    return replace(summed, learned=tuple(centred.get(at, one) for at, one in enumerate(summed.learned)))


def _is_boolean(factor: Factor, table: Table) -> bool:
    """A column of booleans, or an indicator such as I(x > 1)."""
    if factor.levels is not None or factor.fields is not None:
        return False
    return bool(factor.discrete) if factor.expression is None else is_binary(factor.values(table)[0])


def _has_margins(part: Part, name: str) -> bool:
    """Whether each term with this factor is there without it too, so that a shift changes no fit."""
    terms = {frozenset[str](), *part.factors.values()}
    return all(term - {name} in terms for term in terms)
