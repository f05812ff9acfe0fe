"""Exact best subsets: `regsubsets` and `best_subset`."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmsel.assessment.metrics import MetricLike
from lmsel.assessment.path import CHOICE_RULES, Path
from lmsel.design.building import build_design
from lmsel.design.design import Design
from lmsel.design.folds import Folds
from lmsel.errors import LmselError, check_choice, check_count, check_number, suggestion, warn
from lmsel.formula.nodes import Name
from lmsel.formula.terms import Formula, Term, read_formula
from lmsel.likelihoods.families import FamilyLike, as_family
from lmsel.models.criteria import CRITERIA, SEARCH_CRITERIA
from lmsel.models.estimate import Estimate
from lmsel.models.estimators import MaximumLikelihood, estimator_for
from lmsel.models.fit import Fit, Procedure, with_warnings
from lmsel.models.fitting import check_response, on_all_rows
from lmsel.numerics.arrays import Floats
from lmsel.numerics.seeds import Seed
from lmsel.numerics.subsets.search import UNLIMITED, Limit
from lmsel.numerics.threads import serial_blas
from lmsel.selection.subsets.path import PathAroundBest, SubsetPath
from lmsel.selection.subsets.problem import SubsetProblem
from lmsel.selection.tuning import Tunable, tune

MAX_NBEST = 10_000
DEFAULT_WORK = 6e11  # about a minute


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
    groups: Any = None,
    time: Any = None,
    contrasts: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Path:
    """Find the best models of each size, by branch and bound.

    A model's size is its number of terms. A term's columns stay together, and an interaction
    comes only with its margins.

    Parameters
    ----------
    formula, data, weights, subset, groups, time, contrasts, env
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
        Seconds after which the search stops and gives the best that it has found, which is never
        worse than what `step` finds. By default it stops, with a warning, after a fixed amount of
        work: about a minute, but counted, so the result repeats. ``math.inf`` runs to the proof.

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
            formula,
            data,
            weights=weights,
            subset=subset,
            groups=groups,
            time=time,
            contrasts=contrasts,
            env=env,
        )
        search = EachSize.of(design, family, force_in, nvmax, _read_limit(time_limit))
        path = replace(search, nbest=nbest).path(design)
    _warn_if_stopped(path, search.limit)
    return path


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
    stratify: Any = None,
    validation: Any = None,
    check_overlap: bool = True,
    loss: MetricLike = "deviance",
    rule: str = "min",
    seed: Seed = None,
    weights: Any = None,
    subset: Any = None,
    groups: Any = None,
    time: Any = None,
    contrasts: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Find the one subset of terms that a criterion prefers, and prove it.

    Parameters
    ----------
    formula, data, nvmax, force_in, family, time_limit
        As for `regsubsets`.
    weights, subset, groups, time, contrasts, env
        As for `lm`.
    criterion
        ``"AIC"``, ``"BIC"``, ``"AICc"``, ``"Cp"``, ``"GCV"``, ``"QAIC"``, ``"QAICc"``; or
        ``"cv"``, which chooses the size by cross-validation and repeats the search in each fold.
    k
        The penalty per parameter, in place of AIC's 2 or BIC's log(n).
    sigma2
        The noise variance for Cp. By default that of the model with every term.
    K, folds, stratify, validation, check_overlap, loss, rule, seed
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
    check_choice("criterion", criterion, (*SEARCH_CRITERIA, "cv"))
    settings = {}
    if k is not None:
        if criterion not in ("AIC", "BIC"):
            raise LmselError(f"k replaces the penalty of AIC or BIC, not that of {criterion}.")
        criterion, settings["k"] = "AIC", check_number("k", k)
    if sigma2 is not None:
        if criterion != "Cp":
            raise LmselError("sigma2 is for criterion='Cp'.")
        settings["sigma2"] = check_number("sigma2", sigma2)
    check_choice("rule", rule, CHOICE_RULES)
    given = any(option is not None for option in (folds, stratify, validation))
    if criterion != "cv" and (given or (str(loss), rule) != ("deviance", "min")):
        raise LmselError("folds, stratify, validation, loss and rule are for criterion='cv'.")
    with serial_blas:
        design = build_design(
            formula,
            data,
            weights=weights,
            subset=subset,
            groups=groups,
            time=time,
            contrasts=contrasts,
            env=env,
            folds=folds,
        )
        search = EachSize.of(design, family, force_in, nvmax, _read_limit(time_limit))
        if criterion != "cv":
            return _finished(BestSubset(search, criterion, settings)(design), search.limit)
        folding = {"K": K, "folds": folds, "stratify": stratify, "seed": seed}
        likelihood = search.estimator.likelihood
        tuned = tune(
            search,
            design,
            likelihood,
            None,
            validation=validation,
            check_overlap=check_overlap,
            loss=loss,
            rule=rule,
            **folding,
        )
        source = tuned.source
        rounds = source.splits(design, by_span=True) if isinstance(source, Folds) else [[None]]
        search = replace(search, limit=search.limit.shared(1 + sum(map(len, rounds))))
        return _finished(replace(tuned, procedure=search)(design), search.limit)


