"""Maximum likelihood for every likelihood, by one loop of Newton's method."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from lmsel.errors import LmselError
from lmsel.likelihoods.likelihood import Likelihood
from lmsel.models.feasibility import valid_starts
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block, Blocks, View, columns_of, fitted_at
from lmsel.numerics.threads import serial_blas
from lmsel.numerics.triangle import Triangle, cholesky, solve
from lmsel.progress import Progress

MAX_ITERATIONS = 200
FULL_PRECISION = 1e-22
_MAX_HALVINGS = 50
_MAX_CUT_STEPS = 12
_SINGLE_INFLATION = 1e4
_DOUBLE_INFLATION = 1e12
_FLAT = 1e-10
_STRIDE = 4
_LEAST_GAP = 1e-7
_SPREAD = np.linspace(0.05, 0.95, 9)


class Optimum(NamedTuple):
    """Where the iterations ended. The `likelihood` holds its own parameters' values.

    `flat` means that the deviance had settled while the coefficients still moved, as they do under
    separation. `boundary` means that some means are at the edge of what the likelihood allows.
    `identified` means that the rows determined every coefficient.
    """

    beta: Floats
    deviance: float
    likelihood: Likelihood
    iterations: int = 0
    converged: bool = True
    flat: bool = False
    boundary: bool = False
    identified: bool = True
    retuned_loss: float | None = None

    @property
    def loss(self) -> float:
        return self.deviance if self.retuned_loss is None else self.retuned_loss

    def linearised(self, rows: Blocks, *, observed: bool = False) -> Triangle:
        """Factor the least-squares problem that matches the likelihood here."""

        def working(block: Block) -> Block:
            product = block.X.matvec(self.beta)
            step = self.likelihood.working(block, product + block.offset, observed=observed)
            return step._replace(offset=-product)

        return Triangle.of(rows, working)

    def spread(self, columns: Ints, width: int) -> Optimum:
        """Lay the coefficients out over more columns, with zero for the others."""
        beta = np.zeros(width)
        beta[columns] = self.beta
        return self._replace(beta=beta)


def maximise(
    rows: Blocks,
    likelihood: Likelihood,
    start: Floats | None = None,
    precision: float = FULL_PRECISION,
) -> Optimum:
    """Fit columns of full rank, and in turn with them the likelihood's own parameters."""
    if not likelihood.estimated:
        return maximise_at(rows, likelihood, start, precision)
    with serial_blas, np.errstate(all="ignore"):
        best = _alternate(rows, likelihood, start, precision)
        for rival in best.likelihood.rivals(fitted_at(rows, best.beta)):
            other = _alternate(rows, rival, best.beta, precision)
            if other.converged and other.loss < best.loss * (1 - 1e-10):
                best = other
    return best


def _alternate(
    rows: Blocks, likelihood: Likelihood, start: Floats | None, precision: float
) -> Optimum:
    """Fit the coefficients and the likelihood's own parameters in turn, up to the nearest peak."""
    optimum = maximise_at(rows, likelihood, start, precision)
    for _ in range(MAX_ITERATIONS):
        retuned = likelihood.retuned(fitted_at(rows, optimum.beta))
        if is_settled := retuned is likelihood:
            break
        likelihood, iterations = retuned, optimum.iterations
        optimum = maximise_at(rows, likelihood, optimum.beta, precision)
        optimum = optimum._replace(iterations=iterations + optimum.iterations)
    loss = likelihood.loss(fitted_at(rows, optimum.beta), optimum.deviance)
    return optimum._replace(retuned_loss=loss, converged=optimum.converged and is_settled)


def maximise_among(
    rows: Blocks,
    columns: Ints,
    likelihood: Likelihood,
    start: Floats | None = None,
    precision: float = FULL_PRECISION,
) -> Optimum:
    """Fit some independent columns. The start and the result have a coefficient for every one."""
    start = None if start is None else start[columns]
    optimum = maximise(columns_of(rows, columns), likelihood, start, precision)
    return optimum.spread(columns, rows.width)


