"""Leave-one-out predictions of a linear smoother, from its residuals and leverages."""

import numpy as np

from lmsel.assessment.losses import Loss
from lmsel.errors import LmselError
from lmsel.models.fit import Fit
from lmsel.models.linear import LEAST_REMAINDER
from lmsel.models.procedure import Refit, Refitter, Split
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block
from lmsel.numerics.threads import serial_blas
from lmsel.progress import tracked

_CELLS_AT_ONCE = 2**20


class LeaveOneOut:
    """All n refits in closed form. A row that alone determines a coefficient is refitted."""

    def __init__(self, fit: Fit) -> None:
        self.fit, design = fit, fit.design
        self.residuals = design.per_row(fit.residual_function("response"))
        self.leverages = design.per_row(fit.leverage_function())
        lonely = self.leverages > 1 - LEAST_REMAINDER
        self.errors = self.residuals / np.where(lonely, np.inf, 1 - self.leverages)
        self.predictions = design.outcome.y - self.errors
        self.refits: dict[int, Refit] = {}
        refitter = Refitter(fit.estimator, design)
        for row in tracked(np.flatnonzero(lonely).tolist(), "Refits", int(lonely.sum())):
            self.refits[row] = refit = refitter(Split(np.array([row])))
            self.predictions[row] = refit.means(design, np.array([row]))[0]

    @property
    def mean_squared_error(self) -> float:
        _, y, weights, _, _ = self.fit.design.outcome
        return float(weights @ (y - self.predictions) ** 2 / weights.sum())

    def losses_on_all_rows(self, loss: Loss) -> Floats:
        """Give the total loss over all rows of each of the n refits."""
        design = self.fit.design
        _, y, weights, _, _ = design.outcome
        if loss.is_least_squares:
            totals = self.fit.deviance + self.leverages * weights * self.errors**2
        else:
            with serial_blas:
                totals = self._by_blocks(loss)
        for row, refit in self.refits.items():
            totals[row] = weights @ loss(y, refit.means(design, np.arange(design.nobs)))
        return totals

    def _by_blocks(self, loss: Loss) -> Floats:
        design = self.fit.design
        _, y, weights, _, _ = design.outcome
        Q, roots = design.per_row(self.fit.whitening_function()), np.sqrt(weights)
        totals, size = [], max(_CELLS_AT_ONCE // design.nobs, 1)
        starts = range(0, design.nobs, size)
        for start in tracked(starts, "Bias adjustment", len(starts)):
            rows = slice(start, start + size)
            shifts = (Q[rows] * (roots * self.errors)[rows, None]) @ Q.T / roots
            totals += [weights @ loss(y, means) for means in y - self.residuals - shifts]
        return np.array(totals)


def streamed_leave_one_out(fit: Fit) -> float:
    """Give the leave-one-out mean squared error in one pass, keeping nothing for each row."""
    residuals, leverages = fit.residual_function("pearson"), fit.leverage_function()

    def squares(block: Block) -> float:
        remainders = 1 - leverages(block)
        if remainders.min() < LEAST_REMAINDER:
            raise LmselError(
                "A row alone determines a coefficient, as the only row of a level does, so leaving "
                "it out needs a refit. On a Dask frame, use cv_glm with K folds."
            )
        return float(((residuals(block) / remainders) ** 2).sum())

    return fit.design.total(squares) / fit.design.sample.total_weight
