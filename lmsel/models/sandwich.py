"""The covariance behind Wald tests: the model's own, or one that holds if its variance is wrong."""

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, check_choice, counted, listing, warn
from lmsel.models.separation import find_separation
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block
from lmsel.numerics.triangle import gram, invert, lengths
lazy from lmsel.models.fit import Fit

ROBUST_TYPES = ("HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}
_ROUNDING = 1e-13
"""A share of a variance that is this small is taken for zero."""


class Covariance:
    """The standard errors that `vcov` asks for, with NaN and a reason where the data give none."""

    matrix: pd.DataFrame
    """The sandwich or the given matrix, if there is one."""
    _meat: Floats
    """That matrix over the kept columns, in coordinates that make the model's own spherical."""

    def __init__(self, fit: Fit, vcov: str | pd.DataFrame | None) -> None:
        self._fit = fit
        self._gaps: dict[str, Ints] = {}
        self._lost = np.zeros(fit.design.width, dtype=bool)
        if fit.cautions and (separation := find_separation(fit)):
            self._lose(separation.diverging, "separation leaves no finite estimate")
        if vcov is None:
            self.errors = fit.se.to_numpy(copy=True)
            self.errors[self._lost] = np.nan
        else:
            matrix = self._given(vcov) if isinstance(vcov, pd.DataFrame) else self._sandwich(vcov)
            self.matrix = matrix.mask(self._lost | self._lost[:, None]) if self._gaps else matrix
            self.errors = np.sqrt(self.matrix.to_numpy(dtype=float).diagonal())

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
        if self._lost[columns].any() or variances[0] <= _ROUNDING * np.trace(self._meat):
            return None
        effects = invert(fit.covariance_root[first:, first:]) @ fit.beta[columns]
        return float(((effects @ axes) ** 2 / variances).sum())

    def _lose(self, among_kept: Bools, reason: str) -> None:
        columns = self._fit.kept[among_kept]
        if len(columns := columns[~self._lost[columns]]):
            self._gaps[reason], self._lost[columns] = columns, True

    def _given(self, matrix: pd.DataFrame) -> pd.DataFrame:
        fit, names = self._fit, self._fit.design.layout.names
        if list(matrix.index) != names or list(matrix.columns) != names:
            raise LmselError(
                "vcov must have a row and a column for each coefficient, as fit.vcov has."
            )
        values = matrix.to_numpy(dtype=float)[np.ix_(fit.kept, fit.kept)]
        self._lose(~(values.diagonal() > 0), "the given covariance has no positive variance there")
        inverse = invert(fit.covariance_root)
        self._meat = inverse @ np.where(np.isfinite(values), values, 0) @ inverse.T
        return matrix

    def _sandwich(self, type: str) -> pd.DataFrame:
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
            leverages = np.einsum("ij,ij->i", rows, rows)
            if (leverages > 0.99).any():  # only then is it worth asking which are exactly 1
                leverages = leverages_of(block)
            exact = leverages == 1
            if type in _LEVERAGE_POWERS:
                residuals = residuals / np.where(exact, 1, 1 - leverages) ** _LEVERAGE_POWERS[type]
            return gram(rows * residuals[:, None]), list(rows[exact])

        self._meat, exact = fit.design.total(meat)
        if type == "HC1":
            self._meat *= fit.nobs / fit.df_residual
        matrix, sizes = fit.covariance_from(root, self._meat), lengths(root.T)
        if exact:
            self._lose(
                ((exact @ root.T / sizes) ** 2).sum(axis=0) > _ROUNDING,
                f"the estimate rests on {counted(len(exact), 'row')} of leverage 1, such as a "
                "level's only row, whose residual is zero whatever its variance. Merge such "
                "levels or drop the rows (see hatvalues)",
            )
        self._lose(
            matrix.to_numpy().diagonal()[fit.kept] / sizes / sizes
            <= _ROUNDING * np.trace(self._meat),
            "the estimate rests only on residuals of zero, as in a level with a constant response",
        )
        return matrix


def robust_vcov(fit: Fit, type: str) -> pd.DataFrame:
    """Give the heteroskedasticity-consistent covariance, as R's ``sandwich::vcovHC`` does."""
    covariance = Covariance(fit, type)
    for reason in covariance.reasons(fit.kept):
        warn(reason)
    return covariance.matrix
