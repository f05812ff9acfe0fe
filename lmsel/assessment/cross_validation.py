"""Cross-validation of a whole procedure."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial, singledispatch
from typing import Any

import numpy as np
import pandas as pd

from lmsel.assessment.metrics import Metric, MetricLike, UnitLosses, mean_and_se
from lmsel.design.design import Design
from lmsel.design.folds import DealtFolds, Folds, read_folds
from lmsel.design.resampling import resample, warn_of_separation
from lmsel.design.splits import LocalSplit
from lmsel.display import Displayed
from lmsel.errors import LmselError, NotInMemory, check_flag
from lmsel.models.estimate import Estimate
from lmsel.models.estimators import LeastSquares
from lmsel.models.fit import Fit, check_fit
from lmsel.models.leave_one_out import LeaveOneOut
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.seeds import Seed
from lmsel.numerics.threads import serial_blas
from lmsel.progress import tracked
from lmsel.schedule import Schedule

_CELLS_AT_ONCE = 2**20
_MAX_ROWS_ONE_BY_ONE = 2_000
USUAL_K = 10


class CrossValidation(Displayed):
    """The result of `cv_glm`.

    Per-row results are Series on the data's index, or frames with a column for each repeat. A
    row that no split tests, as at the start of a time series, holds NaN.

    Examples
    --------
    >>> from lmsel import cv_glm, datasets, lm
    >>> result = cv_glm(lm("y ~ bmi", datasets.load("diabetes")), K=5, seed=1)
    >>> len(result.fold_errors), len(result.losses)
    (5, 442)
    """

    _sizes: Ints  # the number of folds in each repeat
    _fold_totals: tuple[Floats, Floats]  # the weight and the loss of each fold, repeat by repeat
    remark = ""
    """Why the default did not leave out one row at a time, if it did not."""

    def __init__(self, fit: Fit, loss: Metric) -> None:
        self._fit, self.design, self.loss = fit, fit.design, loss

    @property
    @abstractmethod
    def se(self) -> float:
        """The usual standard error, sd(losses) / sqrt(n). It runs small: see `nested_cv`."""

    @abstractmethod
    def _losses_on_all_rows(self) -> Floats:
        """Give the total loss of each fold's fit over all the rows."""

    @abstractmethod
    def _by_row(self, name: str) -> Any:
        """Give each row's held-out ``"loss"`` or ``"prediction"``, or its ``"fold"``."""

    @property
    def estimate(self) -> float:
        """The weighted mean of the held-out losses."""
        weights, losses = self._fold_totals
        return float(losses.sum() / weights.sum())

    @cached_property
    def delta(self) -> tuple[float, float]:
        """R's pair: the estimate, and the estimate adjusted for training on fewer rows."""
        weights = self._fold_totals[0]
        apparent = self.loss.totals(self._fit.estimate, self.design, by_triangle=True)[0]
        excess = weights @ self._losses_on_all_rows() / weights.sum() - apparent
        return self.estimate, self.estimate - float(excess / self.design.total_weight)

    @property
    def fold_errors(self) -> pd.Series:
        """The mean loss in each fold."""
        weights, losses = self._fold_totals
        sizes = self._sizes
        index: Any = pd.RangeIndex(len(losses), name="fold")
        if len(sizes) > 1:
            pairs = [(repeat, fold) for repeat, size in enumerate(sizes) for fold in range(size)]
            index = pd.MultiIndex.from_tuples(pairs, names=["repeat", "fold"])
        return pd.Series(losses / weights, index=index, name="error")

    def unit_losses(self) -> UnitLosses:
        """Give the losses of independent units. Where rows are not at hand, those are folds."""
        weights, losses = (totals[: self._sizes[0]] for totals in self._fold_totals)
        return UnitLosses(weights, losses / weights)

    @property
    def losses(self) -> Any:
        """Each row's loss when it was held out."""
        return self._by_row("loss")

    @property
    def predictions(self) -> Any:
        """Each row's predicted mean when it was held out."""
        return self._by_row("prediction")

    @property
    def folds(self) -> Any:
        """Each row's fold, from 0; -1 if it was never tested."""
        return self._by_row("fold")

    def to_frame(self) -> pd.DataFrame:
        """Give the estimate and its standard error as one row."""
        repeats, K = len(self._sizes), int(self._sizes.max())
        return pd.DataFrame(
            [(self.loss.name, self.estimate, self.se, K, repeats)],
            columns=["loss", "estimate", "se", "K", "repeats"],
        )

    def __float__(self) -> float:
        return self.estimate

    def _parts(self) -> Iterator[str]:
        repeats, K = len(self._sizes), int(self._sizes.max())
        scheme = "Leave-one-out" if self.design.nobs == K else f"{K}-fold"
        extras = f", {repeats} repeats" * (repeats > 1) + ", search repeated" * self._fit.selected
        yield (
            f"{scheme} cross-validation{extras}: mean {self.loss.name} loss "
            f"{self.estimate:.6g} (standard error {self.se:.3g})"
        )
        if self.remark:
            yield self.remark


