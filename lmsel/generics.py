"""R's generic functions for what a fit already knows."""

from typing import Any

import pandas as pd

from lmsel.errors import check_choice
from lmsel.inference.partial import partial_residuals
from lmsel.likelihoods.family import RESIDUAL_TYPES
from lmsel.likelihoods.likelihood import LogLik
from lmsel.models.fit import Fit, check_fit
from lmsel.models.sandwich import robust_vcov


def summary(fit: Fit, **options: Any) -> Any:
    """Give the coefficient table and fit statistics; ``vcov="HC3"`` makes the errors robust.

    Examples
    --------
    >>> from lmsel import datasets, lm, summary
    >>> summary(lm("y ~ bmi", datasets.load("diabetes"))).coefficients.shape
    (2, 4)
    """
    return check_fit(fit).summary(**options)


def coef(fit: Fit) -> pd.Series:
    """Give the coefficients, with NaN for aliased columns.

    Examples
    --------
    >>> from lmsel import coef, lm
    >>> coef(lm("y ~ x", {"x": [0, 1, 2], "y": [1, 2, 6]})).round(9).to_dict()
    {'(Intercept)': 0.5, 'x': 2.5}
    """
    return check_fit(fit).coef


def fitted(fit: Fit) -> pd.Series:
    """Give the fitted means.

    Examples
    --------
    >>> from lmsel import fitted, lm
    >>> fitted(lm("y ~ x", {"x": [0, 1, 2], "y": [1, 2, 6]})).round(9).tolist()
    [0.5, 3.0, 5.5]
    """
    return check_fit(fit).fitted


def residuals(fit: Fit, *, type: str | None = None) -> Any:
    """Give the residuals.

    Parameters
    ----------
    type : {"deviance", "pearson", "working", "response", "partial"}, optional
        By default response residuals for `lm` and deviance residuals for `glm`. Partial residuals
        come as a frame, with a column for each term.

    Examples
    --------
    >>> from lmsel import glm, residuals
    >>> residuals(glm("y ~ 1", {"y": [2, 6]}, "poisson"), type="pearson").round(9).tolist()
    [-1.0, 1.0]
    """
    check_fit(fit)
    if type is None:
        return fit.residuals
    check_choice("type", type, (*RESIDUAL_TYPES, "partial"))
    if type == "partial":
        return partial_residuals(fit)
    return fit.design.series(fit.residual_function(type), "residuals")


def vcov(fit: Fit, *, type: str | None = None) -> pd.DataFrame:
    """Give the covariance matrix of the coefficients.

    Parameters
    ----------
    type : {"HC0", "HC1", "HC2", "HC3"}, optional
        A sandwich estimate, which does not rely on the model's variance.

    Examples
    --------
    >>> from lmsel import lm, vcov
    >>> fit = lm("y ~ 1", {"y": [1, 2, 6]})
    >>> round(vcov(fit).squeeze().item(), 3), round(vcov(fit, type="HC3").squeeze().item(), 3)
    (2.333, 3.5)
    """
    check_fit(fit)
    return fit.vcov if type is None else robust_vcov(fit, type)


def logLik(fit: Fit) -> LogLik:
    """Give the log-likelihood: a float with `df` and `nobs`.

    Examples
    --------
    >>> from lmsel import lm, logLik
    >>> value = logLik(lm("y ~ 1", {"y": [1, 2, 6]}))
    >>> round(value, 3), value.df
    (-6.567, 2)
    """
    return check_fit(fit).logLik


def deviance(fit: Fit) -> float:
    """Give the residual deviance; for least squares, the weighted sum of squared residuals.

    Examples
    --------
    >>> from lmsel import deviance, lm
    >>> round(deviance(lm("y ~ 1", {"y": [1, 2, 6]})), 9)
    14.0
    """
    return check_fit(fit).deviance


def nobs(fit: Fit) -> int:
    """Give the number of rows in use: those that are complete and have a positive weight.

    Examples
    --------
    >>> from lmsel import lm, nobs
    >>> nobs(lm("y ~ 1", {"y": [1, 2, None, 6]}))
    3
    """
    return check_fit(fit).nobs


def hatvalues(fit: Fit) -> pd.Series:
    """Give the leverages: the diagonal of the hat matrix.

    Examples
    --------
    >>> from lmsel import hatvalues, lm
    >>> hatvalues(lm("y ~ x", {"x": [0, 1, 2], "y": [1, 2, 6]})).round(3).tolist()
    [0.833, 0.333, 0.833]
    """
    return check_fit(fit).leverages
