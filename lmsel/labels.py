"""Indexes for the rows and columns of results."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def labels(names: Iterable[str]) -> "pd.Index[Any]":
    """Give an index of names. Building one is a tenth of a small fit, so recent ones are kept."""
    return _index(tuple(names)).view()


@functools.lru_cache(maxsize=32)
def _index(names: tuple[str, ...]) -> "pd.Index[Any]":
    index: pd.Index[Any] = pd.Index(np.array(names, dtype=object), dtype=object, copy=False)
    return index
