"""How predictions of the mean are scored."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lmsel.design.design import Design
from lmsel.errors import LmselError, check_choice
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.estimate import Estimate
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block
from lmsel.numerics.triangle import lengths

type MetricLike = str | Callable[[Floats, Floats], Any]


@dataclass(frozen=True)
class Metric:
    """A `function` from responses, predicted means and their likelihood to a value for each row."""

    name: str
    function: Callable[[Floats, Floats, Likelihood], Floats]
    bounds: tuple[float, float] = (0.0, math.inf)
    larger_is_better: bool = False

    @classmethod
    def of(cls, choice: MetricLike, design: Design, likelihood: Likelihood) -> Metric:
        """Read the user's `loss`."""
        if callable(choice):
            name = getattr(choice, "__name__", "custom")
            return cls(name, partial(_users, choice), (-math.inf, math.inf))
        check_choice("loss", choice, METRICS)
        needs_classes = choice == "misclassification" and not likelihood.takes_trials
        if needs_classes and design.with_terms(()).total(
            lambda b: np.count_nonzero(b.y * (1 - b.y))
        ):
            raise LmselError("The misclassification loss needs a response with two classes.")
        return METRICS[choice]

    def __call__(self, y: Floats, mu: Floats, likelihood: Likelihood) -> Floats:
        with np.errstate(
            all="ignore"
        ):  # a mean that is impossible, or far out, is infinitely wrong
            return self.function(y, mu, likelihood)

    def is_rss(self, likelihood: Likelihood) -> bool:
        """Tell whether this is the squared error of the linear predictor, which a triangle sums."""
        return likelihood.least_squares and self.function in (_squared, _deviance)

    def totals(self, estimate: Estimate, design: Design, *, by_triangle: bool = False) -> Floats:
        """Give the weighted sum over the design's rows, for each of the estimate's fits."""
        beta, likelihoods = np.atleast_2d(estimate.beta), estimate.likelihoods
        if by_triangle and self.is_rss(likelihoods[0]):
            return design.triangle.squared_errors(beta.T)

        def of_block(block: Block) -> Floats:
            with np.errstate(all="ignore"):
                etas = block.eta(beta).reshape(len(likelihoods), -1, len(block.y))
                pairs = zip(likelihoods, etas, strict=True)
                parts = [self.function(block.y, own.mean(eta), own) for own, eta in pairs]
                return np.concatenate([part @ block.weights for part in parts])

        if not np.isfinite(totals := design.total(of_block)).any():
            design.check_defined()
        return np.where(np.isnan(totals), np.inf, totals)  # the link gives some row no mean


def _squared(y: Floats, mu: Floats, _: Likelihood) -> Floats:
    return (y - mu) ** 2


def _absolute(y: Floats, mu: Floats, _: Likelihood) -> Floats:
    return np.abs(y - mu)


def _deviance(y: Floats, mu: Floats, likelihood: Likelihood) -> Floats:
    return likelihood.losses(y, mu)


def _misclassification(y: Floats, mu: Floats, _: Likelihood) -> Floats:
    return np.where(mu > 0.5, 1 - y, y)  # for a proportion, the share of its trials that are missed


def _users(function: Callable[..., Any], y: Floats, mu: Floats, own: Likelihood) -> Floats:
    if mu.ndim > 1:
        return np.array([_users(function, y, means, own) for means in mu])
    try:
        losses = np.asarray(function(y.copy(), mu.copy()), dtype=float)
    except (TypeError, ValueError) as error:
        raise LmselError(f"The loss function, of (y, prediction), failed: {error}") from error
    if losses.shape != y.shape:
        raise LmselError(
            f"The loss function must give one value for each row, not shape {losses.shape}. "
            "Leave out the mean: lmsel takes it."
        )
    if (undefined := np.isnan(losses) & ~np.isnan(mu)).any():
        row = undefined.argmax()
        raise LmselError(f"The loss function gives NaN for y = {y[row]:g}, predicted {mu[row]:g}.")
    return losses


METRICS = {
    metric.name: metric
    for metric in (
        Metric("squared", _squared),
        Metric("absolute", _absolute),
        Metric("deviance", _deviance),
        Metric("misclassification", _misclassification, (0.0, 1.0)),
    )
}


class UnitLosses(NamedTuple):
    """The weight and the mean loss of each independent unit: a row, a group or a fold."""

    weights: Floats
    means: Floats

    @classmethod
    def of(cls, losses: Floats, weights: Floats, units: Ints) -> UnitLosses:
        """Pool the rows that share a code in `units`."""
        sizes, totals = np.bincount(units, weights), np.bincount(units, weights * losses)
        return cls(sizes[sizes > 0], totals[sizes > 0] / sizes[sizes > 0])

    def paired_se(self, other: UnitLosses) -> float:
        """Give the standard error of the difference from another fit's loss on the same units."""
        with np.errstate(invalid="ignore"):  # both may be infinite
            return mean_and_se(self.means - other.means, self.weights)[1]


def mean_and_se(losses: Floats, weights: Floats, count: int | None = None) -> tuple[float, float]:
    """Give the weighted mean of losses and its standard error, if `count` are independent."""
    size, total = len(losses), float(weights.sum())
    mean, count = float(weights @ losses) / total, size if count is None else count
    if count < 2 or not math.isfinite(mean):
        return mean, math.nan
    deviations = weights * (losses - mean)
    return mean, float(lengths(deviations[:, None])[0]) * math.sqrt(size / (count - 1)) / total
