"""How a stepwise search picks its next move."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lmsel.assessment.criteria import cp_of, gcv_of, small_sample_correction_of
from lmsel.assessment.leave_one_out import LeaveOneOut, streamed_leave_one_out
from lmsel.errors import LmselError
from lmsel.models.significance import chi_squared_p, f_test
from lmsel.numerics.arrays import Floats, Ints
from lmsel.selection.stepwise.position import Move, Neighbours, Position
from lmsel.selection.stepwise.scorers import LeastSquaresScorer, LikelihoodScorer

_TIE = 1e-12  # deviances that agree this closely are equal but for rounding


class Rule(ABC):
    """A criterion, or several variants of one that are followed at once."""

    name: str
    variants: int = 1

    @abstractmethod
    def scores(self, position: Position, options: Neighbours, variants: Ints) -> Floats:
        """Give each variant's score of each neighbour. It rises with their deviance."""

    @abstractmethod
    def choose(
        self, position: Position, options: Sequence[Neighbours], variants: Ints
    ) -> list[Move | None]:
        """Give each variant's move, or None if it stops."""

    def values(self, position: Position, variants: Ints) -> Floats | None:
        """Give each variant's criterion at the position, if there is one to minimise."""
        return None

    def standing(
        self, position: Position, base: LeastSquaresScorer, variants: Ints
    ) -> tuple[Floats, float]:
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
    return (rank == options.base.tableau.rank) | (
        rank >= position.nobs + position.family.fixed_dispersion
    )


class Minimise(Rule):
    """Move to the neighbour with the least criterion, for as long as that is an improvement."""

    @abstractmethod
    def values(self, position: Position, variants: Ints) -> Floats: ...

    def standing(
        self, position: Position, base: LeastSquaresScorer, variants: Ints
    ) -> tuple[Floats, float]:
        stay = self.values(position, variants)
        return stay, _TIE * float(stay[0]) if math.isfinite(stay[0]) else 0.0

    def choose(
        self, position: Position, options: Sequence[Neighbours], variants: Ints
    ) -> list[Move | None]:
        def score(option: Neighbours) -> Floats:
            scores = self.scores(position, option, variants)
            return np.where(_barred(position, option), np.inf, scores) if option.adding else scores

        return _pick(options, score, *self.standing(position, options[0].base, variants))


class Information(Minimise):
    """-2 logLik plus k per coefficient, for one k or many; `corrected` makes it AICc."""

    def __init__(
        self, name: str, k: Floats, position: Position, *, corrected: bool = False
    ) -> None:
        self.name, self.k, self.variants, self.corrected = name, k, len(k), corrected
        self.family, self.nobs, self._is_glm = position.family, position.nobs, position.is_glm
        self._by_logarithm = self.family.distribution == "gaussian"
        self._dispersion, self._saturated = 1.0, 0.0
        if self.family.fixed_dispersion:
            self._saturated = position.scorer.misfit() - position.scorer.deviance

    def criterion(self, deviance: Any, rank: Any, variants: Ints) -> Floats:
        """Give the criterion but for a constant, with a row for each variant."""
        if self._by_logarithm:
            return self._penalised(
                self.nobs * np.log(deviance / self.nobs + 1e-300), rank, variants
            )
        return self._penalised(deviance / self._dispersion, rank, variants)

    def _penalised(self, misfit: Any, rank: Any, variants: Ints) -> Floats:
        if self.corrected:
            df = rank + (not self.family.fixed_dispersion)
            misfit = misfit + small_sample_correction_of(df, self.nobs)
        return np.asarray(misfit + self.k[variants, None] * rank)

    def values(self, position: Position, variants: Ints) -> Floats:
        scorer = position.scorer
        # R's likelihood rounds fractional counts and weights, so only the deviance can be trusted.
        is_fixed = self.family.fixed_dispersion
        misfit = scorer.deviance + self._saturated if is_fixed else scorer.misfit()
        return self._penalised(misfit, position.rank, variants)[:, 0]

    def scores(self, position: Position, options: Neighbours, variants: Ints) -> Floats:
        scores = self.criterion(options.trials.deviance, options.trials.rank, variants)
        base, scorer = options.base, position.scorer
        if base is not scorer and self._is_glm:  # R then goes by the change from the joint coding
            scores += self.criterion(scorer.deviance, position.rank, variants)
            scores -= self.criterion(base.deviance, base.tableau.rank, variants)
        return scores

    def standing(
        self, position: Position, base: LeastSquaresScorer, variants: Ints
    ) -> tuple[Floats, float]:
        scorer = position.scorer
        base = scorer if self._is_glm else base
        # Like R, score neighbours at this model's dispersion, where the family has one.
        if isinstance(scorer, LikelihoodScorer) and not (
            self._by_logarithm or self.family.fixed_dispersion
        ):
            self._dispersion = scorer.pearson() / (self.nobs - position.rank) + 1e-300
        stay = self.criterion(base.deviance, base.tableau.rank, variants)[:, 0]
        return stay, _TIE * (
            self.nobs if self._by_logarithm else 10 * (base.deviance / self._dispersion + 1)
        )


