"""The model's equation, its parameters, and their covariance."""

from functools import partial
from typing import Any

import numpy as np

from ordformula.data import Response
from ordformula.design.basis import Basis, ColumnBasis
from ordformula.design.layout import Layout
from ordformula.design.parameters import Parameters
from ordformula.families.base import LatentFamily
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.model import FittedModel
from ordformula.fitted.storage.random import read_structure, write_structure
from ordformula.fitted.storage.sandwich import read_reference, write_sandwich
from ordformula.fitted.storage.values import (
    Json,
    expect,
    read_mask,
    read_numbers,
    read_positions,
    read_sparse,
    write_numbers,
    write_positions,
    write_sparse,
)
from ordformula.formula import Spec
from ordformula.models.adjacent import Adjacent
from ordformula.models.base import Model
from ordformula.models.continuation import Continuation
from ordformula.models.cumulative import Cumulative
from ordformula.models.linear import Mean, Probability
from ordformula.models.multinomial import Multinomial
from ordformula.numerics.bordered import BandInverse
from ordformula.numerics.covariance import Covariance, Replicated

_MODELS: dict[str, Any] = {
    kind.name: kind for kind in (Cumulative, Adjacent, Continuation, Multinomial, Probability, Mean)
}
_PARTS = ("location", "nominal", "scale")
QUARTILES = (0.25, 0.5, 0.75)


def write_solution(fitted: FittedModel) -> Json:
    layout, diagnosis, model = fitted.layout, fitted.diagnosis, fitted.model
    return {
        "model": {
            "type": model.name,
            "reference": vars(model).get("reference"),
            "scores": write_numbers(fitted.scores),
            "threshold_matrix": None if layout.structure is None else write_numbers(layout.structure),
            "tridiagonal": bool(layout.tridiagonal),
        },
        "family": {
            "name": fitted.parameters.family.name,
            "shapes": list(layout.shape_names),
            "quartiles": write_numbers(fitted.point.distribution.quantile(QUARTILES)),
        },
        "standardization": _write_basis(fitted.basis),
        "parameters": {
            "names": fitted.index.tolist(),
            "estimates": write_numbers(fitted.values),
            "std_errors": write_numbers(fitted.errors),
            "standardized": write_numbers(fitted.x),
            "held": [[int(at), write_numbers(value)] for at, value in fitted.parameters.held.items()],
            "diverging": write_positions(diagnosis.limits != 0),
            "limits": write_numbers(diagnosis.limits[diagnosis.limits != 0]),
            "not_estimated": write_positions(~fitted.estimated),
            "aliased": write_positions(fitted.aliased),
            "hidden": write_positions(fitted.hidden),
            "on_bound": write_positions(diagnosis.on_bound),
            "without_variance": write_positions(~diagnosis.regular),
            "converged": bool(diagnosis.converged),
        },
        "covariance": _write_covariance(fitted.working_covariance)
        | {"type": fitted.covariance_type, "df": write_numbers(fitted.residual_df)}
        | write_sandwich(fitted),
    } | _write_level_errors(fitted.working_covariance)


def read_solution(data: Json, spec: Spec, family: LatentFamily) -> dict[str, Any]:
    """Those fields of a fitted model that `write_solution` wrote."""
    scores = read_numbers(data["model"]["scores"], len(spec.response.levels))
    model = _read_model(data["model"], spec.response, scores)
    structure = read_structure(data["standardization"]["random"], spec)
    matrix, nominal = data["model"]["threshold_matrix"], spec.location if model.regression else spec.nominal
    layout = Layout(
        model.n_cuts,
        partial(_cut_labels, model, spec.response),
        None if matrix is None else read_numbers(matrix, model.n_cuts, None),
        nominal.names if nominal else (),
        () if model.regression else spec.location.names,
        spec.scale.names if spec.scale else (),
        structure.names if structure else (),
        spec.powers,
        tuple(data["family"]["shapes"]),
        model.regression,
        data["model"]["tridiagonal"],
    )
    own, size = data["parameters"], layout.size
    mask = {
        key: read_mask(own[key], size)
        for key in ("not_estimated", "aliased", "hidden", "on_bound", "without_variance")
    }
    positions = read_positions([at for at, _ in own["held"]], size).tolist()
    held = dict(zip(positions, (float(value) for _, value in own["held"]), strict=True))
    limits = np.zeros(size)
    limits[read_positions(own["diverging"], size)] = read_numbers(own["limits"], len(own["diverging"]))
    basis = _read_basis(data["standardization"], layout, spec, structure)
    return {
        "model": model,
        "scores": scores,
        "parameters": Parameters(layout, basis, family, held, mask["aliased"]),
        "x": read_numbers(own["standardized"], size),
        "estimated": ~mask["not_estimated"],
        "hidden": mask["hidden"],
        "diagnosis": Diagnosis(
            bool(own["converged"]), ~mask["without_variance"], limits, mask["on_bound"], ()
        ),
        "working_covariance": _read_covariance(data["covariance"], data.get("level_errors"), size),
        "covariance_type": str(data["covariance"]["type"]),
        "reference": read_reference(data["covariance"]),
    }


