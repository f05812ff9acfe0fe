"""Decide which rows can be used, and refuse variables that cannot be fitted."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lmsel.errors import MAX_MAGNITUDE, LmselError, counted, listing, warn
from lmsel.formula.encoding import Applied, Encoding
from lmsel.formula.expressions import evaluate
from lmsel.formula.nodes import Name, Node, names_in
from lmsel.formula.schema import Options
from lmsel.formula.syntax import parse_expression
from lmsel.formula.table import Table, as_array, read_column
from lmsel.formula.text_checks import FEW_IDENTIFIERS, check_text
from lmsel.formula.values import Column, Factor, Matrix, check_level_count, is_missing, numeric
from lmsel.numerics.arrays import Bools, Floats, Ints

MAX_SQUARED_LEVELS = 100_000_000
_LEAST_SQUARES = 1e-305


def expression_of(text: str, table: Table) -> Node:
    """Read a column's name, or else an expression."""
    return Name.of(text) if text in table else parse_expression(text)


def read_per_row(value: Any, what: str, table: Table, options: Options) -> Column:
    """Read an argument that is a column's name, an expression, or one value for each row."""
    if isinstance(value, str):
        return evaluate(expression_of(value, table), table, options.env).values
    column = read_column(table.aligned(value, what), what)
    return column if isinstance(column, Factor) else numeric(column)


def read_weights(table: Table, options: Options) -> Floats | None:
    """Give a weight for each row of the table, if there are any."""
    if options.weights is None:
        return None
    column = read_per_row(options.weights, "weights", table, options)
    if isinstance(column, Matrix) or (isinstance(column, Factor) and column.kind != "logical"):
        raise LmselError("weights must be one number for each row.")
    weights = numeric(column).copy()  # blocks keep views of it
    if (bad := (weights < 0) | np.isinf(weights)).any():
        row = int(bad.argmax())
        raise LmselError(
            f"weights must be finite and not negative, but {table.row_name(row)} has "
            f"{weights[row]:g}."
        )
    return weights


def read_subset(table: Table, options: Options) -> Ints | None:
    """Give the positions that `subset` keeps, if it was given."""
    subset = options.subset
    if subset is None:
        return None
    if not isinstance(subset, str) and (positions := as_array(subset, "subset")).dtype.kind in "iu":
        is_mask = len(positions.flat) == table.size > 2 and np.isin(positions, (0, 1)).all()
        is_inside = ((positions >= 0) & (positions < table.size)).all()
        if positions.ndim == 1 and is_inside and not is_mask:
            return np.array(positions, dtype=np.intp)
    else:
        column = read_per_row(subset, "subset", table, options)
        if isinstance(column, Factor) and column.kind == "logical":
            return np.flatnonzero(column.codes == 1)
    raise LmselError(
        "subset must be a condition such as 'age > 40', True or False for each row, or row "
        f"positions from 0 to {table.size - 1}."
    )


def find_missing(
    encoding: Encoding,
    nodes: Iterable[Node],
    rows: Ints | None,
    *,
    response: Node | None = None,
    quiet: bool = False,
) -> dict[str, Bools]:
    """Give, for each variable with missing values among `rows`, where they are.

    Infinity in an otherwise complete row is an error. An undefined value gets a warning, unless
    `quiet`.
    """
    missing, infinite, extreme = {}, {}, {}
    with np.errstate(all="ignore"):
        for node in nodes:
            values = encoding.variable(node).values
            if isinstance(node, Name) and encoding.table.is_ordinary(node.name):
                continue
            if isinstance(values, Factor):
                if values.codes.min(initial=0) >= 0:
                    continue
            else:
                flat = values.values.ravel("K") if isinstance(values, Matrix) else values
                if _is_ordinary(flat):
                    continue
            if (absent := _among(is_missing(values), rows)).any():
                missing[node.text] = absent
                is_computed = not (quiet or isinstance(node, Name))
                if (
                    is_computed
                    and (lost := find_undefined(encoding.table, node, absent, rows)).any()
                ):
                    row = first_row(encoding.table, lost, rows)
                    warn_of_undefined(node.text, row, int(lost.sum()))
            if not isinstance(values, Factor):
                extreme[node.text] = numeric(values)
                if (endless := np.isinf(extreme[node.text])).any():
                    infinite[node.text] = _among(np.atleast_2d(endless.T).any(axis=0), rows)
    incomplete = np.logical_or.reduce(list(missing.values()), initial=False) if infinite else False
    for text, where in infinite.items():
        if (where := where & ~np.asarray(incomplete, dtype=bool)).any():
            place = _and_others(first_row(encoding.table, where, rows), where.sum())
            raise LmselError(
                f"{text} is infinite in {place}. Mend the value or the expression, or leave such "
                "rows out with subset."
            )
    if extreme and not isinstance(encoding, Applied):
        complete = drop_missing(missing, rows)
        for text, numbers in extreme.items():
            is_response = response is not None and text == response.text
            _check_scale(text, _among(numbers, complete), is_response)
    return missing


