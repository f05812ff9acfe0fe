"""Iterative refinement of least squares, with residuals in about twice the working precision.

A matrix and a vector are cut into slices so short that BLAS multiplies and sums them without any
rounding (Ozaki's error-free transformation). Extended precision then costs a few matrix products.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmsel.numerics.arrays import Floats
from lmsel.numerics.blocks import Block, Blocks
from lmsel.numerics.triangle import Triangle, lengths

type Pair = tuple[Floats, Floats]
"""A number held as a high part and the low part that rounding left out."""

_BITS = 18  # two slices and a sum over a block's 2**15 rows fit in 53 bits
_ROUNDS = 6
_TRUSTED_INFLATION = 1e3


class Solution(NamedTuple):
    """Least-squares coefficients, zero if aliased; `low` is what refinement added to them."""

    beta: Floats
    low: Floats | None
    rss: float


def least_squares(rows: Blocks, triangle: Triangle, powers: Sequence[slice] = ()) -> Solution:
    """Solve from the factor, and go back to the rows if it may have lost more than three digits.

    Each of `powers` marks columns that stand for the exact powers of the first of them.
    """
    beta, rss, kept = triangle.coefficients, triangle.rss, triangle.independent
    inflation = triangle.inflation
    if (
        inflation < _TRUSTED_INFLATION
        or (inflation := _inflation(triangle, rows.intercept)) < _TRUSTED_INFLATION
    ):
        return Solution(beta, None, rss)
    low, previous = np.zeros_like(beta), math.inf

    def measure(block: Block) -> tuple[float, list[Floats]]:
        sliced = _Sliced(block, powers)
        high, rest = sliced.residuals((beta, low))
        weighted, error = _two_product(block.weights, high)
        return float(weighted @ high), [
            *sliced.transposed_times((weighted, error + block.weights * rest))
        ]

    for _ in range(_ROUNDS):
        with np.errstate(all="ignore"):
            squares, parts = rows.total(measure)
            if not np.isfinite(parts).all():
                break
            gradient = np.array([math.fsum(part) for part in np.array(parts).T[kept].tolist()])
            effects = gradient @ triangle.inverse
            gain, step = float(effects @ effects), np.zeros_like(beta)
            if not gain < previous:
                break
            step[kept] = triangle.inverse @ effects
        beta, low = _two_sum(beta, low + step)
        rss, previous = max(float(squares) - gain, 0.0) if rss else 0.0, gain
        # The next step would be smaller than this one by about the inflation times 1e-16.
        if (np.abs(step) * min(inflation, 1e16) <= np.abs(beta)).all():
            break
    return Solution(beta, low, rss)


def accurate_residuals(block: Block, beta: Pair, powers: Sequence[slice]) -> Floats:
    """Give the residuals to full precision, however much cancels in them."""
    return _Sliced(block, powers).residuals(beta)[0]


def _inflation(triangle: Triangle, intercept: bool) -> float:
    """Give the largest variance inflation factor, counting the response as a column."""
    if len(triangle.independent) <= intercept:
        return 1.0
    first = int(intercept)
    spreads = lengths(triangle.reduced[first:, first:])
    scaled = triangle.inverse[first:] * spreads[:-1, None]
    among_columns = float(np.einsum("ij,ij->i", scaled, scaled).max())
    total = float(spreads[-1]) * float(spreads[-1])
    return max(among_columns, total / triangle.rss if triangle.rss else math.inf) if total else 1.0


class _Sliced:
    """A block's ``[X y offset]``, scaled by powers of two and cut into three slices."""

    def __init__(self, block: Block, powers: Sequence[slice]) -> None:
        columns = np.vstack([block.X.dense.T, block.y, block.offset])
        self.scales = _power_of_two(np.abs(columns).max(axis=1))
        columns /= self.scales[:, None]
        self.slices = _cut(columns)
        for span in powers:
            x = block.X.dense[:, span.start]
            high, low = x, np.zeros_like(x)
            for j in range(span.start + 1, span.stop):
                high, error = _two_product(high, x)
                low = low * x + error
                self.slices[2][j] += ((high - block.X.dense[:, j]) + low) / self.scales[j]

    def residuals(self, beta: Pair) -> Pair:
        high = np.append(-beta[0], [1.0, -1.0]) * self.scales
        low = np.append(-beta[1], [0.0, 0.0]) * self.scales
        return _times([part.T for part in self.slices], (high, low))

    def transposed_times(self, vector: Pair) -> Pair:
        high, low = _times(self.slices, vector)
        return high[:-2] * self.scales[:-2], low[:-2] * self.scales[:-2]


def _times(slices: Sequence[Floats], vector: Pair) -> Pair:
    scale = _power_of_two(np.abs(vector[0]).max())
    first, second, rest = _cut(vector[0] / scale)
    parts = np.array([first, second, rest + vector[1] / scale])
    top, middle = parts @ slices[0].T, parts @ slices[1].T
    high, low = _two_sum(top[0], top[1] + middle[0])
    tail = top[2] + middle[1] + middle[2] + slices[2] @ (vector[0] / scale)
    high, low = _two_sum(high, low + tail)
    return high * scale, low * scale


def _cut(values: Floats) -> list[Floats]:
    """Cut numbers below 1 into two short slices and a remainder, which overwrites them."""
    slices = []
    for bits in (_BITS, 2 * _BITS):
        rounder = 1.5 * 2.0 ** (52 - bits)
        part = values + rounder
        part -= rounder
        values -= part
        slices.append(part)
    return [*slices, values]


def _power_of_two(sizes: Floats) -> Floats:
    # A column of zeros gets a tiny scale, so that it never sets the scale of a product.
    return np.ldexp(1.0, np.frexp(np.maximum(sizes, 1e-280))[1])


def _two_sum(a: Floats, b: Floats) -> Pair:
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _two_product(a: Floats, b: Floats) -> Pair:
    def halves(x: Floats) -> Pair:
        spread = x * (2.0**27 + 1)
        high = spread - (spread - x)
        return high, x - high

    product, (a1, a2), (b1, b2) = a * b, halves(a), halves(b)
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
