"""How a factor's levels become columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from formulaic.transforms import ContrastsRegistry

from lmsel.errors import LmselError, listing
from lmsel.formula.polynomials import MAX_COLUMNS, Orthogonal
from lmsel.formula.values import Factor, Matrix, level_text
from lmsel.numerics.arrays import Floats, Ints

SCHEMES = ("treatment", "sum", "helmert", "poly")


@dataclass(frozen=True)
class Treatment:
    """Treatment contrasts against a chosen level, as patsy writes them."""

    reference: Any = None


@dataclass(frozen=True, eq=False)
class Coding:
    """The levels of a factor that the training rows hold, their shares, and the contrasts."""

    levels: tuple[str, ...]
    shares: Floats
    scheme: object

    @cached_property
    def contrasts(self) -> Matrix:
        return _contrasts(self.scheme, self.levels)

    @property
    def is_polynomial(self) -> bool:
        return isinstance(self.scheme, str) and self.scheme == "poly"

    def columns(self, dummies: bool) -> Matrix:
        """Give one row for each level."""
        return Matrix(np.eye(len(self.levels)), self.levels) if dummies else self.contrasts

    def width(self, dummies: bool) -> int:
        """Give the number of columns, without making them."""
        if isinstance(self.scheme, pd.DataFrame) and not dummies and len(self.levels) > 1:
            return self.scheme.shape[1]
        return len(self.levels) - (not dummies)

    def lookup(self, factor: Factor, dummies: bool) -> tuple[Floats, Ints]:
        """Give a table with a column for each code, the last for -1, and the code of each row.

        What the training rows lack takes their average. Callers decide whether that is allowed.
        """
        if len(factor.levels) > 2 * len(self.levels):  # most of the table would be that average
            factor = factor.relabelled(factor.levels, self.levels)
        known = self.columns(dummies).values
        row_of = {level: row for row, level in enumerate(self.levels)}
        rows = [*(row_of.get(level, -1) for level in factor.levels), -1]
        return np.concatenate([known, [self.shares @ known]]).T.take(rows, axis=1), factor.codes


def _contrasts(scheme: object, levels: tuple[str, ...]) -> Matrix:
    size = len(levels)
    if size == 1:  # only in a training fold: the factor then says nothing
        return Matrix(np.empty((1, 0)), ())
    if isinstance(scheme, pd.DataFrame):
        return _custom(scheme, levels)
    if isinstance(scheme, Treatment):
        reference = levels[0] if scheme.reference is None else level_text(scheme.reference)
        base = levels.index(reference) if reference in levels else 0
        others = [*range(base), *range(base + 1, size)]
        return Matrix(np.eye(size).take(others, axis=1), levels[:base] + levels[base + 1 :])
    if scheme != "poly":
        return Matrix.numbered(_coding_matrix(scheme, size))
    if size > MAX_COLUMNS:
        raise LmselError(f"Polynomial contrasts have a limit of {MAX_COLUMNS:,} levels.")
    names = (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, size)))[: size - 1]
    if size > 25:  # formulaic's recurrence then loses digits, and all of them by 60 levels
        return Matrix(Orthogonal(np.arange(size, dtype=float), size - 1).basis, names)
    return Matrix(_coding_matrix(scheme, size), names)


def _coding_matrix(scheme: object, size: int) -> Floats:
    contrasts = getattr(ContrastsRegistry, str(scheme))()
    return np.asarray(contrasts.get_coding_matrix(range(size)), dtype=float)


def _custom(frame: pd.DataFrame, levels: tuple[str, ...]) -> Matrix:
    problem = (
        f"The contrasts need one full row of numbers for each of the levels {listing(levels)}."
    )
    try:
        rows = frame.set_axis([level_text(level) for level in frame.index]).reindex(list(levels))
        values = rows.to_numpy(dtype=float)
    except (ValueError, TypeError) as error:
        raise LmselError(problem) from error
    if not values.size or not np.isfinite(values).all():
        raise LmselError(problem)
    return Matrix(values, tuple(map(str, frame.columns)))


def choose_scheme(factor: Factor, requested: object, name: str) -> object:
    """Settle a factor's contrasts: its own, else those `requested`, else R's default."""
    scheme = requested if factor.contrast is None else factor.contrast
    if scheme is None:
        scheme = "poly" if factor.ordered else "treatment"
    if isinstance(scheme, Treatment) and scheme.reference is not None:
        if level_text(scheme.reference) not in factor.levels:
            shown = listing(map(repr, factor.levels))
            raise LmselError(f"{scheme.reference!r} is not a level of {name}, which has {shown}.")
    elif isinstance(scheme, str):
        scheme = scheme.lower().removeprefix("contr.").replace("polynomial", "poly")
    if isinstance(scheme, Treatment | pd.DataFrame):
        return scheme
    if not isinstance(scheme, str) or scheme not in SCHEMES:
        raise LmselError(
            f"The contrasts of {name} must be one of {listing(map(repr, SCHEMES))}, or a "
            f"DataFrame with a row for each level, not {scheme!r}."
        )
    return Treatment() if scheme == "treatment" else scheme
