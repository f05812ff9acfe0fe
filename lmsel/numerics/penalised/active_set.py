"""Newton steps on the coefficients that are not zero, where the penalty is smooth.

Coordinate descent crawls when columns are correlated; these steps do not. Each is solved by
conjugate gradients, preconditioned by a Cholesky factor that is updated as columns come and go.
For the Gaussian lasso the factor is exact and one iteration ends the solve. Under other penalties
and families it ages, and is rebuilt once the extra iterations have cost as much as a new one.
"""

import math
from typing import NamedTuple

import numpy as np

from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.compiled import add_multiple, dot, inner
from lmsel.numerics.penalised import updated_cholesky
from lmsel.numerics.penalised.penalty import Penalty, group_cost, group_dot
from lmsel.numerics.penalised.quadratic import Quadratic, product

# Keeps the factor definite when the support is dependent. The step then runs far along the
# dependency and is cut where a coefficient reaches zero, which is the exchange that is needed.
_DAMPING = 1e-11
_FORCING = 1e-2
_MAX_ITERATIONS = 200


class Preconditioner(NamedTuple):
    """The preconditioner, which outlives a solve. A support too large for it goes without."""

    R: Floats
    members: Ints  # The coefficient in each column of R.
    counts: Ints  # The number of members, and of extra iterations since R was new.

    @classmethod
    def empty(cls, capacity: int) -> Preconditioner:
        """Make room for `capacity` columns."""
        room = np.empty((capacity, capacity))
        return cls(room, np.zeros(capacity, np.int64), np.zeros(2, np.int64))


class _Local(NamedTuple):
    """The penalty's Hessian on the support: diag(even) − bend·bend' within each group."""

    support: Ints
    group: Ints  # Of each coefficient, or -1 outside the support.
    even: Floats
    bend: Floats


@inner
def _expand(penalty: Penalty, lam: float, coef: Floats, descent: Floats) -> _Local:
    """Find the support and the penalty's Hessian, and put minus its gradient in `descent`."""
    size, count, q = len(coef), 0, penalty.q
    support, group = np.empty(size, np.int64), np.full(size, -1)
    even, bend = np.zeros(size), np.zeros(size)
    for g in range(len(penalty.power)):
        first, last = penalty.starts[g], penalty.starts[g + 1]
        squares = group_dot(penalty.starts, g, coef, coef)
        if squares == 0:
            continue
        norm, ridge = math.sqrt(squares), lam * penalty.square[g]
        pull = lam * penalty.power[g] * (1 / norm if q == 1 else norm ** (q - 2))
        for j in range(first, last):
            support[count], group[j] = j, g
            count += 1
            descent[j] = -(pull + ridge) * coef[j]
            if last - first == 1:
                even[j] = ridge + (q - 1) * pull
            else:  # Only q = 1 has groups.
                even[j], bend[j] = ridge + pull, math.sqrt(pull) * coef[j] / norm
    return _Local(support[:count], group, even, bend)


@inner
def _follow(factor: Preconditioner, loss: Quadratic, local: _Local) -> None:
    """Bring the factor's members into line with the support."""
    R, members, counts = factor
    vectors, gram, diagonal, _ = loss
    support, group, even, bend = local
    if len(support) > len(R):
        counts[0] = 0
        return
    if counts[1] > 2 + len(support) // 8:
        counts[0] = counts[1] = 0
    size = counts[0]
    for position in range(size - 1, -1, -1):
        if group[members[position]] < 0:
            updated_cholesky.remove(R, size, position)
            size -= 1
            for i in range(position, size):
                members[i] = members[i + 1]
    held, column = np.zeros(len(group)), np.zeros(len(group))
    for i in range(size):
        held[members[i]] = 1
    aged, at = size > 0, 0
    while at < len(support):
        j = support[at]
        at += 1
        if aged and held[j]:
            continue
        members[size] = j
        vector = vectors[j]
        for i in range(size + 1):
            column[i] = product(vectors, gram, members[i], vector)
            if group[members[i]] == group[j]:
                column[i] -= bend[members[i]] * bend[j]
        damping = _DAMPING * (diagonal[j] + abs(even[j])) + 1e-100
        column[size] += damping + (even[j] if even[j] > 0 else 0.0)
        if updated_cholesky.append(R, size, column, damping / 2) or not aged:
            size += 1
        else:  # The new column does not fit the matrix that the old ones came from.
            aged, at, size, counts[1] = False, 0, 0, 0
    counts[0] = size


