"""The study design: which rows belong together, and which come first. All resampling reads it."""

import copy
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from lmsel.design.design import Design
from lmsel.design.folds import is_splitter, read_folds
from lmsel.design.labels import row_codes, values_in_use
from lmsel.design.outcome import Outcome
from lmsel.design.rows import Rows
from lmsel.errors import LmselError
from lmsel.formula.schema import Options, own
from lmsel.numerics.arrays import Ints


def declare(design: Design, **given: Any) -> Design:
    """Give the design with other `groups`, `time` or `folds`. None keeps what it has."""
    changes: dict[str, Any] = {name: own(v) for name, v in given.items() if v is not None}
    if not changes:
        return design
    # Copies keep what has been computed, none of which depends on the study design.
    encoding, rows = copy.copy(design.rows.encoding), copy.copy(design.rows)
    encoding.options = replace(encoding.options, folds=changes.pop("folds", None), **changes)
    vars(rows).update(encoding=encoding)
    design = copy.copy(design)
    design.rows = rows
    vars(design).pop("schema", None)
    vars(rows).update(outcome=read_study(rows, design, encoding.options))
    return design


@singledispatch
def read_study(rows: Rows, design: Design, options: Options) -> Outcome:
    """Give the rows' outcome with codes for the groups, the time, and what given folds imply."""
    groups = None if options.groups is None else row_codes(options.groups, "groups", design)
    if groups is not None and groups.max() < 1:
        raise LmselError("groups must divide the rows into at least two groups, but there is one.")
    time = None if options.time is None else _time_codes(options.time, design)
    outcome = replace(rows.outcome, groups=groups, time=time, blocks=None)
    if options.folds is None or time is not None:
        return outcome
    if not is_splitter(options.folds):
        return _with_blocks(outcome, row_codes(options.folds, "folds", design))
    design = design.with_rows(replace(rows, outcome=outcome))
    splits = read_folds(design.rows, design, folds=options.folds).splits(design)[0]
    codes, positions = np.full(design.table.size, -1), design.local.positions
    if len(splits) > 1 and all(split.trained.max() < split.test.min() for split in splits):
        codes[positions] = np.arange(design.nobs)
        return replace(outcome, time=codes)
    for number, split in enumerate(splits):
        codes[positions[split.test]] = number
    return _with_blocks(outcome, codes) if codes[positions].min() >= 0 else outcome


def _with_blocks(outcome: Outcome, codes: Ints) -> Outcome:
    """Keep given folds, unless there are groups, or too few to leave one out at two levels."""
    return replace(outcome, blocks=codes) if outcome.groups is None and codes.max() > 1 else outcome


def _time_codes(time: Any, design: Design) -> Ints:
    values = pd.Series(values_in_use(time, "time", design)).dropna()
    is_ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
    if not is_ordered and len(values) and isinstance(values.iloc[0], str):
        raise LmselError(
            f"time holds text, such as {values.iloc[0]!r}, whose order is unknown. Give numbers, "
            "dates (see pandas.to_datetime) or an ordered categorical."
        )
    return row_codes(time, "time", design)


def resampling_units(design: Design) -> tuple[Ints, str]:
    """Number what may be drawn at random, and name it: groups, stretches of time, or rows.

    A stretch has the cube root of the number of times, the usual rate for a block bootstrap.
    """
    outcome, positions = design.rows.outcome, design.local.positions
    if outcome.groups is not None:
        return pd.factorize(outcome.groups[positions])[0], "groups"
    if outcome.time is None:
        return np.arange(design.nobs), "rows"
    times, ranks = np.unique(outcome.time[positions], return_inverse=True)
    return ranks // round(len(times) ** (1 / 3)), "stretches of time"
