"""The rows that a model uses, whatever its terms."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lmsel.formula.encoding import Encoding, Relearned
from lmsel.formula.layout import Layout
from lmsel.formula.nodes import Node
from lmsel.formula.outcome import Outcome
from lmsel.formula.values import Factor
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block, block_size
from lmsel.numerics.threads import threaded_map
from lmsel.numerics.triangle import Triangle


@dataclass(frozen=True, eq=False)
class Sample:
    """Positions in a table, with the encoding and outcome to read them by.

    Nothing is copied: variables span the whole table, and a block gathers its rows when it is
    needed. `chosen` is None for all rows. `pieces` are disjoint samples that make up this one and
    remember their factors, so that training folds can share them.
    """

    encoding: Encoding
    outcome: Outcome
    chosen: Ints | None
    incomplete: int = 0
    pieces: tuple[Sample, ...] = ()
    factored: list[tuple[Layout, Triangle]] = field(default_factory=list, init=False, repr=False)

    @property
    def nobs(self) -> int:
        return self.encoding.table.size if self.chosen is None else len(self.chosen)

    @cached_property
    def rows(self) -> Ints:
        """The positions in the table."""
        return np.arange(self.nobs) if self.chosen is None else self.chosen

    @cached_property
    def index(self) -> pd.Index:
        index = self.encoding.table.index
        return index if self.chosen is None else index[self.chosen]

    @property
    def total_weight(self) -> float:
        weights = self.outcome.weights
        return self.nobs if weights is None else float(weights[self.rows].sum())

    @property
    def log_weight(self) -> float:
        """The sum of the logarithms of the weights, which a normal likelihood needs."""
        weights = self.outcome.weights
        return 0.0 if weights is None else float(np.log(weights[self.rows]).sum())

    @property
    def extremes(self) -> Sample:
        """Rows in memory that include each class, or the least and greatest response."""
        return self

    def take(self, positions: Ints, pieces: Sequence[Sample] = ()) -> Sample:
        """Give some of the rows as training data: transforms and levels are learned again."""
        rows = self.rows[positions]
        return Sample(Relearned(self.encoding, rows), self.outcome, rows, pieces=tuple(pieces))

    def at(self, rows: Ints, pieces: Sequence[Sample] = ()) -> Sample:
        """Give any rows of the table, as seen through this sample's encoding."""
        return Sample(self.encoding, self.outcome, rows, pieces=tuple(pieces))

    def with_response(self, y: Floats) -> Sample:
        """Give the same rows with another response, as in a simulation."""
        spread = np.full(self.encoding.table.size, np.nan)
        spread[self.rows] = y
        return replace(self, outcome=replace(self.outcome, y=spread), pieces=())

    def encodes_like(self, other: Sample, nodes: Iterable[Node]) -> bool:
        """Tell whether both samples turn these variables into the same columns."""
        for node in nodes:
            variable = self.encoding.variable(node)
            if variable is not other.encoding.variable(node):
                return False
            if isinstance(variable.values, Factor) and (
                self.encoding.coding(node).levels != other.encoding.coding(node).levels
            ):
                return False
        return True

    def block(self, layout: Layout, start: int, stop: int) -> Block:
        """Gather the rows from `start` to `stop`."""
        self.encoding.table.check_unchanged()
        stop = min(stop, self.nobs)
        rows = slice(start, stop) if self.chosen is None else self.chosen[start:stop]
        count, outcome = stop - start, self.outcome
        return Block(
            layout.fill(rows, count),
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
