"""Penalised fits as procedures: at a given λ, or by a criterion along the path."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmsel.assessment.path import Path
from lmsel.design.design import Design
from lmsel.errors import LmselError
from lmsel.likelihoods.family import Family
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.criteria import CRITERIA, SEARCH_CRITERIA, TABULATED, Baseline, tabulate
from lmsel.models.estimate import Estimate
from lmsel.models.estimators import estimator_for
from lmsel.models.fit import Estimator, Fit, Procedure
from lmsel.models.newton import Optimum
from lmsel.models.selective.linearisation import check_alike
from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.threads import serial_blas
from lmsel.selection.penalised.fit import PenalisedFit, nonzero_terms
from lmsel.selection.penalised.problem import PenalisedProblem, Shrinkage
from lmsel.selection.tuning import Tunable

_EXTENSION = np.geomspace(1, 100, 21)[1:]
_FURTHEST = 0.5e6  # How far past the usual grid tuning may go.


@dataclass(frozen=True, eq=False)
class Penalised(Tunable, Estimator):
    """Fit at one λ. `lams` is the user's grid, if there is one, for the path that the fit holds."""

    shrinkage: Shrinkage
    lams: Floats | None
    lam: float = 0.0
    parameter, by_span = "lam", False

    @property
    def likelihood(self) -> Likelihood:  # type: ignore[override]
        return self.shrinkage.family

    @property
    def as_glm(self) -> bool:  # type: ignore[override]
        return not self.likelihood.least_squares

    def linearised(self, old: Likelihood, new: Likelihood) -> Procedure:
        check_alike(self.likelihood, old)
        assert isinstance(new, Family)
        return replace(self, shrinkage=replace(self.shrinkage, family=new))

    def overlaps(self, design: Design) -> bool:
        return (self.as_glm and design.nobs >= 2000) or design.width >= 25 or not design.is_small

    @serial_blas
    def __call__(self, design: Design) -> Fit:
        problem = PenalisedProblem(self.shrinkage, design)
        grid = problem.grid if self.lams is None else self.lams
        grid = np.append(grid[~np.isclose(grid, self.lam, rtol=1e-9, atol=0)], self.lam)
        path = PenaltyPath(self, self, design, -np.sort(-grid))
        path.chosen = int(np.argmax(path.lams == self.lam))
        # A local optimum depends on the route to it, so take the one that the path shows.
        first = 0 if self.shrinkage.q < 1 else path.chosen
        theta, converged = problem.solve(path.lams[first : path.chosen + 1])
        (optimum,) = problem.optima(theta[-1:], converged[-1:])
        fit = PenalisedFit(design, self, self.shrinkage, self.lam, theta[-1], optimum)
        return fit.chosen_by(self, path=path)

    def grid(self, design: Design) -> Floats:
        return PenalisedProblem(self.shrinkage, design).grid if self.lams is None else self.lams

    def trace(self, design: Design, grid: Floats) -> Estimate:
        problem = PenalisedProblem(self.shrinkage, design)
        theta, converged = problem.solve(grid)
        if self.likelihood.estimated:
            return Estimate.stacked(design, problem.optima(theta, converged))
        return Estimate(design, problem.coefficients(theta), [self.likelihood])

    def extended(self, design: Design, grid: Floats, position: int) -> Floats | None:
        if self.lams is not None or len(grid) == 1 or 0 < position < len(grid) - 1:
            return None
        usual = self.grid(design)
        if position:
            more = grid[-1] / _EXTENSION
            return np.append(grid, more) if grid[-1] * _FURTHEST > usual[-1] else None
        # Where the penalty sets coefficients to zero, the usual grid starts with all of them there.
        has_end = self.shrinkage.alpha >= 1e-3 and self.shrinkage.q <= 1
        if has_end or grid[0] > usual[0] * _FURTHEST:
            return None
        return np.append(grid[0] * _EXTENSION[::-1], grid)


@dataclass(frozen=True, eq=False)
class BestPenalty(Procedure):
    """Trace the path, and take the λ that a criterion prefers."""

    penalised: Penalised
    criterion: str

    def searches(self, design: Design) -> float:
        return 3.0

    def __call__(self, design: Design) -> Fit:
        grid: Floats | None = self.penalised.grid(design)
        while grid is not None:
            path = PenaltyPath(self, self.penalised, design, grid)
            position = path.best_position(self.criterion)
            grid = self.penalised.extended(design, grid, position)
        path.criterion, path.chosen = self.criterion, position
        return path._fit_at(position).chosen_by(self, path=path)


