"""Indexes for the rows and columns of results."""

import functools
from collections.abc import Iterable

import numpy as np
import pandas as pd


def labels(names: Iterable[str]) -> pd.Index:
    """Give an index of names. Building one is a tenth of a small fit, so recent ones are kept."""
    return _index(tuple(names)).view()


@functools.lru_cache(maxsize=32)
def _index(names: tuple[str, ...]) -> pd.Index:
    index: pd.Index = pd.Index(np.array(names, dtype=object), dtype=object, copy=False)
    return index
