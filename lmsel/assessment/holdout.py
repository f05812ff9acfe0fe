"""The error of a fit on rows that were set aside."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmsel.assessment.metrics import Metric, MetricLike, UnitLosses, mean_and_se
from lmsel.design.building import apply_to, local_table
from lmsel.design.labels import can_evaluate, values_by_row
from lmsel.errors import LmselError, check_flag, warn
from lmsel.formula.table import Table
from lmsel.models.fit import Fit, check_fit
from lmsel.models.fitting import check_response
from lmsel.models.unseen import check_unseen
from lmsel.numerics.arrays import Floats


class Holdout:
    """The predictions of fits with one response, on the new rows that they can all be scored on."""

    def __init__(self, fits: Sequence[Fit], table: Table, new_levels: str) -> None:
        self.fits, self.fit = fits, fits[0]
        self.design = apply_to(self.fit.design.with_terms(()).schema, table, response=True)
        check_response(self.design, self.fit.likelihood)
        predicted = [fit.predict(table, type="response", new_levels=new_levels) for fit in fits]
        means: Floats = np.array([series.to_numpy() for series in predicted])
        means = means.take(self.design.local.positions, axis=1)
        scored = ~np.isnan(means).any(axis=0)
        if not scored.any():
            raise LmselError("No row of newdata has both a response and a prediction.")
        _, y, weights, _, _ = self.design.outcome
        self.y, self.weights, self.means = y[scored], weights[scored], means.compress(scored, 1)
        self.offered, self._rows = table.size, self.design.local.positions[scored]

    def warn_of_lost_rows(self) -> None:
        """Say so if some rows could not be scored."""
        if len(self.y) < self.offered:
            warn(
                f"Only {len(self.y):,} of the {self.offered:,} rows of newdata are scored. The "
                "others lack a response, a prediction or a weight."
            )

    def errors(self, loss: Metric) -> tuple[Floats, Floats]:
        """Give each fit's mean loss, and its standard error."""
        pairs = zip(self.means, self.fits, strict=True)
        losses = (loss(self.y, mu, fit.likelihood) for mu, fit in pairs)
        means, se = np.transpose([mean_and_se(each, self.weights) for each in losses])
        return means, se

    def unit_losses(self, loss: Metric) -> list[UnitLosses]:
        """Give each fit's losses by row; or by group, if the new rows have the fits' groups."""
        options, table, units = self.fit.design.rows.encoding.options, self.design.table, self._rows
        if isinstance(options.groups, str) and can_evaluate(options.groups, table, options):
            labels = values_by_row(options.groups, "groups", table, options)[units]
            units = pd.factorize(labels, use_na_sentinel=False)[0]
        return [
            UnitLosses.of(loss(self.y, mu, fit.likelihood), self.weights, units)
            for mu, fit in zip(self.means, self.fits, strict=True)
        ]

    def r_squared(self) -> Floats:
        """Give the share of the training mean's squared error that each fit removes."""
        training = self.fit.design.with_terms(())
        total = training.total(lambda block: float(block.weights @ block.y))
        mean = total / training.total_weight
        baseline = float((self.y - mean) ** 2 @ self.weights) or math.nan
        return np.asarray(1 - (self.y - self.means) ** 2 @ self.weights / baseline)


def holdout_error(
    fit: Fit,
    newdata: Any,
    *,
    loss: MetricLike = "squared",
    new_levels: str = "error",
    check_overlap: bool = True,
) -> float:
    """Give a fit's mean loss on new rows.

    Parameters
    ----------
    fit
        Any fit.
    newdata
        Rows with the response and the predictors. If the fit's weights name a column, the mean is
        weighted by it. Incomplete rows are left out, with a warning.
    loss
        As for `cv_glm`.
    new_levels
        As for `predict`.
    check_overlap
        As for `confirm`.

    Examples
    --------
    >>> from lmsel import datasets, holdout_error, lm
    >>> data = datasets.load("diabetes")
    >>> round(holdout_error(lm("y ~ bmi + ltg", data[:300]), data[300:]), 1)
    3163.5
    """
    holdout = _holdout(fit, newdata, new_levels, check_overlap)
    return float(holdout.errors(Metric.of(loss, holdout.design, fit.likelihood))[0][0])


def OSR2(fit: Fit, newdata: Any, *, new_levels: str = "error", check_overlap: bool = True) -> float:
    """Give the out-of-sample R squared: 1 - SSE / SST, with SST taken about the training mean.

    It is negative if the fit predicts worse than that mean. See `holdout_error` for the arguments.

    Examples
    --------
    >>> from lmsel import OSR2, datasets, lm
    >>> data = datasets.load("diabetes")
    >>> round(OSR2(lm("y ~ bmi + ltg", data[:300]), data[300:]), 3)
    0.451
    """
    return float(_holdout(fit, newdata, new_levels, check_overlap).r_squared()[0])


def _holdout(fit: Fit, newdata: Any, new_levels: str, check_overlap: bool) -> Holdout:
    holdout = Holdout([check_fit(fit)], local_table(newdata, borrowed=True), new_levels)
    if check_flag("check_overlap", check_overlap):
        check_unseen(fit.design, fit.procedure, holdout.design.table)
    holdout.warn_of_lost_rows()
    return holdout
