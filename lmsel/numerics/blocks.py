"""Rows in blocks. Every pass over the data sums or joins one function of each block.

A block fits the cache, blocks run on threads, and the whole design matrix never has to exist.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from lmsel.numerics.arrays import Floats, Ints


class Block(NamedTuple):
    """Some rows of a design. Treat the arrays as read-only: they may be shared."""

    X: Floats
    y: Floats
    weights: Floats
    offset: Floats
    trials: Floats | None = None


class Rows(Protocol):
    """A source of blocks. With an intercept, it is the first column."""

    @property
    def nobs(self) -> int: ...

    @property
    def width(self) -> int: ...

    @property
    def intercept(self) -> bool: ...

    @property
    def first_block(self) -> Block: ...

    def total[T](self, statistic: Callable[[Block], T]) -> T:
        """Sum a statistic over the blocks, in order; see `add`."""


def add(first: Any, second: Any) -> Any:
    """Add two blocks' statistics: tuples entry by entry, all else with ``+``, so lists join."""
    if isinstance(first, tuple):
        return tuple(map(add, first, second, strict=False))
    return None if first is None or second is None else first + second


def add_all[T](statistics: Iterable[T]) -> T:
    """Sum the statistics of several blocks."""
    return functools.reduce(add, statistics)


def centre_of(block: Block, intercept: bool) -> Floats:
    """Give what may be taken from each column without changing the span: its mean, or nothing."""
    if not intercept:
        return np.zeros(block.X.shape[1])
    centre: Floats = block.weights @ block.X / (block.weights.sum() or 1.0)
    centre[0] = 0
    return centre


def block_size(width: int) -> int:
    """Give a number of rows whose cells fill a few megabytes."""
    return min(max(2**19 // max(width, 1), 512), 2**15)


class View:
    """Rows whose blocks pass through a function. A lone block does so only once."""

    def __init__(self, rows: Rows, change: Callable[[Block], Block]) -> None:
        self.rows, self.change = rows, change
        self.first_block = change(rows.first_block)
        self.nobs, self.intercept = rows.nobs, rows.intercept
        self.width = self.first_block.X.shape[1]

    def total[T](self, statistic: Callable[[Block], T]) -> T:
        if len(self.first_block.y) == self.nobs:
            return statistic(self.first_block)
        change = self.change
        return self.rows.total(lambda block: statistic(change(block)))


def columns_of(rows: Rows, columns: Ints) -> Rows:
    """Give some of the columns, which are in order and include any intercept."""
    if len(columns) == rows.width:
        return rows
    return View(rows, lambda block: block._replace(X=block.X.T[columns].T))
