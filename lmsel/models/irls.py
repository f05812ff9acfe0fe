"""Maximum likelihood for every family, by one loop of iteratively reweighted least squares.

The weights are the observed information, so each iteration is a Newton step whatever the link,
and the estimates converge to rounding level.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from lmsel.errors import LmselError
from lmsel.models.boundary import has_edge, touches_edge, with_barrier
from lmsel.models.families import Family, Gaussian
from lmsel.models.feasibility import feasible_starts
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block, Rows, View, centre_of
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import Triangle, cholesky, gram, solve
from lmsel.progress import Progress

MAX_ITERATIONS = 200
FULL_PRECISION = 1e-22
_MAX_HALVINGS = 50
_MAX_CUT_STEPS = 12
_SINGLE_INFLATION = 1e4
_DOUBLE_INFLATION = 1e12
_FLAT = 1e-10
_STRIDE = 4


class Optimum(NamedTuple):
    """Where the iterations ended.

    `flat` means that the deviance had settled while the coefficients still moved, as they do under
    separation. `boundary` means that some means are at the edge of what the family allows.
    `identified` means that the rows determined every coefficient.
    """

    beta: Floats
    deviance: float
    iterations: int
    converged: bool = True
    flat: bool = False
    boundary: bool = False
    identified: bool = True


def maximise(
    rows: Rows, family: Family, start: Floats | None = None, precision: float = FULL_PRECISION
) -> Optimum:
    """Fit columns of full rank, from `start` if it is valid.

    The deviance ends within about `precision` of the minimum, in relative terms.
    """
    with serial_blas, np.errstate(all="ignore"):
        if not rows.width:
            return Optimum(np.zeros(0), deviance_at(rows, family, np.zeros(0)), 0)
        centred, centre = _centred(rows)
        optimum = None
        if start is not None:
            start = np.append(start[0] + centre @ start, start[1:])
            optimum = _newton(centred, family, start, precision)
        # Where a search that drifts ends up depends on its start, so it gets the standard one.
        if optimum is None or optimum.flat or not optimum.converged:
            optimum = _from_scratch(centred, family, precision)
        if has_edge(family) and (
            optimum.flat or not optimum.converged or touches_edge(centred, family, optimum.beta)
        ):
            optimum = _along_barrier(centred, family, precision)
    beta = optimum.beta
    return optimum._replace(beta=np.append(beta[0] - centre @ beta, beta[1:]))


def _centred(rows: Rows) -> tuple[Rows, Floats]:
    """Take the means off the columns, unless that would slow every pass for little gain."""
    head = rows.first_block
    centre = centre_of(head, rows.intercept)
    centred = View(rows, lambda block: block._replace(X=block.X - centre))
    if len(head.y) < rows.nobs:
        variances = np.average(centred.first_block.X**2, axis=0, weights=head.weights)
        if (centre**2 / variances).sum() < _SINGLE_INFLATION / 20:
            return rows, 0 * centre
    return centred, centre


def reweighted(family: Family, beta: Floats, block: Block) -> Block:
    """Give the least-squares problem of one scoring step: working residuals and weights."""
    eta = block.X @ beta + block.offset
    mu = family.link.inverse(eta)
    residuals = (block.y - mu) / family.link.slope(eta, mu)
    return Block(block.X, residuals, block.weights * family.information(eta, mu), np.zeros(len(mu)))


class _Point(NamedTuple):
    """The deviance, score and perhaps the information at some coefficients."""

    deviance: float
    score: Floats
    hessian: Floats | None


def _measure(rows: Rows, family: Family, beta: Floats, digits: DTypeLike | None) -> _Point | None:
    """Give None at invalid means. The information is summed in the type `digits`, if any."""

    def of_block(block: Block) -> tuple[float, Any, Floats | None]:
        X, y, weights, offset, _ = block
        eta = X @ beta + offset
        mu = family.link.inverse(eta)
        if not family.is_valid(mu):
            return math.inf, None, None
        score, curvature = family.derivatives(y, eta, mu)
        hessian = None if digits is None else _weighted_gram(X, weights * curvature, digits)
        return float(weights @ family.unit_deviance(y, mu)), (weights * score) @ X, hessian

    point = _Point(*rows.total(of_block))
    return point if math.isfinite(point.deviance) else None


def _weighted_gram(X: Floats, weights: Floats, digits: DTypeLike) -> Floats:
    scaled: Floats = X.astype(digits)
    scaled *= np.sqrt(np.abs(weights)).astype(digits)[:, None]
    products = gram(scaled) if weights.min() >= 0 else gram(scaled) - 2 * gram(scaled[weights < 0])
    return products.astype(float, copy=False)


def deviance_at(rows: Rows, family: Family, beta: Floats) -> float:
    """Give the deviance, which is infinite at invalid means."""
    point = _measure(rows, family, beta, None)
    return point.deviance if point else math.inf


class _Metric:
    """The factored information, which turns a score into a step.

    A step needs few digits, as the next one corrects it. So the information of many rows is summed
    in single precision, at twice the speed, for as long as its condition allows.
    """

    def __init__(self, rows: Rows, family: Family) -> None:
        self.rows, self.family = rows, family
        self.digits: DTypeLike = np.float32 if rows.nobs * rows.width**2 > 1e6 else np.float64
        self.columns: Ints | slice = slice(None)

    def refresh(self, beta: Floats, hessian: Floats) -> None:
        is_single = self.digits is np.float32
        R = cholesky(hessian, _SINGLE_INFLATION if is_single else _DOUBLE_INFLATION)
        if is_single and (R is None or hessian.diagonal().min() < 1e-25):
            self.digits = np.float64
            point: Any = _measure(self.rows, self.family, beta, self.digits)
            R = cholesky(point.hessian, _DOUBLE_INFLATION)
        if R is not None:
            self.R, self.columns = R, slice(None)
        else:
            triangle = Triangle.of(self.rows, functools.partial(_positive, self.family, beta))
            self.R, self.columns = triangle.reduced[:-1, :-1], triangle.independent

    def step(self, score: Floats) -> tuple[Floats, float]:
        """Give the Newton step, and what it should take off the deviance."""
        effects = solve(self.R, score[self.columns], transposed=True)
        step = np.zeros(len(score))
        step[self.columns] = solve(self.R, effects)
        return step, float(effects @ effects)


def _positive(family: Family, beta: Floats, block: Block) -> Block:
    """Weight the rows by a positive stand-in for their observed information."""
    eta = block.X @ beta + block.offset
    mu = family.link.inverse(eta)
    observed = family.derivatives(block.y, eta, mu)[1]
    weights = block.weights * np.maximum(observed, 0.01 * family.information(eta, mu))
    return block._replace(weights=weights)


def _newton(rows: Rows, family: Family, beta: Floats, precision: float) -> Optimum | None:
    """Iterate with step halving; give None if the start is invalid."""
    metric = _Metric(rows, family)
    point = _measure(rows, family, beta, metric.digits)
    if point is None:
        return None
    floor, previous, cut_steps = _deviance_floor(rows, family), 0.0, 0
    with Progress("Iterations") as progress:
        for iteration in range(1, MAX_ITERATIONS + 1):
            if point.hessian is not None:
                metric.refresh(beta, point.hessian)
            step, gain = metric.step(point.score)
            rate = min(gain / previous, 1.0) if previous else 1.0
            size, identified = abs(point.deviance) + floor, len(metric.R) == len(beta)
            if gain * rate <= precision * size and gain < 1e-6 * size:
                # Beside the edge of the valid means, even a step that gains nothing can cross it.
                if has_edge(family) and not _measure(rows, family, beta + step, None):
                    step, gain = 0 * step, 0.0
                deviance = max(point.deviance - gain, 0.0)
                return Optimum(beta + step, deviance, iteration, identified=identified)
            is_slow = previous > 0 and rate > 0.1 and point.hessian is not None
            if is_slow and gain < _FLAT * size:
                deviance = max(point.deviance, 0.0)
                return Optimum(beta, deviance, iteration, flat=True, identified=identified)

            # Close to the optimum the old factor serves as well as a new one, at far less cost.
            is_close = gain < 1e-4 * size and (rate < 1e-3 or not previous)
            digits = None if is_close else metric.digits
            # Under separation each step gains only a factor of e, so try a stride of several.
            if is_slow and gain < 1e-4 * size and family.discrete:
                trial = _measure(rows, family, beta + _STRIDE * step, digits)
                if trial and trial.deviance < point.deviance and trial.score @ step > 0:
                    beta, point, previous = (
                        beta + _STRIDE * step,
                        trial,
                        gain / math.e ** (_STRIDE - 1),
                    )
                    continue
            was_cut = False
            for _ in range(_MAX_HALVINGS):
                trial = _measure(rows, family, beta + step, digits)
                if trial and _is_progress(point, trial, step, is_small=gain < 1e-3 * size):
                    break
                was_cut, trial, digits = was_cut or not trial, None, metric.digits
                step /= 2
            cut_steps += was_cut
            if trial is None or (cut_steps > _MAX_CUT_STEPS and has_edge(family)):
                break
            beta, point, previous = beta + step, trial, gain
            progress.advance()
    return Optimum(beta, point.deviance, iteration, converged=False, boundary=was_cut)


def _is_progress(point: _Point, trial: _Point, step: Floats, *, is_small: bool) -> bool:
    """A small gain can drown in the deviance's rounding, but not in its slope."""
    if trial.deviance <= point.deviance:
        return True
    return is_small and bool(trial.score @ step > -0.5 * (point.score @ step))


