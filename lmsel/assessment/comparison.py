"""A table of fits against criteria, and the choice among them as a procedure."""

from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmsel.assessment.criteria import CHARGING, MAX_RERUNS
from lmsel.assessment.cross_validation import USUAL_K, cross_validate
from lmsel.assessment.labelling import Fits, labelled
from lmsel.assessment.metrics import METRICS, Metric, MetricLike
from lmsel.assessment.path import CHOICE_RULES, Path
from lmsel.assessment.scoreboard import (
    ALL_CRITERIA,
    BY_LOSS,
    ON_NEW_DATA,
    ComparisonOptions,
    Scoreboard,
)
from lmsel.design.building import local_table
from lmsel.design.design import Design
from lmsel.design.folds import DealtFolds, Folds, read_folds
from lmsel.display import TextTable, abridged
from lmsel.errors import SILENCED, LmselError, check_choice, check_flag, check_number, listing
from lmsel.formula.table import Table
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.comparability import share_rows
from lmsel.models.criteria import CRITERIA
from lmsel.models.fit import Fit, Procedure
from lmsel.models.selective.linearisation import cannot_adjust
from lmsel.models.unseen import check_unseen
from lmsel.numerics.arrays import Floats
from lmsel.numerics.seeds import Seed, draw_seeds
from lmsel.numerics.threads import serial_blas

_USUAL = ("MSE", "Cp", "GCV", "LOOCV", "AIC", "AICc", "BIC", "CV")
_CELLS_TO_REPEAT_UNASKED = 1_000_000


