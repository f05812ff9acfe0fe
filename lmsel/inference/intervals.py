"""Confidence intervals for coefficients."""

import math
import numbers
from collections.abc import Iterable

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, check_choice, listing, suggestion, warn
from lmsel.inference.profile import profile_limits
from lmsel.inference.tables import check_unpenalised
from lmsel.labels import labels
from lmsel.models.fit import Fit, check_fit
from lmsel.models.sandwich import Covariance
from lmsel.models.selective.adjustment import adjustment
from lmsel.models.significance import critical_value, critical_values
from lmsel.numerics.arrays import Floats, Ints


def confint(
    fit: Fit,
    parm: str | int | Iterable[str | int] | None = None,
    *,
    level: float = 0.95,
    method: str | None = None,
    vcov: str | pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Give confidence intervals: from the t distribution for `lm`, by profiling for `glm`.

    A fit with groups has t intervals from its clustered standard errors.

    Parameters
    ----------
    parm
        Names of coefficients or terms, or positions of coefficients from 0. By default all.
    level
        The coverage.
    method : {"profile", "wald", "selective", "naive"}, optional
        "wald" gives a glm the estimate plus or minus a normal quantile times its standard error.
        After a search or under a penalty the default is "selective": intervals for the unpenalised
        coefficients of the chosen terms, which hold given that they were chosen. "naive" gives
        R's intervals, which ignore the search.
    vcov : {"HC0", "HC1", "HC2", "HC3"} or DataFrame, optional
        Wald intervals from a sandwich covariance.

    Returns
    -------
    DataFrame
        The limits, which are NaN for an aliased or dropped column. Under separation a profile limit
        may be infinite. Wald limits are NaN, with a warning, where there is no standard error.

    Examples
    --------
    >>> from lmsel import confint, datasets, glm
    >>> confint(glm("r ~ xray + acid", datasets.load("nodal"), "binomial")).round(3)
                 2.5 %  97.5 %
    (Intercept) -3.679  -1.019
    xray         0.565   3.419
    acid         0.338   3.224
    """
    if method is not None:
        check_choice("method", method, ("profile", "wald", "selective", "naive"))
    critical_value(level, math.inf)
    width = check_fit(fit).design.width
    columns = np.arange(width) if parm is None else _columns(fit, parm)
    if fit.needs_adjusting and method in (None, "selective"):
        limits = adjustment(fit).limits(columns, level, vcov)
    else:
        limits = _classical_limits(fit, columns, level, method, vcov)
    names = fit.design.names.view() if parm is None else fit.design.names[columns]
    return pd.DataFrame(limits, index=names, columns=labels(_headings(level)), copy=False)


def _classical_limits(
    fit: Fit, columns: Ints, level: float, method: str | None, vcov: str | pd.DataFrame | None
) -> Floats:
    check_unpenalised(fit, "A naive interval")
    fit.check_testable()
    multiple = critical_value(level, math.inf if fit.is_glm else fit.df_residual)
    if method == "profile" and vcov is not None:
        raise LmselError("A sandwich covariance gives Wald intervals. Leave out method or vcov.")
    if method == "profile" and fit.clusters and not fit.likelihood.least_squares:
        raise LmselError("A profile likelihood ignores the groups. Leave out method.")
    if fit.selected and method != "naive":
        warn(
            f"These rows also chose the terms, so {method} intervals cover less often than stated. "
            "Leave out method for intervals that account for the search."
        )
    if fit.likelihood.least_squares or method == "wald" or vcov is not None or fit.clusters:
        covariance = Covariance(fit, vcov)
        for reason in covariance.reasons(columns):
            warn(reason)
        multiples = (
            critical_values(level, covariance.column_df) if covariance.clusters else multiple
        )
        limits = (fit.beta[:, None] + np.outer(covariance.errors * multiples, [-1, 1]))[columns]
    else:
        limits, estimable = np.full((len(columns), 2), np.nan), np.isin(columns, fit.kept)
        positions = np.searchsorted(fit.kept, columns[estimable])
        limits[estimable] = profile_limits(fit, positions, multiple)
    return limits


def _columns(fit: Fit, parm: str | int | Iterable[str | int]) -> Ints:
    design = fit.design
    known = {
        **dict(zip(design.formula.labels, design.spans, strict=True)),
        **{name: range(j, j + 1) for j, name in enumerate(design.names)},
    }
    columns: list[int] = []
    for item in [parm] if isinstance(parm, str) or not np.iterable(parm) else parm:
        if isinstance(item, str):
            if item not in known:
                hint = suggestion(item, known) or f" It has {listing(design.names)}."
                raise LmselError(f"The fit has no coefficient or term {item!r}.{hint}")
            columns.extend(known[item])
        elif (
            isinstance(item, numbers.Integral)
            and not isinstance(item, bool)
            and 0 <= item < design.width
        ):
            columns.append(item)
        else:
            raise LmselError(
                f"parm takes names, or positions from 0 to {design.width - 1}, not {item!r}."
            )
    return np.array(columns, dtype=int)


def _headings(level: float) -> list[str]:
    """Give both tail percentages with the decimals that three digits of the lower one need."""
    lower = np.format_float_positional(50 * (1 - level), precision=3, fractional=False, trim="-")
    return [f"{lower} %", f"{50 * (1 + level):.{len(lower.partition('.')[2])}f} %"]
