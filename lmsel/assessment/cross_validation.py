"""Cross-validation of a whole procedure."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmsel.assessment.folds import Folds
from lmsel.assessment.leave_one_out import LeaveOneOut
from lmsel.assessment.losses import Loss, LossLike
from lmsel.assessment.partitioned_folds import PartitionedFolds, read_folds
from lmsel.assessment.resampling import refit_on, run_all, warn_of_separation
from lmsel.display import Displayed
from lmsel.errors import LmselError, check_flag, listing, warn
from lmsel.formula.design import Design
from lmsel.models.families import Binomial
from lmsel.models.fit import Fit
from lmsel.models.fitting import check_fit
from lmsel.models.linear import LeastSquares
from lmsel.models.procedure import Procedure, Refitter, Split
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.seeds import Seed
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import lengths
lazy from lmsel.assessment.partitioned import cross_validate_partitions


@dataclass(frozen=True, eq=False, repr=False)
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

    design: Design
    loss: Loss
    _folds: Ints  # one row for each repeat; -1 where a row is not tested
    _predictions: Floats
    _losses_on_all_rows: Callable[[], Floats]
    _fit: Fit

    @cached_property
    def _losses(self) -> Floats:
        y, losses = self.design.outcome.y, np.full(self._folds.shape, np.nan)
        for repeat, tested in enumerate(self._folds >= 0):
            losses[repeat, tested] = self.loss(y[tested], self._predictions[repeat, tested])
        return losses

    @cached_property
    def _weights(self) -> Floats:
        return (self._folds >= 0) * self.design.outcome.weights

    @cached_property
    def estimate(self) -> float:
        """The weighted mean of the held-out losses."""
        return float(
            (self._weights * self._losses).sum(where=self._folds >= 0) / self._weights.sum()
        )

    @cached_property
    def se(self) -> float:
        """The usual standard error, sd(losses) / sqrt(n). It runs small: see `nested_cv`."""
        tested = self._folds >= 0
        n = int(tested.any(axis=0).sum())
        if n < 2 or not math.isfinite(self.estimate):
            return math.nan
        # Repeats reuse the same rows, so they sharpen the estimate but add no observations.
        deviations = (self._weights * (self._losses - self.estimate))[tested]
        spread = lengths(deviations.reshape(-1, 1))[0] / np.sqrt(deviations.size * (n - 1))
        return float(spread / self._weights[tested].mean())

    @cached_property
    def _fold_counts(self) -> Ints:
        """The number of folds in each repeat."""
        return np.asarray(self._folds.max(axis=1) + 1)

    @cached_property
    def _fold_totals(self) -> tuple[Floats, Floats]:
        """The weight and the loss of each fold, repeat by repeat."""
        tested, sizes = self._folds >= 0, self._fold_counts
        labels = (self._folds + (np.cumsum(sizes) - sizes)[:, None])[tested]
        weights = self._weights[tested]
        return np.bincount(labels, weights), np.bincount(labels, weights * self._losses[tested])

    @cached_property
    def delta(self) -> tuple[float, float]:
        """R's pair: the estimate, and the estimate adjusted for training on fewer rows."""
        weights = self._fold_totals[0]
        apparent = self.loss.totals(self.design, self._fit.beta[:, None], by_triangle=True)[0]
        excess = weights @ self._losses_on_all_rows() / weights.sum() - apparent
        return self.estimate, self.estimate - float(excess / self.design.sample.total_weight)

    @property
    def fold_errors(self) -> pd.Series:
        """The mean loss in each fold."""
        weights, losses = self._fold_totals
        sizes = self._fold_counts
        index: Any = pd.RangeIndex(len(losses), name="fold")
        if len(sizes) > 1:
            pairs = [(repeat, fold) for repeat, size in enumerate(sizes) for fold in range(size)]
            index = pd.MultiIndex.from_tuples(pairs, names=["repeat", "fold"])
        return pd.Series(losses / weights, index=index, name="error")

    @property
    def losses(self) -> Any:
        """Each row's loss when it was held out."""
        return self._by_row(self._losses, "loss")

    @property
    def predictions(self) -> Any:
        """Each row's predicted mean when it was held out."""
        return self._by_row(self._predictions, "prediction")

    @property
    def folds(self) -> Any:
        """Each row's fold, from 0; -1 if it was never tested."""
        return self._by_row(self._folds, "fold")

    def _by_row(self, values: Any, name: str) -> Any:
        index = self.design.sample.index
        if len(values) == 1:
            return pd.Series(values[0], index=index, name=name, copy=True)
        return pd.DataFrame(values.T, index=index, copy=True).rename_axis(columns="repeat")

    def to_frame(self) -> pd.DataFrame:
        """Give the estimate and its standard error as one row."""
        repeats, K = len(self._fold_counts), int(self._fold_counts.max())
        return pd.DataFrame(
            [(self.loss.name, self.estimate, self.se, K, repeats)],
            columns=["loss", "estimate", "se", "K", "repeats"],
        )

    def __float__(self) -> float:
        return self.estimate

    def _parts(self) -> Iterator[str]:
        repeats, K = len(self._fold_counts), int(self._fold_counts.max())
        scheme = "Leave-one-out" if self.design.nobs == K else f"{K}-fold"
        extras = f", {repeats} repeats" * (repeats > 1) + ", search repeated" * self._fit.selected
        yield (
            f"{scheme} cross-validation{extras}: mean {self.loss.name} loss "
            f"{self.estimate:.6g} (standard error {self.se:.3g})"
        )