class Error(Minimise):
    """Cp, GCV or adjusted R squared: an estimate of error from the deviance and the rank."""

    def __init__(self, name: str, position: Position) -> None:
        self.name, self.nobs = name, position.nobs
        design = position.pool.design
        self._weight = design.sample.total_weight
        if name == "Cp":
            self._sigma2 = position.estimator(design).dispersion
            if math.isnan(self._sigma2):
                raise LmselError(
                    "Cp takes its variance from the largest model of the scope, but that has as "
                    "many coefficients as rows. Use 'AICc', 'GCV' or cv_step."
                )

    def _error(self, deviance: Any, rank: Any) -> Floats:
        if self.name == "Cp":
            return cp_of(deviance, rank, self._sigma2, self._weight)
        if self.name == "GCV":
            return gcv_of(deviance, rank, self.nobs, self._weight)
        return np.asarray(deviance / np.maximum(self.nobs - rank, 1e-100))

    def values(self, position: Position, variants: Ints) -> Floats:
        return self._error(position.scorer.deviance, position.rank)[None]

    def scores(self, position: Position, options: Neighbours, variants: Ints) -> Floats:
        return self._error(options.trials.deviance, options.trials.rank)[None]


class CrossValidated(Minimise):
    """The leave-one-out error. It needs leverages, and so a pass over the rows for each model."""

    name = "LOOCV"

    def __init__(self, position: Position) -> None:
        if not position.family.is_least_squares:
            raise LmselError("LOOCV is a closed form for least squares. For a glm, use cv_step.")

    def _error(self, position: Position, move: Move | None) -> float:
        fit = position.estimator(position.design(move))
        if fit.design.out_of_core:
            return streamed_leave_one_out(fit)
        return LeaveOneOut(fit).mean_squared_error

    def values(self, position: Position, variants: Ints) -> Floats:
        return np.array([self._error(position, None)])

    def scores(self, position: Position, options: Neighbours, variants: Ints) -> Floats:
        moves = [Move(place, options.adding) for place in options.places]
        return np.array([position.pool.design.together(partial(self._error, position), moves)])


class Significance(Rule):
    """Drop the least significant term while one is above `remove`; else add the most significant.

    No model is visited twice, so the search cannot cycle.
    """

    name = "pvalue"

    def __init__(self, enter: float, remove: float) -> None:
        self.enter, self.remove = enter, remove
        self._visited: set[bytes] = set()

    def scores(self, position: Position, options: Neighbours, variants: Ints) -> Floats:
        return tests(position, options, position.family.fixed_dispersion)[1][None]

    def choose(
        self, position: Position, options: Sequence[Neighbours], variants: Ints
    ) -> list[Move | None]:
        self._visited.add(position.inside.tobytes())

        def score(option: Neighbours) -> Floats:
            statistics, p = tests(position, option, position.family.fixed_dispersion)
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
    base, trials = options.base, options.trials
    models = [(base.deviance, base.tableau.rank), (trials.deviance, trials.rank)]
    smaller, larger = models if options.adding else models[::-1]
    return nested_test(smaller, larger, position.nobs, chi_squared)


def nested_test(
    smaller: tuple[Any, Any], larger: tuple[Any, Any], nobs: int, chi_squared: bool
) -> tuple[Floats, Floats]:
    """Test between models that are given by their deviance and rank."""
    change, df, spare = smaller[0] - larger[0], larger[1] - smaller[1], nobs - larger[1]
    if chi_squared:
        return np.maximum(change, 0), chi_squared_p(change, df)
    return f_test(change, df, larger[0] / np.maximum(spare, 1e-100), spare)
