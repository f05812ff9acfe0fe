"""Cross-validation on a Dask frame. All folds share their passes, and no row is kept."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lmsel.assessment.cross_validation import (
    CrossValidation,
    warn_of_lacking,
)
from lmsel.assessment.losses import Loss
from lmsel.assessment.partitioned_folds import PartitionedFolds
from lmsel.assessment.resampling import refit_on, warn_of_separation
from lmsel.formula.partitioned.design import PartitionedDesign
from lmsel.formula.partitioned.folds import Pair
from lmsel.models.fit import Fit
from lmsel.models.generalised import MaximumLikelihood
from lmsel.models.linear import LeastSquares
from lmsel.models.procedure import Refit
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block


class _Fold(NamedTuple):
    refit: Refit
    held_out: PartitionedDesign
    loss: float

    @property
    def means(self) -> Callable[[Block], Floats]:
        beta, inverse = self.refit.beta, self.refit.family.link.inverse
        return lambda block: inverse(block.X @ beta + block.offset)

    def losses(self, loss: Loss) -> Callable[[Block], Floats]:
        means = self.means
        return lambda block: loss(block.y, means(block))

    def total_loss(self, loss: Loss, design: Any) -> float:
        return float(
            loss.totals(design, self.refit.beta[:, None], by_triangle=bool(design.sample.pieces))[0]
        )


def cross_validate_partitions(fit: Fit, scheme: PartitionedFolds, loss: Loss) -> CrossValidation:
    """Rerun the fit's procedure on each training set."""
    design, procedure = fit.design, fit.procedure
    by_span = isinstance(fit.estimator, LeastSquares | MaximumLikelihood)
    rounds = scheme.designs(procedure.reach(design), by_span=by_span)
    pairs = [pair for pairs in rounds for pair in pairs]
    warn_of_lacking(scheme.lacking(pairs))

    def run(pair: Pair) -> _Fold:
        train, test = pair
        refit = refit_on(lambda rows: procedure(design.with_sample(rows)).as_refit(), train.sample)
        held_out = PartitionedDesign(refit.design.formula, test.sample, refit.design.coded)
        fold = _Fold(refit, held_out, math.nan)
        return fold._replace(loss=fold.total_loss(loss, held_out))

    folds = design.together(run, pairs)
    warn_of_separation(sum(fold.refit.separated for fold in folds), len(folds))
    return PartitionedCrossValidation(fit, loss, folds, np.array([len(pairs) for pairs in rounds]))


class PartitionedCrossValidation(CrossValidation):
    """Totals for each fold. The standard error takes a pass, and per-row results are lazy."""

    design: PartitionedDesign
    _results: list[_Fold]

    def __init__(self, fit: Fit, loss: Loss, folds: list[_Fold], counts: Ints) -> None:
        weights = np.array([fold.held_out.sample.total_weight for fold in folds])
        totals = np.array([fold.loss for fold in folds])
        vars(self).update(
            design=fit.design,
            loss=loss,
            estimate=float(totals.sum() / weights.sum()),
            _fit=fit,
            _results=folds,
            _fold_counts=counts,
            _fold_totals=(weights, totals),
        )

    @cached_property
    def se(self) -> float:
        n, estimate = self.design.nobs, self.estimate
        if not math.isfinite(estimate):
            return math.nan

        def squares(fold: _Fold) -> float:
            losses = fold.losses(self.loss)
            return fold.held_out.total(
                lambda b: float(((b.weights * (losses(b) - estimate)) ** 2).sum())
            )

        mean_square = sum(self.design.together(squares, self._results)) / n / len(self._fold_counts)
        return math.sqrt(mean_square / (n - 1)) * n / self.design.sample.total_weight

    def _losses_on_all_rows(self) -> Floats:
        def total(fold: _Fold) -> float:
            return fold.loss + fold.total_loss(self.loss, fold.refit.design)

        return np.array(self.design.together(total, self._results))

    @property
    def losses(self) -> Any:
        return self._lazily(lambda fold, _: fold.losses(self.loss), "loss")

    @property
    def predictions(self) -> Any:
        return self._lazily(lambda fold, _: fold.means, "prediction")

    @property
    def folds(self) -> Any:
        return self._lazily(lambda _, k: lambda block: np.full(len(block.y), k), "fold", int)

    def _lazily(
        self, value: Callable[[_Fold, int], Callable[[Block], Any]], name: str, dtype: type = float
    ) -> Any:
        remaining = iter(self._results)
        columns = [
            [
                (fold.held_out, value(fold, k))
                for k, fold in zip(range(count), remaining, strict=False)
            ]
            for count in self._fold_counts
        ]
        return self.design.pieced(columns, name, dtype)
