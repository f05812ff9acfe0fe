"""A snapshot of the user's data, whose columns are read as numbers or factors."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from lmsel.display import abridged
from lmsel.errors import LmselError, listing, suggestion
from lmsel.formula.inputs import plain_column, snapshot
from lmsel.formula.times import Clock, Times, count_times
from lmsel.formula.values import Factor, level_text
from lmsel.formula.watch import Watch
from lmsel.numerics.arrays import Floats

_NUMBERS = frozenset({"integer", "floating", "mixed-integer-float", "decimal", "empty"})
_FLOAT, _INTEGER = np.dtype(np.float64), np.dtype(np.int64)
_SHORT = 10_000  # rows that take about as long to copy as pandas takes to hand out a column
_FEW_CELLS = 2**20  # a copy that stays in the cache costs less than checksums


class Table:
    """The rows and columns that a fit owns. Columns are found by position, and read once.

    A small pandas frame is copied, and a large one is watched for changes. Neither is needed for a
    table that is only `borrowed` until the present call returns.
    """

    _watch: Watch | None = None
    _at_once = False

    def __init__(self, data: object, *, borrowed: bool = False) -> None:
        frame = data if isinstance(data, pd.DataFrame) else snapshot(data)
        self.index, self._labels = frame.index.view(), frame.columns.tolist()
        self.size, self.names = len(self.index), tuple(map(str, self._labels))
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._clocks: dict[str, Clock] = {}
        most_cells = 0 if borrowed else _FEW_CELLS
        is_short = self.size <= _SHORT or self.size * len(self.names) <= most_cells
        if borrowed or frame is not data:
            self._frame, self._at_once = frame, is_short or frame is not data
        elif is_short and (numbers := self._numbers(frame, copy=True)):
            self._columns = numbers
        else:
            self._frame = frame.copy(deep=is_short)
            for position, dtype in enumerate(self._dtypes if is_short else frame.dtypes.tolist()):
                # pandas never copies Arrow's numbers, though they may be a view of NumPy's.
                if isinstance(dtype, pd.ArrowDtype) and dtype.kind in "fiumM":
                    column = frame.iloc[:, position].array
                    self._frame.isetitem(position, column.take(np.arange(self.size)))
            self._watch = None if is_short else Watch(self._frame)

    @cached_property
    def _columns(self) -> dict[str, Floats | Factor]:
        """The columns read so far."""
        return self._numbers(self._frame, copy=False) if self._at_once else {}

    def _numbers(self, frame: pd.DataFrame, *, copy: bool) -> dict[str, Floats | Factor]:
        """Read all columns at once, if floats hold them exactly and their names tell them apart."""
        self._dtypes = frame.dtypes.tolist()
        is_plain = all(dtype is _FLOAT or dtype is _INTEGER for dtype in self._dtypes)
        if not is_plain or len(self._positions) < len(self.names):
            return {}
        columns = np.ascontiguousarray(frame.to_numpy(float, copy=copy).T)
        if _INTEGER in self._dtypes and np.fmax.reduce(np.abs(columns), None, initial=0) >= 2**53:
            return {}
        return dict(zip(self.names, columns, strict=True))

    @cached_property
    def _frame(self) -> pd.DataFrame:
        """The frame again, if only its numbers were kept."""
        columns = zip(self._labels, map(self.raw, self.names), strict=True)
        return pd.DataFrame(dict(columns), self.index)

    @property
    def frame(self) -> pd.DataFrame:
        self.check_unchanged(self.names)
        return self._frame

    def check_unchanged(self, names: Iterable[str] | None = None) -> None:
        """Refuse to go on if the caller has changed these columns, or else any read so far."""
        if self._watch:
            self._watch.check(map(self._positions.__getitem__, names or [*self._columns]))

    def is_ordinary(self, name: str) -> bool:
        """Tell a column that is already known to hold only finite numbers of moderate size."""
        return self._watch is not None and self._positions.get(name) in self._watch.columns

    def equals(self, other: Table) -> bool:
        """Tell whether both hold the same rows and columns."""
        return self is other or (self.index.equals(other.index) and self.frame.equals(other.frame))

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def __getitem__(self, name: str) -> Floats | Factor:
        if self._watch and name in self:
            self.check_unchanged([name])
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
        position = self._positions[name]
        if self._watch and position in self._watch.columns:
            return self._watch.columns[position].values
        if "_frame" not in vars(self):  # only the numbers were kept
            return np.asarray(self._columns[name], self._dtypes[position])
        is_named = self._labels[position] == name  # the quicker of pandas' two ways to a column
        column = self._frame[name] if is_named else self._frame.iloc[:, position]
        dtype = column.dtype
        return column.values if isinstance(dtype, np.dtype) and dtype.kind != "M" else column.array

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
        return f"row {self.index[[position]].tolist()[0]!r}"

    def aligned(self, values: Any, what: str) -> Any:
        """Give an array with one value for each row. A Series is matched by its index."""
        index = self.index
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
        labels = [level_text(level) for level in np.asarray(dtype.categories, dtype=object)]
        # pandas.cut orders its bins unasked, where R's cut does not.
        ordered = bool(dtype.ordered) and not isinstance(dtype.categories, pd.IntervalIndex)
        if len(set(labels)) == len(labels):
            return Factor(array.codes.astype(np.int32), tuple(labels), ordered=ordered)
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
        return read_column(_from_arrow(series.array.__arrow_array__()), name)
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


def _from_arrow(chunks: Any) -> Any:
    if not hasattr(chunks.type, "ordered"):
        return chunks.to_pandas().array
    coded = chunks.combine_chunks()
    codes, labels = coded.indices.cast("int64").fill_null(-1), coded.dictionary.to_pandas()
    column = pd.Categorical.from_codes(codes.to_numpy(), labels, ordered=chunks.type.ordered)
    # An Arrow dictionary lists its values as the rows brought them, which means nothing.
    return column if column.ordered else column.reorder_categories(sorted(labels))


def _text(array: Any) -> Factor:
    if isinstance(array, pd.arrays.ArrowExtensionArray):  # twice as fast as through pandas
        coded = array.__arrow_array__().dictionary_encode("encode").combine_chunks()
        codes, labels = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    else:
        codes, distinct = array.factorize()
        labels = np.asarray(distinct, dtype=object).tolist()
    return Factor(codes, (), "text").relabelled(labels, sorted({*labels} - {None}))
