"""Where a backward search by least squares keeps its choice, without repeating it.

Moving the response within the span of the chosen model changes no larger model's residuals, nor
the price of dropping any term that went. So the search retraces its steps unless, at one of them,
a chosen term has become the cheapest to drop, and each such price is a quadratic in the move.
"""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from lmsel.numerics.arrays import Floats, Ints
from lmsel.selection.stepwise.position import Position
from lmsel.selection.stepwise.rules import LeastCriterion
from lmsel.selection.stepwise.walk import Stage


class Retrace:
    """The price of every chosen term at every step of a finished search, as sums of squares."""

    def __init__(
        self, position: Position, rule: LeastCriterion, stages: Sequence[Stage], columns: Ints
    ) -> None:
        """Take the search's first position, which is used up, and the chosen model's columns."""
        edges, wanted = position.pool.design.layout.edges, np.append(columns, -1)
        dropped = {stage.move.place for stage in stages if stage.move}
        lost, rivals = [], []
        for here, after in itertools.pairwise([*stages, stages[-1]]):
            tableau = position.scorer.tableau
            is_forced = after is not here and after.rank == here.rank  # an aliased term goes first
            for place in () if is_forced else set(position.droppable().tolist()) - dropped:
                lost.append(tableau.lost_with(range(edges[place], edges[place + 1]))[:, wanted])
                rivals.append((here.loss, here.rank - len(lost[-1]), after.loss, after.rank))
            if after is not here and after.move:
                position.apply(after.move)
        self._owners = np.repeat(np.arange(len(lost)), [*map(len, lost)])
        rows = np.vstack([np.zeros((0, len(wanted))), *lost])
        self._rows, self._effects = rows[:, :-1], rows[:, -1]
        # The margin by which each price exceeds that at which the term would have gone.
        loss, rank, *winner = np.reshape(rivals, (-1, 4)).T
        cost = partial(rule.criterion.cost, rule.base)
        winning, low = cost(*winner).ravel(), np.zeros(len(loss))
        high = prices = np.bincount(self._owners, self._effects**2)
        for _ in range(100):
            stays = cost(loss + (middle := (low + high) / 2), rank).ravel() >= winning
            low, high = np.where(stays, low, middle), np.where(stays, middle, high)
        self._margins = np.where(low > 0, prices - high, np.inf)

    def __call__(self, shift: Floats) -> Floats:
        """Give the intervals of multiples of a shift in the coefficients that keep the choice."""
        slopes = self._rows @ shift
        a, b = (np.bincount(self._owners, slopes * part) for part in (slopes, self._effects))
        with np.errstate(all="ignore"):  # a t² + 2 b t + margin is negative between these roots
            far = -b - np.copysign(np.sqrt(b**2 - a * self._margins), b)
            gaps = np.sort([far / a, self._margins / far], axis=0).T
        gaps = gaps[np.isfinite(gaps).all(axis=1)]
        starts, ends = gaps[np.argsort(gaps[:, 0])].T
        kept = np.column_stack([np.maximum.accumulate([-np.inf, *ends]), [*starts, np.inf]])
        return kept[kept[:, 0] < kept[:, 1]]