def cv_glm(
    fit: Fit,
    *,
    K: int | None = None,
    loss: LossLike = "squared",
    folds: Any = None,
    groups: Any = None,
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
        Any fit. Its own data is used.
    K
        The number of folds. By default one row, or one group, is left out at a time.
    loss
        ``"squared"``, ``"absolute"``, ``"deviance"``, ``"misclassification"``, or a function from
        responses and predicted means to a loss for each row. The mean uses the fit's weights.
    folds
        In place of `K`: a label for each row, a column's name, or a scikit-learn splitter.
    groups
        A column's name or a label for each row. A group's rows stay in one fold.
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
    design = check_fit(fit).design
    if K is not None and folds is not None:
        raise LmselError("Give K or folds, not both.")
    scheme = read_folds(
        design, K=K, folds=folds, groups=groups, stratify=stratify, repeats=repeats, seed=seed
    )
    if not check_flag("reselect", reselect):
        fit = fit.chosen_by(fit.estimator)
    return cross_validate(fit, scheme, Loss.of(loss, design, fit.family), n_jobs)


def cross_validate(
    fit: Fit, scheme: Folds | PartitionedFolds, loss: Loss, n_jobs: int | None = None
) -> CrossValidation:
    """Cross-validate the fit's procedure on a scheme of folds."""
    design, procedure = fit.design, fit.procedure
    with serial_blas:
        if isinstance(scheme, PartitionedFolds):
            return cross_validate_partitions(fit, scheme, loss)
        if isinstance(procedure, LeastSquares) and scheme.splitter is None and design.fixed_span:
            labels = scheme.assign(design)[0] if scheme.K in (None, design.nobs) else None
            if labels is not None and labels.max() == design.nobs - 1:
                return _leave_one_out(fit, labels, loss)
        rounds = scheme.splits(design)
        splits = [split for splits in rounds for split in splits]
        warn_of_absent_levels(procedure, design, splits)
        refitter = procedure.refitter(design, fit)
        run = functools.partial(_run_fold, refitter, design, loss)
        results = run_all(run, splits, "Cross-validation", n_jobs, threaded=refitter.threaded)

    labels = np.full((len(rounds), design.nobs), -1)
    predictions = np.full(labels.shape, np.nan)
    remaining = iter(results)
    for repeat, splits in enumerate(rounds):
        for fold, split in enumerate(splits):
            labels[repeat, split.test] = fold
            predictions[repeat, split.test] = next(remaining).predictions
    warn_of_separation(sum(result.separated for result in results), len(results))
    totals = functools.partial(np.array, [result.loss_on_all_rows for result in results])
    return CrossValidation(design, loss, labels, predictions, totals, fit)


def _leave_one_out(fit: Fit, labels: Ints, loss: Loss) -> CrossValidation:
    shortcut = LeaveOneOut(fit)
    warn_of_absent_levels(
        fit.procedure, fit.design, [Split(np.array([i])) for i in shortcut.refits]
    )
    # For other losses than the squared one this takes n^2 steps, so it waits to be asked for.
    totals = functools.partial(_in_fold_order, shortcut, loss, labels)
    return CrossValidation(fit.design, loss, labels[None], shortcut.predictions[None], totals, fit)


def _in_fold_order(shortcut: LeaveOneOut, loss: Loss, labels: Ints) -> Floats:
    return shortcut.losses_on_all_rows(loss)[np.argsort(labels)]


class _FoldResult(NamedTuple):
    predictions: Floats
    loss_on_all_rows: float
    separated: bool


def _run_fold(refitter: Refitter, design: Design, loss: Loss, split: Split) -> _FoldResult:
    refit = refit_on(refitter, split)
    is_shared = refit.design is design
    everyone = design if is_shared else refit.design.at(design.sample.rows)
    total = loss.totals(everyone, refit.beta[:, None], by_triangle=is_shared)[0]
    with np.errstate(invalid="ignore"):
        return _FoldResult(refit.means(design, split.test), float(total), refit.separated)


def warn_of_lacking(levels: Iterable[tuple[str, str]]) -> None:
    """Name, each with its factor, the levels that some training set lacks."""
    if absent := [f"{text} = {level!r}" for text, level in levels]:
        warn(
            f"Some training sets lack the levels {listing(absent, 20)}. Held-out rows with one "
            "are predicted with that factor at its training average."
        )


def warn_of_absent_levels(procedure: Procedure, design: Design, splits: Sequence[Split]) -> None:
    """Give one warning for all the levels, and classes, that some training set lacks."""
    rows, absent = design.sample.rows, []

    def lacking(codes: Ints, size: int) -> Ints:
        everywhere, lost = np.bincount(codes, minlength=size), np.zeros(size, dtype=bool)
        for test, train in splits:
            tested = np.bincount(codes[test], minlength=size)
            trained = (
                everywhere - tested if train is None else np.bincount(codes[train], minlength=size)
            )
            lost |= (tested > 0) & (trained == 0)
        return np.flatnonzero(lost)

    for text, factor in procedure.reach(design).factors.items() if splits else ():
        levels = lacking(factor.codes[rows], len(factor.levels))
        absent += [(text, factor.levels[level]) for level in levels]
    warn_of_lacking(absent)
    if isinstance(procedure.family, Binomial):
        y = design.outcome.y
        if not (y * (1 - y)).any() and len(lacking(y.astype(np.intp), 2)):
            warn("A training set holds only one class. Use fewer folds, or stratify=True.")
