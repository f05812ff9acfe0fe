"""Exact best subsets: `regsubsets` and `best_subset`."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmsel.assessment.folds import Folds
from lmsel.assessment.losses import LossLike
from lmsel.assessment.path import CHOICE_RULES, Path
from lmsel.errors import LmselError, check_choice, check_count, check_number, suggestion
from lmsel.formula.building import build_design
from lmsel.formula.design import Design
from lmsel.formula.nodes import Name
from lmsel.formula.terms import Formula, Term, read_formula
from lmsel.models.families import Family, FamilyLike, as_family
from lmsel.models.fit import Fit
from lmsel.models.fitting import announced, check_response
from lmsel.models.procedure import Procedure
from lmsel.numerics.arrays import Floats
from lmsel.numerics.seeds import Seed
from lmsel.numerics.threads import serial_blas
from lmsel.selection.subsets.path import PathAroundBest, SubsetPath
from lmsel.selection.subsets.problem import SubsetProblem
from lmsel.selection.tuning import Candidates, Tuned, Validation

MAX_NBEST = 10_000


def regsubsets(
    formula: object,
    data: Any,
    *,
    nvmax: int | None = None,
    nbest: int = 1,
    force_in: str | Iterable[str] = (),
    family: FamilyLike = "gaussian",
    time_limit: float | None = None,
    weights: Any = None,
    subset: Any = None,
    contrasts: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Path:
    """Find the best models of each size, by branch and bound.

    A model's size is its number of terms. A term's columns stay together, and an interaction
    comes only with its margins.

    Parameters
    ----------
    formula, data, weights, subset, contrasts, env
        As for `lm`. The formula holds every term that may be chosen.
    nvmax
        The largest size, forced terms included. Needed when columns outnumber rows.
    nbest
        How many models of each size to keep.
    force_in
        Terms that every model has: a list of labels, or text such as ``"age + sex"``.
    family
        As for `glm`. Models are ranked by deviance.
    time_limit
        Seconds after which the search stops and gives the best that it has found.

    Returns
    -------
    Path
        Its table has `size`, `terms`, `df` (the rank), `rss` (the deviance), `optimal`, `gap`
        (how much less `rss` an unexplored model might have) and the criteria.

    Examples
    --------
    >>> from lmsel import datasets, regsubsets
    >>> path = regsubsets("y ~ .", datasets.load("diabetes"))
    >>> path.table["terms"][3]
    ('bmi', 'map', 'ltg')
    >>> path.best("BIC").terms
    ['sex', 'bmi', 'map', 'hdl', 'ltg']
    """
    nbest = check_count("nbest", nbest)
    if nbest > MAX_NBEST:
        raise LmselError(f"nbest is past the limit of {MAX_NBEST:,}.")
    with serial_blas:
        design = build_design(
            formula, data, weights=weights, subset=subset, contrasts=contrasts, env=env
        )
        scope = SubsetScope.of(design, family, force_in, nvmax, time_limit)
        return EachSize(scope, nbest).trace(design)


def best_subset(
    formula: object,
    data: Any,
    *,
    criterion: str = "BIC",
    k: float | None = None,
    sigma2: float | None = None,
    nvmax: int | None = None,
    force_in: str | Iterable[str] = (),
    family: FamilyLike = "gaussian",
    time_limit: float | None = None,
    K: int | None = 10,
    folds: Any = None,
    groups: Any = None,
    stratify: Any = None,
    validation: Any = None,
    loss: LossLike = "deviance",
    rule: str = "min",
    seed: Seed = None,
    weights: Any = None,
    subset: Any = None,
    contrasts: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Find the one subset of terms that a criterion prefers, and prove it.

    Parameters
    ----------
    formula, data, nvmax, force_in, family, time_limit, weights, subset, contrasts, env
        As for `regsubsets`.
    criterion
        ``"AIC"``, ``"BIC"``, ``"AICc"``, ``"Cp"``, ``"GCV"``; or ``"cv"``, which chooses the size
        by cross-validation and repeats the search in each fold.
    k
        The penalty per parameter, in place of AIC's 2 or BIC's log(n).
    sigma2
        The noise variance for Cp. By default that of the model with every term.
    K, folds, groups, stratify, validation, loss, rule, seed
        For ``"cv"``, as for `cv_step`.

    Returns
    -------
    Fit
        `optimal` says whether the optimum is proved. If not, no model's criterion is more than
        `gap` below this one's. With ``"cv"``, `tuning` holds the curve and `gap` is in deviance.

    Examples
    --------
    >>> from lmsel import best_subset, datasets
    >>> fit = best_subset("y ~ .", datasets.load("diabetes"))
    >>> fit.terms, fit.optimal
    (['sex', 'bmi', 'map', 'hdl', 'ltg'], True)
    """
    check_choice("criterion", criterion, ("AIC", "BIC", "AICc", "Cp", "GCV", "cv"))
    setting = None
    if k is not None:
        if criterion not in ("AIC", "BIC"):
            raise LmselError(f"k replaces the penalty of AIC or BIC, not that of {criterion}.")
        setting = check_number("k", k)
    if sigma2 is not None:
        if criterion != "Cp":
            raise LmselError("sigma2 is for criterion='Cp'.")
        setting = check_number("sigma2", sigma2)
    check_choice("rule", rule, CHOICE_RULES)
    given = any(option is not None for option in (folds, groups, stratify, validation))
    if criterion != "cv" and (given or (str(loss), rule) != ("deviance", "min")):
        raise LmselError(
            "folds, groups, stratify, validation, loss and rule are for criterion='cv'."
        )
    with serial_blas:
        design = build_design(
            formula, data, weights=weights, subset=subset, contrasts=contrasts, env=env
        )
        scope = SubsetScope.of(design, family, force_in, nvmax, time_limit)
        if criterion != "cv":
            return announced(ByCriterion(scope, criterion, setting)(design))
        scoring = Validation.of(
            design,
            scope.family,
            K=K,
            folds=folds,
            groups=groups,
            stratify=stratify,
            validation=validation,
            loss=loss,
            rule=rule,
            seed=seed,
        )
        source = scoring.source
        searches = 1 + (sum(map(len, source.splits(design))) if isinstance(source, Folds) else 1)
        tuned = Tuned(Sizes(replace(scope, time_limit=scope.time_limit / searches)), scoring)
        tuned.warn_of_absent_levels(design)
        return announced(tuned(design))


