"""The passes that learn a formula's levels and transforms, and count its rows."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmsel.dask.filters import RowFilter, columns_for
from lmsel.dask.learning import Moments, Summarising, Transforms, learn
from lmsel.dask.lockstep import ask
from lmsel.dask.summaries import Representatives, RowCounts, pick_rows, stack
from lmsel.dask.table import ByKey, Partition, PartitionedTable, Request
from lmsel.design.building import eligible_rows, missing_in, refuse_no_rows, rows_of
from lmsel.errors import LmselError
from lmsel.formula.encoding import Encoding, nodes_in_use
from lmsel.formula.expressions import Variable, evaluate
from lmsel.formula.functions import CONSTANTS
from lmsel.formula.nodes import Node, names_in
from lmsel.formula.schema import Options
from lmsel.formula.screening import drop_missing, expression_of, find_undefined, first_row
from lmsel.formula.table import Table
from lmsel.formula.terms import Formula
from lmsel.formula.transforms import Transform
from lmsel.formula.values import Factor, take
from lmsel.numerics.arrays import Floats, Ints

_READS_CODES = re.compile(r"\bas\.(numeric|integer)\(")


class PartitionedEncoding(Encoding):
    """An encoding that was learned in passes, with the weight of each level in the whole frame."""

    def __init__(
        self,
        table: Table,
        options: Options,
        variables: dict[str, Variable],
        levels: ByKey[ByKey[float]],
    ) -> None:
        super().__init__(table, options)
        self._variables, self.levels = variables, levels

    def changed(
        self, variables: dict[str, Variable], levels: ByKey[ByKey[float]]
    ) -> PartitionedEncoding:
        """Give the encoding with some variables learned again, and other weights for the levels."""
        return PartitionedEncoding(self.table, self.options, self._variables | variables, levels)

    def _level_weights(self, node: Node, factor: Factor) -> Floats:
        return np.array([self.levels[node.text].get(level, 0.0) for level in factor.levels])


def scan(
    table: PartitionedTable,
    formula: Formula,
    options: Options,
    known: Transforms,
    within: RowFilter | None = None,
    relearn: Sequence[Node] = (),
) -> tuple[dict[str, Variable], Table, RowCounts]:
    """Learn a formula's variables, and count the rows, perhaps `within` others, that have all.

    Or only `relearn` some variables from the rows `within`. Gives the variables on representative
    rows, those rows, and the counts. It takes one more pass for each level of nested transforms.
    """
    nodes = relearn or nodes_in_use(formula)
    columns = columns_for(formula, options, table) | (within.columns if within else set())
    visit = functools.partial(_visit, formula, options, known, within, relearn)
    while found := ask(Request(table, columns, visit)):
        moments, representatives, counts = found
        if counts and not counts.nobs:
            refuse_no_rows(counts.missing)
        rows = Table(stack([representatives.frame, *([counts.head] if counts else [])]))
        variables = learn(nodes, rows, options, moments, known)
        if counts:
            return variables, rows, counts
    raise LmselError("The data has no rows.")


def _visit(
    formula: Formula,
    options: Options,
    known: Transforms,
    within: RowFilter | None,
    relearn: Sequence[Node],
    partition: Partition,
) -> tuple[Moments, Representatives, RowCounts | None] | None:
    """Summarise a partition. Count its rows too, unless a variable waits for a transform."""
    table, counts = partition.table, None
    if not table.size:
        return None
    if within and relearn:
        if not (sample := within(partition)).nobs:
            return None
        encoding = Summarising(table, options, sample.positions, known)
        if encoding.summarise(relearn):
            counts = RowCounts.of(partition, sample, map(encoding.variable, relearn))
    else:
        weights, rows, learn_on = eligible_rows(table, options)
        encoding = Summarising(table, options, learn_on, known)
        if encoding.summarise(nodes_in_use(formula)):
            rows = within(partition).positions if within else rows
            counts = _count_complete(partition, formula, encoding, rows, weights)
    return encoding.moments, Representatives.among(table.frame, encoding.picks), counts


def _count_complete(
    partition: Partition,
    formula: Formula,
    encoding: Summarising,
    rows: Ints | None,
    weights: Floats | None,
) -> RowCounts:
    table, nodes = partition.table, nodes_in_use(formula)
    missing = missing_in(formula, encoding, rows, weights, quiet=True)
    response = encoding.variable(formula.response).values if formula.response else None
    # A partition may hold one class only, so classes wait for the representative rows.
    readable = replace(formula, response=None) if isinstance(response, Factor) else formula
    sample = rows_of(readable, encoding, drop_missing(missing, rows), weights, ())
    if response is not None:
        encoding.picks |= pick_rows(
            "The response", take(response, sample.positions), sample.positions
        )
    counts = RowCounts.of(partition, sample, map(encoding.variable, nodes))
    counts.missing.update((text, int(where.sum())) for text, where in missing.items())
    for node in (node for node in nodes if node.text in missing):
        if (lost := find_undefined(table, node, missing[node.text], rows)).any():
            counts.undefined[node.text] = [first_row(table, lost, rows)], int(lost.sum())
    return replace(counts, incomplete=int(np.any(list(missing.values()), axis=0).sum()))


def check_names(nodes: Iterable[Node], table: PartitionedTable, options: Options) -> None:
    """Refuse, before any pass, what the columns' names and types already rule out."""
    blank = table.blank
    for node in nodes:
        for name in names_in(node):
            if name in table or not (name in options.env or name in CONSTANTS):
                column = blank.raw(name)
                if (
                    isinstance(column, pd.Categorical)
                    and _READS_CODES.search(node.text)
                    and not table.source[table.source.columns[table.names.index(name)]].cat.known
                ):
                    raise LmselError(
                        f"In {node.text}: the codes of {name!r} may differ between partitions. "
                        f"Settle them first, with frame.categorize({name!r})."
                    )


def argument_node(value: Any, what: str, table: PartitionedTable, options: Options) -> Node:
    """Read an argument that gives something for each row, which each partition must find alone."""
    if not isinstance(value, str):
        raise LmselError(
            f"With a Dask frame, {what} must be a column's name or an expression, not a "
            f"{type(value).__name__}. Add the values as a column, with frame.assign(...)."
        )
    node = expression_of(value, table)
    check_names([node], table, options)
    return node


def check_row_by_row(node: Node, what: str, rows: Table, options: Options) -> None:
    """Refuse an argument that would mean something else in each partition."""

    def refuse(*_: object) -> Callable[..., Transform]:
        raise LmselError(
            f"With a Dask frame, {what} cannot depend on other rows. Compute that part first, and "
            "pass it in env or as a column."
        )

    memory = evaluate(node, rows, options.env, learner=refuse).memory
    evaluate(node, rows, options.env, recall=memory)
