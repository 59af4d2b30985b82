"""A whole fitted model as one JSON object."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ordformula import families
from ordformula.errors import Note, OrdformulaError, listing
from ordformula.families.base import LatentFamily
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel, StandaloneModel
from ordformula.fitted.reference import Untested
from ordformula.fitted.signed_roots import SignedRoots
from ordformula.fitted.storage.penalization import read_penalization, write_penalization
from ordformula.fitted.storage.random import (
    read_group_effects,
    read_reml_step,
    write_group_effects,
    write_reml_step,
)
from ordformula.fitted.storage.solution import QUARTILES, read_solution, write_solution
from ordformula.fitted.storage.summaries import (
    read_estimability,
    read_predictors,
    write_estimability,
    write_notes,
    write_predictors,
)
from ordformula.fitted.storage.terms import read_spec, write_spec
from ordformula.fitted.storage.values import Json, expect, read_numbers, write_numbers

MOST_NUMBERS = 25_000_000  # in the covariance's root; each takes about 20 bytes in a file, and 100 in memory


def write_model(fitted: FittedModel, groups: bool) -> Json:
    groups = groups and fitted.can(Capability.GROUPS)
    if (size := math.prod(fitted.working_covariance.given.shape)) > MOST_NUMBERS:
        raise OrdformulaError(
            f"The covariance of this fit takes {size:,} numbers, and the limit for a saved model is "
            f"{MOST_NUMBERS:,}. Merge levels, or keep tidy() or a pickle."
        )
    data = write_spec(fitted.spec, fitted.nobs, groups)  # first, since it may refuse and the rest takes time
    model, variables = fitted.standalone(groups), data["variables"]
    withheld = [name for name, one in variables.items() if one.get("levels") == []]
    names = [model.spec.response.name, *(factor.atom.name for factor in model.spec.all_factors())]
    names += [name for name in variables if name not in withheld]
    if model.total_design_effect is not None:
        data["total_design_effect"] = write_numbers(model.total_design_effect)
    return (
        data
        | write_solution(model)
        | write_reml_step(model)
        | write_penalization(model)
        | {
            "estimation": {
                "method": model.method,
                "objective": write_numbers(model.value),
                "observations": float(model.nobs),
                "level_totals": write_numbers(model.counts),
                "rows_given": int(model.n_input),
                "rows_dropped": int(model.n_dropped),
                "lacks": {str(capability): reason for capability, reason in model.lacks.items()},
            },
            "estimability": write_estimability(model.estimability),
            "predictors": write_predictors(model.data_summary, withheld),
            "group_effects": write_group_effects(model),
            "notes": list(write_notes(model.notes, names)),
        }
    )


def read_model(
    data: Json, functions: Mapping[str, Any], family: LatentFamily | None = None
) -> StandaloneModel:
    spec, estimation = read_spec(data, functions), data["estimation"]
    solution = read_solution(data, spec, family or _find_family(data["family"]))
    layout, basis = solution["parameters"].layout, solution["parameters"].basis
    if "reml_step" in data:
        solution["reference"] = read_reml_step(
            data["reml_step"], basis, solution["working_covariance"].root.shape[1]
        )
    if Capability.TESTS in estimation["lacks"]:
        solution["reference"] = Untested()
    has_design = "total_design_effect" in data or solution["covariance_type"] in ("sandwich", "replicates")
    model = StandaloneModel(
        spec=spec,
        **solution,
        method=str(estimation["method"]),
        value=float(estimation["objective"]),
        nobs=float(estimation["observations"]),
        counts=read_numbers(estimation["level_totals"], solution["model"].n_levels),
        n_input=int(estimation["rows_given"]),
        n_dropped=int(estimation["rows_dropped"]),
        lacks={one: str(estimation["lacks"][one]) for one in Capability if one in estimation["lacks"]},
        notes=tuple(Note(str(note["text"]), bool(note["warning"])) for note in data["notes"]),
        penalization=read_penalization(data, layout.size),
        estimability=read_estimability(data["estimability"], layout),
        total_design_effect=float(data.get("total_design_effect", "NaN")) if has_design else None,
        data_summary=read_predictors(data["predictors"], spec),
        signed_roots=_read_signed_roots(data["signed_roots"], layout.size)
        if "signed_roots" in data
        else None,
        group_effects=read_group_effects(data["group_effects"], basis, layout.size),
    )
    expect(not model.can(Capability.ROWS) and not model.can(Capability.DATA), "it claims to have rows")
    _check_family(model, data["family"])
    estimates = read_numbers(data["parameters"]["estimates"], layout.size)
    # Nearly collinear columns leave their estimates only some digits, though far more than their errors do.
    slack = 1e-6 * np.nan_to_num(read_numbers(data["parameters"]["std_errors"], layout.size), nan=1, posinf=1)
    agrees = np.isclose(model.values, estimates, rtol=1e-6, atol=slack + 1e-12, equal_nan=True)
    expect(agrees.all(), "its standardized parameters do not give its estimates")
    return model


def write_signed_roots(tests: SignedRoots) -> Json:
    numbers = {name: write_numbers(getattr(tests, name)) for name in SignedRoots._fields[:-1]}
    return numbers | {"test": tests.test.tolist()}


def _read_signed_roots(data: Json, size: int) -> SignedRoots:
    expect(len(data["test"]) == size, "its tests do not match its parameters")
    numbers = {name: read_numbers(data[name], size) for name in SignedRoots._fields[:-1]}
    return SignedRoots(**numbers, test=np.array(list(map(str, data["test"])), object))


def _find_family(data: Json) -> LatentFamily:
    name = str(data["name"])
    try:
        family = families.get(name)
    except OrdformulaError:
        raise OrdformulaError(
            f"This model needs the family {name!r}, which is not known here. Install its plugin, or pass it "
            "to ordformula.families.register() before loading."
        ) from None
    if [shape.name for shape in family.shapes] != data["shapes"]:
        raise _other_family(name, f"its shapes were [{listing(data['shapes'])}]")
    return family


def _check_family(model: FittedModel, data: Json) -> None:
    stored = read_numbers(data["quartiles"], len(QUARTILES))
    if not np.allclose(
        model.point.distribution.quantile(QUARTILES), stored, rtol=0, atol=1e-6 * np.ptp(stored)
    ):
        raise _other_family(data["name"], "its quartiles differ")


def _other_family(name: str, difference: str) -> OrdformulaError:
    return OrdformulaError(
        f"The family {name!r} that is known here is not the one that the model was fitted with: "
        f"{difference}. Install or register that one, under a name of its own."
    )
