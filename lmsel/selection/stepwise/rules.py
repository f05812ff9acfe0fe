"""How a stepwise search picks its next move."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lmsel.models.candidates.scorers import Scorer
from lmsel.models.criteria import CRITERIA
from lmsel.models.leave_one_out import leave_one_out_error
from lmsel.models.newton import pearson_statistic
from lmsel.models.sandwich import clustered_test
from lmsel.models.significance import chi_squared_p, f_test
from lmsel.numerics.arrays import Floats, Ints
from lmsel.selection.stepwise.position import Move, Neighbours, Position

ONLY: Ints = np.zeros(1, dtype=int)
"""The variants of a rule that has just one."""


class Rule(ABC):
    """A criterion, or several variants of one that are followed at once."""

    name: str
    variants: int = 1

    @abstractmethod
    def scores(self, position: Position, options: Neighbours, variants: Ints) -> Floats:
        """Give each variant's score of each neighbour. It rises with their loss."""

    @abstractmethod
    def choose(
        self, position: Position, options: Sequence[Neighbours], variants: Ints
    ) -> list[Move | None]:
        """Give each variant's move, or None if it stops."""

    def values(self, position: Position, variants: Ints) -> Floats | None:
        """Give each variant's criterion at the position, if there is one to minimise."""
        return None

    def standing(self, position: Position, base: Scorer, variants: Ints) -> tuple[Floats, float]:
        """Give the scores of making no move, and the difference that counts as a tie."""
        return np.full(1, np.nan), 0.0


def _pick(
    options: Sequence[Neighbours], score: Callable[[Neighbours], Floats], stay: Floats, tie: float
) -> list[Move | None]:
    """Give, for each variant, the first neighbour with the least score if it is below `stay`.

    A neighbour whose score is only a bound is fitted when, and only when, it would win.
    """
    while True:
        table = np.concatenate([stay[:, None], *map(score, options)], axis=1)
        winners = (table <= table.min(axis=1, keepdims=True) + tie).argmax(axis=1).tolist()
        moves: dict[int, Move | None] = {0: None}
        for winner in set(winners) - {0}:
            i = winner - 1
            for option in options:
                if i < len(option.places):
                    break
                i -= len(option.places)
            trials = option.trials
            if trials.settle and trials.pending is not None and trials.pending[i]:
                trials.settle(np.array([i]))
                break
            moves[winner] = Move(int(option.places[i]), option.adding)
        else:
            return [moves[winner] for winner in winners]


def _barred(position: Position, options: Neighbours) -> Any:
    """Mark additions that add no rank, or that would leave nothing to estimate the noise from."""
    rank = options.trials.rank
    return (rank == options.base.rank) | (
        rank >= position.nobs + position.likelihood.fixed_dispersion
    )


class Minimise(Rule):
    """Move to the neighbour with the least criterion, for as long as that is an improvement."""

    @abstractmethod
    def values(self, position: Position, variants: Ints) -> Floats: ...

    def choose(
        self, position: Position, options: Sequence[Neighbours], variants: Ints
    ) -> list[Move | None]:
        def score(option: Neighbours) -> Floats:
            scores = self.scores(position, option, variants)
            return np.where(_barred(position, option), np.inf, scores) if option.adding else scores

        return _pick(options, score, *self.standing(position, options[0].base, variants))


class LeastCriterion(Minimise):
    """One of the `CRITERIA`. AIC may have several penalties `k`, which are the variants."""

    def __init__(self, name: str, position: Position, k: Floats) -> None:
        self.name, self.criterion, self.variants = name, CRITERIA[name], len(k)
        self.base = position.estimator.baseline(position.pool.design, k=k[:, None])
        self._is_glm = position.estimator.as_glm
        is_scaled = self.criterion.by_likelihood and not self.criterion.by_chat
        self._holds = is_scaled and position.likelihood.holds_dispersion
        self._dispersion = 1.0

    def misfit(self, loss: Any) -> Floats:
        """Give -2 logLik of neighbours, but for a constant."""
        return np.asarray(loss / self._dispersion) if self._holds else self.base.misfit(loss)

    def charge(self) -> float:
        """Give what one coefficient adds to AIC or Cp for each unit of `k`."""
        costs = self.criterion.formula(replace(self.base, k=1), 0, np.arange(2))
        return float(costs[1] - costs[0]) or 1.0

    def _costs(self, loss: Any, rank: Any, variants: Ints) -> Floats:
        if self._holds:
            costs = self.criterion.formula(self.base, self.misfit(loss), rank)
        else:
            costs = self.criterion.cost(self.base, loss, rank)
        return np.asarray(np.atleast_2d(costs)[variants])

    def values(self, position: Position, variants: Ints) -> Floats:
        costs = self.criterion.cost(self.base, position.scorer.loss, position.rank)
        return np.ravel(costs)[variants]

    def reported(self, position: Position) -> Floats:
        """Give the value that the path's table has."""
        model = position.scorer.loss, position.rank
        if self.name in ("AIC", "BIC"):
            return self.base.step_aic(*model, as_glm=self._is_glm)
        return self.criterion(self.base, *model)

    def scores(self, position: Position, options: Neighbours, variants: Ints) -> Floats:
        scores = self._costs(options.trials.loss, options.trials.rank, variants)
        base, scorer = options.base, position.scorer
        if base is not scorer and self._is_glm:  # R then goes by the change from the joint coding
            scores += self._costs(scorer.loss, scorer.rank, variants)
            scores -= self._costs(base.loss, base.rank, variants)
        return scores

    def standing(self, position: Position, base: Scorer, variants: Ints) -> tuple[Floats, float]:
        scorer = position.scorer
        base = base if self.criterion.by_likelihood and not self._is_glm else scorer
        if self._holds:
            pearson = pearson_statistic(scorer.design, scorer.optimum())
            self._dispersion = pearson / (position.nobs - position.rank) + 1e-300
        # The slope in the loss carries the scorer's tolerance over to the criterion.
        losses = np.array([base.loss, base.loss + 1e6 * base.tolerance])
        costs = self._costs(losses, base.rank, variants)
        stay, moved = costs[0].tolist()
        return costs[:, 0], (moved - stay) / 1e6 if math.isfinite(moved) else 0.0


