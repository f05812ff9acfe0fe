"""Every criterion, measured in the same way for several fits."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmsel.assessment.criteria import CRITERIA, LARGER_IS_BETTER
from lmsel.assessment.cross_validation import cross_validate
from lmsel.assessment.folds import Folds
from lmsel.assessment.holdout import Holdout
from lmsel.assessment.losses import Loss
from lmsel.assessment.partitioned_folds import PartitionedFolds
from lmsel.errors import LmselError
from lmsel.formula.table import Table
from lmsel.models.comparability import check_comparable
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Floats
from lmsel.progress import tracked

BY_LIKELIHOOD = ("AIC", "AICc", "BIC")
BY_DEVIANCE = ("Cp", "RCp", "GCV", "R2", "adjR2")
BY_LOSS = ("CV", "holdout")
ON_NEW_DATA = ("holdout", "OSR2")


def _training_error(fit: Fit) -> float:
    residuals = fit.residual_function("response")
    squares = fit.design.total(lambda block: float(block.weights @ residuals(block) ** 2))
    return squares / fit.design.sample.total_weight


def _why_incomparable(fits: Sequence[Fit], *, by_likelihood: bool) -> str | None:
    try:
        check_comparable(fits, by_likelihood=by_likelihood)
    except LmselError as error:
        return str(error)
    return None


_OF_ONE_FIT: dict[str, Callable[..., float]] = {
    "MSE": _training_error,
    "R2": lambda fit: fit.r_squared,
    **CRITERIA,
}
ALL_CRITERIA = (*_OF_ONE_FIT, "CV", *ON_NEW_DATA)


@dataclass(frozen=True, eq=False)
class Rules:
    """The options of `compare`. Each fit has its own copy of the folds, by row of its table."""

    loss: Loss
    schemes: tuple[Folds | PartitionedFolds, ...]
    newdata: Table | None
    new_levels: str
    sigma2: float | None
    rule: str


class Scoreboard:
    """Scores, each computed when first asked for: a rerun pays only for the one it picks by."""

    def __init__(self, fits: Sequence[Fit], rules: Rules, n_jobs: int | None = None) -> None:
        self.fits, self.rules, self.n_jobs = fits, rules, n_jobs
        self.se: dict[str, Floats] = {}
        self.gaps: dict[str, str] = {}
        """Why a criterion is undefined for some of the fits."""
        self._scores: dict[str, Floats] = {}

    def __getitem__(self, criterion: str) -> Floats:
        if criterion not in self._scores:
            self._scores[criterion] = self._score(criterion)
        return self._scores[criterion]

    def pick(self, criterion: str) -> int:
        """Give the position of the fit that a criterion prefers. Ties go to the earlier one."""
        scores = -self[criterion] if criterion in LARGER_IS_BETTER else self[criterion]
        if np.isnan(scores).all():
            raise LmselError(f"{criterion} is undefined for every fit.")
        best = int(np.nanargmin(scores))
        if self.rules.rule == "1se" and criterion in self.se:
            near = np.flatnonzero(scores <= scores[best] + self.se[criterion][best]).tolist()
            return min(near, key=lambda row: (self.fits[row].edf, scores[row]), default=best)
        return best

    @cached_property
    def holdout(self) -> Holdout:
        if self.rules.newdata is None:
            raise LmselError("The holdout error and OSR2 need newdata.")
        return Holdout(self.fits, self.rules.newdata, self.rules.new_levels)

    def obstacle(self, criterion: str) -> str | None:
        """Give the reason, if there is one, why a criterion's values cannot be compared."""
        by_deviance = criterion in BY_DEVIANCE or (
            criterion in BY_LOSS and self.rules.loss.choice == "deviance"
        )
        is_one_family = len({fit.family.distribution for fit in self.fits}) == 1
        if by_deviance and not is_one_family:
            return (
                f"{criterion} rests on the deviance here, which has another scale in each family. "
                "Compare these fits by CV with another loss."
            )
        # Among fits of one family, likelihoods are the more lenient: they allow other weights.
        if criterion in BY_LIKELIHOOD and (self._mismatch or not is_one_family):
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
            return scores
        score = _OF_ONE_FIT[criterion]
        if criterion in ("Cp", "RCp"):
            score = functools.partial(score, sigma2=self._variance())
        return np.array([self._if_defined(criterion, score, fit) for fit in self.fits])

    def _if_defined(self, criterion: str, score: Callable[[Fit], float], fit: Fit) -> float:
        try:
            return score(fit)
        except LmselError as error:
            self.gaps[criterion] = str(error)
            return math.nan

    def _variance(self) -> float | None:
        """Give one variance for all: each model's own would favour the overfitted ones."""
        if self.rules.sigma2 is not None:
            return self.rules.sigma2
        by_size = sorted(self.fits, key=lambda fit: -fit.edf)
        return next((fit.dispersion for fit in by_size if math.isfinite(fit.dispersion)), None)

    def _validated(self) -> tuple[Floats, Floats]:
        if not self.rules.schemes:
            raise LmselError("No folds were drawn. Put 'CV' among the criteria of compare.")
        errors, se = np.empty((2, len(self.fits)))
        for row, fit in enumerate(tracked(self.fits, "Comparison", len(self.fits))):
            result = cross_validate(fit, self.rules.schemes[row], self.rules.loss, self.n_jobs)
            errors[row], se[row] = result.estimate, result.se
        return errors, se
