"""Counts that vary more than Poisson's, with their shape theta given or estimated.

The loss is measured from the saturated Poisson model, so it is continuous up to an infinite theta,
where it is the Poisson deviance. Each formula is arranged so that nothing large cancels on the way.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from lmsel.errors import LmselError, check_number
from lmsel.likelihoods.families import Counts, named, poisson
from lmsel.likelihoods.family import Family
from lmsel.likelihoods.likelihood import Derivatives
from lmsel.likelihoods.links import Link, Log
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block, Blocks

_HUGE = 1e30  # stands in for an infinite theta, which it matches to the last digit
_SETTLED = 1e-18  # a gain in the loss, for each unit of weight, that is not worth a step
_MAX_STEPS = 100
# Stirling's series for log Γ, and for its first two derivatives, in odd powers of 1 / x.
_POWERS = np.array([1, 3, 5, 7, 9])
_SERIES = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188]) * np.array(
    [_POWERS**0, -_POWERS, _POWERS * (_POWERS + 1)]
)


class _Slopes(NamedTuple):
    """The first two derivatives of the loss by log theta, with the means held."""

    slope: float
    bend: float
    weight: float
    largest_count: float

    def is_firm(self, rows: Blocks) -> bool:
        """Tell whether far more rows speak for theta than the coefficients could fit exactly."""
        return self.bend * rows.nobs > 4 * (rows.width + 10) * self.weight


@dataclass(frozen=True, init=False, repr=False)
class NegativeBinomial(Counts):
    """Counts whose variance is mu + mu² / theta. An `estimated` theta holds its latest value."""

    theta: float
    estimated: tuple[str, ...]
    name = "negative_binomial"

    def __init__(self, theta: float | None, link: str | Link) -> None:
        super().__init__(link)
        vars(self).update(theta=theta or 1.0, estimated=() if theta else ("theta",))

    def __repr__(self) -> str:
        given = "" if self.estimated else f"theta={self.theta:g}, "
        return f"{self.name}({given}link={self.link.name!r})"

    @cached_property
    def scale(self) -> object:  # type: ignore[override]
        return poisson().scale if self.estimated else super().scale

    @cached_property
    def convex(self) -> bool:  # type: ignore[override]
        return isinstance(self.link, Log) or super().convex  # spares a trial at each new theta

    @cached_property
    def _size(self) -> float:
        return min(self.theta, _HUGE)

    # At one theta

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 + mu / self.theta)

    def variance_slope(self, mu: Floats) -> Floats:
        return 1 + 2 * mu / self.theta

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        theta, errors = self._size, y - mu
        gap, low, high = np.abs(errors), np.minimum(y, mu), np.maximum(y, mu)
        counted = y * np.log1p(gap / (high + theta) * theta / (low + 1e-200))
        return np.asarray(2 * np.abs(counted - theta * np.log1p(gap / (low + theta))))

    def derivatives(self, y: Floats, eta: Floats, *, deviance: bool = True) -> Derivatives:
        if not isinstance(self.link, Log):
            return super().derivatives(y, eta, deviance=deviance)
        theta, each = self._size, None
        kept = np.minimum(np.maximum(eta, -340), 340)  # beyond, the deviance is linear
        mu = np.exp(kept)
        share = theta / (mu + theta)
        score = (y - mu) * share
        if deviance:
            each = self.unit_deviance(y, mu) + 2 * score * (kept - eta)
        return Derivatives(each, score, mu * share * share * (1 + y / theta))

    def decay(self, y: Floats, eta: Floats) -> tuple[Any, Any] | None:
        if not isinstance(self.link, Log):
            return None
        mu = self.mean(eta)
        return mu / (mu + self._size), self._size / (mu + self._size)

    def log_density(self, y: Floats, mu: Floats, dispersion: float) -> Floats:
        saturated = special.xlogy(y, y) - y - self.log_factorial(y)
        return np.asarray(saturated - (self.unit_deviance(y, mu) + _excess(self._size, y)[0]) / 2)

    def simulate(
        self, mu: Floats, weights: Floats, dispersion: float, random: np.random.Generator
    ) -> Floats:
        return np.asarray(random.poisson(random.gamma(self._size, mu / self._size)), dtype=float)

    # Between values of theta

    def excess(self, y: Floats) -> Floats | float:
        return _excess(self._size, y)[0] if self.estimated else 0.0

    def _slopes(self, fitted: Blocks, theta: float) -> _Slopes:
        def of_block(block: Block) -> tuple[Floats, float, list[float]]:
            _, y, weights, eta, _ = block
            mu = self.mean(eta)
            errors, shifted = y - mu, y + theta
            ratio = errors / (mu + theta)
            logs = np.copysign(np.log1p(np.abs(errors) / (np.minimum(y, mu) + theta)), errors)
            own = (ratio - logs) @ weights, -theta * (ratio * ratio / shifted) @ weights
            sums = 2 * theta * np.array(own) + _excess(theta, y)[1:] @ weights
            return sums, float(weights.sum()), [float(y.max())]

        (slope, bend), weight, largest = fitted.total(of_block)
        return _Slopes(float(slope), float(slope + bend), weight, max(largest))

    def _moment_estimate(self, fitted: Blocks) -> float:
        """Give one step of scoring from the Poisson: infinity if the loss rises that way."""

        def of_block(block: Block) -> Floats:
            y, mu = block.y, self.mean(block.offset)
            return np.array([mu * mu, (y - mu) ** 2 - y]) @ block.weights

        squares, surplus = fitted.total(of_block).tolist()
        return float(squares / surplus) if surplus > 1e-12 * squares else math.inf

    def retuned(self, fitted: Blocks) -> Self:
        """Go downhill by Newton's method in log theta, within a bracket."""
        theta = self.theta if self.theta < math.inf else self._moment_estimate(fitted)
        low, high = 0.0, math.inf
        for _ in range(_MAX_STEPS):
            if theta == math.inf or high < low * (1 + 1e-9):
                break
            slope, bend, weight, largest = self._slopes(fitted, theta)
            # Far above the counts the loss is a parabola in 1 / theta, which may fall until zero.
            if not largest or (theta > 10 * largest and slope < 0 and bend <= -2 * slope):
                theta = math.inf
            elif not slope * slope > _SETTLED * weight * max(bend, 0):
                break
            else:
                low, high = (theta, high) if slope < 0 else (low, theta)
                step = -slope / max(bend, abs(slope) / 2)
                theta *= math.exp(step)
                theta = theta if low <= theta <= high else math.sqrt(low * high)
                if abs(step) < 1e-4:  # what is left is about its square
                    break
        return self if math.isclose(theta, self.theta) else self.having(theta=theta)

    def rivals(self, fitted: Blocks) -> Iterator[Self]:
        # A few large counts that are fitted closely make the Poisson a peak of its own.
        if self.theta == math.inf:
            yield self.having(theta=1.0)
        elif not self._slopes(fitted, self.theta).is_firm(fitted):
            yield self.having(theta=math.inf)

    def slack(self, fitted: Blocks, shifts: Floats, change: Floats) -> Floats | float:
        """Give twice what a Newton step in log theta could gain, where that step is short.

        A shift tilts the loss in log theta through the scores, which is measured, and through the
        curvatures, whose logarithms move at most twice as fast as log theta.
        """
        if self.theta == math.inf or not (at := self._slopes(fitted, self.theta)).is_firm(fitted):
            return math.inf

        def cross(block: Block) -> Floats:
            X, y, weights, eta, _ = block
            score, mu = self.derivatives(y, eta, deviance=False).score, self.mean(eta)
            return X.rmatvec(weights * score * mu / (mu + self.theta))

        size = np.abs(change)
        margin = np.sqrt(size * at.weight / fitted.nobs)  # a shift is only the first step
        tilt = 2 * (np.abs(shifts @ fitted.total(cross)) + size + margin)
        return np.where(tilt < at.bend / 2, tilt * tilt / at.bend, math.inf)

    def report(self, fitted: Blocks) -> dict[str, float]:
        if not self.estimated:
            return {"theta": self.theta}
        bend = self._slopes(fitted, self.theta).bend if self.theta < math.inf else 0.0
        se = self.theta * math.sqrt(2 / bend) if bend > 0 else math.nan
        return {"theta": self.theta, "theta_se": se}

    def cautions(self, rows: Blocks) -> Iterator[str]:
        yield from super().cautions(rows)
        if self.estimated and self.theta == math.inf:
            yield (
                "The counts show no overdispersion, so theta is infinite, with no standard error, "
                "and this is the Poisson fit. Use the poisson family."
            )


