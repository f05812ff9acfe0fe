"""Information criteria and closed-form estimates of prediction error, for one fit or several."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, overload

import pandas as pd

from lmsel.assessment.cross_validation import cv_glm
from lmsel.errors import LmselError, check_flag, check_number, warn
from lmsel.models.comparability import check_comparable, on_shared_rows
from lmsel.models.criteria import CRITERIA
from lmsel.models.fit import Fit, check_fit
from lmsel.models.leave_one_out import leave_one_out_error
from lmsel.models.selective.adjustment import adjustment

MAX_RERUNS = 2000


def _information(name: str, fits: Sequence[Fit], **settings: Any) -> Any:
    if not fits:
        raise LmselError(f"{name} needs at least one fit.")
    fits = on_shared_rows([check_fit(fit) for fit in fits])
    check_comparable(fits, by_likelihood=True)
    values = [fit.score(name, **settings) for fit in fits]
    if len(fits) == 1:
        return values[0]
    columns = {"df": [fit.edf + fit.likelihood.plain.nuisance_df for fit in fits], name: values}
    return pd.DataFrame(columns, index=[fit.label for fit in fits])


@overload
def AIC(fit: Fit, /, *, k: float = 2) -> float: ...
@overload
def AIC(first: Fit, second: Fit, /, *more: Fit, k: float = 2) -> pd.DataFrame: ...
def AIC(*fits: Fit, k: float = 2) -> Any:
    """Give Akaike's criterion, -2 logLik + k df, where an estimated variance counts in df.

    Several fits, which must share their rows and response, give a table. Where only their
    searches shared rows, they are scored on those.

    Examples
    --------
    >>> from lmsel import AIC, datasets, lm
    >>> round(AIC(lm("y ~ bmi", datasets.load("diabetes"))), 2)
    4914.04
    """
    return _information("AIC", fits, k=check_number("k", k))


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
    return _information("BIC", fits)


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
    return _information("AICc", fits)


def _overdispersion(chat: float) -> float:
    if check_number("chat", chat, ends=False) < 1:
        warn(f"chat is {chat:.3g}, which shows no overdispersion, so 1 is used.")
    return float(chat)


@overload
def QAIC(fit: Fit, /, *, chat: float, k: float = 2) -> float: ...
@overload
def QAIC(first: Fit, second: Fit, /, *more: Fit, chat: float, k: float = 2) -> pd.DataFrame: ...
def QAIC(*fits: Fit, chat: float, k: float = 2) -> Any:
    """Give `AIC` for overdispersed counts: -2 logLik / chat + k df, as in MuMIn.

    A `quasipoisson` or `quasibinomial` fit has the likelihood of the plain family here.

    Parameters
    ----------
    chat
        The overdispersion, one value for all the fits: as a rule the `dispersion` of the largest
        quasi fit. Above 1 it counts as a parameter, and below 1 it is taken as 1.

    Examples
    --------
    >>> from lmsel import QAIC, datasets, glm
    >>> fit = glm("y ~ bmi + ltg", datasets.load("diabetes"), "quasipoisson")
    >>> round(QAIC(fit, chat=fit.dispersion), 1)
    584.8
    """
    return _information("QAIC", fits, sigma2=_overdispersion(chat), k=check_number("k", k))


@overload
def QAICc(fit: Fit, /, *, chat: float) -> float: ...
@overload
def QAICc(first: Fit, second: Fit, /, *more: Fit, chat: float) -> pd.DataFrame: ...
def QAICc(*fits: Fit, chat: float) -> Any:
    """Give `QAIC` with the correction for few rows that `AICc` makes.

    Examples
    --------
    >>> from lmsel import QAICc, datasets, glm
    >>> fit = glm("y ~ bmi + ltg", datasets.load("diabetes"), "quasipoisson")
    >>> round(QAICc(fit, chat=fit.dispersion), 1)
    584.9
    """
    return _information("QAICc", fits, sigma2=_overdispersion(chat))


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
    base = check_fit(fit).baseline(k=check_number("k", k))
    if math.isinf(fit.logLik):
        return fit.edf, -math.inf
    return fit.edf, float(base.step_aic(fit.optimum.loss, fit.edf, as_glm=fit.is_glm))


def _variance(fit: Fit, sigma2: float | None, *, reselect: bool = True) -> float:
    if sigma2 is not None:
        return check_number("sigma2", sigma2)
    if reselect and fit.selected:
        return adjustment(fit).dispersion
    fit.check_testable()
    return fit.dispersion


def _charged(
    name: str, fit: Fit, reselect: object, sigma2: float | None, deviance: float | None = None
) -> float:
    """Give a criterion with the degrees of freedom of the fit's whole procedure."""
    is_searched = check_flag("reselect", reselect) and check_fit(fit).selected
    base = check_fit(fit).baseline(sigma2=_variance(fit, sigma2, reselect=is_searched))
    edf = adjustment(fit).edf if is_searched else fit.edf
    return float(CRITERIA[name](base, fit.deviance if deviance is None else deviance, edf))


