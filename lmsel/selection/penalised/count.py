"""The bridge at q = 0: a charge of λ for each coefficient, which is a best-subset search."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lmsel.design.design import Design
from lmsel.errors import LmselError
from lmsel.models.estimate import Estimate
from lmsel.models.fit import Fit, Procedure
from lmsel.numerics.arrays import Floats
from lmsel.numerics.subsets.space import TermSet
from lmsel.selection.penalised.problem import Shrinkage
from lmsel.selection.subsets.search import BestSubset, EachSize
from lmsel.selection.tuning import Tunable


@dataclass(frozen=True, eq=False)
class Charges(Tunable):
    """The subsets that minimise deviance / (2n) + λ·rank."""

    search: EachSize
    lam: float = 0.0
    parameter = "lam"

    @classmethod
    def of(cls, shrinkage: Shrinkage, design: Design) -> Charges:
        """Refuse what a subset search cannot do."""
        if shrinkage.by_column or not set(shrinkage.factors.values()) <= {0, 1}:
            raise LmselError(
                "With q = 0, terms enter whole and each coefficient costs the same. So by_column "
                "does not apply, and a penalty_factor must be 1, or 0 to keep its term in."
            )
        if design.width > design.nobs:
            raise LmselError(
                f"With q = 0 and more columns ({design.width:,}) than rows ({design.nobs:,}), "
                "large subsets fit perfectly. Use best_subset with nvmax, or a q above 0."
            )
        free = [design.formula.label(term) for term, w in shrinkage.factors.items() if not w]
        return cls(EachSize.of(design, shrinkage.family, free))

    @property
    def stages(self) -> list[Procedure]:
        return [self.search]

    def __call__(self, design: Design) -> Fit:
        if self.search.estimator.likelihood.estimated:  # AIC or Cp is then twice the objective
            search = BestSubset(self.search, "AIC", {"k": 2 * design.total_weight * self.lam})
        else:
            search = BestSubset(self.search, "Cp", {"sigma2": design.total_weight * self.lam})
        return search(design).chosen_by(self, lam=self.lam)

    def grid(self, design: Design) -> Floats:
        problem = self.search.on(design)
        least = problem.fit(problem.space.forced)
        # With parameters of its own, a likelihood can gain more than its deviance suggests.
        most = max(least.optimum.loss, design.nobs * bool(least.likelihood.estimated))
        top = most / (2 * design.total_weight)
        return np.append((top or 1.0) * np.geomspace(1, 1e-6, 59), 0.0)

    def trace(self, design: Design, grid: Floats) -> Estimate:
        problem = self.search.on(design)
        deviance = partial(self.search.estimator.likelihood.as_deviance, design)

        def best(position: int) -> TermSet:
            price = 2 * design.total_weight * grid[position]
            return problem.best_by(lambda loss, rank: deviance(loss) + price * rank).models[0].terms

        def between(low: int, high: int, first: TermSet, last: TermSet) -> list[TermSet]:
            """Give the winners after `low`. One that wins at both ends wins all the way."""
            if first == last or high - low < 2:
                return [last] * (high - low)
            middle = (low + high) // 2
            winner = best(middle)
            return between(low, middle, first, winner) + between(middle, high, winner, last)

        first, end = best(0), len(grid) - 1
        return problem.estimate([first, *between(0, end, first, best(end))])
