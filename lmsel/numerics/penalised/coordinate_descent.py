"""Minimise a quadratic plus a penalty, for a sequence of λ, each from the solution before.

Coordinate descent decides which groups are in, and is the judge of convergence: a solution is
accepted when no group can move. Newton steps on the support do the travelling.
"""

import math

import numpy as np

from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.compiled import add_multiple, inner, kernel
from lmsel.numerics.penalised.active_set import Preconditioner, newton_step
from lmsel.numerics.penalised.penalty import Penalty, PenaltyFields
from lmsel.numerics.penalised.quadratic import Quadratic, product

MAX_ROUNDS = 1000


@inner
def shrink(target: float, weight: float, q: float) -> float:
    """Give the r ≥ 0 that minimises (r − target)² / 2 + weight·r^q / q."""
    if q == 1 or weight == 0 or target == 0:
        return target - weight if target > weight else 0.0
    norm = target
    if q < 1:
        # The minimum jumps from zero to `least` when the two tie.
        least = (2 * weight * (1 - q) / q) ** (1 / (2 - q))
        if target <= least + weight * least ** (q - 1):
            return 0.0
    else:
        bound = (target / weight) ** (1 / (q - 1))
        norm = bound if bound < target else target
    # r + weight·r^(q − 1) is convex in log r, so Newton's method descends to the root from above.
    for _ in range(100):
        if norm < 1e-150:
            return 0.0
        pull = weight * norm ** (q - 1)
        excess = (norm + pull - target) / (norm + (q - 1) * pull)
        norm *= math.exp(-excess)
        if excess < 1e-9:
            break
    return norm


@inner
def _sweep(
    loss: Quadratic,
    penalty: Penalty,
    lam: float,
    coef: Floats,
    image: Floats,
    target: Floats,
    tolerance: float,
    inside: bool,
) -> bool:
    """Update in turn each group inside the support, or each outside it; say whether any moved."""
    vectors, gram, diagonal, slope = loss
    starts, power, square, q = penalty
    moved = False
    for g in range(len(power)):
        first, last = starts[g], starts[g + 1]
        curvature, nonzero = 0.0, False
        for j in range(first, last):
            curvature += diagonal[j]  # The trace bounds a block's largest eigenvalue.
            nonzero |= coef[j] != 0
        if nonzero != inside or curvature == 0:
            continue
        stiffness, squares = curvature + lam * square[g], 0.0
        for j in range(first, last):
            downhill = slope[j] - product(vectors, gram, j, image)
            target[j] = (curvature * coef[j] + downhill) / stiffness
            squares += target[j] * target[j]
        norm = math.sqrt(squares)
        kept = shrink(norm, lam * power[g] / stiffness, q) / norm if norm > 0 else 0.0
        squares = 0.0
        for j in range(first, last):
            target[j] *= kept
            squares += (target[j] - coef[j]) * (target[j] - coef[j])
        far = not stiffness * math.sqrt(squares) <= tolerance
        if far or (inside and kept == 0):
            moved |= far
            for j in range(first, last):
                add_multiple(image, target[j] - coef[j], vectors[j])
                coef[j] = target[j]
    return moved


@kernel
def _descend(
    vectors: Floats,
    gram: bool,
    slopes: Floats,
    starts: Floats,
    penalty_fields: PenaltyFields,
    lams: Floats,
    factor_fields: tuple[Floats, Ints, Ints],
    tolerance: float,
    forcing: float,
    path: Floats,
    lengths: Floats,
) -> None:
    penalty, factor = Penalty(*penalty_fields), Preconditioner(*factor_fields)
    image, diagonal = np.zeros(vectors.shape[2]), np.zeros(path.shape[1])
    room = np.empty(path.shape[1])
    for k in range(len(lams)):
        own, coef = min(k, len(starts) - 1), path[k]
        for j in range(len(coef)):
            coef[j] = starts[k, j] if own == k else path[k - 1, j]
        if own == k:
            image = np.zeros(len(image))
            for j in range(len(coef)):
                diagonal[j] = product(vectors[k], gram, j, vectors[k, j])
        loss = Quadratic(vectors[own], gram, diagonal, slopes[own])
        for round_ in range(MAX_ROUNDS):
            while newton_step(loss, penalty, lams[k], coef, image, factor, tolerance):
                pass
            noise = squares = 0.0
            for j in range(len(coef)):
                noise += 1e-15 * abs(coef[j]) * diagonal[j]
                squares += (coef[j] - starts[own, j]) ** 2 * diagonal[j]
            moved, enough = False, max(tolerance, noise, forcing * math.sqrt(squares))
            # Newton's method has settled the support, so look outside it first. The inside has
            # its turn when nothing enters, and in every round of a solve that drags on.
            for side in range(2):
                if not moved or round_ > 5:
                    moved |= _sweep(loss, penalty, lams[k], coef, image, room, enough, side == 1)
            if not moved:
                lengths[k] = math.sqrt(squares)
                break


def descend(
    vectors: Floats,
    gram: bool,
    slopes: Floats,
    starts: Floats,
    penalty: Penalty,
    lams: Floats,
    factor: Preconditioner,
    tolerance: float,
    forcing: float = 0.0,
) -> tuple[Floats, Floats]:
    """Give a row of coefficients for each λ, and the length of its move, or NaN for a failure.

    Each λ has its own `Quadratic` and start, stacked along the first axis. Or there is one of
    each, and every solve goes on from the one before. The gradient is brought within `tolerance`,
    or within `forcing` times the move's length.
    """
    found = np.empty((len(lams), starts.shape[1])), np.full(len(lams), np.nan)
    vectors, slopes, starts, lams = map(np.ascontiguousarray, (vectors, slopes, starts, lams))
    _descend(
        vectors, gram, slopes, starts, (*penalty,), lams, (*factor,), tolerance, forcing, *found
    )
    return found
