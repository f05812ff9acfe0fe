"""The covariance behind Wald tests: the model's own, or one that holds if its variance is wrong."""

import math

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, check_choice, counted, listing, warn
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block, gram
from lmsel.numerics.triangle import invert, lengths

ROBUST_TYPES = ("HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}
_ROUNDING = 1e-13
"""A share of a variance that is this small is taken for zero."""


class Covariance:
    """The standard errors that `vcov` asks for, with NaN and a reason where the data give none."""

    matrix: pd.DataFrame
    """The sandwich, if one was asked for, with numbers even for the `lost` columns."""
    _meat: Floats
    """The covariance of the kept columns, in coordinates that make the model's own spherical."""

    def __init__(self, fit: Fit, vcov: str | pd.DataFrame | None) -> None:
        self._fit = fit
        self._gaps: dict[str, Ints] = {}
        self.lost = np.zeros(fit.design.width, dtype=bool)
        if fit.separation or fit.boundary:
            cause = "separation leaves no finite estimate"
            self._lose(~fit.has_errors, "the optimum lies on a boundary" if fit.boundary else cause)
        self.errors = np.full(fit.design.width, np.nan)
        if vcov is None:
            self.errors[fit.kept] = lengths(fit.covariance_root.T) * math.sqrt(fit.dispersion)
        elif isinstance(vcov, pd.DataFrame):
            self._take(vcov)
        else:
            self._estimate(vcov)
        self.errors[self.lost] = np.nan

    def reasons(self, columns: Ints) -> list[str]:
        """Say why some of these columns have no standard error."""
        return [
            f"There is no standard error, Wald test or Wald interval for "
            f"{listing(self._fit.design.names[lost])}, because {reason}."
            for reason, gap in self._gaps.items()
            if len(lost := np.intersect1d(gap, columns))
        ]

    def wald_statistic(self, first: int) -> float | None:
        """Test the kept columns from `first` on, unless their covariance is unknown or singular."""
        fit = self._fit
        columns = fit.kept[first:]
        variances, axes = np.linalg.eigh(self._meat[first:, first:])
        if self.lost[columns].any() or variances[0] <= _ROUNDING * np.trace(self._meat):
            return None
        effects = invert(fit.covariance_root[first:, first:]) @ fit.beta[columns]
        return float(((effects @ axes) ** 2 / variances).sum())

    def _lose(self, among_kept: Bools, reason: str) -> None:
        if among_kept.any():
            columns = self._fit.kept[among_kept]
            self._gaps[reason] = columns[~self.lost[columns]]
            self.lost[columns] = True

    def _take(self, matrix: pd.DataFrame) -> None:
        fit, names = self._fit, self._fit.design.layout.names
        if list(matrix.index) != names or list(matrix.columns) != names:
            raise LmselError(
                "vcov must have a row and a column for each coefficient, as fit.vcov has."
            )
        values = matrix.to_numpy(dtype=float)[np.ix_(fit.kept, fit.kept)]
        self._lose(~(values.diagonal() > 0), "the given covariance has no positive variance there")
        self.errors[fit.kept] = np.sqrt(np.abs(values.diagonal()))
        inverse = invert(fit.covariance_root)
        self._meat = inverse @ np.where(np.isfinite(values), values, 0) @ inverse.T

    def _estimate(self, type: str) -> None:
        check_choice("The type of covariance", type, ROBUST_TYPES)
        fit, root = self._fit, self._fit.covariance_root
        if fit.df_residual <= 0:
            raise LmselError(
                "The fit is saturated, so it has no residuals to estimate variances from."
            )
        whiten, pearson = fit.whitening_function(), fit.residual_function("pearson")
        leverages_of = fit.leverage_function()

        def meat(block: Block) -> tuple[Floats, list[Floats]]:
            rows, residuals = whiten(block), pearson(block)
            leverages, exact = np.einsum("ij,ij->i", rows, rows), []
            if leverages.max(initial=0) > 0.99:  # only then is it worth asking which are exactly 1
                is_exact = leverages_of(block) == 1
                exact, leverages[is_exact] = list(rows[is_exact]), 0
            if type in _LEVERAGE_POWERS:
                residuals = residuals / (1 - leverages) ** _LEVERAGE_POWERS[type]
            return gram(rows * residuals[:, None]), exact

        self._meat, exact = fit.design.total(meat)
        if type == "HC1":
            self._meat *= fit.nobs / fit.df_residual
        self.matrix, sizes = fit.covariance_from(root, self._meat), lengths(root.T)
        self.errors = np.sqrt(np.abs(self.matrix.to_numpy().diagonal()))
        if exact:
            self._lose(
                ((exact @ root.T / sizes) ** 2).sum(axis=0) > _ROUNDING,
                f"the estimate rests on {counted(len(exact), 'row')} of leverage 1, such as a "
                "level's only row, whose residual is zero whatever its variance. Merge such "
                "levels or drop the rows (see hatvalues)",
            )
        self._lose(
            self.errors[fit.kept] <= sizes * math.sqrt(_ROUNDING * self._meat.trace()),
            "the estimate rests only on residuals of zero, as in a level with a constant response",
        )


def robust_vcov(fit: Fit, type: str) -> pd.DataFrame:
    """Give the heteroskedasticity-consistent covariance, as R's ``sandwich::vcovHC`` does."""
    covariance = Covariance(fit, type)
    matrix, lost = covariance.matrix, covariance.lost
    for reason in covariance.reasons(fit.kept):
        warn(reason)
        matrix.iloc[lost] = matrix.iloc[:, lost] = np.nan
    return matrix
