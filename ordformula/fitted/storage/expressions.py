"""An expression: its source text, what it learned from the rows, and the names that it takes from outside."""

import ast
import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from ordformula.errors import OrdformulaError
from ordformula.fitted.storage.permitted import LIBRARY, Forbidden, Use, check_members, uses_in
from ordformula.fitted.storage.values import Json, expect, read_value, write_value
from ordformula.formula.compiler import source_of
from ordformula.formula.expressions import Expression
from ordformula.formula.functions import NAMES
from ordformula.formula.scope import Scope
from ordformula.formula.spelling import to_python

_IN_FILE = {"inner": "inner_knots", "bounds": "boundary_knots", "norms2": "squared_norms"}
_IN_STATE = {theirs: ours for ours, theirs in _IN_FILE.items()}
_LIBRARY_NAMES = {id(value): name for name, value in reversed(LIBRARY.items())}
_MODULES = ("np", "pd", "contr")
_REMEDY = "Make it a column of the data, or move it into a function of your own."


def write_expression(expression: Expression) -> Json:
    term = f"The term {expression.name!r}"
    if not expression.is_row_wise:
        raise OrdformulaError(
            f"{term} depends on all the rows together, so it cannot be saved. Make it a column of the data, "
            "or use center(), scale() or ns()."
        )
    try:
        uses = uses_in(expression.program.tree, expression.summaries)
        names = dict(filter(None, (_write_name(use, expression.scope) for use in uses)))
        return {"source": expression.source, "names": names, "learned": _write_learned(expression)}
    except Forbidden as error:
        raise OrdformulaError(f"{term} uses {error}, which a saved model may not. {_REMEDY}") from None
    except OrdformulaError as error:
        raise OrdformulaError(f"{term} cannot be saved. {error}") from None


def read_expression(
    data: Json, name: str, columns: tuple[str, ...], functions: Mapping[str, Any]
) -> Expression:
    names = {key: _read_name(key, entry, name, functions) for key, entry in data["names"].items()}
    expression = Expression(name, data["source"], frozenset(columns), _scope(names))
    expression = _with_learned(expression, data["learned"])
    try:
        for use in uses_in(expression.program.tree, expression.summaries):
            _check_name(use, names, expression.scope)
    except Forbidden as error:
        raise OrdformulaError(
            f"The term {name!r} in this file uses {error}, which a saved model may not. The file was not "
            "written by this version's save(), and nothing in it has been run."
        ) from None
    return expression


def _is_formula_name(name: str, value: Any) -> bool:
    return name in NAMES and name not in _MODULES and NAMES[name] is value


def _write_name(use: Use, scope: Scope) -> tuple[str, Json] | None:
    """A name is followed through modules and objects, up to a function or a constant."""
    root, *rest = use.path
    name, value = root, scope.resolve(root, use.is_called)
    if _is_formula_name(root, value):
        check_members(rest)
        return None
    while rest and not _is_data(value):
        name, value = f"{name}.{rest[0]}", getattr(value, rest.pop(0))
    check_members(rest)
    if id(value) in _LIBRARY_NAMES:
        return name, {"kind": "library", "name": _LIBRARY_NAMES[id(value)]}
    if inspect.ismodule(value) or (callable(value) and (root not in scope or root in _MODULES)):
        raise Forbidden(name)
    return name, {"kind": "function"} if callable(value) else {
        "kind": "constant",
        "value": write_value(value),
    }


def _is_data(value: Any) -> bool:
    """Whether it is stored whole. A named tuple is not, since it comes back without its names."""
    try:
        write_value(value)
    except OrdformulaError:
        return False
    return not hasattr(value, "_fields")


def _read_name(name: str, entry: Json, term: str, functions: Mapping[str, Any]) -> Any:
    if entry["kind"] == "constant":
        return read_value(entry["value"])
    if entry["kind"] == "library":
        if entry["name"] not in LIBRARY:
            raise OrdformulaError(
                f"The term {term!r} in this file uses {entry['name']}, which a saved model may not. If a "
                "later version of ordformula saved it, upgrade."
            )
        return LIBRARY[entry["name"]]
    if name not in functions:
        raise OrdformulaError(
            f"The term {term!r} calls {name}, and a saved model holds no code. Pass the function that the "
            f"fit used: load(path, functions={{{name!r}: {name}}})."
        )
    return functions[name]


class _ListedScope(Scope):
    """A function that the file lists replaces a formula function, wherever it is defined."""

    def resolve(self, name: str, is_called: bool) -> Any:
        return self[name] if callable(self.get(name)) else super().resolve(name, is_called)


def _scope(names: Mapping[str, Any]) -> Scope:
    """`np` becomes a namespace with only the members that the file lists."""
    top = SimpleNamespace()
    for name, value in names.items():
        *path, last = [name] if name in NAMES else name.split(".")
        holder = top
        for step in path:
            holder = vars(holder).setdefault(step, SimpleNamespace())
            expect(type(holder) is SimpleNamespace, f"{step} has two meanings")
        expect(vars(holder).setdefault(last, value) is value, f"{name} has two meanings")
    return _ListedScope(vars(top))


def _check_name(use: Use, names: Mapping[str, Any], scope: Scope) -> None:
    """The name must lead to what the file lists, or to a formula function, and never to a built-in."""
    root, *rest = use.path
    if root not in scope and root not in NAMES:
        raise Forbidden(root)
    name, value = root, scope.resolve(root, use.is_called)
    while rest and type(value) is SimpleNamespace and rest[0] in vars(value):
        name, value = f"{name}.{rest[0]}", vars(value)[rest.pop(0)]
    if not (_is_formula_name(name, value) or (name in names and names[name] is value)):
        raise Forbidden(".".join(use.path))
    check_members(rest)


def _places(expression: Expression) -> dict[int, tuple[str, str]]:
    """Each site's role and source text. Unlike its number, these do not depend on the compiler."""
    python = to_python(expression.source)
    nodes = list(ast.walk(python.tree()))
    sites = expression.program.sites
    texts = {at: source_of(nodes[at], python.aliases) for at in {site.node for site in sites.values()}}
    return {number: (site.role, texts[site.node]) for number, site in sites.items()}


def _respaced(text: str) -> str:
    python = to_python(text)
    return source_of(python.tree(), python.aliases)


def _write_learned(expression: Expression) -> list[Json]:
    places, learned = _places(expression), {}
    for site, state in expression.states.items():
        learned[places[site]] = {_IN_FILE.get(key, key): write_value(value) for key, value in state.items()}
    for site, value in expression.summaries.items():
        if np.ndim(value) and places[site][1].endswith("]"):
            raise Forbidden(f"some of the rows themselves, {places[site][1]}")
        learned[places[site]] = {"value": write_value(value)}
    return [{"of": text, "role": role, "values": values} for (role, text), values in learned.items()]


def _with_learned(expression: Expression, learned: list[Json]) -> Expression:
    respaced = cache(_respaced)  # a call's arguments all have its text
    places = {site: (role, respaced(text)) for site, (role, text) in _places(expression).items()}
    states: dict[int, Json] = {}
    summaries: dict[int, Any] = {}
    for entry in learned:
        place = entry["role"], _respaced(entry["of"])
        sites = [site for site in places if places[site] == place]
        expect(sites, f"{entry['of']} is not part of the term {expression.name!r}")
        values = {_IN_STATE.get(key, key): read_value(value) for key, value in entry["values"].items()}
        if entry["role"] == "summary":
            summaries |= dict.fromkeys(sites, values["value"])
        else:
            states |= dict.fromkeys(sites, values)
    return replace(expression, states=states, summaries=summaries)
