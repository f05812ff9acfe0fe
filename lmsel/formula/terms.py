"""R's term algebra: from a syntax tree to an ordered set of terms, and how each is coded."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lmsel.errors import LmselError, warn
from lmsel.formula.nodes import Call, Chain, Dot, Group, Literal, Name, Node, Unary, names_in
from lmsel.formula.syntax import formula_text, parse_formula

MAX_TERMS = 250_000
MAX_ORDER = 100
_MAX_WORK = 8 * MAX_TERMS  # terms formed on the way, repeats included

type Term = frozenset[str]
"""The texts of the variables that a term multiplies."""

type _Terms = dict[Term, None]  # an ordered set
_NONE: frozenset[str] = frozenset()


class CodedTerm(NamedTuple):
    """A term, and those of its factors that get all their dummies in place of contrasts."""

    term: Term
    dummies: frozenset[str] = _NONE


@dataclass(frozen=True, eq=False)
class Formula:
    """A response and terms in R's order, with ``.`` and all operators expanded.

    `variables` holds every variable that was mentioned, in order of appearance: that order
    decides whether an interaction is called ``a:b`` or ``b:a``. The response comes first.
    """

    response: Node | None
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[str, ...]
    variables: Mapping[str, Node]
    written: str | None = None

    @cached_property
    def _positions(self) -> dict[str, int]:
        positions = {text: position for position, text in enumerate(self.variables)}
        return positions | {self.response.text: -1} if self.response else positions

    def ordered(self, term: Term) -> Sequence[str]:
        """Give a term's variables in the formula's order."""
        return [*term] if len(term) == 1 else sorted(term, key=self._positions.__getitem__)

    def label(self, term: Term) -> str:
        return ":".join(self.ordered(term))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(self.label, self.terms))

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The variables that some term uses."""
        return tuple(filter(_NONE.union(*self.terms).__contains__, self.variables))

    @cached_property
    def text(self) -> str:
        if self.written:
            return self.written
        right = " + ".join([*self.labels, *self.offsets]) or "1"
        left = f"{self.response.text} " if self.response else ""
        return f"{left}~ {right}{'' if self.intercept else ' - 1'}"

    def with_terms(self, terms: Iterable[Term], source: Formula | None = None) -> Formula:
        """Give the formula with other terms, as if it were written out and read again.

        Variables that this formula lacks are taken from `source`.
        """
        known = {**self.variables, **source.variables} if source else self.variables
        position = {text: place for place, text in enumerate(known)}.__getitem__
        ordered = tuple(sorted(terms, key=len))
        texts = [text for term in ordered for text in sorted(term, key=position)]
        variables = {text: known[text] for text in (*texts, *self.offsets)}
        return Formula(self.response, ordered, self.intercept, self.offsets, variables)


def read_formula(formula: object, columns: tuple[str, ...], old: Formula | None = None) -> Formula:
    """Expand a formula. ``.`` stands for the other `columns`, or for that side of `old`."""
    text = formula_text(formula)
    result = _expand(text, columns, old) if old else _expand_cached(text, columns, None)
    echo = frozenset([result.response.text]) if result.response else None
    if echo in result.terms:
        warn(f"The response {min(echo)} is also among the predictors, and was dropped from them.")
        return result.with_terms(term for term in result.terms if term != echo)
    return result


def _expand(text: str, columns: tuple[str, ...], old: Formula | None) -> Formula:
    left, right = parse_formula(text)
    if old and old.response:
        left = _substitute(left or Dot(), old.response)
    algebra = _Algebra(left, columns, old)
    found = algebra.expand(right)
    offsets = [
        text
        for text, node in algebra.variables.items()
        if isinstance(node, Call) and node.function == "offset"
    ]
    # Crossing terms with an offset, as ``.^2`` does, leaves the offset as it was.
    for offset in offsets:
        if frozenset([offset]) not in found and any(offset in term for term in found):
            raise LmselError("An offset stands alone in a formula, not in an interaction.")
    terms = [term for term in found if term.isdisjoint(offsets)] if offsets else found
    written = f"{left.text} ~ {right.text}" if left else f"~ {right.text}"
    return Formula(
        left,
        tuple(sorted(terms, key=len)),
        algebra.intercept,
        tuple(text for text in offsets if frozenset([text]) in found),
        algebra.variables,
        None if algebra.used_dot else written,
    )


_expand_cached = functools.lru_cache(maxsize=32)(_expand)


def _substitute(node: Node, response: Node) -> Node:
    """Put the old response in place of each dot, as in ``log(.) ~ .``."""
    match node:
        case Dot():
            return response
        case Call():
            return Call(node.function, [(k, _substitute(a, response)) for k, a in node.arguments])
        case Group():
            return Group(_substitute(node.inner, response))
    operand = Group(response) if isinstance(response, Chain) else response
    match node:
        case Unary():
            return Unary(node.operator, _substitute(node.operand, operand))
        case Chain():
            links = [(operator, _substitute(link, operand)) for operator, link in node.links]
            return Chain(_substitute(node.first, operand), links)
    return node