@inner
def _direction(
    loss: Quadratic, local: _Local, factor: Preconditioner, residual: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Solve for the Newton step by conjugate gradients; give it and its image."""
    vectors, gram, diagonal, _ = loss
    support, group, even, bend = local
    R, members, counts = factor
    size, length = len(residual), vectors.shape[1]
    step, search, curved = np.zeros(size), np.zeros(size), np.zeros(size)
    guess, packed, image = np.zeros(size), np.zeros(size), np.zeros(length)
    goal = _FORCING**2 * dot(residual, residual) + tolerance**2 / 100
    previous = 1.0
    for iteration in range(_MAX_ITERATIONS):
        if dot(residual, residual) <= goal:
            break
        for j in support:
            guess[j] = residual[j] / (diagonal[j] + abs(even[j]))
        for i in range(counts[0]):
            packed[i] = residual[members[i]]
        updated_cholesky.solve(R, counts[0], packed)
        for i in range(counts[0]):
            guess[members[i]] = packed[i]
        progress = dot(residual, guess)
        searched, along = np.zeros(length), np.zeros(size)
        for j in support:
            search[j] = guess[j] + progress / previous * search[j]
            add_multiple(searched, search[j], vectors[j])
            along[group[j]] += bend[j] * search[j]
        noise = 0.0
        for j in support:
            noise += 1e-14 * diagonal[j] * search[j] * search[j]
            curved[j] = product(vectors, gram, j, searched)
            curved[j] += even[j] * search[j] - bend[j] * along[group[j]]
        curvature, previous = dot(search, curved), progress
        # A dependency, or the concavity of q < 1, leaves no minimum along this line.
        flat = not curvature > noise
        counts[1] += flat or iteration > 0
        if flat and iteration:
            break
        distance = 1.0 if flat else progress / curvature
        add_multiple(step, distance, search)
        add_multiple(image, distance, searched)
        add_multiple(residual, -distance, curved)
        if flat:
            break
    return step, image


@inner
def newton_step(
    loss: Quadratic,
    penalty: Penalty,
    lam: float,
    coef: Floats,
    image: Floats,
    factor: Preconditioner,
    tolerance: float,
) -> bool:
    """Lower the objective on the support, in place; say whether a group left it."""
    vectors, gram, _, slope = loss
    starts, power, square, q = penalty
    size = len(coef)
    descent, downhill = np.zeros(size), np.zeros(size)
    local = _expand(penalty, lam, coef, descent)
    for j in local.support:
        downhill[j] = slope[j] - product(vectors, gram, j, image)
        descent[j] += downhill[j]
    _follow(factor, loss, local)
    step, step_image = _direction(loss, local, factor, descent, tolerance)

    # How far each group can go before it turns its back on where it points now.
    crossing, nearest = np.zeros(len(power)), 1.0
    for g in range(len(power)):
        outward, squares = group_dot(starts, g, coef, step), group_dot(starts, g, coef, coef)
        crossing[g] = -squares / outward if outward < 0 and lam * power[g] > 0 and q < 2 else 2.0
        nearest = crossing[g] if crossing[g] < nearest else nearest

    distance = 1.0
    for attempt in range(30):
        move, moved = np.zeros(size), np.zeros(len(image))
        add_multiple(moved, distance, step_image)
        change = rounding = 0.0
        for g in range(len(power)):
            before = after = 0.0
            for j in range(starts[g], starts[g + 1]):
                move[j] = distance * step[j]
                if crossing[g] <= distance:
                    add_multiple(moved, -coef[j] - move[j], vectors[j])
                    move[j] = -coef[j]
                before += coef[j] * coef[j]
                after += (coef[j] + move[j]) * (coef[j] + move[j])
            if before > 0:
                old = lam * group_cost(power[g], square[g], q, before)
                change += lam * group_cost(power[g], square[g], q, after) - old
                rounding += 1e-15 * old
        change += dot(move if gram else moved, moved) / 2 - dot(downhill, move)
        if change <= rounding:
            add_multiple(coef, 1.0, move)
            add_multiple(image, 1.0, moved)
            return nearest <= distance and nearest < 1
        distance = (
            nearest
            if distance > nearest and (attempt > 1 or distance < 3 * nearest)
            else distance / 3
        )
    return False