class CrossValidated(Minimise):
    """The leave-one-out error. It needs leverages, and so a pass over the rows for each model."""

    name = "LOOCV"

    def _error(self, position: Position, move: Move | None) -> float:
        return leave_one_out_error(position.estimator(position.design(move)), quiet=True)

    def values(self, position: Position, variants: Ints) -> Floats:
        return np.array([self._error(position, None)])

    def standing(self, position: Position, base: Scorer, variants: Ints) -> tuple[Floats, float]:
        stay = self.values(position, variants)
        return stay, 1e-12 * float(stay[0])

    def scores(self, position: Position, options: Neighbours, variants: Ints) -> Floats:
        moves = [Move(place, options.adding) for place in options.places]
        return np.array([position.pool.design.rows.together(partial(self._error, position), moves)])


class Significance(Rule):
    """Drop the least significant term while one is above `remove`; else add the most significant.

    No model is visited twice, so the search cannot cycle.
    """

    name = "pvalue"

    def __init__(self, enter: float, remove: float) -> None:
        self.enter, self.remove = enter, remove
        self._visited: set[bytes] = set()

    def scores(self, position: Position, options: Neighbours, variants: Ints) -> Floats:
        return tests(position, options, position.likelihood.fixed_dispersion)[1][None]

    def choose(
        self, position: Position, options: Sequence[Neighbours], variants: Ints
    ) -> list[Move | None]:
        self._visited.add(position.inside.tobytes())

        def score(option: Neighbours) -> Floats:
            statistics, p = tests(position, option, position.likelihood.fixed_dispersion)
            # Where p underflows, the statistic still tells the strongest term.
            logs = np.where(
                p > 1e-300, np.log(np.maximum(p, 1e-300)), -700 - np.minimum(statistics, 1e300)
            )
            barred = _barred(position, option) if option.adding else np.zeros(len(p), dtype=bool)
            for i, place in enumerate(option.places.tolist()):
                inside = position.inside.copy()
                inside[place] = option.adding
                barred[i] |= inside.tobytes() in self._visited
            return np.where(barred | np.isnan(logs), np.inf, logs if option.adding else -logs)[None]

        for option in options:
            limit = math.log(self.enter) if option.adding else -math.log(self.remove)
            if (moves := _pick([option], score, np.array([limit]), 1e-9))[0]:
                return moves
        return [None]


def tests(position: Position, options: Neighbours, chi_squared: bool) -> tuple[Floats, Floats]:
    """Give the statistic and p-value of each term: F, or the likelihood ratio at dispersion 1."""
    if position.pool.design.rows.outcome.groups is not None:
        statistics, _, p = np.reshape(clustered_tests(position, options), (-1, 3)).T
        return statistics, p
    base, trials = options.base, options.trials
    models = [(base.loss, base.rank), (trials.loss, trials.rank)]
    smaller, larger = models if options.adding else models[::-1]
    return nested_test(smaller, larger, position.nobs, chi_squared)


def clustered_tests(position: Position, options: Neighbours) -> list[tuple[float, float, float]]:
    """Test each term by the clustered covariance of the model that has it."""
    here, found = position.estimator(position.design()), []
    for place in options.places:
        there = position.estimator(position.design(Move(place, options.adding)))
        small, large = (here, there) if options.adding else (there, here)
        found.append(clustered_test(large, small.design, large.rank - small.rank))
    return found


def nested_test(
    smaller: tuple[Any, Any], larger: tuple[Any, Any], nobs: int, chi_squared: bool
) -> tuple[Floats, Floats]:
    """Test between models that are given by their deviance and rank."""
    change, df, spare = smaller[0] - larger[0], larger[1] - smaller[1], nobs - larger[1]
    if chi_squared:
        return np.maximum(change, 0), chi_squared_p(change, df)
    return f_test(change, df, larger[0] / np.maximum(spare, 1e-100), spare)