def _is_ordinary(numbers: Floats) -> bool:
    """Tell, by the quickest look at them all, that none is missing, infinite or of extreme size."""
    return bool(_LEAST_SQUARES < numbers.dot(numbers) < math.inf)


def _check_scale(text: str, numbers: Floats, is_response: bool) -> None:
    """Refuse extreme sizes. A response has less room, as its sum of squares must exist."""
    with np.errstate(all="ignore"):
        if _is_ordinary(numbers.ravel("K")):
            return
    size, limit = np.abs(numbers).max(initial=0), MAX_MAGNITUDE * (1 if is_response else 1e10)
    if size and (is_response or not 1 / limit < size < limit):
        raise LmselError(
            f"The size of {text}, up to {size:.3g}, is past the limit of about "
            f"{limit if size > 1 else 1 / limit:g}. Rescale it."
        )


def drop_missing(missing: Mapping[str, Bools], rows: Ints | None) -> Ints | None:
    """Give the rows that no variable misses."""
    if not missing:
        return rows
    complete = np.flatnonzero(~np.logical_or.reduce(list(missing.values())))
    return complete if rows is None else rows[complete]


def describe_missing(missing: Mapping[str, Bools] | Mapping[str, int]) -> str:
    """List the variables with the most missing values, given where they are or how many."""
    counts = sorted(
        ((int(np.sum(where)), text) for text, where in missing.items()), key=lambda c: -c[0]
    )
    return listing(f"{text} ({count:,})" for count, text in counts)


def check_factors(
    encoding: Encoding,
    nodes: Iterable[Node],
    sizes: Mapping[str, Mapping[str, float]] | None = None,
) -> None:
    """Refuse predictors with one level or too many, and text that is not meant as a factor.

    `sizes` count the rows of each level of each factor, if the table has only a few of them.
    """
    squares = 0
    for node in nodes:
        factor = encoding.variable(node).values
        if not isinstance(factor, Factor):
            continue
        if isinstance(node, Name) or factor.kind == "text":
            name = node.name if isinstance(node, Name) else node.text
            if len(factor.levels) <= FEW_IDENTIFIERS:
                counts = None  # too few levels for their sizes to matter
            elif sizes is None:
                counts = factor.counts(slice(None) if encoding.rows is None else encoding.rows)
            else:
                counts = np.array([sizes[node.text].get(level, 0) for level in factor.levels])
            check_text(factor, name, encoding.table, counts)
        levels = encoding.coding(node).levels
        check_level_count(len(levels), node.text)
        squares += len(levels) ** 2  # the size of the factor's contrast matrix
        if squares > MAX_SQUARED_LEVELS:
            raise LmselError(
                f"With {node.text}, the factors' squared numbers of levels add up past the limit "
                f"of {MAX_SQUARED_LEVELS:,}. Leave out or merge the levels of the largest."
            )
        if len(levels) == 1:
            raise LmselError(
                f"{node.text} has only the level {levels[0]!r} in the rows in use, so it cannot "
                "have an effect. Leave it out of the formula."
            )


def _among(values: Any, rows: Ints | None) -> Any:
    return values if rows is None else values[rows]


def first_row(table: Table, where: Bools, rows: Ints | None) -> str:
    """Name the first of the `rows` that `where` marks."""
    first = int(where.argmax())
    return table.row_name(first if rows is None else int(rows[first]))


def _and_others(row: str, count: int) -> str:
    return f"{row} and {counted(int(count) - 1, 'other')}" if count > 1 else row


def find_undefined(table: Table, node: Node, absent: Bools, rows: Ints | None) -> Bools:
    """Tell which values an expression lost, as opposed to those that the data never had."""
    for name in filter(table.__contains__, names_in(node)):
        absent = absent & ~_among(is_missing(table[name]), rows)
    return absent


def warn_of_undefined(text: str, row: str, count: int) -> None:
    """Warn that a variable is undefined in `count` rows, of which `row` is the first."""
    warn(f"{text} is undefined in {_and_others(row, count)}: treated as missing.")
