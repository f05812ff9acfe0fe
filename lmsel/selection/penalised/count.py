"""The bridge at q = 0: a charge of λ for each coefficient, which is a best-subset search."""

from dataclasses import dataclass

import numpy as np

from lmsel.errors import LmselError
from lmsel.formula.design import Design
from lmsel.models.families import Family
from lmsel.models.fit import Fit
from lmsel.models.procedure import Procedure
from lmsel.numerics.arrays import Floats
from lmsel.numerics.subsets.space import TermSet
from lmsel.selection.penalised.problem import Shrinkage
from lmsel.selection.subsets.search import ByCriterion, SubsetScope
from lmsel.selection.tuning import Candidates


@dataclass(frozen=True, eq=False)
class Charges(Candidates):
    """The subsets that minimise deviance / (2n) + λ·rank. `lams` is the user's grid, if any."""

    scope: SubsetScope
    lams: Floats | None
    parameter = "lam"
    unpenalised = True

    @classmethod
    def of(cls, shrinkage: Shrinkage, design: Design, lams: Floats | None) -> Charges:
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
        return cls(SubsetScope.of(design, shrinkage.family, free, None, None), lams)

    @property
    def family(self) -> Family:
        return self.scope.family

    def reach(self, design: Design) -> Design:
        return design.with_formula(self.scope.formula)

    def grid(self, design: Design) -> Floats:
        if self.lams is not None:
            return self.lams
        problem = self.scope.on(design)
        top = problem.fit(problem.space.forced).deviance / (2 * problem.weight)
        return np.append((top or 1.0) * np.geomspace(1, 1e-6, 59), 0.0)

    def coefficients(self, design: Design, grid: Floats) -> tuple[Design, Floats]:
        problem = self.scope.on(design)

        def best(position: int) -> TermSet:
            price = 2 * problem.weight * grid[position]
            return problem.best_by(lambda deviance, rank: deviance + price * rank).models[0].terms

        def between(low: int, high: int, first: TermSet, last: TermSet) -> list[TermSet]:
            """Give the winners after `low`. One that wins at both ends wins all the way."""
            if first == last or high - low < 2:
                return [last] * (high - low)
            middle = (low + high) // 2
            winner = best(middle)
            return between(low, middle, first, winner) + between(middle, high, winner, last)

        first, end = best(0), len(grid) - 1
        winners = [first, *between(0, end, first, best(end))]
        betas = {terms: problem.coefficients(terms) for terms in set(winners)}
        return problem.pool, np.column_stack([betas[terms] for terms in winners])

    def fit(self, design: Design, value: float) -> Fit:
        return Charged(self, value)(design)


@dataclass(frozen=True, eq=False)
class Charged(Procedure):
    """Search at one λ."""

    charges: Charges
    lam: float

    @property
    def family(self) -> Family:
        return self.charges.family

    def reach(self, design: Design) -> Design:
        return self.charges.reach(design)

    def __call__(self, design: Design) -> Fit:
        # Cp with this variance is twice the objective.
        search = ByCriterion(self.charges.scope, "Cp", design.sample.total_weight * self.lam)
        return search(design).chosen_by(self, lam=self.lam)
