"""The two losses of a penalised path: squared error, and a deviance by proximal Newton steps.

Here, as everywhere in the solver, ``columns[j]`` is column j of the data, contiguous.
"""

import math
from typing import Protocol

import numpy as np

from lmsel.numerics.active_set import Factor
from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.coordinate_descent import descend
from lmsel.numerics.penalty import Penalty
from lmsel.numerics.quadratic import Quadratic

MAX_STEPS = 200
_GRADIENT_TOLERANCE = 1e-10
_STEP_TOLERANCE = 1e-7
_SLOW = 0.4  # A step this large beside the last one calls for a new Hessian.
_BLOCK_CELLS = 2**16


class Loss(Protocol):
    """A smooth function of the linear predictor."""

    tolerance: float  # On the gradient.
    curvature: float  # Roughly, along one standardised column.

    def residuals(self, predictor: Floats) -> Floats:
        """Give minus the derivative for each row, along the last axis."""

    def minimise(
        self, columns: Floats, penalty: Penalty, lams: Floats, start: Floats, factor: Factor
    ) -> tuple[Floats, Bools]:
        """Give a row of coefficients for each λ, and whether it converged."""


class Likelihood(Protocol):
    """Half the mean deviance, as a function of the linear predictor."""

    def value(self, predictor: Floats) -> float:
        """Give the loss, which is not finite where the model is undefined."""

    def score(self, predictor: Floats) -> Floats:
        """Give minus the first derivative for each row."""

    def information(self, predictor: Floats) -> Floats:
        """Give the expected second derivative for each row."""


def _from_gram(H: Floats, slope: Floats) -> Quadratic:
    return Quadratic(H, True, H.diagonal().copy(), slope)


def _from_columns(columns: Floats, slope: Floats) -> Quadratic:
    return Quadratic(columns, False, np.einsum("ij,ij->i", columns, columns), slope)


def _secant(model: Quadratic, step: Floats, turn: Floats) -> Quadratic:
    """Correct the Hessian, by the BFGS formula, for the `turn` that a step gave the gradient."""
    expected = model.vectors @ step
    if not turn @ step > 0.1 * (expected @ step) > 0:
        return model
    pair = np.array([turn, expected])
    signed = pair / (pair @ step * (1, -1))[:, None]
    return _from_gram(model.vectors + pair.T @ signed, model.slope)


class SquaredError:
    """Half the squared distance from `y`, for columns of unit norm."""

    curvature = 1.0

    def __init__(self, y: Floats) -> None:
        self._y = y
        self.tolerance = _GRADIENT_TOLERANCE * float(np.linalg.norm(y))

    def residuals(self, predictor: Floats) -> Floats:
        return self._y - predictor

    def minimise(
        self, columns: Floats, penalty: Penalty, lams: Floats, start: Floats, factor: Factor
    ) -> tuple[Floats, Bools]:
        slope = columns @ self.residuals(start @ columns)
        tall = len(columns) <= len(self._y)
        loss = _from_gram(columns @ columns.T, slope) if tall else _from_columns(columns, slope)
        return descend(loss, penalty, lams, start, factor, self.tolerance)


