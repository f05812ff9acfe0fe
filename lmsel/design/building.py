"""Build designs from the user's formula and data, and carry them over to new data."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import singledispatch
from typing import Any, NoReturn, TypedDict, Unpack

import numpy as np

from lmsel.design.design import Design
from lmsel.design.outcome import read_outcome
from lmsel.design.rows import LocalRows, Rows
from lmsel.design.study import declare
from lmsel.errors import LmselError, counted, listing, warn
from lmsel.formula.encoding import Applied, Encoding, nodes_in_use
from lmsel.formula.expressions import Env
from lmsel.formula.nodes import Name, Node
from lmsel.formula.schema import Options, Schema, own
from lmsel.formula.screening import (
    check_factors,
    describe_missing,
    drop_missing,
    find_missing,
    read_subset,
    read_weights,
)
from lmsel.formula.table import Table
from lmsel.formula.terms import Formula, read_formula
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.threads import serial_blas


class DataOptions(TypedDict, total=False):
    """The keywords that shape a design; see `lm`."""

    weights: Any
    subset: Any
    contrasts: Any
    env: Mapping[str, Any] | None
    groups: Any
    time: Any


def build_design(
    formula: object,
    data: object,
    *,
    needs_response: bool = True,
    folds: Any = None,
    **given: Unpack[DataOptions],
) -> Design:
    """Give the design of a formula on the rows of the data that are complete for it."""
    options = read_options(folds=folds, **given)
    table = read_table(data, borrowed=not needs_response)  # only a fit outlives the call
    expanded = read_formula(formula, options.dot(table.names))
    if needs_response and expanded.response is None:
        raise LmselError(f"The formula needs a response, as in 'y {expanded.text}'.")
    design = design_on(table, expanded, options)
    check_contrasts(options.contrasts, design)
    return design


def read_options(env: Any = None, **others: Any) -> Options:
    """Take the user's options, safe from later changes."""
    if env is not None and not isinstance(env, Mapping):
        raise LmselError(f"env must be a dict of constants and functions, not {env!r}.")
    return Options(env=Env(own(env or {})), **own(others))


def check_contrasts(contrasts: Any, design: Design) -> None:
    """Refuse contrasts for anything but a factor, or a column that may yet join the model."""
    if isinstance(contrasts, Mapping):
        outside = {*design.table.names} - {*design.formula.predictors}
        if unknown := contrasts.keys() - outside - design.factors.keys():
            raise LmselError(f"contrasts names {listing(unknown)}: not a factor of the model.")


READERS: list[Callable[[object], Table | None]] = []
"""Readers of data whose rows stay elsewhere. Each gives None for data that is not its own."""


def read_table(data: object, *, borrowed: bool = False) -> Table:
    """Give a snapshot of data in memory, or a table that stands for data elsewhere."""
    if isinstance(data, Table):
        return data
    tables = (table for read in READERS if (table := read(data)) is not None)
    return next(tables, None) or Table(data, borrowed=borrowed)


def local_table(data: object, *, borrowed: bool = False) -> Table:
    """Give a snapshot of data that must be in memory."""
    table = read_table(data, borrowed=borrowed)
    _ = table.size
    return table


def design_on(table: Table, formula: Formula, options: Options) -> Design:
    """Give the design of an expanded formula on a table."""
    design = find_rows(table, formula, options)
    return declare(design, groups=options.groups, time=options.time, folds=options.folds)


@singledispatch
def find_rows(table: Table, formula: Formula, options: Options) -> Design:
    """Give the design on the rows that can be used, before the study design is read."""
    if not table.size:
        raise LmselError("The data has no rows.")
    check_mentioned(formula, table)
    weights, rows, learn_on = eligible_rows(table, options)
    encoding = Encoding(table, options, learn_on)
    with serial_blas:
        missing = missing_in(formula, encoding, rows, weights)
    complete = drop_missing(missing, rows)
    _check_any_rows(complete, missing)
    incomplete = (
        0 if complete is None else (table.size if rows is None else len(rows)) - len(complete)
    )
    used = rows_of(formula, encoding, complete, weights, ())
    if used.chosen is not None or used.outcome.weights is not None:
        _check_any_rows(used.chosen, {})
        encoding = encoding.using(used.chosen, used.outcome.weights)
        used = replace(used, encoding=encoding, incomplete=incomplete)
    design = Design(formula, used)
    check_factors(encoding, map(formula.variables.__getitem__, design.factors))
    return design


def eligible_rows(table: Table, options: Options) -> tuple[Floats | None, Ints | None, Ints | None]:
    """Give the weights, the rows that they and the subset allow, and the rows that teach."""
    weights, rows = read_weights(table, options), read_subset(table, options)
    if weights is None or weights.all():
        return weights, rows, None
    learn_on = np.flatnonzero(weights != 0)
    return weights, learn_on if rows is None else rows[weights[rows] != 0], learn_on


def check_mentioned(formula: Formula, table: Table) -> None:
    """Refuse a misspelt name even where it is only subtracted, as in ``y ~ . - idd``."""
    if len(formula.variables) > len(formula.predictors):
        for text in formula.variables.keys() - formula.predictors:
            if isinstance(node := formula.variables[text], Name) and node.name not in table:
                table.refuse_unknown(node.name)


