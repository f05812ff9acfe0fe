"""Build designs on a Dask frame, with the checks and warnings of one in memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from lmsel.formula.building import check_mentioned, warn_of_narrowing
from lmsel.formula.design import Design
from lmsel.formula.encoding import Options, nodes_in_use
from lmsel.formula.partitioned.design import PartitionedDesign, PartitionedSample
from lmsel.formula.partitioned.learning import Transforms
from lmsel.formula.partitioned.rows import CompleteRows, columns_for
from lmsel.formula.partitioned.scan import (
    PartitionedEncoding,
    argument_node,
    check_names,
    check_row_by_row,
    scan,
)
from lmsel.formula.partitioned.table import Partition, PartitionedTable
from lmsel.formula.screening import check_factors, warn_of_undefined
from lmsel.formula.table import Table
from lmsel.formula.terms import Formula
from lmsel.formula.transforms import Transform


def design_on_partitions(table: Table, formula: Formula, options: Options) -> Design:
    """Give the design of an expanded formula, after one pass that learns and counts."""
    assert isinstance(table, PartitionedTable)
    check_mentioned(formula, table)
    return PartitionedDesign(formula, _sample(table, formula, options, {}))


def widen_partitions(design: Design, scope: Formula) -> Design:
    """Learn the variables of `scope` that no pass has seen, and keep the rows complete for them."""
    sample = design.sample
    assert isinstance(sample, PartitionedSample) and isinstance(sample.filter, CompleteRows)
    old = sample.filter.formula
    if set(scope.predictors) <= set(old.predictors):
        return design
    texts = dict.fromkeys([*old.predictors, *scope.predictors])
    formula = old.with_terms((frozenset([text]) for text in texts), scope)
    known = {
        text: part
        for node in nodes_in_use(old)
        for text, part in sample.encoding.variable(node).memory.items()
        if isinstance(part, Transform)
    }
    wider = _sample(sample.table, formula, sample.encoding.options, known, sample.filter)
    lost = wider.incomplete
    wider = replace(wider, incomplete=sample.incomplete + lost)
    if lost:
        warn_of_narrowing(wider.nobs, lost, wider.counts.missing)
    else:
        wider.factored.extend(sample.factored)
    return design.with_sample(wider)


def _sample(
    table: PartitionedTable,
    formula: Formula,
    options: Options,
    known: Transforms,
    within: CompleteRows | None = None,
) -> PartitionedSample:
    check_names(nodes_in_use(formula), table, options)
    given = {"weights": options.weights, "subset": options.subset}
    arguments = {k: argument_node(v, k, table, options) for k, v in given.items() if v is not None}
    variables, representatives, counts = scan(table, formula, options, known, within)
    for what, node in arguments.items():
        check_row_by_row(node, what, representatives, options)
    for text, (rows, count) in counts.undefined.items():
        warn_of_undefined(text, rows[0], count)
    encoding = PartitionedEncoding(representatives, options, variables, counts.levels)
    learned, columns = encoding.detached(formula), columns_for(formula, options, table)
    complete = CompleteRows(formula, learned, within.classes if within else (), columns)
    extremes = complete(Partition(representatives.frame))
    predictors = map(formula.variables.__getitem__, formula.predictors)
    check_factors(encoding, predictors, counts.level_sizes)
    blanks = {node.text: learned.variable(node) for node in nodes_in_use(formula)}
    return PartitionedSample(
        PartitionedEncoding(table, options, blanks, counts.levels),
        extremes.outcome.emptied(),
        None,
        counts.incomplete,
        filter=replace(complete, classes=extremes.outcome.classes),
        counts=counts,
        representatives=extremes,
    )


def map_new_rows(
    design: Design,
    newdata: Any,
    function: Callable[[Design, pd.DataFrame], Any],
    names: list[str],
    weights: Any,
) -> Any:
    """Lazily apply a function of the design, without its rows, and each partition of new data.

    It gives a frame with the columns `names`, or a series if there is one. It sees the columns of
    the predictors, of `weights` and of the design's weights.
    """
    table, detached = PartitionedTable(newdata), design.detached()
    options = detached.sample.encoding.options
    predictors = replace(design.formula, response=None)
    check_names(nodes_in_use(predictors), table, options)
    columns = columns_for(predictors, Options(weights if isinstance(weights, str) else None), table)
    if isinstance(options.weights, str):
        columns |= {options.weights}
    blank: Any = pd.DataFrame(index=table.blank.frame.index, columns=names, dtype=float)
    blank = blank[names[0]] if len(names) == 1 else blank
    return table.lazily(
        columns,
        lambda part: function(detached, part.table.frame) if part.table.size else blank,
        blank,
    )
