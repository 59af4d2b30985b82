"""Formulas as lists of terms. formulaic supplies the grammar and the algebra of terms."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache, reduce
from itertools import combinations
from operator import mul
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.algos import tokens_to_ast
from formulaic.parser.types import ASTNode, Factor, Operator, OrderedSet, Term, Token

from ordformula.data.limits import MAX_COLUMNS, too_many_columns
from ordformula.errors import OrdformulaError, suggestion
from ordformula.formula.compiler import arguments
from ordformula.formula.functions import FACTOR_MAKERS
from ordformula.formula.spelling import scan, syntax_error, to_python
from ordformula.formula.terms import Atom, Bar, Parsed, Product, column_atom, expression_atom, spell


class _Resolver(DefaultOperatorResolver):
    @property
    def operators(self) -> list[Operator]:
        kept = [operator for operator in super().operators if operator.symbol not in ("~", "|", "in", ".")]
        bars = [Operator(symbol, arity=2, precedence=-50, associativity="left") for symbol in ("|", "||")]
        return [*kept, *bars, Operator("in", arity=2, precedence=250, associativity="left")]


_ONE = Term([Factor("1", eval_method="literal")])
Terms = dict[Term, None]


class _TermExpander:
    """Expands one formula. formulaic's factors carry only a key into `items`."""

    def __init__(self, text: str, dot: tuple[Product | Bar, ...] | None, is_update: bool = False) -> None:
        self.text, self.dot, self.is_update = text, dot, is_update
        self.items: dict[str, Any] = {}
        self.removed: list[Term] = []
        self.n_dots = 0
        self.by: dict[Term, Atom] = {}  # the variable of each s(x, by=g)

    def read(self) -> Parsed:
        left, right = _sides(self.text)
        if len(left) > 1 or (left and left[0].kind not in (Token.Kind.NAME, Token.Kind.PYTHON)):
            problem = "the response must be one column or call, such as y, `my y` or cbind(low, mid, high)."
            raise syntax_error(self.text, left[min(1, len(left) - 1)].source_start or 0, problem)
        terms, offsets, bars = [], [], []
        for term in self.products(self.with_by_effects(self.expand(self.tree(right)))):
            special = [item for item in term if isinstance(item, Bar) or item.calls("offset")]
            if special and len(term) > 1:
                raise OrdformulaError(f"{special[0].source} cannot be part of an interaction. Add it with +.")
            if not special:
                terms.append(term)
            elif isinstance(term[0], Bar):
                bars.append(term[0])
            else:
                offsets.append(term[0])
        removed = [item for term in self.products(self.removed) for item in term if isinstance(item, Atom)]
        response = self.atom(left[0]) if left else None
        found = (tuple(terms), tuple(offsets), tuple(bars), tuple(removed))
        return Parsed(self.text, response, *found, self.n_dots > 0)

    def tree(self, tokens: list[Token]) -> Any:
        try:
            return tokens_to_ast(tokens, _Resolver())
        except FormulaicError as error:
            problem, _, marked = str(error).partition("\n\n")
            if "Missing operator" in problem:
                problem += " Put `backticks` round a column name with spaces."
            raise syntax_error(self.text, max(marked.find("⧛"), 0), problem) from None

    def products(self, terms: Iterable[Term]) -> list[tuple[Any, ...]]:
        products = (tuple(self.items[one.expr] for one in term.factors if one.expr != "1") for term in terms)
        distinct: dict[frozenset[Any], tuple[Any, ...]] = {}
        for term in filter(None, products):
            distinct.setdefault(frozenset(term), term)
        return sorted(distinct.values(), key=len)

    def term(self, items: Iterable[Atom | Bar]) -> Term:
        keys = {item.source: item for item in items}
        self.items.update(keys)
        return Term(Factor(key) for key in keys)

    def atom(self, token: Token) -> Atom:
        if token.kind is Token.Kind.NAME:
            return column_atom(token.token.strip("`"))
        try:
            to_python(token.token).tree()
        except (SyntaxError, ValueError) as error:
            problem = f"{token.token} is not a valid expression ({error.args[0]})."
            raise syntax_error(self.text, token.source_start or 0, problem) from None
        return expression_atom(token.token)

    def term_of(self, atom: Atom) -> Term:
        """s(x, by=g) is s(x):g."""
        given = arguments(atom.source) if atom.calls("s") else ()
        if (source := dict(given).get("by")) is None:
            return self.term([atom])
        others = ", ".join(f"{name}={text}" if name else text for name, text in given if name != "by")
        smooth = expression_atom(f"s({others})")
        if source in ("None", "NULL", "NA"):
            return self.term([smooth])
        if source[0] in "'\"":
            raise OrdformulaError(f"In {atom.name}, write the column's name without quotes.")
        first, *rest = scan(source)
        by = expression_atom(f"I({source})") if rest else self.atom(first)
        self.by[term := self.term([smooth, by])] = by
        return term

    def with_by_effects(self, terms: Terms) -> Terms:
        """Each curve is 0 at the median, so s(x, by=g) brings g, unless that is there in another coding."""
        for by in [by for term, by in self.by.items() if term in terms]:
            alone = (term[0] for term in self.products(terms) if len(term) == 1)
            recoded = (one for one in alone if isinstance(one, Atom) and any(map(one.calls, FACTOR_MAKERS)))
            is_present = any((None, by.source) in arguments(one.source)[:1] for one in recoded)
            if not is_present and self.term([by]) not in self.removed:
                terms = terms | {self.term([by]): None}
        return terms

    def leaf(self, token: Token) -> Terms:
        if token.kind is Token.Kind.VALUE:
            if token.token not in ("0", "1"):
                problem = "a number is not a term. Put I() round arithmetic, and `backticks` round a name."
                raise syntax_error(self.text, token.source_start or 0, problem)
            return {_ONE: None}
        if token.token != ".":
            return {self.term_of(self.atom(token)): None}
        self.n_dots += 1
        dot = [(column_atom("."),)] if self.dot is None else self.dot
        return {self.term([item] if isinstance(item, Bar) else item): None for item in dot}

    def expand(self, node: Any) -> Terms:
        if not isinstance(node, ASTNode):
            return self.leaf(node)
        symbol = node.operator.symbol
        if symbol in "+-":
            return self.add(node)
        left, right = node.args
        if symbol in ("|", "||"):
            return self.bars(left, right, is_correlated=symbol == "|")
        if symbol in ("^", "**"):
            return self.power(left, right)
        if "0" in map(_word, node.args):
            raise OrdformulaError(f"0 cannot be part of an interaction, in {self.text!r}. Leave it out.")
        first, second = self.expand(left), self.expand(right)
        if not first or not second:
            return {} if symbol in (":", "in") else first | second
        if symbol == "in":
            # As in R, and unlike formulaic, this brings no main effect of the outer factor.
            outer = reduce(mul, second)
            return dict.fromkeys(outer * term for term in first)
        if len(first) * len(second) + (len(first) + len(second)) * (symbol == "*") > MAX_COLUMNS:
            raise too_many_columns(f"{_abridged(first)}{symbol}{_abridged(second)}", MAX_COLUMNS + 1)
        return dict.fromkeys(node.operator.to_terms(OrderedSet(first), OrderedSet(second)))

    def add(self, node: Any) -> Terms:
        terms: Terms = {}
        for sign, operand in _summands(node):
            found = self.expand(operand)
            if sign == "+":
                terms.update(found)
                continue
            self.removed.extend(found)
            if found and not found.keys() & terms.keys():
                self.check_absent(self.products(found), terms)
            for term in found:
                terms.pop(term, None)
        return terms

    def check_absent(self, absent: list[tuple[Any, ...]], terms: Terms) -> None:
        """Refuse to remove an absent term in an update, or to subtract an offset."""
        for term in absent:
            if self.is_update:
                hint = suggestion(spell(term), map(spell, self.products(terms)))
                raise OrdformulaError(f"The formula has no term {spell(term)!r} to remove. {hint}")
            is_settled = self.dot is not None or self.n_dots == 0
            if is_settled and isinstance(term[0], Atom) and term[0].calls("offset"):
                raise OrdformulaError(f"To subtract {spell(term)}, put the sign inside: + offset(-x).")

    def power(self, node: Any, exponent: Any) -> Terms:
        n_dots = self.n_dots
        base = self.expand(node)
        if not isinstance(exponent, Token) or not re.fullmatch(r"[1-9]\d{0,5}", exponent.token):
            raise OrdformulaError(
                f"In {self.text!r}, ^ takes a whole number and crosses terms. For a power write I(x^0.5)."
            )
        degree = min(int(exponent.token), len(base))
        if len(base) == 1 and exponent.token != "1" and n_dots == self.n_dots:
            term = next(iter(base))
            raise OrdformulaError(
                f"{term}^{exponent} is just {term} in a formula. Write I({term}^{exponent})."
            )
        n_terms = 0
        for size in range(1, degree + 1):
            if (n_terms := n_terms + math.comb(len(base), size)) > MAX_COLUMNS:
                raise too_many_columns(f"{_abridged(base)}^{exponent}", n_terms)
        chosen = (terms for size in range(1, degree + 1) for terms in combinations(base, size))
        return dict.fromkeys(reduce(mul, terms) for terms in chosen)

    def bars(self, left: Any, right: Any, is_correlated: bool) -> Terms:
        slopes, groups = self.products(self.expand(left)), self.products(self.expand(right))
        has_intercept = True
        for sign, operand in _summands(left):
            if _word(operand) in ("0", "1"):
                has_intercept = (sign == "+") == (_word(operand) == "1")
        items = [item for term in slopes + groups for item in term]
        if not groups or not (slopes or has_intercept) or any(isinstance(item, Bar) for item in items):
            raise OrdformulaError(f"In {self.text!r}, write a random term as (1 | g) or (1 + x | g).")
        shapes = [(has_intercept, tuple(slopes))]
        if not is_correlated:
            shapes = [(True, ())] * has_intercept + [(False, (slope,)) for slope in slopes]
        return {self.term([Bar(*shape, group)]): None for group in groups for shape in shapes}


