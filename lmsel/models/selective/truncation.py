"""Inference for a statistic that is seen only when it lies in a set, found by trying its values.

Everything is in standard errors. The method is that of Lee, Sun, Sun and Taylor (2016). Their
interval can be unbounded, so a tenth of the error rate buys a bound that holds for every model at
once, and the rest is spent within it: the hybrid of Andrews, Kitagawa and McCloskey (2024).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from lmsel.numerics.arrays import Bools, Floats

type Keeps = Callable[[Floats], Bools]
"""Tells, for some shifts of the statistic, whether the search would still choose the same model."""

_SIMULTANEOUS = 0.1
_NEAR = np.array([0.4, 0.8, 1.3, 1.9, 2.6, 3.4, 4.4])
_FAR = np.array([5.6, 7.2, 9.5, 13.0])
_AROUND_ZERO = np.array([-3.0, -1.5, 0.0, 1.5, 3.0])


def selection_set(keeps: Keeps, observed: float) -> Floats:
    """Give the intervals, one in each row, of values at which the search chooses the same model.

    Each try is a whole search, so they are densest near the observed value, where they matter.
    """
    tried = {0.0: True}

    def attempt(shifts: Floats) -> Bools:
        found = keeps(shifts) if len(shifts) else np.ones(0, dtype=bool)
        tried.update(zip(shifts.tolist(), found.tolist(), strict=True))
        return found

    for side in (-1, 1):
        if not attempt(side * _NEAR).all():
            attempt(side * _FAR)
    null = _AROUND_ZERO - observed
    attempt(null[np.abs(null) > _NEAR[-1]])
    while True:
        shifts, inside = map(np.array, zip(*sorted(tried.items()), strict=True))
        turns = np.flatnonzero(inside[1:] != inside[:-1])
        middles, widths = (shifts[turns] + shifts[turns + 1]) / 2, np.diff(shifts)[turns]
        if not (is_rough := widths > 0.01 + 0.08 * np.abs(middles)).any():
            break
        attempt(middles[is_rough])
    ends = [*[-np.inf] * int(inside[0]), *middles, *[np.inf] * int(inside[-1])]
    return np.reshape(np.add(ends, observed), (-1, 2))


@dataclass(frozen=True, eq=False)
class Truncated:
    """A t statistic on `df` degrees of freedom, given that it lies in some `intervals`.

    With a `size` above 1 it is the length of that many, and only tests. The search chose among
    directions of a space of so many `dimensions`. With no intervals, only that bounds it.
    """

    observed: float
    intervals: Floats
    df: float
    dimensions: int
    size: int = 1

    def p_value(self) -> float:
        """Test that the statistic's mean is zero."""
        if self.size == 1:
            below, above = self._tails(np.zeros(1), np.inf)
            conditional = 2 * min(below[0], above[0])
        else:
            tails = _length_tail(self.intervals.clip(0), self.size, self.df)
            beyond = np.minimum(tails, _length_tail(self.observed, self.size, self.df))
            with np.errstate(all="ignore"):
                conditional = np.diff(beyond).sum() / np.diff(tails).sum()
        simultaneous = _length_tail(self.observed, self.dimensions, self.df)
        return float(
            np.fmin(conditional / (1 - _SIMULTANEOUS), min(simultaneous / _SIMULTANEOUS, 1))
        )

    def limits(self, level: float) -> Floats:
        """Give the least and the greatest mean that is not rejected."""
        spent, size = _SIMULTANEOUS * (1 - level), self.dimensions
        if math.isinf(self.df):
            bound = math.sqrt(special.chdtri(size, spent))
        else:
            bound = math.sqrt(size * special.fdtri(size, self.df, 1 - spent))
        tail, limits = (1 - level - spent) / (1 - spent) / 2, np.empty(2)
        for side, sign in enumerate((-1, 1)):
            outer, inner = self.observed + sign * bound, self.observed - sign * bound
            for _ in range(5):  # from outside, since a truncated t need not be monotone in its mean
                means = np.linspace(outer, inner, 41)
                first = max(int((self._tails(means, bound)[1 - side] >= tail).argmax()), 1)
                outer, inner = means[first - 1], means[first]
            limits[side] = outer
        return limits

    def _tails(self, means: Floats, bound: float) -> tuple[Floats, Floats]:
        """Give the chances of a lower and a higher value, if it lies within `bound` of its mean."""
        ends = (self.intervals - means[:, None, None]).clip(-bound, bound)
        observed = (self.observed - means)[:, None, None]
        below, above = (
            self._mass(np.minimum(ends, observed)),
            self._mass(np.maximum(ends, observed)),
        )
        with np.errstate(all="ignore"):
            return below / (below + above), above / (below + above)

    def _mass(self, ends: Floats) -> Floats:
        # Mirrored into the lower tail, where small probabilities keep their digits.
        ends = np.where(ends[..., :1] > -ends[..., 1:], -ends, ends)
        chances = special.ndtr(ends) if math.isinf(self.df) else special.stdtr(self.df, ends)
        return np.asarray(np.abs(np.diff(chances)).sum(axis=(1, 2)))


def _length_tail(length: Any, size: int, df: float) -> Any:
    squares = np.square(length)
    return (
        special.chdtrc(size, squares) if math.isinf(df) else special.fdtrc(size, df, squares / size)
    )
