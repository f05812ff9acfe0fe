"""Stepwise search with its penalty chosen by validation."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmsel.assessment.losses import LossLike
from lmsel.errors import LmselError, check_count, check_number
from lmsel.formula.design import Design
from lmsel.models.families import Family
from lmsel.models.fit import Fit
from lmsel.models.fitting import announced
from lmsel.models.likelihood import check_likelihood
from lmsel.numerics.arrays import Floats
from lmsel.numerics.seeds import Seed
from lmsel.selection.stepwise.rules import Information
from lmsel.selection.stepwise.search import Stepwise, prepare
from lmsel.selection.stepwise.walk import walk
from lmsel.selection.tuning import Candidates, Tuned, Validation

_GRID_SIZE = 50
_FIRST_FLOOR = 1.0  # half of AIC's penalty; the grid goes lower only if the data asks for it


@dataclass(frozen=True, eq=False)
class StepPenalties(Candidates):
    """One search for each penalty. A fold follows them all at once, sharing common moves."""

    search: Stepwise
    given: Floats | None
    parameter = "k"
    unpenalised = True

    @property
    def family(self) -> Family:
        return self.search.family

    def reach(self, design: Design) -> Design:
        return self.search.reach(design)

    def grid(self, design: Design) -> Floats:
        """Start from a penalty that no term can pay."""
        if self.given is not None:
            return self.given
        position = self.search.start(design)
        rule, only = Information("AIC", np.zeros(1), position), np.zeros(1, dtype=int)
        stay, worths = rule.standing(position, position.scorer, only)[0][0], [math.log(design.nobs)]
        for adding in (True, False):
            if position.scope.forward if adding else position.scope.backward:
                places = position.addable() if adding else position.droppable()
                options = position.neighbours(places, adding=adding)
                options.trials.settle_all()
                df = np.maximum(np.abs(options.trials.rank - position.rank), 1)
                worths += (np.abs(rule.scores(position, options, only)[0] - stay) / df).tolist()
        return np.geomspace(max(1.1 * max(worths), 4.0), _FIRST_FLOOR, _GRID_SIZE)

    def extended(self, design: Design, grid: Floats, position: int) -> Floats | None:
        if self.given is not None:
            return None
        if position == len(grid) - 1 and grid[-1] > 0:
            lower = grid[-1] * np.geomspace(0.8, 0.05, 12)
            return np.concatenate([grid, lower, [0.0] * int(lower[-1] < 0.01)])
        if position == 0 and self._could_be_simpler(design, grid[0]):
            return np.concatenate([grid[0] * np.geomspace(20, 1.25, 12), grid])
        return None

    def _could_be_simpler(self, design: Design, k: float) -> bool:
        return bool(np.diff(self.coefficients(design, np.array([1e3 * k, k]))[1]).any())

    def coefficients(self, design: Design, grid: Floats) -> tuple[Design, Floats]:
        position = self.search.start(design)
        coefficients = np.empty((position.pool.design.width, len(grid)))
        for ending in walk(position, Information("AIC", grid, position), self.search.steps):
            coefficients[:, ending.variants] = ending.position.scorer.final_coefficients()[:, None]
        return position.pool.design, coefficients

    def fit(self, design: Design, value: float) -> Fit:
        return replace(self.search, k=value)(design)


def cv_step(
    fit: Fit,
    scope: Any = None,
    *,
    direction: str = "forward",
    k: Any = None,
    K: int = 10,
    folds: Any = None,
    groups: Any = None,
    stratify: Any = None,
    validation: Any = None,
    loss: LossLike = "squared",
    rule: str = "min",
    steps: int = 1000,
    seed: Seed = None,
) -> Fit:
    """Search stepwise with the penalty per coefficient tuned, then refit on all the rows.

    The criterion is n log(SSE / n) + k m for m coefficients; for a glm, that of `step`.

    Parameters
    ----------
    fit, scope, direction, steps
        As for `step`.
    k
        The penalties to try. By default 50, from one that admits no term down to 1; the grid
        grows if the best lies at one of its ends.
    K, folds, groups, stratify, loss, seed
        As for `cv_glm`.
    validation
        A frame to score the penalties on, in place of folds.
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
    search, design = prepare(fit, scope, direction)
    check_likelihood(fit.family)
    given = None
    if k is not None:
        given = np.unique([check_number("k", value) for value in np.array(k, object).flat])[::-1]
        if not len(given):
            raise LmselError("k must hold at least one penalty.")
    scoring = Validation.of(
        design,
        fit.family,
        K=K,
        folds=folds,
        groups=groups,
        stratify=stratify,
        validation=validation,
        loss=loss,
        rule=rule,
        seed=seed,
    )
    tuned = Tuned(
        StepPenalties(replace(search, steps=check_count("steps", steps, least=0)), given), scoring
    )
    tuned.warn_of_absent_levels(design)
    return announced(tuned(design))
