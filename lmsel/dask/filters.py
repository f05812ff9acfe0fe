"""Recipes that find a sample's rows in a partition. They travel to the workers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmsel.dask.checksums import ROW_ORDER, refuse_change
from lmsel.dask.table import Partition
from lmsel.design.building import eligible_rows, missing_in, rows_of
from lmsel.design.labels import values_by_row
from lmsel.design.rows import LocalRows
from lmsel.errors import LmselError
from lmsel.formula.encoding import Applied, Encoding, nodes_in_use
from lmsel.formula.expressions import evaluate
from lmsel.formula.nodes import Node, names_in
from lmsel.formula.schema import Options, Schema
from lmsel.formula.screening import drop_missing, expression_of
from lmsel.formula.table import Table
from lmsel.formula.terms import Formula
from lmsel.formula.transforms import as_factor
from lmsel.formula.values import Factor, level_text
from lmsel.numerics.arrays import Ints

_FEISTEL_ROUNDS = 4


def columns_for(formula: Formula, options: Options, table: Table) -> frozenset[str]:
    """Give the names that a pass must read."""
    arguments = (a for a in (options.weights, options.subset) if a is not None)
    nodes: list[Node] = [*nodes_in_use(formula), *(expression_of(a, table) for a in arguments)]
    return frozenset(name for node in nodes for name in names_in(node))


@dataclass(frozen=True, eq=False)
class ColumnFolds:
    """Folds by the values of a column or expression."""

    node: Node
    options: Options
    columns: frozenset[str]

    def _read(self, table: Table) -> Factor:
        return as_factor(evaluate(self.node, table, self.options.env).values)

    def labels(self, table: Table) -> tuple[str, ...]:
        """Give the folds in order, from a table with a row of each."""
        return self._read(table).levels

    def __call__(self, partition: Partition, rows: Ints) -> Factor:
        factor = self._read(partition.table)
        if (absent := factor.codes[rows] < 0).any():
            row = partition.table.row_name(int(rows[absent.argmax()]))
            raise LmselError(f"folds is missing in {row}.")
        return replace(factor, codes=factor.codes[rows])


@dataclass(frozen=True, eq=False)
class RandomFolds:
    """Deals shuffled rows out in turn, so that sizes differ by one at most.

    A row's fold depends only on the seed and its rank in the sample, not on the partitioning.
    """

    K: int
    seed: Any
    sizes: Mapping[int, int]
    columns: frozenset[str] = frozenset([ROW_ORDER])

    def labels(self, table: Table) -> tuple[str, ...]:
        return tuple(map(str, range(self.K)))

    def __call__(self, partition: Partition, rows: Ints) -> Factor:
        if len(rows) != self.sizes.get(partition.number, 0):
            raise refuse_change()
        start = sum(size for number, size in self.sizes.items() if number < partition.number)
        ranks = shuffle(np.arange(start, start + len(rows)), sum(self.sizes.values()), self.seed)
        return Factor(ranks % self.K, self.labels(partition.table))


@dataclass(frozen=True, eq=False)
class GroupFolds:
    """Sends each group to the fold that a hash of its label picks, in whatever partitions it is."""

    K: int
    seed: int
    options: Options
    columns: frozenset[str]

    def labels(self, table: Table) -> tuple[str, ...]:
        return tuple(map(str, range(self.K)))

    def __call__(self, partition: Partition, rows: Ints) -> Factor:
        table, options = partition.table, self.options
        codes, groups = pd.factorize(values_by_row(options.groups, "groups", table, options)[rows])
        if (codes < 0).any():
            raise LmselError(f"groups is missing in {table.row_name(int(rows[codes.argmin()]))}.")
        texts = np.array([level_text(group) for group in groups], dtype=object)
        hashes = pd.util.hash_array(texts, hash_key=f"{self.seed:016x}"[-16:], categorize=False)
        return Factor((hashes % self.K).astype(np.intp)[codes], self.labels(table))


type FoldRule = ColumnFolds | RandomFolds | GroupFolds
"""Gives the fold of each of some rows of a partition."""


def shuffle(positions: Ints, count: int, seed: Any) -> Ints:
    """Give some entries of a random permutation of ``range(count)``, without building the rest.

    A Feistel network permutes a square grid that covers the range; whatever lands outside the
    range goes round again.
    """
    side = math.isqrt(count - 1) + 1 if count else 1
    shifts = np.random.default_rng(seed).integers(side, size=(_FEISTEL_ROUNDS, side))
    wrapped = np.arange(2 * side) % side

    def permute(cells: Ints) -> Ints:
        left, right = np.divmod(cells, side)
        for shift in shifts:
            left, right = right, wrapped.take(left + shift.take(right))
        return np.asarray(left * side + right)

    result = permute(positions)
    while (outside := np.flatnonzero(result >= count)).size:
        result[outside] = permute(result[outside])
    return result


@dataclass(frozen=True, eq=False)
class CompleteRows:
    """The rows that are complete for a formula, with its outcome."""

    learned: Schema
    columns: frozenset[str]

    @property
    def root(self) -> CompleteRows:
        return self

    @property
    def formula(self) -> Formula:
        return self.learned.formula

    def __call__(self, partition: Partition) -> LocalRows:
        return partition.shared(self, lambda: self._read(partition))

    def _read(self, partition: Partition) -> LocalRows:
        weights, rows, _ = eligible_rows(partition.table, self.learned.options)
        encoding = applied(self.learned, partition)
        formula, classes = self.learned.formula, self.learned.classes
        missing = missing_in(formula, encoding, rows, weights, quiet=True)
        return rows_of(formula, encoding, drop_missing(missing, rows), weights, classes)


@dataclass(frozen=True, eq=False)
class FoldRows:
    """Of some other rows, those in one fold, or in all the rest."""

    whole: RowFilter
    rule: FoldRule
    label: str
    held_out: bool

    @property
    def root(self) -> CompleteRows:
        return self.whole.root

    @property
    def columns(self) -> frozenset[str]:
        return self.whole.columns | self.rule.columns

    def __call__(self, partition: Partition) -> LocalRows:
        whole = self.whole(partition)
        folds = partition.shared(
            (self.whole, self.rule), lambda: self.rule(partition, whole.positions)
        )
        code = folds.levels.index(self.label) if self.label in folds.levels else -1
        return whole.at(whole.positions[(folds.codes == code) == self.held_out])


type RowFilter = CompleteRows | FoldRows


def applied(learned: Schema, partition: Partition) -> Encoding:
    """Give the partition's variables in an encoding that was learned from the whole frame."""
    return partition.shared(learned, lambda: Applied(learned, partition.table))
