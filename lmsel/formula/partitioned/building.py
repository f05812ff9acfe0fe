"""Build designs on a Dask frame, with the checks and warnings of one in memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from lmsel.formula.building import check_mentioned, warn_of_narrowing
from lmsel.formula.design import Design
from lmsel.formula.encoding import Options, nodes_in_use
from lmsel.formula.outcome import read_outcome
from lmsel.formula.partitioned.design import PartitionedDesign, PartitionedSample
from lmsel.formula.partitioned.learning import Lessons
from lmsel.formula.partitioned.rows import Complete, columns_for
from lmsel.formula.partitioned.survey import (
    Survey,
    Surveyed,
    argument_node,
    check_names,
    check_row_by_row,
    survey_rows,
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
    check_names(nodes_in_use(formula), table, options)
    given = {"weights": options.weights, "subset": options.subset}
    arguments = {
        what: argument_node(value, what, table, options)
        for what, value in given.items()
        if value is not None
    }
    found = survey_rows(table, formula, Lessons(options), columns_for(formula, options, table))
    for what, node in arguments.items():
        check_row_by_row(node, what, found.witnesses, options)
    return PartitionedDesign(formula, _sample(table, formula, options, found))


def widen_partitions(design: Design, scope: Formula) -> Design:
    """Learn the variables of `scope` that no pass has seen, and keep the rows complete for them."""
    sample = design.sample
    assert isinstance(sample, PartitionedSample) and isinstance(sample.selection, Complete)
    table, options, old = sample.table, sample.encoding.options, sample.selection.formula
    if set(scope.predictors) <= set(old.predictors):
        return design
    texts = dict.fromkeys([*old.predictors, *scope.predictors])
    formula = old.with_terms((frozenset([text]) for text in texts), scope)
    check_names(nodes_in_use(formula), table, options)
    known = {
        text: part
        for node in nodes_in_use(old)
        for text, part in sample.encoding.variable(node).memory.items()
        if isinstance(part, Transform)
    }
    columns = columns_for(formula, options, table)
    found = survey_rows(table, formula, Lessons(options, known), columns, sample.selection)
    lost, missing, _ = found.losses
    if lost:
        warn_of_narrowing(found.census.nobs, lost, missing)
    wider = _sample(table, formula, options, found, sample.outcome.classes)
    wider = replace(wider, incomplete=sample.incomplete + lost)
    if not lost:
        wider.factored.extend(sample.factored)
    return design.with_sample(wider)


def _sample(
    table: PartitionedTable,
    formula: Formula,
    options: Options,
    found: Survey,
    classes: tuple[str, ...] = (),
) -> PartitionedSample:
    for text, (rows, count) in found.losses.undefined.items():
        warn_of_undefined(text, rows[0], count)
    on_witnesses = Surveyed(found.witnesses, options, found.variables, found.census.levels)
    teacher, columns = on_witnesses.detached(formula), columns_for(formula, options, table)
    shown = Partition(found.witnesses.frame)
    if not classes:
        in_use = Complete(formula, teacher, (), columns).find(shown)[0]
        classes = read_outcome(formula, on_witnesses, in_use, None).classes
    check_factors(on_witnesses, map(formula.variables.__getitem__, formula.predictors), whole=False)
    selection = Complete(formula, teacher, classes, columns)
    witnesses = selection(shown)
    blanks = {node.text: teacher.variable(node) for node in nodes_in_use(formula)}
    return PartitionedSample(
        Surveyed(table, options, blanks, found.census.levels),
        witnesses.outcome.emptied(),
        None,
        found.losses.incomplete,
        selection=selection,
        census=found.census,
        witnesses=witnesses,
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
