"""The calls that take a formula and data: `lm`, `glm`, `update` and `model_matrix`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmsel.errors import LmselError, check_choice, warn
from lmsel.formula.building import (
    apply_to,
    build_design,
    check_contrasts,
    design_on,
    read_options,
    read_table,
    widen,
)
from lmsel.formula.design import Design
from lmsel.formula.syntax import formula_text
from lmsel.formula.terms import Formula, read_formula
from lmsel.models.amendment import Amended
from lmsel.models.families import Binomial, Family, FamilyLike, as_family
from lmsel.models.fit import Fit
from lmsel.models.generalised import estimator_for
from lmsel.models.irls import deviance_at
from lmsel.models.linear import LeastSquares
from lmsel.numerics.threads import serial_blas


def lm(
    formula: object,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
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
    with serial_blas:
        design = build_design(
            formula, data, weights=weights, subset=subset, contrasts=contrasts, env=env
        )
        estimator = LeastSquares()
        check_response(design, estimator.family)
        return announced(estimator(design))


def glm(
    formula: object,
    data: Any,
    family: FamilyLike = "gaussian",
    *,
    weights: Any = None,
    subset: Any = None,
    contrasts: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a generalised linear model by maximum likelihood.

    Parameters
    ----------
    formula, data, weights, subset, contrasts, env
        As for `lm`. A binomial response is 0 and 1, True and False, two classes,
        ``cbind(successes, failures)``, or proportions with the numbers of trials as weights.
    family
        ``"gaussian"``, ``"binomial"``, ``"poisson"``, ``"Gamma"``, ``"inverse_gaussian"``,
        ``"quasibinomial"`` or ``"quasipoisson"``; or, for another link, a call such as
        ``binomial(link="probit")``.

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
    distribution = as_family(family)
    with serial_blas:
        design = build_design(
            formula, data, weights=weights, subset=subset, contrasts=contrasts, env=env
        )
        check_response(design, distribution)
        return announced(estimator_for(distribution)(design))


def update(fit: Fit, formula: object = ". ~ .", *, data: Any = None, **options: Any) -> Fit:
    """Refit with a changed formula, data or options, keeping the family and all else.

    Parameters
    ----------
    fit
        The fit to start from. If a search chose it and only its terms change, the result keeps to
        the search's rows, and `cv_glm` repeats the search and then the change.
    formula
        The new formula, where ``.`` stands for that side of the old one.
    data
        Other data. By default, the fit's own, including rows that it had to leave out.
    **options
        New values for `weights`, `subset`, `contrasts` or `env`. None removes one.

    Examples
    --------
    >>> from lmsel import datasets, lm, update
    >>> fit = lm("y ~ bmi + age", datasets.load("diabetes"))
    >>> update(fit, "log(.) ~ . - age + ltg").formula
    'log(y) ~ bmi + ltg'
    """
    encoding = check_fit(fit).design.sample.encoding
    table = encoding.table if data is None else read_table(data)
    before, settings = fit.design.formula, vars(encoding.options)
    for option in options:
        check_choice("An option of update", option, settings)
    changed = read_formula(formula, table.names, before)
    after = changed.with_terms(changed.terms)
    keeps_choice = fit.selected and changed.written is None  # the right side has a dot
    with serial_blas:
        if keeps_choice and data is None and not options and _same_outcome(before, after):
            amended = Amended(fit.procedure, before, formula_text(formula))
            design = widen(fit.design, after).with_formula(after)
            return announced(fit.estimator(design).chosen_by(amended))
        design = design_on(table, after, read_options(**settings | options))
        check_contrasts(options.get("contrasts"), design)
        check_response(design, fit.family)
        return announced(fit.estimator(design))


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
            formula_or_fit, data, contrasts=contrasts, env=env, needs_response=False, borrowed=True
        )
    elif contrasts is not None or env is not None:
        raise LmselError("A fit keeps its own contrasts and env. To change them, pass a formula.")
    else:
        design = formula_or_fit.design if data is None else apply_to(formula_or_fit.design, data)
    X = design.X
    return pd.DataFrame(
        X, index=design.sample.index, columns=design.names.view(), copy=design.is_small
    )


def check_fit(fit: object) -> Fit:
    """Refuse anything but a fit."""
    if not isinstance(fit, Fit):
        hint = " Look at its .table, or take a fit with .best() or .model(row)."
        raise LmselError(
            f"A fit is needed, such as lm or glm gives, not a {type(fit).__name__}."
            + hint * hasattr(type(fit), "best")
        )
    return fit


def check_response(design: Design, family: Family) -> None:
    """Refuse a response that the family cannot give."""
    response, sample = design.formula.response, design.sample.extremes
    outcome = sample.outcome
    assert response is not None and outcome.y is not None
    if outcome.trials is not None and not isinstance(family, Binomial):
        raise LmselError(
            f"The response {response.text} has two columns, which only a binomial glm takes, as "
            "successes and failures. Otherwise fit one model for each column."
        )
    if family.distribution != "gaussian":
        y = outcome.y[sample.rows]
        if not (allowed := family.allows(y)).all():
            first = int(np.argmin(allowed))
            row = sample.encoding.table.row_name(int(sample.rows[first]))
            raise LmselError(
                f"The {family.name} family needs a response that is {family.support}, but "
                f"{response.text} is {y[first]:g} in {row}."
            )
    if not (design.intercept or design.formula.terms):
        with np.errstate(all="ignore"):
            if not np.isfinite(deviance_at(design, family, np.zeros(0))):
                raise LmselError(
                    f"With no coefficients the means are not valid for {family!r}. Add a term or "
                    "an intercept."
                )


def announced[F: Fit](fit: F) -> F:
    """Warn of each of the fit's cautions, and give it back."""
    for caution in fit.cautions:
        warn(caution)
    return fit
