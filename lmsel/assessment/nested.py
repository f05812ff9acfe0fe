"""Nested cross-validation, of Bates, Hastie and Tibshirani (2023)."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmsel.assessment.metrics import Metric, MetricLike, mean_and_se
from lmsel.design.design import Design
from lmsel.design.folds import DealtFolds, read_folds
from lmsel.design.resampling import resample, warn_of_separation
from lmsel.design.splits import LocalSplit, partition
from lmsel.display import Displayed, TextTable
from lmsel.errors import MAX_MAGNITUDE, LmselError, check_count, check_repeats, counted, warn
from lmsel.models.estimate import Estimate
from lmsel.models.fit import Fit, check_fit
from lmsel.models.significance import critical_value
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.seeds import Seed, draw_seeds
from lmsel.numerics.threads import serial_blas
from lmsel.schedule import Schedule

MAX_FOLDS = 100
_CELLS_TO_SCREEN = 10**6


@dataclass(frozen=True, repr=False)
class NestedCrossValidation(Displayed):
    """The result of `nested_cv`.

    Attributes
    ----------
    estimate, se, interval
        The fit's prediction error, with the bias of training on fewer rows taken off.
    naive_estimate, naive_se, naive_interval
        The same from plain cross-validation, which treats the losses as independent.
    bias : float
        What was taken off the mean loss of the inner folds to give `estimate`.

    Examples
    --------
    >>> from lmsel import datasets, lm, nested_cv
    >>> result = nested_cv(lm("y ~ bmi", datasets.load("diabetes")), repeats=5, seed=1)
    >>> result.to_frame().index.tolist()
    ['nested', 'naive']
    """

    estimate: float
    se: float
    naive_estimate: float
    naive_se: float
    bias: float
    level: float
    K: int
    repeats: int
    loss: Metric

    @property
    def interval(self) -> tuple[float, float]:
        return self._around(self.estimate, self.se)

    @property
    def naive_interval(self) -> tuple[float, float]:
        return self._around(self.naive_estimate, self.naive_se)

    def _around(self, estimate: float, se: float) -> tuple[float, float]:
        margin = critical_value(self.level, math.inf) * se
        low, high = np.clip([estimate - margin, estimate + margin], *self.loss.bounds).tolist()
        return low, high

    def to_frame(self) -> pd.DataFrame:
        """Give the nested and the naive results, one row each."""
        rows = [
            (self.estimate, self.se, *self.interval),
            (self.naive_estimate, self.naive_se, *self.naive_interval),
        ]
        return pd.DataFrame(rows, ["nested", "naive"], ["estimate", "se", "lwr", "upr"])

    def __float__(self) -> float:
        return self.estimate

    def _parts(self) -> Iterator[str | TextTable]:
        yield (
            f"Nested {self.K}-fold cross-validation, {counted(self.repeats, 'repeat')}: mean "
            f"{self.loss.name} loss, with {100 * self.level:g}% intervals"
        )
        yield TextTable.of(self.to_frame())


def nested_cv(
    fit: Fit,
    *,
    K: int = 10,
    repeats: int = 50,
    level: float = 0.9,
    loss: MetricLike = "squared",
    groups: Any = None,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> NestedCrossValidation:
    """Give an interval for the prediction error of this fit on new rows.

    The usual standard error of cross-validation is too small, because each row both trains and
    tests. This measures how far cross-validation within K - 1 folds lands from the error on the
    remaining one. Each repeat runs the fit's whole procedure K (K + 1) / 2 times.

    Parameters
    ----------
    fit
        Any fit. A search or tuning is repeated on every training set.
    K
        The number of folds: at least 3, with two rows or groups in each.
    repeats
        How many times to draw the folds.
    level
        The coverage that the interval aims at.
    loss, groups, seed, n_jobs
        As for `cv_glm`.

    Returns
    -------
    NestedCrossValidation

    Examples
    --------
    >>> from lmsel import datasets, lm, nested_cv
    >>> result = nested_cv(lm("y ~ .", datasets.load("diabetes")), repeats=10, seed=1)
    >>> [round(end, -1) for end in result.interval]
    [2630.0, 3370.0]
    """
    fit = check_fit(fit).as_searched.following(groups=groups)
    design, K = fit.design, check_count("K", K, least=3)
    critical_value(level, math.inf)
    if K > MAX_FOLDS:
        raise LmselError(f"K is past the limit of {MAX_FOLDS}: each repeat takes K^2 / 2 fits.")
    outcome = design.local.outcome
    if outcome.time is not None:
        raise LmselError(
            "nested_cv needs folds that can stand in for each other, and folds in time cannot. Use "
            "cv_glm, whose fold_errors show how the error varies."
        )
    if outcome.blocks is not None and outcome.blocks.max() + 1 < 2 * K:
        warn(
            "The folds that tuned this fit are too few to keep whole, so single rows are dealt. If "
            "rows belong together, pass groups."
        )
        fit = fit.following(folds=np.arange(design.table.size))
        design = fit.design
    scheme, measure = read_folds(design.rows, design, K=K), Metric.of(loss, design, fit.likelihood)
    assert isinstance(scheme, DealtFolds)
    if (units := scheme.count_units(design)) < 2 * K:
        raise LmselError(
            f"nested_cv needs two {'rows' if outcome.groups is None else 'groups'} in each fold, "
            f"and there are {units:,} for K = {K}. Use fewer folds."
        )
    seeds = draw_seeds(seed, check_repeats("repeats", repeats))
    schemes = [replace(scheme, seed=seed) for seed in seeds]
    with serial_blas:
        screened = schemes[: max(_CELLS_TO_SCREEN // (design.nobs * K), 1)]
        splits = [s for one in screened for s in _splits(design, one.assign(design)[0]).values()]
        scheme.warn_of_gaps(
            fit.procedure.widest(design), splits, discrete=fit.likelihood.takes_trials
        )
        found = Schedule("Nested CV", len(seeds), n_jobs).map(
            partial(_repeat, fit, measure), schemes
        )
    mean = _Repeat(*np.mean(found, axis=0).tolist())
    warn_of_separation(round(mean.separated * len(seeds)), len(seeds) * K * (K + 1) // 2)
    if not math.isfinite(mean.inner + mean.outer):
        raise LmselError(f"A held-out row has no finite {measure.name} loss. Try another loss.")

    # The squared error was measured for K - 1 folds' rows. It can be neither less than if the
    # losses were independent, nor more than if each fold were a single observation.
    se = math.sqrt(max(mean.squared_error, 0) * (K - 1) / K)
    se = min(max(se, mean.inner_se), math.sqrt(K) * mean.inner_se)
    # Error falls like 1 / n, so the step from K - 2 folds to K - 1 predicts the next one.
    bias = (1 + (K - 2) / K) * (mean.inner - mean.outer)
    estimate = float(np.clip(mean.inner - bias, *measure.bounds))
    return NestedCrossValidation(
        estimate, se, mean.outer, mean.outer_se, bias, level, K, len(seeds), measure
    )


class _Repeat(NamedTuple):
    """Mean losses when two folds (inner) and one fold (outer) are left out of the training."""

    inner: float
    inner_se: float
    outer: float
    outer_se: float
    squared_error: float
    separated: float


def _splits(design: Design, labels: Ints) -> dict[tuple[int, int], LocalSplit]:
    """Give a split for each pair of folds; a fold paired with itself is left out alone."""
    folds = partition(design, labels)
    splits = {(k, k): fold for k, fold in enumerate(folds)}
    for j, k in itertools.combinations(range(len(folds)), 2):
        splits[j, k] = LocalSplit(design.local, np.concatenate([folds[j].test, folds[k].test]))
    return splits


def _repeat(fit: Fit, loss: Metric, scheme: DealtFolds) -> _Repeat:
    design, (_, y, weights, _, _) = fit.design, fit.design.outcome
    labels = scheme.assign(design)[0]
    splits, sizes = _splits(design, labels), np.bincount(labels)

    def score(refit: Estimate, split: LocalSplit) -> tuple[Floats, bool]:
        means = refit.predict(design, split.test)
        return loss.function(y[split.test], means, refit.likelihoods[0]), refit.separated

    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        refit = partial(fit.procedure.refit, fit)
        found = resample(design, splits.values(), refit, score, Schedule("Refits"))
    # Row k holds each row's loss under the fit without its own fold and without fold k.
    K, separated = len(sizes), sum(flag for _, flag in found)
    losses = np.empty((K, design.nobs))
    for ((j, k), split), (each, _) in zip(splits.items(), found, strict=True):
        losses[k, split.test[: sizes[j]]] = each[: sizes[j]]
        losses[j, split.test[sizes[j] :]] = each[sizes[j] :]
    if MAX_MAGNITUDE < np.abs(losses).max() < math.inf:
        raise LmselError(f"A loss is past the limit of {MAX_MAGNITUDE:g}. Rescale the response.")
    if (units := scheme.units(design)) is not None:
        losses, weights, labels = _by_unit(losses, weights, labels, units)

    own = labels == np.arange(K)[:, None]
    inner, inner_se = np.transpose(
        [mean_and_se(losses[k, ~m], weights[~m]) for k, m in enumerate(own)]
    )
    held, held_se = np.transpose([mean_and_se(losses[k, m], weights[m]) for k, m in enumerate(own)])
    outer, outer_se = mean_and_se(losses[labels, np.arange(len(labels))], weights)
    with np.errstate(invalid="ignore"):
        squared_error = np.mean((inner - held) ** 2 - held_se**2)
    inner_variance = np.mean(inner_se**2) * (K - 1) / K
    return _Repeat(
        inner.mean(), math.sqrt(inner_variance), outer, outer_se, squared_error, separated
    )


def _by_unit(
    losses: Floats, weights: Floats, labels: Ints, units: Ints
) -> tuple[Floats, Floats, Ints]:
    """Merge the rows of each group, since only whole groups are independent."""
    totals = np.bincount(units, weights).astype(float)
    merged = np.array([np.bincount(units, weights * row) for row in losses]) / totals
    return merged, totals, labels[np.unique(units, return_index=True)[1]]
