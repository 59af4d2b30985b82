"""The form of the random terms' covariances, the fitted groups' effects, and the step towards REML."""

from dataclasses import fields

from ordformula.design.basis import Basis
from ordformula.fitted.model import StandaloneModel
from ordformula.fitted.random.covariances import Polar, Triangular
from ordformula.fitted.random.effects import ConditionalModes
from ordformula.fitted.random.reference import GroupsReference, RemlStep
from ordformula.fitted.random.structure import Structure, structure_of
from ordformula.fitted.random.terms import Term, effect_names
from ordformula.fitted.storage.values import (
    Json,
    expect,
    read_numbers,
    read_sparse,
    write_numbers,
    write_sparse,
)
from ordformula.formula import Spec


def write_structure(basis: Basis) -> list[Json]:
    entries = []
    for term in structure_of(basis).terms if basis.random_covariance else ():
        form, polar = term.covariance, None
        if isinstance(form, Polar):
            held = [[int(at), float(value)] for at, value in form.held.items()]
            polar = {"leading": int(form.leading), "held": held}
        entries.append(
            {"centre": write_numbers(term.centre), "whitening": write_numbers(form.whitening), "polar": polar}
        )
    return entries


def read_structure(data: list[Json], spec: Spec) -> Structure | None:
    terms = []
    for source, entry in zip(spec.random, data, strict=True):
        width, polar = len(effect_names(source)), entry["polar"]
        whitening = read_numbers(entry["whitening"], width, width)
        form = Polar(whitening, dict(polar["held"]), polar["leading"]) if polar else Triangular(whitening)
        terms.append(Term(source, read_numbers(entry["centre"], width), form))
    return Structure(tuple(terms)) if terms else None


def _order(structure: Structure) -> list[int]:
    return [structure.terms.index(term) for term in structure.rows]


def write_group_effects(model: StandaloneModel) -> Json | None:
    if (effects := model.group_effects) is None:
        return None
    return {
        "order": _order(structure_of(model.basis)),
        "modes": write_numbers(effects.modes),
        "precision": write_sparse(effects.precision),
        "derivatives": write_numbers(effects.derivatives),
    }


def read_group_effects(data: Json | None, basis: Basis, n_parameters: int) -> ConditionalModes | None:
    if data is None:
        return None
    structure = structure_of(basis)
    expect(data["order"] == _order(structure), "the groups' effects are in another order")
    size, first = sum(one.width * one.n_groups for one in structure.factors), structure.factors[0]
    return ConditionalModes(
        read_numbers(data["modes"], size),
        read_sparse(data["precision"], size, size),
        first.width,
        first.n_groups,
        read_numbers(data["derivatives"], size, n_parameters),
    )


def write_reml_step(model: StandaloneModel) -> Json:
    if not isinstance(model.reference, GroupsReference):
        return {}
    reml = model.reference.source.reml_step()
    return {"reml_step": {one.name: write_numbers(getattr(reml, one.name)) for one in fields(reml)}}


def read_reml_step(data: Json, basis: Basis, n_loadings: int) -> GroupsReference:
    structure, step = structure_of(basis), read_numbers(data["step"], None)
    n_terms, width = len(structure.terms), structure.factors[-1].rows.stop
    shapes = {
        "derivatives": (len(step), n_loadings, n_loadings),
        "moments": (width, width),
        "gradients": (n_terms, len(step)),
        "ml_errors": (n_terms,),
        "df": (n_terms,),
    }
    return GroupsReference(
        source=RemlStep(step, **{key: read_numbers(data[key], *shapes[key]) for key in shapes})
    )
