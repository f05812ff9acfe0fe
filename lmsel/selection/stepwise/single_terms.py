"""Tables of single additions and deletions: one step of `step`, laid open."""

from typing import Any

import numpy as np
import pandas as pd

from lmsel.assessment.criteria import extractAIC
from lmsel.errors import LmselError, check_number, check_optional, listing
from lmsel.inference.tables import clustered_columns, table
from lmsel.labels import labels
from lmsel.models.fit import Fit, check_fit
from lmsel.models.sandwich import NO_TEST
from lmsel.models.selective.adjustment import ADJUSTED, adjusted_test
from lmsel.models.selective.linearisation import cannot_adjust
from lmsel.models.significance import chi_squared_p
from lmsel.numerics.threads import serial_blas
from lmsel.selection.stepwise.position import Neighbours, Position
from lmsel.selection.stepwise.rules import ONLY, LeastCriterion, clustered_tests, tests
from lmsel.selection.stepwise.scope import read_terms
from lmsel.selection.stepwise.search import prepare


def add1(fit: Fit, scope: Any, *, test: str | None = None, k: float = 2) -> pd.DataFrame:
    """Tabulate the effect of adding each term alone.

    Parameters
    ----------
    fit
        An `lm` or `glm` fit.
    scope
        A formula or a list of term labels. From a formula, only terms whose margins are in the
        model are tried.
    test
        ``"F"``, or ``"Chisq"`` (also called ``"LRT"``), for a test of each term. With groups,
        any of them gives the F test from the clustered covariance.
    k
        The penalty per coefficient in the AIC column.

    Examples
    --------
    >>> from lmsel import add1, datasets, lm
    >>> add1(lm("y ~ bmi", datasets.load("diabetes")), "~ . + age + ltg")["AIC"].round(1)
    <none>    3657.7
    age       3655.3
    ltg       3574.1
    Name: AIC, dtype: float64
    """
    wanted = read_terms(check_fit(fit).design, scope)
    upper = fit.design.formula.with_terms(
        dict.fromkeys([*wanted.terms, *fit.design.formula.terms]), wanted
    )
    search, design = prepare(fit, upper.text, "both")
    with serial_blas:
        position = search.start(design, fit)
        places = (
            np.flatnonzero(~position.inside)
            if isinstance(scope, list | tuple)
            else position.addable()
        )
        if not len(places):
            raise LmselError("The scope holds no term that the model lacks.")
        names = [position.scope.upper.labels[place] for place in places]
        return _table(fit, position, position.neighbours(places, adding=True), names, test, k)


def drop1(
    fit: Fit, scope: Any = None, *, test: str | None = None, k: float = 2, method: str | None = None
) -> pd.DataFrame:
    """Tabulate the effect of dropping each term alone.

    Parameters
    ----------
    fit, test, k
        As for `add1`.
    scope
        The terms to try, as a formula or a list of labels. By default, those that no other term
        contains.
    method : {"selective", "naive"}, optional
        As for `anova`.

    Examples
    --------
    >>> from lmsel import datasets, drop1, lm
    >>> drop1(lm("y ~ bmi + age", datasets.load("diabetes")), test="F")["F value"].round(1)
    <none>      NaN
    bmi       213.0
    age         4.4
    Name: F value, dtype: float64
    """
    given, is_adjusted = fit, check_fit(fit).is_adjusted(method)
    fit = fit.unpenalised if is_adjusted else fit
    search, design = prepare(fit, None, "backward")
    with serial_blas:
        position = search.start(design, fit)
        places = position.droppable()
        if scope is not None:
            wanted = read_terms(design, scope)
            if absent := [wanted.label(t) for t in wanted.terms if t not in position.scope.place]:
                raise LmselError(f"The model has no term {listing(absent)}.")
            places = np.array([position.scope.place[term] for term in wanted.terms], dtype=np.intp)
        names = [design.formula.labels[place] for place in places]
        result = _table(fit, position, position.neighbours(places, adding=False), names, test, k)
    if not is_adjusted or test in (None, "none"):
        return result
    if test == "F" and fit.likelihood.fixed_dispersion and not fit.clusters:
        raise cannot_adjust(
            "an F test estimates a dispersion that the search held at 1 (use test='Chisq', or "
            "search with a quasi family)"
        )

    smaller = (design.keeping(np.arange(len(design.coded)) != place) for place in places)
    tests = [adjusted_test(given, fit, design, each) for each in smaller]
    return result.iloc[:, :-1].assign(**{ADJUSTED: [np.nan, *tests]})


def _table(
    fit: Fit, position: Position, options: Neighbours, names: list[str], test: str | None, k: float
) -> pd.DataFrame:
    test = check_optional("test", test, ("F", "Chisq", "LRT"))
    if position.pool.design.nobs != fit.nobs:
        fit = fit.estimator(position.design()).chosen_by(fit.procedure)
    fit.check_testable()
    base, trials, family = options.base, options.trials, fit.likelihood
    if test == "F" and family.estimated and family.fixed_dispersion:
        raise LmselError(
            f"Where {listing(family.estimated)} is estimated, there is no dispersion for an F test "
            "to divide by. Use test='Chisq'."
        )
    trials.settle_all()
    deviance = np.append(base.loss, trials.loss)
    rank = np.append(base.rank, trials.rank)
    df, change = np.abs(rank - rank[0]), np.abs(deviance - deviance[0])
    columns: dict[str, Any] = {"Df": np.append(np.nan, df[1:])}
    if not fit.is_glm:
        columns |= {"Sum of Sq": np.append(np.nan, change[1:]), "RSS": deviance}
    elif not family.estimated:  # else each model's deviance has its own scale
        columns["Deviance"] = deviance

    rule = LeastCriterion("AIC", position, np.array([check_number("k", k)]))
    rule.standing(position, base, ONLY)
    misfit = rule.misfit(deviance)
    if not family.quasi:
        aic = misfit + k * rank
        columns["AIC"] = aic + (extractAIC(fit, k)[1] - aic[0] if fit.is_glm else 0)
    if test and fit.clusters:
        columns |= clustered_columns([NO_TEST, *clustered_tests(position, options)], df, "F value")
        if fit.selected:
            columns["naive p"] = columns.pop("Pr(>F)")
    elif test == "F":
        statistics, p = (np.append(np.nan, part) for part in tests(position, options, False))
        columns |= {"F value": statistics, "naive p" if fit.selected else "Pr(>F)": p}
    elif test:
        statistics = np.append(np.nan, np.abs(misfit[1:] - misfit[0]))
        if fit.is_glm:
            columns["LRT" if family.fixed_dispersion else "scaled dev."] = statistics
        columns["naive p" if fit.selected else "Pr(>Chi)"] = chi_squared_p(statistics, df)
    return table(labels(["<none>", *names]), columns)