def _read_limit(time_limit: float | None) -> Limit:
    if time_limit is None:
        return Limit(work=DEFAULT_WORK)
    is_endless = isinstance(time_limit, float) and time_limit == math.inf
    return UNLIMITED if is_endless else Limit(check_number("time_limit", time_limit))


def _finished(fit: Fit, limit: Limit) -> Fit:
    assert isinstance(fit.path, SubsetPath)
    _warn_if_stopped(fit.path, limit)
    return with_warnings(on_all_rows(fit))


def _warn_if_stopped(path: SubsetPath, limit: Limit) -> None:
    if path.outcome.work >= limit.work and any(path.outcome.gaps):
        warn(
            "The search stopped before it proved its result, which is no worse than a stepwise "
            "search's. Give time_limit in seconds to search on, or math.inf to run to the proof."
        )


@dataclass(frozen=True)
class EachSize(Tunable):
    """Find the best models of each size. The fit is that of one `size`, by default the least."""

    formula: Formula
    estimator: MaximumLikelihood
    forced: frozenset[Term]
    nvmax: int | None
    limit: Limit
    nbest: int = 1
    size: float = 0
    parameter = "size"

    @classmethod
    def of(
        cls,
        design: Design,
        family: FamilyLike,
        force_in: object,
        nvmax: int | None = None,
        limit: Limit = UNLIMITED,
    ) -> EachSize:
        """Read the user's options."""
        search = cls(
            design.formula,
            estimator_for(as_family(family), as_glm=False),
            _forced_terms(design.formula, force_in),
            None if nvmax is None else check_count("nvmax", nvmax, 0),
            limit,
        )
        check_response(design, search.estimator.likelihood)
        is_wide = nvmax is None and design.width > design.nobs
        if is_wide and len(search.on(design).space.triangle.independent) == design.nobs:
            raise LmselError(
                f"There are more columns ({design.width:,}) than rows ({design.nobs:,}), so large "
                "subsets fit perfectly. Give nvmax, the most terms that a model may have."
            )
        return search

    def widest(self, design: Design) -> Design:
        return design.with_formula(self.formula)

    def searches(self, design: Design) -> float:
        return float(2 ** (min(max(design.width - 24, 0), 400) / 4))

    def on(self, design: Design) -> SubsetProblem:
        """Pose the search on a design's rows."""
        return SubsetProblem(self.widest(design), self.estimator, self.forced, self.nvmax)

    def path(self, design: Design) -> SubsetPath:
        problem = self.on(design)
        return SubsetPath(self, problem, problem.best_of_each_size(self.nbest, self.limit))

    def __call__(self, design: Design) -> Fit:
        path = self.path(design)
        model, gap = path.at_size(self.size)
        optimal = not any(path.outcome.gaps)  # an unproved size could have displaced this one
        return path.problem.fit(model.terms).chosen_by(self, path=path, optimal=optimal, gap=gap)

    def grid(self, design: Design) -> Floats:
        space = self.on(design).space
        return np.arange(len(space.forced), space.max_terms + 1, dtype=float)

    def trace(self, design: Design, grid: Floats) -> Estimate:
        path = self.path(design)
        return path.problem.estimate([path.at_size(size)[0].terms for size in grid])


@dataclass(frozen=True)
class BestSubset(Procedure):
    """Find the model that a criterion prefers. `settings` has AIC's penalty or Cp's variance."""

    search: EachSize
    criterion: str
    settings: Mapping[str, float]

    @property
    def stages(self) -> list[Procedure]:
        return [self.search]

    def __call__(self, design: Design) -> Fit:
        problem, limit = self.search.on(design), self.search.limit
        base = problem.estimator.baseline(problem.design, **self.settings)
        CRITERIA[self.criterion].check(base)
        outcome = problem.best_by_name(self.criterion, base, limit)
        path = PathAroundBest(self, problem, outcome, self.criterion, base, limit)
        k = {"AIC": float(base.k), "BIC": math.log(design.nobs)}.get(self.criterion)
        return path.chosen_fit().chosen_by(self, path=path, k=k)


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
