"""The directions that have no negative product with any of a great many rows.

By Gordan's theorem either some direction has a positive product with every row, or some rows sum
to zero with positive weights and so are orthogonal to the whole cone. Non-negative least squares
finds one or the other. Each proof of the second kind removes a dimension, until the first holds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import nnls

from lmsel.numerics.arrays import Bools, Floats
from lmsel.numerics.blocks import Block, Blocks

NEGLIGIBLE = 1e-9
"""A part of a unit vector that is this small is taken for rounding."""

_LEAST_MARGIN = 1e-12
_ROWS_PER_ROUND = 200


class _Search(NamedTuple):
    """A direction that is positive on all rows, or else the rows that rule one out."""

    direction: Floats | None
    obstacles: Floats


class Cone:
    """The directions in the span of `basis` that are non-negative on all of the `constraints`.

    `constraints` gives a block's rows, of unit length. Once built, `basis` spans just the cone,
    and `direction` is positive on each of the `count` rows that any direction is positive on.
    """

    def __init__(
        self, rows: Blocks, constraints: Callable[[Block], Floats], basis: Floats, guess: Floats
    ) -> None:
        self.rows, self.constraints, self.basis = rows, constraints, basis
        self.direction, self.count = guess, 0
        self._hardest = np.empty((0, len(basis)))
        while self.basis.shape[1]:
            direction, obstacles = self._search(self.basis)
            if direction is not None:
                self.direction = direction
                break
            self.basis = orthogonal_part(self.basis, obstacles)
        else:
            self.count = 0

    def can_do_without(self, coordinates: Floats) -> bool:
        """Tell whether a direction orthogonal to these unit rows is positive on as many rows."""
        return self._search(orthogonal_part(self.basis, coordinates)).direction is not None

    def reaches(self, row: Floats) -> bool:
        """Tell whether some direction has a positive product with a unit row."""
        if not len(self._live(row[None])):
            return False
        return self._search(self.basis, row[None]).direction is not None

    def _live(self, rows: Floats) -> Floats:
        """Give the rows that are not orthogonal to the basis."""
        if self.basis.shape[1] == len(self.basis):
            return rows
        return np.compress(np.linalg.norm(rows @ self.basis, axis=1) > NEGLIGIBLE, rows, axis=0)

    def _search(self, span: Floats, extra: Floats | None = None) -> _Search:
        """Solve for the hardest rows met so far, and add those that the solution fails on."""
        direction = span @ (self.direction @ span)
        while True:
            rows = self._live(self._hardest if extra is None else np.vstack([self._hardest, extra]))
            if len(rows) and not _is_positive(rows, direction).all():
                solution, weights = _widest_margin(rows @ span)
                direction = span @ solution
                if not _is_positive(rows, direction).all():
                    return _Search(None, rows[weights > NEGLIGIBLE * weights.max()])
            self.count, failures = self._failures(direction)
            if not len(failures):
                return _Search(direction, failures)
            self._hardest = np.vstack([self._hardest, failures])

    def _failures(self, direction: Floats) -> tuple[int, Floats]:
        """Count the live rows, and give the worst of those that a direction is not positive on."""

        def worst(rows: Floats) -> Floats:
            return rows[np.argsort(rows @ direction, kind="stable")[:_ROWS_PER_ROUND]]

        def of_block(block: Block) -> tuple[int, list[Floats]]:
            rows = self._live(self.constraints(block))
            # The halved margin keeps rounding from passing the same row to and fro for ever.
            return len(rows), [worst(rows[~_is_positive(rows, direction, _LEAST_MARGIN / 2)])]

        count, failures = self.rows.total(of_block)
        return count, worst(np.vstack(failures))


def orthogonal_part(basis: Floats, rows: Floats) -> Floats:
    """Give an orthonormal basis for the part of a span that is orthogonal to some unit rows."""
    _, sizes, directions = np.linalg.svd(rows @ basis)
    rank = int((sizes > NEGLIGIBLE).sum())
    return np.asarray(basis @ directions[rank:].T)


def _is_positive(rows: Floats, direction: Floats, margin: float = _LEAST_MARGIN) -> Bools:
    return np.asarray(rows @ direction > margin * np.linalg.norm(direction))


def _widest_margin(rows: Floats) -> tuple[Floats, Floats]:
    """Give the direction and weights of the point nearest to zero in the rows' convex hull."""
    sizes = np.linalg.norm(rows, axis=1)
    if sizes.min() <= NEGLIGIBLE:
        return np.zeros(rows.shape[1]), (sizes <= NEGLIGIBLE).astype(float)
    rows = rows / sizes[:, None]
    system = np.vstack([rows.T, np.ones(len(rows))])
    weights = nnls(system, np.append(np.zeros(rows.shape[1]), 1), maxiter=30 * sum(system.shape))[0]
    # Solving from the supporting rows keeps the digits that their weighted sum would cancel.
    support = rows[weights > 0]
    return np.linalg.lstsq(support, np.ones(len(support)), rcond=None)[0], weights
