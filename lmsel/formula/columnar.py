"""Read polars and Arrow data through narwhals.

This goes column by column, since ``to_pandas`` needs pyarrow, outlasts a small fit, and orders
categories by first appearance, which would let the order of the rows choose the reference level.
"""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.exceptions import DuplicateError

from lmsel.errors import LmselError

_FEW_ROWS = 2_000  # up to here, a Python string for each cell costs less than finding the levels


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
    return pd.DataFrame({each.name: _array(each) for each in frame.iter_columns()}, copy=False)


def read_series(values: Any) -> Any:
    """Copy a polars or Arrow column into an array. Anything else is given back as it is."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    return _array(series) if isinstance(series, nw.Series) else values


def _array(series: "nw.Series[Any]") -> Any:
    dtype = series.dtype
    if dtype.is_numeric() or isinstance(dtype, nw.Boolean | nw.Date | nw.Duration):
        # A view would not do: the column may itself be a view of an array that the user rewrites.
        return np.require(series.to_numpy(), requirements=["OWNDATA", "WRITEABLE"])
    if isinstance(dtype, nw.String):
        if len(series) <= _FEW_ROWS:
            return pd.array(series.to_list(), dtype="string")
        levels = _distinct(series)
        return pd.array(levels, dtype="string").take(_codes(series, levels), allow_fill=True)
    if isinstance(dtype, nw.Enum):
        return _categorical(series.cast(nw.String), list(dtype.categories), ordered=True)
    if isinstance(dtype, nw.Categorical):
        if series.implementation.is_polars():
            text = series.cast(nw.String)
            return _categorical(text, sorted(_distinct(text)), ordered=False)
        coded = series.to_native().to_pandas().array  # an Arrow dictionary may hold any type
        return coded if coded.ordered else coded.reorder_categories(sorted(coded.categories))
    if isinstance(dtype, nw.Datetime):
        moments = pd.DatetimeIndex(series.to_numpy(), copy=True)
        return moments.tz_localize("UTC").tz_convert(dtype.time_zone).array
    return pd.Series(series.to_list(), dtype=object).to_numpy()


def _distinct(text: "nw.Series[Any]") -> list[str]:
    return text.unique().drop_nulls().to_list()


def _codes(text: "nw.Series[Any]", levels: list[str]) -> Any:
    if not levels:
        return np.full(len(text), -1)
    codes = text.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int32)
    return codes.fill_null(-1).to_numpy()


def _categorical(text: "nw.Series[Any]", levels: list[str], *, ordered: bool) -> Any:
    return pd.Categorical.from_codes(_codes(text, levels), pd.Index(levels), ordered=ordered)
