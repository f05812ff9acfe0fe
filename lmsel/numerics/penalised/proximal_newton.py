"""Minimise a deviance plus a penalty, by solving a sequence of penalised quadratic models.

A path takes hundreds of short steps, so the whole loop is compiled, and with it the few families
whose deviance is convex. The Hessian costs most: it is kept, and corrected, while it serves.
"""

import math
from typing import NamedTuple

import numpy as np

from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.penalised.active_set import Preconditioner
from lmsel.numerics.penalised.compiled import add_multiple, dot, inner, kernel
from lmsel.numerics.penalised.coordinate_descent import descend
from lmsel.numerics.penalised.penalty import Penalty
from lmsel.numerics.penalised.quadratic import Quadratic

MODELS = ("binomial logit", "poisson log", "binomial probit", "binomial cloglog", "Gamma log")
_STEP_TOLERANCE = 1e-7
_SLOW = 0.4  # A step this large beside the last one calls for a new Hessian.
_BLOCK_ROWS = 1024


class Responses(NamedTuple):
    """What the loss, half the weighted mean deviance, needs of the rows."""

    model: int  # A position in MODELS.
    y: Floats
    shares: Floats
    offset: Floats


@inner
def _normal_tail(z: float) -> tuple[float, float]:
    """Give −log Φ(z) and φ(z) / Φ(z), also where Φ underflows."""
    log_density = -z * z / 2 - math.log(2 * math.pi) / 2
    if z < -37:
        ratio = -z - 1 / z
        return math.log(ratio) - log_density, ratio
    mass = math.erfc(-z / math.sqrt(2)) / 2
    return -math.log(mass), math.exp(log_density) / mass


@inner
def _row(model: int, y: float, eta: float, with_loss: bool) -> tuple[float, float, float]:
    """Give one row's loss up to a constant, minus its slope, and its information."""
    if model == 0:
        small = math.exp(-abs(eta))
        mu = (1.0 if eta > 0 else small) / (1 + small)
        loss = (abs(eta) + eta) / 2 + math.log1p(small) - y * eta if with_loss else 0.0
        return loss, y - mu, mu * (1 - mu)
    if model == 1:
        mu = math.exp(eta)
        return mu - y * eta, y - mu, mu
    if model == 4:
        ratio = y * math.exp(-eta)
        return ratio + eta, ratio - 1, ratio
    if model == 2:
        (hit, up), (miss, down) = _normal_tail(eta), _normal_tail(-eta)
        up_bend, down_bend = up * (up + eta), down * (down - eta)
    else:
        rate = math.exp(eta if eta < 300 else 300.0) + 1e-300
        mu = -math.expm1(-rate)
        hit, up = -math.log(mu), rate * math.exp(-rate) / mu
        up_bend, miss, down, down_bend = up * (up + rate - 1), rate, rate, rate
    rest = 1 - y
    return y * hit + rest * miss, y * up - rest * down, y * up_bend + rest * down_bend


@inner
def _evaluate(
    responses: Responses, predictor: Floats, with_loss: bool
) -> tuple[float, Floats, Floats]:
    """Give the loss, if it is wanted, and each row's weighted score and information."""
    model, y, shares, offset = responses
    total, score, information = 0.0, np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        loss, slope, curvature = _row(model, y[i], predictor[i] + offset[i], with_loss)
        # A badly fitted row with no curvature would leave the model without a minimum.
        floor = abs(slope) / (10 + 10 * abs(predictor[i]))
        total += shares[i] * loss
        score[i] = shares[i] * slope
        information[i] = shares[i] * (curvature if curvature > floor else floor)
    return total, score, information


@kernel
def derivatives(responses: Responses, predictor: Floats) -> tuple[Floats, Floats]:
    """Give each row's weighted score and information."""
    _, score, information = _evaluate(responses, predictor, False)
    return score, information


class _Iterate(NamedTuple):
    coef: Floats
    predictor: Floats
    information: Floats
    slope: Floats


@inner
def _point(columns: Floats, responses: Responses, coef: Floats) -> _Iterate:
    predictor, slope = np.zeros(columns.shape[1]), np.zeros(len(coef))
    for j in range(len(coef)):
        if coef[j] != 0:
            add_multiple(predictor, coef[j], columns[j])
    _, score, information = _evaluate(responses, predictor, False)
    for j in range(len(coef) - 1, -1, -1):  # Backwards, to meet the columns still in the cache.
        slope[j] = dot(columns[j], score)
    return _Iterate(coef, predictor, information, slope)


@inner
def _model(columns: Floats, point: _Iterate) -> Quadratic:
    count, rows = columns.shape
    gram = 4 * count <= rows
    vectors, diagonal = np.zeros((count if gram else 0, count)), np.zeros(count)
    for first in range(0, rows, _BLOCK_ROWS if gram else rows):
        length = _BLOCK_ROWS if gram and rows - first > _BLOCK_ROWS else rows - first
        block, root = np.empty((count, length)), np.empty(length)
        for i in range(length):
            root[i] = math.sqrt(point.information[first + i])
        for j in range(count):
            source, target = columns[j, first:], block[j]
            for i in range(length):
                target[i] = source[i] * root[i]
            diagonal[j] += dot(target, target)
        if not gram:
            return Quadratic(block, gram, diagonal, point.slope)
        products = np.dot(block, block.T)
        for j in range(count):
            add_multiple(vectors[j], 1.0, products[j])
    return Quadratic(vectors, gram, diagonal, point.slope)


