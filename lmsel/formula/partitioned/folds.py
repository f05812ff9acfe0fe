"""Cut a partitioned design into training and test designs, in one pass."""

import functools
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from lmsel.errors import LmselError
from lmsel.formula.design import Design
from lmsel.formula.encoding import nodes_in_use
from lmsel.formula.nodes import Node, names_in
from lmsel.formula.partitioned.design import Origin, PartitionedDesign, PartitionedSample, Reader
from lmsel.formula.partitioned.lockstep import ask
from lmsel.formula.partitioned.rows import ColumnFolds, FoldRows, FoldRule, RandomFolds
from lmsel.formula.partitioned.scan import argument_node, check_row_by_row, scan
from lmsel.formula.partitioned.summaries import RowCounts, stack
from lmsel.formula.partitioned.table import ByKey, Partition, Request
from lmsel.formula.table import Table
from lmsel.numerics.blocks import add_all
from lmsel.numerics.triangle import Triangle

MAX_FOLDS = 200

type Pair = tuple[PartitionedDesign, PartitionedDesign]
"""A training design, and its test rows as the training rows encode them."""

_Pieces = ByKey[tuple[RowCounts, Triangle | None]]


def check_fold_count(count: int) -> None:
    """Refuse more folds than passes can carry."""
    if count > MAX_FOLDS:
        raise LmselError(
            f"A Dask frame can be cut into at most {MAX_FOLDS} folds. With so many rows, K=10 is "
            "as good; for least squares there is also LOOCV(fit)."
        )


def fold_designs(
    design: Design, column: str | None, K: int, seeds: tuple[Hashable, ...], *, by_span: bool
) -> list[list[Pair]]:
    """Give the pairs of each repeat: by a column, or else `K` at random for each seed.

    Training rows teach their own transforms, unless fits go `by_span` and the span is fixed.
    """
    assert isinstance(design, PartitionedDesign)
    sample = design.sample
    formula, encoding = sample.filter.root.formula, sample.encoding
    nodes = [formula.variables[text] for text in formula.predictors]
    shared = by_span and design.fixed_span
    relearn = [node for node in nodes if encoding.variable(node).adaptive and not shared]
    key = column, K, seeds, design.coded, design.intercept, bool(relearn)
    if key not in sample.last_split:
        rules: list[FoldRule] = [RandomFolds(K, seed, sample.counts.sizes) for seed in seeds]
        if column is not None:
            node = argument_node(column, "folds", sample.table, encoding.options)
            rules = [ColumnFolds(node, encoding.options, frozenset(names_in(node)))]
        rounds = design.together(functools.partial(_cut, design, relearn), rules)
        sample.last_split.clear()
        sample.last_split[key] = rounds
    return [
        [(_with(design, train), _with(design, test)) for train, test in pairs]
        for pairs in sample.last_split[key]
    ]


def _with(design: Design, sample: PartitionedSample) -> PartitionedDesign:
    return PartitionedDesign(design.formula, sample, design.coded)


def _cut(
    design: PartitionedDesign, relearn: list[Node], rule: FoldRule
) -> list[tuple[PartitionedSample, PartitionedSample]]:
    sample = design.sample
    visit = functools.partial(_visit, design.reader, rule, None if relearn else design.origin)
    found: _Pieces = ask(Request(sample.table, sample.filter.columns | rule.columns, visit))
    check_fold_count(len(found))
    if len(found) < 2:
        raise LmselError("Cross-validation needs at least two folds, but all rows are in one.")
    heads = Table(stack([counts.head for counts, _ in found.values()]))
    if isinstance(rule, ColumnFolds):
        check_row_by_row(rule.node, "folds", heads, rule.options)

    pieces = {}
    for label in filter(found.__contains__, rule.labels(heads)):
        counts, triangle = found[label]
        pieces[label] = replace(
            sample,
            filter=FoldRows(sample.filter, rule, label, True),
            counts=counts,
            pieces=(),
            representatives=None,
        )
        if triangle is not None:
            pieces[label].factored.append((design.layout, design.origin.restore(triangle)))
    if not relearn and not sample.factored:
        whole = add_all(triangle for _, triangle in found.values() if triangle)
        sample.factored.append((design.layout, design.origin.restore(whole)))

    def pair(label: str) -> tuple[PartitionedSample, PartitionedSample]:
        piece, rows = pieces[label], FoldRows(sample.filter, rule, label, False)
        others = tuple(other for other in pieces.values() if other is not piece)
        counts = add_all(other.counts for other in others)
        encoding = sample.encoding.changed({}, counts.levels)
        if relearn:
            try:
                variables, _, again = scan(
                    sample.table, rows.root.formula, encoding.options, {}, rows, relearn
                )
            except LmselError as error:
                raise LmselError(f"In a training set, without fold {label}: {error}") from error
            levels = ByKey(counts.levels | again.levels)
            encoding = encoding.changed(variables, levels)
        return (
            replace(
                piece,
                encoding=encoding,
                filter=rows,
                counts=counts,
                pieces=() if relearn else others,
            ),
            replace(piece, encoding=encoding, pieces=() if relearn else (piece,)),
        )

    return design.together(pair, pieces)


def _visit(
    read: Reader, rule: FoldRule, origin: Origin | None, partition: Partition
) -> _Pieces | None:
    if (whole := read(partition)) is None:
        return None
    folds, pieces = rule(partition, whole.sample.rows), _Pieces()
    present = np.flatnonzero(folds.counts(slice(None)))
    check_fold_count(len(present))
    nodes = nodes_in_use(read.filter.root.formula)
    for code in present:
        piece = whole.at(whole.sample.rows[folds.codes == code])
        counts = RowCounts.of(partition, piece.sample, map(whole.sample.encoding.variable, nodes))
        pieces[folds.levels[code]] = counts, origin.factor(piece) if origin else None
    return pieces
