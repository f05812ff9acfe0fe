"""Checksums of a frame's columns, by which a pass notices that the data has changed."""

import numpy as np
import numpy.typing as npt
import pandas as pd

from lmsel.errors import LmselError
from lmsel.formula.table import Table
from lmsel.formula.values import Factor

ROW_ORDER = "(row order)"
"""Stands for a column of positions. Only what depends on the order of the rows asks for it."""

_ODD = np.uint64(0x9E3779B97F4A7C15)


def checksums(table: Table, names: list[str]) -> npt.NDArray[np.uint64]:
    """Give a number for each column, which adds up over partitions in any order of the rows.

    Each value is multiplied by a hash of its row's value in the first column, so that values
    cannot change places unnoticed. This takes a nanosecond a value; pandas' hashes take ten.
    """
    mixed = (_bits(table, names[0]) + _ODD) * _ODD
    salt = (mixed ^ (mixed >> 29)) | 1
    products = [np.einsum("i,i", _bits(table, name), salt) for name in names[1:]]
    return np.array([salt.sum(), *products], dtype=np.uint64)


def _bits(table: Table, name: str) -> npt.NDArray[np.uint64]:
    column = np.arange(table.size) if name == ROW_ORDER else table[name]
    if isinstance(column, Factor):
        levels = np.array([*column.levels, None], dtype=object)
        return np.asarray(pd.util.hash_array(levels)[column.codes])
    bits = column.view(np.uint64)
    return np.asarray(bits ^ (bits >> 32))  # else two changes of sign would cancel


def refuse_change(name: str = ROW_ORDER) -> LmselError:
    """Give the error for a column that differs from one pass to the next."""
    what = "its rows in another order" if name == ROW_ORDER else f"other values of {name!r}"
    return LmselError(
        f"The Dask frame gives {what} than when it was first read. Fit it again; if it is drawn "
        "at random or shuffled, write it to files or persist it first."
    )
