"""A fit that was loaded from a file, and so has no rows."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ordformula.errors import OrdformulaError, listing, refusing_as_attribute
from ordformula.fit.fit import Fit
from ordformula.fitted.capabilities import Capability

# Every other public member of Fit refuses, so a new one is safe until it is listed here.
WITHOUT_ROWS = frozenset({
    *("params", "se", "vcov", "coef", "thresholds", "shape", "loglik", "aic", "bic", "nobs", "levels"),
    *("converged", "family", "formula", "tidy", "wald", "predict", "means", "ranef", "save"),
    *("icc", "n_groups", "vif", "edf", "strength"),
})  # fmt: skip


class SavedFit(Fit):
    """A fit made by `load`. The members that need the fitted rows say so."""

    def means(self, *arguments: Any, **keywords: Any) -> Any:
        fitted = self._estimate
        if withheld := [name for name in fitted.spec.required if name not in fitted.data_summary.predictors]:
            feature = f"means() averages over the values of {listing(withheld)}, and so"
            fitted.require(Capability.DATA, feature)
        return super().means(*arguments, **keywords)

    def _brief(self) -> Any:
        """With the notes themselves, since it has no summary()."""
        from ordformula.report import description

        brief = super()._brief()
        first = brief.sections()[0]
        facts = {label: text for label, text in (first.facts or {}).items() if label != "Warnings"}
        remarks = [
            "A saved model, without its rows. tidy() has all the estimates, with their errors and tests."
        ]
        remarks += description.notes(self._estimate).remarks
        return type(brief)((replace(first, facts=facts, remarks=remarks),))


def _refusal(name: str) -> Any:
    is_method = inspect.isroutine(member := inspect.getattr_static(Fit, name)) and callable(member)

    def refuse(self: Fit, *arguments: Any, **keywords: Any) -> None:
        self._estimate.require(Capability.DATA, f"{name}()" if is_method else name)

    refuse.__doc__ = member.__doc__
    return refuse if is_method else property(refusing_as_attribute()(refuse))


for _name in dir(Fit):
    if not _name.startswith("_") and _name not in WITHOUT_ROWS:
        setattr(SavedFit, _name, _refusal(_name))


def load(path: str | os.PathLike[str], functions: Mapping[str, Callable[..., Any]] | None = None) -> Fit:
    """Read a model that `Fit.save` wrote, in this or any earlier release. No code in the file is run.

    The model gives its parameters, `tidy()`, `wald()`, `predict()`, `ranef()`, and `means()` with equal
    weights. The members that need the fitted rows say so.

    Args:
        path: The file.
        functions: Your own functions that the formulas call, by the names that they have there.

    Raises:
        OrdformulaError: If the file is damaged, too new or no saved model, if a term uses what a saved model
            may not, or if a function or a plugin's family is missing.
    """
    from ordformula.fitted.storage import file

    functions = {} if functions is None else functions
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise OrdformulaError("functions= takes a dict of names and functions, such as {'past': past}.")
    return SavedFit(file.load(path, functions))  # type: ignore[arg-type]