def _abridged(terms: Terms) -> str:
    shown = " + ".join([*map(str, list(terms)[:3]), *["..."] * (len(terms) > 3)])
    return f"({shown})" if len(terms) > 1 else shown


def _word(node: Any) -> str | None:
    return node.token if isinstance(node, Token) else None


def _summands(node: Any) -> list[tuple[str, Any]]:
    """The signed operands of a sum, found without recursion: a formula may have thousands."""
    found = []
    while isinstance(node, ASTNode) and node.operator.symbol in "+-":
        *rest, last = node.args
        found.append((node.operator.symbol, last))
        if not rest:
            return found[::-1]
        node = rest[0]
    return [("+", node), *found[::-1]]


def _sides(text: str) -> tuple[list[Token], list[Token]]:
    tokens = list(scan(text))
    opened: list[int] = []
    tilde = -1
    for index, token in enumerate(tokens):
        place, before = token.source_start or 0, tokens[index - 1] if index else None
        is_word = token.kind in (Token.Kind.NAME, Token.Kind.PYTHON, Token.Kind.VALUE)
        needs_term = before is None or before.kind is Token.Kind.OPERATOR or before.token == "("
        if token.token == "~" and (tilde >= 0 or opened):
            raise syntax_error(text, place, "a formula has one ~, between the response and the terms.")
        if needs_term and not is_word and token.token not in ("(", "+", "-", "~"):
            raise syntax_error(text, place, "a term is missing here.")
        if needs_term and token.token in "+-" and before and before.token not in ("~", "(", "+"):
            raise syntax_error(text, place, "a term is missing here.")
        if token.token in ("|", "||") and not opened:
            raise syntax_error(text, place, "a random term needs brackets, as in (1 | g).")
        if token.token == "~":
            tilde = index
        elif token.token == "(":
            opened.append(place)
        elif token.token == ")":
            if not opened:
                raise syntax_error(text, place, "this bracket was never opened.")
            opened.pop()
    if opened:
        raise syntax_error(text, opened[-1], "this bracket is never closed.")
    if not tokens or tokens[-1].kind is Token.Kind.OPERATOR:
        raise syntax_error(text, len(text.rstrip()), "a term is missing here. For no predictors write 1.")
    # In "x + -1" the minus sign must act on all that precedes it.
    right = tokens[tilde + 1 :]
    right = [one for one, after in zip(right, [*right[1:], None], strict=True) if (one, after) != ("+", "-")]
    return tokens[: max(tilde, 0)], right


