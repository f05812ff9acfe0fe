"""Functions of a formula that learn from the data, and reuse what they learned on new rows."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmsel.errors import LmselError, check_count, check_flag, listing
from lmsel.formula.times import Times
from lmsel.formula.values import (
    PER_ROW,
    Column,
    Factor,
    Matrix,
    check_level_count,
    level_text,
    numeric,
    numeric_column,
)
from lmsel.numerics.arrays import Floats


class Transform(ABC):
    """What a function has learned. It is called with the arguments that vary by row."""

    adaptive: bool = True
    """Whether other training rows would give another transform."""
    keeps_span = False
    """Whether, beside a constant, its columns span one space whatever the training rows."""

    def without_rows(self) -> Transform:
        """Give the same function of new rows, as plain data that holds no training rows."""
        return self

    @abstractmethod
    def __call__(self, *columns: Any) -> Any: ...


def vector(value: Any) -> tuple[Any, ...]:
    """Give a constant as a tuple."""
    if isinstance(value, PER_ROW):
        raise LmselError("A constant is needed here, not a column of the data.")
    return value if isinstance(value, tuple) else (value,)


def observed(x: Any) -> Floats:
    """Give the finite values of a column or constant."""
    values = numeric(x).ravel()
    values = values[np.isfinite(values)]
    if not len(values):
        raise LmselError("There are no finite values.")
    return values


@dataclass(frozen=True)
class Statistic(Transform):
    """A summary such as ``mean(x)``, which keeps its training value on new data."""

    value: Any

    def __call__(self, *columns: Any) -> Any:
        return self.value


def statistic(summarise: Callable[[Floats], Any], fewest: int = 1) -> Callable[..., Statistic]:
    """Make the learner of a one-number summary. Missing values are always left out."""

    def learn(x: Any, *, na_rm: Any = True) -> Statistic:
        if len(values := observed(x)) < fewest:
            raise LmselError(f"At least {fewest} values are needed.")
        return Statistic(float(summarise(values)))

    return learn


def learn_quantile(
    x: Any, probs: Any = (0.0, 0.25, 0.5, 0.75, 1.0), *, na_rm: Any = True
) -> Statistic:
    """R's ``quantile``."""
    found = np.quantile(observed(x), numeric(vector(probs))).tolist()
    return Statistic(tuple(found) if len(found) > 1 else found[0])


@dataclass(frozen=True)
class Scale(Transform):
    """Subtract a centre and divide by a spread."""

    centre: Floats
    spread: Floats
    keeps_span = True

    def __call__(self, *columns: Any) -> Column:
        values = (numeric(columns[0]) - self.centre) / self.spread
        return Matrix(values, columns[0].names) if values.ndim == 2 else values


def learn_scale(x: Any, center: Any = True, scale: Any = True) -> Scale:
    """R's ``scale``: without centring, the spread is the root mean square."""
    values = numeric(x) if isinstance(x, Matrix) else numeric_column(x)
    finite = np.isfinite(values)
    count = finite.sum(axis=0)
    if center is True:
        center = values.sum(axis=0, where=finite) / count
    if scale is True:
        scale = np.sqrt(((values - center) ** 2).sum(axis=0, where=finite) / (count - 1))
    spread = numeric(1.0 if scale is False else scale)
    if not (spread > 0).all():
        raise LmselError("A constant column cannot be scaled.")
    return Scale(numeric(center), spread)


@dataclass(frozen=True)
class Cut(Transform):
    """Intervals as levels; values outside them all are missing."""

    breaks: Floats
    labels: tuple[str, ...] | None
    right: bool
    include_lowest: bool
    ordered: bool
    adaptive: bool

    def __call__(self, *columns: Any) -> Column:
        x = numeric_column(columns[0])
        last = len(self.breaks) - 2
        codes = np.searchsorted(self.breaks, x, side="left" if self.right else "right") - 1
        if self.include_lowest:
            codes[x == self.breaks[0 if self.right else -1]] = 0 if self.right else last
        codes[codes > last] = -1
        if self.labels is None:
            return np.where(codes < 0, np.nan, codes + 1.0)
        return Factor(codes, (), ordered=self.ordered).relabelled(self.labels)


