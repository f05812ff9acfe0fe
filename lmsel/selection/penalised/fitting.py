"""Penalised regression from a formula: `lasso`, `ridge`, `elastic_net` and `bridge`."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd

from lmsel.assessment.path import CHOICE_RULES
from lmsel.design.building import DataOptions, build_design
from lmsel.design.design import Design
from lmsel.errors import (
    LmselError,
    check_choice,
    check_flag,
    check_number,
    counted,
    suggestion,
    warn,
)
from lmsel.formula.table import as_array
from lmsel.formula.terms import Term
from lmsel.likelihoods.families import FamilyLike, as_family
from lmsel.likelihoods.family import Family
from lmsel.models.criteria import SEARCH_CRITERIA
from lmsel.models.fit import Fit, with_warnings
from lmsel.models.fitting import check_response, on_all_rows
from lmsel.numerics.arrays import Floats
from lmsel.numerics.threads import serial_blas
from lmsel.selection.penalised.count import Charges
from lmsel.selection.penalised.problem import Shrinkage
from lmsel.selection.penalised.search import BestPenalty, Penalised
from lmsel.selection.tuning import TuningOptions, tune

MAX_Q = 50
MAX_GRID = 10_000

_CRITERIA = ("cv", *SEARCH_CRITERIA, "LOOCV")
_FOR_VALIDATION = ("folds", "stratify", "validation", "loss")
# What users of glmnet and scikit-learn will try first.
_HINTS = {
    "alpha": " For the penalty's size use lam, and for a mix of penalties elastic_net(alpha=).",
    "lambda": " For the penalty's size use lam.",
    "nfolds": " For the number of folds use K.",
    "foldid": " For each row's fold use folds.",
    "offset": " Put it in the formula, as in 'y ~ x + offset(log(t))'.",
}


class PenaltyOptions(DataOptions, TuningOptions, total=False):
    """The keywords that all penalised fits take; see `lasso`."""

    family: FamilyLike
    lam: Any
    criterion: str
    penalty_factor: Any
    standardize: bool
    by_column: bool


def lasso(formula: object, data: Any, **options: Unpack[PenaltyOptions]) -> Fit:
    """Minimise deviance / (2n) + lam * sum(w * abs(beta)), which sets some coefficients to zero.

    Columns are scaled to variance 1 for the penalty, the intercept is free, and the coefficients
    come back on the original scale. A term with several columns enters or leaves as one.

    Parameters
    ----------
    formula, data, weights, subset, groups, time, contrasts, env
        As for `lm`.
    family
        ``"gaussian"`` (the default), or any family of `glm` whose deviance is convex.
    lam
        A number fixes the penalty. Otherwise it is chosen: from a sequence that you give, or by
        default from 100 values, which are extended if the best is at an end.
    criterion
        How to choose: ``"cv"`` (the default), ``"AIC"``, ``"BIC"``, ``"AICc"``, ``"Cp"``,
        ``"QAIC"``, ``"QAICc"``, ``"GCV"``, or for Gaussian ridge ``"LOOCV"``.
    K, folds, stratify, seed
        The folds, as for `cv_glm`, but `K` is 10 by default. Each fold learns its own scaling.
    validation
        A frame to score the penalties on, in place of folds.
    check_overlap
        Whether to refuse training rows in `validation`, as `confirm` does.
    loss
        As for `cv_glm`, but ``"deviance"`` by default.
    rule
        ``"min"`` (the default), or ``"1se"`` for the largest penalty within one standard error.
    penalty_factor
        The weights w: a dict by term, where other terms get 1, or one number for each term. Zero
        leaves a term free.
    standardize
        If False, one-column terms are penalised in their own units.
    by_column
        If True, penalise each column on its own, as glmnet does. Predictions then depend on the
        reference levels.

    Returns
    -------
    Fit
        With `lam`, `path`, and `tuning` if it was validated. `terms` lists the terms kept.

    Examples
    --------
    >>> from lmsel import datasets, lasso
    >>> data = datasets.load("diabetes")
    >>> lasso("y ~ .", data, lam=10).terms
    ['bmi', 'map', 'hdl', 'ltg']
    >>> lasso("y ~ .", data, criterion="BIC").terms
    ['sex', 'bmi', 'map', 'tc', 'hdl', 'ltg', 'glu']
    """
    return _fit("lasso", 1.0, 1.0, formula, data, **options)


def ridge(formula: object, data: Any, **options: Unpack[PenaltyOptions]) -> Fit:
    """Minimise deviance / (2n) + lam * sum(w * beta^2) / 2. The options are those of `lasso`.

    A Gaussian fit has leverages, and so `LOOCV` and `GCV` in closed form.

    Examples
    --------
    >>> from lmsel import datasets, ridge
    >>> round(ridge("y ~ .", datasets.load("diabetes"), lam=1).edf, 2)
    4.94
    """
    return _fit("ridge", 0.0, 1.0, formula, data, **options)


def elastic_net(
    formula: object, data: Any, *, alpha: float = 0.5, **options: Unpack[PenaltyOptions]
) -> Fit:
    """Mix `alpha` of the penalty of `lasso`, whose options this takes, with the rest of `ridge`.

    Examples
    --------
    >>> from lmsel import datasets, elastic_net
    >>> elastic_net("y ~ .", datasets.load("diabetes"), alpha=0.9, lam=40).terms
    ['bmi', 'ltg']
    """
    alpha = check_number("alpha", alpha, 0, 1)
    return _fit(f"elastic net (alpha = {alpha:g})", alpha, 1.0, formula, data, **options)


def bridge(formula: object, data: Any, *, q: float, **options: Unpack[PenaltyOptions]) -> Fit:
    """Minimise deviance / (2n) + lam * sum(w * abs(beta)^q) / q. The options are those of `lasso`.

    Parameters
    ----------
    q
        1 is `lasso` and 2 is `ridge`. 0 charges `lam` for each coefficient, and is solved as
        `best_subset` is. Any other power penalises column by column. From 1 up the fit is the
        optimum; between 0 and 1 it is a local one, and its `optimal` is False.

    Examples
    --------
    >>> from lmsel import bridge, datasets
    >>> fit = bridge("y ~ .", datasets.load("diabetes"), q=0.5, lam=20)
    >>> fit.terms, fit.optimal
    (['bmi', 'ltg'], False)
    """
    q = check_number("q", q, 0, MAX_Q)
    if q not in (0, 1, 2):
        options["by_column"] = True
    alpha, power = (0.0, 1.0) if q == 2 else (1.0, q)
    return _fit(f"bridge (q = {q:g})", alpha, power, formula, data, **options)


def _fit(name: str, alpha: float, q: float, formula: object, data: Any, /, **options: Any) -> Fit:
    if unknown := options.keys() - PenaltyOptions.__optional_keys__:
        option = min(unknown)
        hint = _HINTS.get(option) or suggestion(option, PenaltyOptions.__optional_keys__)
        raise LmselError(f"{name} has no option {option!r}.{hint}")
    family = _read_family(options.pop("family", "gaussian"))
    lams, criterion = _read_lam(lam := options.pop("lam", None)), options.pop("criterion", "cv")
    check_choice("criterion", criterion, _CRITERIA)
    check_choice("rule", options.get("rule", "min"), CHOICE_RULES)
    building = {key: options.pop(key, None) for key in DataOptions.__optional_keys__}
    with serial_blas:
        design = build_design(formula, data, folds=options.get("folds"), **building)
        check_response(design, family)
        factors = _read_factors(options.pop("penalty_factor", None), design)
        standardize = check_flag("standardize", options.pop("standardize", True))
        by_column = check_flag("by_column", options.pop("by_column", False))
        shrinkage = Shrinkage(name, family, alpha, q, factors, standardize, by_column)
        grid = lams if np.ndim(lam) else None
        penalised = Penalised(shrinkage, grid) if q else Charges.of(shrinkage, design)
        if lams is not None and grid is None:
            return with_warnings(on_all_rows(penalised.at(float(lams[0]))(design)))
        if criterion != "cv":
            if not isinstance(penalised, Penalised):
                raise LmselError(f"For q = 0 use best_subset(criterion={criterion!r}).")
            if options.get("rule") == "1se":
                raise LmselError("rule='1se' needs standard errors, and so criterion='cv'.")
            if any(options.get(key) is not None for key in _FOR_VALIDATION):
                raise LmselError(f"{', '.join(_FOR_VALIDATION)} are for criterion='cv'.")
            is_refitted = shrinkage.is_linear and not design.rows.outcome.is_exchangeable
            if not (criterion == "LOOCV" and is_refitted):
                return with_warnings(on_all_rows(BestPenalty(penalised, criterion)(design)))
            options |= {"K": None, "seed": 0}  # the closed form leaves out single rows
        fit = tune(penalised, design, family, grid, **options)(design)
        if lams is not None and len(lams) > 1 and fit.lam == lams[-1] > 0:
            warn("The best penalty is the smallest in lam. Add smaller ones, or leave lam out.")
        return with_warnings(on_all_rows(fit))


def _read_family(choice: FamilyLike) -> Family:
    family = as_family(choice)
    if not family.convex:
        raise LmselError(
            f"A penalised fit needs a convex deviance with no bounds on the predictor, which "
            f"{family!r} lacks. Counts and positive responses have one with the log link, and "
            "proportions with the logit, probit or cloglog."
        )
    return family


def _read_lam(lam: Any) -> Floats | None:
    """Give the distinct penalties, from the largest down."""
    if lam is None:
        return None
    values = np.ravel(np.array(lam, dtype=object))
    if not 0 < len(values) <= MAX_GRID:
        raise LmselError(f"lam must hold from 1 to {MAX_GRID:,} values, not {len(values):,}.")
    return np.unique([check_number("lam", value) for value in values])[::-1].copy()


def _read_factors(given: Any, design: Design) -> dict[Term, float]:
    if given is None:
        return {}
    formula = design.formula
    terms = dict(zip(formula.labels, formula.terms, strict=True))
    if not isinstance(given, Mapping | pd.Series):
        if as_array(given, "penalty_factor").ndim != 1 or len(given) != len(terms):
            raise LmselError(
                "penalty_factor must be a dict by term, or one number for each of the "
                f"{counted(len(terms), 'term')}."
            )
        given = dict(zip(terms, given, strict=True))
    factors, known = {}, set(formula.terms)
    for key, value in given.items():
        label = str(key)
        term = terms.get(label) or terms.get(f"`{label}`") or frozenset(label.split(":"))
        if term not in known:
            hint = suggestion(label, terms)
            raise LmselError(f"penalty_factor names {label!r}, which is not a term.{hint}")
        factors[term] = check_number(f"The penalty_factor of {label}", value)
    return factors
