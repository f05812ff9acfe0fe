"""The one form that every penalty takes inside the solver."""

import math
from typing import NamedTuple

import numpy as np

from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.compiled import inner

# Numba reads a plain tuple several times as fast as a named one.
type PenaltyFields = tuple[Ints, Floats, Floats, float]


class Penalty(NamedTuple):
    """The sum over groups of ``power·r^q / q + square·r² / 2``, r being the group's norm.

    The elastic net has q = 1, and the bridge no `square`. A group with neither weight is free.
    """

    starts: Ints  # Group g holds the coefficients starts[g]:starts[g + 1].
    power: Floats
    square: Floats
    q: float

    @property
    def sizes(self) -> Ints:
        """The number of coefficients in each group."""
        return self.starts[1:] - self.starts[:-1]

    @property
    def free(self) -> Bools:
        """Which groups are not penalised."""
        return np.asarray((self.power == 0) & (self.square == 0))

    def norms(self, vectors: Floats) -> Floats:
        """Give the norm of each group, along the last axis."""
        if len(self.power) == vectors.shape[-1]:
            return np.abs(vectors)
        return np.sqrt(np.add.reduceat(vectors**2, self.starts[:-1], axis=-1))

    def tangent(self, coef: Floats) -> Penalty:
        """Give the lasso penalty that touches a concave one at `coef`, and keeps its zeros."""
        return self._replace(power=self.power * (np.abs(coef) + 1e-100) ** (self.q - 1), q=1.0)

    def select(self, groups: Bools) -> tuple[Penalty, Ints]:
        """Give the penalty on some groups, and the positions of their coefficients."""
        sizes = self.sizes
        starts = np.concatenate([[0], np.cumsum(sizes[groups])])
        part = Penalty(starts, self.power[groups], self.square[groups], self.q)
        return part, np.flatnonzero(np.repeat(groups, sizes))


@inner
def group_dot(starts: Ints, g: int, left: Floats, right: Floats) -> float:
    """Give the inner product over group `g`."""
    total = 0.0
    for j in range(starts[g], starts[g + 1]):
        total += left[j] * right[j]
    return total


@inner
def group_cost(power: float, square: float, q: float, squares: float) -> float:
    """Give the penalty on a group from its squared norm."""
    size = math.sqrt(squares) if q == 1 else math.pow(squares, q / 2) / q
    return power * size + square * squares / 2


@inner
def cost(penalty: PenaltyFields, coef: Floats) -> float:
    """Give the penalty on all the groups."""
    starts, power, square, q = penalty
    total = 0.0
    for g in range(len(power)):
        squares = group_dot(starts, g, coef, coef)
        total += group_cost(power[g], square[g], q, squares) if squares else 0.0
    return total