@dataclass(frozen=True)
class SubsetScope:
    """What a search may choose from, and for how long."""

    formula: Formula
    family: Family
    forced: frozenset[Term]
    nvmax: int | None
    time_limit: float

    @classmethod
    def of(
        cls,
        design: Design,
        family: FamilyLike,
        force_in: object,
        nvmax: int | None,
        time_limit: float | None,
    ) -> SubsetScope:
        """Read the user's options."""
        scope = cls(
            design.formula,
            as_family(family),
            _forced_terms(design.formula, force_in),
            None if nvmax is None else check_count("nvmax", nvmax, 0),
            math.inf if time_limit is None else check_number("time_limit", time_limit),
        )
        check_response(design, scope.family)
        is_wide = nvmax is None and design.width > design.nobs
        if is_wide and len(scope.on(design).space.triangle.independent) == design.nobs:
            raise LmselError(
                f"There are more columns ({design.width:,}) than rows ({design.nobs:,}), so large "
                "subsets fit perfectly. Give nvmax, the most terms that a model may have."
            )
        return scope

    def on(self, design: Design) -> SubsetProblem:
        """Pose the search on a design's rows."""
        wide = design.with_formula(self.formula)
        return SubsetProblem(wide, self.family, self.forced, self.nvmax)


def _forced_terms(formula: Formula, force_in: object) -> frozenset[Term]:
    if force_in is None:
        return frozenset()
    known = dict(zip(formula.labels, formula.terms, strict=True))
    many = np.iterable(force_in) and not isinstance(force_in, str)
    forced: set[Term] = set()
    for text in force_in if many else [force_in]:  # type: ignore[attr-defined]
        if not isinstance(text, str):
            raise LmselError(f"force_in takes the labels of terms, such as 'age', not {text!r}.")
        if term := known.get(text) or known.get(Name.of(text).text):
            forced.add(term)
            continue
        named = read_formula(text if "~" in text else f"~ {text}", (), formula)
        for term, label in zip(named.terms, named.labels, strict=True):
            if term not in formula.terms:
                raise LmselError(
                    f"force_in names {label}, which is not a term of the formula."
                    + suggestion(label, known)
                )
        forced.update(named.terms)
    return frozenset(forced)


