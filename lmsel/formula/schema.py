"""What a formula learned from its training rows, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from lmsel.formula.contrasts import Coding
from lmsel.formula.expressions import Env, Memory
from lmsel.formula.table import Table
from lmsel.formula.terms import CodedTerm, Formula
from lmsel.numerics.arrays import Ints

_PER_ROW = ("weights", "subset", "groups", "time", "folds")


def own(argument: Any) -> Any:
    """Copy an argument that the caller could change later."""
    if argument is None:  # as most are; the checks below would take 3% of a small fit
        return None
    if isinstance(argument, Mapping):
        return {key: own(value) for key, value in argument.items()}
    is_mutable = isinstance(argument, list | np.ndarray | pd.Series | pd.DataFrame)
    return argument.copy() if is_mutable else argument


@dataclass(frozen=True, eq=False)
class Options:
    """The arguments of `lm` and `glm` that shape a design, kept so that it can be built again."""

    weights: Any = None
    subset: Any = None
    contrasts: Any = None
    env: Env = field(default_factory=Env)
    groups: Any = None
    time: Any = None
    folds: Any = None
    """Those given to a tuner, which other levels of resampling then follow."""
    searched: tuple[tuple[Table, Ints], ...] = ()
    """The rows that chose the terms, if the fit confirms them on others."""

    def dot(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        """Give the columns that ``.`` stands for: all but those named for another role."""
        roles = (self.weights, self.groups, self.time, self.folds)
        taken = {role.strip("`") for role in roles if isinstance(role, str)}
        return tuple(name for name in columns if name not in taken) if taken else columns

    def contrast_for(self, text: str) -> object:
        if not isinstance(self.contrasts, Mapping):
            return self.contrasts
        return self.contrasts.get(text, self.contrasts.get(text.strip("`")))

    def folds_for(self, columns: tuple[str, ...]) -> Any:
        """Give the folds, if they are a column that other data has too."""
        return self.folds if isinstance(self.folds, str) and self.folds in columns else None

    def without_rows(self) -> Options:
        """Keep a column's name or an expression, but no array of one value for each row."""
        arrays: dict[str, Any] = {
            name: None for name in _PER_ROW if not isinstance(getattr(self, name), str | None)
        }
        return replace(self, searched=(), **arrays) if arrays or self.searched else self


@dataclass(frozen=True, eq=False)
class Schema:
    """All that it takes to turn new rows into the same columns. It holds no row.

    `memories` has each variable's kinds of column, constants, knots and the like, and `codings`
    each factor's levels and contrasts. `classes` names the two of a categorical response.
    """

    formula: Formula
    options: Options
    memories: Mapping[str, Memory]
    codings: Mapping[str, Coding]
    coded: tuple[CodedTerm, ...] | None = None
    classes: tuple[str, ...] = ()
    weighted: bool = False
