"""Turn whatever holds the user's data into a pandas frame that nobody else can change."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmsel.errors import LmselError
lazy from lmsel.formula.columnar import read_frame, read_series

_PLAIN_COLUMNS = (np.ndarray, list, tuple, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


def snapshot(data: Any) -> pd.DataFrame:
    """Give a private pandas frame with the contents of a frame, table or dict of arrays."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    return read_frame(data)


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    if all(map(pd.api.types.is_scalar, data.values())):
        return pd.DataFrame([data])
    columns = {name: plain_column(values) for name, values in data.items()}
    try:
        return pd.DataFrame(columns)
    except (ValueError, TypeError) as error:
        raise LmselError(f"The data's columns do not form a table: {error}.") from error


def plain_column(values: Any) -> Any:
    """Give any library's column in a form that pandas reads, with masked values missing."""
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
        column: Any = pd.array(values.data)
        column[np.ma.getmaskarray(values)] = None
        return column
    return values if isinstance(values, _PLAIN_COLUMNS) else read_series(values)