@dataclass(frozen=True)
class _Search(Procedure):
    scope: SubsetScope

    @property
    def family(self) -> Family:
        return self.scope.family

    def reach(self, design: Design) -> Design:
        return design.with_formula(self.scope.formula)


@dataclass(frozen=True)
class EachSize(_Search):
    """Find the best models of each size. The fit is the smallest, and serves to hold the path."""

    nbest: int = 1

    def trace(self, design: Design) -> SubsetPath:
        problem = self.scope.on(design)
        outcome = problem.best_of_each_size(self.nbest, self.scope.time_limit)
        return SubsetPath(self, problem, outcome)

    def __call__(self, design: Design) -> Fit:
        path = self.trace(design)
        return path.problem.fit(path.problem.space.forced).chosen_by(self, path=path)


@dataclass(frozen=True)
class ByCriterion(_Search):
    """Find the model that a criterion prefers. `setting` is AIC's penalty or Cp's variance."""

    criterion: str
    setting: float | None

    def __call__(self, design: Design) -> Fit:
        problem, name, setting, k = self.scope.on(design), self.criterion, self.setting, None
        if name == "Cp" and setting is None and math.isnan(problem.dispersion):
            raise LmselError(
                "The model with every term leaves no residual, so Cp has no estimate of the noise "
                "variance. Give sigma2."
            )
        if name not in ("Cp", "GCV"):
            if self.family.quasi:
                raise LmselError(
                    f"The {self.family.name} family has no likelihood, and so no {name}. "
                    "Use criterion='Cp', 'GCV' or 'cv'."
                )
            k = {"AIC": 2.0, "BIC": math.log(design.nobs)}.get(name) if setting is None else setting
        outcome = problem.best_by(
            lambda deviance, rank: problem.scores(name, deviance, rank, setting),
            self.scope.time_limit,
        )
        path = PathAroundBest(self, problem, outcome, name, setting, self.scope.time_limit)
        return path.chosen_fit().chosen_by(self, path=path, k=k)


@dataclass(frozen=True)
class Sizes(Candidates):
    """The best model of each size, for tuning."""

    scope: SubsetScope
    parameter = "size"
    unpenalised = True

    @property
    def family(self) -> Family:
        return self.scope.family

    def reach(self, design: Design) -> Design:
        return design.with_formula(self.scope.formula)

    def grid(self, design: Design) -> Floats:
        space = self.scope.on(design).space
        return np.arange(len(space.forced), space.max_terms + 1, dtype=float)

    def _trace(self, design: Design, grid: Floats) -> tuple[SubsetPath, list[int]]:
        """Search, and find the row for each size; rows that allow no such size give a smaller."""
        path = EachSize(self.scope).trace(design)
        sizes = [len(model.terms) for model in path.outcome.models]
        return path, (np.searchsorted(sizes, grid, side="right") - 1).tolist()

    def coefficients(self, design: Design, grid: Floats) -> tuple[Design, Floats]:
        path, rows = self._trace(design, grid)
        problem = path.problem
        betas = [problem.coefficients(path.outcome.models[row].terms) for row in rows]
        return problem.pool, np.column_stack(betas)

    def fit(self, design: Design, value: float) -> Fit:
        path, (row,) = self._trace(design, np.array([value]))
        gap, fit = path.outcome.gaps[row], path.problem.fit(path.outcome.models[row].terms)
        return fit.chosen_by(fit.estimator, path=path, optimal=gap == 0, gap=gap)
