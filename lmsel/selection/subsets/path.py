"""The table of a subset search: the best models of each size, and their criteria."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmsel.assessment.path import Path
from lmsel.models.criteria import CRITERIA, SEARCH_CRITERIA, TABULATED, Baseline, tabulate
from lmsel.models.fit import Fit, Procedure
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.subsets.search import Limit, SearchResult
from lmsel.numerics.subsets.space import Subset
from lmsel.selection.subsets.problem import SubsetProblem

_WORK_AROUND_BEST = 2e10  # a second or two


class SubsetPath(Path):
    """The best subsets of each size, from the smallest, and within a size from the best."""

    kind = "subsets"

    def __init__(self, search: Procedure, problem: SubsetProblem, outcome: SearchResult) -> None:
        self.search, self.problem, self.outcome = search, problem, outcome
        self.base = problem.estimator.baseline(problem.design)
        self.criterion = "Cp" if self.base.likelihood.quasi else "BIC"

    @property
    def rows(self) -> list[tuple[Subset, float]]:
        """Each model, and how much less deviance another of its size might have."""
        return list(zip(self.outcome.models, self.outcome.gaps, strict=True))

    def at_size(self, size: float) -> tuple[Subset, float]:
        """Give the row of a size; where the data allows no such size, of the nearest."""
        return min(
            self.rows, key=lambda row: (len(row[0].terms) > size, abs(len(row[0].terms) - size))
        )

    def scores(self, criterion: str) -> Floats:
        if criterion in SEARCH_CRITERIA and criterion not in self._table:
            # The largest model is that of the formula, which nvmax can keep out of the table.
            CRITERIA[criterion].check(self.base)
            return CRITERIA[criterion](self.base, *self._table[["rss", "df"]].to_numpy().T)
        return super().scores(criterion)

    def _scores(self, loss: Floats, rank: Ints) -> dict[str, Floats]:
        return tabulate(self.base, loss, rank, ("R2", "adjR2", *TABULATED))

    def _tabulate(self) -> pd.DataFrame:
        problem, design = self.problem, self.problem.design
        models, gaps = zip(*self.rows, strict=True)
        labels = design.formula.labels
        loss, rank = np.array([m.loss for m in models]), np.array([m.rank for m in models])
        loss[loss <= max(problem.objective.exact, math.ulp(0.0))] = 0.0
        if not (models[0].terms or self.base.likelihood.estimated):
            loss[0] = self.base.null_deviance
        columns: dict[str, Any] = {
            "size": np.array([len(model.terms) for model in models]),
            "terms": [tuple(labels[term] for term in sorted(model.terms)) for model in models],
            "df": rank,
            "rss": loss,
            "optimal": np.equal(gaps, 0),
            "gap": np.array(gaps),
        }
        return pd.DataFrame(columns | self._scores(loss, rank), copy=False)

    def _fit_at(self, position: int) -> Fit:
        fit = self.problem.fit(self.rows[position][0].terms)
        # Any unproved row could displace this one, under a criterion that compares sizes.
        gap = max(gap for _, gap in self.rows)
        return fit.chosen_by(fit.estimator, optimal=gap == 0, gap=gap)


class PathAroundBest(SubsetPath):
    """The model that a criterion chose, among the best of each size.

    Those take far longer to prove than the one model does, so they are sought only when they are
    first needed, and with a limit on the effort.
    """

    def __init__(
        self,
        search: Procedure,
        problem: SubsetProblem,
        outcome: SearchResult,
        name: str,
        base: Baseline,
        limit: Limit,
    ) -> None:
        super().__init__(search, problem, outcome)
        self._name, self._own = name, base
        self._limit = Limit(limit.seconds, min(limit.work, _WORK_AROUND_BEST))
        self.criterion = name if base.k == 2 else f"AIC(k={base.k:g})"

    @cached_property
    def rows(self) -> list[tuple[Subset, float]]:
        (best,), problem = self.outcome.models, self.problem
        others = problem.best_of_each_size(1, self._limit)
        rows = {model.terms: (model, gap) for model, gap in zip(*others[:2], strict=True)}
        floors = {len(model.terms): model.loss - gap for model, gap in rows.values()}
        # With terms of several columns, the criterion's model need not be the best of its size.
        rows.setdefault(best.terms, (best, max(best.loss - floors.get(len(best.terms), 0.0), 0.0)))
        return sorted(rows.values(), key=lambda row: (len(row[0].terms), row[0].loss))

    @cached_property
    def chosen(self) -> int:  # type: ignore[override]
        return [model.terms for model, _ in self.rows].index(self.outcome.models[0].terms)

    def _scores(self, loss: Floats, rank: Ints) -> dict[str, Floats]:
        scores = super()._scores(loss, rank)
        for column in tabulate(self._own, loss, rank, [self._name]).values():
            scores[self.criterion] = column
        return scores

    def _fit_at(self, position: int) -> Fit:
        if position != self.chosen:
            return super()._fit_at(position)
        return self.chosen_fit()

    def chosen_fit(self) -> Fit:
        """Fit the criterion's model, as if no search had led to it."""
        (best,), (gap,), _ = self.outcome
        fit = self.problem.fit(best.terms)
        return fit.chosen_by(fit.estimator, optimal=gap == 0, gap=gap)
