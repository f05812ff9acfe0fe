"""Build designs from the user's formula and data, and carry them over to new data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, check_choice, counted, listing, warn
from lmsel.formula.design import Design
from lmsel.formula.encoding import Applied, Encoding, Options, nodes_in_use
from lmsel.formula.expressions import Env
from lmsel.formula.inputs import is_partitioned
from lmsel.formula.nodes import Name, Node
from lmsel.formula.outcome import read_outcome
from lmsel.formula.sample import Sample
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
lazy from lmsel.formula.partitioned.building import design_on_partitions, widen_partitions
lazy from lmsel.formula.partitioned.table import PartitionedTable


def build_design(
    formula: object,
    data: object,
    *,
    weights: Any = None,
    subset: Any = None,
    contrasts: Any = None,
    env: Mapping[str, Any] | None = None,
    needs_response: bool = True,
    borrowed: bool = False,
) -> Design:
    """Give the design of a formula on the rows of the data that are complete for it."""
    options = read_options(weights, subset, contrasts, env)
    table = read_table(data, borrowed=borrowed)
    expanded = read_formula(formula, table.names)
    if needs_response and expanded.response is None:
        raise LmselError(f"The formula needs a response, as in 'y {expanded.text}'.")
    design = design_on(table, expanded, options)
    check_contrasts(contrasts, design)
    return design


def read_options(weights: Any, subset: Any, contrasts: Any, env: Any) -> Options:
    """Take the user's options, safe from later changes."""
    if env is not None and not isinstance(env, Mapping):
        raise LmselError(f"env must be a dict of constants and functions, not {env!r}.")
    return Options(_own(weights), _own(subset), _own(contrasts), Env(_own(env or {})))


def check_contrasts(contrasts: Any, design: Design) -> None:
    """Refuse contrasts for anything but a factor, or a column that may yet join the model."""
    if isinstance(contrasts, Mapping):
        outside = {*design.sample.encoding.table.names} - {*design.formula.predictors}
        if unknown := contrasts.keys() - outside - design.factors.keys():
            raise LmselError(f"contrasts names {listing(unknown)}: not a factor of the model.")


def read_table(data: object, *, borrowed: bool = False) -> Table:
    """Give a snapshot of data in memory, or the table of a Dask frame."""
    if not is_partitioned(data):
        return Table(data, borrowed=borrowed)
    return PartitionedTable(data)


def _own(argument: Any) -> Any:
    """Copy an argument that the caller could change later."""
    if argument is None:
        return None
    if isinstance(argument, Mapping):
        return {key: _own(value) for key, value in argument.items()}
    is_mutable = isinstance(argument, list | np.ndarray | pd.Series | pd.DataFrame)
    return argument.copy() if is_mutable else argument


def design_on(table: Table, formula: Formula, options: Options) -> Design:
    """Give the design of an expanded formula on a table."""
    if type(table) is not Table:
        return design_on_partitions(table, formula, options)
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
    sample = sample_of(formula, encoding, complete, weights, ())
    if sample.chosen is not None or sample.outcome.weights is not None:
        _check_any_rows(sample.chosen, {})
        encoding = encoding.using(sample.chosen, sample.outcome.weights)
        sample = Sample(encoding, sample.outcome, sample.chosen, incomplete)
    design = Design(formula, sample)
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
    sample = design.sample
    check_mentioned(scope, sample.encoding.table)
    if design.out_of_core:
        return widen_partitions(design, scope)
    known = set(design.formula.predictors)
    nodes = [scope.variables[text] for text in scope.predictors if text not in known]
    with serial_blas:
        missing = find_missing(sample.encoding, nodes, sample.chosen)
    if missing:
        rows = drop_missing(missing, sample.chosen)
        assert rows is not None
        _check_any_rows(rows, missing)
        lost = sample.nobs - len(rows)
        warn_of_narrowing(len(rows), lost, missing)
        encoding = sample.encoding.using(rows, sample.outcome.weights)
        design = design.with_sample(
            Sample(encoding, sample.outcome, rows, sample.incomplete + lost)
        )
        nodes += design.nodes
    check_factors(design.sample.encoding, nodes)
    return design


def warn_of_narrowing(
    kept: int, lost: int, missing: Mapping[str, Bools] | Mapping[str, int]
) -> None:
    """Warn of the rows that a wider scope costs."""
    warn(
        f"Models are compared on the {counted(kept, 'row')} complete for the whole scope. "
        f"That leaves out {lost:,}, missing in {describe_missing(missing)}."
    )


def apply_to(
    design: Design, newdata: object, *, new_levels: str = "error", response: bool = False
) -> Design:
    """Give a design's columns on the complete rows of new data, with nothing learned again.

    With `response` the new rows need their response too, and weights if those name a column.
    """
    check_choice("new_levels", new_levels, ("error", "average", "nan"))
    table, teacher = Table(newdata, borrowed=True), design.sample.encoding
    formula = design.formula if response else replace(design.formula, response=None)
    encoding = Applied(teacher, table)
    named = response and isinstance(teacher.options.weights, str)
    weights = read_weights(table, teacher.options) if named else None
    with serial_blas:
        missing = missing_in(formula, encoding, None, weights)
    if new_levels != "average":
        for text in design.factors:
            if (unseen := _unseen(encoding, formula.variables[text], new_levels)) is not None:
                missing[f"level of {text}"] = unseen
    rows = drop_missing(missing, None)
    sample = sample_of(formula, encoding, rows, weights, design.sample.outcome.classes)
    if response:
        _check_any_rows(sample.rows, missing)
    return Design(design.formula, sample, design.coded)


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


def sample_of(
    formula: Formula,
    encoding: Encoding,
    rows: Ints | None,
    weights: Floats | None,
    classes: tuple[str, ...],
) -> Sample:
    """Read the outcome, and leave out rows with no weight or no trials."""
    sample = Sample(encoding, read_outcome(formula, encoding, rows, weights, classes), rows)
    weights = sample.outcome.weights
    if weights is None or weights.all():
        return sample
    return sample.at(sample.rows[weights[sample.rows] != 0])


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