def _cut_labels(model: Model, response: Response) -> list[str]:
    return model.cut_labels(list(response.labels))


def _read_model(data: Json, response: Response, scores: Any) -> Model:
    kind, n_levels = _MODELS[data["type"]], int(response.occurs.sum())
    if kind is Mean:
        return Mean(n_levels, tuple(scores[response.occurs]))
    references = [] if data["reference"] is None else [data["reference"]]
    model: Model = kind(n_levels, *read_positions(references, n_levels).tolist())
    return model


def _write_basis(basis: Basis) -> Json:
    slopes = basis.offset_slopes
    return {
        **{name: _write_columns(getattr(basis, name)) for name in _PARTS},
        "random": write_structure(basis),
        "offset_mean": basis.offset,
        "offset_slopes": slopes
        and dict(zip(("nominal", "location"), map(write_numbers, slopes), strict=True)),
        "zero_columns": list(map(int, basis.aliased)),
    }


def _write_columns(basis: ColumnBasis) -> Json:
    return {
        "centre": write_numbers(basis.centre),
        "spread": write_numbers(basis.spread),
        "rotation": write_sparse(basis.mix),
        "nominal_shares": write_sparse(basis.borrowed),
    }


def _read_basis(data: Json, layout: Layout, spec: Spec, structure: Any) -> Basis:
    parts = {name: getattr(spec, name) for name in _PARTS}
    if layout.regression:
        parts |= {"location": None, "nominal": spec.location}
    bases = []
    for name, part in parts.items():
        own, width = data[name], len(part.names) if part else 0
        centre, spread = (read_numbers(own[key], width) for key in ("centre", "spread"))
        rotation = read_sparse(own["rotation"], width, width)
        shares = read_sparse(own["nominal_shares"], len(layout.nominal_columns), width)
        dense = np.array(part.layout.dense_positions if part else (), dtype=int)
        bases.append(ColumnBasis(centre, spread, dense, rotation, shares))
    location, nominal, scale = bases
    offset, slopes = data["offset_mean"], data["offset_slopes"]
    return Basis(
        location,
        nominal,
        scale,
        None if offset is None else float(offset),
        spec.location.power_columns,
        structure,
        tuple(read_positions(data["zero_columns"], len(location.centre)).tolist()),
        slopes and (read_numbers(slopes["nominal"], None), read_numbers(slopes["location"], None)),
    )


def _write_covariance(covariance: Covariance) -> Json:
    band = covariance.band
    return {
        "root": write_numbers(covariance.shared),
        "band": band
        and {
            "positions": covariance.band_rows.tolist(),
            "diagonal": write_numbers(band.diagonal),
            "off_diagonal": write_numbers(band.beside[:-1]),
        },
    }


def _write_level_errors(covariance: Covariance) -> Json:
    if covariance.own is None:
        return {}
    return {
        "level_errors": {"positions": covariance.band_rows.tolist(), "values": write_numbers(covariance.own)}
    }


def _read_covariance(data: Json, levels: Json | None, size: int) -> Covariance:
    root, band = read_numbers(data["root"], size, None), data["band"]
    if "natural_root" in data:
        return Replicated(root, natural=read_numbers(data["natural_root"], *root.shape))
    if levels is not None:
        rows = read_positions(levels["positions"], size)
        return Covariance(root, None, rows, own=read_numbers(levels["values"], len(rows)))
    if band is None:
        return Covariance(root)
    rows = read_positions(band["positions"], size)
    beside = np.append(read_numbers(band["off_diagonal"], len(rows) - 1), 0)
    inverse = BandInverse.of(read_numbers(band["diagonal"], len(rows)), beside)
    expect(inverse, "the covariance is not positive definite")
    return Covariance(root, inverse, rows)