def widen(design: Design, scope: Formula) -> Design:
    """Give the design on the rows that are also complete for `scope`, and warn of any lost."""
    check_mentioned(scope, design.table)
    return design.with_rows(complete_for(design.rows, design.formula, scope))


@singledispatch
def complete_for(rows: Rows, formula: Formula, scope: Formula) -> Rows:
    """Give those of a formula's rows that are complete for the variables of `scope` too."""
    rows, known = rows.local, set(formula.predictors)
    nodes = [scope.variables[text] for text in scope.predictors if text not in known]
    with serial_blas:
        missing = find_missing(rows.encoding, nodes, rows.chosen)
    if missing:
        kept = drop_missing(missing, rows.chosen)
        assert kept is not None
        _check_any_rows(kept, missing)
        lost = rows.nobs - len(kept)
        warn_of_narrowing(len(kept), lost, missing)
        encoding = rows.encoding.using(kept, rows.outcome.weights)
        rows = LocalRows(encoding, rows.outcome, kept, incomplete=rows.incomplete + lost)
        nodes += map(formula.variables.__getitem__, formula.predictors)
    check_factors(rows.encoding, nodes)
    return rows


def warn_of_narrowing(
    kept: int, lost: int, missing: Mapping[str, Bools] | Mapping[str, int]
) -> None:
    """Warn of the rows that a wider scope costs."""
    warn(
        f"Models are compared on the {counted(kept, 'row')} complete for the whole scope. "
        f"That leaves out {lost:,}, missing in {describe_missing(missing)}."
    )


def apply_to(
    schema: Schema, table: Table, *, new_levels: str = "error", response: bool = False
) -> Design:
    """Give a schema's columns on the complete rows of new data, with nothing learned again.

    With `response` the new rows need their response too, and weights if those name a column.
    """
    formula = schema.formula if response else replace(schema.formula, response=None)
    encoding = Applied(schema, table)
    named = response and isinstance(schema.options.weights, str)
    weights = read_weights(table, schema.options) if named else None
    with serial_blas:
        missing = missing_in(formula, encoding, None, weights)
    if new_levels != "average":
        for text in filter(schema.codings.__contains__, formula.predictors):
            if (unseen := _unseen(encoding, formula.variables[text], new_levels)) is not None:
                missing[f"level of {text}"] = unseen
    rows = rows_of(formula, encoding, drop_missing(missing, None), weights, schema.classes)
    if response:
        _check_any_rows(rows.positions, missing)
    return Design(schema.formula, rows, schema.coded)


@singledispatch
def map_new_rows(
    table: Table, function: Callable[[Table], Any], schema: Schema, names: list[str], weights: Any
) -> Any:
    """Join the results of a function on each part of new data, perhaps lazily.

    It reads the schema's predictors and any `weights`, and gives the columns `names`.
    """
    return function(table)


def _unseen(encoding: Encoding, node: Node, new_levels: str) -> Bools | None:
    factor: Any = encoding.variable(node).values
    known = encoding.coding(node).levels
    if factor.levels == known:
        return None
    seen = set(known)
    unseen: Bools = factor.per_row((level not in seen for level in factor.levels), missing=False)
    if new_levels == "error" and unseen.any():
        row = int(unseen.argmax())
        raise LmselError(
            f"{node.text} is {factor.levels[factor.codes[row]]!r} in {encoding.table.row_name(row)}"
            f", a level that the fit never saw. It knows {listing(map(repr, known), 30)}. Pass "
            "new_levels='average' or 'nan' to predict anyway."
        )
    return unseen if unseen.any() else None


def missing_in(
    formula: Formula,
    encoding: Encoding,
    rows: Ints | None,
    weights: Floats | None,
    *,
    quiet: bool = False,
) -> dict[str, Bools]:
    """Give, for each variable and the weights, where values are missing among `rows`."""
    missing = find_missing(
        encoding, nodes_in_use(formula), rows, response=formula.response, quiet=quiet
    )
    if (
        weights is not None
        and (absent := np.isnan(weights if rows is None else weights[rows])).any()
    ):
        missing["(weights)"] = absent
    return missing


def rows_of(
    formula: Formula,
    encoding: Encoding,
    rows: Ints | None,
    weights: Floats | None,
    classes: tuple[str, ...],
) -> LocalRows:
    """Read the outcome, and leave out rows with no weight or no trials."""
    used = LocalRows(encoding, read_outcome(formula, encoding, rows, weights, classes), rows)
    weights = used.outcome.weights
    if weights is None or weights.all():
        return used
    return used.at(used.positions[weights[used.positions] != 0])


def _check_any_rows(rows: Ints | None, missing: Mapping[str, Bools]) -> None:
    if rows is not None and not len(rows):
        refuse_no_rows(missing)


def refuse_no_rows(missing: Mapping[str, Bools] | Mapping[str, int]) -> NoReturn:
    """Say why no row can be used."""
    if not missing:
        raise LmselError("No rows are left: subset, or weights of zero, leave them all out.")
    raise LmselError(
        f"No row is complete. Most values are missing in {describe_missing(missing)}. Leave such "
        "columns out, as in 'y ~ . - x', fill them in, or make missing a level with addNA(f)."
    )
