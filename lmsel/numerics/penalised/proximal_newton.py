"""Minimise a convex likelihood plus a penalty, by a sequence of penalised quadratic models.

A path takes hundreds of short steps, too many to pay for Python at each. So a batch of λ steps
together, with one call of the likelihood, two matrix products and one call of the kernel. Hessians
cost most, so few are computed: the rest are interpolated along the batch, and corrected by BFGS.
"""

import math
from typing import Protocol

import numpy as np

from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.compiled import add_multiple, dot, kernel
from lmsel.numerics.penalised.active_set import Preconditioner
from lmsel.numerics.penalised.coordinate_descent import descend
from lmsel.numerics.penalised.losses import GRADIENT_TOLERANCE
from lmsel.numerics.penalised.penalty import Penalty, PenaltyFields, cost

type _Iterate = tuple[Floats, Floats]  # Coefficients and minus the gradient, a row for each λ.

MAX_STEPS = 200
_STEP_TOLERANCE = 1e-7
_SLOW = 0.5  # A step this large beside the last one calls for new Hessians.
_FORCING = 1e-3  # A quadratic model is solved to this share of the step's length.
_BLOCK_ROWS = 1024
_BATCH = 8
_BATCH_CELLS = 2**17  # Small data takes more λ at a time.
_TALL = 2**14  # Past so many rows Python costs little, and a batch would not fit in the cache.
_HESSIAN_CELLS = 2**22  # Very many columns take fewer, as each λ holds a Hessian.
_CHEAP = 2**18  # Hessians that take so many multiplications in all are not worth saving.


class Datafit(Protocol):
    """A convex loss of the predictor `eta`, which has no offset and is of shape (n,) or (m, n)."""

    @property
    def has_parameters(self) -> bool:
        """Whether `retune` can ever change the loss."""

    def loss(self, eta: Floats) -> Floats:
        """Give half the weighted mean deviance of each predictor, up to a constant, or infinity."""

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """Give minus the first derivative, and the second, by each element of `eta`."""

    def retune(self, eta: Floats) -> bool:
        """Estimate the likelihood's own parameters at one predictor; say whether they moved."""


