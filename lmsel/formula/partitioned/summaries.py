"""Small summaries of a partition that add up to what the whole frame would teach."""

import functools
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmsel.errors import LmselError
from lmsel.formula.expressions import Variable
from lmsel.formula.partitioned.table import ByKey, Partition
from lmsel.formula.polynomials import Orthogonal
from lmsel.formula.sample import Sample
from lmsel.formula.values import MAX_LEVELS, Column, Factor, numeric
from lmsel.numerics.arrays import Floats, Ints

HEAD_ROWS = 64


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join rows. Categories that differ between the frames are sorted, as pandas would have."""
    joined = pd.concat(frames)
    for position, dtype in enumerate(frames[0].dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            each = (frame.dtypes.iloc[position].categories for frame in frames)
            categories = functools.reduce(pd.Index.union, each)  # which leaves equal ones in order
            values = joined.iloc[:, position].to_numpy(object)
            joined.isetitem(position, pd.Categorical(values, categories, dtype.ordered))
    return joined


@dataclass(frozen=True)
class Quadrature:
    """A few weighted points that have the same low moments as a column.

    A Gauss rule of m points sums every polynomial of degree below 2m exactly, so the rules of all
    partitions together give the column's mean, variance and orthogonal polynomials.
    """

    points: Floats
    counts: Floats

    @classmethod
    def of(cls, x: Floats, size: int) -> Quadrature:
        x = x[np.isfinite(x)]
        if len(np.unique(x[: 50 * size])) <= size:
            points, counts = np.unique(x, return_counts=True)
            if len(points) <= size:
                return cls(points, counts.astype(float))
        polynomials = Orthogonal(x, size)
        roots, vectors = np.linalg.eigh(polynomials.recurrence[:size])  # Golub and Welsch
        return cls(polynomials.centre + polynomials.scale * roots, len(x) * vectors[0] ** 2)

    def __add__(self, other: Quadrature) -> Quadrature:
        return Quadrature(
            np.append(self.points, other.points), np.append(self.counts, other.counts)
        )

    def sum(self) -> float:
        return float(self.counts @ self.points)

    def mean(self) -> float:
        if not len(self.points):
            raise LmselError("There are no finite values.")
        return self.sum() / float(self.counts.sum())

    def var(self, centre: float | None = None, ddof: int = 1) -> float:
        squares = (self.points - (self.mean() if centre is None else centre)) ** 2
        return float(self.counts @ squares / (self.counts.sum() - ddof))

    def sd(self, centre: float | None = None) -> float:
        return math.sqrt(self.var(centre))


type Claims = dict[tuple[str, Hashable], tuple[float, int]]
"""For each thing to be shown of a variable, a score and the row that shows it. The least wins."""


def claims_of(text: str, column: Column, rows: Ints, *, distinct: bool = False) -> Claims:
    """Claim the first row of each level or `distinct` number, or else the least and greatest."""
    if isinstance(column, Factor):
        firsts = _first_rows(column.codes[rows], rows, text)
        return {(text, column.levels[code]): (0.0, row) for code, row in firsts if code >= 0}
    x = numeric(column)[rows]
    if x.ndim > 1:
        return {}
    if distinct:
        return {(text, value): (0.0, row) for value, row in _first_rows(x, rows, text)}
    if not (finite := np.isfinite(x)).any():
        return {}
    x, rows = x[finite], rows[finite]
    low, high = x.argmin(), x.argmax()
    return {(text, min): (x[low], int(rows[low])), (text, max): (-x[high], int(rows[high]))}


def _first_rows(values: Any, rows: Ints, text: str) -> Iterable[tuple[Any, int]]:
    firsts = pd.Series(values, index=rows).drop_duplicates().dropna()
    check_few_levels(len(firsts) - 1, text)  # one may be the code for missing
    return zip(firsts.tolist(), firsts.index.tolist(), strict=True)


def check_few_levels(count: int, text: str) -> None:
    """Refuse a factor as soon as it is known to be too large."""
    if count > MAX_LEVELS:
        raise LmselError(
            f"{text} has more levels than the limit of {MAX_LEVELS:,}. If it identifies rows, "
            "leave it out of the formula, as in 'y ~ . - id'. If it holds numbers or dates as "
            "text, convert it."
        )


@dataclass(frozen=True)
class Witnesses:
    """Rows that show every level and every extreme.

    Levels, their order, ranges and the checks on them depend on nothing else, so the in-memory
    code can learn them from these rows as it would from all.
    """

    frame: pd.DataFrame
    claims: Claims

    @classmethod
    def among(cls, frame: pd.DataFrame, claims: Claims) -> Witnesses:
        rows = sorted({row for _, row in claims.values()})
        place = {row: position for position, row in enumerate(rows)}
        kept = {key: (score, place[row]) for key, (score, row) in claims.items()}
        return cls(frame.take(rows), kept)

    def __add__(self, other: Witnesses) -> Witnesses:
        claims = dict(self.claims)
        for key, (score, row) in other.claims.items():
            if key not in claims or score < claims[key][0]:
                claims[key] = score, row + len(self.frame)
        for text, count in Counter(key[0] for key in claims).most_common(1):
            check_few_levels(count, text)
        return Witnesses.among(stack([self.frame, other.frame]), claims)


@dataclass(frozen=True)
class Census:
    """What is known of a set of rows without reading them again."""

    sizes: ByKey[int]  # by partition
    total_weight: float
    log_weight: float
    levels: ByKey[ByKey[float]]  # the weight of each level of each factor
    head: pd.DataFrame

    @classmethod
    def of(cls, partition: Partition, sample: Sample, variables: Iterable[Variable]) -> Census:
        rows, weights = sample.rows, sample.outcome.weights
        levels: ByKey[ByKey[float]] = ByKey()
        for node, factor, _ in variables:
            if isinstance(factor, Factor):
                totals = factor.counts(rows, None if weights is None else weights[rows]).tolist()
                pairs = zip(factor.levels, totals, strict=True)
                levels[node.text] = ByKey((level, total) for level, total in pairs if total)
        return cls(
            ByKey({partition.number: sample.nobs}),
            sample.total_weight,
            sample.log_weight,
            levels,
            partition.table.frame.take(rows[:HEAD_ROWS]),  # a slice would hold on to the partition
        )

    def __add__(self, other: Census) -> Census:
        is_full = len(self.head) == HEAD_ROWS
        return Census(
            self.sizes + other.sizes,
            self.total_weight + other.total_weight,
            self.log_weight + other.log_weight,
            self.levels + other.levels,
            self.head if is_full else stack([self.head, other.head]).iloc[:HEAD_ROWS],
        )

    @property
    def nobs(self) -> int:
        return sum(self.sizes.values())
