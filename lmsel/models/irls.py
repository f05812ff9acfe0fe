"""Maximum likelihood for every family, by one loop of iteratively reweighted least squares.

The weights are the observed information, so each iteration is a Newton step whatever the link,
and the estimates converge to rounding level.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lmsel.errors import LmselError
from lmsel.models.families import Family
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block, Rows, View, centre_of
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import Triangle, cholesky, gram, solve
from lmsel.progress import Progress

MAX_ITERATIONS = 200
FULL_PRECISION = 1e-20
_MAX_HALVINGS = 50
_MAX_CUT_STEPS = 12
_STEP_INFLATION = 1e12  # a Newton step needs few digits, as the next one corrects it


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

    The deviance ends within about `precision` times its mean per row of the minimum.
    """
    with serial_blas, np.errstate(all="ignore"):
        if not rows.width:
            return Optimum(np.zeros(0), _measure(family, np.zeros(0), False, rows)[0], 0)
        centre = centre_of(rows.first_block, rows.intercept)
        centred = View(rows, lambda block: block._replace(X=block.X - centre))
        optimum = None
        if start is not None:
            start = np.append(start[0] + centre @ start, start[1:])
            optimum = _newton(centred, family, start, precision)
        # Where a search that drifts ends up depends on its start, so it gets the standard one.
        if optimum is None or optimum.flat or not optimum.converged:
            optimum = _from_scratch(centred, family, precision)
        if _has_edge(family) and (
            optimum.flat or not optimum.converged or _touches_edge(centred, family, optimum.beta)
        ):
            optimum = _along_barrier(centred, family, precision)
    beta = optimum.beta
    return optimum._replace(beta=np.append(beta[0] - centre @ beta, beta[1:]))


def reweighted(family: Family, beta: Floats, block: Block) -> Block:
    """Give the least-squares problem of one scoring step: working residuals and weights."""
    eta = block.X @ beta + block.offset
    mu = family.link.inverse(eta)
    residuals = (block.y - mu) / family.link.slope(eta, mu)
    return Block(block.X, residuals, block.weights * family.information(eta, mu), np.zeros(len(mu)))


def weighted_gram(X: Floats, weights: Floats) -> Floats:
    """Give X'WX, by the symmetric product that takes half the time when it can be used."""
    return (
        gram(X * np.sqrt(weights)[:, None]) if weights.min(initial=0) >= 0 else (X.T * weights) @ X
    )


def _measure(
    family: Family, beta: Floats, with_hessian: bool, rows: Rows
) -> tuple[float, Floats | None, Floats | None]:
    """Give the deviance, which is infinite at invalid means, the score and the information."""

    def of_block(block: Block) -> tuple[float, Floats | None, Floats | None]:
        X, y, weights, offset, _ = block
        eta = X @ beta + offset
        mu = family.link.inverse(eta)
        if not family.is_valid(mu):
            return math.inf, None, None
        score, curvature = family.derivatives(y, eta, mu)
        hessian = weighted_gram(X, weights * curvature) if with_hessian else None
        return float(weights @ family.unit_deviance(y, mu)), (weights * score) @ X, hessian

    return rows.total(of_block)


def _newton(rows: Rows, family: Family, beta: Floats, precision: float) -> Optimum | None:
    """Iterate with step halving; give None if the start is invalid."""
    deviance, score, hessian = _measure(family, beta, True, rows)
    if score is None or not math.isfinite(deviance):
        return None
    floor, previous, cut_steps = _deviance_floor(rows, family), 0.0, 0
    with Progress("Iterations") as progress:
        for iteration in range(1, MAX_ITERATIONS + 1):
            if hessian is not None:
                R, columns = _factor(rows, family, beta, hessian)
            effects = solve(R, score[columns], transposed=True)
            step = np.zeros(len(beta))
            step[columns] = solve(R, effects)
            gain = float(effects @ effects)  # what the step should take off the deviance
            rate = min(gain / previous, 1.0) if previous else 1.0
            unit = (abs(deviance) + floor) / rows.nobs
            identified = len(R) == len(beta)
            if gain * rate <= precision * unit and gain < 1e-4 * unit:
                return Optimum(
                    beta + step, max(deviance - gain, 0.0), iteration, identified=identified
                )
            if previous and rate > 0.1 and hessian is not None and gain < 1e-10 * unit * rows.nobs:
                return Optimum(
                    beta, max(deviance, 0.0), iteration, flat=True, identified=identified
                )

            # Close to the optimum the old factor serves as well as a new one, at far less cost.
            refresh = rate > 1e-3 or gain > 0.1 * unit
            was_cut = False
            for halving in range(_MAX_HALVINGS):
                trial = _measure(family, beta + step, refresh or halving > 0, rows)
                # A small gain can drown in the deviance's rounding, but not in its slope.
                if trial[1] is not None and (
                    trial[0] <= deviance
                    or (gain < unit and trial[1] @ step > -0.5 * (score @ step))
                ):
                    break
                was_cut = was_cut or trial[1] is None
                step /= 2
            else:
                break
            beta, previous = beta + step, gain
            deviance, score, hessian = trial
            cut_steps += was_cut
            if cut_steps > _MAX_CUT_STEPS and _has_edge(family):
                break
            progress.advance()
    return Optimum(beta, deviance, iteration, converged=False, boundary=was_cut)