def maximise_at(
    rows: Blocks,
    likelihood: Likelihood,
    start: Floats | None = None,
    precision: float = FULL_PRECISION,
) -> Optimum:
    """Fit columns of full rank, from `start` if it is valid, with all else held.

    The deviance ends within about `precision` of the minimum, in relative terms.
    """
    with serial_blas, np.errstate(all="ignore"):
        if not rows.width:
            return Optimum(np.zeros(0), deviance_at(rows, likelihood, np.zeros(0)), likelihood)
        centred, centre, sizes = _centred(rows, likelihood)
        newton = _Newton(centred, likelihood, precision, sizes)
        optimum = None if start is None else newton(_moved(start, centre))
        # Where a search that drifts ends up depends on its start, so it gets the standard one.
        if optimum is None or optimum.flat or not optimum.converged:
            optimum = newton.from_scratch()
        if likelihood.has_edge and (
            optimum.flat or not optimum.converged or newton.touches_edge(optimum.beta)
        ):
            optimum = newton.along_barrier()
    return optimum._replace(beta=_moved(optimum.beta, -centre))


def _moved(beta: Floats, centre: Floats) -> Floats:
    """Give the same fit's coefficients for the columns less `centre`."""
    moved = beta.copy()
    moved[0] += centre.dot(beta)
    return moved


