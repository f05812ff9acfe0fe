"""Lower bounds on the losses of a fit's neighbours, without fitting them."""

import numpy as np

from lmsel.models.newton import Optimum
from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block, Blocks, fitted_at

_SAFETY = 1e-3  # taken off every bound, far more than its rounding


def dual_bounds(rows: Blocks, optimum: Optimum, shifts: Floats, *, adding: bool) -> Floats:
    """Bound each neighbour's loss from below, by weak duality; by -inf if nothing is known.

    One Newton step towards a neighbour moves the linear predictor by d, and scores less
    t·curvature·d satisfy its score equations: for any t after a deletion, for t = 1 after an
    addition. While the rows can give such scores, they are dual feasible. They cost at most c t² Q,
    where Q is the Wald or score statistic, and c is between 1 and 2 by how near they come to the
    most that a row can give.
    """
    beta, likelihood = optimum.beta, optimum.likelihood
    if optimum.flat or not optimum.converged or not likelihood.decay(np.ones(0), np.ones(0)):
        return np.full(len(shifts), -np.inf)

    def measure(block: Block) -> tuple[Floats, list[Floats]]:
        eta, moves = block.eta(beta), block.X.matvec(shifts)
        curvature = likelihood.derivatives(block.y, eta, deviance=False).curvature
        rising, falling = likelihood.decay(block.y, eta) or (0, 0)
        used = np.maximum((moves * rising).max(axis=1), -(moves * falling).min(axis=1))
        return np.square(moves, out=moves) @ (block.weights * curvature), [used]

    statistic, shares = rows.total(measure)
    used = np.maximum(np.max(shares, axis=0), 0) + 1e-9
    t = np.ones_like(used) if adding else np.minimum(np.maximum(1 - used, 0.5), 1 / used)
    cost = t * t * statistic / np.maximum(1 - t * used, 0.5)
    change = np.where(used <= 1, -cost, -np.inf) if adding else 2 * t * statistic - cost
    change -= _SAFETY * (np.abs(change) + np.sqrt(statistic))
    if likelihood.estimated:
        change -= likelihood.slack(fitted_at(rows, beta), shifts, change)
    return np.asarray(optimum.loss + change)
