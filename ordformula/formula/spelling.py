"""The text of a formula: its tokens, and R's spellings inside calls turned into Python."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from formulaic.parser.types import Token

from ordformula.errors import OrdformulaError

_QUOTED = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_NAME = r"(?:[^\W\d]|\.[^\W\d])[\w.]*"
_TOKEN = re.compile(
    rf"(?P<name>`[^`]+`|{_NAME}|\.(?!\d))|(?P<value>[\d.]+)|(?P<context>[()])"
    r"|(?P<operator>%in%|\*\*|\|\||[-+*/:^|~])|(?P<python>\{)|\S"
)
_BRACKET = re.compile(rf"{_QUOTED}|[][(){{}}]")
_TRAILER = re.compile(r"\s*\(|\[|\.[^\W\d]\w*")
# Names that Python would refuse or respell: as.factor, Boundary.knots=, class, x.1, and any beyond ASCII.
_RESERVED = (
    r"(?<![\w.])(?:(?:as|is)\.\w+|\w+\.[\w.]+(?=\s*=(?!=))|lambda(?=\s*[-+*/^,)])"
    r"|[^\W\d][\w.]*\.\d[\w.]*|\w*[^\W\x00-\x7f]\w*"
    r"|(?:class|def|del|from|global|import|pass|raise|return|try|while|with|yield|break|continue)\b)"
)
_PIECE = re.compile(rf"{_QUOTED}|{_RESERVED}|%in%|%%|%/%|\*\*|!=|&&?|\|\|?|[!^\n]")
# R's 1:3 as an argument or after %in%, where Python has no use for a colon.
_RANGE = re.compile(rf"{_QUOTED}|\[[^]]*]|{{[^}}]*}}|([=(,]|%in%)\s*(-?\d+)\s*:\s*(-?\d+)(?=\s*[,)&|])")
# R's %op% binds more tightly than * and /. Python has no such precedence, so the operator is parsed as a
# placeholder name and regrouped afterwards.
_ARITHMETIC = {"^": "**", "%%": " % _modulo_ ** ", "%/%": " % _quotient_ ** ", "%in%": " in ", "\n": " "}
_MARKED: dict[str, Callable[[ast.expr, ast.expr], ast.expr]] = {
    "_modulo_": lambda left, right: ast.BinOp(left, ast.Mod(), right),
    "_quotient_": lambda left, right: ast.BinOp(left, ast.FloorDiv(), right),
    "_member_": lambda left, right: ast.Compare(left, [ast.In()], [right]),
}
# R's logical operators bind more loosely than comparisons, as Python's words do.
_LOGIC = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "!": " not ", "%in%": " % _member_ ** "}


def syntax_error(text: str, position: int, problem: str) -> OrdformulaError:
    """An error that points at a place in a formula."""
    start = max(position - 60, 0)
    shown = re.sub(r"\s", " ", text[start : position + 40])
    return OrdformulaError(f"Cannot read the formula: {problem}\n  {shown}\n  {' ' * (position - start)}^")


def quote(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if re.fullmatch(_NAME, name) else f"`{name}`"


def scan(text: str) -> Iterator[Token]:
    """Split a formula into formulaic's tokens.

    Its own tokenizer miscounts brackets inside quoted labels and stops at R's names, such as as.factor.
    """
    position = 0
    while found := _TOKEN.search(text, position):
        kind, start, position = found.lastgroup, found.start(), found.end()
        if kind is None:
            remedy = "Put `backticks` round an odd column name, and I() round arithmetic."
            raise syntax_error(text, start, f"unexpected {found[0]!r}. {remedy}")
        if kind == "python":
            position = _closing(text, start)
        elif kind == "name" and found[0] != ".":
            while trailer := _TRAILER.match(text, position):
                kind = "python"
                position = _closing(text, trailer.end() - 1) if trailer[0][-1] in "([" else trailer.end()
        word = "in" if found[0] == "%in%" else text[start:position]
        yield Token(word, kind=kind, source=text, source_start=start, source_end=position - 1)


def _closing(text: str, opening: int) -> int:
    depth = 0
    for found in _BRACKET.finditer(text, opening):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if depth == 0:
            return found.end()
    raise syntax_error(text, opening, "this bracket is never closed.")


@dataclass(frozen=True)
class Python:
    """An expression as valid Python. `aliases` gives the real name behind each stand-in."""

    text: str
    aliases: dict[str, str]

    def tree(self) -> ast.expr:
        """A fresh syntax tree."""
        tree = ast.parse(self.text, mode="eval").body
        return _Regrouper().visit(tree) if "%" in self.text else tree


class _Regrouper(ast.NodeTransformer):
    """Replaces each placeholder by its operator, with R's precedence: a * b %% c is a * (b %% c)."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        is_bracketed = node.left.col_offset > node.col_offset
        self.generic_visit(node)
        match node.right:
            case ast.BinOp(ast.Name(mark), ast.Pow(), right) if mark in _MARKED:
                left: Any = node.left
                if is_bracketed or not isinstance(getattr(left, "op", None), ast.Mult | ast.Div):
                    return _MARKED[mark](left, right)
                return ast.BinOp(left.left, left.op, _MARKED[mark](left.right, right))
        return node


@lru_cache(maxsize=4096)
def to_python(source: str, logic: bool = True) -> Python:
    """Rewrite R's operators, and stand in for the names that Python cannot spell."""
    operators = _ARITHMETIC | _LOGIC if logic else _ARITHMETIC
    aliases: dict[str, str] = {}

    def rewrite(found: re.Match[str]) -> str:
        piece = found[0]
        if piece[0] != "`" and not piece[0].isalnum():
            return operators.get(piece, piece)
        alias = f"_quoted_{len(aliases)}_"
        aliases[alias] = piece.strip("`")
        return alias

    inner = source[1:-1] if source.startswith("{") else source
    if logic:
        inner = _RANGE.sub(lambda at: f"{at[1]}seq({at[2]}, {at[3]})" if at[1] else at[0], inner)
    return Python(_PIECE.sub(rewrite, inner).strip(), aliases)


def display(source: str) -> str:
    """An expression spaced as formulaic prints it, with the user's names and R spellings."""
    python = to_python(source, logic=False)
    try:
        text = ast.unparse(python.tree())
    except SyntaxError:
        return source
    for alias, name in python.aliases.items():
        text = text.replace(alias, f"`{name}`" if f"`{name}`" in source and not name.isidentifier() else name)
    return text.replace(" ** ", " ^ ") if "^" in source and "**" not in source else text
