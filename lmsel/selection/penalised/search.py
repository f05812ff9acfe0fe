"""Penalised fits as procedures: at a given λ, by a criterion along the path, or for tuning."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmsel.assessment.criteria import cp_of, gcv_of, small_sample_correction_of
from lmsel.assessment.path import Path
from lmsel.errors import LmselError
from lmsel.formula.design import Design
from lmsel.models.families import Family
from lmsel.models.fit import Fit
from lmsel.models.likelihood import log_likelihood
from lmsel.models.procedure import Procedure
from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.threads import serial_blas
from lmsel.selection.penalised.fit import PenalisedFit, Point, nonzero_terms
from lmsel.selection.penalised.problem import Problem, Shrinkage
from lmsel.selection.tuning import Candidates

_EXTENSION = np.geomspace(1, 100, 21)[1:]
_FURTHEST = 0.5e6  # How far past the usual grid tuning may go.


@dataclass(frozen=True, eq=False)
class Penalties(Candidates):
    """The fits of one objective, indexed by λ. `lams` is the user's grid, if there is one."""

    shrinkage: Shrinkage
    lams: Floats | None
    threaded: bool
    parameter = "lam"

    @classmethod
    def of(cls, shrinkage: Shrinkage, design: Design, lams: Floats | None) -> Penalties:
        """Use threads unless a fold is so quick that they would only queue for the interpreter."""
        is_quick = shrinkage.family.is_least_squares and design.width < 25 and design.is_small
        return cls(shrinkage, lams, threaded=not is_quick)

    @property
    def family(self) -> Family:
        return self.shrinkage.family

    def grid(self, design: Design) -> Floats:
        return Problem(self.shrinkage, design).grid if self.lams is None else self.lams

    def coefficients(self, design: Design, grid: Floats) -> tuple[Design, Floats]:
        problem = Problem(self.shrinkage, design)
        return design, problem.coefficients(problem.solve(grid)[0]).T

    def fit(self, design: Design, value: float) -> Fit:
        return Penalised(self, value)(design)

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
class Penalised(Procedure):
    """Fit at one λ."""

    penalties: Penalties
    lam: float

    @property
    def shrinkage(self) -> Shrinkage:
        return self.penalties.shrinkage

    @property
    def family(self) -> Family:
        return self.shrinkage.family

    def __call__(self, design: Design) -> Fit:
        with serial_blas:
            problem = Problem(self.shrinkage, design)
            grid = problem.grid if self.penalties.lams is None else self.penalties.lams
            grid = np.append(grid[~np.isclose(grid, self.lam, rtol=1e-9, atol=0)], self.lam)
            path = PenaltyPath(self, self.penalties, design, -np.sort(-grid))
            path.chosen = int(np.argmax(path.lams == self.lam))
            # A local optimum depends on the route to it, so take the one that the path shows.
            first = 0 if self.shrinkage.q < 1 else path.chosen
            theta, converged = problem.solve(path.lams[first : path.chosen + 1])
            beta, deviance = problem.coefficients(theta[-1:]), problem.deviances(theta[-1:])
        point = Point(theta[-1], beta[0], float(deviance[0]), bool(converged[-1]))
        return PenalisedFit(design, self, point).chosen_by(self, path=path)


@dataclass(frozen=True, eq=False)
class ByCriterion(Procedure):
    """Trace the path, and take the λ that a criterion prefers."""

    penalties: Penalties
    criterion: str

    @property
    def family(self) -> Family:
        return self.penalties.family

    def __call__(self, design: Design) -> Fit:
        path = PenaltyPath(self, self.penalties, design, self.penalties.grid(design))
        position = path.best_position(self.criterion)
        while (longer := self.penalties.extended(design, path.lams, position)) is not None:
            path = PenaltyPath(self, self.penalties, design, longer)
            position = path.best_position(self.criterion)
        path.criterion, path.chosen = self.criterion, position
        return path._fit_at(position).chosen_by(self, path=path)


