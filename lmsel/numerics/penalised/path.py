"""Follow a penalised fit down a sequence of λ, on as few columns as the data allow.

A batch of λ is solved on a working set. The set comes from a strong rule that carries each
group's gradient forward along its trend. One matrix product then checks the KKT conditions of
every other group over the whole batch, and the path resumes from the first λ that fails.
"""

import numpy as np

from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.penalised.active_set import Preconditioner
from lmsel.numerics.penalised.losses import SquaredError
from lmsel.numerics.penalised.penalty import Penalty
from lmsel.numerics.penalised.proximal_newton import GlmLoss

type SmoothLoss = SquaredError | GlmLoss

_BATCH = 8
_MARGIN = 0.9
_FEW_COLUMNS = 100


class PathSolver:
    """A loss and a penalty on `columns`, where ``columns[j]`` is the data's column j.

    `start` gives a valid predictor from the free columns alone. `gradient` is the pull of the loss
    on each coefficient once those columns are fitted.
    """

    def __init__(self, columns: Floats, loss: SmoothLoss, penalty: Penalty, start: Floats) -> None:
        self._columns, self.loss, self._penalty = columns, loss, penalty
        part, free = penalty.select(penalty.free)
        self._null = start.copy()
        if len(free):
            factor = Preconditioner.empty(len(free))
            fitted, _ = loss.minimise(columns[free], part, np.zeros(1), start[free], factor)
            self._null[free] = fitted
        self.gradient = columns @ loss.residuals(self._null[free] @ columns[free])

    def solve(self, lams: Floats) -> tuple[Floats, Bools]:
        """Give a row of coefficients for each of a decreasing `lams`, and whether it converged."""
        count, rows = self._columns.shape
        factor = Preconditioner.empty(min(count, max(2 * rows, 500) + 16))
        # Gram updates pass over an idle column at no cost, and only the lasso has a strong rule.
        few = max(_FEW_COLUMNS, min(rows // 4, 2 * _FEW_COLUMNS))
        if count <= (rows if isinstance(self.loss, SquaredError) else few) or self._penalty.q != 1:
            return self.loss.minimise(self._columns, self._penalty, lams, self._null, factor)
        return self._screened(lams, factor)

    def _screened(self, lams: Floats, factor: Preconditioner) -> tuple[Floats, Bools]:
        penalty, loss = self._penalty, self.loss
        path, converged = np.zeros((len(lams), len(self._null))), np.zeros(len(lams), bool)
        check = _Check(self._columns, penalty)
        coef, gradient, trend, lam = self._null, self.gradient, 0 * self._null, lams[0]
        missed, done = penalty.free, 0
        room = np.empty_like(self._columns)  # Reused, as fresh memory costs more than the copy.
        index: Ints = np.zeros(0, np.int64)
        while done < len(lams):
            batch = lams[done : done + (1 if loss.has_parameters else _BATCH)]
            members = factor.members[: factor.counts[0]]
            forecast = gradient + trend * (batch[-1] - lam)
            working = missed | _likely(penalty, batch[-1], coef, forecast, index[members])
            part, chosen = penalty.select(working)
            members[:], index = np.searchsorted(chosen, index[members]), chosen
            columns = np.take(self._columns, index, axis=0, out=room[: len(index)], mode="clip")
            coefs, solved = loss.minimise(columns, part, batch, coef[index], factor)
            gradients, doubtful = check(loss.residuals(coefs @ columns), batch)
            doubtful &= ~working
            failed = np.flatnonzero(doubtful.any(axis=1))
            good = failed[0] if len(failed) else len(batch)
            path[done : done + good, index] = coefs[:good]
            converged[done : done + good] = solved[:good]
            done += good
            missed = doubtful.any(axis=0) | (penalty.free if good else working)
            if good:
                if batch[good - 1] < lam:
                    trend = (gradients[good - 1] - gradient) / (batch[good - 1] - lam)
                coef, gradient, lam = path[done - 1], gradients[good - 1], batch[good - 1]
        return path, converged


def _likely(penalty: Penalty, lam: float, coef: Floats, gradient: Floats, held: Ints) -> Bools:
    """Pick the groups that are in, are `held` by the factor, or press hardest to enter by `lam`."""
    inside = penalty.norms(coef) > 0
    inside[np.searchsorted(penalty.starts, held, side="right") - 1] = True
    with np.errstate(all="ignore"):
        pressure = penalty.norms(gradient) / (lam * penalty.power)
    # Correlated columns all press together, though few of them will enter.
    room = min(len(pressure) - 1, 2 * int(inside.sum()) + _FEW_COLUMNS)
    return np.asarray(inside | (pressure > max(_MARGIN, -np.partition(-pressure, room)[room])))


class _Check:
    """The KKT check of groups at zero, in single precision, which is three times as fast.

    A group passes only if it does so by more than the worst rounding error, so the check is exact.
    """

    def __init__(self, columns: Floats, penalty: Penalty) -> None:
        self._columns, self._penalty = columns.astype(np.float32), penalty
        lengths = np.sqrt(np.einsum("ij,ij->i", self._columns, self._columns), dtype=float)
        self._error = (columns.shape[1] + 2) * 2.0**-24 * penalty.norms(lengths)

    def __call__(self, residuals: Floats, lams: Floats) -> tuple[Floats, Bools]:
        """Give the gradient at each λ, and the groups that may violate the conditions there."""
        size = np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-300
        gradients = size * ((residuals / size).astype(np.float32) @ self._columns.T)
        bound = self._penalty.norms(gradients) + size * self._error
        return gradients, bound > np.outer(lams, self._penalty.power)
