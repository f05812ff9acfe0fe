"""Notice changes to columns that a fit shares with its caller, since a copy would cost too much.

Copy-on-write covers only what is done through pandas. NumPy can still write to the array behind
``DataFrame(a, copy=False)``, and ``Series.array`` opens any frame to writing.
"""

import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmsel.errors import LmselError
from lmsel.numerics.arrays import Floats
from lmsel.numerics.threads import current_call, serial_blas

# Irregular, so that a change of sign or of order changes the sums too.
_WEIGHTS = 2 + np.sin(np.arange(2048.0) ** 2)


class _Shared(NamedTuple):
    label: Any
    values: Floats
    sums: Floats


class Watch:
    """The checksums of a frame's shared columns, by position."""

    def __init__(self, frame: pd.DataFrame | None = None) -> None:
        """Take checksums of a shallow copy's plain floats, and copy its other columns in place."""
        self.columns: dict[int, _Shared] = {}
        self._lock, self._call, self._checked = threading.Lock(), object(), set[int]()
        if frame is None:
            return
        with serial_blas, np.errstate(all="ignore"):
            for position, (label, column) in enumerate(frame.items()):
                values: Any = column.values if column.dtype.kind == "f" else None
                if type(values) is np.ndarray and values.dtype == float and values.flags.contiguous:
                    sums = _checksums(values)
                    # They also show that no value is missing, infinite or of an extreme size.
                    if 1e-280 < sums.dot(sums) < 1e280:
                        self.columns[position] = _Shared(label, values, sums)
                        continue
                if not isinstance(column.dtype, pd.StringDtype) or column.dtype.storage == "python":
                    frame.isetitem(position, column.copy().array)
        self._call, self._checked = current_call(), set(self.columns)

    def check(self, positions: Iterable[int]) -> None:
        """Refuse columns that have changed. The caller cannot act during a call, so look once."""
        call = current_call()
        with self._lock:
            if call is not self._call:
                self._call, self._checked = call, set()
            if not (due := {p for p in positions if p in self.columns} - self._checked):
                return
            with serial_blas, np.errstate(all="ignore"):
                for label, values, sums in map(self.columns.__getitem__, sorted(due)):
                    if not np.array_equal(_checksums(values), sums):
                        raise LmselError(
                            f"Column {label!r} was changed in place after the fit, which shares "
                            "its memory. Fit again, or give the fit its own data.copy()."
                        )
            self._checked |= due

    def __reduce__(self) -> tuple[Any, ...]:
        self.check(self.columns)
        return Watch, ()  # what is unpickled shares nothing


def _checksums(values: Floats) -> Floats:
    """Give a weighted sum of each run of values, at the speed of memory."""
    runs, rest = divmod(len(values), len(_WEIGHTS))
    sums = np.empty(runs + 1)
    values[rest:].reshape(runs, -1).dot(_WEIGHTS, out=sums[1:])
    sums[0] = values[:rest].dot(_WEIGHTS[:rest])
    return sums