@inner
def _correct(model: Quadratic, step: Floats, turn: Floats) -> None:
    """Update the Hessian, by the BFGS formula, for the `turn` that a step gave the gradient."""
    H, expected = model.vectors, np.empty(len(step))
    for j in range(len(step)):
        expected[j] = dot(H[j], step)
    seen, foreseen = dot(turn, step), dot(expected, step)
    if seen > 0.1 * foreseen > 0:
        for j in range(len(step)):
            add_multiple(H[j], turn[j] / seen, turn)
            add_multiple(H[j], -expected[j] / foreseen, expected)
            model.diagonal[j] = H[j, j]


@inner
def _cost(penalty: Penalty, coef: Floats) -> float:
    starts, power, square, q = penalty
    total = 0.0
    for g in range(len(power)):
        own = coef[starts[g] : starts[g + 1]]
        squares = dot(own, own)
        total += power[g] * squares ** (q / 2) / q + square[g] * squares / 2 if squares else 0.0
    return total


@inner
def _tangent(penalty: Penalty, coef: Floats) -> Penalty:
    """Give the lasso penalty that touches a concave one at `coef`, and keeps its zeros."""
    power = np.empty(len(coef))
    for j in range(len(coef)):
        power[j] = penalty.power[j] * (abs(coef[j]) + 1e-100) ** (penalty.q - 1)
    return Penalty(penalty.starts, power, penalty.square, 1.0)


@inner
def _forecast(lams: Floats, path: Floats, k: int) -> Floats:
    """Carry the path's last move on to λ number k, which saves about one step."""
    last: Floats = path[k - 1]
    if k < 2 or not lams[k] * lams[k - 2] > 0.9 * lams[k - 1] ** 2:
        return last
    ahead = np.empty(path.shape[1])
    for j in range(len(ahead)):
        ahead[j] = 2 * last[j] - path[k - 2, j]
        if ahead[j] != 0 and not ahead[j] * last[j] > 0:
            return last
    return ahead


@kernel
def follow(
    columns: Floats,
    responses: Responses,
    penalty: Penalty,
    lams: Floats,
    start: Floats,
    factor: Preconditioner,
    tolerance: float,
    max_steps: int,
) -> tuple[Floats, Bools]:
    """Give a row of coefficients for each λ, and whether it converged."""
    size, convex = len(start), penalty.q >= 1
    path, converged = np.zeros((len(lams), size)), np.empty(len(lams), np.bool_)
    point = _point(columns, responses, start)
    model, spent = _model(columns, point), False
    for k in range(len(lams)):
        lam, damping, previous, fresh = lams[k], 1.0, math.inf, k == 0
        if k:
            start = _forecast(lams, path, k) if convex else path[k - 1]
            point = _point(columns, responses, start)
        converged[k], coef = False, start
        for steps in range(max_steps):
            if spent or not (model.gram or fresh):
                model, spent, fresh = _model(columns, point), False, True
            # Dividing all else by the damping is the same as multiplying the Hessian.
            slope, weight = np.zeros(size), np.zeros(1)
            add_multiple(slope, 1 / damping, point.slope)
            weight[0] = lam / damping
            loss = Quadratic(model.vectors, model.gram, model.diagonal, slope)
            # Under q < 1 the model may keep offering a jump that the deviance refuses.
            local = penalty if convex or steps < 15 else _tangent(penalty, coef)
            found, solved = descend(loss, local, weight, coef, factor, tolerance / damping)
            if fresh and not solved[0]:
                break
            step, turn, length = np.empty(size), np.empty(size), 0.0
            for j in range(size):
                step[j] = found[0, j] - coef[j]
                length += step[j] * step[j] * model.diagonal[j]
            length = damping * math.sqrt(length)
            if length <= _STEP_TOLERANCE:
                converged[k], coef = solved[0], found[0]
                break

            trial, far = _point(columns, responses, found[0]), False
            for i in range(len(point.predictor)):
                far |= not abs(trial.predictor[i] - point.predictor[i]) < 1
            # For a short step the trapezoid rule is cheaper than two losses, and rounds less.
            change = -(dot(point.slope, step) + dot(trial.slope, step)) / 2
            if far:
                change = _evaluate(responses, trial.predictor, True)[0]
                change -= _evaluate(responses, point.predictor, True)[0]
            cost = lam * _cost(penalty, coef)
            if not change + lam * _cost(penalty, trial.coef) - cost <= 1e-14 * cost:
                spent, damping = not fresh, 3 * damping if fresh else damping
                continue
            spent = length > _SLOW * previous
            if model.gram and not spent:
                for j in range(size):
                    turn[j] = point.slope[j] - trial.slope[j]
                _correct(model, step, turn)
            point, coef, previous, fresh = trial, trial.coef, length, False
            damping = damping / 3 if damping > 3 else 1.0
        add_multiple(path[k], 1.0, coef)
    return path, converged
