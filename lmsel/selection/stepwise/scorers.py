"""The deviance of a model, and of each of its neighbours, within a pool of columns."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lmsel.errors import warn
from lmsel.formula.design import Design
from lmsel.models.families import Family
from lmsel.models.irls import Optimum, maximise, reweighted
from lmsel.models.likelihood import log_likelihood
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block, Rows, columns_of
from lmsel.numerics.tableau import Tableau
from lmsel.numerics.triangle import Triangle

_SEARCH_PRECISION = 1e-13  # a search compares deviances, and needs no more of the coefficients
_SAFETY = 1e-3  # taken off every bound, far more than its rounding


@dataclass(slots=True)
class Trials:
    """The neighbours of a model. Where `pending`, the deviance is only a lower bound so far."""

    deviance: Floats
    rank: Ints
    pending: Bools | None = None
    settle: Callable[[Ints], None] | None = None

    def settle_all(self) -> None:
        if self.settle and self.pending is not None:
            self.settle(np.flatnonzero(self.pending))


class LeastSquaresScorer:
    """Scores from the pool's triangle alone."""

    def __init__(self, design: Design, model: Bools) -> None:
        self.design = design
        self.tableau = Tableau(design.triangle, np.flatnonzero(model))
        # What is left of a perfect fit is rounding, and must not decide anything.
        self._noise = float(1e-14 * self.tableau.norms[-1]) ** 2

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.tableau = self.tableau.copy()
        return twin

    @property
    def deviance(self) -> float:
        return max(self.tableau.rss, self._noise)

    @property
    def coefficients(self) -> Floats:
        return self.tableau.coefficients

    def final_coefficients(self) -> Floats:
        """Give the coefficients at full precision, for prediction."""
        return self.coefficients

    def misfit(self) -> float:
        """Give -2 logLik, but for a constant."""
        return self.design.nobs * math.log(self.deviance / self.design.nobs)

    def change(self, columns: range, *, adding: bool) -> None:
        (self.tableau.add if adding else self.tableau.drop)(columns)

    def move(self, model: Bools) -> None:
        self.tableau.move(model)

    def trials(self, starts: Ints, widths: Ints, *, adding: bool) -> Trials:
        rss, rank = (self.tableau.additions if adding else self.tableau.deletions)(starts, widths)
        return Trials(np.maximum(rss, self._noise), rank)


