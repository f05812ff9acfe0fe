"""Every criterion, measured in the same way for several fits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lmsel.assessment.criteria import FIT_CRITERIA, is_maximised, scorer_among
from lmsel.assessment.cross_validation import cross_validate
from lmsel.assessment.holdout import Holdout
from lmsel.assessment.metrics import METRICS, Metric, UnitLosses
from lmsel.design.folds import Folds
from lmsel.errors import LmselError
from lmsel.formula.table import Table
from lmsel.models.comparability import check_comparable
from lmsel.models.criteria import CRITERIA, best_of
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Floats
from lmsel.progress import tracked

BY_LOSS = ("CV", "holdout")
ON_NEW_DATA = ("holdout", "OSR2")
ALL_CRITERIA = (*FIT_CRITERIA, "CV", *ON_NEW_DATA)


def _why_incomparable(fits: Sequence[Fit], *, by_likelihood: bool) -> str | None:
    try:
        check_comparable(fits, by_likelihood=by_likelihood)
    except LmselError as error:
        return str(error)
    return None


@dataclass(frozen=True, eq=False)
class ComparisonOptions:
    """The options of `compare`. Each fit has its own copy of the folds, by row of its table."""

    loss: Metric
    schemes: tuple[Folds[Any], ...]
    newdata: Table | None
    new_levels: str
    sigma2: float | None
    rule: str
    reselect: bool


class Scoreboard:
    """Scores, each computed when first asked for: a rerun pays only for the one it picks by."""

    def __init__(
        self, fits: Sequence[Fit], rules: ComparisonOptions, n_jobs: int | None = None
    ) -> None:
        self.fits, self.rules, self.n_jobs = fits, rules, n_jobs
        self.se: dict[str, Floats] = {}
        self.gaps: dict[str, str] = {}
        """Why a criterion is undefined for some of the fits."""
        self._scores: dict[str, Floats] = {}
        self._units: dict[str, list[UnitLosses]] = {}

    def __getitem__(self, criterion: str) -> Floats:
        if criterion not in self._scores:
            self._scores[criterion] = self._score(criterion)
        return self._scores[criterion]

    def pick(self, criterion: str) -> int:
        """Give the position of the fit that a criterion prefers. Ties go to the earlier one."""
        scores, best = self._costs(criterion)
        if (se := self.paired_se(criterion)) is None:
            return best
        near = np.flatnonzero(scores <= scores[best] + se).tolist()
        return min(near, key=lambda row: (self.fits[row].edf, scores[row]), default=best)

    def paired_se(self, criterion: str) -> Floats | None:
        """Give the standard error of each fit's difference from the best, if the rule needs it."""
        best, units = self._costs(criterion)[1], self._units.get(criterion)
        return np.array([own.paired_se(units[best]) for own in units]) if units else None

    def _costs(self, criterion: str) -> tuple[Floats, int]:
        """Give scores of which the least is the best, and its position."""
        is_larger = (
            self.rules.loss.larger_is_better if criterion in BY_LOSS else is_maximised(criterion)
        )
        scores = -self[criterion] if is_larger else self[criterion]
        if np.isnan(scores).all():
            raise LmselError(f"{criterion} is undefined for every fit.")
        return scores, best_of(scores)

    @cached_property
    def holdout(self) -> Holdout:
        if self.rules.newdata is None:
            raise LmselError("The holdout error and OSR2 need newdata.")
        return Holdout(self.fits, self.rules.newdata, self.rules.new_levels)

    def obstacle(self, criterion: str) -> str | None:
        """Give the reason, if there is one, why a criterion's values cannot be compared."""
        known = CRITERIA.get(criterion)
        if known and any(fit.likelihood.estimated for fit in self.fits) and not known.by_likelihood:
            return next(filter(None, (known.objection(fit.likelihood) for fit in self.fits)))
        if criterion == "CV" and (regained := [fit for fit in self.fits if fit.regained_rows]):
            return (
                f"CV must repeat the search for {regained[0].formula!r}, which can use only "
                f"{regained[0].as_searched.nobs:,} of the {regained[0].nobs:,} rows. Fit all the "
                "models on those complete rows, or compare them by another criterion."
            )
        by_likelihood = known is not None and known.by_likelihood
        by_deviance = (
            self.rules.loss == METRICS["deviance"]
            if criterion in BY_LOSS
            else known and not by_likelihood
        )
        is_one_family = all(
            fit.likelihood.scale == self.fits[0].likelihood.scale for fit in self.fits
        )
        if by_deviance and not is_one_family:
            return (
                f"{criterion} rests on the deviance here, which has another scale in each family. "
                "Compare these fits by CV with another loss."
            )
        # Among fits of one family, likelihoods are the more lenient: they allow other weights.
        if by_likelihood and (self._mismatch or not is_one_family):
            return _why_incomparable(self.fits, by_likelihood=True)
        return self._mismatch

    @cached_property
    def _mismatch(self) -> str | None:
        return _why_incomparable(self.fits, by_likelihood=False)

    def _score(self, criterion: str) -> Floats:
        if reason := self.obstacle(criterion):
            raise LmselError(reason)
        if criterion == "OSR2":
            return self.holdout.r_squared()
        if criterion in BY_LOSS:
            loss = self.rules.loss
            scores, se = self._validated() if criterion == "CV" else self.holdout.errors(loss)
            self.se[criterion] = se
            if criterion == "holdout" and self.rules.rule == "1se":
                self._units[criterion] = self.holdout.unit_losses(loss)
            return scores
        score = scorer_among(self.fits, criterion, self.rules.sigma2, reselect=self.rules.reselect)
        return np.array([self._if_defined(criterion, score, fit) for fit in self.fits])

    def _if_defined(self, criterion: str, score: Callable[[Fit], float], fit: Fit) -> float:
        try:
            return score(fit)
        except LmselError as error:
            self.gaps[criterion] = str(error)
            return math.nan

    def _validated(self) -> tuple[Floats, Floats]:
        if not self.rules.schemes:
            raise LmselError("No folds were drawn. Put 'CV' among the criteria of compare.")
        errors, se = np.empty((2, len(self.fits)))
        units = self._units["CV"] = []
        for row, fit in enumerate(tracked(self.fits, "Comparison", len(self.fits))):
            result = cross_validate(self.rules.schemes[row], fit, self.rules.loss, self.n_jobs)
            errors[row], se[row] = result.estimate, result.se
            if self.rules.rule == "1se":
                units.append(result.unit_losses())
        return errors, se