def _centred(rows: Blocks, likelihood: Likelihood) -> tuple[Blocks, Floats, tuple[float, float]]:
    """Centre the columns, and give the least and the most that the deviance's size counts for.

    Both go by the medians of a few rows, so that no one row's scale can hide the others.
    """
    X, y, weights, _, _ = rows.first_block
    totals = weights.cumsum()
    centre = np.sort(X.dense[totals.searchsorted(totals[-1] * _SPREAD)], axis=0)[len(_SPREAD) // 2]
    centre[0 if rows.intercept else slice(None)] = 0
    few = (_SPREAD * len(y)).astype(np.intp)
    y, weights = y[few], weights[few]
    units, lightest = np.sort(weights * likelihood.signal(y)), min(weights.tolist())
    unit = float(np.fmax(units[len(units) // 2], 1e-8 * units[-1])) or lightest
    floor = 0.1 * lightest if likelihood.discrete else 1e-8 * unit
    sizes = rows.nobs * floor, rows.nobs * 1e3 * unit
    if len(totals) < rows.nobs:  # centring would slow every pass, so it must gain much
        variances = np.average((X.dense - centre) ** 2, axis=0, weights=rows.first_block.weights)
        if (centre**2 / variances).sum() < _SINGLE_INFLATION / 20:
            return rows, 0 * centre, sizes
    return View(rows, lambda block: block._replace(X=block.X.shifted(centre))), centre, sizes


class _Iterate(NamedTuple):
    """The deviance, score and perhaps the Hessian at some coefficients."""

    deviance: float
    score: Floats
    hessian: Floats | None


def _measure(
    rows: Blocks, likelihood: Likelihood, beta: Floats, digits: DTypeLike | None
) -> _Iterate | None:
    """Give None at invalid means. The Hessian is summed in the type `digits`, if any."""

    def of_block(block: Block) -> tuple[float, Any, Floats | None]:
        X, y, weights, _, _ = block
        deviance, score, curvature = likelihood.derivatives(y, block.eta(beta))
        if not math.isfinite(total := float(weights.dot(deviance))):
            return math.inf, None, None
        hessian = None if digits is None else X.gram(weights * curvature, digits)
        return total, X.rmatvec(weights * score), hessian

    point = _Iterate(*rows.total(of_block))
    return point if math.isfinite(point.deviance) else None


def deviance_at(rows: Blocks, likelihood: Likelihood, beta: Floats) -> float:
    """Give the deviance, which is infinite at invalid means."""
    deviance = rows.total(lambda block: float(likelihood.deviance(block, block.eta(beta))))
    return deviance if math.isfinite(deviance) else math.inf


def pearson_statistic(rows: Blocks, optimum: Optimum) -> float:
    """Give the sum of the squared Pearson residuals."""
    beta, residuals = optimum.beta, optimum.likelihood.residuals
    return rows.total(lambda b: float((residuals("pearson", b, b.eta(beta)) ** 2).sum()))


class _Hessian:
    """The factored Hessian, which turns a score into a step.

    A step needs few digits, as the next one corrects it. So the Hessian of many rows is summed in
    single precision, at twice the speed, for as long as its condition allows.
    """

    def __init__(self, rows: Blocks, likelihood: Likelihood) -> None:
        self.rows, self.likelihood = rows, likelihood
        self.digits: DTypeLike = np.float32 if rows.nobs * rows.width**2 > 1e6 else np.float64
        self.columns: Ints | slice = slice(None)

    def refresh(self, beta: Floats, hessian: Floats) -> None:
        is_single = self.digits is np.float32
        R = cholesky(hessian, _SINGLE_INFLATION if is_single else _DOUBLE_INFLATION)
        if is_single and (R is None or hessian.diagonal().min() < 1e-25):
            self.digits = np.float64
            point: Any = _measure(self.rows, self.likelihood, beta, self.digits)
            R = cholesky(point.hessian, _DOUBLE_INFLATION)
        if R is None:
            self.stiffen(beta)
        else:
            self.R, self.columns = R, slice(None)

    def stiffen(self, beta: Floats) -> None:
        """Factor a positive stand-in, in which a row with a score always has some curvature."""
        likelihood = self.likelihood

        def positive(block: Block) -> Block:
            eta = block.eta(beta)
            _, score, curvature = likelihood.derivatives(block.y, eta, deviance=False)
            least = 0.01 * likelihood.information(eta)
            if likelihood.convex:
                least = np.maximum(least, np.abs(score) / (10 + 10 * np.abs(eta)))
            return block._replace(weights=block.weights * np.maximum(curvature, least))

        triangle = Triangle.of(self.rows, positive)
        self.R, self.columns = triangle.reduced[:-1, :-1], triangle.independent

    def step(self, score: Floats) -> tuple[Floats, float]:
        """Give the Newton step, and what it should take off the deviance."""
        effects = solve(self.R, score[self.columns], transposed=True)
        step = np.zeros(len(score))
        step[self.columns] = solve(self.R, effects)
        return step, float(effects.dot(effects))


class _Newton(NamedTuple):
    """A problem, with the bounds on the deviance that gains are judged against."""

    rows: Blocks
    likelihood: Likelihood
    precision: float
    sizes: tuple[float, float]

    def __call__(self, beta: Floats) -> Optimum | None:
        """Iterate with step halving; give None if the start is invalid."""
        rows, likelihood, precision, (floor, ceiling) = self
        hessian, measure = _Hessian(rows, likelihood), partial(_measure, rows, likelihood)
        if (point := measure(beta, hessian.digits)) is None:
            return None
        previous, cut_steps, is_hidden = 0.0, 0, False
        with Progress("Iterations") as progress:
            for iteration in range(1, MAX_ITERATIONS + 1):
                if point.hessian is not None:
                    hessian.refresh(beta, point.hessian)
                step, gain = hessian.step(point.score)
                size = min(abs(point.deviance), ceiling) + floor
                if likelihood.convex and not gain < 1e3 * (point.deviance + floor):
                    hessian.stiffen(beta)  # no such gain exists: rows lie far in the wrong tail
                    step, gain = hessian.step(point.score)
                rate = min(gain / previous, 1.0) if previous else 1.0
                is_slow = previous > 0 and rate > 0.1
                is_done = gain * rate <= precision * size and gain < 1e-6 * size
                is_flat = is_slow and gain < _FLAT * size and point.hessian is not None
                if (is_done or is_flat) and (is_slow or is_hidden):
                    is_hidden = self._hides_a_gain(beta, step, size)
                if (is_done or is_flat) and not is_hidden:
                    # Beside the edge of the valid means, even a step that gains nothing can cross.
                    if not is_done or (likelihood.has_edge and not measure(beta + step, None)):
                        step, gain = 0 * step, 0.0
                    found = Optimum(beta + step, max(point.deviance - gain, 0.0), likelihood)
                    identified = len(hessian.R) == len(beta)
                    return found._replace(
                        iterations=iteration, flat=not is_done, identified=identified
                    )

                # Close to the optimum the old factor serves as well as a new one, at far less cost.
                is_close = gain < 1e-4 * size and (rate < 1e-3 or not previous)
                digits = None if is_close else hessian.digits
                # Where a mean nears a response that it cannot reach, each step gains only a factor
                # of e, so try a stride of several.
                if is_slow and gain < 1e-4 * size and likelihood.unreachable:
                    trial = measure(beta + _STRIDE * step, digits)
                    if trial and trial.deviance <= point.deviance and trial.score @ step > 0:
                        beta, point = beta + _STRIDE * step, trial
                        previous = gain / math.e ** (_STRIDE - 1)
                        continue
                was_cut, is_small = False, gain < 1e-3 * (abs(point.deviance) + floor)
                for _ in range(_MAX_HALVINGS):
                    trial = measure(beta + step, digits)
                    if trial and _is_progress(point, trial, step, is_small=is_small):
                        break
                    was_cut, trial, digits = was_cut or not trial, None, hessian.digits
                    step /= 2
                cut_steps += was_cut
                if trial is None or (cut_steps > _MAX_CUT_STEPS and likelihood.has_edge):
                    break
                beta, point, previous = beta + step, trial, gain
                progress.advance()
        boundary = was_cut and not likelihood.convex
        return Optimum(beta, point.deviance, likelihood, iteration, False, boundary=boundary)

    def _hides_a_gain(self, beta: Floats, step: Floats, size: float) -> bool:
        """Tell whether a row still moves and, but for exact ones that do, a coefficient should.

        One such row with a huge x has nearly all the curvature, which makes every gain look small.
        """
        likelihood = self.likelihood
        if not likelihood.unreachable:
            return False

        def pull(block: Block) -> tuple[Floats, Floats, int]:
            deviance, score, curvature = likelihood.derivatives(block.y, block.eta(beta))
            moves = np.abs(block.X.matvec(step))
            # A well-fitted row that has settled still counts: its pull balances the others'.
            is_exact = np.isin(block.y, [*likelihood.unreachable]) & (moves > 1e-3)
            weights = block.weights * ~(is_exact & (block.weights * deviance < 1e-5 * size))
            squares = (weights * np.abs(curvature)) @ block.X.dense**2
            moving = (curvature > 0) & (moves > 1e-6)
            return block.X.rmatvec(weights * score), squares, int(moving.sum())

        score, curvature, moving = self.rows.total(pull)
        return bool(moving and (score**2 > 1e-7 * size * curvature).any())

    def from_scratch(self) -> Optimum:
        """Start from the responses, and if that fails or might mislead, from a constant too."""
        likelihood = self.likelihood

        def from_responses(block: Block) -> Block:
            eta = likelihood.start(block.y, block.weights)
            _, residuals, weights, _, _ = likelihood.working(block, eta)
            usable = np.isfinite(eta + residuals + weights)
            y, weights = np.where(usable, eta + residuals, 0), np.where(usable, weights, 0)
            return block._replace(y=y, weights=weights)

        first = self(Triangle.of(self.rows, from_responses).coefficients)
        if first and (first.converged or likelihood.has_edge) and not likelihood.multimodal:
            return first
        if not (found := [optimum for optimum in (first, self._from_constant()) if optimum]):
            raise LmselError(
                f"No coefficients were found that give valid means for {likelihood!r}. Add an "
                "intercept, or choose another link."
            )
        return min(found, key=lambda optimum: optimum.deviance)

    def _from_constant(self) -> Optimum | None:
        starts = (s for s in valid_starts(self.rows, self.likelihood) if np.isfinite(s).all())
        return next((found for start in starts if (found := self(start))), None)

    def touches_edge(self, beta: Floats) -> bool:
        """Tell whether some mean is at the edge, as nearly as a barrier lets it come."""
        gaps = self.likelihood.edge_gaps
        return self.rows.total(lambda b: int((~(gaps(b.y, b.eta(beta)) > _LEAST_GAP)).sum())) > 0

    def along_barrier(self) -> Optimum:
        """Follow the central path to an optimum that may lie on the boundary."""
        optimum, iterations = None, 0
        for amount in np.geomspace(1e-1, 1e-11, 11):
            barred = _Newton(*self.likelihood.barrier(self.rows, amount), *self[2:])
            warm = optimum and barred(optimum.beta)
            optimum = warm or barred._from_constant() or barred.from_scratch()
            iterations += optimum.iterations
        assert optimum is not None
        return optimum._replace(
            deviance=deviance_at(self.rows, self.likelihood, optimum.beta),
            likelihood=self.likelihood,
            iterations=iterations,
            boundary=self.touches_edge(optimum.beta),
        )


def _is_progress(point: _Iterate, trial: _Iterate, step: Floats, *, is_small: bool) -> bool:
    """A small gain can drown in the deviance's rounding, but not in its slope."""
    if trial.deviance <= point.deviance:
        return True
    return is_small and bool(trial.score @ step > -0.5 * (point.score @ step))
