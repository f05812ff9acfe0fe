"""Leave-one-out predictions of a linear smoother, from its residuals and leverages."""

import math
from functools import partial

import numpy as np

from lmsel.design.folds import DealtFolds, read_folds
from lmsel.design.resampling import resample
from lmsel.design.splits import LocalSplit
from lmsel.errors import LmselError, NotInMemory
from lmsel.models.estimate import Estimate
from lmsel.models.fit import Fit
from lmsel.numerics.blocks import Block
from lmsel.progress import tracked
from lmsel.schedule import Schedule

LEAST_REMAINDER = 1e-5
"""Deletion formulas divide by what a direction keeps of its information. Below this, refit."""


class LeaveOneOut:
    """All n refits in closed form. A row that alone determines a coefficient is refitted."""

    def __init__(self, fit: Fit) -> None:
        self.fit, design = fit, fit.design
        self.residuals = design.per_row(fit.residual_function("response"))
        self.leverages = design.per_row(fit.leverage_function())
        lonely = self.leverages > 1 - LEAST_REMAINDER
        self.errors = self.residuals / np.where(lonely, np.inf, 1 - self.leverages)
        self.predictions = design.outcome.y - self.errors
        self.splits = [LocalSplit(design.local, row) for row in np.flatnonzero(lonely)[:, None]]
        self.refits: dict[int, Estimate] = {}
        for split in tracked(self.splits, "Refits", len(self.splits)):
            self.refits[int(split.test[0])] = refit = fit.estimator.rerun(design, split).estimate
            self.predictions[split.test] = refit.predict(design, split.test)

    def warn_of_gaps(self) -> None:
        """Name the levels that have a single row."""
        DealtFolds().warn_of_gaps(self.fit.design, self.splits, discrete=False)


def leave_one_out_error(fit: Fit, *, quiet: bool = False) -> float:
    """Give the mean squared error: in one pass that keeps no row, unless some need a refit."""
    if not fit.likelihood.least_squares:
        raise LmselError(
            "LOOCV is a closed form for least squares. For a glm, use cv_glm or cv_step."
        )
    if fit.nobs < 2:
        raise LmselError("LOOCV needs at least two rows.")
    if not fit.design.rows.outcome.is_exchangeable:
        return _error_of_refits(fit, quiet=quiet)
    design, residuals, leverages = (
        fit.design,
        fit.residual_function("pearson"),
        fit.leverage_function(),
    )

    def squares(block: Block) -> float:
        remainders = 1 - leverages(block)
        is_usable = remainders.min() >= LEAST_REMAINDER
        return float(((residuals(block) / remainders) ** 2).sum()) if is_usable else math.nan

    if math.isnan(total := design.total(squares)):
        try:
            shortcut = LeaveOneOut(fit)
        except NotInMemory as error:
            raise LmselError(
                "A row alone determines a coefficient, as the only row of a level does, so leaving "
                "it out needs a refit. With rows that are not in memory, use cv_glm with K folds."
            ) from error
        if not quiet:
            shortcut.warn_of_gaps()
        total = float(design.outcome.weights @ (design.outcome.y - shortcut.predictions) ** 2)
    return total / design.total_weight


def _error_of_refits(fit: Fit, *, quiet: bool) -> float:
    """Leave out one group at a time, or predict each period from those before it."""
    design, scheme = fit.design, read_folds(fit.design.rows, fit.design, seed=0)
    splits, (_, y, weights, _, _) = scheme.splits(design)[0], design.outcome
    if not quiet:
        scheme.warn_of_gaps(design, splits, discrete=False)

    def score(refit: Estimate, split: LocalSplit) -> tuple[float, float]:
        errors = y[split.test] - refit.predict(design, split.test)
        return float(weights[split.test] @ errors**2), weights[split.test].sum()

    refit, schedule = partial(fit.estimator.refit, fit), Schedule("Refits", len(splits))
    total, weight = np.sum(resample(design, splits, refit, score, schedule), axis=0)
    return float(total / weight)
