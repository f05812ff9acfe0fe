"""Rows in blocks. Every pass over the data sums or joins one function of each block.

A block fits the cache, blocks run on threads, and the whole design matrix never has to exist.
Several coefficient vectors, or several values for each row, stack along the first axis.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from lmsel.numerics.arrays import Floats, Ints


class Columns:
    """A block of the design matrix. Solvers use its products; `dense` is for what needs cells."""

    __slots__ = ("dense",)

    def __init__(self, dense: Floats) -> None:
        self.dense = dense

    @property
    def width(self) -> int:
        return int(self.dense.shape[1])

    def matvec(self, beta: Floats) -> Floats:
        """Give X β."""
        return np.asarray(beta.dot(self.dense.T))

    def rmatvec(self, values: Floats) -> Floats:
        """Give X'v."""
        return np.asarray(values.dot(self.dense))

    def gram(self, weights: Floats, digits: DTypeLike = float) -> Floats:
        """Give X'WX, summed in the type `digits`. Weights may be negative."""
        scaled: Floats = self.dense.astype(digits)
        scaled *= np.sqrt(np.abs(weights)).astype(digits)[:, None]
        products = gram(scaled)
        if np.count_nonzero(negative := weights < 0):
            products -= 2 * gram(scaled[negative])
        return products.astype(float, copy=False)

    def select(self, columns: Ints) -> Columns:
        """Give some of the columns, which are in order."""
        return self if len(columns) == self.width else Columns(self.dense.T[columns].T)

    def shifted(self, centre: Floats) -> Columns:
        """Give the columns less a constant each."""
        return Columns(self.dense - centre)


class Block(NamedTuple):
    """Some rows of a design. Treat the arrays as read-only: they may be shared."""

    X: Columns
    y: Floats
    weights: Floats
    offset: Floats
    trials: Floats | None = None

    def eta(self, beta: Floats) -> Floats:
        """Give the linear predictor."""
        return self.X.matvec(beta) + self.offset


class Blocks(Protocol):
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
        return tuple(map(add, first, second, strict=True))
    return None if first is None or second is None else first + second


def add_all[T](statistics: Iterable[T]) -> T:
    """Sum the statistics of several blocks."""
    return functools.reduce(add, statistics)


def gram(matrix: Floats) -> Floats:
    """Give the cross-products of a matrix's columns."""
    return matrix.T @ matrix


def block_size(width: int) -> int:
    """Give a number of rows whose cells fill a few megabytes."""
    return min(max(2**19 // max(width, 1), 512), 2**15)


class OneBlock:
    """A block as a source of blocks."""

    intercept = False

    def __init__(self, block: Block) -> None:
        self.first_block, self.nobs, self.width = block, len(block.y), block.X.width

    def total[T](self, statistic: Callable[[Block], T]) -> T:
        return statistic(self.first_block)


class View:
    """Blocks that pass through a function. A lone block does so only once."""

    def __init__(self, blocks: Blocks, change: Callable[[Block], Block]) -> None:
        self.blocks, self.change = blocks, change
        self.first_block = change(blocks.first_block)
        self.nobs, self.intercept = blocks.nobs, blocks.intercept
        self.width = self.first_block.X.width

    def total[T](self, statistic: Callable[[Block], T]) -> T:
        if len(self.first_block.y) == self.nobs:
            return statistic(self.first_block)
        change = self.change
        return self.blocks.total(lambda block: statistic(change(block)))


def columns_of(blocks: Blocks, columns: Ints) -> Blocks:
    """Give some of the columns, which are in order and include any intercept."""
    if len(columns) == blocks.width:
        return blocks
    return View(blocks, lambda block: block._replace(X=block.X.select(columns)))


def fitted_at(blocks: Blocks, beta: Floats) -> Blocks:
    """Give the rows with their linear predictor as the offset."""
    return View(blocks, lambda block: block._replace(offset=block.eta(beta)))
