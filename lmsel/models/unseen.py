"""The one check that rows which are to judge a fit had no part in making it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from lmsel.design.design import Design
from lmsel.design.labels import can_evaluate, values_by_row
from lmsel.design.overlap import copied_rows
from lmsel.design.rows import LocalRows
from lmsel.errors import LmselError, counted
from lmsel.formula.nodes import names_in
from lmsel.formula.table import Table
from lmsel.models.fit import Procedure
from lmsel.numerics.arrays import Ints


def check_unseen(design: Design, procedure: Procedure, new: Table, what: str = "newdata") -> None:
    """Refuse rows, groups or times that the procedure saw when it ran on the design."""
    for rows, reason in seen_rows(design, procedure, new):
        if len(rows):
            raise LmselError(
                f"{what} holds {counted(len(rows), 'row')} {reason}, starting at "
                f"{new.row_name(int(rows[0]))}. Errors and tests are valid only on rows that had "
                "no part in the fit: set some aside with split() first. If these are separate "
                "observations, pass check_overlap=False."
            )


def sources(design: Design, procedure: Procedure) -> Iterator[tuple[Table, Ints, str]]:
    """Give each table that shaped a fit, its rows that did, and how. Of a Dask frame, the first."""
    rows = design.rows if isinstance(design.rows, LocalRows) else design.rows.head
    yield rows.encoding.table, rows.positions, "that the fit was trained on"
    for table in procedure.validation_tables():
        yield table, np.arange(table.size), "that the fit was tuned or chosen on"
    for table, positions in design.rows.encoding.options.searched:
        yield table, positions, "that the fit's terms were chosen on"


def seen_rows(design: Design, procedure: Procedure, new: Table) -> Iterator[tuple[Ints, str]]:
    """Give the positions of new rows that are not fresh, with each reason in turn."""
    formula, options = procedure.widest(design).formula, design.rows.encoding.options
    assert formula.response is not None
    response = list(names_in(formula.response))
    nodes = map(formula.variables.__getitem__, (*formula.predictors, *formula.offsets))
    predictors = [name for node in nodes for name in names_in(node)]

    def labels(column: Any, old: Table) -> list[pd.Series]:
        if isinstance(column, str) and all(can_evaluate(column, t, options) for t in (old, new)):
            return [pd.Series(values_by_row(column, column, t, options)) for t in (old, new)]
        return []

    for old, rows, role in sources(design, procedure):
        yield rows if old is new else copied_rows(old, rows, new, response, predictors), role
        if groups := labels(options.groups, old):
            is_seen = groups[1].isin(groups[0].iloc[rows].dropna())
            yield np.flatnonzero(is_seen), f"of groups {role}"
        elif times := labels(options.time, old):
            with suppress(TypeError):  # they are not on one scale
                is_early = times[1] < times[0].iloc[rows].max()
                yield np.flatnonzero(is_early), f"earlier than some {role}"