def optimism(fit: Fit, sigma2: float | None = None, *, reselect: bool = True) -> float:
    """Give 2 sigma^2 p / n: how far the training error understates the fixed-X test error.

    After a search, p is its degrees of freedom, found by repeating it on simulated responses.

    Parameters
    ----------
    fit
        The fit. For a glm the error is the mean deviance, and `sigma2` is the dispersion.
    sigma2
        The noise variance. By default the fit's own estimate; after a search, the full model's.
    reselect
        If False, take the chosen terms as fixed beforehand, which is too optimistic.

    Examples
    --------
    >>> from lmsel import datasets, lm, optimism
    >>> round(optimism(lm("y.yesterday ~ poly(x, 5)", datasets.load("yesterday")), 1e-4), 6)
    4e-05
    """
    return _charged("Cp", fit, reselect, sigma2, deviance=0.0)


def Cp(fit: Fit, sigma2: float | None = None, *, reselect: bool = True) -> float:
    """Give Mallows' estimate of the fixed-X test error: the training MSE plus `optimism`.

    To compare models, give them all one `sigma2`, as `compare` does.

    Examples
    --------
    >>> from lmsel import Cp, datasets, lm
    >>> round(Cp(lm("y ~ bmi + ltg", datasets.load("diabetes"))), 1)
    3249.0
    """
    return _charged("Cp", fit, reselect, sigma2)


def RCp(fit: Fit, sigma2: float | None = None, *, reselect: bool = True) -> float:
    """Give the random-X version of `Cp`, of Rosset and Tibshirani (2020).

    It adds the variance that comes of new predictor values, as it is for normal predictors.

    Examples
    --------
    >>> from lmsel import RCp, datasets, lm
    >>> round(RCp(lm("y ~ bmi + ltg", datasets.load("diabetes"))), 1)
    3249.2
    """
    if not check_fit(fit).likelihood.least_squares:
        raise LmselError("RCp is a closed form for least squares. For a glm, use cv_glm.")
    return _charged("RCp", fit, reselect, sigma2)


def GCV(fit: Fit, *, reselect: bool = True) -> float:
    """Give the generalised cross-validation error, MSE / (1 - p / n)^2.

    For a glm the mean deviance takes the place of the MSE. For p and `reselect`, see `optimism`.

    Examples
    --------
    >>> from lmsel import GCV, datasets, lm
    >>> round(GCV(lm("y ~ bmi + ltg", datasets.load("diabetes"))), 1)
    3249.1
    """
    return _charged("GCV", fit, reselect, 1.0)


def LOOCV(fit: Fit, *, reselect: bool = True) -> float:
    """Give the leave-one-out mean squared error, from the residuals and leverages.

    A search is repeated without each row, as in `cv_glm`, unless `reselect` is False. Otherwise
    the terms and any spline knots are held fixed.

    Examples
    --------
    >>> from lmsel import LOOCV, datasets, lm
    >>> round(LOOCV(lm("y ~ bmi + ltg", datasets.load("diabetes"))), 1)
    3248.0
    """
    is_searched = check_flag("reselect", reselect) and check_fit(fit).selected
    if not (is_searched and fit.likelihood.least_squares):
        return leave_one_out_error(check_fit(fit))
    if fit.nobs > MAX_RERUNS:
        raise LmselError(
            f"LOOCV would repeat the search {fit.nobs:,} times, past the limit of {MAX_RERUNS:,}. "
            "cv_glm(fit) estimates the same error from ten folds."
        )
    return cv_glm(fit, seed=0).estimate


def _training_error(fit: Fit, *, reselect: bool) -> float:
    residuals = fit.residual_function("response")
    squares = fit.design.total(lambda block: float(block.weights @ residuals(block) ** 2))
    return squares / fit.design.total_weight


_FROM_ROWS = {"MSE": _training_error, "LOOCV": LOOCV, "GCV": GCV}
CHARGING = ("LOOCV", "GCV", "Cp", "RCp")
"""The criteria that can charge for a search."""
FIT_CRITERIA = tuple(_FROM_ROWS | CRITERIA)
_STEADY_DF = 20


def scorer_among(
    fits: Sequence[Fit], name: str, sigma2: float | None = None, *, reselect: bool = False
) -> Callable[[Fit], float]:
    """Give the function that scores each of several fits, all at one estimate of the noise."""
    if name in _FROM_ROWS:
        return partial(_FROM_ROWS[name], reselect=reselect)
    largest = max(fits, key=lambda fit: (fit.reference_df > 0, fit.edf))
    if name in CRITERIA and CRITERIA[name].by_chat:
        CRITERIA[name].check(largest.baseline())
    if name in ("Cp", "RCp"):
        source = largest
        if largest.reference_df < _STEADY_DF:  # a variance that is low by chance favours large fits
            source = min([largest, *fits], key=_aicc_if_defined)
        noise = partial(_variance, source, sigma2, reselect=reselect)
        return lambda fit: (Cp if name == "Cp" else RCp)(fit, noise(), reselect=reselect)
    return lambda fit: fit.score(name, largest)


def _aicc_if_defined(fit: Fit) -> float:
    try:
        return fit.score("AICc")
    except LmselError:  # a quasi family, or a fit that interpolates
        return math.inf


def is_maximised(name: str) -> bool:
    """Tell whether larger values of a table's column are better."""
    return name == "OSR2" or (name in CRITERIA and CRITERIA[name].larger_is_better)
