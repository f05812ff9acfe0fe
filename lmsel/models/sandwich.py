"""The covariance behind Wald tests: the model's own, or one that holds if its variance is wrong."""

import math
from functools import cached_property

import numpy as np
import pandas as pd

from lmsel.design.design import Design
from lmsel.errors import LmselError, check_choice, counted, listing, warn
from lmsel.models.fit import Fit
from lmsel.models.model import Uncertainty
from lmsel.models.significance import f_test
from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.blocks import Block, gram
from lmsel.numerics.triangle import invert, lengths

ROBUST_TYPES = ("HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}
_ROUNDING = 1e-13
"""A share of a variance that is this small is taken for zero."""
NO_TEST = math.nan, math.nan, math.nan
_MANY_GROUPS = 200
"""With more, all predictions share the least degrees of freedom of any coefficient."""


class Covariance:
    """The standard errors that `vcov` asks for, with NaN and a reason where the data give none.

    None asks for the fit's own, which are clustered if it has groups.
    """

    matrix: pd.DataFrame
    """The sandwich, if there is one, with numbers even for the `lost` columns."""

    def __init__(self, fit: Fit, vcov: str | pd.DataFrame | None) -> None:
        self._fit, self.clusters = fit, fit.clusters if vcov is None else None
        self._gaps: dict[str, Ints] = {}
        self.lost = np.zeros(fit.design.width, dtype=bool)
        if fit.separation or fit.boundary:
            cause = "separation leaves no finite estimate"
            self._lose(~fit.has_errors, "the optimum lies on a boundary" if fit.boundary else cause)
        self.errors = np.full(fit.design.width, np.nan)
        if self.clusters:
            self._settle(
                self.clusters.meat,
                self.clusters.exact,
                "the estimate rests on a single group, as a group's own effect does, and the "
                "residuals cannot show how that varies",
            )
        elif vcov is None:
            self.errors[fit.kept] = lengths(fit.covariance_root.T) * math.sqrt(fit.dispersion)
        elif isinstance(vcov, pd.DataFrame):
            self._take(vcov)
        else:
            self._estimate(vcov)
        self.errors[self.lost] = np.nan

    @cached_property
    def meat(self) -> Floats:
        """The kept columns' covariance, in coordinates that make the model's own spherical."""
        return self._fit.dispersion * np.eye(self._fit.rank)

    def df(self, contrast: Floats) -> Floats:
        """Give the degrees of freedom of a combination of the kept coefficients, or of each row.

        They are NaN for one that rests on a single group.
        """
        if not self.clusters:
            return np.full(contrast.shape[:-1], float(self._fit.reference_df))
        axes = np.atleast_2d(contrast) @ self._fit.covariance_root
        is_zero, df = ~axes.any(axis=1), np.full(len(axes), np.nan)
        df[is_zero] = math.inf
        if (usable := ~is_zero & ~_rest_on(axes, self.clusters.exact)).any():
            df[usable] = self.clusters.df(axes[usable, :, None])
        return df.reshape(contrast.shape[:-1])

    @cached_property
    def column_df(self) -> Floats | float:
        """The degrees of freedom of each column's t statistic, or one number for them all."""
        fit = self._fit
        return (
            fit.by_column(self.df(np.eye(fit.rank)), "df").to_numpy()
            if self.clusters
            else fit.reference_df
        )

    def uncertainty(self) -> Uncertainty:
        """Give what predictions need of a clustered covariance."""
        fit, (variances, axes) = self._fit, np.linalg.eigh(self.meat)
        root = fit.covariance_root @ axes * np.sqrt(np.abs(variances))
        return Uncertainty(root, fit.dispersion, fit.reference_df, self._df_of_predictions)

    def _df_of_predictions(self, rows: Floats) -> Floats:
        assert self.clusters
        if self.clusters.count <= _MANY_GROUPS:
            return self.df(rows)
        is_lost = _rest_on(rows @ self._fit.covariance_root, self.clusters.exact)
        return np.where(is_lost, np.nan, np.fmin.reduce(self.column_df))

    def reasons(self, columns: Ints) -> list[str]:
        """Say why some of these columns have no standard error."""
        return [
            f"There is no standard error, Wald test or Wald interval for "
            f"{listing(self._fit.design.names[lost])}, because {reason}."
            for reason, gap in self._gaps.items()
            if len(lost := np.intersect1d(gap, columns))
        ]

    def wald_test(self, axes: Floats, effects: Floats) -> tuple[float, float]:
        """Test the `effects` along orthonormal axes of the `meat`. Give F and its second df.

        With groups this is Hotelling's test, as in clubSandwich. NaN stands for no test.
        """
        fit, size = self._fit, axes.shape[1]
        variances, turn = np.linalg.eigh(axes.T @ self.meat @ axes)
        if not size or variances[0] <= _ROUNDING * np.trace(self.meat):
            return math.nan, math.nan
        statistic = float(((effects @ turn) ** 2 / variances).mean())
        if not self.clusters:
            return statistic, fit.df_residual
        if not fit.has_errors.all() or _rest_on(axes.T, self.clusters.exact).any():
            return math.nan, math.nan
        df = float(self.clusters.df(axes[None])[0]) - size + 1
        return (statistic * df / (df + size - 1), df) if df > 0 else (math.nan, math.nan)

    def test_from(self, first: int) -> tuple[float, float]:
        """Give the `wald_test` of the kept columns from `first` on."""
        fit = self._fit
        if self.lost[columns := fit.kept[first:]].any():
            return math.nan, math.nan
        effects = invert(fit.covariance_root[first:, first:]) @ fit.beta[columns]
        return self.wald_test(np.eye(fit.rank)[:, first:], effects)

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
        self.meat = inverse @ np.where(np.isfinite(values), values, 0) @ inverse.T

    def _estimate(self, type: str) -> None:
        check_choice("The type of covariance", type, ROBUST_TYPES)
        fit = self._fit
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

        total, exact = fit.design.total(meat)
        self._settle(
            total * (fit.nobs / fit.df_residual) if type == "HC1" else total,
            np.reshape(exact, (len(exact), fit.rank)),
            f"the estimate rests on {counted(len(exact), 'row')} of leverage 1, such as a "
            "level's only row, whose residual is zero whatever its variance. Merge such "
            "levels or drop the rows (see hatvalues)",
        )

    def _settle(self, meat: Floats, exact: Floats, reason: str) -> None:
        """Take a sandwich, whose residuals say nothing of the `exact` directions."""
        root = self._fit.covariance_root
        self.meat, self.matrix = meat, self._fit.covariance_from(root, meat)
        self.errors = np.sqrt(np.abs(self.matrix.to_numpy().diagonal()))
        self._lose(_rest_on(root, exact), reason)
        self._lose(
            self.errors[self._fit.kept] <= lengths(root.T) * math.sqrt(_ROUNDING * meat.trace()),
            "the estimate rests only on residuals of zero, as in a level with a constant response",
        )


def _rest_on(rows: Floats, directions: Floats) -> Bools:
    """Tell which rows have a part along any of some unit vectors."""
    return (
        np.asarray(lengths(directions @ rows.T) > lengths(rows.T) * math.sqrt(_ROUNDING))
        if len(directions)
        else np.zeros(len(rows), dtype=bool)
    )


def clustered_test(fit: Fit, smaller: Design, df: int) -> tuple[float, float, float]:
    """Test a fit with groups against the model within it that has `df` fewer coefficients.

    Gives F, its second degrees of freedom and the p-value.
    """
    if not df:
        return NO_TEST
    design, whiten = fit.design, fit.whitening_function()
    eta = design.per_row(lambda block: block.eta(fit.beta))
    roots = np.sqrt(design.outcome.weights * fit.likelihood.information(eta))
    duals = design.per_row(whiten).T * roots  # these take a predictor to the meat's coordinates
    inside = duals @ smaller.X
    sizes = lengths(inside)
    axes = np.linalg.svd(inside / np.where(sizes, sizes, 1))[0][:, fit.rank - df :]
    effects = axes.T @ (duals @ (eta - smaller.outcome.offset))
    statistic, spare = Covariance(fit, None).wald_test(axes, effects)
    return statistic, spare, float(f_test(statistic * df, df, 1, spare)[1])


def robust_vcov(fit: Fit, type: str | None) -> pd.DataFrame:
    """Give a sandwich covariance: one of R's ``sandwich::vcovHC``, or else the clustered one."""
    covariance = Covariance(fit, type)
    matrix, lost = covariance.matrix, covariance.lost
    for reason in covariance.reasons(fit.kept):
        warn(reason)
        matrix.iloc[lost] = matrix.iloc[:, lost] = np.nan
    return matrix
