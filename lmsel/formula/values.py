"""The kinds of value that a formula's expressions take."""

import datetime
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, listing
from lmsel.formula.nodes import number_text
from lmsel.formula.times import DURATIONS, TIME_TYPES, Times, clock_of
from lmsel.numerics.arrays import Bools, Floats, Ints

MAX_LEVELS = 5_000
MAX_CELLS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Factor:
    """A level code for each row; -1 is missing.

    `kind` tells plain text, which may be a mistake, from a factor that the user declared.
    """

    codes: Ints
    levels: tuple[str, ...]
    kind: Literal["declared", "text", "logical"] = "declared"
    ordered: bool = False
    contrast: object = None

    @classmethod
    def logical(cls, truth: Bools, missing: Bools | None = None) -> Factor:
        codes = truth.astype(np.int8)
        if missing is not None:
            codes[missing] = -1
        return cls(codes, ("FALSE", "TRUE"), "logical")

    @classmethod
    def of_numbers(cls, values: Floats) -> Factor:
        codes, distinct = pd.factorize(np.asarray(values), sort=True)
        check_level_count(len(distinct))
        if isinstance(values, Times) and values.clock != DURATIONS:
            distinct = values.clock.values(distinct)
        return cls(codes, ()).relabelled([level_text(value) for value in distinct.tolist()])

    def relabelled(self, labels: Sequence[str], levels: Iterable[str] | None = None) -> Factor:
        """Give code i the label ``labels[i]``, then recode to `levels`; others become missing."""
        code_of = dict(zip(dict.fromkeys(labels if levels is None else levels), itertools.count()))
        lookup = np.array([*(code_of.get(label, -1) for label in labels), -1], dtype=np.int32)
        return Factor(
            lookup.take(self.codes), tuple(code_of), self.kind, self.ordered, self.contrast
        )

    def with_levels(self, levels: Iterable[str]) -> Factor:
        """Recode so that `levels` come first, followed by any others."""
        order = tuple(dict.fromkeys([*levels, *self.levels]))
        return self if order == self.levels else self.relabelled(self.levels, order)

    def counts(self, rows: Ints | slice, weights: Floats | None = None) -> Floats:
        """Give the total weight of each level among the rows."""
        shifted = self.codes[rows] + 1
        return np.bincount(shifted, weights, len(self.levels) + 1)[1:].astype(float)

    def per_row(self, per_level: Iterable[Any], missing: Any = np.nan) -> Any:
        """Spread one value for each level over the rows."""
        return np.array([*per_level, missing])[self.codes]


@dataclass(frozen=True, eq=False)
class Matrix:
    """Several numeric columns that form one variable, such as a spline basis."""

    values: Floats
    names: tuple[str, ...]
    raw_powers: bool = False

    @classmethod
    def numbered(cls, values: Floats) -> Matrix:
        return cls(values, tuple(str(column + 1) for column in range(values.shape[1])))


type Column = Floats | Factor | Matrix
"""A value with one entry for each row. All other values are constants; ``c(...)`` is a tuple."""

PER_ROW = (np.ndarray, Factor, Matrix)


def level_text(value: object) -> str:
    """Give the label that R would print for a level."""
    if type(value) is str:
        return value
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        number = float(value)
        is_whole = number.is_integer() and abs(number) <= 2**64  # any 64-bit identifier
        return str(int(number)) if is_whole else number_text(number)
    if isinstance(value, datetime.datetime | np.datetime64):
        return str(pd.Timestamp(value).tz_localize(None)).removesuffix(" 00:00:00")
    return str(value)


def check_level_count(count: int, what: str = "The factor", where: str = "") -> None:
    """Refuse a factor whose dummies could not be fitted."""
    if count > MAX_LEVELS:
        raise LmselError(
            f"{what} has {count:,} levels{where}, past the limit of {MAX_LEVELS:,}. If it "
            "identifies rows, leave it out of the formula, as in 'y ~ . - id'."
        )


def check_cells(rows: int, columns: int) -> None:
    """Refuse a matrix that is too large to hold, before any of it is made."""
    if rows * columns > MAX_CELLS:
        raise LmselError(
            f"A matrix of {rows:,} rows and {columns:,} columns is past the limit of "
            f"{MAX_CELLS:,} numbers."
        )


def take(value: Any, rows: Ints | slice) -> Any:
    """Take rows of a column; a constant stays as it is."""
    if isinstance(value, Factor):
        return replace(value, codes=value.codes[rows])
    if isinstance(value, Matrix):
        return replace(value, values=value.values[rows])
    return value[rows] if isinstance(value, np.ndarray) else value


def is_missing(column: Column) -> Bools:
    """Tell which rows have no value."""
    if isinstance(column, Factor):
        return column.codes < 0
    if isinstance(column, Matrix):
        return np.asarray(np.isnan(column.values).any(axis=1))
    return np.isnan(column)


def numeric(value: object) -> Floats:
    """Give a value's numbers, counting TRUE as 1, and refuse text."""
    if isinstance(value, Matrix):
        return value.values[:, 0] if len(value.names) == 1 else value.values
    if isinstance(value, Factor):
        if value.kind == "logical":
            return np.where(value.codes < 0, np.nan, value.codes)
        shown = listing(map(repr, value.levels), 4)
        raise LmselError(f"Numbers are needed, but this holds text or categories: {shown}.")
    if isinstance(value, (tuple, *TIME_TYPES)) and (clock := clock_of(value)):
        value = clock.read(value) if isinstance(value, tuple) else clock.read((value,))[0]
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise LmselError(f"Numbers are needed, not {value!r}.")
    return array.astype(float, copy=False)


def numeric_column(value: object) -> Floats:
    """Give one number for each row, and refuse constants and matrices."""
    numbers = numeric(value)
    if not isinstance(value, PER_ROW) or numbers.ndim != 1:
        raise LmselError("One numeric column of the data is needed.")
    return numbers
