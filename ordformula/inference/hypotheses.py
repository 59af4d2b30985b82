"""Reads linear hypotheses, such as "x = 2*z = 0". The text is never run as Python."""

import re
from collections.abc import Mapping
from typing import Any

from ordformula.errors import OrdformulaError, unknown
from ordformula.fitted.model import FittedModel

CONSTANT = -1
# Coefficients by parameter position, with the constant term under CONSTANT.
Form = dict[int, float]

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_OPERAND_END = re.compile(r"(?<!\s)(?=\s*(?:[-+*/=),]|$))")
_DEEPEST = 50


def shown_names(fit: FittedModel) -> dict[str, int]:
    return {name: at for at, name in enumerate(fit.layout.names) if not fit.hidden[at]}


def shown_position(fit: FittedModel, name: Any) -> int:
    """The position of a parameter that users can see."""
    if isinstance(name, str) and name in fit.index:
        position = fit.index.get_loc(name)
        if not fit.hidden[position]:
            return int(position)
    raise unknown("parameter", name, reversed(shown_names(fit)))


def parse_hypothesis(text: str, names: Mapping[str, int]) -> list[Form]:
    """The forms that the hypothesis sets to zero. A side with no equals sign is itself set to zero."""
    return _Parser(text, names).restrictions()


def _combine(first: Form, second: Form, sign: float) -> Form:
    return {key: first.get(key, 0) + sign * second.get(key, 0) for key in first | second}


class _Parser:
    """Recursive descent. Names may hold any character, so the longest known one is taken first."""

    def __init__(self, text: str, names: Mapping[str, int]) -> None:
        self.text, self.names, self.at = text.strip(), names, 0
        self.longest = max(map(len, names), default=0) + 2

    def restrictions(self) -> list[Form]:
        found = self._chain()
        while self._take(","):
            found += self._chain()
        if self.at < len(self.text):
            raise self._error(f"cannot be read from {self.text[self.at :]!r} on")
        return found

    def _chain(self) -> list[Form]:
        sides = [self._sum(0)]
        while self._take("==", "="):
            sides.append(self._sum(0))
        return [_combine(side, sides[-1], -1) for side in sides[:-1]] or sides

    def _sum(self, depth: int) -> Form:
        form = self._product(depth)
        while sign := self._take("+", "-"):
            form = _combine(form, self._product(depth), 1 if sign == "+" else -1)
        return form

    def _product(self, depth: int) -> Form:
        form = self._operand(depth)
        while operator := self._take("*", "/"):
            other = self._operand(depth)
            if operator == "*" and form.keys() == {CONSTANT}:
                form, other = other, form
            if other.keys() != {CONSTANT}:
                raise self._error("is not linear in the parameters")
            if operator == "/" and other[CONSTANT] == 0:
                raise self._error("divides by zero")
            form = _combine({}, form, other[CONSTANT] if operator == "*" else 1 / other[CONSTANT])
        return form

    def _operand(self, depth: int) -> Form:
        if depth > _DEEPEST:
            raise self._error(f"is nested more than {_DEEPEST} deep")
        self._take()
        start, number = self.at, _NUMBER.match(self.text, self.at)
        ends = _OPERAND_END.finditer(self.text, start + 1, start + self.longest + 1)
        stops = [match.start() for match in ends if _OPERAND_END.match(self.text, match.start())]
        for end in reversed(stops):
            name = self.text[start:end]
            if name not in self.names and name.startswith("`") and name.endswith("`"):
                name = name[1:-1]
            if name in self.names and not (number and number.end() == end):
                self.at = end
                return {self.names[name]: 1.0}
        if number and _OPERAND_END.match(self.text, number.end()):
            self.at = number.end()
            return {CONSTANT: float(number.group())}
        if sign := self._take("+", "-"):
            return _combine({}, self._operand(depth + 1), 1 if sign == "+" else -1)
        if self._take("("):
            form = self._sum(depth + 1)
            if not self._take(")"):
                raise self._error("lacks a closing bracket")
            return form
        raise self._unknown_name()

    def _take(self, *symbols: str) -> str:
        """Pass any spaces, then the first of the symbols that stands here."""
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        symbol = next((symbol for symbol in symbols if self.text.startswith(symbol, self.at)), "")
        self.at += len(symbol)
        return symbol

    def _unknown_name(self) -> OrdformulaError:
        """The error for what stands here, up to the next operator outside brackets."""
        end, depth = self.at, 0
        while end < len(self.text) and (depth or self.text[end] not in "+-*/=),"):
            depth += (self.text[end] in "([") - (self.text[end] in ")]")
            end += 1
        if not (name := self.text[self.at : end].strip()):
            return self._error("lacks a parameter or a number")
        if "<" in name or ">" in name or name.endswith("!"):
            return self._error(f"has {name!r}, which is no parameter, and only equalities can be tested")
        return unknown("parameter", name, reversed(list(self.names)))

    def _error(self, fault: str) -> OrdformulaError:
        return OrdformulaError(
            f"The hypothesis {self.text!r} {fault}. Write it like 'x = 0', 'x = z = 0' or '2*x - z = 1'."
        )