def _deviance_floor(rows: Rows, family: Family) -> float:
    """Give a deviance that is small on the data's scale, for judging a nearly perfect fit."""
    _, y, weights, _, _ = rows.first_block
    if family.discrete:
        return 0.1 * rows.nobs * float(weights.mean())
    return 1e-8 * rows.nobs * float(np.mean(weights * y * y / family.variance(y))) + 1e-300


def _from_scratch(rows: Rows, family: Family, precision: float) -> Optimum:
    def from_responses(block: Block) -> Block:
        mu = family.start(block.y, block.weights)
        eta = family.link.apply(mu)
        working = eta + (block.y - mu) / family.link.slope(eta, mu)
        weights = block.weights * family.information(eta, mu)
        usable = np.isfinite(working + weights)
        return block._replace(y=np.where(usable, working, 0), weights=np.where(usable, weights, 0))

    first = _newton(rows, family, Triangle.of(rows, from_responses).coefficients, precision)
    if first is not None and (first.converged or has_edge(family)) and not _is_bumpy(family):
        return first
    second = _from_constant(rows, family, precision)
    found = [optimum for optimum in (first, second) if optimum is not None]
    if not found:
        raise LmselError(
            f"No coefficients were found that give valid means for {family!r}. Add an intercept, "
            "or choose another link."
        )
    return min(found, key=lambda optimum: optimum.deviance)


