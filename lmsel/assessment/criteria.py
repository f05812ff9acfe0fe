"""Information criteria and closed-form estimates of prediction error.

The functions that end in ``_of`` work on arrays, so that searches use the same definitions. Mean
errors divide by the total weight, which makes them comparable with `cv_glm`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
import pandas as pd

from lmsel.assessment.cross_validation import warn_of_absent_levels
from lmsel.assessment.leave_one_out import LeaveOneOut, streamed_leave_one_out
from lmsel.errors import LmselError, check_number
from lmsel.models.comparability import check_comparable
from lmsel.models.fit import Fit
from lmsel.models.fitting import check_fit
from lmsel.models.likelihood import LogLik
from lmsel.models.procedure import Split
from lmsel.models.significance import check_testable
from lmsel.numerics.arrays import Floats


def small_sample_correction_of(df: Any, n: int) -> Floats:
    """Give what AICc adds to AIC: infinity where there are too few rows."""
    return np.where(n > df + 1, 2 * df * (df + 1) / np.maximum(n - df - 1, 1e-300), np.inf)


def cp_of(deviance: Any, edf: Any, sigma2: float, weight: float) -> Floats:
    """Give Mallows' Cp on the scale of the mean squared error."""
    return np.asarray((deviance + 2 * sigma2 * edf) / weight)


def gcv_of(deviance: Any, edf: Any, n: int, weight: float) -> Floats:
    """Give the generalised cross-validation error."""
    return np.where(edf < n, deviance / weight / np.maximum(1 - edf / n, 1e-100) ** 2, np.inf)


def _information(name: str, fits: Sequence[Fit], penalty: Callable[[LogLik], float]) -> Any:
    if not fits:
        raise LmselError(f"{name} needs at least one fit.")
    check_comparable([check_fit(fit) for fit in fits], by_likelihood=True)
    values = [
        charge if math.isinf(charge := penalty(fit.logLik)) else charge - 2 * fit.logLik
        for fit in fits
    ]
    if len(fits) == 1:
        return values[0]
    columns = {"df": [fit.logLik.df for fit in fits], name: values}
    return pd.DataFrame(columns, index=[fit.label for fit in fits])


@overload
def AIC(fit: Fit, /, *, k: float = 2) -> float: ...
@overload
def AIC(first: Fit, second: Fit, /, *more: Fit, k: float = 2) -> pd.DataFrame: ...
def AIC(*fits: Fit, k: float = 2) -> Any:
    """Give Akaike's criterion, -2 logLik + k df, where an estimated variance counts in df.

    Several fits, which must share their rows and response, give a table.

    Examples
    --------
    >>> from lmsel import AIC, datasets, lm
    >>> round(AIC(lm("y ~ bmi", datasets.load("diabetes"))), 2)
    4914.04
    """
    k = check_number("k", k)
    return _information("AIC", fits, lambda likelihood: k * likelihood.df)


@overload
def BIC(fit: Fit, /) -> float: ...
@overload
def BIC(first: Fit, second: Fit, /, *more: Fit) -> pd.DataFrame: ...
def BIC(*fits: Fit) -> Any:
    """Give Schwarz's criterion: `AIC` with k = log(n).

    Examples
    --------
    >>> from lmsel import BIC, datasets, lm
    >>> data = datasets.load("diabetes")
    >>> BIC(lm("y ~ bmi", data), lm("y ~ bmi + ltg", data)).round(1)
                   df     BIC
    y ~ bmi         3  4926.3
    y ~ bmi + ltg   4  4846.8
    """
    return _information("BIC", fits, lambda likelihood: math.log(likelihood.nobs) * likelihood.df)


@overload
def AICc(fit: Fit, /) -> float: ...
@overload
def AICc(first: Fit, second: Fit, /, *more: Fit) -> pd.DataFrame: ...
def AICc(*fits: Fit) -> Any:
    """Give `AIC` plus 2 df (df + 1) / (n - df - 1); infinity unless n exceeds df + 1.

    Examples
    --------
    >>> from lmsel import AICc, datasets, lm
    >>> round(AICc(lm("y ~ bmi", datasets.load("diabetes"))), 2)
    4914.09
    """
    return _information(
        "AICc", fits, lambda ll: 2 * ll.df + float(small_sample_correction_of(ll.df, ll.nobs))
    )


