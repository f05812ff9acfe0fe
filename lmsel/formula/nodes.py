"""The syntax tree of a formula. Every node knows its text, spelt as R would print it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

type Node = Name | Literal | Dot | Call | Unary | Chain | Group

_PLAIN_NAME = re.compile(r"(?:[^\W\d_]|\.(?!\d|$))[\w.]*")
_RESERVED = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "next", "break", "in"}
    | {"TRUE", "FALSE", "NULL", "Inf", "NaN", "NA", "True", "False", "None"}
)
_UNSPACED = frozenset({"^", ":", "/", "%%", "%/%"})


@dataclass(slots=True)
class Name:
    """A column, or a constant from `env`."""

    name: str
    text: str

    @classmethod
    def of(cls, name: str) -> Name:
        plain = _PLAIN_NAME.fullmatch(name) and name not in _RESERVED
        return cls(name, name if plain else quote(name, "`"))


@dataclass(slots=True)
class Literal:
    """A number, a string, a truth value or NULL."""

    value: float | str | bool | None
    text: str


@dataclass(slots=True)
class Dot:
    """The ``.`` that stands for the other columns, or for the old formula in an update."""

    text: str = "."


class Call:
    """A function and its arguments, each with its keyword if it has one."""

    def __init__(self, function: str, arguments: list[tuple[str | None, Node]]) -> None:
        self.function, self.arguments = function, arguments
        parts = (f"{key} = {node.text}" if key else node.text for key, node in arguments)
        self.text: str = f"{function}({', '.join(parts)})"


class Unary:
    """A prefix operator."""

    def __init__(self, operator: str, operand: Node) -> None:
        self.operator, self.operand = operator, operand
        self.text: str = operator + operand.text


class Chain:
    """Binary operators of one precedence, applied from the left.

    It is flat so that a sum of ten thousand terms needs no deep recursion.
    """

    def __init__(self, first: Node, links: list[tuple[str, Node]]) -> None:
        self.first, self.links = first, links
        self.text: str = first.text + "".join(
            operator + node.text if operator in _UNSPACED else f" {operator} {node.text}"
            for operator, node in links
        )


class Group:
    """Round brackets."""

    def __init__(self, inner: Node) -> None:
        self.inner = inner
        self.text: str = f"({inner.text})"


def names_in(node: Node) -> Iterator[str]:
    """Yield the names that an expression reads; functions are a namespace of their own."""
    match node:
        case Name():
            yield node.name
        case Call(arguments=parts) | Chain(links=parts):
            if isinstance(node, Chain):
                yield from names_in(node.first)
            for _, part in parts:
                yield from names_in(part)
        case Unary(operand=inner) | Group(inner=inner):
            yield from names_in(inner)


def quote(text: str, mark: str) -> str:
    """Put text between quotation marks or backticks, so that it parses back to itself."""
    escaped = text.replace("\\", "\\\\").replace(mark, "\\" + mark)
    return mark + escaped.replace("\n", "\\n").replace("\t", "\\t") + mark


def number_text(value: float) -> str:
    """Spell a number as R does: 15 digits at most, in the shorter of the two notations."""
    if value != value or abs(value) == float("inf"):
        return "NaN" if value != value else "Inf" if value > 0 else "-Inf"
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    fixed, scientific = f"{value + 0.0:.{max(decimals, 0)}f}", f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific
