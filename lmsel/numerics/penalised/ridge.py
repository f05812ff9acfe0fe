"""Ridge regression at every λ from one singular value decomposition."""

from dataclasses import dataclass

import numpy as np

from lmsel.numerics.arrays import Floats

_EPS = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Spectrum:
    """Uncorrelated combinations of the columns, each of which ridge shrinks on its own.

    ``directions @ columns`` has orthonormal rows, and the penalty on a multiple m of direction k
    is ``stiffness[k]·m² / 2``. Free columns give directions of stiffness zero.
    """

    directions: Floats
    stiffness: Floats

    @classmethod
    def of(cls, columns: Floats, weights: Floats) -> Spectrum:
        """Decompose the penalty Σ weights·β² / 2. ``columns[j]`` has unit norm, or is zero."""
        free = weights == 0
        left, values, basis = np.linalg.svd(columns[free], full_matrices=False)
        kept = values > max(columns.shape) * _EPS
        basis, free_directions = basis[kept], left.T[kept] / values[kept, None]

        rest = columns[~free]
        overlap = rest @ basis.T
        rest -= overlap @ basis
        used = np.einsum("ij,ij->i", rest, rest) > (max(columns.shape) * _EPS) ** 2
        positions = np.flatnonzero(~free)[used]
        scale = weights[positions] ** -0.5
        rest = rest if used.all() else rest[used]
        rest *= scale[:, None]
        left, values = _left_singular(rest, min(len(rest), columns.shape[1] - len(basis)))

        directions = np.zeros((len(basis) + len(values), len(columns)))
        penalised = (left * scale[:, None] / values).T
        directions[: len(basis), free] = free_directions
        directions[len(basis) :, positions] = penalised
        directions[len(basis) :, free] = -penalised @ overlap[used] @ free_directions
        return cls(directions, np.concatenate([np.zeros(len(basis)), values**-2.0]))

    def shrinkage(self, lams: Floats) -> Floats:
        """Give the share of each direction that survives, a row for each λ; its sum is the df."""
        with np.errstate(over="ignore"):
            return 1 / (1 + np.outer(lams, self.stiffness))


def resolvable(weights: Floats) -> bool:
    """Say whether the penalty's weights are alike enough for one SVD to serve them all."""
    positive = weights[weights > 0]
    return not len(positive) or bool(positive.max() / 1e14 < positive.min())


def _left_singular(matrix: Floats, rank: int) -> tuple[Floats, Floats]:
    """Give at most `rank` left singular vectors, and their values."""
    if rank <= 0:
        return np.zeros((len(matrix), 0)), np.zeros(0)
    # The smaller cross-product is several times as fast, and is used when it loses few digits.
    wide = len(matrix) > matrix.shape[1]
    squares, vectors = np.linalg.eigh(matrix.T @ matrix if wide else matrix @ matrix.T)
    if squares[-rank] > 1e-6 * squares[-1]:
        values, vectors = np.sqrt(squares[-rank:]), vectors[:, -rank:]
        return matrix @ (vectors / values) if wide else vectors, values
    left, values, _ = np.linalg.svd(matrix, full_matrices=False)
    rank = min(rank, int((values > max(matrix.shape) * _EPS * values[0]).sum()))
    return left[:, :rank], values[:rank]
