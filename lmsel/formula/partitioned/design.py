"""A sample and a design whose rows stay in a Dask frame."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmsel.formula.design import Design
from lmsel.formula.encoding import Encoding
from lmsel.formula.partitioned.lockstep import ask, in_lockstep
from lmsel.formula.partitioned.rows import RowFilter, applied
from lmsel.formula.partitioned.scan import PartitionedEncoding
from lmsel.formula.partitioned.summaries import RowCounts, stack
from lmsel.formula.partitioned.table import (
    Partition,
    PartitionedTable,
    Request,
    refuse_to_collect,
)
from lmsel.formula.sample import Sample
from lmsel.formula.terms import CodedTerm, Formula
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block
from lmsel.numerics.triangle import Triangle

_MAX_THINNED_CELLS = 2**23
_FAR = 10  # a column nearer to zero than so many of its ranges is not worth a copy to shift


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedSample(Sample):
    """The rows that a `filter` finds in each partition. Its outcome's arrays are empty."""

    encoding: PartitionedEncoding = field(kw_only=False)
    filter: RowFilter
    counts: RowCounts
    representatives: Sample | None = None
    last_split: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    rows = index = property(refuse_to_collect)
    take = at = with_response = block = map_blocks = refuse_to_collect

    @property
    def table(self) -> PartitionedTable:
        assert isinstance(self.encoding.table, PartitionedTable)
        return self.encoding.table

    @property
    def nobs(self) -> int:
        return self.counts.nobs

    @property
    def total_weight(self) -> float:
        return self.counts.total_weight

    @property
    def log_weight(self) -> float:
        return self.counts.log_weight

    @property
    def extremes(self) -> Sample:
        return self.representatives or refuse_to_collect()

    @cached_property
    def learned(self) -> Encoding:
        """The encoding, fit to travel."""
        return self.encoding.detached(self.filter.root.formula)


@dataclass(frozen=True)
class Reader:
    """Gives a design's rows in one partition as an in-memory design, or None if there are none."""

    formula: Formula
    coded: tuple[CodedTerm, ...]
    learned: Encoding
    filter: RowFilter

    def __call__(self, partition: Partition) -> Design | None:
        if not partition.table.size or not (found := self.filter(partition)).nobs:
            return None
        sample = Sample(applied(self.learned, partition), found.outcome, found.chosen)
        return Design(self.formula, sample, self.coded)


class PartitionedDesign(Design):
    """A design whose every pass is a Dask computation, and whose per-row results are lazy."""

    out_of_core = True
    sample: PartitionedSample

    X = outcome = property(refuse_to_collect)
    per_row = refuse_to_collect

    @property
    def reader(self) -> Reader:
        return Reader(self.formula, self.coded, self.sample.learned, self.sample.filter)

    @property
    def is_small(self) -> bool:
        return False

    def rebuilt(
        self, formula: Formula, sample: Sample, coded: tuple[CodedTerm, ...] | None = None
    ) -> Design:
        kind = PartitionedDesign if isinstance(sample, PartitionedSample) else Design
        return kind(formula, sample, coded)

    def _on(self, rows: pd.DataFrame) -> Design:
        """Give the design on a few of its rows that were fetched."""
        design = replace(self.reader, filter=self.sample.filter.root)(Partition(rows))
        assert design is not None
        return design

    @cached_property
    def _head(self) -> Design:
        return self._on(self.sample.counts.head)

    @cached_property
    def first_block(self) -> Block:
        return self._head.first_block

    def thinned(self, count: int) -> Design | None:
        stride = self.nobs // count
        if (
            stride < 8
            or count * max(self.width, len(self.sample.filter.columns)) > _MAX_THINNED_CELLS
        ):
            return None
        frames = self.summed(
            lambda part: [
                part.sample.encoding.table.frame.take(part.sample.rows[stride // 2 :: stride])
            ]
        )
        rows = stack(frames)
        return self._on(rows) if len(rows) > count // 2 else None

    def summed[T](self, statistic: Callable[[Design], T]) -> T:
        read = self.reader

        def of_partition(partition: Partition) -> T | None:
            part = read(partition)
            return statistic(part) if part else None

        total: T = ask(Request(self.sample.table, self.sample.filter.columns, of_partition))
        return total

    def total[T](self, statistic: Callable[[Block], T]) -> T:
        return self.summed(lambda part: part.total(statistic))

    def together[T, Item](self, function: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        return in_lockstep(function, items)

    def mapped(self, function: Callable[[Design], Any]) -> Any:
        read, blank = self.reader, function(self._head).iloc[:0]

        def of_partition(partition: Partition) -> Any:
            if part := read(partition):
                return _on_every_row(function(part), part.sample.rows, partition)
            return _on_every_row(blank, [], partition)

        return self.sample.table.lazily(self.sample.filter.columns, of_partition, blank)

    def series(self, function: Callable[[Block], Floats], name: str) -> Any:
        return self.mapped(lambda part: part.series(function, name))

    def pieced(
        self,
        columns: Sequence[Sequence[tuple[PartitionedDesign, Callable[[Block], Floats]]]],
        name: str,
        dtype: type = float,
    ) -> Any:
        """Give a lazy series, or a frame of several, from a function of each fold's rows."""
        readers = [[(fold.reader, function) for fold, function in folds] for folds in columns]

        def labelled(values: Floats, index: pd.Index) -> Any:
            frame = pd.DataFrame(values.T, index=index).astype("Int64" if dtype is int else float)
            return (
                frame[0].rename(name) if len(values) == 1 else frame.rename_axis(columns="repeat")
            )

        blank = labelled(np.empty((len(columns), 0)), self.sample.counts.head.index[:0])

        def of_partition(partition: Partition) -> Any:
            values = np.full((len(readers), partition.table.size), np.nan)
            for column, folds in zip(values, readers, strict=True):
                for read, function in folds:
                    if part := read(partition):
                        column[part.sample.rows] = part.per_row(function)
            return labelled(values, partition.table.frame.index)

        names = {n for folds in readers for read, _ in folds for n in read.filter.columns}
        return self.sample.table.lazily(names, of_partition, blank)

    @cached_property
    def origin(self) -> Origin:
        X, y, _, offset, _ = self.first_block
        is_far = np.abs(X[0]) > _FAR * np.ptp(X, axis=0)
        row = np.append(X[0] * is_far, y[0] - offset[0]) * self.intercept
        row[0] = 0
        return Origin(row)

    def _factor_rows(self) -> Triangle:
        return self.origin.restore(self.summed(self.origin.factor))


def _on_every_row(result: Any, rows: Any, partition: Partition) -> Any:
    """Give NaN to the rows left out, so that the result lines up with the frame by position.

    Labels could not line it up: they repeat when Dask joins files that are each numbered from 0.
    """
    index = partition.table.frame.index
    return result.set_axis(rows).reindex(range(len(index))).set_axis(index)


@dataclass(frozen=True)
class Origin:
    """A row of ``[X y]`` to measure from, so that merges lose nothing to large means."""

    row: Floats

    def factor(self, design: Design) -> Triangle:
        x, y = self.row[:-1], self.row[-1]
        return Triangle.of(design, lambda b: b._replace(X=b.X - x if x.any() else b.X, y=b.y - y))

    def restore(self, triangle: Triangle) -> Triangle:
        R = triangle.R.copy()
        R[0] += R[0, 0] * self.row
        return Triangle(R, triangle.nobs)
