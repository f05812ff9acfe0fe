"""The rows that a model uses, whatever its terms."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from lmsel.design.layout import Layout
from lmsel.design.outcome import Outcome
from lmsel.formula.encoding import Encoding, Relearned
from lmsel.formula.nodes import Node
from lmsel.formula.values import Factor
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block, Blocks, Columns, block_size
from lmsel.numerics.threads import threaded_map
from lmsel.numerics.triangle import Triangle
from lmsel.schedule import IN_TURN, Schedule


@dataclass(frozen=True, eq=False)
class Rows(ABC):
    """Rows of a table, with the encoding and outcome to read them by.

    They are reached in parts, each of which is in memory. `pieces` are disjoint rows that make up
    these and remember their factors, so that training folds can share them.
    """

    encoding: Encoding
    outcome: Outcome
    _: KW_ONLY
    incomplete: int = 0
    pieces: tuple[Rows, ...] = ()
    factored: list[tuple[Layout, Triangle]] = field(default_factory=list, init=False, repr=False)

    abreast: ClassVar[int] = 1
    """How many computations can share a pass, when they run `together`."""

    @property
    @abstractmethod
    def nobs(self) -> int: ...

    @property
    @abstractmethod
    def weight_sums(self) -> tuple[float, float]:
        """The sum of the weights, and of their logarithms."""

    @property
    @abstractmethod
    def local(self) -> LocalRows:
        """All the rows at once. It raises `NotInMemory` where they may not be collected."""

    @property
    @abstractmethod
    def head(self) -> LocalRows:
        """The first few rows."""

    @property
    def extremes(self) -> LocalRows:
        """Rows that include each class, or the least and greatest response."""
        return self.local

    @abstractmethod
    def thinned(self, stride: int, width: int) -> LocalRows | None:
        """Give one row in every `stride`, unless that many of this width are too much to hold."""

    @abstractmethod
    def summed[T](self, statistic: Callable[[LocalRows], T]) -> T:
        """Sum a statistic over the parts."""

    @abstractmethod
    def mapped(self, function: Callable[[LocalRows], Any]) -> Any:
        """Join the pandas objects that a function gives for the parts, perhaps lazily."""

    def together[Item, T](
        self, function: Callable[[Item], T], items: Iterable[Item], schedule: Schedule = IN_TURN
    ) -> list[T]:
        """Map a function that passes over these rows."""
        return schedule.map(function, items)

    def factor(self, design: Blocks) -> Triangle:
        """Give the R factor of a design on these rows."""
        return Triangle.of(design)

    def encodes_like(self, other: Rows, nodes: Iterable[Node]) -> bool:
        """Tell whether both turn these variables into the same columns."""
        for node in nodes:
            variable = self.encoding.variable(node)
            if variable is not other.encoding.variable(node):
                return False
            if isinstance(variable.values, Factor) and (
                self.encoding.coding(node).levels != other.encoding.coding(node).levels
            ):
                return False
        return True


@dataclass(frozen=True, eq=False)
class LocalRows(Rows):
    """Positions in a table in memory; `chosen` is None for all of them.

    Nothing is copied: variables span the whole table, and a block gathers its rows when needed.
    """

    chosen: Ints | None = None

    @property
    def nobs(self) -> int:
        return self.encoding.table.size if self.chosen is None else len(self.chosen)

    @cached_property
    def positions(self) -> Ints:
        return np.arange(self.nobs) if self.chosen is None else self.chosen

    @cached_property
    def index(self) -> pd.Index:
        index = self.encoding.table.index
        return index if self.chosen is None else index[self.chosen]

    def name(self, row: int | np.integer[Any]) -> str:
        """Name one of these rows, for a message."""
        return self.encoding.table.row_name(int(self.positions[row]))

    @cached_property
    def weight_sums(self) -> tuple[float, float]:
        if self.outcome.weights is None:
            return self.nobs, 0.0
        weights = self.outcome.weights[self.positions]
        return float(weights.sum()), float(np.log(weights).sum())

    @property
    def local(self) -> LocalRows:
        return self

    @property
    def head(self) -> LocalRows:
        first = np.arange(min(self.nobs, 1024))
        return self.at(first if self.chosen is None else self.chosen[first])

    def thinned(self, stride: int, width: int) -> LocalRows:
        return self.at(self.positions[::stride])

    def summed[T](self, statistic: Callable[[LocalRows], T]) -> T:
        return statistic(self)

    def mapped(self, function: Callable[[LocalRows], Any]) -> Any:
        return function(self)

    def take(self, rows: Ints, pieces: Sequence[Rows] = ()) -> LocalRows:
        """Give some of these rows as training data: transforms and levels are learned again."""
        chosen = self.positions[rows]
        encoding = Relearned(self.encoding, chosen)
        return LocalRows(encoding, self.outcome, chosen, pieces=tuple(pieces))

    def at(self, positions: Ints, pieces: Sequence[Rows] = ()) -> LocalRows:
        """Give any rows of the table, as seen through this encoding."""
        return LocalRows(self.encoding, self.outcome, positions, pieces=tuple(pieces))

    def with_response(self, y: Floats) -> LocalRows:
        """Give the same rows with another response, as in a simulation."""
        spread = np.full(self.encoding.table.size, np.nan)
        spread[self.positions] = y
        return replace(self, outcome=replace(self.outcome, y=spread), pieces=())

    def block(self, layout: Layout, start: int, stop: int) -> Block:
        """Gather the rows from `start` to `stop`."""
        self.encoding.table.check_unchanged()
        stop = min(stop, self.nobs)
        rows = slice(start, stop) if self.chosen is None else self.chosen[start:stop]
        count, outcome = stop - start, self.outcome
        return Block(
            Columns(layout.fill(rows, count)),
            np.zeros(count) if outcome.y is None else outcome.y[rows],
            np.ones(count) if outcome.weights is None else outcome.weights[rows],
            np.zeros(count) if outcome.offset is None else outcome.offset[rows],
            None if outcome.trials is None else outcome.trials[rows],
        )

    def map_blocks[T](self, layout: Layout, function: Callable[[Block], T]) -> Iterator[T]:
        """Apply a function to each block, in order, on threads."""
        size, error_state = block_size(layout.width), np.geterr()

        def apply(start: int) -> T:
            with np.errstate(**error_state):  # threads do not inherit it
                return function(self.block(layout, start, start + size))

        return threaded_map(apply, range(0, self.nobs, size))
