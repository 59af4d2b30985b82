"""Every use of a name that formulaic does not promise to keep."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
from formulaic import FactorValues, Formula
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_transform

# A piece of a term after rank reduction: each factor's number, and whether it loses a column.
Scoped = tuple[tuple[int, bool], ...]


def is_stateful(function: object) -> bool:
    """Whether a function is one of formulaic's transforms that learn from the training rows."""
    return bool(getattr(function, "__is_stateful_transform__", False))


def with_state(transform: Callable[..., Any], state: dict[str, Any]) -> Callable[..., Any]:
    """A stateful transform that fills an empty `state`, and applies a filled one."""
    return partial(transform, _state=state)


def unwrapped(result: Any) -> Any:
    """A transform's values without formulaic's proxy, which NumPy takes for a scalar."""
    return result.__wrapped__ if isinstance(result, FactorValues) else result


def centred_spline(name: str) -> Callable[..., Any]:
    """formulaic's `cr` or `cc` with columns that sum to zero. Unconstrained, they span the intercept."""

    def spline(*values: Any, _state: Any = None, **options: Any) -> Any:
        return TRANSFORMS[name](*values, **{"constraints": "center", **options}, _state=_state)

    return stateful_transform(spline)


def reduced_terms(
    terms: Sequence[Sequence[int]], is_categorical: Sequence[bool], has_intercept: bool
) -> list[tuple[Scoped, ...]]:
    """Each term's pieces in a design of full rank, read from formulaic's design for two made-up rows."""
    data = {
        f"f{n}": pd.Categorical(["a", "b"]) if kind else [0.0, 1.0] for n, kind in enumerate(is_categorical)
    }
    prototypes = [Term([Factor("1", eval_method="literal")])] * has_intercept
    prototypes += [Term(Factor(f"f{factor}") for factor in term) for term in terms]
    matrix: Any = Formula(prototypes, _ordering="none").get_model_matrix(pd.DataFrame(data), output="numpy")
    return [
        tuple(
            tuple((int(one.factor.expr[1:]), one.reduced) for one in scoped.factors)
            for scoped in found.scoped_terms
            if scoped.factors
        )
        for found in matrix.model_spec.structure[has_intercept:]
    ]
