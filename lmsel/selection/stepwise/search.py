"""Stepwise search, with R's semantics."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmsel.errors import LmselError, check_choice, check_count, check_flag, check_number
from lmsel.formula.building import widen
from lmsel.formula.design import Design
from lmsel.models.families import Family
from lmsel.models.fit import Fit
from lmsel.models.fitting import announced, check_fit
from lmsel.models.generalised import MaximumLikelihood
from lmsel.models.likelihood import check_likelihood
from lmsel.models.linear import LeastSquares
from lmsel.models.procedure import Procedure
from lmsel.numerics.threads import serial_blas
from lmsel.selection.stepwise.path import StepPath, Tracer
from lmsel.selection.stepwise.position import Position
from lmsel.selection.stepwise.rules import CrossValidated, Error, Information, Rule, Significance
from lmsel.selection.stepwise.scope import Scope, read_scope
from lmsel.selection.stepwise.walk import walk

_BY_LIKELIHOOD = ("AIC", "BIC", "AICc")
STEP_CRITERIA = (*_BY_LIKELIHOOD, "Cp", "GCV", "LOOCV", "adjR2", "pvalue")


@dataclass(frozen=True, eq=False)
class Stepwise(Procedure):
    """A stepwise search. If an `earlier` search chose the starting model, it is repeated too."""

    estimator: Procedure
    scope: Scope
    earlier: Procedure | None = None
    criterion: str = "AIC"
    k: float = 2.0
    steps: int = 1000
    enter: float = 0.05
    remove: float = 0.10

    @property
    def family(self) -> Family:
        return self.estimator.family

    def reach(self, design: Design) -> Design:
        upper = self.scope.upper
        if self.earlier is not None:
            other = self.earlier.reach(design).formula
            upper = upper.with_terms(dict.fromkeys([*upper.terms, *other.terms]), other)
        return design.with_formula(upper)

    def start(self, design: Design, known: Fit | None = None) -> Position:
        """Give the first position. `known` is the starting fit, if it is at hand."""
        scope = self.scope
        if self.earlier is not None and known is None:
            known = self.earlier(design)
            scope = scope.restarted(known.design)
        return Position(design, scope, self.estimator, known)

    def __call__(self, design: Design, known: Fit | None = None, *, trace: bool = False) -> Fit:
        with serial_blas:
            position = self.start(design, known)
            k = math.log(design.nobs) if self.criterion == "BIC" else self.k
            rule = self._rule(position, k)
            ending = next(walk(position, rule, self.steps, Tracer(rule) if trace else None))
            path = StepPath(self, design, position.scope, ending.stages, k)
            chosen = path.final_design()
            if isinstance(self.estimator, MaximumLikelihood):
                columns = position.pool.design.layout.find(chosen.layout)
                fit: Fit = self.estimator(chosen, ending.position.scorer.coefficients[columns])
            else:
                fit = self.estimator(chosen)
            return fit.chosen_by(self, path=path, k=k if self.criterion in _BY_LIKELIHOOD else None)

    def _rule(self, position: Position, k: float) -> Rule:
        if self.criterion in _BY_LIKELIHOOD:
            return Information(
                self.criterion, np.array([k]), position, corrected=self.criterion == "AICc"
            )
        if self.criterion == "pvalue":
            return Significance(self.enter, self.remove)
        return (
            CrossValidated(position)
            if self.criterion == "LOOCV"
            else Error(self.criterion, position)
        )


def prepare(fit: Fit, scope: Any, direction: str | None) -> tuple[Stepwise, Design]:
    """Give the plain search from a fit, and the rows on which all its models can be compared."""
    if not isinstance(check_fit(fit).estimator, LeastSquares | MaximumLikelihood):
        raise LmselError(
            "Terms are added to and dropped from an lm or glm fit, not a penalised one."
        )
    terms = read_scope(fit.design, scope, direction)
    search = Stepwise(fit.estimator, terms, fit.procedure if fit.selected else None)
    return search, fit.design if terms.upper is terms.start else widen(fit.design, terms.upper)


def step(
    fit: Fit,
    scope: Any = None,
    *,
    direction: str | None = None,
    k: float = 2,
    criterion: str | None = None,
    steps: int = 1000,
    trace: bool = False,
    enter: float = 0.05,
    remove: float = 0.10,
) -> Fit:
    """Choose a model by adding and dropping one term at a time, as R's ``step`` does.

    Parameters
    ----------
    fit
        The starting `lm` or `glm` fit.
    scope
        The largest model, as a formula; or ``{"lower": ..., "upper": ...}``. A dot stands for the
        fit's terms or, if it has none, for every other column. By default, the fit's own terms.
    direction
        ``"both"``, ``"backward"`` or ``"forward"``. The default is ``"both"`` with a scope, and
        ``"backward"`` without.
    k
        The penalty per coefficient of ``"AIC"``.
    criterion
        ``"AIC"`` (the default), ``"BIC"``, ``"AICc"``, ``"Cp"``, ``"GCV"``, ``"LOOCV"``,
        ``"adjR2"`` or ``"pvalue"``.
    steps
        The most moves to make.
    trace
        Print every step's candidates.
    enter, remove
        For ``"pvalue"``: a term joins below `enter` and leaves above `remove`.

    Returns
    -------
    Fit
        The chosen model. Its `path` holds the moves, and `cv_glm` repeats the search.

    Examples
    --------
    >>> from lmsel import datasets, lm, step
    >>> step(lm("y ~ .", datasets.load("diabetes")), criterion="BIC").formula
    'y ~ sex + bmi + map + tc + ldl + ltg'
    """
    criterion = "AIC" if criterion is None else criterion
    check_choice("criterion", criterion, STEP_CRITERIA)
    k, trace = check_number("k", k), check_flag("trace", trace)
    enter = check_number("enter", enter, 1e-300, 1)
    remove = check_number("remove", remove, 1e-300, 1)
    if k != 2 and criterion != "AIC":
        raise LmselError(f"k is the penalty of AIC, and cannot be combined with {criterion!r}.")
    if criterion != "pvalue" and (enter, remove) != (0.05, 0.10):
        raise LmselError("enter and remove apply only with criterion='pvalue'.")
    search, design = prepare(fit, scope, direction)
    if criterion in _BY_LIKELIHOOD:
        check_likelihood(fit.family)
    search = replace(
        search,
        criterion=criterion,
        k=k,
        steps=check_count("steps", steps, least=0),
        enter=enter,
        remove=remove,
    )
    return announced(search(design, fit, trace=trace))