class GlmLoss:
    """A datafit, for columns of unit variance. `start` is a first predictor."""

    def __init__(self, datafit: Datafit, start: Floats) -> None:
        self._datafit, self.has_parameters = datafit, datafit.has_parameters
        self.curvature = float(_floored(start, *datafit.derivatives(start)).sum())
        self.tolerance = GRADIENT_TOLERANCE * math.sqrt(self.curvature)

    def residuals(self, predictor: Floats) -> Floats:
        return self._datafit.derivatives(predictor)[0]

    @np.errstate(all="ignore")  # A step that overflows is refused like any other bad one.
    def minimise(
        self, columns: Floats, penalty: Penalty, lams: Floats, start: Floats, factor: Preconditioner
    ) -> tuple[Floats, Bools]:
        newton = _ProximalNewton(self._datafit, columns, penalty, factor, self.tolerance)
        path, converged = np.empty((len(lams), len(start))), np.zeros(len(lams), bool)
        # Where the penalty is not convex, the route settles which optimum is found.
        alone = self.has_parameters or penalty.q < 1 or not newton.gram
        size = 1 if alone or len(columns.T) > _TALL else max(_BATCH, _BATCH_CELLS // columns.size)
        size = min(size, 1 + _HESSIAN_CELLS // len(columns) ** 2)
        for first in range(0, len(lams), size):
            batch = slice(first, first + size)
            for _ in range(MAX_STEPS):
                path[batch], solved = newton.solve(lams[batch], start)
                start = path[batch][-1]
                if not (self.has_parameters and self._datafit.retune(start @ columns)):
                    converged[batch] = solved
                    break
        return path, converged


class _ProximalNewton:
    """Damped quasi-Newton steps for batches of λ. Arrays have a row for each λ still unsolved."""

    def __init__(
        self,
        datafit: Datafit,
        columns: Floats,
        penalty: Penalty,
        factor: Preconditioner,
        tolerance: float,
    ) -> None:
        self._datafit, self._columns, self._penalty = datafit, columns, penalty
        self._factor, self._tolerance = factor, tolerance
        self._extremes = np.maximum(columns.max(axis=1), -columns.min(axis=1))
        self._last: Floats | None = None  # The Hessian that the next batch starts with.
        self.gram = len(columns) <= columns.shape[1]

    def solve(self, lams: Floats, start: Floats) -> tuple[Floats, Bools]:
        """Give the coefficients for each λ, all reached from `start`, and whether it converged."""
        path, converged = np.empty((len(lams), len(start))), np.zeros(len(lams), bool)
        left, damping = np.arange(len(lams)), np.ones(len(lams))
        coefs, previous = start[None], np.full(len(lams), np.inf)
        slopes, rows = self._evaluate(coefs)
        fresh = self._last is None
        H = self._hessians(rows, [0]) if self._last is None else self._last
        cheap = _CHEAP // (len(start) * self._columns.size)
        for steps in range(MAX_STEPS):
            # Under q < 1 the model may keep offering a jump that the likelihood refuses.
            penalty = self._penalty
            penalty = penalty if penalty.q >= 1 or steps < 15 else penalty.tangent(coefs[0])
            found, length = descend(
                H, self.gram, slopes, coefs, penalty, lams, self._factor, self._tolerance, _FORCING
            )
            length *= np.sqrt(damping)
            path[left], converged[left] = found, length <= _STEP_TOLERANCE
            going = np.flatnonzero(length > _STEP_TOLERANCE if fresh else ~converged[left])
            if self.gram and left[-1] == len(path) - 1 and damping[-1] == 1:
                self._last = H[-1:].copy()
            if not len(going):
                break
            if len(going) < len(left) or not steps:
                own = going if steps else 0 * going
                H, coefs, slopes, found = H[own], coefs[own], slopes[own], found[going]
                left, lams, damping = left[going], lams[going], damping[going]
                length, previous = length[going], previous[going]

            ahead, rows = self._evaluate(found)
            refused = self._review(H, lams, (coefs, slopes), (found, ahead))
            slow = bool((refused | (damping > 1) | ~(length <= _SLOW * previous)).any())
            if slow:
                damping = np.where(refused, 3 * damping, np.maximum(damping / 3, 1))
                if refused.any():
                    path[left[refused]] = found[refused] = coefs[refused]
                    ahead, rows = self._evaluate(found)
            if fresh := slow or not self.gram or (cheap > 0 and steps < 2):
                knots = min(max(cheap, 2), len(left))
                which = np.arange(knots) * (len(left) - 1) // max(knots - 1, 1)
                H = _interpolated(self._hessians(rows, which), len(left))
                if slow:
                    H *= (damping if self.gram else np.sqrt(damping))[:, None, None]
            elif not steps and len(left) > 1:
                # The Hessian at the batch's start is at hand, so one at its end will do.
                H = _interpolated(np.concatenate([H[:1], self._hessians(rows, [-1])]), len(left))
            coefs, slopes, previous = found, ahead, length
        return path, converged

    def _evaluate(self, coefs: Floats) -> tuple[Floats, tuple[Floats, ...]]:
        """Give minus the gradients, and each row's predictor, score and curvature."""
        eta = np.dot(coefs, self._columns)  # Unlike `@`, this frees the GIL for small results too.
        score, curvature = self._datafit.derivatives(eta)
        return np.dot(score, self._columns.T), (eta, score, curvature)

    def _hessians(self, rows: tuple[Floats, ...], which: Ints | list[int]) -> Floats:
        """Give the `vectors` of the quadratic models at some λ of the batch."""
        columns = self._columns
        roots = np.sqrt(_floored(*(values[which] for values in rows)))[:, None]
        if not self.gram:
            return columns * roots
        H = np.zeros((len(roots), len(columns), len(columns)))
        for first in range(0, columns.shape[1], _BLOCK_ROWS):
            part = slice(first, first + _BLOCK_ROWS)
            block = columns[:, part] * roots[..., part]
            H += block @ block.mT
        return H

    def _review(self, H: Floats, lams: Floats, before: _Iterate, after: _Iterate) -> Bools:
        """Correct `H` for the steps just taken, and tell which of them went uphill."""
        penalty, (allowed, change) = (*self._penalty,), np.empty((2, len(lams)))
        _learn(H, self.gram, penalty, lams, self._extremes, before, after, allowed, change)
        if (far := np.isnan(change)).any():
            old, new = (self._datafit.loss(at[far] @ self._columns) for at, _ in (before, after))
            change[far] = new - old - 1e-15 * np.abs(old)
        return ~(change <= allowed)


@kernel
def _learn(
    H: Floats,
    gram: bool,
    penalty: PenaltyFields,
    lams: Floats,
    extremes: Floats,
    before: _Iterate,
    after: _Iterate,
    allowed: Floats,
    change: Floats,
) -> None:
    """Update `H`; give each step's fall in the penalty, and change in the loss if that is cheap."""
    (coefs, slopes), (found, ahead), size = before, after, len(extremes)
    step, turn, expected = np.empty(size), np.empty(size), np.empty(size)
    for k in range(len(lams)):
        allowed[k] = lams[k] * (cost(penalty, coefs[k]) * (1 + 1e-14) - cost(penalty, found[k]))
        farthest = 0.0  # Bounds the move of any row's predictor.
        for j in range(size):
            step[j], turn[j] = found[k, j] - coefs[k, j], slopes[k, j] - ahead[k, j]
            farthest += abs(step[j]) * extremes[j]
        # By convexity, the loss has risen by at most its slope at the end of the step. For a
        # short step the trapezoid rule will do: it is cheaper than two losses, and rounds less.
        most, seen = -dot(ahead[k], step), dot(turn, step)
        change[k] = most - seen / 2 if most <= allowed[k] or farthest <= 1 else np.nan
        if gram:  # The BFGS formula.
            for j in range(size):
                expected[j] = dot(H[k, j], step)
            foreseen = dot(expected, step)
            for j in range(size if seen > 0.1 * foreseen > 0 else 0):
                add_multiple(H[k, j], turn[j] / seen, turn)
                add_multiple(H[k, j], -expected[j] / foreseen, expected)


def _interpolated(H: Floats, count: int) -> Floats:
    """Give `count` Hessians, evenly spaced along the broken line through those in `H`."""
    if len(H) == count:
        return H
    places = np.arange(count)[:, None] * ((len(H) - 1) / max(count - 1, 1))
    shares = np.maximum(1 - np.abs(places - np.arange(len(H))), 0)
    return np.reshape(shares @ H.reshape(len(H), -1), (count, *H.shape[1:]))


def _floored(eta: Floats, score: Floats, curvature: Floats) -> Floats:
    """Give a badly fitted row some curvature, without which a model might have no minimum."""
    return np.asarray(np.maximum(curvature, np.abs(score) / (10 + 10 * np.abs(eta))))
