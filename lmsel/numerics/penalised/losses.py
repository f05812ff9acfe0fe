"""The two losses of a penalised path: squared error, and a deviance.

Here, as everywhere in the solver, ``columns[j]`` is column j of the data, contiguous.
"""

import math
from typing import Protocol

import numpy as np

from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.penalised.active_set import Preconditioner
from lmsel.numerics.penalised.compiled import interruptible
from lmsel.numerics.penalised.coordinate_descent import descend
from lmsel.numerics.penalised.penalty import Penalty
from lmsel.numerics.penalised.proximal_newton import Responses, derivatives, follow
from lmsel.numerics.penalised.quadratic import Quadratic

MAX_STEPS = 200
_GRADIENT_TOLERANCE = 1e-10
_CELLS_PER_CALL = 2e8  # Compiled code hears no Ctrl-C, so long paths are followed in pieces.


class SmoothLoss(Protocol):
    """A smooth function of the linear predictor."""

    tolerance: float  # On the gradient.
    curvature: float  # Roughly, along one standardised column.

    def residuals(self, predictor: Floats) -> Floats:
        """Give minus the derivative for each row, along the last axis."""

    def minimise(
        self, columns: Floats, penalty: Penalty, lams: Floats, start: Floats, factor: Preconditioner
    ) -> tuple[Floats, Bools]:
        """Give a row of coefficients for each λ, and whether it converged."""


class SquaredError:
    """Half the squared distance from `y`, for columns of unit norm."""

    curvature = 1.0

    def __init__(self, y: Floats) -> None:
        self._y = y
        self.tolerance = _GRADIENT_TOLERANCE * float(np.linalg.norm(y))

    def residuals(self, predictor: Floats) -> Floats:
        return self._y - predictor

    def minimise(
        self, columns: Floats, penalty: Penalty, lams: Floats, start: Floats, factor: Preconditioner
    ) -> tuple[Floats, Bools]:
        slope = columns @ self.residuals(start @ columns)
        if len(columns) <= len(self._y):
            H = columns @ columns.T
            loss = Quadratic(H, True, H.diagonal().copy(), slope)
        else:
            loss = Quadratic(columns, False, np.einsum("ij,ij->i", columns, columns), slope)
        with interruptible():
            return descend(loss, penalty, lams, start, factor, self.tolerance)


class GlmLoss:
    """Half the mean deviance, for columns of unit variance. `start` is a first predictor."""

    @interruptible()
    def __init__(self, responses: Responses, start: Floats) -> None:
        self._responses = responses
        self.curvature = float(derivatives(responses, start)[1].sum())
        self.tolerance = _GRADIENT_TOLERANCE * math.sqrt(self.curvature)

    @interruptible()
    def residuals(self, predictor: Floats) -> Floats:
        scores = [derivatives(self._responses, row)[0] for row in np.atleast_2d(predictor)]
        return np.reshape(scores, predictor.shape)

    @interruptible()
    def minimise(
        self, columns: Floats, penalty: Penalty, lams: Floats, start: Floats, factor: Preconditioner
    ) -> tuple[Floats, Bools]:
        pieces, length = [], math.ceil(_CELLS_PER_CALL / max(columns.size, 1))
        for first in range(0, len(lams), length):
            some, limits = lams[first : first + length], (self.tolerance, MAX_STEPS)
            pieces.append(follow(columns, self._responses, penalty, some, start, factor, *limits))
            start = pieces[-1][0][-1]
        paths, converged = zip(*pieces, strict=True)
        return np.concatenate(paths), np.concatenate(converged)