def _deviance_floor(rows: Rows, family: Family) -> float:
    """Give a deviance that is small on the data's scale, for judging a nearly perfect fit."""
    _, y, weights, _, _ = rows.first_block
    if family.discrete:
        return 0.1 * float(weights.mean())
    return 1e-8 * rows.nobs * float(np.mean(weights * y * y / family.variance(y))) + 1e-300


def _factor(
    rows: Rows, family: Family, beta: Floats, hessian: Floats
) -> tuple[Floats, Ints | slice]:
    """Factor the information, or a positive stand-in for it, and say which columns it covers."""
    R = cholesky(hessian, _STEP_INFLATION)
    if R is not None:
        return R, slice(None)

    def positive(block: Block) -> Block:
        eta = block.X @ beta + block.offset
        mu = family.link.inverse(eta)
        observed = family.derivatives(block.y, eta, mu)[1]
        weights = block.weights * np.maximum(observed, 0.01 * family.information(eta, mu))
        return block._replace(weights=weights)

    triangle = Triangle.of(rows, positive)
    return triangle.reduced[:-1, :-1], triangle.independent


def _from_scratch(rows: Rows, family: Family, precision: float) -> Optimum:
    def from_responses(block: Block) -> Block:
        mu = family.start(block.y, block.weights)
        eta = family.link.apply(mu)
        working = eta + (block.y - mu) / family.link.slope(eta, mu)
        weights = block.weights * family.information(eta, mu)
        usable = np.isfinite(working + weights)
        return block._replace(y=np.where(usable, working, 0), weights=np.where(usable, weights, 0))

    first = _newton(rows, family, Triangle.of(rows, from_responses).coefficients, precision)
    # With the identity link these deviances can have several minima.
    bumpy = family.link.name == "identity" and not family.discrete
    if first is not None and (first.converged or _has_edge(family)) and not bumpy:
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
    attempts = (_newton(rows, family, start, precision) for start in _constant_starts(rows, family))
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
        yield ones.coefficients * (family.link.apply(np.float64(total / weight)) - offset)  # type: ignore[arg-type]


def _has_edge(family: Family) -> bool:
    """Tell whether finite coefficients can reach an invalid mean at a finite deviance."""
    return (
        family.discrete and not family.natural and family.link.name in ("log", "identity", "sqrt")
    )


def _touches_edge(rows: Rows, family: Family, beta: Floats) -> bool:
    def count(block: Block) -> int:
        mu = family.link.inverse(block.X @ beta + block.offset)
        gaps = family.mean_range[1] - mu
        return int((~((gaps if family.link.name == "log" else np.minimum(mu, gaps)) > 1e-7)).sum())

    return rows.total(count) > 0


def _along_barrier(rows: Rows, family: Family, precision: float) -> Optimum:
    """Follow the central path to an optimum that may lie on the boundary.

    Moving each response a little towards the interior adds exactly a logarithmic barrier to the
    deviance, so the interior-point method is the ordinary loop on slightly different data.
    """

    def inward(amount: float, block: Block) -> Block:
        return block._replace(y=block.y + amount * family.variance_slope(block.y))

    optimum, iterations = None, 0
    for amount in np.geomspace(1e-1, 1e-11, 11):
        softened = View(rows, functools.partial(inward, amount))
        warm = optimum and _newton(softened, family, optimum.beta, precision)
        optimum = (
            warm
            or _from_constant(softened, family, precision)
            or _from_scratch(softened, family, precision)
        )
        iterations += optimum.iterations
    assert optimum is not None
    return optimum._replace(
        deviance=_measure(family, optimum.beta, False, rows)[0],
        iterations=iterations,
        boundary=_touches_edge(rows, family, optimum.beta),
    )
