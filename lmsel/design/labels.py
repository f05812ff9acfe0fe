"""Arguments that give a label or a value for each row, such as folds and groups."""

from typing import Any

import numpy as np
import pandas as pd

from lmsel.design.design import Design
from lmsel.errors import LmselError
from lmsel.formula.nodes import names_in
from lmsel.formula.schema import Options
from lmsel.formula.screening import expression_of, read_per_row
from lmsel.formula.table import Table, as_array
from lmsel.formula.values import Factor, numeric_column
from lmsel.numerics.arrays import Ints

MAX_STRATA = 20


def label_codes(values: Any, *, binned: bool = False) -> Ints:
    """Give a code for each label, and -1 if it is missing. `binned` groups numbers by quantile."""
    try:
        codes, distinct = pd.factorize(pd.Series(values), sort=True)
    except TypeError as error:
        raise LmselError(f"Labels must be numbers, text or dates: {error}.") from error
    if binned and len(distinct) > MAX_STRATA and pd.api.types.is_numeric_dtype(distinct):
        below = np.cumsum(np.bincount(codes[codes >= 0])) - 1
        return np.append(below * MAX_STRATA // len(codes), -1)[codes]
    return codes


def can_evaluate(expression: str, table: Table, options: Options) -> bool:
    """Tell whether other data has all that an argument such as ``"1 / x"`` names."""
    try:
        names = names_in(expression_of(expression, table))
    except LmselError:  # it was a column's name, and no expression
        return False
    return all(name in table or name in options.env for name in names)


def values_in_use(value: Any, what: str, design: Design) -> Any:
    """Read a column's name, or a value for each row of the data or each row in use."""
    rows = design.local
    if not isinstance(value, str) and as_array(value, what).ndim == 1:
        if not isinstance(value, pd.Series):
            if len(value) == design.nobs != design.table.size:
                return pd.Series(value).array
        elif value.index.equals(design.table.index):
            return value.array[rows.positions]
        elif value.index.equals(rows.index):
            return value.array
        elif value.index.is_unique and rows.index.isin(value.index).all():
            return value.reindex(rows.index).array
    return values_by_row(value, what, design.table, rows.encoding.options)[rows.positions]


def values_by_row(value: Any, what: str, table: Table, options: Options) -> Any:
    """Read a column's name, an expression, or a value for each row of a table."""
    if isinstance(value, str):
        column = table.exact(value) if value in table else read_per_row(value, what, table, options)
        if isinstance(column, Factor):
            is_numeric = value in table and not isinstance(table[value], Factor)
            ordered = column.ordered or is_numeric
            return pd.Categorical.from_codes(column.codes, pd.Index(column.levels), ordered)
        return numeric_column(column)
    if as_array(value, what).ndim != 1:
        raise LmselError(
            f"{what} must be a column's name or one value for each row, not {value!r}."
        )
    return table.aligned(value, what)


def row_codes(value: Any, what: str, design: Design, *, binned: bool = False) -> Ints:
    """Read labels for the rows in use, as codes by row of the table."""
    table, rows = design.table, design.local.positions
    codes = np.full(table.size, -1)
    codes[rows] = label_codes(values_in_use(value, what, design), binned=binned)
    if (absent := codes[rows] < 0).any():
        raise LmselError(f"{what} is missing in {table.row_name(int(rows[absent.argmax()]))}.")
    return codes