def compare(
    fits: Fits,
    *,
    criteria: str | Sequence[str] | None = None,
    newdata: Any = None,
    K: int | None = 10,
    loss: MetricLike | None = None,
    rule: str = "min",
    sigma2: float | None = None,
    reselect: bool = True,
    folds: Any = None,
    groups: Any = None,
    time: Any = None,
    stratify: Any = None,
    repeats: int = 1,
    new_levels: str = "error",
    check_overlap: bool = True,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Score several fits of one response, on the same rows, by several criteria.

    Parameters
    ----------
    fits
        A list of fits, or a dict whose keys label them. One that a search chose is scored on the
        rows of that search, if the others share them.
    criteria
        Any of ``"MSE"`` and ``"R2"`` (on the training rows), ``"adjR2"``, ``"Cp"``, ``"RCp"``,
        ``"GCV"``, ``"LOOCV"``, ``"AIC"``, ``"AICc"``, ``"BIC"``, ``"QAIC"``, ``"QAICc"``,
        ``"CV"``, ``"holdout"`` and ``"OSR2"``. The first is the default of ``best()``. If none are
        given, the usual ones that apply are shown, and ``best()`` goes by the holdout error, or
        else by CV.
    newdata
        Validation rows, for ``"holdout"`` and ``"OSR2"``.
    K, folds, groups, time, stratify, repeats, seed, n_jobs
        As for `cv_glm`. All fits meet the same folds, and repeat their own searches in each. The
        study design of one fit holds for them all.
    loss
        The loss of ``"CV"`` and ``"holdout"``. By default the deviance; or the squared error, if
        the fits' families have different deviances.
    rule
        With ``"1se"``, those two pick the fit with the fewest degrees of freedom among those
        whose difference from the best is within its own, paired, standard error.
    sigma2
        The noise variance in ``"Cp"`` and ``"RCp"``. By default, the largest model's estimate;
        or, if that rests on under 20 degrees of freedom, that of the fit with the least AICc.
    reselect
        Whether ``"LOOCV"``, ``"GCV"``, ``"Cp"`` and ``"RCp"`` charge each fit for its search.
    new_levels
        As for `predict`.
    check_overlap
        As for `confirm`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from lmsel import compare, datasets, lm
    >>> data = datasets.load("cholesterol")
    >>> fits = {d: lm(f"cholesterol.decrease ~ poly(compliance, {d})", data) for d in range(1, 9)}
    >>> compare(fits, criteria=["AIC", "BIC", "LOOCV"]).picks.to_dict()
    {'AIC': 3, 'BIC': 1, 'LOOCV': 3}
    """
    named = _in_one_study(labelled(fits), groups=groups, time=time, folds=folds)
    models = [fit.as_searched for fit in named.values()]
    if any(fit.regained_rows for fit in named.values()) and not share_rows(models):
        models = list(named.values())
    check_choice("rule", rule, CHOICE_RULES)
    wanted = _read_criteria(criteria, newdata is not None, rule)
    schemes: tuple[Folds[Any], ...] = ()
    if "CV" in wanted:
        layout = {"K": K, "folds": folds, "stratify": stratify}
        # A whole number is passed on as it is, so that cv_glm draws the same folds from it.
        seed = seed if isinstance(seed, int | np.integer) else draw_seeds(seed, 1)[0]
        schemes = tuple(
            read_folds(m.design.rows, m.design, **layout, repeats=repeats, seed=seed)
            for m in models
        )
    if loss is None:
        is_shared = all(fit.likelihood.scale == models[0].likelihood.scale for fit in models)
        loss = "deviance" if is_shared else "squared"
    rules = ComparisonOptions(
        Metric.of(loss, models[0].design, models[0].likelihood),
        schemes,
        None if newdata is None else local_table(newdata),
        new_levels,
        None if sigma2 is None else check_number("sigma2", sigma2),
        rule,
        check_flag("reselect", reselect),
    )
    board, leading = Scoreboard(models, rules, n_jobs), wanted[0]
    with serial_blas:
        if criteria is None:
            leading = "CV" if newdata is None else "holdout"
            wanted = [name for name in wanted if name == leading or _applies(name, board)]
        for name in wanted:
            if np.isnan(board[name]).all() and name in board.gaps:
                raise LmselError(board.gaps[name])
    if rules.newdata is not None:
        for fit in named.values() if check_flag("check_overlap", check_overlap) else ():
            check_unseen(fit.design, fit.procedure, rules.newdata)
        board.holdout.warn_of_lost_rows()
    candidates = {label: (fit.as_searched.design, fit.procedure) for label, fit in named.items()}
    return Comparison(Compared(candidates, rules, tuple(wanted), leading), board)


def _in_one_study(named: Mapping[Hashable, Fit], **given: Any) -> dict[Hashable, Fit]:
    """Give all the fits the study design that is given, or else the one that any of them has."""
    for role, codes in (("groups", "groups"), ("time", "time"), ("folds", "blocks")):
        rows = [fit.design.rows for fit in named.values()]
        declared = [r for r in rows if getattr(r.encoding.options, role) is not None]
        if given[role] is None and declared:
            given[role] = getattr(declared[0].encoding.options, role)
            first, *others = (getattr(r.outcome, codes) for r in declared)
            if role != "folds" and not all(np.array_equal(first, other) for other in others):
                raise LmselError(f"The fits differ in their {role}. Pass {role}= for them all.")
    return {label: fit.following(**given) for label, fit in named.items()}


def _read_criteria(criteria: str | Sequence[str] | None, has_newdata: bool, rule: str) -> list[str]:
    if criteria is None:
        return [*_USUAL, *ON_NEW_DATA * has_newdata]
    names = [criteria] if isinstance(criteria, str) or not np.iterable(criteria) else list(criteria)
    for name in names or [None]:  # type: ignore[list-item]
        check_choice("Each criterion", name, ALL_CRITERIA)
    if has_newdata and not {*names} & {*ON_NEW_DATA}:
        raise LmselError("newdata is for the criteria 'holdout' and 'OSR2'. Add one of them.")
    if rule == "1se" and not {*names} & {*BY_LOSS}:
        raise LmselError("rule='1se' needs a standard error. Add the criterion 'CV' or 'holdout'.")
    return list(dict.fromkeys(map(str, names)))


def _applies(criterion: str, board: Scoreboard) -> bool:
    """Tell whether a criterion that was not asked for is defined, and quick enough to show."""
    if criterion == "LOOCV" and board.rules.reselect:
        searched = (fit for fit in board.fits if fit.selected)
        if sum(fit.nobs * fit.procedure.searches(fit.design) for fit in searched) > MAX_RERUNS:
            return False
    return not board.obstacle(criterion) and not np.isnan(board[criterion]).all()


@dataclass(frozen=True, eq=False)
class Compared(Procedure):
    """Run every candidate's own procedure, and take the fit that a criterion prefers.

    A candidate keeps its design, since each may have its own offset, contrasts and columns.
    """

    candidates: Mapping[Hashable, tuple[Design, Procedure]]
    rules: ComparisonOptions
    criteria: tuple[str, ...]
    criterion: str

    @property
    def stages(self) -> list[Procedure]:
        return [procedure for _, procedure in self.candidates.values()]

    def survives(self, changes: Set[str]) -> bool:
        return changes <= {"subset", "groups", "time"}  # the candidates hold the rest

    def searches(self, design: Design) -> float:
        return super().searches(design) * (5 if self.criterion == "CV" else 0.5)

    def linearised(self, old: Likelihood, new: Likelihood) -> Procedure:
        if len({own.formula.offsets for own, _ in self.candidates.values()}) > 1:
            raise cannot_adjust("it chose among offsets")
        pairs = self.candidates.items()
        candidates = {label: (own, one.linearised(old, new)) for label, (own, one) in pairs}
        return replace(
            self, candidates=candidates, rules=replace(self.rules, loss=METRICS["deviance"])
        )

    def validation_tables(self) -> Iterator[Table]:
        if self.rules.newdata is not None and self.criterion in ON_NEW_DATA:
            yield self.rules.newdata
        yield from super().validation_tables()

    def widest(self, design: Design) -> Design:
        encoding = design.rows.encoding
        for own, procedure in self.candidates.values():
            theirs = own.rows.encoding
            if {*theirs.table.names} <= {*encoding.table.names} and (
                theirs.options.env.keys() <= encoding.options.env.keys()
            ):
                design = design.joined(procedure.widest(own).formula)
        return design

    def __call__(self, design: Design) -> Fit:
        first, *others = (own.local for own, _ in self.candidates.values())
        if not all(
            other.encoding.table.size == first.encoding.table.size
            and np.array_equal(other.positions, first.positions)
            for other in others
        ):
            raise LmselError(
                "The compared fits come from frames with different rows left out, so the "
                "comparison cannot be repeated. Fit them all on one frame."
            )
        fits = [procedure(_like(design, own)) for own, procedure in self.candidates.values()]
        return Comparison(self, Scoreboard(fits, self.rules)).preferred(self.criterion)


def _like(design: Design, own: Design) -> Design:
    """Give a candidate's own design, with the rows, response and study design of another."""
    outcome = design.rows.outcome
    if outcome.curvature is None:  # a working response brings its own weights
        shared = {name: getattr(outcome, name) for name in ("y", "groups", "time", "blocks")}
        outcome = replace(own.rows.outcome, **shared)
    rows = replace(own.local, outcome=outcome, chosen=design.local.chosen, pieces=())
    is_whole = np.array_equal(rows.positions, own.local.positions)
    return own.with_rows(rows if is_whole else rows.take(np.arange(rows.nobs)))


class Comparison(Path):
    """The result of `compare`: a row for each fit, and a column for each criterion.

    A fit taken by `best` remembers the comparison, so `cv_glm` repeats it in every fold.

    Examples
    --------
    >>> from lmsel import compare, datasets, lm
    >>> data = datasets.load("diabetes")
    >>> result = compare([lm("y ~ bmi", data), lm("y ~ bmi + age", data)], criteria="AIC")
    >>> result.table.round(2)
                   edf      AIC  delta_AIC  weight_AIC
    y ~ bmi          2  4914.04       2.41        0.23
    y ~ bmi + age    3  4911.62       0.00        0.77
    """

    kind = "comparison"
    search: Compared

    def __init__(self, search: Compared, board: Scoreboard) -> None:
        self.search, self._board = search, board
        self.criterion, self.criteria = search.criterion, list(search.criteria)
        self.chosen = board.pick(self.criterion)

    @property
    def picks(self) -> pd.Series:
        """The label of the fit that each criterion prefers."""
        labels = list(self.search.candidates)
        picked = [labels[self._board.pick(name)] for name in self.criteria]
        return pd.Series(picked, index=self.criteria, name="pick")

    @cached_property
    def error_of_choosing(self) -> float:
        """The error of choosing by CV and then fitting. The winner's own CV error is too low.

        It is found on first use, by repeating the whole comparison in each of up to ten folds.
        """
        board, position = self._board, self.best_position("CV")
        scheme = board.rules.schemes[position]
        if isinstance(scheme, DealtFolds):
            scheme = replace(scheme, K=min(scheme.K or USUAL_K, USUAL_K), repeats=1)
        fit = self._picked(position, "CV")
        with SILENCED.set(True):
            return cross_validate(scheme, fit, board.rules.loss).estimate

    def _winning_error(self) -> str:
        board = self._board
        winner = f"The chosen fit's CV error is {board['CV'][board.pick('CV')]:.6g}"
        cells = sum(fit.nobs * fit.procedure.widest(fit.design).width for fit in board.fits)
        if cells > _CELLS_TO_REPEAT_UNASKED and "error_of_choosing" not in vars(self):
            return f"{winner}, which choosing flatters. For a fair one, see .error_of_choosing."
        try:
            return f"{winner}; that of choosing and then fitting is {self.error_of_choosing:.6g}."
        except LmselError as error:
            return f"{winner}, which choosing flatters. The choice could not be repeated: {error}"

    def scores(self, criterion: str) -> Floats:
        if criterion in ALL_CRITERIA:
            return self._board[criterion].copy()
        return super().scores(criterion)

    def best_position(self, criterion: str) -> int:
        check_choice("criterion", criterion, ALL_CRITERIA)
        return self._board.pick(criterion)

    def _tabulate(self) -> pd.DataFrame:
        board = self._board
        columns: dict[str, Any] = {"edf": [fit.edf for fit in board.fits]}
        for name in self.criteria:
            columns[name] = board[name]
            if name in board.se:
                columns[f"{name}_se"] = board.se[name]
                if (paired := board.paired_se(name)) is not None:
                    columns[f"{name}_paired_se"] = paired
        for name in (
            name for name in self.criteria if name in CRITERIA and CRITERIA[name].by_likelihood
        ):
            least = np.nanmin(board[name])
            with np.errstate(invalid="ignore"):  # infinite scores tie with each other
                deltas = np.where(board[name] == least, 0, board[name] - least)
            support = np.exp(-deltas / 2)
            columns[f"delta_{name}"], columns[f"weight_{name}"] = (
                deltas,
                support / np.nansum(support),
            )
        return pd.DataFrame(columns, index=pd.Index(list(self.search.candidates)))

    def _fit_at(self, position: int) -> Fit:
        return self._board.fits[position]

    def _picked(self, position: int, rule: int | str) -> Fit:
        fit = self._fit_at(position).as_searched
        if isinstance(rule, int):  # a row that is asked for by name is just the caller's own fit
            return fit
        search = replace(self.search, criterion=rule)
        return fit.chosen_by(search, path=self)

    @property
    def notes(self) -> list[str]:
        """What a reader of the table must know."""
        board = self._board
        notes = [
            f"Where {name} is NaN: {board.gaps[name]}"
            for name in self.criteria
            if name in board.gaps
        ]
        loss = board.rules.loss
        is_plain = all(loss.is_rss(fit.likelihood) for fit in board.fits)
        if not is_plain and (by_loss := [name for name in self.criteria if name in BY_LOSS]):
            notes.append(f"The loss of {' and '.join(by_loss)} is {loss.name!r}.")
        honest = ("CV", *ON_NEW_DATA, *CHARGING * board.rules.reselect)
        blind = [name for name in self.criteria if name not in honest]
        if blind and any(fit.selected for fit in board.fits):
            notes.append(f"Fits that a search chose are flattered by {listing(blind)}. Go by CV.")
        return notes

    def _parts(self) -> Iterator[str | TextTable]:
        yield from super()._parts()
        by_label: dict[Hashable, list[Hashable]] = {}
        for name, label in self.picks.items():
            by_label.setdefault(label, []).append(name)
        yield "\n".join(
            f"Best by {listing(names, 20)}: {abridged(str(label))}"
            for label, names in by_label.items()
        )
        if "CV" in self.criteria and len(self) > 1:
            yield self._winning_error()
        yield from self.notes
