"""The loss of a model, and of each of its neighbours, within a pool of columns."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lmsel.design.design import Design
from lmsel.errors import warn
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.candidates.bounds import dual_bounds
from lmsel.models.newton import Optimum, maximise_among
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.tableau import Tableau

_SEARCH_PRECISION = 1e-13  # a search compares deviances, and needs no more of the coefficients


@dataclass(slots=True)
class Trials:
    """The neighbours of a model. Where `pending`, the loss is only a lower bound so far."""

    loss: Floats
    rank: Ints
    pending: Bools | None = None
    settle: Callable[[Ints], None] | None = None

    def settle_all(self) -> None:
        if self.settle and self.pending is not None:
            self.settle(np.flatnonzero(self.pending))


class Scorer:
    """Exact sums of squares, from the pool's triangle alone."""

    is_exact = True

    def __init__(self, design: Design, model: Bools, likelihood: Likelihood) -> None:
        self.design, self.likelihood = design, likelihood
        self.tableau = Tableau(design.triangle, np.flatnonzero(model))
        # What is left of a perfect fit is rounding, and must not decide anything.
        self._noise = float(1e-14 * self.tableau.norms[-1]) ** 2

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.tableau = self.tableau.copy()
        return twin

    @property
    def rank(self) -> int:
        return self.tableau.rank

    @property
    def loss(self) -> float:
        return max(self.tableau.rss, self._noise)

    deviance = loss

    @property
    def tolerance(self) -> float:
        """By how much two losses may differ through rounding alone."""
        return 1e-12 * self.loss

    def optimum(self, *, precise: bool = False) -> Optimum:
        """Give the model's coefficients for all the pool's columns; if `precise`, to predict."""
        return Optimum(self.tableau.coefficients, self.loss, self.likelihood)

    def change(self, columns: range, *, adding: bool) -> None:
        (self.tableau.add if adding else self.tableau.drop)(columns)

    def move(self, model: Bools) -> None:
        self.tableau.move(model)

    def trials(self, starts: Ints, widths: Ints, *, adding: bool) -> Trials:
        rss, rank = (self.tableau.additions if adding else self.tableau.deletions)(starts, widths)
        return Trials(np.maximum(rss, self._noise), rank)


class NewtonScorer(Scorer):
    """Losses by Newton's method from warm starts, only for neighbours that no bound rules out.

    The tableau of the unweighted pool still settles every question of rank.
    """

    is_exact = False

    def __init__(
        self, design: Design, model: Bools, likelihood: Likelihood, start: Floats | None = None
    ) -> None:
        super().__init__(design, model, likelihood)
        self._fitted: dict[bytes, Optimum] = {}
        self._without = np.zeros(design.width + 1)  # bounds on deletions, by first column
        self._model = model.copy()
        self._settle_on(start)

    @property
    def loss(self) -> float:
        return max(self._optimum.loss, 1e-300)

    @property
    def deviance(self) -> float:
        return self._optimum.deviance

    @property
    def tolerance(self) -> float:
        return 1e-11 * (self.loss + self.likelihood.fixed_dispersion)

    def optimum(self, *, precise: bool = False) -> Optimum:
        if not precise:
            return self._optimum
        columns = np.flatnonzero(self.tableau.active)
        return maximise_among(self.design, columns, self.likelihood, self._optimum.beta)

    def change(self, columns: range, *, adding: bool) -> None:
        super().change(columns, adding=adding)
        self._settle_on(self._optimum.beta)

    def move(self, model: Bools) -> None:
        super().move(model)
        self._settle_on(self._optimum.beta)

    def _settle_on(self, start: Floats | None) -> None:
        # Fewer columns cannot fit better, so a bound on a deletion holds until something is added.
        grew = (self.tableau.model & ~self._model).any()
        self._without = np.zeros_like(self._without) if grew else self._without.copy()
        self._model = self.tableau.model.copy()
        self._optimum = self._fit([(self.tableau.active, start)])[0]
        self.likelihood = self._optimum.likelihood  # its own parameters start the neighbours' too
        self._working: Tableau | None = None

    def _fit(self, jobs: Sequence[tuple[Bools, Floats | None]]) -> list[Optimum]:
        keys = [np.packbits(active).tobytes() for active, _ in jobs]
        new = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self._fitted}
        optima = self.design.rows.together(self._fit_columns, new.values())
        self._fitted.update(zip(new, optima, strict=True))
        return [self._fitted[key] for key in keys]

    def _fit_columns(self, job: tuple[Bools, Floats | None]) -> Optimum:
        columns, start = np.flatnonzero(job[0]), job[1]
        optimum = maximise_among(self.design, columns, self.likelihood, start, _SEARCH_PRECISION)
        if not optimum.converged:
            warn("A candidate did not converge, so the search may have passed over it wrongly.")
        return optimum

    def trials(self, starts: Ints, widths: Ints, *, adding: bool) -> Trials:
        tableau, rank = self.tableau, super().trials(starts, widths, adding=adding).rank
        pending = rank != tableau.rank
        floors = np.zeros(len(starts)) if adding else np.maximum(self._without[starts], self.loss)
        loss = np.where(pending, floors, self.loss)
        guesses = np.tile(self._optimum.beta, (len(starts), 1))
        is_plain = pending & (np.abs(rank - tableau.rank) == widths)
        if is_plain.any() and (working := self._linearised()):
            shifts = working.shifts(starts[is_plain], widths[is_plain], adding=adding).T
            guesses[is_plain] += shifts
            bounds = dual_bounds(self.design, self._optimum, shifts, adding=adding)
            loss[is_plain] = np.fmax(loss[is_plain], bounds)
        without = np.zeros_like(self._without) if adding else self._without
        without[starts[pending]] = loss[pending]

        def settle(which: Ints) -> None:
            # Candidates that can share their passes cost no more than one.
            which = np.union1d(which, np.flatnonzero(pending)[: self.design.rows.abreast - 1])
            groups = [range(starts[i], starts[i] + widths[i]) for i in which]
            actives = [tableau.tried(group, adding=adding).active for group in groups]
            optima = self._fit(list(zip(actives, guesses[which], strict=True)))
            loss[which] = without[starts[which]] = [max(o.loss, 1e-300) for o in optima]
            pending[which] = False

        return Trials(loss, rank, pending, settle)

    def _linearised(self) -> Tableau | None:
        """Give the least-squares problem that matches the likelihood here, unless it lost rank."""
        if self._working is None:
            triangle = self._optimum.linearised(self.design, observed=self.likelihood.convex)
            self._working = Tableau(triangle, np.flatnonzero(self.tableau.active))
        return self._working if self._working.rank == self.tableau.rank else None
