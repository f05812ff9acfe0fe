"""Rows that stay in a Dask frame: every pass is a computation, and per-row results are lazy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from lmsel.dask.filters import RowFilter, applied
from lmsel.dask.lockstep import MAX_ABREAST, ask, in_lockstep
from lmsel.dask.scan import PartitionedEncoding
from lmsel.dask.summaries import RowCounts, stack
from lmsel.dask.table import Partition, PartitionedTable, Request, refuse_to_collect
from lmsel.design.design import Design
from lmsel.design.rows import LocalRows, Rows
from lmsel.formula.schema import Schema
from lmsel.numerics.arrays import Floats
from lmsel.numerics.triangle import Triangle
from lmsel.schedule import IN_TURN, Schedule

_MAX_THINNED_CELLS = 2**23
_FAR = 10  # a column nearer to zero than so many of its ranges is not worth a copy to shift


@dataclass(frozen=True)
class Reader:
    """Gives some rows' part in one partition, or None if they have none there."""

    learned: Schema
    filter: RowFilter

    def __call__(self, partition: Partition) -> LocalRows | None:
        if not partition.table.size or not (found := self.filter(partition)).nobs:
            return None
        return LocalRows(applied(self.learned, partition), found.outcome, found.chosen)


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedRows(Rows):
    """The rows that a `filter` finds in each partition.

    The encoding's variables and the outcome are those of a few `representatives`.
    """

    encoding: PartitionedEncoding = field(kw_only=False)
    filter: RowFilter
    counts: RowCounts
    representatives: LocalRows
    last_split: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    abreast = MAX_ABREAST

    @property
    def table(self) -> PartitionedTable:
        assert isinstance(self.encoding.table, PartitionedTable)
        return self.encoding.table

    @property
    def nobs(self) -> int:
        return self.counts.nobs

    @property
    def weight_sums(self) -> tuple[float, float]:
        return self.counts.weight_sums

    @property
    def local(self) -> NoReturn:
        refuse_to_collect()

    @property
    def extremes(self) -> LocalRows:
        return self.representatives

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.encoding.schema(self.filter.root.formula), self.filter)

    def _fetched(self, frame: pd.DataFrame) -> LocalRows:
        rows = replace(self.reader, filter=self.filter.root)(Partition(frame))
        assert rows is not None
        return rows

    @cached_property
    def head(self) -> LocalRows:
        return self._fetched(self.counts.head)

    def thinned(self, stride: int, width: int) -> LocalRows | None:
        count = self.nobs // stride
        if count * max(width, len(self.filter.columns)) > _MAX_THINNED_CELLS:
            return None
        spread = slice(stride // 2, None, stride)
        frame = stack(
            self.summed(lambda part: [part.encoding.table.frame.take(part.positions[spread])])
        )
        return self._fetched(frame) if len(frame) > count // 2 else None

    def summed[T](self, statistic: Callable[[LocalRows], T]) -> T:
        read = self.reader

        def of_partition(partition: Partition) -> T | None:
            return statistic(part) if (part := read(partition)) else None

        total: T = ask(Request(self.table, self.filter.columns, of_partition))
        return total

    def mapped(self, function: Callable[[LocalRows], Any]) -> Any:
        read, blank = self.reader, function(self.head).iloc[:0]

        def of_partition(partition: Partition) -> Any:
            # Rows left out get NaN, so that the result lines up with the frame by position. Labels
            # could not do that: they repeat when Dask joins files that are each numbered from 0.
            index, part = partition.table.index, read(partition)
            result = function(part).set_axis(part.positions) if part else blank.set_axis([])
            return result.reindex(range(len(index))).set_axis(index)

        return self.table.lazily(self.filter.columns, of_partition, blank)

    def together[Item, T](
        self, function: Callable[[Item], T], items: Iterable[Item], schedule: Schedule = IN_TURN
    ) -> list[T]:
        return in_lockstep(function, items)

    def factor(self, design: Any) -> Triangle:
        """Merge the partitions' factors, which takes one pass however ill-conditioned they are."""
        origin = Origin.of(design)
        return origin.restore(design.summed(origin.factor))


@dataclass(frozen=True)
class Origin:
    """A row of ``[X y]`` to measure from, so that merges lose nothing to large means."""

    row: Floats

    @classmethod
    def of(cls, design: Design) -> Origin:
        columns, y, _, offset, _ = design.first_block
        X = columns.dense
        is_far = np.abs(X[0]) > _FAR * np.ptp(X, axis=0)
        row = np.append(X[0] * is_far, y[0] - offset[0]) * design.intercept
        row[0] = 0
        return cls(row)

    def factor(self, design: Design) -> Triangle:
        x, y = self.row[:-1], self.row[-1]
        return Triangle.of(
            design, lambda b: b._replace(X=b.X.shifted(x) if x.any() else b.X, y=b.y - y)
        )

    def restore(self, triangle: Triangle) -> Triangle:
        R = triangle.R.copy()
        R[0] += R[0, 0] * self.row
        return Triangle(R, triangle.nobs)