def extractAIC(fit: Fit, k: float = 2) -> tuple[float, float]:
    """Give the number of coefficients, and the form of AIC that `step` prints.

    For `lm` that is n log(RSS / n) + k edf, which differs from `AIC` by a constant.

    Examples
    --------
    >>> from lmsel import datasets, extractAIC, lm
    >>> edf, value = extractAIC(lm("y ~ bmi", datasets.load("diabetes")))
    >>> edf, round(value, 2)
    (2, 3657.7)
    """
    k, likelihood, n = check_number("k", k), check_fit(fit).logLik, fit.nobs
    if fit.is_glm:
        return fit.edf, -2 * likelihood + 2 * (likelihood.df - fit.edf) + k * fit.edf
    return fit.edf, n * math.log(fit.deviance / n) + k * fit.edf if fit.deviance else -math.inf


def _variance(fit: Fit, sigma2: float | None) -> float:
    if sigma2 is not None:
        return check_number("sigma2", sigma2)
    check_testable(fit)
    return fit.dispersion


def optimism(fit: Fit, sigma2: float | None = None) -> float:
    """Give 2 sigma^2 p / n: how far the training error understates the fixed-X test error.

    This holds for terms that were fixed beforehand. For a search, see `bias_variance`.

    Parameters
    ----------
    fit
        The fit. For a glm the error is the mean deviance, and `sigma2` is the dispersion.
    sigma2
        The noise variance. By default the fit's own estimate.

    Examples
    --------
    >>> from lmsel import datasets, lm, optimism
    >>> round(optimism(lm("y.yesterday ~ poly(x, 5)", datasets.load("yesterday")), 1e-4), 6)
    4e-05
    """
    weight = check_fit(fit).design.sample.total_weight
    return float(cp_of(0.0, fit.edf, _variance(fit, sigma2), weight))


def Cp(fit: Fit, sigma2: float | None = None) -> float:
    """Give Mallows' estimate of the fixed-X test error: the training MSE plus `optimism`.

    To compare models, give them all one `sigma2`, as `compare` does.

    Examples
    --------
    >>> from lmsel import Cp, datasets, lm
    >>> round(Cp(lm("y ~ bmi + ltg", datasets.load("diabetes"))), 1)
    3249.0
    """
    return optimism(fit, sigma2) + fit.deviance / fit.design.sample.total_weight


def RCp(fit: Fit, sigma2: float | None = None) -> float:
    """Give the random-X version of `Cp`, of Rosset and Tibshirani (2020).

    It adds the variance that comes of new predictor values, as it is for normal predictors.

    Examples
    --------
    >>> from lmsel import RCp, datasets, lm
    >>> round(RCp(lm("y ~ bmi + ltg", datasets.load("diabetes"))), 1)
    3249.2
    """
    _check_least_squares(fit, "RCp")
    n, p = fit.nobs, fit.edf
    fixed_x, gap = Cp(fit, sigma2), optimism(fit, sigma2)
    return fixed_x + gap * (p + 1) / (n - p - 1) / 2 if n > p + 1 else math.inf


def GCV(fit: Fit) -> float:
    """Give the generalised cross-validation error, MSE / (1 - p / n)^2.

    For a glm the mean deviance takes the place of the MSE.

    Examples
    --------
    >>> from lmsel import GCV, datasets, lm
    >>> round(GCV(lm("y ~ bmi + ltg", datasets.load("diabetes"))), 1)
    3249.1
    """
    return float(gcv_of(check_fit(fit).deviance, fit.edf, fit.nobs, fit.design.sample.total_weight))


def LOOCV(fit: Fit) -> float:
    """Give the leave-one-out mean squared error, from the residuals and leverages.

    The terms and any spline knots are held fixed; `cv_glm` would choose them again.

    Examples
    --------
    >>> from lmsel import LOOCV, datasets, lm
    >>> round(LOOCV(lm("y ~ bmi + ltg", datasets.load("diabetes"))), 1)
    3248.0
    """
    _check_least_squares(fit, "LOOCV")
    if fit.nobs < 2:
        raise LmselError("LOOCV needs at least two rows.")
    if fit.design.out_of_core:
        return streamed_leave_one_out(fit)
    shortcut = LeaveOneOut(fit)
    warn_of_absent_levels(
        fit.estimator, fit.design, [Split(np.array([i])) for i in shortcut.refits]
    )
    return shortcut.mean_squared_error


def _check_least_squares(fit: Fit, name: str) -> None:
    if not check_fit(fit).family.is_least_squares:
        raise LmselError(f"{name} is a closed form for least squares. For a glm, use cv_glm.")


CRITERIA: dict[str, Callable[[Fit], float]] = {
    "AIC": AIC,
    "BIC": BIC,
    "AICc": AICc,
    "Cp": Cp,
    "RCp": RCp,
    "GCV": GCV,
    "LOOCV": LOOCV,
    "adjR2": lambda fit: fit.adj_r_squared,
}
LARGER_IS_BETTER = frozenset({"adjR2", "R2", "OSR2"})