class PenaltyPath(Path):
    """The fits at a decreasing sequence of penalties. It is traced when first looked at."""

    kind, criterion = "penalty", "lam"

    def __init__(self, search: Procedure, penalised: Penalised, design: Design, lams: Floats):
        self.search, self._penalised, self.design, self.lams = search, penalised, design, lams
        self._trace: _Trace | None = None

    def __len__(self) -> int:
        return len(self.lams)

    @serial_blas
    def _traced(self, problem: PenalisedProblem | None = None) -> _Trace:
        if self._trace is None:
            problem = problem or PenalisedProblem(self._penalised.shrinkage, self.design)
            theta, converged = problem.solve(self.lams)
            self._trace = _Trace(theta, problem.coefficients(theta), converged, problem.deviations)
        return self._trace

    @cached_property
    @serial_blas
    def _scored(self) -> tuple[list[Optimum], dict[str, Floats]]:
        """The fits, and the table's numbers. These can cost more than the path, so they wait."""
        problem = PenalisedProblem(self._penalised.shrinkage, self.design)
        theta, beta, converged, _ = self._traced(problem)
        optima = problem.optima(theta, converged)
        df = problem.degrees_of_freedom(theta, self.lams, optima)
        deviance, loss = np.array([(optimum.deviance, optimum.loss) for optimum in optima]).T
        scores = {"df": df, "deviance": deviance} | tabulate(
            self._base, loss, df, ("R2", *TABULATED)
        )
        if problem.shrinkage.is_linear and self.design.rows.outcome.is_exchangeable:
            scores["LOOCV"] = problem.leave_one_out(self.lams, beta)
        return optima, scores

    @cached_property
    def _base(self) -> Baseline:
        """Cp takes its variance from the fit with no penalty, if that has any."""
        design, likelihood = self.design, self._penalised.likelihood
        is_known = design.nobs > design.width or likelihood.fixed_dispersion
        unpenalised = partial(estimator_for(likelihood), design)
        return Baseline(
            design.with_terms(()), likelihood, unpenalised, sigma2=None if is_known else math.nan
        )

    @property
    def coefficients(self) -> pd.DataFrame:
        """The coefficients on the original scale, a row for each λ."""
        index = pd.Index(self.lams, name="lam")
        return pd.DataFrame(self._traced().beta, index, self.design.names.view(), copy=True)

    @property
    def standardised(self) -> pd.DataFrame:
        """Each coefficient but the intercept, times its column's standard deviation."""
        return (self.coefficients * self._traced().deviations).iloc[:, int(self.design.intercept) :]

    def _tabulate(self) -> pd.DataFrame:
        size = nonzero_terms(self.design, self._traced().beta).sum(axis=1)
        return pd.DataFrame({"lam": self.lams, "size": size, **self._scored[1]})

    def scores(self, criterion: str) -> Floats:
        can_interpolate = self.design.width >= self.design.nobs and criterion in (
            "AIC",
            "BIC",
            "Cp",
        )
        if can_interpolate and not self._penalised.likelihood.fixed_dispersion:
            raise LmselError(
                f"With as many columns as rows the fit can interpolate, so {criterion} has no "
                "estimate of the noise to go by. Use cross-validation, or criterion='AICc'."
            )
        optima, scores = self._scored
        if criterion in SEARCH_CRITERIA and criterion not in TABULATED:
            CRITERIA[criterion].check(self._base)
            loss = np.array([optimum.loss for optimum in optima])
            return CRITERIA[criterion](self._base, loss, scores["df"])
        found = scores.get(criterion)
        return super().scores(criterion) if found is None else found.copy()

    def _fit_at(self, position: int) -> Fit:
        (optima, scores), lam = self._scored, float(self.lams[position])
        estimator, theta = self._penalised.at(lam), self._traced().theta[position]
        fit = PenalisedFit(
            self.design, estimator, estimator.shrinkage, lam, theta, optima[position]
        )
        vars(fit)["edf"] = float(scores["df"][position])
        return fit


class _Trace(NamedTuple):
    theta: Floats
    beta: Floats
    converged: Bools
    deviations: Floats