class Deviance:
    """A likelihood, for columns of unit variance. `feasible` is any valid linear predictor."""

    def __init__(self, likelihood: Likelihood, feasible: Floats) -> None:
        self._likelihood = likelihood
        self.curvature = float(likelihood.information(feasible).sum())
        self._scale = math.sqrt(max(likelihood.value(feasible), 1e-8))
        self.tolerance = _GRADIENT_TOLERANCE * self._scale * math.sqrt(self.curvature)

    def residuals(self, predictor: Floats) -> Floats:
        return self._likelihood.score(predictor)

    def minimise(
        self, columns: Floats, penalty: Penalty, lams: Floats, start: Floats, factor: Factor
    ) -> tuple[Floats, Bools]:
        path, converged = np.empty((len(lams), len(start))), np.empty(len(lams), bool)
        model = None
        # Trial points may overflow; they are then rejected by their objective.
        with np.errstate(all="ignore"):
            for k, lam in enumerate(lams):
                start = self._forecast(penalty, lams[: k + 1], path[:k]) if k else start
                path[k], converged[k], model = self._solve(
                    columns, penalty, lam, start, factor, model
                )
                if k and not converged[k]:
                    path[k], converged[k], model = self._solve(
                        columns, penalty, lam, path[k - 1], factor, None
                    )
        return path, converged

    @staticmethod
    def _forecast(penalty: Penalty, lams: Floats, path: Floats) -> Floats:
        """Carry the path's last move on to the next λ, which saves about one Newton step."""
        last: Floats = path[-1]
        if len(path) < 2 or penalty.q < 1 or not lams[-1] * lams[-3] > 0.9 * lams[-2] ** 2:
            return last
        ahead = 2 * last - path[-2]
        return ahead if np.array_equal(np.sign(ahead), np.sign(last)) else last

    def _model(self, columns: Floats, predictor: Floats, slope: Floats) -> Quadratic:
        # A badly fitted row with no curvature would leave the model without a minimum.
        floor = np.abs(self._likelihood.score(predictor)) / (10 + 10 * np.abs(predictor))
        root = np.sqrt(np.maximum(self._likelihood.information(predictor), floor))
        count, rows = columns.shape
        if 4 * count > rows:
            return _from_columns(columns * root, slope)
        H, length = np.zeros((count, count)), max(_BLOCK_CELLS // max(count, 1), 2 * count)
        for first in range(0, rows, length):
            block = columns[:, first : first + length] * root[first : first + length]
            H += block @ block.T
        return _from_gram(H, slope)

    def _solve(
        self,
        columns: Floats,
        penalty: Penalty,
        lam: float,
        coef: Floats,
        factor: Factor,
        model: Quadratic | None,
    ) -> tuple[Floats, bool, Quadratic | None]:
        """Take proximal Newton steps. The Hessian, which costs most, is kept while it serves."""
        likelihood = self._likelihood
        predictor = coef @ columns
        slope = columns @ likelihood.score(predictor)
        if not np.isfinite(slope).all():
            return coef, False, None
        damping, previous, fresh = 1.0, math.inf, False
        for steps in range(MAX_STEPS):
            if model is None:
                model, fresh = self._model(columns, predictor, slope), True
            # Dividing all else by the damping is the same as multiplying the Hessian.
            loss, lams = model._replace(slope=slope / damping), np.array([lam / damping])
            # The model may keep offering a jump, under q < 1, that the deviance refuses.
            local = penalty.tangent(coef) if penalty.q < 1 and steps > 15 else penalty
            (trial,), (solved,) = descend(loss, local, lams, coef, factor, self.tolerance / damping)
            if fresh and not solved:
                break
            step = trial - coef
            size = damping * math.sqrt(step**2 @ model.diagonal)
            if size <= _STEP_TOLERANCE * self._scale:
                return trial, bool(solved), model if model.gram else None
            moved = trial @ columns
            new_slope = columns @ likelihood.score(moved)
            if np.abs(moved - predictor).max() < 1:
                # The trapezoid rule is cheaper than two deviances, and free of their rounding.
                change = -float((slope + new_slope) @ step) / 2
            else:
                change = likelihood.value(moved) - likelihood.value(predictor)
            cost = lam * penalty.value(coef)
            if not change + lam * penalty.value(trial) - cost <= 1e-14 * cost:
                model, damping = (model, 3 * damping) if fresh else (None, damping)
                continue
            serves = model.gram and size < _SLOW * previous
            model = _secant(model, step, slope - new_slope) if serves else None
            coef, predictor, slope = trial, moved, new_slope
            damping, previous, fresh = max(damping / 3, 1.0), size, False
        return coef, False, None
