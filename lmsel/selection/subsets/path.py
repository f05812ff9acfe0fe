"""The table of a subset search: the best models of each size, and their criteria."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmsel.assessment.path import Path
from lmsel.models.fit import Fit
from lmsel.models.procedure import Procedure
from lmsel.numerics.subsets.search import SearchResult
from lmsel.numerics.subsets.space import Subset
from lmsel.selection.subsets.problem import SubsetProblem


class SubsetPath(Path):
    """The best subsets of each size, from the smallest, and within a size from the best."""

    kind = "subsets"

    def __init__(self, search: Procedure, problem: SubsetProblem, outcome: SearchResult) -> None:
        self.search, self.problem, self.outcome = search, problem, outcome
        self.criterion = "Cp" if problem.family.quasi else "BIC"

    @property
    def rows(self) -> list[tuple[Subset, float]]:
        """Each model, and how much less deviance another of its size might have."""
        return list(zip(self.outcome.models, self.outcome.gaps, strict=True))

    def _criteria(self) -> dict[str, tuple[str, float | None]]:
        """Give each column of scores its criterion and that criterion's setting."""
        names = ["Cp", "GCV"] if self.problem.family.quasi else ["AIC", "BIC", "AICc", "Cp", "GCV"]
        return {name: (name, None) for name in names}

    def _tabulate(self) -> pd.DataFrame:
        problem, design = self.problem, self.problem.design
        models, gaps = zip(*self.rows, strict=True)
        labels = design.formula.labels
        deviance = np.array([model.loss for model in models])
        deviance[deviance <= max(problem.objective.exact, math.ulp(0.0))] = 0.0
        rank = np.array([model.rank for model in models])
        columns: dict[str, Any] = {
            "size": np.array([len(model.terms) for model in models]),
            "terms": [tuple(labels[term] for term in sorted(model.terms)) for model in models],
            "df": rank,
            "rss": deviance,
            "optimal": np.equal(gaps, 0),
            "gap": np.array(gaps),
        }
        with np.errstate(all="ignore"):
            unexplained = deviance / problem.null_deviance
            # The empty model explains nothing, though two routes to its deviance round apart.
            unexplained[(columns["size"] == 0) & np.isclose(unexplained, 1)] = 1.0
            columns["R2"] = 1 - unexplained
            columns["adjR2"] = 1 - unexplained * np.where(
                rank < design.nobs, (design.nobs - design.intercept) / (design.nobs - rank), np.nan
            )
            for column, (name, setting) in self._criteria().items():
                constant = 0.0 if name in ("Cp", "GCV") else problem.misfit_constant
                columns[column] = problem.scores(name, deviance, rank, setting) + constant
        return pd.DataFrame(columns, copy=False)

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
        setting: float | None,
        time_limit: float,
    ) -> None:
        super().__init__(search, problem, outcome)
        self._name, self._setting, self._time_limit = name, setting, time_limit
        self.criterion = name if setting is None or name == "Cp" else f"AIC(k={setting:g})"

    @cached_property
    def rows(self) -> list[tuple[Subset, float]]:
        (best,), problem = self.outcome.models, self.problem
        others = problem.best_of_each_size(1, self._time_limit, problem.objective.few_steps)
        rows = {model.terms: (model, gap) for model, gap in zip(*others[:2], strict=True)}
        floors = {len(model.terms): model.loss - gap for model, gap in rows.values()}
        # With terms of several columns, the criterion's model need not be the best of its size.
        rows.setdefault(best.terms, (best, max(best.loss - floors.get(len(best.terms), 0.0), 0.0)))
        return sorted(rows.values(), key=lambda row: (len(row[0].terms), row[0].loss))

    @cached_property
    def chosen(self) -> int:  # type: ignore[override]
        return [model.terms for model, _ in self.rows].index(self.outcome.models[0].terms)

    def _criteria(self) -> dict[str, tuple[str, float | None]]:
        return super()._criteria() | {self.criterion: (self._name, self._setting)}

    def _fit_at(self, position: int) -> Fit:
        if position != self.chosen:
            return super()._fit_at(position)
        return self.chosen_fit()

    def chosen_fit(self) -> Fit:
        """Fit the criterion's model, as if no search had led to it."""
        (best,), (gap,), _ = self.outcome
        fit = self.problem.fit(best.terms)
        return fit.chosen_by(fit.estimator, optimal=gap == 0, gap=gap)