class LocalCrossValidation(CrossValidation):
    """The results for each row, in arrays with a row for each repeat. Fold -1 is never tested."""

    def __init__(
        self, fit: Fit, loss: Metric, rows: dict[str, Any], on_all_rows: Callable[[], Floats]
    ) -> None:
        super().__init__(fit, loss)
        self._rows, self._on_all_rows, folds = rows, on_all_rows, rows["fold"]
        self._tested, self._sizes = folds >= 0, folds.max(axis=1) + 1
        labels = (folds + (np.cumsum(self._sizes) - self._sizes)[:, None])[self._tested]
        self._weights = (self._tested * self.design.outcome.weights)[self._tested]
        weighted = self._weights * rows["loss"][self._tested]
        self._fold_totals = np.bincount(labels, self._weights), np.bincount(labels, weighted)

    @cached_property
    def se(self) -> float:
        # Repeats reuse the same rows, so they sharpen the estimate but add no observations.
        count = int(self._tested.any(axis=0).sum())
        return mean_and_se(self._rows["loss"][self._tested], self._weights, count)[1]

    def unit_losses(self) -> UnitLosses:
        groups = self.design.rows.outcome.groups
        units = self.design.local.positions[np.nonzero(self._tested)[1]]
        units = units if groups is None else groups[units]
        return UnitLosses.of(self._rows["loss"][self._tested], self._weights, units)

    def _losses_on_all_rows(self) -> Floats:
        return self._on_all_rows()

    def _by_row(self, name: str) -> Any:
        values, index = self._rows[name], self.design.local.index
        if len(values) == 1:
            return pd.Series(values[0], index=index, name=name, copy=True)
        return pd.DataFrame(values.T, index=index, copy=True).rename_axis(columns="repeat")


def cv_glm(
    fit: Fit,
    *,
    K: int | None = None,
    loss: MetricLike = "squared",
    folds: Any = None,
    groups: Any = None,
    time: Any = None,
    stratify: Any = None,
    repeats: int = 1,
    seed: Seed = None,
    reselect: bool = True,
    n_jobs: int | None = None,
) -> CrossValidation:
    """Estimate the prediction error of a fit's whole procedure by cross-validation.

    Each fold learns its own transforms and levels, and repeats any search or tuning.

    Parameters
    ----------
    fit
        Any fit. Its own data is used; after a search, the rows on which that compared models.
    K
        The number of folds. By default one row, or one group, is left out at a time, if that has
        a closed form or there are at most 2,000 rows. Otherwise, and for a Dask frame, it is 10.
    loss
        ``"squared"``, ``"absolute"``, ``"deviance"``, ``"misclassification"``, or a function from
        responses and predicted means to a loss for each row. The mean uses the fit's weights.
    folds
        In place of `K`: a label for each row, a column's name, or a scikit-learn splitter.
    groups, time
        As for `lm`, and by default the fit's own. Like `folds`, they reach any tuning too.
    stratify
        Labels to balance over the folds, given like `groups`; True means the response. Numbers
        with many values are balanced by quantile.
    repeats
        How many times to draw the folds.
    seed
        Makes the folds reproducible.
    reselect
        If False, score the chosen terms as if they had been fixed beforehand. That is R's number,
        and it is too optimistic.
    n_jobs
        The number of joblib workers. The result does not depend on it. The folds of a Dask frame
        run on Dask's workers instead.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> from lmsel import cv_glm, datasets, lm
    >>> cv_glm(lm("y ~ bmi + ltg", datasets.load("diabetes")))
    Leave-one-out cross-validation: mean squared loss 3247.98 (standard error 193)
    """
    check_fit(fit)
    fit = fit.as_searched if check_flag("reselect", reselect) else fit.chosen_by(fit.estimator)
    fit = fit.following(groups=groups, time=time, folds=folds if fit.selected else None)
    design = fit.design
    if K is not None and folds is not None:
        raise LmselError("Give K or folds, not both.")
    if is_capped := K is None and folds is None and _needs_few_folds(fit):
        K, seed = USUAL_K, 0 if seed is None else seed  # the default's result still repeats
    scheme = read_folds(
        design.rows,
        design,
        K=K,
        folds=folds,
        stratify=stratify,
        repeats=repeats,
        seed=seed,
    )
    result = cross_validate(scheme, fit, Metric.of(loss, design, fit.likelihood), n_jobs)
    if is_capped:
        result.remark = (
            f"K is {K} by default here, since leaving out one at a time would take too many fits. "
            "Give K for another number of folds."
        )
    return result