def _once_per_count(function: Callable[[Floats], Floats], y: Floats) -> Floats:
    """Apply a costly function through a table, if the counts are small whole numbers."""
    if (top := y.max(initial=0)) < y.size and ((counts := y.astype(np.intp)) == y).all():
        return function(np.arange(top + 1)).take(counts, axis=-1)
    return function(y.ravel()).reshape(-1, *y.shape)


def _excess(theta: float, y: Floats) -> Floats:
    """Give -2 log of a count's probability at its own mean, over Poisson's.

    Two more rows hold the derivatives by theta, times theta and its square.
    """

    def of_counts(y: Floats) -> Floats:
        x = np.append(theta, y + theta)
        errors = _stirling_error(x) * (theta / x) ** np.arange(3)[:, None]
        share = y / x[1:]
        leading = np.array([np.log1p(y / theta), -share, share * (2 - share)])
        return np.asarray(leading + 2 * (errors[:, :1] - errors[:, 1:]))

    return _once_per_count(of_counts, y)


def _stirling_error(x: Floats) -> Floats:
    """Give log Γ(x) less Stirling's formula, and its two derivatives times x and x²."""
    errors: Floats = _SERIES @ (1 / np.maximum(x, 15)) ** _POWERS[:, None]
    small = x < 15
    x, logs = x[small], np.log(x[small])
    errors[:, small] = (
        special.gammaln(x) - (x - 0.5) * logs + x - math.log(2 * math.pi) / 2,
        x * (special.digamma(x) - logs) + 0.5,
        x * (x * special.zeta(2, x) - 1) - 0.5,
    )
    return errors


@named
def negative_binomial(theta: float | None = None, link: str | Link = "log") -> Family:
    """Give the family of counts whose variance is mu + mu² / theta.

    Parameters
    ----------
    theta
        The shape: the smaller, the more the counts vary. By default each fit estimates its own,
        which counts as a parameter. So does each candidate of a search, and each fold.
    link
        ``"log"``, ``"sqrt"`` or ``"identity"``.

    Examples
    --------
    >>> from lmsel import glm, negative_binomial
    >>> fit = glm("y ~ 1", {"y": [0, 0, 1, 3, 11]}, negative_binomial(theta=2))
    >>> fit.family, round(fit.deviance, 2)
    (negative_binomial(theta=2, link='log'), 11.94)
    """
    if isinstance(theta, str | Link):
        raise LmselError("theta comes before the link. Write negative_binomial(link=...).")
    theta = None if theta is None else check_number("theta", theta, ends=False)
    return NegativeBinomial(theta, link)
