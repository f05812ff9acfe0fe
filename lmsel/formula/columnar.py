"""Read polars and Arrow data through narwhals.

This goes column by column, since ``to_pandas`` needs pyarrow, outlasts a small fit, and orders
categories by first appearance, which would let the order of the rows choose the reference level.
"""

import re
from collections import defaultdict
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.exceptions import DuplicateError
from pandas.api.internals import create_dataframe_from_blocks

from lmsel.errors import LmselError

_UNNAMED = re.compile(r"__index_level_\d+__")


def read_frame(data: Any) -> pd.DataFrame:
    """Copy a polars frame or an Arrow table into pandas."""
    try:
        frame = nw.from_native(data, pass_through=True)
    except DuplicateError as error:
        raise LmselError(f"The data repeats a column's name. Rename or drop one. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise LmselError(
            f"A {type(data).__name__} is a query, and a fit needs its rows. Run it first; in "
            "polars, pass data.collect()."
        )
    if not isinstance(frame, nw.DataFrame):
        raise LmselError(
            "The data must be a pandas or polars frame, an Arrow table or a dict of columns, "
            f"not a {type(data).__name__}."
        )
    arrays = [_array(column) for column in frame.iter_columns()]
    blocks, alike = [], defaultdict(list)
    for position, array in enumerate(arrays):
        if isinstance(array, np.ndarray):
            alike[array.dtype].append(position)
        else:
            blocks.append((array, np.array([position])))
    # Stacking copies the numbers, as it must: they may be views of arrays that the user rewrites.
    blocks += [(np.array([arrays[j] for j in same]), np.array(same)) for same in alike.values()]
    names, rows = pd.Index(frame.columns, dtype=object), pd.RangeIndex(len(frame))
    # The usual constructor would take a third of the time of a small fit.
    return _with_index(create_dataframe_from_blocks(blocks, rows, names), data)


def _with_index(frame: pd.DataFrame, data: Any) -> pd.DataFrame:
    """Restore the index of a pandas frame, which Arrow and Parquet store among the columns."""
    stored = nw.dependencies.is_pyarrow_table(data) and data.schema.pandas_metadata
    named = stored["index_columns"] if stored else []
    levels = [name for name in frame.columns.tolist() if name in named or _UNNAMED.fullmatch(name)]
    if not levels:
        return frame
    names = [None if _UNNAMED.fullmatch(name) else name for name in levels]
    return frame.set_index(levels).rename_axis(names)


def read_series(values: Any) -> Any:
    """Give a polars or Arrow column as an array. Anything else is given back as it is."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    return _array(series) if isinstance(series, nw.Series) else values


def _array(series: nw.Series[Any]) -> Any:
    dtype = series.dtype
    if dtype.is_float() or isinstance(dtype, nw.Boolean):
        return series.to_numpy()
    if dtype.is_integer() and not isinstance(dtype, nw.Int128 | nw.UInt128):
        if not series.null_count():
            return series.to_numpy()
        whole = series.fill_null(0).to_numpy()  # as floats, large identifiers would merge
        return pd.arrays.IntegerArray(whole, series.is_null().to_numpy(), copy=True)
    if isinstance(dtype, nw.Date | nw.Duration):
        return pd.Series(series.to_numpy(), copy=True).array
    if isinstance(dtype, nw.String):
        text = pd.StringDtype()  # pandas holds it in Arrow's format if it can
        return pd.array(series.to_arrow() if text.storage == "pyarrow" else series.to_list(), text)
    if isinstance(dtype, nw.Datetime):
        moments = pd.DatetimeIndex(series.to_numpy(), copy=True)
        return moments.tz_localize("UTC").tz_convert(dtype.time_zone).array
    if series.implementation.is_pyarrow():
        return pd.arrays.ArrowExtensionArray(series.to_native())  # read only if a model uses it
    if isinstance(dtype, nw.Categorical | nw.Enum):
        order = list(dtype.categories) if isinstance(dtype, nw.Enum) else None
        return _polars_categories(series.to_native(), order)
    return pd.Series(series.to_list(), dtype=object).to_numpy()


def _polars_categories(column: Any, order: list[str] | None) -> Any:
    """Recode to sorted levels, or to an Enum's order. polars shares its codes among columns."""
    codes, distinct = pd.factorize(column.to_physical().to_numpy())
    a_row_of_each = np.empty(len(distinct) + 1, dtype=np.int64)  # the last stands for missing
    a_row_of_each[codes] = np.arange(len(codes))
    labels = column.gather(a_row_of_each[:-1]).to_list()
    code_of = {level: code for code, level in enumerate(order or sorted(labels))}
    recoded = np.array([*map(code_of.__getitem__, labels), -1])[codes]
    dtype = pd.CategoricalDtype(pd.Index(list(code_of), dtype=object))
    return pd.Categorical.from_codes(recoded, dtype=dtype)
