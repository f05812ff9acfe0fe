"""Small summaries of a partition that add up to what the whole frame would give."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lmsel.dask.table import ByKey, Partition
from lmsel.design.rows import LocalRows
from lmsel.errors import LmselError
from lmsel.formula.expressions import Variable
from lmsel.formula.polynomials import Orthogonal
from lmsel.formula.values import Column, Factor, check_level_count, numeric
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import add

HEAD_ROWS = 64
_SO_FAR = " in a part of its rows alone"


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

    def mean(self) -> float:
        if not len(self.points):
            raise LmselError("There are no finite values.")
        return float(self.counts @ self.points / self.counts.sum())

    def var(self, centre: float | None = None, ddof: int = 1) -> float:
        squares = (self.points - (self.mean() if centre is None else centre)) ** 2
        return float(self.counts @ squares / (self.counts.sum() - ddof))


type Picks = dict[tuple[str, Hashable], tuple[float, int]]
"""For each level or extreme of each variable, a score and a row that has it. The least wins."""


def pick_rows(text: str, column: Column, rows: Ints) -> Picks:
    """Pick, from a column's values in `rows`, the first of each level or the least and greatest."""
    if isinstance(column, Factor):
        firsts = pd.Series(column.codes, index=rows)[column.codes >= 0].drop_duplicates()
        check_level_count(len(firsts), text, _SO_FAR)
        pairs = zip(firsts, firsts.index, strict=True)
        return {(text, column.levels[code]): (0.0, row) for code, row in pairs}
    x = numeric(column)
    if x.ndim > 1 or not (finite := np.isfinite(x)).any():
        return {}
    x, rows = x[finite], rows[finite]
    low, high = x.argmin(), x.argmax()
    return {(text, min): (x[low], int(rows[low])), (text, max): (-x[high], int(rows[high]))}


@dataclass(frozen=True)
class Representatives:
    """Rows that show every level and every extreme.

    Levels, their order, ranges and the checks on them depend on nothing else, so the in-memory
    code can learn them from these rows as it would from all.
    """

    frame: pd.DataFrame
    picks: Picks

    @classmethod
    def among(cls, frame: pd.DataFrame, picks: Picks) -> Representatives:
        rows = sorted({row for _, row in picks.values()})
        place = {row: position for position, row in enumerate(rows)}
        kept = {key: (score, place[row]) for key, (score, row) in picks.items()}
        return cls(frame.take(rows), kept)

    def __add__(self, other: Representatives) -> Representatives:
        picks = dict(self.picks)
        for key, (score, row) in other.picks.items():
            if key not in picks or score < picks[key][0]:
                picks[key] = score, row + len(self.frame)
        for text, count in Counter(text for text, _ in picks).most_common(1):
            check_level_count(count, text, _SO_FAR)
        return Representatives.among(stack([self.frame, other.frame]), picks)


@dataclass(frozen=True)
class RowCounts:
    """What is known of a set of rows without reading them again."""

    sizes: ByKey[int]  # by partition
    weight_sums: tuple[float, float]
    levels: ByKey[ByKey[float]]  # the weight of each level of each factor
    level_sizes: ByKey[ByKey[float]]
    head: pd.DataFrame
    incomplete: int = 0  # rows that were left out; the rest say for which variables
    missing: ByKey[int] = field(default_factory=ByKey)
    undefined: ByKey[tuple[list[str], int]] = field(default_factory=ByKey)  # first rows, and count

    @classmethod
    def of(
        cls, partition: Partition, sample: LocalRows, variables: Iterable[Variable]
    ) -> RowCounts:
        rows, weights = sample.positions, sample.outcome.weights
        factors = {node.text: x for node, x, _ in variables if isinstance(x, Factor)}
        sizes = _by_level(factors, rows, None)
        return cls(
            ByKey({partition.number: sample.nobs}),
            sample.weight_sums,
            sizes if weights is None else _by_level(factors, rows, weights[rows]),
            sizes,
            partition.table.frame.take(rows[:HEAD_ROWS]),  # a slice would hold on to the partition
        )

    def __add__(self, other: RowCounts) -> RowCounts:
        is_full = len(self.head) == HEAD_ROWS
        return RowCounts(
            self.sizes + other.sizes,
            add(self.weight_sums, other.weight_sums),
            self.levels + other.levels,
            self.level_sizes + other.level_sizes,
            self.head if is_full else stack([self.head, other.head]).iloc[:HEAD_ROWS],
            self.incomplete + other.incomplete,
            self.missing + other.missing,
            self.undefined + other.undefined,
        )

    @property
    def nobs(self) -> int:
        return sum(self.sizes.values())


def _by_level(
    factors: dict[str, Factor], rows: Ints, weights: Floats | None
) -> ByKey[ByKey[float]]:
    totals: ByKey[ByKey[float]] = ByKey()
    for text, factor in factors.items():
        pairs = zip(factor.levels, factor.counts(rows, weights).tolist(), strict=True)
        totals[text] = ByKey((level, total) for level, total in pairs if total)
    return totals