def parse(text: object, dot: tuple[str, ...] | None = None) -> Parsed:
    """Read a formula. `dot` names the columns that `.` stands for."""
    if not isinstance(text, str):
        raise OrdformulaError(f'A formula is text, such as "y ~ x" or "~ x", not {type(text).__name__}.')
    return _parse(text, dot)


@lru_cache(maxsize=256)
def _parse(text: str, dot: tuple[str, ...] | None) -> Parsed:
    terms = None if dot is None else tuple((column_atom(name),) for name in dot)
    try:
        return _TermExpander(text, terms).read()
    except RecursionError:
        raise OrdformulaError("The formula is nested too deeply. Write it with fewer brackets.") from None


def update_formula(old: str, change: str) -> str:
    """Apply a change such as ". ~ . - x" or "~ . + z", where a dot stands for that side of `old`."""
    before = parse(old)
    response = parse(change).response
    if response is None or response.column == ".":
        response = before.response
    if before.has_dot:
        # Which columns the old dot covers is unknown here, so it stays in the text.
        old_right = old[_sides(old)[1][0].source_start :]
        right = " ".join(
            {".": f"({old_right})", "in": "%in%"}.get(token.token, token.token) for token in _sides(change)[1]
        )
    else:
        dot: Any = (*before.terms, *((offset,) for offset in before.offsets), *before.bars)
        right = _TermExpander(change, dot, is_update=True).read().spell()
    return f"{response.source} ~ {right}" if response else f"~ {right}"
