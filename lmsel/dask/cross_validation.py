"""Cross-validation on a Dask frame. All folds share their passes, and no row is kept."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmsel.assessment.cross_validation import CrossValidation, cross_validate
from lmsel.assessment.metrics import Metric
from lmsel.dask.folds import PartitionedFolds, PartitionedSplit
from lmsel.dask.table import Partition
from lmsel.design.design import Design
from lmsel.design.resampling import resample, warn_of_separation
from lmsel.design.rows import Rows
from lmsel.models.estimate import Estimate
from lmsel.models.estimators import MaximumLikelihood
from lmsel.models.fit import Fit
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block
from lmsel.numerics.threads import serial_blas
from lmsel.schedule import IN_TURN


class _Fold(NamedTuple):
    refit: Estimate
    split: PartitionedSplit
    loss: float = math.nan

    def on(self, rows: Rows) -> Design:
        return self.refit.design.with_rows(rows)

    def total(self, loss: Metric, rows: Rows) -> float:
        return float(loss.totals(self.refit, self.on(rows), by_triangle=bool(rows.pieces))[0])

    def by_row(self, name: str, loss: Metric, number: int) -> Callable[[Block], Floats]:
        beta, likelihood = self.refit.beta, self.refit.likelihoods[0]

        def values(block: Block) -> Floats:
            means = likelihood.mean(block.eta(beta))
            if name == "loss":
                return loss(block.y, means, likelihood)
            return means if name == "prediction" else np.full(len(means), number)

        return values


@cross_validate.register
@serial_blas
def _(
    scheme: PartitionedFolds, fit: Fit, loss: Metric, n_jobs: int | None = None
) -> CrossValidation:
    design, widest = fit.design, fit.procedure.widest(fit.design)
    rounds = scheme.splits(widest, by_span=isinstance(fit.estimator, MaximumLikelihood))
    splits = [*splits for splits in rounds]
    scheme.warn_of_gaps(widest, splits, discrete=False)

    def score(refit: Estimate, split: PartitionedSplit) -> _Fold:
        return _Fold(refit, split, _Fold(refit, split).total(loss, split.test))

    folds = resample(design, splits, partial(fit.procedure.refit, fit), score, IN_TURN)
    warn_of_separation(sum(fold.refit.separated for fold in folds), len(folds))
    return PartitionedCrossValidation(fit, loss, folds, np.array([*map(len, rounds)]))


class PartitionedCrossValidation(CrossValidation):
    """Totals for each fold. The standard error takes a pass, and per-row results are lazy."""

    def __init__(self, fit: Fit, loss: Metric, folds: list[_Fold], sizes: Ints) -> None:
        super().__init__(fit, loss)
        self._folds, self._sizes = folds, sizes
        weights = [fold.split.test.weight_sums[0] for fold in folds]
        self._fold_totals = np.array(weights), np.array([fold.loss for fold in folds])

    @cached_property
    def se(self) -> float:
        design, n, estimate = self.design, self.design.nobs, self.estimate
        if not math.isfinite(estimate):
            return math.nan

        def squares(fold: _Fold) -> float:
            losses, test = fold.by_row("loss", self.loss, 0), fold.on(fold.split.test)
            return test.total(lambda b: float(((b.weights * (losses(b) - estimate)) ** 2).sum()))

        mean_square = sum(design.rows.together(squares, self._folds)) / n / len(self._sizes)
        return math.sqrt(mean_square / (n - 1)) * n / design.total_weight

    def _losses_on_all_rows(self) -> Floats:
        together, loss = self.design.rows.together, self.loss
        return np.array(together(lambda f: f.loss + f.total(loss, f.split.train), self._folds))

    def _by_row(self, name: str) -> Any:
        places = [(repeat, k) for repeat, size in enumerate(self._sizes) for k in range(size)]
        readers, repeats, whole = [], len(self._sizes), self._folds[0].split.whole
        for (repeat, k), fold in zip(places, self._folds, strict=True):
            values = methodcaller("per_row", fold.by_row(name, self.loss, k))
            readers.append(
                (repeat, fold.split.test.reader, fold.on(fold.split.test).on_part(values))
            )

        def labelled(values: Floats, index: pd.Index) -> Any:
            frame = pd.DataFrame(values, index=index).astype("Int64" if name == "fold" else float)
            return frame[0].rename(name) if repeats == 1 else frame.rename_axis(columns="repeat")

        def of_partition(partition: Partition) -> Any:
            values = np.full((partition.table.size, repeats), np.nan)
            for repeat, read, of_part in readers:
                if part := read(partition):
                    values[part.positions, repeat] = of_part(part)
            return labelled(values, partition.table.index)

        blank = labelled(np.empty((0, repeats)), whole.counts.head.index[:0])
        columns = {*read.filter.columns for _, read, _ in readers}
        return whole.table.lazily(columns, of_partition, blank)
