"""Build designs on a Dask frame, with the checks and warnings of one in memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import lmsel.dask.cross_validation  # noqa: F401 (it registers the folds)
from lmsel.dask.filters import CompleteRows, columns_for
from lmsel.dask.learning import Transforms
from lmsel.dask.rows import PartitionedRows
from lmsel.dask.scan import (
    PartitionedEncoding,
    argument_node,
    check_names,
    check_row_by_row,
    scan,
)
from lmsel.dask.table import Partition, PartitionedTable
from lmsel.design.building import (
    check_mentioned,
    complete_for,
    find_rows,
    map_new_rows,
    warn_of_narrowing,
)
from lmsel.design.design import Design
from lmsel.design.labels import can_evaluate
from lmsel.design.rows import Rows
from lmsel.errors import LmselError
from lmsel.formula.encoding import nodes_in_use
from lmsel.formula.schema import Options, Schema
from lmsel.formula.screening import check_factors, warn_of_undefined
from lmsel.formula.table import Table
from lmsel.formula.terms import Formula
from lmsel.formula.transforms import Transform


def read_partitions(data: object) -> Table:
    """Give the table of a Dask frame, with every kind of this folder registered."""
    return PartitionedTable(data)


@find_rows.register
def _(table: PartitionedTable, formula: Formula, options: Options) -> Design:
    """Give the design of an expanded formula, after one pass that learns and counts."""
    check_mentioned(formula, table)
    return Design(formula, _rows(table, formula, options, {}))


@complete_for.register
def _(rows: PartitionedRows, formula: Formula, scope: Formula) -> Rows:
    """Learn the variables of `scope` that no pass has seen, and keep the rows complete for them."""
    assert isinstance(rows.filter, CompleteRows)
    old = rows.filter.formula
    if set(scope.predictors) <= set(old.predictors):
        return rows
    texts = dict.fromkeys([*old.predictors, *scope.predictors])
    formula = old.with_terms((frozenset([text]) for text in texts), scope)
    known = {
        text: part
        for node in nodes_in_use(old)
        for text, part in rows.encoding.variable(node).memory.items()
        if isinstance(part, Transform)
    }
    wider = _rows(rows.table, formula, rows.encoding.options, known, rows.filter)
    lost = wider.incomplete
    wider = replace(wider, incomplete=rows.incomplete + lost)
    if lost:
        warn_of_narrowing(wider.nobs, lost, wider.counts.missing)
    else:
        wider.factored.extend(rows.factored)
    return wider


def _rows(
    table: PartitionedTable,
    formula: Formula,
    options: Options,
    known: Transforms,
    within: CompleteRows | None = None,
) -> PartitionedRows:
    check_names(nodes_in_use(formula), table, options)
    given = {"weights": options.weights, "subset": options.subset}
    arguments = {k: argument_node(v, k, table, options) for k, v in given.items() if v is not None}
    variables, representatives, counts = scan(table, formula, options, known, within)
    for what, node in arguments.items():
        check_row_by_row(node, what, representatives, options)
    for text, (rows, count) in counts.undefined.items():
        warn_of_undefined(text, rows[0], count)
    encoding = PartitionedEncoding(representatives, options, variables, counts.levels)
    learned = encoding.schema(formula, classes=within.learned.classes if within else ())
    columns = columns_for(formula, options, table)
    extremes = CompleteRows(learned, columns)(Partition(representatives.frame))
    predictors = map(formula.variables.__getitem__, formula.predictors)
    check_factors(encoding, predictors, counts.level_sizes)
    return PartitionedRows(
        PartitionedEncoding(table, options, variables, counts.levels),
        extremes.outcome,
        incomplete=counts.incomplete,
        filter=CompleteRows(replace(learned, classes=extremes.outcome.classes), columns),
        counts=counts,
        representatives=extremes,
    )


@map_new_rows.register
def _(
    table: PartitionedTable,
    function: Callable[[Table], Any],
    schema: Schema,
    names: list[str],
    weights: Any,
) -> Any:
    if not (weights is None or np.isscalar(weights)):
        raise LmselError("With a Dask frame, weights must be a number or a column's name.")
    predictors = replace(schema.formula, response=None)
    check_names(nodes_in_use(predictors), table, schema.options)
    weights = schema.options.weights if weights is None else weights
    is_named = isinstance(weights, str) and can_evaluate(weights, table, schema.options)
    columns = columns_for(predictors, Options(weights if is_named else None), table)
    blank: Any = pd.DataFrame(index=table.blank.index, columns=names, dtype=float)
    blank = blank[names[0]] if len(names) == 1 else blank
    return table.lazily(
        columns, lambda part: function(part.table) if part.table.size else blank, blank
    )
