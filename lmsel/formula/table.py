"""A snapshot of the user's data, whose columns are read as numbers or factors."""

from collections import Counter
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from lmsel.display import abridged
from lmsel.errors import LmselError, listing, suggestion
from lmsel.formula.inputs import plain_column, snapshot
from lmsel.formula.times import Clock, Times, count_times
from lmsel.formula.values import Factor, level_text
from lmsel.numerics.arrays import Floats

_NUMBERS = frozenset({"integer", "floating", "mixed-integer-float", "decimal", "empty"})


class Table:
    """The rows and columns that a fit owns. Columns are found by position, and read once."""

    def __init__(self, data: object) -> None:
        self.frame = snapshot(data)
        self.size = len(self.frame)
        self.names = tuple(map(str, self.frame.columns.tolist()))
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._columns: dict[str, Floats | Factor] = {}
        self._clocks: dict[str, Clock] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def __getitem__(self, name: str) -> Floats | Factor:
        column = self._columns.get(name)
        if column is None:
            column = read_column(self.raw(name), name)
            if isinstance(column, Times):
                self._clocks[name], column = column.clock, np.asarray(column)
            self._columns[name] = column
        return column

    def timed(self, name: str) -> Floats | Factor:
        """Give a column, marked with its clock if it holds dates or times."""
        column: Any = self[name]
        return self._clocks[name].mark(column) if name in self._clocks else column

    def exact(self, name: str) -> Floats | Factor:
        """Give a column of labels; as a factor, if floats would merge its values."""
        column = self.timed(name)
        if isinstance(column, Factor) or not (np.abs(column) >= 2**53).any():
            return column
        codes, distinct = pd.factorize(self.raw(name), sort=True)
        return Factor(codes, ()).relabelled([level_text(value) for value in distinct.tolist()])

    def raw(self, name: str) -> Any:
        """Give a column's array as pandas holds it."""
        if name not in self._positions:
            self.refuse_unknown(name)
        if len(self._positions) < len(self.names) and self._name_counts[name] > 1:
            raise LmselError(f"The data has several columns named {name!r}. Rename or drop one.")
        # Building a Series for each column would take most of the time of a small or wide fit.
        return self.frame._get_column_array(self._positions[name])  # type: ignore[operator]

    def refuse_unknown(self, name: str) -> NoReturn:
        """Offer the nearest name, or else show the names: a misread file is then plain to see."""
        shown = listing((repr(abridged(known, 60)) for known in self.names), 6) or "none"
        hint = suggestion(name, self.names) or f" It has {shown}."
        raise LmselError(f"The data has no column {name!r}.{hint}")

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(self.names)

    def row_name(self, position: int) -> str:
        """Name a row by its index label, for a message."""
        return f"row {self.frame.index[[position]].tolist()[0]!r}"

    def aligned(self, values: Any, what: str) -> Any:
        """Give an array with one value for each row. A Series is matched by its index."""
        index = self.frame.index
        if isinstance(values, pd.Series) and not values.index.equals(index):
            if not values.index.is_unique or not index.isin(values.index).all():
                raise LmselError(
                    f"The index of {what} does not match the data's. To match the rows by "
                    "position, pass an array."
                )
            values = values.reindex(index)
        array = plain_column(values.array if isinstance(values, pd.Series) else values)
        if not isinstance(array, pd.api.extensions.ExtensionArray):
            array = as_array(array, what)
        if array.shape != (self.size,):
            found = f"{len(array):,} values" if array.ndim == 1 else f"shape {array.shape}"
            raise LmselError(f"{what} has {found}, but the data has {self.size:,} rows.")
        return array.copy()


def as_array(values: Any, what: str) -> np.ndarray[Any, Any]:
    """Give the user's values as a NumPy array."""
    try:
        return np.asarray(plain_column(values))
    except ValueError as error:
        raise LmselError(f"{what} holds lists of unequal lengths.") from error


def read_column(array: Any, name: str) -> Floats | Factor:
    """Read a NumPy or pandas array as float64, as `Times`, or as a factor."""
    if type(array) is pd.arrays.NumpyExtensionArray:
        array = np.asarray(array)
    dtype = array.dtype
    if isinstance(array, np.ndarray) and dtype.kind in "fiub":
        return Factor.logical(array) if dtype.kind == "b" else array.astype(float, copy=False)
    if isinstance(dtype, pd.CategoricalDtype):
        labels = [level_text(level) for level in dtype.categories.tolist()]
        # pandas.cut orders its bins unasked, where R's cut does not.
        ordered = bool(dtype.ordered) and not isinstance(dtype.categories, pd.IntervalIndex)
        return Factor(array.codes, (), ordered=ordered).relabelled(labels)
    if isinstance(dtype, pd.StringDtype):
        return _text(array)
    try:
        return _read_by_contents(pd.Series(array, copy=False), name)
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise LmselError(
            f"Column {name!r} must hold real numbers, text, dates or categories: {error}."
        ) from error


def _read_by_contents(series: pd.Series, name: str) -> Floats | Factor:
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind not in "fiubU":
        series = _from_arrow(series.array.__arrow_array__())
    if isinstance(series.dtype, pd.CategoricalDtype):
        return read_column(series.array, name)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    contents = pd.api.types.infer_dtype(series.dropna() if series.dtype == object else series)
    if contents in _NUMBERS:
        return series.to_numpy(dtype=float, na_value=np.nan)
    if contents == "boolean":
        return Factor.logical(series.to_numpy(dtype=bool, na_value=False), series.isna().to_numpy())
    if contents.startswith(("date", "time")):
        return count_times(series)
    if contents != "string":
        if contents == "complex" or not series.map(pd.api.types.is_scalar).all():
            raise TypeError("its values are complex or nested")
        series = series.map(level_text, na_action="ignore")
    return _text(series.array)


def _from_arrow(chunks: Any) -> pd.Series:
    if not hasattr(chunks.type, "ordered"):
        return pd.Series(chunks.to_pandas())
    coded = chunks.combine_chunks()
    codes, labels = coded.indices.cast("int64").fill_null(-1), coded.dictionary.to_pandas()
    column = pd.Categorical.from_codes(codes.to_numpy(), labels, ordered=chunks.type.ordered)
    # An Arrow dictionary lists its values as the rows brought them, which means nothing.
    return pd.Series(column if column.ordered else column.reorder_categories(sorted(labels)))


def _text(array: Any) -> Factor:
    codes, distinct = array.factorize()
    order = distinct.argsort()
    ranks = np.append(order.argsort(), -1).astype(np.int32)
    return Factor(ranks[codes], tuple(map(str, distinct.to_numpy(dtype=object)[order])), "text")
