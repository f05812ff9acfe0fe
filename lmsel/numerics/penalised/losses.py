"""The simplest loss of a penalised path: squared error.

Here, as everywhere in the solver, ``columns[j]`` is column j of the data, contiguous.
"""

import numpy as np

from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.penalised.active_set import Preconditioner
from lmsel.numerics.penalised.coordinate_descent import descend
from lmsel.numerics.penalised.penalty import Penalty

GRADIENT_TOLERANCE = 1e-10


class SquaredError:
    """Half the squared distance from `y`, for columns of unit norm."""

    curvature = 1.0  # Roughly, along one standardised column.
    has_parameters = False  # Whether the loss changes from one λ to the next.

    def __init__(self, y: Floats) -> None:
        self._y = y
        self.tolerance = GRADIENT_TOLERANCE * float(np.linalg.norm(y))

    def residuals(self, predictor: Floats) -> Floats:
        """Give minus the derivative for each row, along the last axis."""
        return self._y - predictor

    def minimise(
        self, columns: Floats, penalty: Penalty, lams: Floats, start: Floats, factor: Preconditioner
    ) -> tuple[Floats, Bools]:
        """Give a row of coefficients for each λ, and whether it converged."""
        slope = columns @ self.residuals(start @ columns)
        gram = len(columns) <= len(self._y)
        vectors = columns @ columns.T if gram else columns
        path, lengths = descend(
            vectors[None], gram, slope[None], start[None], penalty, lams, factor, self.tolerance
        )
        return path, ~np.isnan(lengths)
