"""The calls that take a formula and data: `lm`, `glm`, `update` and `model_matrix`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from lmsel.design.building import (
    DataOptions,
    apply_to,
    build_design,
    check_contrasts,
    design_on,
    local_table,
    read_options,
    read_table,
    widen,
)
from lmsel.design.design import Design
from lmsel.design.rows import LocalRows
from lmsel.errors import LmselError, check_choice, warn
from lmsel.formula.syntax import formula_text
from lmsel.formula.table import Table
from lmsel.formula.terms import Formula, read_formula
from lmsel.likelihoods.families import FamilyLike, as_family, gaussian
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.likelihoods.links import Link
from lmsel.likelihoods.negative_binomial import negative_binomial
from lmsel.models.estimators import estimator_for
from lmsel.models.fit import Estimator, Fit, Procedure, check_fit, with_warnings
from lmsel.models.newton import deviance_at
from lmsel.models.unseen import seen_rows
from lmsel.numerics.threads import serial_blas

_LM = estimator_for(gaussian(), as_glm=False)


def lm(
    formula: object,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    groups: Any = None,
    time: Any = None,
    contrasts: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a linear model by least squares.

    Parameters
    ----------
    formula
        An R formula, such as ``"y ~ poly(x, 3) + g"``.
    data
        A pandas, polars or Dask frame, an Arrow table, or a dict of columns. Rows with a missing
        value in a variable of the model are left out.
    weights
        A column's name, an expression such as ``"1 / x"``, or one number for each row. A weight
        of zero drops its row.
    subset
        A condition such as ``"age > 40"``, True or False for each row, or row positions from 0.
    groups
        A column's name, or a label for each row, that marks the rows of one patient, firm or site.
        Standard errors are clustered, and all resampling keeps whole groups together.
    time
        Numbers or dates, given like `groups`. Each fold is predicted from earlier rows only.
    contrasts
        ``"treatment"``, ``"sum"``, ``"helmert"`` or ``"poly"`` for all factors, or a dict of these
        by factor. A DataFrame with a row for each level gives contrasts of your own.
    env
        Constants and functions that the formula names.

    Returns
    -------
    Fit

    Examples
    --------
    >>> from lmsel import datasets, lm
    >>> lm("y ~ bmi + factor(sex)", datasets.load("diabetes")).coef.round(2)
    (Intercept)    -117.50
    bmi              10.25
    factor(sex)2     -1.34
    Name: coef, dtype: float64
    """
    return fit_formula(
        _LM,
        formula,
        data,
        weights=weights,
        subset=subset,
        groups=groups,
        time=time,
        contrasts=contrasts,
        env=env,
    )