def _needs_few_folds(fit: Fit) -> bool:
    """Tell whether leaving out one unit at a time is too slow, and no other folds are declared."""
    design, outcome = fit.design, fit.design.rows.outcome
    try:
        units = DealtFolds().count_units(design)
    except NotInMemory:
        return outcome.groups is not None or design.rows.encoding.options.folds is None
    if outcome.time is not None or outcome.blocks is not None:
        return False
    is_quick = units <= USUAL_K or (units == design.nobs and _has_closed_form(fit))
    return design.nobs > _MAX_ROWS_ONE_BY_ONE and not is_quick


def _has_closed_form(fit: Fit) -> bool:
    is_linear = isinstance(fit.procedure, LeastSquares) and fit.design.fixed_span
    return is_linear and fit.design.rows.outcome.time is None


@singledispatch
@serial_blas
def cross_validate(
    scheme: Folds[Any], fit: Fit, loss: Metric, n_jobs: int | None = None
) -> CrossValidation:
    """Cross-validate the fit's procedure on a scheme of folds."""
    design, procedure = fit.design, fit.procedure
    if _has_closed_form(fit) and isinstance(scheme, DealtFolds) and scheme.K in (None, design.nobs):
        labels = scheme.assign(design)[0]
        if labels.max() == design.nobs - 1:
            return _leave_one_out(fit, labels, loss)
    rounds = scheme.splits(design)
    splits = [*splits for splits in rounds]
    scheme.warn_of_gaps(procedure.widest(design), splits, discrete=fit.likelihood.takes_trials)
    schedule = Schedule("Cross-validation", len(splits), n_jobs, procedure.overlaps(design))
    refit, score = partial(procedure.refit, fit), partial(_score_fold, design, loss)
    means, losses, totals, separated = zip(
        *resample(design, splits, refit, score, schedule), strict=True
    )
    warn_of_separation(sum(separated), len(splits))

    shape, results = (len(rounds), design.nobs), zip(means, losses, strict=True)
    folds, by_row = np.full(shape, -1), np.full((2, *shape), np.nan)
    for repeat, splits in enumerate(rounds):
        for fold, split in enumerate(splits):
            folds[repeat, split.test], by_row[:, repeat, split.test] = fold, next(results)
    rows = {"fold": folds, "prediction": by_row[0], "loss": by_row[1]}
    return LocalCrossValidation(fit, loss, rows, partial(np.array, totals))


def _score_fold(
    design: Design, loss: Metric, refit: Estimate, split: LocalSplit
) -> tuple[Floats, Floats, float, bool]:
    """Give the test rows' means and losses, the total over all rows, and whether it separated."""
    means, is_shared = refit.predict(design, split.test), refit.design is design
    losses = loss(design.outcome.y[split.test], means, refit.likelihoods[0])
    everyone = design if is_shared else refit.design.at(design.local.positions)
    return means, losses, loss.totals(refit, everyone, by_triangle=is_shared)[0], refit.separated


def _leave_one_out(fit: Fit, labels: Ints, loss: Metric) -> CrossValidation:
    shortcut = LeaveOneOut(fit)
    shortcut.warn_of_gaps()
    means = shortcut.predictions
    losses = loss(fit.design.outcome.y, means, fit.likelihood)
    rows = {"fold": labels[None], "prediction": means[None], "loss": losses[None]}
    return LocalCrossValidation(fit, loss, rows, partial(_on_all_rows, shortcut, loss, labels))


@serial_blas
def _on_all_rows(shortcut: LeaveOneOut, loss: Metric, labels: Ints) -> Floats:
    """Give each refit's total loss. Most losses take n² steps, so it waits for `delta`."""
    fit, design = shortcut.fit, shortcut.fit.design
    weights = design.outcome.weights
    totals = fit.deviance + shortcut.leverages * weights * shortcut.errors**2
    if not loss.is_rss(fit.likelihood):
        pulls = (
            design.per_row(fit.whitening_function()) * (np.sqrt(weights) * shortcut.errors)[:, None]
        )
        beta = np.tile(fit.beta, (design.nobs, 1))
        beta[:, fit.kept] -= pulls @ fit.covariance_root.T
        count = min(math.ceil(design.nobs**2 / _CELLS_AT_ONCE), design.nobs)
        parts = tracked(np.array_split(beta, count), "Bias adjustment", count)
        totals = np.hstack(
            [loss.totals(fit.estimate._replace(beta=part), design) for part in parts]
        )
    for row, refit in shortcut.refits.items():
        totals[row] = loss.totals(refit, refit.design.at(design.local.positions))[0]
    return totals[np.argsort(labels)]
