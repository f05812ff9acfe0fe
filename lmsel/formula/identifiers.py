"""Refuse an identifier in a large table from a few of its rows, before its labels are sorted."""

import pandas as pd

from lmsel.formula.encoding import Encoding, nodes_in_use
from lmsel.formula.functions import FACTOR_MAKERS
from lmsel.formula.nodes import Call, Name, Node
from lmsel.formula.screening import drop_missing, find_missing
from lmsel.formula.table import Table
from lmsel.formula.terms import Formula
from lmsel.formula.text_checks import check_text
from lmsel.formula.values import MAX_LEVELS, Factor, check_level_count
from lmsel.numerics.arrays import Ints

_GLANCE = 2 * MAX_LEVELS


def refuse_identifiers(encoding: Encoding, formula: Formula, rows: Ints | None) -> None:
    """Refuse a factor if even a spread of the complete rows holds too many of its levels."""
    table = encoding.table
    if table.size < 20 * _GLANCE:
        return
    suspects = {
        text: name
        for text in formula.predictors
        if (name := _labels_of(formula.variables[text], table)) is not None
        and _glance(table, name, rows).nunique() > MAX_LEVELS
    }
    if not suspects:
        return
    others = [node for node in nodes_in_use(formula) if node.text not in suspects]
    rows = drop_missing(find_missing(encoding, others, rows, quiet=True), rows)
    for text, name in suspects.items():
        few = Table(_glance(table, name, rows).to_frame(name))
        if isinstance(factor := few[name], Factor) and len(factor.levels) > MAX_LEVELS:
            if factor.kind == "text" and isinstance(formula.variables[text], Name):
                check_text(factor, name, few)
            check_level_count(len(factor.levels), text, " in a sample of its rows alone")


def _labels_of(node: Node, table: Table) -> str | None:
    """Give the column of labels, if there is one, whose values are the variable's levels."""
    if isinstance(node, Call) and node.function in FACTOR_MAKERS and len(node.arguments) == 1:
        node = node.arguments[0][1]
    if isinstance(node, Name) and node.name in table and table.raw(node.name).dtype.kind in "OU":
        return node.name
    return None


def _glance(table: Table, name: str, rows: Ints | None) -> pd.Series:
    """Give an even spread of a column's values among the rows."""
    spread = slice(None, None, max(1, (table.size if rows is None else len(rows)) // _GLANCE))
    chosen = spread if rows is None else rows[spread]
    column = table.raw(name)
    cells = pd.Series(column[chosen], table.frame.index[chosen], column.dtype)
    return cells.cat.remove_unused_categories() if cells.dtype == "category" else cells
