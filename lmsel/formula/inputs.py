"""Turn whatever holds the user's data into a pandas frame that nobody else can change."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from lmsel.errors import LmselError

_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def snapshot(data: Any) -> pd.DataFrame:
    """Give a private pandas frame with the contents of a frame, table or dict of arrays."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=not _COPY_ON_WRITE)
    if isinstance(data, Mapping):
        one_row = all(map(pd.api.types.is_scalar, data.values()))
        try:
            return pd.DataFrame([data] if one_row else dict(data))
        except (ValueError, TypeError) as error:
            raise LmselError(f"The data's columns do not form a table: {error}.") from error
    if hasattr(data, "__dask_graph__"):
        raise LmselError(
            "This needs its rows in memory, and a Dask frame is never collected. Pass a part that "
            "fits, such as data.sample(frac=0.01).compute()."
        )
    import narwhals

    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise LmselError(
            "The data must be a pandas or polars frame, an Arrow table or a dict of columns, "
            f"not a {type(data).__name__}."
        )
    return frame.to_pandas()
