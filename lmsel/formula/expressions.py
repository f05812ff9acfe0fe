"""Evaluate a formula's variables from the function table, remembering what they learn."""

import numbers
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmsel.display import abridged
from lmsel.errors import LmselError, suggestion
from lmsel.formula.functions import (
    CONSTANTS,
    FACTOR_MAKERS,
    FUNCTIONS,
    LEARNERS,
    OPERATORS,
    PREFIX_OPERATORS,
    cbind,
    row_labels,
)
from lmsel.formula.nodes import Call, Chain, Group, Literal, Name, Node, Unary
from lmsel.formula.table import Table, read_column
from lmsel.formula.times import TIME_TYPES, Clock, Times
from lmsel.formula.transforms import Transform, as_factor
from lmsel.formula.values import PER_ROW, Column, Factor, Matrix, is_missing, numeric, take
from lmsel.numerics.arrays import Ints

type Memory = dict[str, Any]
"""What an expression learned, by the text of each part: transforms, constants, columns' kinds."""
type Learner = Callable[[Call, str], Callable[..., Transform]]
"""Gives, for a call and its name in `LEARNERS`, the function that learns from its arguments."""


class Env(dict[str, Any]):
    """The user's constants and functions. A pickle holds only those that an expression used."""

    def __init__(self, *entries: Any) -> None:
        super().__init__(*entries)
        self.used: set[str] = set()

    def use(self, name: str) -> Any:
        self.used.add(name)
        return self[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return Env, ({name: self[name] for name in self.used},), vars(self)


class Variable(NamedTuple):
    """An expression's value on every row of a table, and what it learned on the way."""

    node: Node
    values: Column
    memory: Memory

    @property
    def adaptive(self) -> bool:
        """Whether other training rows would give other values."""
        return any(getattr(part, "adaptive", False) for part in self.memory.values())

    @property
    def keeps_span(self) -> bool:
        """Whether other training rows would only give other combinations of it and a constant."""
        return all(
            text == self.node.text and part.keeps_span
            for text, part in self.memory.items()
            if getattr(part, "adaptive", False)
        )

    @property
    def learned(self) -> Memory:
        """The memory, with no training rows."""
        return {
            text: part.without_rows() if isinstance(part, Transform) else part
            for text, part in self.memory.items()
        }


def evaluate(
    node: Node,
    table: Table,
    env: Env,
    *,
    learn_on: Ints | None = None,
    recall: Memory | None = None,
    learner: Learner = lambda call, name: LEARNERS[name],
) -> Variable:
    """Evaluate on all rows, learning from the rows `learn_on` or reusing what `recall` holds."""
    if not recall and isinstance(node, Name) and node.name in table:
        if type(column := table.timed(node.name)) is np.ndarray:
            return Variable(node, column, {})
        if recall is None:
            return Variable(node, table[node.name], {node.text: _kind(column)})
    evaluator = _Evaluator(table, env, learn_on, learner, recall or {}, recall is None)
    with np.errstate(all="ignore"):
        values = evaluator.value(node)
    if not isinstance(values, PER_ROW):
        raise LmselError(
            f"{node.text} is a constant, not a column. Values that vary by row belong in the data."
        )
    plain = numeric(values) if isinstance(values, Times) else values
    return Variable(node, plain, evaluator.memory)


def _kind(column: Column) -> Factor | Clock | None:
    """Give what new data must match: a factor without rows, a clock, or None for plain numbers."""
    if isinstance(column, Factor):
        return Factor(column.codes[:0].copy(), column.levels, column.kind, column.ordered)
    return column.clock if isinstance(column, Times) else None


@dataclass(frozen=True)
class _Constant:
    value: Any


class ExpressionError(LmselError):
    """An error that already names the expression where it arose."""


@dataclass
class _Evaluator:
    table: Table
    env: Env
    learn_on: Ints | None
    learner: Learner
    memory: Memory
    learning: bool

    def value(self, node: Node) -> Any:
        match node:
            case Name():
                return self._name(node)
            case Literal():
                return node.value
            case Group():
                return self.value(node.inner)
        try:
            return self._compute(node)
        except ExpressionError:
            raise
        except (ValueError, TypeError, ArithmeticError, AttributeError, IndexError) as error:
            # Python names the function as it is defined, which is not what the formula calls it.
            reason = re.sub(r"^\S+\(\) (?=takes|got|missing)", "The function ", str(error))
            reason = reason.replace("function missing", "function is missing")
            raise ExpressionError(f"In {abridged(node.text)}: {reason}") from error

    def _compute(self, node: Node) -> Any:
        match node:
            case Call():
                return self._call(node)
            case Unary():
                return PREFIX_OPERATORS[node.operator](self.value(node.operand))
            case Chain():
                result = self.value(node.first)
                for operator, operand in node.links:
                    result = OPERATORS[operator](result, self.value(operand))
                return result
        raise LmselError("A dot stands for terms, and cannot be part of an expression.")

    def _name(self, node: Name) -> Any:
        known = self.memory.get(node.text)
        if isinstance(known, _Constant):
            return known.value
        if not self.learning:
            read = self.table.exact if isinstance(known, Factor) else self.table.timed
            return _conform(read(node.name), known, node.name)
        if node.name not in self.table and (node.name in self.env or node.name in CONSTANTS):
            value = _constant(
                self.env.use(node.name) if node.name in self.env else CONSTANTS[node.name]
            )
            self.memory[node.text] = _Constant(value)
            return value
        column = self.table.timed(node.name)
        if (kind := _kind(column)) is not None:
            self.memory[node.text] = kind
        return column

    def _call(self, node: Call) -> Any:
        name = node.function if node.function in self.env else _table_name(node.function)
        if not (callable(self.env.get(name)) or name in FUNCTIONS or name in (*LEARNERS, "cbind")):
            hint = suggestion(name, [*FUNCTIONS, *LEARNERS, *map(str, self.env)])
            raise LmselError(f"Unknown function {name!r}.{hint} Your own go in env={{...}}.")
        values = [self.value(argument) for _, argument in node.arguments]
        if name in (*FACTOR_MAKERS, "addNA") and name not in self.env:
            match node.arguments, values:
                case [(_, Name(name=column)), *_], [x, *_] if type(x) is np.ndarray:
                    values[0] = self.table.exact(column)
        keys = [key and key.replace(".", "_") for key, _ in node.arguments]
        if callable(self.env.get(name)):
            return self._call_user(node, _bind(self.env.use(name), keys), values)
        if name == "cbind":
            names = [k or (a.name if isinstance(a, Name) else "") for k, a in node.arguments]
            return cbind(names, values)
        if name in FUNCTIONS:
            return _bind(FUNCTIONS[name], keys)(values)
        if node.text not in self.memory:
            rows = self.learn_on
            training = values if rows is None else [take(value, rows) for value in values]
            self.memory[node.text] = _bind(self.learner(node, name), keys)(training)
        return self.memory[node.text](*(value for value in values if isinstance(value, PER_ROW)))

    def _call_user(
        self, node: Call, function: Callable[[list[Any]], Any], values: list[Any]
    ) -> Any:
        def run(rows: slice) -> Any:
            return function([_for_user(take(value, rows)) for value in values])

        if node.text in self.memory and not self.learning:
            raise LmselError(
                "This function's value for a row depends on the other rows, so it cannot be "
                "applied to new ones. Compute it as a column of the data, or use scale() or mean()."
            )
        if not any(isinstance(value, PER_ROW) for value in values):
            return _constant(run(slice(None)))
        result = _from_user(run(slice(None)), self.table.size, node.function)
        if self.learning and self.table.size > 1:
            half = slice(self.table.size // 2, None)
            alone = _from_user(run(half), self.table.size - half.start, node.function)
            if not _same(take(result, half), alone):
                self.memory[node.text] = _Constant(None)
        return result


def _table_name(spelling: str) -> str:
    """Drop a module's name, unless its function differs from R's, as ``np.var`` does."""
    name = re.sub(r"^numpy\.", "np.", spelling)
    return name if name in LEARNERS else name.removeprefix("np.").removeprefix("splines.")


def _bind(function: Callable[..., Any], keys: list[str | None]) -> Callable[[list[Any]], Any]:
    def call(values: list[Any]) -> Any:
        pairs = list(zip(keys, values, strict=True))
        return function(*(v for k, v in pairs if not k), **{k: v for k, v in pairs if k})

    return call


def _constant(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Real) and not isinstance(value, TIME_TYPES):
        return float(value)
    if isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index):
        return tuple(map(_constant, pd.Series(np.ravel(value)).tolist()))
    return value


def _for_user(value: Any) -> Any:
    if isinstance(value, Factor) and value.kind != "logical":
        return row_labels(value)
    if isinstance(value, Factor) and (value.codes >= 0).all():
        return value.codes == 1
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return numeric(value).copy() if isinstance(value, PER_ROW) else value


def _from_user(result: Any, size: int, name: str) -> Column:
    shape = np.shape(result)
    if shape[:1] != (size,) or len(shape) > 2:
        raise LmselError(f"The function must give one value for each row, not shape {shape}.")
    if len(shape) == 2:
        return Matrix.numbered(np.array(result, dtype=float))
    return read_column(pd.Series(result).array.copy(), name)


def _same(first: Column, second: Column) -> bool:
    if isinstance(first, Factor) and isinstance(second, Factor):
        return np.array_equal(first.codes, second.with_levels(first.levels).codes)
    a, b = numeric(first), numeric(second)
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=0, equal_nan=True)


def _conform(column: Column, trained: Factor | Clock | None, name: str) -> Column:
    """Read a column of new data in the way that the training column was read."""
    was, now = _describe(trained), _describe(_kind(column))
    # Categories can be made of anything, so their labels decide whether they match.
    by_label = isinstance(trained, Factor) and "categories" in (was, now)
    if was != now and not by_label:
        if not is_missing(column).all():
            raise LmselError(
                f"Column {name!r} held {was} when fitted, but now holds {now}. Convert it to {was}."
            )
        column = np.full(len(is_missing(column)), np.nan)
    if not isinstance(trained, Factor):
        return trained.mark(numeric(column)) if trained else column
    factor = as_factor(column).with_levels(trained.levels)
    return replace(factor, kind=trained.kind, ordered=trained.ordered)


def _describe(kind: Factor | Clock | None) -> str:
    if isinstance(kind, Factor):
        return {"declared": "categories", "text": "text", "logical": "True and False"}[kind.kind]
    return str(kind or "numbers")