class LikelihoodScorer(LeastSquaresScorer):
    """Scores by IRLS from warm starts, and only for neighbours that a bound cannot rule out.

    The tableau of the unweighted pool still settles every question of rank.
    """

    def __init__(
        self, design: Design, model: Bools, family: Family, start: Floats | None = None
    ) -> None:
        super().__init__(design, model)
        self.family = family
        self._fitted: dict[bytes, Optimum] = {}
        self._without = np.zeros(design.width + 1)  # bounds on deletions, by first column
        self._model = model.copy()
        self._settle_on(start)

    @property
    def deviance(self) -> float:
        return max(self.optimum.deviance, 1e-300)

    @property
    def coefficients(self) -> Floats:
        return self.optimum.beta

    def final_coefficients(self) -> Floats:
        beta, columns = self.coefficients.copy(), np.flatnonzero(self.tableau.active)
        beta[columns] = maximise(columns_of(self.design, columns), self.family, beta[columns]).beta
        return beta

    def misfit(self) -> float:
        rank = self.tableau.rank
        return -2 * log_likelihood(self.design, self.family, self.coefficients, self.deviance, rank)

    def pearson(self) -> float:
        """Give the sum of squared Pearson residuals."""
        family, beta = self.family, self.coefficients
        return self.design.total(
            lambda b: float((family.residuals("pearson", b, b.X @ beta + b.offset) ** 2).sum())
        )

    def change(self, columns: range, *, adding: bool) -> None:
        super().change(columns, adding=adding)
        self._settle_on(self.coefficients)

    def move(self, model: Bools) -> None:
        super().move(model)
        self._settle_on(self.coefficients)

    def _settle_on(self, start: Floats | None) -> None:
        # Fewer columns cannot fit better, so a bound on a deletion holds until something is added.
        grew = (self.tableau.model & ~self._model).any()
        self._without = np.zeros_like(self._without) if grew else self._without.copy()
        self._model = self.tableau.model.copy()
        self.optimum = self._fit([(self.tableau.active, start)])[0]
        self._working: Tableau | None = None

    def _fit(self, jobs: Sequence[tuple[Bools, Floats | None]]) -> list[Optimum]:
        keys = [np.packbits(active).tobytes() for active, _ in jobs]
        new = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self._fitted}
        optima = self.design.together(self._fit_columns, new.values())
        self._fitted.update(zip(new, optima, strict=True))
        return [self._fitted[key] for key in keys]

    def _fit_columns(self, job: tuple[Bools, Floats | None]) -> Optimum:
        active, start = job
        columns = np.flatnonzero(active)
        start = None if start is None else start[columns]
        optimum = maximise(columns_of(self.design, columns), self.family, start, _SEARCH_PRECISION)
        if not optimum.converged:
            warn("A candidate did not converge, so the search may have passed over it wrongly.")
        beta = np.zeros(len(active))
        beta[columns] = optimum.beta
        return optimum._replace(beta=beta)

    def trials(self, starts: Ints, widths: Ints, *, adding: bool) -> Trials:
        tableau, rank = self.tableau, super().trials(starts, widths, adding=adding).rank
        pending = rank != tableau.rank
        floors = (
            np.zeros(len(starts)) if adding else np.maximum(self._without[starts], self.deviance)
        )
        deviance = np.where(pending, floors, self.deviance)
        guesses = np.repeat(self.coefficients[:, None], len(starts), axis=1)
        is_plain = pending & (np.abs(rank - tableau.rank) == widths)
        if is_plain.any() and (working := self._linearised()):
            shifts = working.shifts(starts[is_plain], widths[is_plain], adding=adding)
            guesses[:, is_plain] += shifts
            if self.family.natural and not self.optimum.flat:
                bounds = dual_bounds(self.design, self.family, self.optimum, shifts, adding)
                deviance[is_plain] = np.fmax(deviance[is_plain], bounds)
        without = np.zeros_like(self._without) if adding else self._without
        without[starts[pending]] = deviance[pending]

        def settle(which: Ints) -> None:
            if self.design.out_of_core:
                which = np.flatnonzero(pending)  # one candidate or all, the passes cost the same
            groups = [range(starts[i], starts[i] + widths[i]) for i in which]
            actives = [tableau.tried(group, adding=adding).active for group in groups]
            optima = self._fit(list(zip(actives, guesses.T[which], strict=True)))
            deviance[which] = without[starts[which]] = [max(o.deviance, 1e-300) for o in optima]
            pending[which] = False

        return Trials(deviance, rank, pending, settle)

    def _linearised(self) -> Tableau | None:
        """Give the least-squares problem that matches the likelihood here, unless it lost rank."""
        if self._working is None:
            family, beta = self.family, self.coefficients

            def working(block: Block) -> Block:
                return reweighted(family, beta, block)._replace(offset=-(block.X @ beta))

            triangle = Triangle.of(self.design, working)
            self._working = Tableau(triangle, np.flatnonzero(self.tableau.active))
        return self._working if self._working.rank == self.tableau.rank else None


def dual_bounds(
    rows: Rows, family: Family, optimum: Optimum, shifts: Floats, adding: bool
) -> Floats:
    """Bound each neighbour's deviance from below, by weak duality.

    One Newton step towards a neighbour moves the linear predictor by d, and means of
    mu + t V(mu) d satisfy its score equations: for any t after a deletion, for t = 1 after an
    addition. While such means are valid they are dual feasible. Their divergence from mu is at most
    c t^2 Q, where Q is the Wald or score statistic, and c is between 1 and 2 by how near they come
    to the edge.
    """
    beta, (low, high) = optimum.beta, family.mean_range

    def measure(block: Block) -> tuple[Floats, list[Floats]]:
        mu = family.link.inverse(block.X @ beta + block.offset)
        variance, moves = family.variance(mu), shifts.T @ block.X.T
        upward, downward = moves * (variance / (high - mu)), moves * (variance / (mu - low))
        reach = np.maximum(upward.max(axis=1), -downward.min(axis=1))
        return np.square(moves, out=moves) @ (block.weights * variance), [reach]

    statistic, reaches = rows.total(measure)
    reach = np.max(reaches, axis=0) + 1e-9
    t = np.ones_like(reach) if adding else np.minimum(np.maximum(1 - reach, 0.5), 1 / reach)
    divergence = t * t * statistic / np.maximum(1 - t * reach, 0.5)
    change = (
        np.where(reach <= 1, -divergence, -np.inf) if adding else 2 * t * statistic - divergence
    )
    return np.asarray(optimum.deviance + change - _SAFETY * (np.abs(change) + np.sqrt(statistic)))
