"""Subclasses of `Fit` that have only some of its members."""

import inspect
from collections.abc import Collection
from typing import Any

from ordformula.errors import refusing_as_attribute
from ordformula.fitted.capabilities import Capability

# What works on a fit to several imputations. Any other member refuses, so none can use one table unnoticed.
POOLED = frozenset({
    *("params", "se", "vcov", "coef", "thresholds", "shape", "nobs", "levels", "converged", "family"),
    *("formula", "n_groups", "tidy", "summary", "confint", "wald", "anova", "predict", "effects", "means"),
    *("plot", "update", "save", "ranef", "icc", "vif"),
})  # fmt: skip


def refuse_all_but(kind: type, names: Collection[str], capability: Capability) -> None:
    """Make every other public member that the class inherits refuse, for lack of the capability."""
    for name in dir(kind.__base__):
        if not name.startswith("_") and name not in names:
            setattr(kind, name, _refusal(name, inspect.getattr_static(kind.__base__, name), capability))


def _refusal(name: str, member: Any, capability: Capability) -> Any:
    is_method = inspect.isroutine(member) and callable(member)

    def refuse(self: Any, *arguments: Any, **keywords: Any) -> None:
        self._estimate.require(capability, f"{name}()" if is_method else name)

    refuse.__doc__ = member.__doc__
    return refuse if is_method else property(refusing_as_attribute()(refuse))
