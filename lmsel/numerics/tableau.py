"""A least-squares fit whose columns come and go by reflections, without the rows."""

import copy
import math

import numpy as np
from scipy.linalg import blas, lapack

from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.triangle import NOISE, SUSPECT, Triangle, householder, invert


class Tableau:
    """A pool of columns and the response, in a basis whose first `rank` axes span the model.

    The part of any column that the model leaves unexplained is then its remaining rows. `axes`
    writes each model axis as a combination of the pool's columns, and its column j is the one
    direction that the model loses without column j. So one tableau prices every addition and every
    deletion at once. A *group* is a run of columns, given by its start and width.
    """

    def __init__(self, triangle: Triangle, columns: Ints) -> None:
        self.nobs = triangle.nobs
        self.norms = np.where(triangle.norms > 0, triangle.norms, 1.0)
        self.model = np.zeros(triangle.width, dtype=bool)
        self.model[columns] = True
        basis = columns[triangle.select(columns).independent]
        self.active = np.zeros_like(self.model)
        self.active[basis] = True
        self.rank, self.size = len(basis), len(columns)

        self.cells = np.ascontiguousarray(triangle.R / self.norms)
        if not np.array_equal(basis, np.arange(self.rank)):
            order = np.concatenate([basis, np.flatnonzero(~self.active), [-1]])
            self.cells[:, order] = householder(self.cells[:, order])
        self.axes = np.zeros((len(self.cells), triangle.width))
        self.axes[: self.rank, basis] = invert(self.cells[: self.rank, basis]).T

    def copy(self) -> Tableau:
        twin = copy.copy(self)
        for name in ("model", "active", "cells", "axes"):
            setattr(twin, name, getattr(self, name).copy())
        return twin

    @property
    def rss(self) -> float:
        left = self.cells[self.rank :, -1]
        return float(left @ left * self.norms[-1] ** 2)

    @property
    def coefficients(self) -> Floats:
        """The coefficients of all the pool's columns: zero unless active."""
        scaled = self.cells[: self.rank, -1] @ self.axes[: self.rank]
        return np.asarray(scaled * (self.norms[-1] / self.norms[:-1]))

    def add(self, columns: range | Ints) -> None:
        for j in columns:
            self.model[j] = True
            self._activate(j)
        self.size += len(columns)

    def drop(self, columns: range | Ints) -> None:
        for j in columns:
            self.model[j] = False
            if self.active[j]:
                self._deactivate(j)
        self.size -= len(columns)
        if self.size > self.rank:
            dormant = self._dormant()
            for j in dormant[~self._aliased(dormant)]:
                self._activate(j)

    def move(self, model: Bools) -> None:
        """Make these columns the model."""
        self.drop(np.flatnonzero(self.model & ~model))
        self.add(np.flatnonzero(model & ~self.model))

    def additions(self, starts: Ints, widths: Ints) -> tuple[Floats, Ints]:
        """Give the RSS and rank after adding each group."""
        left = self.cells[self.rank :]
        squares = np.einsum("ij,ij->j", left, left)
        total = squares[-1]
        squares = squares[starts]
        rss = total - (left[:, -1] @ left)[starts] ** 2 / np.maximum(squares, 1e-300)
        ranks = self.rank + widths
        # Subtraction is too coarse near a perfect fit, where the last digits decide.
        unsure = (widths != 1) | (squares < SUSPECT**2) | (rss < 1e-6 * total)
        rss *= self.norms[-1] ** 2
        if unsure.any():
            singles = np.flatnonzero(unsure & (widths == 1))
            idle = singles[self._aliased(starts[singles])]
            rss[idle], ranks[idle], unsure[idle] = self.rss, self.rank, False
            for i in np.flatnonzero(unsure).tolist():
                rss[i], ranks[i] = self._addition(int(starts[i]), int(widths[i]))
        return rss, ranks

    def deletions(self, starts: Ints, widths: Ints) -> tuple[Floats, Ints]:
        """Give the RSS and rank after dropping each group."""
        axes, effects = self.axes[: self.rank], self.cells[: self.rank, -1]
        squares = np.einsum("ij,ij->j", axes, axes)
        starts_inside = np.minimum(starts, len(squares) - 1)  # a group may be empty
        costs = ((effects @ axes) ** 2 / np.maximum(squares, 1e-300))[starts_inside]
        ranks = self.rank - widths
        for i in (widths != 1).nonzero()[0].tolist():
            start, width = int(starts[i]), int(widths[i])
            explained = _factor_beside(axes[:, start : start + width], effects)[:width, -1]
            costs[i] = explained @ explained
        rss = self.rss + costs * self.norms[-1] ** 2
        if self.size > self.rank:
            # An aliased column may take the place of one that leaves, so these are tried out.
            before = np.append(0, np.cumsum(self._tangled()))
            for i in np.flatnonzero(before[starts + widths] > before[starts]):
                trial = self.tried(range(starts[i], starts[i] + widths[i]), adding=False)
                rss[i], ranks[i] = trial.rss, trial.rank
        return rss, ranks

    def shifts(self, starts: Ints, widths: Ints, *, adding: bool) -> Floats:
        """Give how the coefficients change when each group joins or leaves, a column for each.

        Groups of one column must change the rank.
        """
        axes, left = self.axes[: self.rank], self.cells[self.rank :]
        shifts = np.empty((len(self.model), len(starts)))
        single = widths == 1
        j = starts[single]
        if adding:
            directions = -self._combinations(j)
            directions[j, np.arange(len(j))] = 1
            sizes = left[:, -1] @ left[:, j] / (left[:, j] ** 2).sum(axis=0)
        else:
            directions = axes.T @ axes[:, j]
            sizes = -(self.cells[: self.rank, -1] @ axes[:, j]) / (axes[:, j] ** 2).sum(axis=0)
        shifts[:, single] = directions * sizes * (self.norms[-1] / self.norms[:-1, None])
        for i in np.flatnonzero(~single):
            trial = self.tried(range(starts[i], starts[i] + widths[i]), adding=adding)
            shifts[:, i] = trial.coefficients - self.coefficients
        return shifts

    def tried(self, columns: range, *, adding: bool) -> Tableau:
        """Give a copy with the columns added or dropped."""
        trial = self.copy()
        (trial.add if adding else trial.drop)(columns)
        return trial

    def lost_with(self, columns: range) -> Floats:
        """Give the parts of all columns, and of y, along the axes that leave with these columns."""
        if self.size == self.rank or not self._tangled()[columns].any():
            axes = np.linalg.qr(self.axes[: self.rank, columns.start : columns.stop]).Q
            return np.asarray(axes.T @ self.cells[: self.rank] * self.norms)
        trial = self.tried(columns, adding=False)
        return np.asarray(trial.cells[trial.rank : self.rank] * self.norms)

    def _tangled(self) -> Bools:
        """Mark the aliased columns, and those whose place one of them could take."""
        dormant = self._dormant()
        tangled: Bools = np.zeros_like(self.model)
        tangled |= (np.abs(self._combinations(dormant)) > NOISE).any(axis=1)
        tangled[dormant] = True
        return tangled

    def _addition(self, start: int, width: int) -> tuple[float, int]:
        left = self.cells[self.rank :]
        if width < min(len(left), self.nobs - self.rank):
            R = _factor_beside(left[:, start : start + width], left[:, -1])
            if np.abs(R.diagonal()[:width]).min(initial=1) > SUSPECT:
                return float(R[width, width] * self.norms[-1]) ** 2, self.rank + width
        trial = self.tried(range(start, start + width), adding=True)
        return trial.rss, trial.rank

    def _dormant(self) -> Ints:
        return np.flatnonzero(self.model & ~self.active)

    def _combinations(self, columns: Ints) -> Floats:
        """Write the explained part of each column in terms of the active ones."""
        return self.axes[: self.rank].T @ self.cells[: self.rank, columns]

    def _aliased(self, columns: Ints) -> Bools:
        left = np.linalg.norm(self.cells[self.rank :, columns], axis=0)
        return np.asarray(left <= NOISE * (1 + np.abs(self._combinations(columns)).sum(axis=0)))

    def _activate(self, j: int) -> None:
        k = self.rank
        left = self.cells[k:, j].copy()
        length = math.sqrt(left @ left)
        if k == self.nobs or (length <= SUSPECT and self._aliased(np.array([j]))[0]):
            return
        _reflect(left, length, 0, self.cells[k:])
        self.axes[k] = -(self.cells[:k, j] @ self.axes[:k])
        self.axes[k, j] = 1
        self.axes[k] /= self.cells[k, j]
        self.active[j], self.rank = True, k + 1

    def _deactivate(self, j: int) -> None:
        k = self.rank
        lost = self.axes[:k, j].copy()
        _reflect(lost, math.sqrt(lost @ lost), -1, self.cells[:k], self.axes[:k])
        self.axes[:k, j] = 0
        self.active[j], self.rank = False, k - 1


def _reflect(vector: Floats, length: float, axis: int, *matrices: Floats) -> None:
    """Apply, in place, the Householder reflection that takes the vector onto one axis."""
    pivot = float(vector[axis])
    vector[axis] = pivot + math.copysign(length, pivot)
    factor = -1 / (length * (length + abs(pivot)))
    for matrix in matrices:
        blas.dger(factor, vector @ matrix, vector, a=matrix.T, overwrite_a=True)


def _factor_beside(columns: Floats, vector: Floats) -> Floats:
    """Give the QR factor of the columns and then the vector; ignore what is below the diagonal."""
    both = np.concatenate([columns.T, vector[None]]).T
    return lapack.dgeqrf(both, overwrite_a=True)[0] if len(vector) else both