def learn_cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
) -> Cut:
    """R's ``cut``: one number asks for that many equal intervals over the range."""
    right, closed = check_flag("right", right), check_flag("include.lowest", include_lowest)
    if not len(edges := np.sort(numeric(vector(breaks)))):
        raise LmselError("There are no breaks.")
    learned = len(edges) == 1
    if learned:
        count = check_count("breaks", edges[0], least=2)
        check_level_count(count)
        values = observed(x)
        edges = np.linspace(values.min(), values.max(), count + 1)
        edges[[0, -1]] += np.ptp(values) / 1000 * np.array([-1, 1])
    if not (np.diff(edges) > 0).all():
        raise LmselError(f"The breaks are not distinct: {listing(map(level_text, edges))}.")
    if labels is None:
        digits = check_count("dig.lab", dig_lab)
        labels = _interval_labels(edges, digits, right, closed)
    names = None if labels is False else tuple(map(level_text, vector(labels)))
    if names is not None and len(names) != len(edges) - 1:
        raise LmselError(f"There are {len(edges) - 1} intervals but {len(names)} labels.")
    return Cut(edges, names, right, closed, check_flag("ordered_result", ordered_result), learned)


def _interval_labels(edges: Floats, digits: int, right: bool, closed: bool) -> tuple[str, ...]:
    for precision in range(min(digits, 17), 18):
        texts = [f"{edge + 0.0:.{precision}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    texts = [" Inf" if text == "Inf" else text for text in texts]
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(texts)]
    if closed:
        end = 0 if right else -1
        labels[end] = f"[{labels[end][1:-1]}]"
    return tuple(labels)


@dataclass(frozen=True)
class Levels(Transform):
    """Make a factor, with its levels in the order that the training data gave them."""

    levels: tuple[str, ...]
    labels: tuple[str, ...]
    exhaustive: bool
    ordered: bool
    contrast: object = None
    adaptive = False

    def __call__(self, *columns: Any) -> Factor:
        factor = as_factor(columns[0])
        if self.exhaustive:
            factor = factor.relabelled(factor.levels, self.levels)
        else:
            factor = factor.with_levels(self.levels)
        if self.labels != self.levels:
            factor = factor.relabelled([*self.labels, *factor.levels[len(self.labels) :]])
        return replace(factor, kind="declared", ordered=self.ordered, contrast=self.contrast)


def as_factor(x: Any) -> Factor:
    """Give a column's distinct values as levels."""
    if isinstance(x, Factor):
        return x
    return Factor.of_numbers(x if isinstance(x, Times) else numeric_column(x))


def learn_factor(x: Any, levels: Any = None, labels: Any = None, *, ordered: Any = None) -> Levels:
    """R's ``factor``: values outside given `levels` are missing."""
    factor = as_factor(x)
    if levels is None:
        known = tuple(itertools.compress(factor.levels, factor.counts(slice(None))))
    else:
        known = tuple(dict.fromkeys(map(level_text, vector(levels))))
    names = known if labels is None else tuple(map(level_text, vector(labels)))
    if len(names) != len(known):
        raise LmselError(f"There are {len(known)} levels but {len(names)} labels.")
    is_ordered = factor.ordered if ordered is None else check_flag("ordered", ordered)
    return Levels(known, names, levels is not None, is_ordered)


def learn_contrast(x: Any, contr: Any = None, *, levels: Any = None) -> Levels:
    """The ``C`` of R and patsy: a factor, perhaps with its own contrasts."""
    return replace(learn_factor(x, levels), contrast=contr)


def learn_relevel(x: Any, ref: Any) -> Levels:
    """R's ``relevel``: `ref` is a level, or its position from 1."""
    plain = learn_factor(x)
    if plain.ordered:
        raise LmselError("An ordered factor has no reference level.")
    first = level_text(ref)
    by_position = isinstance(x, Factor) and isinstance(ref, float)
    if by_position and ref in range(1, len(x.levels) + 1):
        first = x.levels[int(ref) - 1]
    if first not in as_factor(x).levels:
        raise LmselError(f"{first!r} is not one of the levels {listing(map(repr, plain.levels))}.")
    levels = tuple(dict.fromkeys([first, *plain.levels]))
    return replace(plain, levels=levels, labels=levels)
