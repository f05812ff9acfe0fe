"""Covariances that stay valid when the model's variance is wrong."""

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, check_choice, counted
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block
from lmsel.numerics.triangle import gram
lazy from lmsel.models.fit import Fit

ROBUST_TYPES = ("HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}


def chosen_vcov(fit: Fit, vcov: str | pd.DataFrame) -> Floats:
    """Give the covariance that a summary or an interval was asked to use: a type, or a matrix."""
    if not isinstance(vcov, pd.DataFrame):
        return robust_vcov(fit, vcov).to_numpy()
    names = fit.design.layout.names
    if list(vcov.index) != names or list(vcov.columns) != names:
        raise LmselError("vcov must have a row and a column for each coefficient, as fit.vcov has.")
    return vcov.to_numpy(dtype=float)


def robust_vcov(fit: Fit, type: str) -> pd.DataFrame:
    """Give the heteroskedasticity-consistent covariance, as R's ``sandwich::vcovHC`` does."""
    check_choice("The type of covariance", type, ROBUST_TYPES)
    root = fit.covariance_root
    if fit.df_residual <= 0:
        raise LmselError("The fit is saturated, so it has no residuals to estimate variances from.")
    whiten, pearson = fit.whitening_function(), fit.residual_function("pearson")

    def meat(block: Block) -> tuple[Floats, int]:
        rows, residuals, exact = whiten(block), pearson(block), 0
        if type in _LEVERAGE_POWERS:
            remainders = 1 - np.einsum("ij,ij->i", rows, rows)
            exact = int((remainders < 1e-10).sum())
            residuals = residuals / np.maximum(remainders, 1e-10) ** _LEVERAGE_POWERS[type]
        return gram(rows * residuals[:, None]), exact

    products, exact = fit.design.total(meat)
    if exact:
        raise LmselError(
            f"{type} divides by zero, because the leverage is 1 in {counted(exact, 'row')}, as it "
            "is for a level with a single row. Merge such levels or drop the rows (see hatvalues)."
        )
    if type == "HC1":
        products *= fit.nobs / fit.df_residual
    return fit.covariance_from(root, products)
