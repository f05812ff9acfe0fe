"""Cut the rows of a Dask frame into training and test rows, in one pass."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lmsel.dask.filters import ColumnFolds, FoldRows, FoldRule, GroupFolds, RandomFolds
from lmsel.dask.lockstep import ask
from lmsel.dask.rows import Origin, PartitionedRows, Reader
from lmsel.dask.scan import argument_node, check_row_by_row, scan
from lmsel.dask.summaries import RowCounts, stack
from lmsel.dask.table import ByKey, Partition, Request
from lmsel.design.design import Design
from lmsel.design.folds import Folds, read_folds
from lmsel.design.outcome import Outcome
from lmsel.design.rows import LocalRows, Rows
from lmsel.design.splits import Split
from lmsel.design.study import read_study
from lmsel.errors import LmselError, check_count
from lmsel.formula.encoding import nodes_in_use
from lmsel.formula.nodes import Node, names_in
from lmsel.formula.schema import Options
from lmsel.formula.screening import expression_of
from lmsel.formula.table import Table
from lmsel.numerics.blocks import add_all
from lmsel.numerics.seeds import Seed, draw_seeds
from lmsel.numerics.triangle import Triangle

MAX_FOLDS = 200

_Pieces = ByKey[tuple[RowCounts, Triangle | None]]


@dataclass(frozen=True, eq=False)
class PartitionedSplit(Split):
    """The rows outside and inside one fold of the `whole`, both as the former encode them."""

    whole: PartitionedRows
    train: PartitionedRows
    test: PartitionedRows

    def kept(self) -> Rows:
        return replace(self.train, encoding=self.whole.encoding)

    def training(self) -> Rows:
        return self.train

    def testing(self, training: Rows) -> PartitionedRows:
        return self.test


def check_fold_count(count: int) -> None:
    """Refuse more folds than passes can carry."""
    if count > MAX_FOLDS:
        raise LmselError(
            f"A Dask frame can be cut into at most {MAX_FOLDS} folds. With so many rows, K=10 is "
            "as good; for least squares there is also LOOCV(fit)."
        )


@read_study.register
def _(rows: PartitionedRows, design: Design, options: Options) -> Outcome:
    """Labels are read when folds are cut. The outcome only shows that there are groups."""
    if options.time is not None:
        raise LmselError(
            "time needs the rows in memory. With a Dask frame, fit the earlier rows with subset, "
            "and give the later ones to holdout_error."
        )
    if options.groups is None:
        return rows.outcome
    argument_node(options.groups, "groups", rows.table, options)
    return replace(rows.outcome, groups=np.zeros(rows.extremes.encoding.table.size, dtype=np.intp))


@read_folds.register
def _(
    rows: PartitionedRows,
    design: Design,
    *,
    K: int | None = None,
    folds: Any = None,
    stratify: Any = None,
    repeats: int = 1,
    seed: Seed = None,
) -> PartitionedFolds:
    repeats = check_count("repeats", repeats)
    if not (stratify is None or stratify is False):
        raise LmselError(
            "stratify needs the rows in memory. With a Dask frame, name a column or an "
            "expression as the folds, as in folds='customer %% 10'."
        )
    if folds is None and K is None and rows.outcome.groups is None:
        folds = rows.encoding.options.folds
    if folds is not None:
        if repeats > 1:
            raise LmselError("folds fixes the splits, so repeats cannot apply.")
        argument_node(folds, "folds", rows.table, rows.encoding.options)
        return PartitionedFolds(folds)
    if K is None:
        raise LmselError(
            "Rows of a Dask frame cannot be left out one at a time, nor can groups. Give K, such "
            "as K=10; for least squares there is also LOOCV(fit)."
        )
    K = check_count("K", K, least=2)
    check_fold_count(K * repeats)
    if rows.nobs < K:
        raise LmselError(f"K = {K} is more than the {rows.nobs:,} rows in use.")
    return PartitionedFolds(None, K, tuple(draw_seeds(seed, repeats)))


@dataclass(frozen=True)
class PartitionedFolds(Folds[PartitionedSplit]):
    """Folds by a column, or else `K` random ones, of rows or of groups, for each seed."""

    column: str | None
    K: int = 0
    seeds: tuple[int, ...] = ()

    def splits(self, design: Design, *, by_span: bool = False) -> list[list[PartitionedSplit]]:
        """Give the splits of each repeat. Asking again reads no rows."""
        rows = design.rows
        assert isinstance(rows, PartitionedRows)
        formula, encoding = rows.filter.root.formula, rows.encoding
        nodes = [formula.variables[text] for text in formula.predictors]
        shared = by_span and design.fixed_span
        relearn = [node for node in nodes if encoding.variable(node).adaptive and not shared]
        options = encoding.options
        key = self, options.groups, options.folds, design.coded, design.intercept, bool(relearn)
        if key not in rows.last_split:
            rounds = rows.together(partial(_cut, design, rows, relearn), self._rules(rows))
            rows.last_split.clear()
            rows.last_split[key] = rounds
        return list(rows.last_split[key])

    def _rules(self, rows: PartitionedRows) -> Sequence[FoldRule]:
        options = rows.encoding.options
        if (labels := self.column or options.groups or options.folds) is None:
            return [RandomFolds(self.K, seed, rows.counts.sizes) for seed in self.seeds]
        node = argument_node(labels, "folds", rows.table, options)
        columns = frozenset(names_in(node))
        if self.column is None and options.groups is not None:
            return [GroupFolds(self.K, seed, options, columns) for seed in self.seeds]
        return [ColumnFolds(node, options, columns)]

    def absent_levels(
        self, design: Design, splits: Sequence[PartitionedSplit]
    ) -> Iterator[tuple[str, str]]:
        for split, text in itertools.product(splits, design.factors):
            trained = split.train.counts.levels[text]
            yield from (
                (text, level) for level in split.test.counts.levels[text] if level not in trained
            )


def _cut(
    design: Design, rows: PartitionedRows, relearn: list[Node], rule: FoldRule
) -> list[PartitionedSplit]:
    origin = Origin.of(design)
    factor = None if relearn else design.on_part(origin.factor)
    visit = partial(_visit, rows.reader, rule, factor)
    found: _Pieces = ask(Request(rows.table, rows.filter.columns | rule.columns, visit))
    check_fold_count(len(found))
    heads = Table(stack([counts.head for counts, _ in found.values()]))
    if isinstance(rule, ColumnFolds):
        check_row_by_row(rule.node, "folds", heads, rule.options)
    elif isinstance(rule, GroupFolds):
        check_row_by_row(expression_of(rule.options.groups, heads), "groups", heads, rule.options)
    if len(found) < 2:
        raise LmselError("Cross-validation needs at least two folds, but all rows are in one.")

    pieces = {}
    for label in filter(found.__contains__, rule.labels(heads)):
        (counts, triangle), inside = found[label], FoldRows(rows.filter, rule, label, True)
        pieces[label] = replace(rows, filter=inside, counts=counts, pieces=())
        if triangle is not None:
            pieces[label].factored.append((design.layout, origin.restore(triangle)))
    if not relearn and not rows.factored:
        whole = add_all(triangle for _, triangle in found.values() if triangle)
        rows.factored.append((design.layout, origin.restore(whole)))

    def split(label: str) -> PartitionedSplit:
        piece, outside = pieces[label], FoldRows(rows.filter, rule, label, False)
        others = tuple(other for other in pieces.values() if other is not piece)
        counts = add_all(other.counts for other in others)
        encoding = rows.encoding.changed({}, counts.levels)
        if relearn:
            try:
                variables, _, again = scan(
                    rows.table, outside.root.formula, encoding.options, {}, outside, relearn
                )
            except LmselError as error:
                raise LmselError(f"In a training set, without fold {label}: {error}") from error
            encoding = encoding.changed(variables, ByKey(counts.levels | again.levels))
        test = replace(piece, encoding=encoding, pieces=() if relearn else (piece,))
        train = replace(test, filter=outside, counts=counts, pieces=() if relearn else others)
        return PartitionedSplit(rows, train, test)

    return rows.together(split, pieces)


def _visit(
    read: Reader,
    rule: FoldRule,
    factor: Callable[[LocalRows], Triangle] | None,
    partition: Partition,
) -> _Pieces | None:
    if (whole := read(partition)) is None:
        return None
    folds, pieces = rule(partition, whole.positions), _Pieces()
    present = np.flatnonzero(folds.counts(slice(None)))
    check_fold_count(len(present))
    nodes = nodes_in_use(read.filter.root.formula)
    for code in present:
        piece = whole.at(whole.positions[folds.codes == code])
        counts = RowCounts.of(partition, piece, map(whole.encoding.variable, nodes))
        pieces[folds.levels[code]] = counts, factor(piece) if factor else None
    return pieces
