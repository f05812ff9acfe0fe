"""The passes that learn a formula's levels and transforms, and count its rows."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmsel.errors import LmselError
from lmsel.formula.building import eligible_rows, missing_in, refuse_no_rows, sample_of
from lmsel.formula.encoding import Encoding, Options, nodes_in_use
from lmsel.formula.expressions import Variable, evaluate
from lmsel.formula.functions import CONSTANTS
from lmsel.formula.nodes import Node, names_in
from lmsel.formula.partitioned.learning import Lessons, Moments, Summarising
from lmsel.formula.partitioned.lockstep import ask
from lmsel.formula.partitioned.rows import Selection
from lmsel.formula.partitioned.summaries import Census, Witnesses, claims_of, stack
from lmsel.formula.partitioned.table import ByKey, Partition, PartitionedTable, Request
from lmsel.formula.screening import drop_missing, expression_of, find_undefined, first_row
from lmsel.formula.table import Table
from lmsel.formula.terms import Formula
from lmsel.formula.transforms import Transform
from lmsel.formula.values import Factor
from lmsel.numerics.arrays import Floats

_READS_CODES = re.compile(r"\bas\.(numeric|integer)\(")


class Losses(NamedTuple):
    """The rows that were incomplete: how many, and by variable. `undefined` names them."""

    incomplete: int
    missing: ByKey[int]
    undefined: ByKey[tuple[list[str], int]]


class Survey(NamedTuple):
    """What the passes found. The `variables` are evaluated on the `witnesses`."""

    variables: dict[str, Variable]
    witnesses: Table
    census: Census
    losses: Losses


type _Findings = tuple[Moments, Witnesses, Census | None, Losses | None]
"""The last two are None while a variable waits for a transform."""


def survey_rows(
    table: PartitionedTable,
    formula: Formula,
    lessons: Lessons,
    columns: frozenset[str],
    within: Selection | None = None,
) -> Survey:
    """Learn a formula's variables, and count the rows, perhaps `within` others, that have all."""
    visit = functools.partial(_visit_rows, formula, lessons, within)
    return _survey(Request(table, columns, visit), nodes_in_use(formula), lessons)


def survey_again(
    table: PartitionedTable, nodes: Sequence[Node], options: Options, rows: Selection
) -> Survey:
    """Learn variables afresh from training rows."""
    lessons = Lessons(options)
    visit = functools.partial(_visit_training, nodes, lessons, rows)
    return _survey(Request(table, rows.columns, visit), nodes, lessons)


def _survey(request: Request, nodes: Sequence[Node], lessons: Lessons) -> Survey:
    """Take one pass, and one more for each level at which transforms are nested."""
    while True:
        findings: _Findings | None = ask(request)
        if findings is None:
            raise LmselError("The data has no rows.")
        moments, witnesses, census, losses = findings
        if census and losses and not census.nobs:
            refuse_no_rows(losses[1])
        table = Table(stack([witnesses.frame, census.head]) if census else witnesses.frame)
        variables = [lessons.learn(node, table, moments) for node in nodes]
        if census and losses:
            by_text = {variable.node.text: variable for variable in variables if variable}
            return Survey(by_text, table, census, Losses(*losses))


def _visit_rows(
    formula: Formula, lessons: Lessons, within: Selection | None, partition: Partition
) -> _Findings | None:
    table = partition.table
    if not table.size:
        return None
    weights, rows, learn_on = eligible_rows(table, lessons.options)
    if within is not None:
        rows = within(partition).rows
    encoding = Summarising(table, lessons.options, learn_on, lessons.known)
    if not encoding.summarise(nodes_in_use(formula)):
        return _findings(encoding)
    missing = missing_in(formula, encoding, rows, weights, quiet=True)
    complete = drop_missing(missing, rows)
    losses = Losses(0, ByKey({text: int(where.sum()) for text, where in missing.items()}), ByKey())
    if complete is not None:
        losses = losses._replace(
            incomplete=(table.size if rows is None else len(rows)) - len(complete)
        )
    for node in nodes_in_use(formula):
        if (
            node.text in missing
            and (lost := find_undefined(table, node, missing[node.text], rows)).any()
        ):
            losses.undefined[node.text] = [first_row(table, lost, rows)], int(lost.sum())

    response = encoding.variable(formula.response).values if formula.response else None
    # A partition may hold one class only, so classes wait for the witnesses.
    readable = replace(formula, response=None) if isinstance(response, Factor) else formula
    sample = sample_of(readable, encoding, complete, weights, ())
    if response is not None:
        encoding.claims.update(claims_of("The response", response, sample.rows))
    census = Census.of(partition, sample, map(encoding.variable, nodes_in_use(formula)))
    return _findings(encoding, census, losses)


def _visit_training(
    nodes: Sequence[Node], lessons: Lessons, rows: Selection, partition: Partition
) -> _Findings | None:
    if not partition.table.size or not (sample := rows(partition)).nobs:
        return None
    encoding = Summarising(partition.table, lessons.options, sample.rows, lessons.known)
    if not encoding.summarise(nodes):
        return _findings(encoding)
    census = Census.of(partition, sample, map(encoding.variable, nodes))
    return _findings(encoding, census, Losses(0, ByKey(), ByKey()))


def _findings(
    encoding: Summarising, census: Census | None = None, losses: Losses | None = None
) -> _Findings:
    return encoding.moments, Witnesses.among(encoding.table.frame, encoding.claims), census, losses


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


class Surveyed(Encoding):
    """An encoding that passes taught. Its variables have no rows, only names and levels."""

    def __init__(
        self,
        table: Table,
        options: Options,
        variables: dict[str, Variable],
        levels: ByKey[ByKey[float]],
    ) -> None:
        super().__init__(table, options)
        self._variables, self.levels = variables, levels

    def changed(self, variables: dict[str, Variable], levels: ByKey[ByKey[float]]) -> Surveyed:
        """Give the encoding with some variables learned again, and other weights for the levels."""
        return Surveyed(self.table, self.options, self._variables | variables, levels)

    def _level_weights(self, node: Node, factor: Factor) -> Floats:
        return np.array([self.levels[node.text].get(level, 0.0) for level in factor.levels])
