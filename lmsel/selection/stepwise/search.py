"""Stepwise search, with R's semantics."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmsel.assessment.metrics import MetricLike
from lmsel.design.building import widen
from lmsel.design.design import Design
from lmsel.errors import LmselError, check_choice, check_count, check_flag, check_number
from lmsel.models.criteria import CRITERIA, SEARCH_CRITERIA
from lmsel.models.estimate import Estimate
from lmsel.models.estimators import MaximumLikelihood
from lmsel.models.fit import Fit, Procedure, check_fit, with_warnings
from lmsel.models.fitting import on_all_rows
from lmsel.models.newton import Optimum
from lmsel.numerics.arrays import Floats
from lmsel.numerics.seeds import Seed
from lmsel.numerics.threads import serial_blas
from lmsel.selection.stepwise.path import StepPath, Tracer
from lmsel.selection.stepwise.position import Position
from lmsel.selection.stepwise.rules import ONLY, CrossValidated, LeastCriterion, Rule, Significance
from lmsel.selection.stepwise.scope import Scope, read_scope
from lmsel.selection.stepwise.shortcut import Retrace
from lmsel.selection.stepwise.walk import walk
from lmsel.selection.tuning import Tunable, tune

STEP_CRITERIA = (*SEARCH_CRITERIA, "LOOCV", "adjR2", "pvalue")
_GRID_SIZE = 50
_FIRST_FLOOR = 1.0  # half of AIC's penalty; the grid goes lower only if the data asks for it


@dataclass(frozen=True, eq=False)
class Stepwise(Tunable):
    """A stepwise search. If an `earlier` search chose the starting model, it is repeated too.

    In tuning, a fold follows all the penalties at once, and they share their common moves.
    """

    estimator: MaximumLikelihood
    scope: Scope
    earlier: Procedure | None = None
    criterion: str = "AIC"
    k: float = 2.0
    steps: int = 1000
    enter: float = 0.05
    remove: float = 0.10
    parameter = "k"

    @property
    def stages(self) -> list[Procedure]:
        return [] if self.earlier is None else [self.earlier]

    def widest(self, design: Design) -> Design:
        own = design.with_formula(self.scope.upper)
        return own if self.earlier is None else own.joined(super().widest(design).formula)

    def shortcut(self, design: Design, chosen: Design) -> Callable[[Floats], Floats] | None:
        if self.scope.forward or self.earlier or self.criterion not in CRITERIA:
            return None
        position = self.start(design)
        pool, rule = position.pool, self._rule(position)
        columns = pool.design.layout.find(chosen.layout)
        if pool.recodes or columns is None:
            return None
        _, stages, end = next(walk(position.copy(), rule, self.steps))
        if len(stages) > self.steps or not end.scorer.tableau.model[columns].all():
            return None
        assert isinstance(rule, LeastCriterion)
        return Retrace(position, rule, stages, columns)

    def _rule(self, position: Position) -> Rule:
        if (name := self.criterion) not in CRITERIA:
            return CrossValidated() if name == "LOOCV" else Significance(self.enter, self.remove)
        rule = LeastCriterion(name, position, np.array([self._penalty(position.nobs)]))
        rule.criterion.check(rule.base)
        return rule

    def _penalty(self, nobs: int) -> float:
        return math.log(nobs) if self.criterion == "BIC" else self.k

    def start(self, design: Design, known: Fit | None = None) -> Position:
        """Give the first position. `known` is the starting fit, if it is at hand."""
        scope = self.scope
        if self.earlier is not None and known is None:
            known = self.earlier(design)
            scope = scope.restarted(known.design)
        return Position(design, scope, self.estimator, known)

    @serial_blas
    def __call__(self, design: Design, known: Fit | None = None, *, trace: bool = False) -> Fit:
        position, name = self.start(design, known), self.criterion
        rule, k = self._rule(position), self._penalty(design.nobs)
        ending = next(walk(position, rule, self.steps, Tracer(rule) if trace else None))
        path = StepPath(self, position, ending.stages, name, k)
        chosen, scorer, start = path.final_design(), ending.position.scorer, None
        if (
            not scorer.is_exact
            and (columns := scorer.design.layout.find(chosen.layout)) is not None
        ):
            start = scorer.optimum().beta[columns]
        is_penalised = name == "Cp" or (name in CRITERIA and CRITERIA[name].by_likelihood)
        return self.estimator(chosen, start).chosen_by(
            self, path=path, k=k if is_penalised else None
        )

    def grid(self, design: Design) -> Floats:
        """Start from a penalty that no term can pay."""
        position = self.start(design)
        rule = LeastCriterion(self.criterion, position, np.zeros(1))
        rule.criterion.check(rule.base)
        charge = rule.charge()
        stay, worths = rule.standing(position, position.scorer, ONLY)[0][0], [math.log(design.nobs)]
        for adding in (True, False):
            if position.scope.forward if adding else position.scope.backward:
                places = position.addable() if adding else position.droppable()
                options = position.neighbours(places, adding=adding)
                options.trials.settle_all()
                df = np.maximum(np.abs(options.trials.rank - position.rank), 1)
                worths += (
                    np.abs(rule.scores(position, options, ONLY)[0] - stay) / (charge * df)
                ).tolist()
        return np.geomspace(max(1.1 * max(worths), 4.0), _FIRST_FLOOR, _GRID_SIZE)

    def extended(self, design: Design, grid: Floats, position: int) -> Floats | None:
        if position == len(grid) - 1 and grid[-1] > 0:
            lower = grid[-1] * np.geomspace(0.8, 0.05, 12)
            return np.concatenate([grid, lower, [0.0] * int(lower[-1] < 0.01)])
        if position == 0 and self._could_be_simpler(design, grid[0]):
            return np.concatenate([grid[0] * np.geomspace(20, 1.25, 12), grid])
        return None

    def _could_be_simpler(self, design: Design, k: float) -> bool:
        return bool(np.diff(self.trace(design, np.array([1e3 * k, k])).beta, axis=0).any())

    def trace(self, design: Design, grid: Floats) -> Estimate:
        position = self.start(design)
        optima: dict[int, Optimum] = {}
        for ending in walk(position, LeastCriterion(self.criterion, position, grid), self.steps):
            optima |= dict.fromkeys(
                ending.variants.tolist(), ending.position.scorer.optimum(precise=True)
            )
        return Estimate.stacked(position.pool.design, [optima[k] for k in range(len(grid))])


def prepare(fit: Fit, scope: Any, direction: str | None) -> tuple[Stepwise, Design]:
    """Give the plain search from a fit, and the rows on which all its models can be compared."""
    if not isinstance(estimator := check_fit(fit).estimator, MaximumLikelihood):
        raise LmselError(
            "Terms are added to and dropped from an lm or glm fit, not a penalised one."
        )
    terms = read_scope(fit.design, scope, direction)
    search = Stepwise(estimator, terms, fit.procedure if fit.selected else None)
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
    groups: Any = None,
    time: Any = None,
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
        ``"QAIC"``, ``"QAICc"``, ``"adjR2"`` or ``"pvalue"``.
    steps
        The most moves to make.
    trace
        Print every step's candidates.
    enter, remove
        For ``"pvalue"``: a term joins below `enter` and leaves above `remove`.
    groups, time
        As for `lm`. By default the fit's own.

    Returns
    -------
    Fit
        The chosen model, on every row that its terms allow. Its `path` holds the moves, made on
        the rows that are complete for the whole scope. `cv_glm` repeats the search.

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
    fit = check_fit(fit).as_searched.following(groups=groups, time=time)
    search, design = prepare(fit, scope, direction)
    search = replace(
        search,
        criterion=criterion,
        k=k,
        steps=check_count("steps", steps, least=0),
        enter=enter,
        remove=remove,
    )
    return with_warnings(on_all_rows(search(design, fit, trace=trace)))


def cv_step(
    fit: Fit,
    scope: Any = None,
    *,
    direction: str = "forward",
    k: Any = None,
    K: int = 10,
    folds: Any = None,
    groups: Any = None,
    time: Any = None,
    stratify: Any = None,
    validation: Any = None,
    check_overlap: bool = True,
    loss: MetricLike = "deviance",
    rule: str = "min",
    steps: int = 1000,
    seed: Seed = None,
) -> Fit:
    """Search stepwise with the penalty per coefficient tuned, then refit on all the rows.

    The criterion is n log(SSE / n) + k m for m coefficients; for a glm, that of `step`. For a quasi
    family it is deviance / dispersion + k m, at the dispersion of the largest model.

    Parameters
    ----------
    fit, scope, direction, steps
        As for `step`.
    k
        The penalties to try. By default 50, from one that admits no term down to 1; the grid
        grows if the best lies at one of its ends.
    K, folds, groups, time, stratify, loss, seed
        As for `cv_glm`, but the loss is the deviance by default. The result keeps
        `folds`, `groups` and `time`.
    validation
        A frame to score the penalties on, in place of folds.
    check_overlap
        Whether to refuse training rows in `validation`, as `confirm` does.
    rule
        ``"min"`` for the least error, or ``"1se"`` for the largest penalty within one standard
        error of it.

    Returns
    -------
    Fit
        With the chosen penalty in `k`, the error curve in `tuning` and the moves in `path`. The
        curve's minimum is optimistic: for an honest error, pass the fit to `cv_glm`.

    Examples
    --------
    >>> from lmsel import cv_step, datasets, lm
    >>> fit = cv_step(lm("y ~ 1", datasets.load("diabetes")), "~ .", rule="1se", seed=1)
    >>> fit.terms[:2], len(fit.tuning.table) >= 50
    (['bmi', 'ltg'], True)
    """
    fit = check_fit(fit).as_searched.following(groups=groups, time=time, folds=folds)
    search, design = prepare(fit, scope, direction)
    given = None
    if k is not None:
        given = np.unique([check_number("k", value) for value in np.array(k, object).flat])[::-1]
        if not len(given):
            raise LmselError("k must hold at least one penalty.")
    criterion = "Cp" if fit.likelihood.quasi else "AIC"
    search = replace(search, criterion=criterion, steps=check_count("steps", steps, least=0))
    folding = {"K": K, "folds": folds, "stratify": stratify, "seed": seed}
    tuned = tune(
        search,
        design,
        fit.likelihood,
        given,
        validation=validation,
        check_overlap=check_overlap,
        loss=loss,
        rule=rule,
        **folding,
    )
    return with_warnings(on_all_rows(tuned(design)))
