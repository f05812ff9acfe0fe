"""Profile likelihood limits: where the best deviance with one coefficient fixed has risen enough.

Near-quadratic likelihoods give up all their limits at once, for the price of a few fits. The limits
that remain, at small samples, boundaries and separation, are bracketed with full refits.
"""

import functools
import math

import numpy as np
lazy from scipy.optimize import brentq

from lmsel.errors import LmselError, warn
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.fit import Fit
from lmsel.models.newton import maximise_at
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block, View, columns_of
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import lengths

_MAX_SWEEPS = 60
_MAX_DOUBLINGS = 50
_TOLERANCE = 1e-6  # in standard errors; the limit's own error is of second order in it


def profile_limits(fit: Fit, positions: Ints, multiple: float) -> Floats:
    """Give both limits for some of the kept columns, at a multiple of the signed root deviance."""
    if not fit.converged:
        raise LmselError("The fit did not converge, so its likelihood cannot be profiled.")
    columns, signs = np.repeat(positions, 2), np.tile([-1.0, 1.0], len(positions))
    target, separation = multiple * math.sqrt(fit.dispersion), fit.separation
    limits = np.full(len(columns), np.nan)
    with serial_blas, np.errstate(all="ignore"):
        if not separation and not fit.boundary:
            limits = _all_at_once(fit, columns, signs, target)
        for end in np.flatnonzero(np.isnan(limits)):
            column, sign = int(columns[end]), float(signs[end])
            if separation and separation.is_unbounded(column, sign):
                limits[end] = sign * math.inf
            else:
                drifts = separation is not None and separation.is_unbounded(column, -sign)
                limits[end] = _Profile(fit, column, drifts).limit(sign, target)
    return limits.reshape(-1, 2)


def _all_at_once(fit: Fit, columns: Ints, signs: Floats, target: float) -> Floats:
    """Move every end towards its limit and its best other coefficients, with NaN for failures.

    In coordinates where the fit's information is the identity, the score itself is nearly a Newton
    step, so a sweep over the rows costs two matrix products however many ends there are.
    """
    rows, root = columns_of(fit.design, fit.kept), fit.covariance_root
    beta, errors = fit.beta[fit.kept, None], lengths(root.T)[columns] * signs
    axes = root.T[:, columns] / errors
    limits, active = np.full(len(columns), np.nan), np.arange(len(columns))
    distance, aside = np.full(len(columns), target), np.zeros_like(axes)
    step, last_gradient, pace = np.zeros_like(axes), np.zeros_like(axes), np.ones(len(columns))
    for sweep in range(_MAX_SWEEPS):
        points = beta + root @ (axes * distance + aside)
        deviances, scores = rows.total(functools.partial(_measure_each, fit.likelihood, points))
        scores = root.T @ scores
        slope = -_dots(axes, scores)
        gradient = scores + axes * slope
        if sweep:  # Barzilai and Borwein's step length stands in for the change in curvature
            change = last_gradient - gradient
            pace = np.nan_to_num(_dots(step, change) / _dots(change, change), nan=1).clip(0.2, 5)
        remaining = _dots(gradient, gradient)
        rise = deviances - fit.deviance
        height = np.sqrt(np.maximum(rise - pace * remaining, rise / 4))
        advance = (target - height) * height / slope
        done = (remaining + advance**2 < (_TOLERANCE * target) ** 2) & (slope > 0)
        limits[active[done]] = (distance + advance)[done]
        going = ~done & np.isfinite(advance) & (rise < 100 * target**2)
        if not going.any():
            break
        advance = np.where(slope > 0, advance, 0).clip(-distance / 2, distance / 2)
        step, last_gradient = (pace * gradient)[:, going], gradient[:, going]
        active, axes = active[going], axes[:, going]
        distance, aside = (distance + advance)[going], aside[:, going] + step
    return np.asarray(beta[columns, 0] + errors * limits)


def _dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))


def _measure_each(likelihood: Likelihood, points: Floats, block: Block) -> tuple[Floats, Floats]:
    """Give the deviance, not finite at invalid means, and the score at each column of points."""
    X, y, weights, _, _ = block
    deviances, scores = np.empty(points.shape[1]), np.empty_like(points)
    batch = max(2**15 // len(y), 4)  # keeps the temporaries in the cache
    for start in range(0, points.shape[1], batch):
        some = slice(start, start + batch)
        each, score, _ = likelihood.derivatives(y, block.eta(points[:, some].T))
        deviances[some], scores[:, some] = each @ weights, X.rmatvec(score * weights).T
    return deviances, scores


class _Profile:
    """The best deviance as a function of one coefficient, which `drifts` if it has no estimate."""

    def __init__(self, fit: Fit, column: int, drifts: bool) -> None:
        self.fit, self.column, self.rows = fit, column, columns_of(fit.design, fit.kept)
        self.drifts, self.others = drifts, np.delete(np.arange(fit.rank), column)
        beta, root = fit.beta[fit.kept], fit.covariance_root
        self.origin, self.unit = float(beta[column]), float(lengths(root[[column]].T)[0])
        self.solved = {self.origin: beta[self.others]}
        self.unsettled: set[float] = set()
        self.trend = root[self.others] @ (root[column] / self.unit) / self.unit
        if drifts or fit.boundary:  # the information says nothing of the profile's scale
            triangle = fit.design.triangle
            spread = lengths(triangle.inverse[[column]].T)[0]
            self.unit, self.trend = spread * abs(triangle.R[0, 0]) / 4, 0 * self.trend
        if drifts:
            self.origin, self.solved = 0.0, {}

    def limit(self, sign: float, target: float) -> float:
        """Walk in doubling steps until the target is crossed, and then close in on the crossing."""

        @functools.cache
        def excess(value: float) -> float:
            if value == self.origin and not self.drifts:
                return -target
            rise = max(self._deviance(value) - self.fit.deviance, 0)
            return min(math.sqrt(rise), 10 * target) - target

        near, is_inside = self.origin, excess(self.origin) < 0
        step = self.unit * target * (sign if is_inside else -sign)
        for _ in range(_MAX_DOUBLINGS):
            far = near + step
            if (excess(far) < 0) != is_inside:
                crossing = float(brentq(excess, near, far, xtol=1e-8 * abs(step)))
                if crossing in self.unsettled:
                    name = self.fit.design.names[self.fit.kept[self.column]]
                    warn(f"A refit did not converge, so the interval for {name} may be too short.")
                return crossing
            near, step = far, 2 * step
        return math.copysign(math.inf, step)

    def _deviance(self, value: float) -> float:
        column, others = self.column, self.others
        rows = View(
            self.rows,
            lambda b: b._replace(
                X=b.X.select(others), offset=b.offset + value * b.X.dense[:, column]
            ),
        )
        rows.intercept = self.rows.intercept and column > 0
        start = None
        if self.solved and len(others):
            nearest = min(self.solved, key=lambda known: abs(known - value))
            start = self.solved[nearest] + (value - nearest) * self.trend
        try:
            optimum = maximise_at(rows, self.fit.likelihood, start)
        except LmselError:  # no valid means have this coefficient
            return math.inf
        self.solved[value] = optimum.beta
        if not optimum.converged:
            self.unsettled.add(value)
        return optimum.deviance