class _Trace(NamedTuple):
    theta: Floats
    beta: Floats
    converged: Bools
    deviations: Floats


class PenaltyPath(Path):
    """The fits at a decreasing sequence of penalties. It is traced when first looked at."""

    kind, criterion = "penalty", "lam"

    def __init__(self, search: Procedure, penalties: Penalties, design: Design, lams: Floats):
        self.search, self.design, self.lams = search, design, lams
        self._penalties = penalties
        self._trace: _Trace | None = None

    def __len__(self) -> int:
        return len(self.lams)

    def _traced(self, problem: Problem | None = None) -> _Trace:
        if self._trace is None:
            with serial_blas:
                problem = problem or Problem(self._penalties.shrinkage, self.design)
                theta, converged = problem.solve(self.lams)
                beta = problem.coefficients(theta)
                self._trace = _Trace(theta, beta, converged, problem.deviations)
        return self._trace

    @cached_property
    def _scores(self) -> dict[str, Floats]:
        """The table's numbers. Degrees of freedom can cost more than the path, so they wait."""
        with serial_blas:
            problem = Problem(self._penalties.shrinkage, self.design)
            theta, beta, _, _ = self._traced(problem)
            df, deviance = problem.degrees_of_freedom(theta, self.lams), problem.deviances(theta)
            scores = {"df": df, "deviance": deviance}
            if problem.shrinkage.family.is_least_squares:
                scores |= _criteria(problem, deviance, df)
            if problem.shrinkage.is_linear:
                scores["LOOCV"] = problem.leave_one_out(self.lams, beta)
        return scores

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
        scores, null = self._scores, self._fit_at(0).null_deviance
        size = nonzero_terms(self.design, self._traced().beta).sum(axis=1)
        table = pd.DataFrame({"lam": self.lams, "size": size, **scores})
        table.insert(4, "R2", 1 - scores["deviance"] / (null or math.nan))
        return table

    def scores(self, criterion: str) -> Floats:
        wide = self.design.width >= self.design.nobs
        if (
            wide
            and criterion in ("AIC", "BIC", "Cp")
            and not self._penalties.family.fixed_dispersion
        ):
            raise LmselError(
                f"With as many columns as rows the fit can interpolate, so {criterion} has no "
                "estimate of the noise to go by. Use cross-validation, or criterion='AICc'."
            )
        found = self._scores.get(criterion)
        return super().scores(criterion) if found is None else found.copy()

    def _fit_at(self, position: int) -> Fit:
        scores, (theta, beta, converged, _) = self._scores, self._traced()
        deviance, df = (float(scores[name][position]) for name in ("deviance", "df"))
        point = Point(theta[position], beta[position], deviance, bool(converged[position]), df)
        estimator = Penalised(self._penalties, float(self.lams[position]))
        return PenalisedFit(self.design, estimator, point)


def _criteria(problem: Problem, rss: Floats, df: Floats) -> dict[str, Floats]:
    """Score least-squares fits. Cp takes its variance from the fit with no penalty."""
    design, family, n = problem.design, problem.shrinkage.family, problem.design.nobs
    # The likelihood at a sum of squares of one holds all that depends on the weights.
    constant = log_likelihood(design.with_terms(()), family, np.zeros(0), 1.0, 0)
    with np.errstate(divide="ignore"):
        misfit = np.where(df < n, n * np.log(rss) - 2 * constant, math.nan)
    sigma2 = math.nan
    if n > design.width:
        sigma2 = design.triangle.rss / (n - len(design.triangle.independent))
    return {
        "AIC": misfit + 2 * (df + 1),
        "BIC": misfit + math.log(n) * (df + 1),
        "AICc": misfit + 2 * (df + 1) + small_sample_correction_of(df + 1, n),
        "Cp": cp_of(rss, df, sigma2, problem.weight),
        "GCV": gcv_of(rss, df, n, problem.weight),
    }