def _from_constant(rows: Rows, family: Family, precision: float) -> Optimum | None:
    starts = (start for start in _constant_starts(rows, family) if np.isfinite(start).all())
    attempts = (_newton(rows, family, start, precision) for start in starts)
    return next(filter(None, attempts), None)


def _constant_starts(rows: Rows, family: Family) -> Iterator[Floats]:
    """Yield coefficients that put the mean response in every row, or on one side of all offsets."""
    weight, total, offsets = rows.total(
        lambda b: (
            b.weights.sum(),
            b.weights @ family.start(b.y, b.weights),
            [b.offset.min(), b.offset.max()],
        )
    )
    ones = Triangle.of(rows, lambda b: b._replace(y=np.ones_like(b.y), offset=np.zeros_like(b.y)))
    for offset in dict.fromkeys([max(offsets), min(offsets)]):
        yield ones.coefficients * (family.link.apply(np.array(total / weight)) - float(offset))
    yield from feasible_starts(rows, family)


def _is_bumpy(family: Family) -> bool:
    """Tell whether the deviance often has several minima."""
    return not family.discrete and (
        family.link.name == "identity"
        or (family.link.name == "inverse" and isinstance(family, Gaussian))
    )


def _along_barrier(rows: Rows, family: Family, precision: float) -> Optimum:
    """Follow the central path to an optimum that may lie on the boundary."""
    optimum, iterations = None, 0
    for amount in np.geomspace(1e-1, 1e-11, 11):
        problem = with_barrier(rows, family, amount)
        warm = optimum and _newton(*problem, optimum.beta, precision)
        optimum = warm or _from_constant(*problem, precision) or _from_scratch(*problem, precision)
        iterations += optimum.iterations
    assert optimum is not None
    return optimum._replace(
        deviance=deviance_at(rows, family, optimum.beta),
        iterations=iterations,
        boundary=touches_edge(rows, family, optimum.beta),
    )