def glm(
    formula: object,
    data: Any,
    family: FamilyLike = "gaussian",
    *,
    weights: Any = None,
    subset: Any = None,
    groups: Any = None,
    time: Any = None,
    contrasts: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a generalised linear model by maximum likelihood.

    Parameters
    ----------
    formula, data, weights, subset, groups, time, contrasts, env
        As for `lm`. A binomial response is 0 and 1, True and False, two classes,
        ``cbind(successes, failures)``, or proportions with the numbers of trials as weights.
    family
        ``"gaussian"``, ``"binomial"``, ``"poisson"``, ``"Gamma"``, ``"inverse_gaussian"``,
        ``"negative_binomial"``, ``"quasibinomial"`` or ``"quasipoisson"``; or, for another link, a
        call such as ``binomial(link="probit")``.

    Returns
    -------
    Fit

    Examples
    --------
    >>> from lmsel import datasets, glm
    >>> fit = glm("r ~ stage + xray + acid", datasets.load("nodal"), "binomial")
    >>> round(fit.deviance, 2)
    49.18
    """
    estimator = estimator_for(as_family(family))
    return fit_formula(
        estimator,
        formula,
        data,
        weights=weights,
        subset=subset,
        groups=groups,
        time=time,
        contrasts=contrasts,
        env=env,
    )


def glm_nb(
    formula: object, data: Any, *, link: str | Link = "log", **options: Unpack[DataOptions]
) -> Fit:
    """Fit a negative binomial model, with its shape theta, by maximum likelihood.

    Parameters
    ----------
    formula, data, **options
        As for `lm`.
    link
        ``"log"``, ``"sqrt"`` or ``"identity"``.

    Returns
    -------
    Fit
        With `theta` and `theta_se`. Counts with no overdispersion give the Poisson fit, an infinite
        theta and a warning.

    Examples
    --------
    >>> from lmsel import datasets, glm_nb
    >>> fit = glm_nb("y ~ bmi + ltg", datasets.load("diabetes"))
    >>> round(fit.theta, 2), round(fit.theta_se, 2)
    (6.45, 0.45)
    """
    return fit_formula(estimator_for(negative_binomial(link=link)), formula, data, **options)


def fit_formula(
    estimator: Estimator, formula: object, data: Any, **options: Unpack[DataOptions]
) -> Fit:
    """Fit, and warn of whatever is wrong with the result."""
    with serial_blas:
        design = build_design(formula, data, **options)
        check_response(design, estimator.likelihood)
        return with_warnings(estimator(design))


@serial_blas
def on_all_rows(fit: Fit) -> Fit:
    """Fit what a search chose to every row that its terms allow.

    Public calls end with this. A procedure never does, since a rerun must keep to its rows.
    """
    if not (fit.selected and fit.design.rows.incomplete):
        return fit
    used, encoding = fit.model.schema, fit.design.rows.encoding
    offered = fit.procedure.widest(fit.design).formula
    if {*offered.predictors} <= {*used.formula.predictors}:
        return fit  # no variable went, so no row can come back
    try:
        rows = design_on(encoding.table, used.formula, encoding.options).rows
        if rows.nobs <= fit.nobs:
            return fit
        design = Design(used.formula, rows, used.coded)
        check_response(design, fit.likelihood)
        refit = fit.estimator(design)
    except LmselError as error:
        warn(f"The fit keeps to the rows of its search, as the others cannot be used. {error}")
        return fit
    return refit.chosen_by(**fit.search._replace(on_common_rows=fit)._asdict())


def update(fit: Fit, formula: object = ". ~ .", *, data: Any = None, **options: Any) -> Fit:
    """Refit with a changed formula, data or options, keeping the family and all else.

    Parameters
    ----------
    fit
        The fit to start from. If a search chose it, so it is with the result, unless all its rows
        are new to the search: `cv_glm` repeats the search and then the change.
    formula
        The new formula, where ``.`` stands for that side of the old one.
    data
        Other data. By default, the fit's own, including rows that it had to leave out.
    **options
        New values for `weights`, `subset`, `groups`, `time`, `contrasts` or `env`. None removes
        one.

    Examples
    --------
    >>> from lmsel import datasets, lm, update
    >>> fit = lm("y ~ bmi + age", datasets.load("diabetes"))
    >>> update(fit, "log(.) ~ . - age + ltg").formula
    'log(y) ~ bmi + ltg'
    """
    encoding = check_fit(fit).design.rows.encoding
    table = encoding.table if data is None else read_table(data)
    if type(table) is type(encoding.table) is Table and table.equals(encoding.table):
        table, data = encoding.table, None
    before, settings = fit.design.formula, vars(encoding.options)
    for option in options:
        check_choice("An option of update", option, sorted(DataOptions.__optional_keys__))
    if data is not None:
        settings = settings | {"folds": encoding.options.folds_for(table.names)}
    changed = read_formula(formula, table.names, before)
    after = changed.with_terms(changed.terms)
    # The right side must have a dot: a formula that is written out is the user's own.
    keeps_choice = fit.selected and changed.written is None
    is_same = _same_outcome(before, after)
    amended = Amended(fit.procedure, before, formula_text(formula))
    with serial_blas:
        if keeps_choice and is_same and data is None and not options:
            design = widen(fit.as_searched.design, after).with_formula(after)
            return with_warnings(on_all_rows(fit.estimator(design).chosen_by(amended)))
        design = design_on(table, after, read_options(**settings | options))
        check_contrasts(options.get("contrasts"), design)
        check_response(design, fit.likelihood)
        refit = fit.estimator(design)
        if keeps_choice and _has_seen(fit, design):
            changes = {*options, *["data"] * (data is not None)}
            lost = Unrepeatable("it was run with another response or offset.")
            refit = _still_chosen(refit, amended, changes) if is_same else refit.chosen_by(lost)
        return with_warnings(refit)


def _has_seen(fit: Fit, design: Design) -> bool:
    """Tell whether any of a design's rows had a part in the fit. Rows out of reach may have."""
    if not isinstance(design.rows, LocalRows):
        return True
    seen = seen_rows(fit.design, fit.procedure, design.table)
    is_partial = not isinstance(fit.design.rows, LocalRows)
    return is_partial or any(np.isin(rows, design.local.positions).any() for rows, _ in seen)


def _still_chosen(refit: Fit, search: Procedure, changes: set[str]) -> Fit:
    """Credit a refit to the search, with the rows on which that can be repeated."""
    design, reason = refit.design, "it is tied to the rows and weights that it was run on."
    if search.survives(changes):
        try:
            widest = search.widest(design).formula
            rows = design_on(design.table, widest, design.rows.encoding.options).rows
            if rows.nobs == refit.nobs:
                return refit.chosen_by(search)
            common = refit.estimator(design.with_rows(rows)).chosen_by(search)
            return refit.chosen_by(search, on_common_rows=common)
        except LmselError as error:
            reason = str(error)
    return refit.chosen_by(Unrepeatable(reason))


def _same_outcome(first: Formula, second: Formula) -> bool:
    assert first.response and second.response
    return first.response.text == second.response.text and first.offsets == second.offsets


def model_matrix(
    formula_or_fit: object,
    data: Any = None,
    *,
    contrasts: Any = None,
    env: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Give the design matrix, with R's columns and names, on the complete rows.

    Parameters
    ----------
    formula_or_fit
        A formula, whose response is optional; or a fit, whose levels and transforms are reused.
    data
        The data. A fit's own is the default.
    contrasts, env
        As for `lm`, with a formula.

    Examples
    --------
    >>> from lmsel import model_matrix
    >>> model_matrix("~ x * g", {"x": [1, 2, 3], "g": ["a", "b", "b"]})
       (Intercept)    x   gb  x:gb
    0          1.0  1.0  0.0   0.0
    1          1.0  2.0  1.0   2.0
    2          1.0  3.0  1.0   3.0
    """
    if not isinstance(formula_or_fit, Fit):
        design = build_design(
            formula_or_fit, data, contrasts=contrasts, env=env, needs_response=False
        )
    elif contrasts is not None or env is not None:
        raise LmselError("A fit keeps its own contrasts and env. To change them, pass a formula.")
    else:
        design = formula_or_fit.design
        design = (
            design if data is None else apply_to(design.schema, local_table(data, borrowed=True))
        )
    is_shared = design.is_small and isinstance(formula_or_fit, Fit)
    return pd.DataFrame(design.X, design.local.index, design.names.view(), copy=is_shared)


def check_response(design: Design, likelihood: Likelihood) -> None:
    """Refuse a response that the likelihood cannot give."""
    response, rows = design.formula.response, design.rows.extremes
    assert response is not None and rows.outcome.y is not None
    if rows.outcome.trials is not None and not likelihood.takes_trials:
        raise LmselError(
            f"The response {response.text} has two columns, which only a binomial glm takes, as "
            "successes and failures. Otherwise fit one model for each column."
        )
    if likelihood.least_squares:
        return
    y = rows.outcome.y[rows.positions]
    if not (allowed := likelihood.allows(y)).all():
        raise LmselError(
            f"The {likelihood.name} family needs a response that is {likelihood.support}, but "
            f"{response.text} is {y[allowed.argmin()]:g} in {rows.name(allowed.argmin())}."
        )
    if not design.width and math.isinf(deviance_at(design, likelihood, np.zeros(0))):
        raise LmselError(
            f"With no coefficients the means are not valid for {likelihood!r}. Add a term or an "
            "intercept."
        )


@dataclass(frozen=True)
class Unrepeatable(Procedure):
    """A search that chose the terms on some of these rows, but cannot be run on them again."""

    reason: str

    def __call__(self, design: Design) -> Fit:
        raise LmselError(
            f"The search that chose these terms cannot be repeated after update: {self.reason} Run "
            "it again on the new data."
        )


@dataclass(frozen=True, eq=False)
class Amended(Procedure):
    """Run a search that once gave the formula `before`, then apply a change such as ``. - x``."""

    search: Procedure
    before: Formula
    change: str

    @property
    def stages(self) -> list[Procedure]:
        return [self.search]

    def widest(self, design: Design) -> Design:
        return self.search.widest(design.with_formula(self.before)).joined(design.formula)

    def __call__(self, design: Design) -> Fit:
        chosen = self.search(design.with_formula(self.before))
        after = read_formula(self.change, design.table.names, chosen.design.formula)
        amended = chosen.design.with_formula(after.with_terms(after.terms))
        return chosen.estimator(amended).chosen_by(self)
