"""How far each row lies from the fit, and how much the fit would change without it.

For least squares the deletion formulas are exact. For a glm they are R's one-step approximations.
A row of leverage 1 alone determines a coefficient, so its measures are NaN, with a warning.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmsel.errors import check_choice, warn
from lmsel.inference.tables import check_unpenalised
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block
from lmsel.numerics.triangle import lengths


def rstandard(fit: Fit, *, type: str = "deviance") -> pd.Series:
    """Give the residuals, each divided by its standard deviation.

    Parameters
    ----------
    type : {"deviance", "pearson", "predictive"}
        The first two agree for least squares. "predictive" gives instead the error of predicting
        each row from the others, times the root of its weight, for least squares only.

    Examples
    --------
    >>> from lmsel import lm, rstandard
    >>> rstandard(lm("y ~ 1", {"y": [1, 2, 3, 10]})).round(3).tolist()
    [-0.849, -0.566, -0.283, 1.697]
    """
    _check(fit, "rstandard")
    check_choice(
        "type", type, ("deviance", "pearson", *["predictive"] * fit.likelihood.least_squares)
    )
    dispersion = fit.dispersion

    def measure(rows: _Rows) -> Floats:
        residuals = rows.pearson if type == "pearson" else rows.deviance
        if type == "predictive":
            return residuals / rows.remainder
        return residuals / np.sqrt(dispersion * rows.remainder)

    return _series(fit, measure, "rstandard")


def rstudent(fit: Fit) -> pd.Series:
    """Give the residuals, each standardised by a fit that leaves its row out.

    Examples
    --------
    >>> from lmsel import lm, rstudent
    >>> rstudent(lm("y ~ 1", {"y": [1, 2, 3, 10]})).round(3).tolist()
    [-0.795, -0.489, -0.234, 6.928]
    """
    _check(fit, "rstudent")

    def measure(rows: _Rows) -> Floats:
        squares = rows.deviance**2 + rows.leverage * rows.pearson**2 / rows.remainder
        residuals = np.copysign(np.sqrt(squares), rows.deviance)
        return residuals if fit.family.fixed_dispersion else residuals / rows.sigma

    return _series(fit, measure, "rstudent")


def cooks_distance(fit: Fit) -> pd.Series:
    """Give Cook's distances: how far the coefficients move when each row is left out.

    Examples
    --------
    >>> from lmsel import cooks_distance, lm
    >>> cooks_distance(lm("y ~ 1", {"y": [1, 2, 3, 10]})).round(3).tolist()
    [0.24, 0.107, 0.027, 0.96]
    """
    _check(fit, "cooks_distance")
    scale = fit.dispersion * fit.rank
    return _series(
        fit,
        lambda rows: (rows.pearson / rows.remainder) ** 2 * rows.leverage / scale,
        "cooks_distance",
    )


def dffits(fit: Fit) -> pd.Series:
    """Give how much each row adds to its own fitted value, in standard errors.

    Examples
    --------
    >>> from lmsel import dffits, lm
    >>> dffits(lm("y ~ 1", {"y": [1, 2, 3, 10]})).round(3).tolist()
    [-0.459, -0.282, -0.135, 4.0]
    """
    _check(fit, "dffits")
    return _series(fit, lambda rows: rows.pull * np.sqrt(rows.leverage), "dffits")


def dfbetas(fit: Fit) -> pd.DataFrame:
    """Give how much each row adds to each coefficient that is not aliased, in standard errors.

    Examples
    --------
    >>> from lmsel import dfbetas, lm
    >>> dfbetas(lm("y ~ x", {"x": [1, 2, 3, 5], "y": [1, 3, 4, 10]})).round(2)
       (Intercept)     x
    0         0.71 -0.55
    1         0.09 -0.05
    2        -1.18 -0.61
    3        -3.01  5.28
    """
    _check(fit, "dfbetas")
    whiten, root = fit.whitening_function(), fit.covariance_root.T
    directions = root / lengths(root)
    values = fit.design.per_row(
        _measured(fit, lambda rows: whiten(rows.block) @ directions * rows.pull[:, None])
    )
    return pd.DataFrame(values, fit.design.local.index, fit.design.names[fit.kept], copy=False)


class _Ingredients(NamedTuple):
    leverages: Callable[[Block], Floats]
    deviance_residuals: Callable[[Block], Floats]
    pearson_residuals: Callable[[Block], Floats]
    deviance: float
    df_residual: int


class _Rows:
    """What the measures are made of, for one block."""

    def __init__(self, ingredients: _Ingredients, block: Block) -> None:
        self._of, self.block = ingredients, block
        self.leverage = ingredients.leverages(block)
        self.remainder = np.where(self.leverage < 1, 1 - self.leverage, np.nan)

    @cached_property
    def deviance(self) -> Floats:
        return self._of.deviance_residuals(self.block)

    @cached_property
    def pearson(self) -> Floats:
        return self._of.pearson_residuals(self.block)

    @property
    def sigma(self) -> Floats:
        """The residual standard error without each row."""
        left = np.maximum(self._of.deviance - self.deviance**2 / self.remainder, 0)
        return np.sqrt(left / (self._of.df_residual - 1 or math.nan))

    @property
    def pull(self) -> Floats:
        """The error of predicting each row from the others, in units of their `sigma`."""
        return self.deviance / (self.remainder * self.sigma)


def _check(fit: Fit, function: str) -> None:
    check_unpenalised(fit, function)
    fit.check_testable()
    for caution in fit.exactness:
        warn(caution)


def _measured(fit: Fit, measure: Callable[[_Rows], Floats]) -> Callable[[Block], Floats]:
    """Give the function from a block to its values, which warns of any that are undefined."""
    pearson = fit.residual_function("pearson")
    deviance = pearson if fit.likelihood.least_squares else fit.residual_function("deviance")
    parts = _Ingredients(fit.leverage_function(), deviance, pearson, fit.deviance, fit.df_residual)

    def values(block: Block) -> Floats:
        rows = _Rows(parts, block)
        with np.errstate(all="ignore"):
            result = measure(rows)
        if np.isnan(result).any():
            if (rows.leverage == 1).any():
                warn(
                    "A row of leverage 1, such as a level's only row, is fitted exactly whatever "
                    "its response, so its influence measures are NaN."
                )
            if np.isnan(result[rows.leverage < 1]).any():
                warn(
                    "Influence measures are NaN where nothing is left to scale them by: the fit "
                    "has no coefficients, or is exact with the row or without it."
                )
        return result

    return values


def _series(fit: Fit, measure: Callable[[_Rows], Floats], name: str) -> pd.Series:
    return fit.design.series(_measured(fit, measure), name)
