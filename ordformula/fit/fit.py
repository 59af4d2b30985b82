"""Making a fit, and making another from it."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from ordformula import families
from ordformula.errors import unknown, warn
from ordformula.estimation.estimate import Estimate
from ordformula.estimation.options import Options
from ordformula.estimation.run import run
from ordformula.fit.checking import Checking
from ordformula.fit.grouped import Grouped
from ordformula.fit.inference import Inference
from ordformula.fit.prediction import Prediction
from ordformula.fit.reporting import Reporting
from ordformula.fit.results import Results
from ordformula.formula import Request, update_formula


class Fit(Results, Inference, Checking, Prediction, Grouped, Reporting):
    """A fitted model, made by `ordfit`. It is immutable, and its pickle opens in the same version."""

    def __init__(self, estimate: Estimate) -> None:
        vars(self)["_estimate"] = estimate

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A fit is immutable. Use update() to make another.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def update(self, formula: str | None = None, **changes: Any) -> "Fit":
        """Fit again with another formula or other arguments of `ordfit`, `data=` among them.

        In a formula, also that of `scale=` or `nominal=`, a dot stands for what was there: `". ~ . - x"`.
        """
        problem = self._estimate.problem
        request, options, spec = problem.dataset.request, problem.options, problem.spec
        data = changes.pop("data", problem.dataset.data)
        if "family" in changes:
            changes["family"] = families.get(changes["family"])
            if changes["family"].shapes != options.family.shapes:
                changes.setdefault("shape", None)
        if changes.get("method") == "ml":
            changes.setdefault("add", 0)
        changes["formula"] = spec.formula if formula is None else update_formula(spec.formula, formula)
        for name in ("scale", "nominal"):
            if changes.get(name) is not None and (part := getattr(spec, name)) is not None:
                changes[name] = update_formula(part.formula, changes[name])
        of_options = {field.name for field in fields(options)}
        known = of_options | {field.name for field in fields(request)} - {"context", "ordered"}
        if strangers := sorted(changes.keys() - known):
            raise unknown("argument", strangers[0], ["data", *sorted(known)])
        options = replace(options, **{name: changes.pop(name) for name in of_options & changes.keys()})
        context: Any = ChainMap(request.context, caller_names())  # type: ignore[arg-type]
        return fit_model(replace(request, **changes, context=context), options, data)


def fit_model(request: Request, options: Options, data: Any) -> Fit:
    estimate = run(request, options, data)
    for note in estimate.notes:
        if note.is_warning:
            warn(note.text)
    return Fit(estimate)


def caller_names() -> Mapping[str, Any]:
    """The names visible where the user called the function that calls this."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)
