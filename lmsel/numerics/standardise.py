"""The coordinates in which penalties are measured: columns of variance one, terms orthonormal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.threads import threaded_map

_NOISE = 1e-13
_BLOCK_CELLS = 2**16


class Group(NamedTuple):
    """A term's columns, and those of the terms that are projected out of it."""

    own: Ints
    margins: Ints


@dataclass(frozen=True)
class Basis:
    """Standardised columns, and the way back to coefficients of the original ones.

    ``columns[j]`` has norm one, or is zero where the data has nothing left to offer: a constant
    column, or the dimensions that a rank-deficient group lacks. With an intercept, which comes
    first, the others are orthogonal to it.
    """

    columns: Floats
    means: Floats
    spreads: Floats
    rotations: list[tuple[Ints, Ints, Floats]]

    def restore(self, path: Floats) -> Floats:
        """Turn each row of coefficients of `columns` into coefficients of the original columns."""
        coefs = path.copy()
        for own, _, _ in self.rotations:
            coefs[:, own] = 0
        for own, sources, rotation in self.rotations:
            coefs[:, sources] += path[:, own] @ rotation
        coefs /= self.spreads
        coefs[:, :1] -= (coefs @ self.means)[:, None]
        return coefs


def standardise(
    source: Floats,
    root: Floats,
    *,
    intercept: bool,
    groups: Sequence[Group],
    everywhere: Callable[[], Floats],
    rows: Ints | None = None,
) -> Basis:
    """Centre, scale and orthonormalise the columns ``source[j]``, on the given `rows`.

    The inner product weights each row by `root` squared. A Triangle's columns serve as well as
    the data's. `everywhere` gives the columns with the held-out rows included; see `_rotation`.
    """
    count = len(source)
    columns = np.empty((count, len(root)))
    means, spreads, noise = np.zeros(count), np.ones(count), np.zeros(count)
    axis = root * (source[0] if rows is None else source[0, rows]) if intercept else 0 * root
    length = float(np.linalg.norm(axis)) or 1.0
    axis = axis / length

    def fill(part: slice) -> None:
        block = columns[part]
        if rows is not None:
            np.take(source[part], rows, axis=1, out=block, mode="clip")
        np.multiply(source[part] if rows is None else block, root, out=block)
        along = block @ axis
        linalg.blas.dger(-1.0, axis, along, a=block.T, overwrite_a=True)
        spread = _norms(block)
        rounding = _NOISE * np.hypot(along, spread)
        varies = spread > rounding
        spread[~varies] = 1.0
        block *= (varies / spread)[:, None]
        means[part], spreads[part], noise[part] = along / length, spread, rounding / spread

    width = max(1, _BLOCK_CELLS // len(root))
    parts = [slice(first, first + width) for first in range(0, count, width)]
    for _ in threaded_map(fill, parts):
        pass
    if intercept:
        columns[0], means[0], spreads[0] = axis, 0.0, length

    def extended(sources: Ints) -> Floats:
        whole = everywhere()
        centred: Floats = whole[sources] - np.outer(means[sources], whole[0])
        return centred / spreads[sources, None]

    rotations = []
    for own, margins in groups:
        sources = np.concatenate([margins, own])
        floor = 10 * max(noise[sources].max(), _NOISE)
        rotation, null = _rotation(columns[sources], len(own), floor)
        if len(null):
            # The training rows leave these directions open, as when a fold lacks a level. Making
            # the term as small as can be on the other rows gives such a level the average effect.
            whole = extended(sources)
            whole /= np.linalg.norm(whole, axis=1).max() or 1.0
            rotation -= rotation @ whole @ linalg.pinv(null @ whole, atol=1e-9) @ null
        rotations.append((own, sources, rotation))
    rotated = [rotation @ columns[sources] for _, sources, rotation in rotations]
    for (own, _, _), block in zip(rotations, rotated, strict=True):
        columns[own] = block
    return Basis(columns, means, spreads, rotations)


def _norms(block: Floats) -> Floats:
    norms = np.sqrt(np.einsum("ij,ij->i", block, block))
    for j in np.flatnonzero(~((norms > 1e-140) & (norms < 1e140))):
        norms[j] = linalg.blas.dnrm2(block[j])  # Slower, but safe from overflow and underflow.
    return np.asarray(norms)


def _rotation(columns: Floats, size: int, floor: float) -> tuple[Floats, Floats]:
    """Give the combinations that are an orthonormal basis of what the last `size` columns add.

    Rows of zeros make their number up to `size`. Also give the combinations that vanish.
    """
    count = len(columns)
    triangle = np.zeros((count, count))
    triangle[: columns.shape[1]] = np.linalg.qr(columns.T, mode="r")
    residual = np.eye(count)[count - size :]
    if size < count:
        overlap = linalg.pinv(triangle[:, :-size], atol=floor) @ triangle[:, -size:]
        residual[:, :-size] = -overlap.T
    left, values, _ = np.linalg.svd(residual @ triangle.T, full_matrices=False)
    kept = values > floor * np.abs(residual).max()
    rotation = np.zeros((size, count))
    rotation[: kept.sum()] = (left[:, kept] / values[kept]).T @ residual
    left, values, _ = np.linalg.svd(triangle.T)
    return rotation, left.T[values <= floor]
