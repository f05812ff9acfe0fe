"""Parse formula text with R's grammar. Nothing here evaluates anything."""

import functools
import re
from typing import Any, NamedTuple, NoReturn

from lmsel.errors import LmselError
from lmsel.formula.nodes import (
    Call,
    Chain,
    Dot,
    Group,
    Literal,
    Name,
    Node,
    Unary,
    number_text,
    quote,
)

MAX_NESTING = 60
MAX_CHARACTERS = 5_000_000

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<name>[\w.]+)
      | (?P<quoted>`(?:[^`\\]|\\.)*`)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<symbol>%in%|%/%|%%|\*\*|[<>=!]=|&&|\|\||\S)""",
    re.VERBOSE | re.DOTALL,
)
_PRECEDENCE = {
    operator: level
    for level, operators in enumerate(
        ["|", "&", "", "< <= > >= == !=", "+ -", "* /", "%in% %% %/%", ":", "", "^"], start=1
    )
    for operator in operators.split()
}
_PREFIX_PRECEDENCE = {"!": 3, "+": 9, "-": 9}
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}
_KEYWORDS = {
    "TRUE": Literal(True, "TRUE"),
    "True": Literal(True, "TRUE"),
    "FALSE": Literal(False, "FALSE"),
    "False": Literal(False, "FALSE"),
    "NULL": Literal(None, "NULL"),
    "None": Literal(None, "NULL"),
    "NA": Literal(float("nan"), "NA"),
    "NaN": Literal(float("nan"), "NaN"),
    "Inf": Literal(float("inf"), "Inf"),
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Sides(NamedTuple):
    """What stands on each side of the ``~``."""

    left: Node | None
    right: Node


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


@functools.lru_cache(maxsize=128)
def parse_formula(text: str) -> Sides:
    """Parse ``left ~ right``. The left side, and then the tilde too, may be absent."""
    parser = _Parser(text)
    left = None
    if not parser.accept("~"):
        left = parser.expression()
        if not parser.accept("~"):
            parser.finish()
            return Sides(None, left)
    right = parser.expression()
    parser.finish()
    return Sides(left, right)


def parse_expression(text: str) -> Node:
    """Parse an R expression, such as ``age > 40 & sex == 1``."""
    parser = _Parser(text)
    node = parser.expression()
    parser.finish()
    return node


def formula_text(formula: object) -> str:
    """Give the text of a formula that is a string or a `formulaic.Formula`."""
    if isinstance(formula, str):
        return formula
    if not type(formula).__module__.startswith("formulaic"):
        raise LmselError(f"A formula is text such as 'y ~ x', not a {type(formula).__name__}.")
    parsed: Any = formula
    left = " + ".join(_formulaic_terms(getattr(parsed, "lhs", [])))
    right = _formulaic_terms(getattr(parsed, "rhs", parsed))
    kept = " + ".join(term for term in right if term != "1") or "1"
    return f"{left} ~ {kept}{'' if '1' in right else ' - 1'}"


def _formulaic_terms(side: Any) -> list[str]:
    def spell(factor: Any) -> str:
        if factor.eval_method.value == "lookup":
            return Name.of(factor.expr).text
        node = parse_expression(factor.expr)
        return node.text if isinstance(node, Call | Literal) else f"I({node.text})"

    if isinstance(side, tuple):
        raise LmselError("A formula in several parts, joined by '|', is not supported.")
    return [":".join(map(spell, term.factors)) for term in side]


class _Parser:
    """Precedence climbing over a list of tokens."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_CHARACTERS:
            raise LmselError(
                f"The formula is longer than the limit of {MAX_CHARACTERS:,} characters."
            )
        self.source = source
        self.matches = _TOKEN.finditer(source)
        self.depth = self.deepest = 0
        self.token = self._read()

    def _read(self) -> _Token:
        match = next(self.matches, None)
        if match is None:
            return _Token("end", "", len(self.source.rstrip()))
        return _Token(match.lastgroup or "", _SYNONYMS.get(match[0], match[0]), match.start())

    def advance(self) -> _Token:
        token, self.token = self.token, self._read()
        return token

    def accept(self, symbol: str) -> bool:
        found = self.token.text == symbol
        if found:
            self.advance()
        return found

    def finish(self) -> None:
        if self.token.kind != "end":
            self._unexpected(self.token)

    def expression(self, floor: int = 1) -> Node:
        """Parse operators that bind at least as tightly as `floor`."""
        self.depth += 1
        outer, self.deepest = self.deepest, self.depth
        node = self._operand()
        while (level := _PRECEDENCE.get(self.token.text, 0)) >= floor:
            self.deepest += 1  # all that was read so far moves one level down the tree
            self._check_depth(self.deepest, self.token)
            links = []
            while _PRECEDENCE.get(self.token.text) == level:
                operator = self.advance().text
                # Only the power binds to the right.
                links.append((operator, self.expression(level + (operator != "^"))))
            node = Chain(node, links)
        self.depth -= 1
        self.deepest = max(self.deepest, outer)
        return node

    def _check_depth(self, depth: int, token: _Token) -> None:
        if depth > MAX_NESTING:
            self._fail(f"The formula is nested past the limit of {MAX_NESTING} levels.", token)

    def _operand(self) -> Node:
        token = self.advance()
        self._check_depth(self.depth, token)
        if token.kind == "name":
            if self.token.text == "(":
                return self._call(token)
            return Dot() if token.text == "." else _KEYWORDS.get(token.text) or Name.of(token.text)
        if token.kind == "quoted":
            return Name.of(_unquote(token.text))
        if token.kind == "string":
            return Literal(_unquote(token.text), quote(_unquote(token.text), '"'))
        if token.kind == "number":
            value = float(token.text.removesuffix("L"))
            return Literal(value, number_text(value))
        if token.text in _PREFIX_PRECEDENCE:
            return Unary(token.text, self.expression(_PREFIX_PRECEDENCE[token.text]))
        if token.text == "[":
            return Call("c", self._arguments(token))
        if token.kind == "end":
            self._fail("The formula ends too soon.", token)
        if token.text not in _CLOSERS:
            self._fail(f"Expected a name, a number or a bracket, not {token.text!r}.", token)
        inner = self.expression()
        self._close(token)
        return Group(inner) if token.text == "(" else Call("I", [(None, inner)])

    def _call(self, function: _Token) -> Node:
        arguments = self._arguments(self.advance())
        match function.text, arguments:
            case "Q", [(None, Literal(value=str() as name))]:
                return Name.of(name)
        return Call(function.text, arguments)

    def _arguments(self, opener: _Token) -> list[tuple[str | None, Node]]:
        arguments: list[tuple[str | None, Node]] = []
        while self.token.text != _CLOSERS[opener.text] and self.token.kind != "end":
            node = self.expression()
            if isinstance(node, Name) and self.accept("="):
                arguments.append((node.name, self.expression()))
            else:
                arguments.append((None, node))
            if not self.accept(","):
                break
        self._close(opener)
        return arguments

    def _close(self, opener: _Token) -> None:
        if self.token.kind == "end":
            self._fail("This bracket is never closed.", opener)
        if not self.accept(_CLOSERS[opener.text]):
            self._unexpected(self.token)

    def _unexpected(self, token: _Token) -> NoReturn:
        if token.text in _CLOSERS.values():
            self._fail("This bracket was never opened.", token)
        if token.text == "~":
            self._fail("A formula has one '~', outside all brackets.", token)
        self._fail(
            f"Unexpected {token.text!r}. An operator may be missing; a column name with spaces, "
            "symbols or a leading digit goes in backticks, as in `Lot Area`.",
            token,
        )

    def _fail(self, problem: str, token: _Token) -> NoReturn:
        start = max(token.start - 60, 0)
        excerpt = re.sub(r"\s", " ", self.source[start : token.start + 30])
        raise LmselError(f"{problem}\n    {excerpt}\n    {' ' * (token.start - start)}^")


def _unquote(text: str) -> str:
    escapes = {"n": "\n", "t": "\t"}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), text[1:-1])
