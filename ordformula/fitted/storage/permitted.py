"""What a saved term may do. The check reads the rewritten syntax tree, which is what runs."""

import ast
import builtins
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError
from ordformula.formula.compiler import RUNNER
from ordformula.formula.functions import NAMES

# Files rely on these lists, so they may only grow. Nothing in them may read or write a file, import, evaluate
# text, or look a method up by its name, as Series.apply and Series.agg do.
_NUMPY = """
    where clip round around select digitize interp isin isclose nan_to_num sinc array asarray arange linspace
    column_stack float64 int64
"""
_PANDAS = "cut isna notna isnull notnull to_datetime to_numeric to_timedelta Timestamp Timedelta Categorical"
_BUILTINS = "bool int float str pow list tuple dict range"
_CONTRASTS = "treatment SAS sum helmert diff poly custom"
_MEMBERS = """
    abs astype between clip fillna isin isna notna isnull notnull map mask where replace round to_numpy values
    add sub mul div truediv floordiv mod pow eq ne lt le gt ge
    cat codes
    dt year quarter month day hour minute second dayofweek day_of_week weekday dayofyear day_of_year
    days_in_month is_leap_year is_month_start is_month_end day_name month_name isocalendar week date
    normalize floor ceil strftime to_period days seconds total_seconds
    str len lower upper title casefold strip lstrip rstrip startswith endswith contains match fullmatch count
    slice split get removeprefix removesuffix
"""
_SYNTAX = (
    *(ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Subscript, ast.Slice, ast.Starred, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.operator, ast.unaryop, ast.cmpop),
)

MEMBERS = frozenset(_MEMBERS.split())
LIBRARY: dict[str, Any] = {
    **{f"numpy.{name}": value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    **{f"numpy.{name}": getattr(np, name) for name in _NUMPY.split()},
    **{f"pandas.{name}": getattr(pd, name) for name in _PANDAS.split()},
    **{f"builtins.{name}": getattr(builtins, name) for name in _BUILTINS.split()},
    **{f"contr.{name}": getattr(NAMES["contr"], name) for name in _CONTRASTS.split()},
}


class Use(NamedTuple):
    """A name that is no column, with the attributes that follow it: `np.log` is ("np", "log")."""

    path: tuple[str, ...]
    is_called: bool


class Forbidden(OrdformulaError):
    """Its text is what the term uses."""


def check_members(names: Collection[str]) -> None:
    for name in names:
        if name not in MEMBERS:
            raise Forbidden(f".{name}")


def uses_in(node: ast.AST, frozen: Collection[int]) -> Iterator[Use]:
    """The names in a tree, for the caller to judge. All else is checked here.

    A summary whose site is `frozen` has a stored value, so its code never runs.
    """
    match node:
        case ast.Call(
            ast.Attribute(ast.Name(runner), "keep"), [ast.Constant(site), ast.Lambda(body=body)]
        ) if runner == RUNNER:
            children: list[ast.AST] = [] if site in frozen else [body]
        case _ if use := _as_use(node):
            yield use
            children = []
        case ast.Call(ast.Attribute(ast.Name(runner)), values, keywords) if runner == RUNNER:
            for keyword in keywords:
                if keyword.arg is None or keyword.arg.startswith("_"):
                    raise Forbidden(f"the argument {keyword.arg or '**'}")
            children = [*values, *(keyword.value for keyword in keywords)]
        case ast.Attribute(base, name):
            check_members([name])
            children = [base]
        case _ if isinstance(node, _SYNTAX):
            children = list(ast.iter_child_nodes(node))
        case _:
            raise Forbidden(f"Python's {type(node).__name__}")
    for child in children:
        yield from uses_in(child, frozen)


def _as_use(node: ast.AST) -> Use | None:
    match node:
        case ast.Call(ast.Attribute(ast.Name(), "name"), [ast.Constant(str(name)), ast.Constant(is_called)]):
            return Use((name,), bool(is_called))
        case ast.Call(ast.Attribute(ast.Name(), "opaque"), [ast.Attribute() as inner, _]):
            return _as_use(inner)
        case ast.Attribute(base, name) if use := _as_use(base):
            return Use((*use.path, name), use.is_called)
    return None
