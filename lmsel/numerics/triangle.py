"""The R factor of ``[X y]``: all that least squares needs to know about the rows."""

import contextlib
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack, qr_delete

from lmsel.errors import LmselError
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.blocks import Block, Blocks, View, add_all, block_size, gram
from lmsel.numerics.threads import serial_blas

MAX_CELLS = 200_000_000

NOISE = 1e-12
"""The one rank rule: a column is aliased when what remains of it is this small beside the
uncentred sizes of the columns that cancel to leave it."""

SUSPECT = 1e-4
"""A column that keeps more than this share of its own size needs no closer look."""

_CHOLESKY_INFLATION = 1e6  # costs six of the sixteen digits


class Triangle:
    """An upper triangle `R` with the same cross-products as the weighted ``[X y]``.

    `R` is in the columns' own units, and has fewer rows than columns if the data has. With an
    intercept its first row holds the means, so ``R[1:, 1:]`` is the factor of the centred data.
    """

    def __init__(self, R: Floats, nobs: int, inflation: float = math.inf) -> None:
        self.R, self.nobs, self.width = R, nobs, R.shape[1] - 1
        self.inflation = inflation
        """A bound, if one is known, on the variance inflation of the columns and the response."""

    @classmethod
    def of(cls, rows: Blocks, working: Callable[[Block], Block] | None = None) -> Triangle:
        """Factor the rows: by Cholesky where that is accurate, else by Householder reflections.

        `working` may give each block another response, offset and weights.
        """
        width, nobs = rows.width, rows.nobs
        if min(nobs, width) * width > MAX_CELLS:
            raise LmselError(
                f"The factor of {width:,} columns is past the limit of {MAX_CELLS:,} numbers. "
                "Use fewer terms or levels."
            )

        def centred(block: Block, part: slice = slice(None)) -> Floats:
            y, weights = block.y[part] - block.offset[part], block.weights[part]
            both = np.empty((len(y), width + 1), order="F")
            np.subtract(block.X.dense[part], centre[:-1], out=both[:, :-1])
            np.subtract(y, centre[-1], out=both[:, -1])
            if np.count_nonzero(weights != 1):
                both *= np.sqrt(weights)[:, None]
            return both

        def products(block: Block) -> Floats:
            # A second array of a block's size would come fresh from the system, page by page.
            if len(block.y) <= (size := max(block_size(width) // 3, 2048)):
                return gram(centred(block))
            parts = (slice(start, start + size) for start in range(0, len(block.y), size))
            return add_all(gram(centred(block, part)) for part in parts)

        with serial_blas, np.errstate(all="ignore"):
            rows = View(rows, working) if working else rows
            head, centre = rows.first_block, np.zeros(width + 1)
            if rows.intercept and (sums := head.X.rmatvec(head.weights))[0]:
                centre[1:-1], centre[-1] = sums[1:], head.weights.dot(head.y - head.offset)
                centre /= sums[0]
            R, inflation = np.empty(0), math.inf
            if nobs > width:
                R, inflation = _cholesky(rows.total(products))
            if inflation > _CHOLESKY_INFLATION:
                R = rows.total(lambda block: cls(householder(centred(block)), 0)).R
                if not np.isfinite(R).all():
                    raise LmselError("The data's values overflow. Rescale the largest columns.")
                if np.abs(R[1:, -1]).max(initial=0) <= 1e-16 * abs(centre[-1] * R[0, 0]):
                    R[1:, -1] = 0  # a constant response, so that slopes are exactly zero
        R[0] += R[0, 0] * centre
        return cls(R, nobs, inflation)

    def __add__(self, other: Triangle) -> Triangle:
        """Merge the factors of two sets of rows."""
        return Triangle(householder(np.vstack([self.R, other.R])), self.nobs + other.nobs)

    def select(self, columns: Ints) -> Triangle:
        """Give the factor of some columns, in the given order, and the response."""
        if len(columns) == self.width and columns.tolist() == [*range(self.width)]:
            return self
        R = householder(self.R[:, np.append(columns, -1)])
        return Triangle(R, self.nobs, self.inflation)

    @cached_property
    def norms(self) -> Floats:
        """The uncentred length of each column and of the response."""
        return lengths(self.R)

    @cached_property
    def independent(self) -> Ints:
        """The columns that are not aliased with earlier ones."""
        sizes = zip(self.R.diagonal().tolist(), self.norms[:-1].tolist(), strict=False)
        if self.width <= min(self.nobs, len(self.R)) and all(
            abs(d) > SUSPECT * n for d, n in sizes
        ):
            return np.arange(self.width)
        kept = np.flatnonzero(self.norms[:-1])
        R = self.select(kept).R[:, :-1] / self.norms[kept]
        limit = min(self.nobs, len(R))
        with serial_blas:
            j = 0
            while j < min(len(kept), limit):
                left = abs(R[j, j])
                if left > SUSPECT or left > NOISE * (1 + np.abs(solve(R[:j, :j], R[:j, j])).sum()):
                    j += 1
                elif len(kept := np.delete(kept, j)) > j:
                    R = np.asarray(qr_delete(np.eye(len(R)), R, j, which="col")[1])
        return kept[:limit]

    @cached_property
    def reduced(self) -> Floats:
        """The square factor of the independent columns and the response."""
        R = self.R if len(self.independent) == self.width else self.select(self.independent).R
        missing = R.shape[1] - len(R)
        return np.vstack([R, np.zeros((missing, R.shape[1]))]) if missing else R

    @cached_property
    def inverse(self) -> Floats:
        """The inverse of the independent columns' factor: X times it is orthonormal."""
        return invert(self.reduced[:-1, :-1])

    @cached_property
    def coefficients(self) -> Floats:
        """The least-squares coefficients, with zero for aliased columns."""
        beta, R = np.zeros(self.width), self.reduced
        beta[self.independent] = solve(R[:-1, :-1], R[:-1, -1])
        return beta

    @property
    def rss(self) -> float:
        root = float(self.reduced[-1, -1])
        return root * root if len(self.independent) < self.nobs else 0.0

    @cached_property
    def aliased(self) -> Ints:
        """The columns that are not `independent`."""
        return np.delete(np.arange(self.width), self.independent)

    @cached_property
    def multiples(self) -> Floats:
        """One column for each aliased column of X: the multiples of the kept ones that make it."""
        kept = self.independent
        R = householder(self.R[:, np.concatenate([kept, self.aliased])])[: len(kept)]
        return solve(R[:, : len(kept)], R[:, len(kept) :])

    @property
    def dependencies(self) -> Floats:
        """One column for each aliased column of X: a combination of X's columns that is zero."""
        null = np.zeros((self.width, len(self.aliased)))
        null[self.independent] = -self.multiples
        null[self.aliased, np.arange(len(self.aliased))] = 1
        return null

    def squared_errors(self, coefficients: Floats) -> Floats:
        """Give the weighted sum of squared errors of each column of `coefficients`."""
        errors = self.R[:, -1:] - self.R[:, :-1] @ coefficients
        return np.asarray(np.einsum("ij,ij->j", errors, errors))


def lengths(matrix: Floats) -> Floats:
    """Give the length of each column, without overflow at extreme scales."""
    if matrix.size < 1000:
        return np.asarray(np.hypot.reduce(matrix, initial=0.0))
    squares = np.einsum("ij,ij->j", matrix, matrix)
    result: Floats = np.sqrt(squares)
    if (extreme := (squares < 1e-280) | (squares > 1e280)).any():
        result[extreme] = np.hypot.reduce(matrix[:, extreme], initial=0.0)
    return result


def cholesky(products: Floats, max_inflation: float) -> Floats | None:
    """Give the upper Cholesky factor, or None if rounding would be inflated past the limit."""
    R, inflation = _cholesky(products)
    return R if inflation < max_inflation else None


def _cholesky(products: Floats) -> tuple[Floats, float]:
    """Give the factor, and by how much it inflates rounding errors.

    That is at least the variance inflation of any direction, and infinite if there is no factor.
    """
    squares = products.diagonal()
    if not all(1e-250 < square < 1e250 for square in squares.tolist()):
        return products, math.inf
    scale = np.sqrt(squares)
    R, failed = lapack.dpotrf(products / scale / scale[:, None])
    return R * scale, math.inf if failed else inflation_of(R)


def inflation_of(R: Floats) -> float:
    """Give the trace of the inverse of R'R, which bounds its norm.

    LAPACK's condition estimate is cheaper, but can miss a dependency among dummies altogether.
    """
    trace = float(blas.dnrm2(lapack.dtrtri(R)[0].ravel("K")))
    return trace * trace if trace < 1e150 else math.inf


def settle_leverages(values: Floats, condition: Callable[[], float] = lambda: 1.0) -> Floats:
    """Make exactly 1 the leverages within rounding of it, which grows with the condition."""
    if values.max(initial=0) > 1 - 1e-8:
        values[values > 1 - min(1e-12 * condition(), 1e-8)] = 1
    return values


def householder(matrix: Floats) -> Floats:
    """Give the R of a QR factorisation. The matrix may be overwritten."""
    size = min(matrix.shape)
    if not size:
        return matrix[:0]
    with serial_blas:
        reflected = lapack.dgeqrt(min(size, 32), matrix, overwrite_a=True)[0][:size]
    return np.where(np.arange(size)[:, None] <= np.arange(matrix.shape[1]), reflected, 0.0)


def solve(R: Floats, right: Floats, *, transposed: bool = False) -> Floats:
    """Solve an upper triangular system."""
    return np.asarray(lapack.dtrtrs(R, right, trans=transposed)[0]) if right.size else right


def invert(R: Floats) -> Floats:
    """Invert an upper triangle."""
    with serial_blas if len(R) > 32 else contextlib.nullcontext():  # smaller ones use no threads
        return np.asarray(lapack.dtrtri(R)[0]) if len(R) else R
