"""Minimise a quadratic plus a penalty, for a sequence of λ, each from the solution before.

Coordinate descent decides which groups are in, and is the judge of convergence: a solution is
accepted when no group can move. Newton steps on the support do the travelling.
"""

import math

import numpy as np

from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.penalised.active_set import Preconditioner, newton_step
from lmsel.numerics.penalised.compiled import add_multiple, inner, kernel
from lmsel.numerics.penalised.penalty import Penalty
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
    tolerance: float,
    inside: bool,
) -> bool:
    """Update in turn each group inside the support, or each outside it; say whether any moved."""
    vectors, gram, diagonal, slope = loss
    starts, power, square, q = penalty
    target = np.zeros(len(coef))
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
def descend(
    loss: Quadratic,
    penalty: Penalty,
    lams: Floats,
    start: Floats,
    factor: Preconditioner,
    tolerance: float,
) -> tuple[Floats, Bools]:
    """Give a row of coefficients for each λ, and whether it met the tolerance on the gradient.

    The loss is that of a move from `start`.
    """
    path, converged = np.empty((len(lams), len(start))), np.empty(len(lams), np.bool_)
    coef, image = np.zeros(len(start)), np.zeros(loss.vectors.shape[1])
    add_multiple(coef, 1.0, start)
    for k in range(len(lams)):
        converged[k] = False
        for round_ in range(MAX_ROUNDS):
            while newton_step(loss, penalty, lams[k], coef, image, factor, tolerance):
                pass
            # Newton's method has settled the support, so look outside it first. The inside has
            # its turn when nothing enters, and in every round of a solve that drags on.
            moved, noise = False, 0.0
            for j in range(len(coef)):
                noise += 1e-15 * abs(coef[j]) * loss.diagonal[j]
            attainable = noise if noise > tolerance else tolerance
            for side in range(2):
                if not moved or round_ > 5:
                    moved |= _sweep(loss, penalty, lams[k], coef, image, attainable, side == 1)
            if not moved:
                converged[k] = True
                break
        for j in range(len(coef)):
            path[k, j] = coef[j]
    return path, converged