class _Algebra:
    """One walk over a right-hand side, noting the intercept and variables on the way."""

    def __init__(self, left: Node | None, columns: tuple[str, ...], old: Formula | None) -> None:
        self.left, self.columns, self.old = left, columns, old
        self.variables: dict[str, Node] = {}
        self.intercept = True
        self.used_dot = False
        self.work = 0

    def expand(self, node: Node, adding: bool = True) -> _Terms:
        match node:
            case Group():
                return self.expand(node.inner, adding)
            case Dot():
                self._spend(len(self.old.terms if self.old else self.columns))
                return self._dot(adding)
            case Literal(value=float() | bool() as value) if value in (0, 1):
                self.intercept = bool(value) == adding
                return {}
            case Unary(operator="+" | "-"):
                terms = self.expand(node.operand, adding == (node.operator == "+"))
                return terms if node.operator == "+" else {}
            case Chain() if node.links[0][0] in ("+", "-", ":", "*", "/", "^", "%in%"):
                terms = self.expand(node.first, adding)
                for operator, operand in node.links:
                    terms = self._combine(terms, operator, operand, adding)
                    _check_size(len(terms))
                return terms
            case Literal():
                raise LmselError(
                    f"{node.text} is not a term. Arithmetic goes inside I(), as in I(2 * x), and "
                    "an unusual column name in backticks, as in `2020`."
                )
            case Chain() if node.links[0][0] == "|":
                raise LmselError(
                    f"Random effects such as ({node.text}) are not supported. For a logical "
                    "'or', write it inside I()."
                )
        self.variables.setdefault(node.text, node)
        return {frozenset([node.text]): None}

    def _dot(self, adding: bool) -> _Terms:
        self.used_dot = True
        if self.old:
            if not self.old.intercept:
                self.intercept = not adding
            for text in (*self.old.predictors, *self.old.offsets):
                self.variables.setdefault(text, self.old.variables[text])
            return dict.fromkeys([*self.old.terms, *(frozenset([o]) for o in self.old.offsets)])
        return self._other_columns.copy()

    @cached_property
    def _other_columns(self) -> _Terms:
        taken = set(names_in(self.left)) if self.left else set()
        nodes = [Name.of(name) for name in self.columns if name not in taken]
        _check_size(len(nodes))
        self.variables.update((node.text, node) for node in nodes)
        return {frozenset([node.text]): None for node in nodes}

    def _combine(self, left: _Terms, operator: str, operand: Node, adding: bool) -> _Terms:
        if operator == "^":
            return self._power(left, operand)
        right = self.expand(operand, adding != (operator == "-"))
        match operator:
            case "+":
                left.update(right)
                return left
            case "-":
                for term in right:
                    left.pop(term, None)
                return left
            case ":":
                return self._products(left, right)
            case "*":
                self._spend(len(left))
                return left | right | self._products(left, right)
            case "/":
                self._spend(len(left))
                return left | self._products([_NONE.union(*left)], right)
            case "%in%":
                return self._products(left, [_NONE.union(*right)])
        raise LmselError(f"{operator} is arithmetic: write it inside I().")

    def _products(self, left: Collection[Term], right: Collection[Term]) -> _Terms:
        self._spend(len(left) * len(right))
        # The longest pair is looked at first, since many long products would fill the memory.
        _check_order([max(left, key=len, default=_NONE) | max(right, key=len, default=_NONE)])
        products = dict.fromkeys(first | second for first in left for second in right)
        _check_order(products)
        return products

    def _power(self, terms: _Terms, exponent: Node) -> _Terms:
        while isinstance(exponent, Group):
            exponent = exponent.inner
        order = exponent.value if isinstance(exponent, Literal) else None
        if not isinstance(order, float) or not order.is_integer() or order < 1:
            raise LmselError(
                f"In a formula, ^ sets the order of interactions, so {exponent.text} must be a "
                "positive whole number. A power goes inside I(), as in I(x^0.5)."
            )
        result = terms
        for _ in range(min(int(order) - 1, len(terms))):
            result = self._products(terms, result)
        return result

    def _spend(self, count: int) -> None:
        self.work += count
        _check_size(self.work, _MAX_WORK)


def _check_size(count: int, limit: int = MAX_TERMS) -> None:
    if count > limit:
        raise LmselError(f"The formula expands past the limit of {MAX_TERMS:,} terms.")


def _check_order(terms: Iterable[Term]) -> None:
    if max(map(len, terms), default=0) > MAX_ORDER:
        raise LmselError(f"An interaction has more variables than the limit of {MAX_ORDER}.")


def code_terms(
    formula: Formula, terms: Sequence[Term], is_factor: Callable[[str], bool]
) -> tuple[CodedTerm, ...]:
    """Decide, for each factor in each term, between contrasts and all dummies.

    A factor gets contrasts if the rest of its term is empty or lies within an earlier term.
    Without an intercept, the first factor gets all dummies.
    """
    coded = []
    earlier: set[Term] = set()
    holding: defaultdict[str, list[Term]] = defaultdict(list)
    needs_constant = not formula.intercept
    for term in terms:
        dummies = []
        for text in filter(is_factor, formula.ordered(term)):
            rest = term - {text}
            covered = not rest or rest in earlier or any(map(rest.issubset, holding[min(rest)]))
            if needs_constant or not covered:
                dummies.append(text)
            needs_constant = False
        coded.append(CodedTerm(term, frozenset(dummies)))
        earlier.add(term)
        for text in term:
            holding[text].append(term)
    return tuple(coded)


def margins(terms: Collection[Term]) -> dict[Term, list[Term]]:
    """Give, for each term, the other terms that it contains."""
    holding: defaultdict[str, set[Term]] = defaultdict(set)
    for term in terms:
        for text in term:
            holding[text].add(term)
    result: dict[Term, list[Term]] = {term: [] for term in terms}
    for term in terms:
        for container in set.intersection(*(holding[text] for text in term)) - {term}:
            result[container].append(term)
    return result
